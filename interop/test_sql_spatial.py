"""The ST_ functions agree with GEOS, through shapely, and with PROJ."""

import json
import random

import numpy as np
import pyarrow.parquet as pq
import pyogrio
import pyproj
import pytest
import shapely

from harness import Strata

X, Y, COUNT = 155_000, 463_000, 90
RELATIONS = {
    "Intersects": shapely.intersects,
    "Disjoint": shapely.disjoint,
    "Contains": shapely.contains,
    "ContainsProperly": shapely.contains_properly,
    "Within": shapely.within,
    "Covers": shapely.covers,
    "CoveredBy": shapely.covered_by,
    "Touches": shapely.touches,
    "Crosses": shapely.crosses,
    "Overlaps": shapely.overlaps,
    "Equals": shapely.equals,
}


def make_shapes():
    """On a coarse grid, so that many touch, share an edge or are equal."""
    rng = random.Random(4)

    def points(count):
        return [(X + 10 * rng.randrange(7), Y + 10 * rng.randrange(7)) for _ in range(count)]

    def hull(count):
        return shapely.MultiPoint(points(count)).convex_hull

    makers = [
        lambda: shapely.Point(points(1)[0]),
        lambda: shapely.MultiPoint(points(3)),
        lambda: hull(2),
        lambda: hull(5),
        lambda: hull(2).envelope,
        lambda: hull(6).envelope.difference(hull(2).envelope),
    ]
    shapes = (makers[n % len(makers)]() for n in range(2 * COUNT))
    return np.array([shape for shape in shapes if shape.is_valid and not shape.is_empty][:COUNT])


SHAPES = make_shapes()
LEFT, RIGHT = np.repeat(SHAPES, COUNT), np.tile(SHAPES, COUNT)
PAIRS = "FROM shapes a, shapes b"


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    strata = Strata(tmp_path_factory.mktemp("spatial"))
    path = strata.folder / "shapes.csv"
    path.write_text("id,geom\n" + "".join(f'{n},"{s.wkt}"\n' for n, s in enumerate(SHAPES)))
    strata("import", path, "--key", "id", "--crs", "EPSG:28992")
    return strata


def columns(db, expressions, rest="FROM shapes"):
    path = db.folder / "answer.parquet"
    db("sql", f"SELECT {', '.join(expressions)} {rest}", "--out", path, "--overwrite")
    return [column.to_pylist() for column in pq.read_table(path).columns]


def test_relations_and_distances_of_every_pair(db):
    names = [*RELATIONS, "Distance"]
    calls = [f"ST_{name}(a.geom, b.geom)" for name in names]
    *found, distances = columns(db, calls, f"{PAIRS} ORDER BY a.id, b.id")
    for (name, relation), ours in zip(RELATIONS.items(), found, strict=True):
        theirs = relation(LEFT, RIGHT)
        assert theirs.any(), name
        wrong = np.flatnonzero(theirs != ours)
        assert not len(wrong), (name, len(wrong), LEFT[wrong[0]].wkt, RIGHT[wrong[0]].wkt)
    assert distances == pytest.approx(shapely.distance(LEFT, RIGHT), abs=1e-9)


def test_the_index_finds_the_rows_that_relate_to_a_constant(db):
    constant = shapely.Polygon([(X, Y), (X + 50, Y), (X, Y + 50)])
    for name in "Intersects", "Contains", "Touches":
        [ids] = columns(db, ["id"], f"FROM shapes WHERE ST_{name}('{constant.wkt}', geom)")
        assert ids == np.flatnonzero(RELATIONS[name](constant, SHAPES)).tolist(), name


def test_measures_and_derived_shapes(db):
    calls = ["ST_Area(geom)", "ST_Length(geom) + ST_Perimeter(geom)", "ST_XMin(geom)"]
    calls += ["ST_YMax(geom)", "ST_NPoints(geom)", "ST_AsGeoJSON(geom)"]
    calls += [f"ST_AsBinary(ST_{name}(geom))" for name in ("Centroid", "ConvexHull", "Envelope")]
    calls += ["ST_AsBinary(ST_PointOnSurface(geom))", "ST_AsBinary(ST_Buffer(geom, 3))"]
    area, length, west, north, points, geojson, *derived = columns(db, calls)
    assert area == pytest.approx(shapely.area(SHAPES))
    assert length == pytest.approx(shapely.length(SHAPES))
    assert np.array_equal(np.column_stack([west, north]), shapely.bounds(SHAPES)[:, [0, 3]])
    assert points == shapely.get_num_coordinates(SHAPES).tolist()
    assert shapely.equals(shapely.from_geojson(geojson), SHAPES).all()
    centroid, hull, envelope, inside, buffer = map(shapely.from_wkb, derived)
    assert shapely.distance(centroid, shapely.centroid(SHAPES)).max() < 1e-6
    assert shapely.hausdorff_distance(hull, shapely.convex_hull(SHAPES)).max() == 0
    assert np.array_equal(shapely.bounds(envelope), shapely.bounds(SHAPES))
    assert shapely.distance(inside, SHAPES).max() < 1e-9
    assert shapely.hausdorff_distance(buffer, shapely.buffer(SHAPES, 3)).max() < 0.05


def test_overlays_of_polygons(db):
    overlays = {
        "Intersection": shapely.intersection,
        "Union": shapely.union,
        "Difference": shapely.difference,
        "SymDifference": shapely.symmetric_difference,
    }
    calls = [f"ST_AsBinary(ST_{name}(a.geom, b.geom))" for name in overlays]
    areas = f"{PAIRS} WHERE ST_Area(a.geom) > 0 AND ST_Area(b.geom) > 0 AND a.id < 30"
    left, right, *found = columns(db, ["a.id", "b.id", *calls], areas)
    for (name, overlay), ours in zip(overlays.items(), found, strict=True):
        theirs = shapely.buffer(overlay(SHAPES[left], SHAPES[right]), 0)
        differs = shapely.symmetric_difference(
            shapely.buffer(shapely.from_wkb(ours), 0), theirs, grid_size=1e-6
        )
        assert shapely.area(differs).max() < 1e-3, name
    [[ours]] = columns(db, ["ST_Area(ST_Union(geom))"], "FROM shapes WHERE ST_Area(geom) > 0")
    assert ours == pytest.approx(shapely.union_all(SHAPES).area)


def test_a_transform_is_projs_and_its_file_says_so(db):
    path = db.folder / "moved.gpkg"
    db("sql", "SELECT id, ST_Transform(geom, 3857) AS geom FROM shapes", "--out", path)
    about, table = pyogrio.read_arrow(path)
    assert about["crs"] == "EPSG:3857"
    ours = shapely.get_coordinates(shapely.from_wkb(table["geom"].to_pylist()))
    move = pyproj.Transformer.from_crs(28992, 3857, always_xy=True).transform
    assert ours == pytest.approx(np.column_stack(move(*shapely.get_coordinates(SHAPES).T)), abs=0.1)
    [row] = db("sql", "SELECT ST_AsGeoJSON(ST_Transform(ST_Point(9, 0), 4326, 32632)) AS p")["rows"]
    assert json.loads(row["p"])["coordinates"] == pytest.approx([500_000, 0], abs=1e-6)
