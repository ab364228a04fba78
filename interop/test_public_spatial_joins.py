"""Spatial joins and nearest neighbours on public data give the rows that PostGIS gives."""

import pyogrio
import pytest
import shapely

from sql_twins import Twins

FILES = {
    "countries": ("natural-earth-history/countries_50m/cartopy-0.25.0.shp", 4326),
    "places": ("natural-earth-history/places_50m/v4.0.0.geojson", 4326),
    "roads": ("natural-earth-roads/ne_10m_roads_cartopy-0.25.0.zip", 4326),
    "old": ("nl-bag-buildings/pand_2012-01-01.gpkg", 28992),
    "buildings": ("nl-bag-buildings/pand_2020-09-15.gpkg", 28992),
    "pipes": ("wntr-ky4/ky4_pipes.geojson", 3089),
    "junctions": ("wntr-ky4/ky4_junctions.geojson", 3089),
}
MOST_ROWS = 2500


@pytest.fixture(scope="module")
def twins(tmp_path_factory, postgres, template, public):
    with postgres.database(template) as pg:
        twins = Twins(tmp_path_factory.mktemp("joins"), pg)
        for table, (file, srid) in FILES.items():
            _, _, shapes, _ = pyogrio.raw.read(public / file, columns=[], max_features=MOST_ROWS)
            shapes = shapely.force_2d(shapely.from_wkb(shapes))
            wkt = shapely.to_wkt(shapes[shapely.is_valid(shapes)], rounding_precision=-1)
            twins.create(table, [*wkt, None, "POINT EMPTY"], srid)
        # Old rows stay in the stored indexes, where a join must pass over them.
        for edit in [
            "DELETE FROM buildings WHERE id % 13 = 0",
            "UPDATE buildings SET g = ST_Envelope(g) WHERE id % 17 = 0",
            "UPDATE junctions SET g = ST_Point(ST_X(g) + 900, ST_Y(g), 3089) WHERE id % 9 = 0",
        ]:
            twins.strata("sql", edit)
            pg(edit)
        yield twins


def compare_by_index(twins, query):
    assert "SpatialJoin" in str(twins.strata("sql", f"EXPLAIN {query}")["rows"])
    twins.compare(query)


RELATIONS = "Intersects Contains Within Covers CoveredBy Touches Overlaps"


@pytest.mark.parametrize(
    ("left", "right", "condition"),
    [
        *(("old", "buildings", f"ST_{name}(a.g, b.g)") for name in RELATIONS.split()),
        # PostGIS finds that empty geometries are equal only where it uses no index.
        ("old", "buildings", "ST_Equals(a.g, b.g) AND NOT ST_IsEmpty(a.g)"),
        ("countries", "places", "ST_ContainsProperly(a.g, b.g)"),
        ("old", "buildings", "ST_Relate(a.g, b.g, 'F***1****') AND a.id < 200"),
        ("old", "buildings", "ST_DWithin(a.g, b.g, 12.5) AND a.id % 3 = b.id % 3"),
        ("countries", "places", "ST_Contains(a.g, b.g)"),
        ("countries", "places", "ST_DWithin(a.g, b.g, 0.5)"),
        ("countries", "countries", "ST_Intersects(a.g, b.g)"),
        ("countries", "roads", "ST_Intersects(a.g, b.g)"),
        ("countries", "roads", "ST_Covers(a.g, b.g) AND b.id % 9 = 0"),
        ("roads", "roads", "ST_Crosses(a.g, b.g)"),
        ("pipes", "junctions", "ST_Touches(a.g, b.g)"),
        ("pipes", "junctions", "ST_Equals(ST_StartPoint(a.g), b.g)"),
        ("pipes", "junctions", "ST_Distance(a.g, b.g) < 300"),
        ("pipes", "junctions", "ST_DWithin(a.g, b.g, b.id % 500 + 0.5)"),
    ],
)
def test_each_relation(twins, left, right, condition):
    source = f"{left} a JOIN {right} b ON {condition}"
    compare_by_index(twins, f"SELECT a.id AS i, b.id AS j FROM {source} ORDER BY 1, 2")


@pytest.mark.parametrize("junctions", ["junctions", "(SELECT id + 1 AS id, g FROM junctions)"])
def test_each_kind_of_join(twins, junctions):
    near = "ST_DWithin(a.g, b.g, 150) AND (a.id + b.id) % 3 > 0"
    for kind in "LEFT", "RIGHT":
        source = f"pipes a {kind} JOIN {junctions} b ON {near}"
        compare_by_index(twins, f"SELECT a.id AS i, b.id AS j FROM {source} ORDER BY 1, 2")
    for test in "EXISTS", "NOT EXISTS", "a.id < 9 OR EXISTS":
        condition = f"{test} (SELECT 1 FROM {junctions} b WHERE {near})"
        compare_by_index(twins, f"SELECT id FROM pipes a WHERE {condition} ORDER BY 1")
    # PostgreSQL has no full join on such a condition.
    pairs = f"SELECT a.id AS i, b.id AS j FROM pipes a {{}} JOIN {junctions} b ON {near}"
    both = f"{pairs.format('LEFT')} UNION {pairs.format('RIGHT')} ORDER BY 1, 2"
    twins.compare(f"{pairs.format('FULL')} ORDER BY 1, 2", theirs=both)


@pytest.mark.parametrize(
    ("left", "right", "condition", "limit"),
    [
        ("places", "places", "b.id <> a.id", "LIMIT 3"),
        ("places", "roads", "true", "LIMIT 1"),
        ("junctions", "junctions", "b.id % 50 = 0", "LIMIT 2 OFFSET 1"),
        ("junctions", "junctions", "ST_DWithin(a.g, b.g, 200) AND a.id <> b.id", "LIMIT 4"),
        ("junctions", "junctions", "b.id > 955", "LIMIT 20"),
    ],
)
def test_nearest_neighbours(twins, left, right, condition, limit):
    # Roads that end at one point are equally near only up to rounding, so distances are compared.
    value = "b.id" if left == right else "round(ST_Distance(a.g, b.g) * 1e6)"
    order = "ORDER BY ST_Distance(a.g, b.g), b.id DESC"
    nearest = f"(SELECT {value} AS v FROM {right} b WHERE {condition} {order} {limit})"
    some = "WHERE a.id % 10 = 0 OR a.g IS NULL OR ST_IsEmpty(a.g) ORDER BY 1, 2"
    for join in f"CROSS JOIN LATERAL {nearest} n", f"LEFT JOIN LATERAL {nearest} n ON true":
        compare_by_index(twins, f"SELECT a.id, n.v FROM {left} a {join} {some}")
    if limit == "LIMIT 1":
        compare_by_index(twins, f"SELECT a.id, {nearest} AS v FROM {left} a {some}")


def test_the_nearest_to_a_constant(twins):
    order = "ORDER BY ST_Distance(g, ST_Point(5, 52, 4326))"
    query = f"SELECT id FROM places {order} LIMIT 7"
    assert "SpatialJoin" in str(twins.strata("sql", f"EXPLAIN {query}")["rows"])
    assert [(row["id"],) for row in twins.strata("sql", query)["rows"]] == twins.pg(query)
