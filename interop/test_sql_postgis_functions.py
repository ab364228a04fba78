"""Each ST_ function that PostGIS also has gives what PostGIS gives."""

import math
import random

import numpy as np
import psycopg
import pytest
import shapely

from sql_twins import Twins

X, Y = 155_000, 463_000
ODD = [
    "POINT EMPTY",
    "LINESTRING EMPTY",
    "POLYGON EMPTY",
    "GEOMETRYCOLLECTION EMPTY",
    "MULTIPOINT ((1 1))",
    "LINESTRING (0 0, 4 0, 4 4, 0 0)",
    "LINESTRING (0 0, 4 0, 4 0, 4 4)",
    "MULTILINESTRING ((0 0, 4 0), (4 1, 4 4, 9 4))",
    "MULTIPOLYGON (((0 0, 4 0, 4 4, 0 0)), ((5 5, 9 5, 9 9, 5 5)))",
    "GEOMETRYCOLLECTION (POINT (9 1), MULTILINESTRING ((0 0, 1 1), (2 2, 5 3)))",
]
HIGH = [
    "POINT Z (1 2 3)",
    "POINT M (1 2 3)",
    "LINESTRING Z (0 0 1, 3 4 13, 3 9 2)",
    "LINESTRING M (0 0 1, 3 4 13, 3 9 20)",
    "LINESTRING ZM (0 0 1 5, 3 4 13 6, 9 4 0 7, 0 0 2 8)",
    "MULTILINESTRING Z ((0 0 1, 3 4 13), (5 5 0, 5 9 3))",
    "POLYGON Z ((0 0 1, 8 0 2, 8 8 3, 0 0 1))",
]
INVALID = [
    "LINESTRING (1 1, 1 1)",
    "MULTILINESTRING ((1 1, 1 1), (0 0, 2 3))",
    "POLYGON ((0 0, 4 0, 8 0, 0 0))",
    "POLYGON ((0 0, 8 0, 12 4, 8 0, 8 8, 0 8, 0 0))",
    "POLYGON ((0 0, 8 0, 8 8, 0 8, 0 0), (0 4, 4 8, 4 4, 0 4))",
    "POLYGON ((0 0, 8 0, 8 8, 0 8, 0 0), (10 1, 12 1, 12 3, 10 1))",
    "POLYGON ((0 0, 8 0, 8 8, 0 8, 0 0), (0 0, 8 0, 8 8, 0 8, 0 0))",
    "POLYGON ((0 0, 4 0, 2 4, 6 4, 4 0, 8 0, 8 8, 0 8, 0 0))",
    "MULTIPOLYGON (((0 0, 4 0, 4 4, 0 4, 0 0)), ((4 0, 8 0, 8 4, 4 4, 4 0)))",
    "MULTIPOLYGON (((0 0, 8 0, 8 8, 0 8, 0 0)), ((2 2, 4 2, 4 4, 2 2)))",
    "MULTIPOLYGON (((0 0, 4 0, 4 4, 0 4, 0 0)), ((2 2, 8 2, 8 8, 2 8, 2 2)))",
]


def make_tables():
    rng = random.Random(15)

    def grid(count):
        """On a coarse grid, so that many touch, share an edge or are equal."""
        return [(X + 8 * rng.randrange(6), Y + 8 * rng.randrange(6)) for _ in range(count)]

    def anywhere(count):
        return [(X + rng.uniform(0, 40), Y + rng.uniform(0, 40)) for _ in range(count)]

    def star(count, low, high):
        turns = np.exp(2j * np.pi * np.arange(count) / count)
        spokes = turns * [rng.uniform(low, high) for _ in turns]
        return np.column_stack([X + 20 + spokes.real, Y + 20 + spokes.imag])

    def hull(points):
        return shapely.MultiPoint(points).convex_hull

    def several(count, *makers):
        shapes = (makers[n % len(makers)]() for n in range(4 * count))
        return [s.wkt for s in shapes if s.is_valid and s.is_simple and not s.is_empty][:count]

    aligned = several(
        36,
        lambda: shapely.Point(grid(1)[0]),
        lambda: shapely.MultiPoint(grid(3)),
        lambda: hull(grid(2)),
        lambda: hull(grid(2)).envelope.boundary,
        lambda: hull(grid(2)).envelope,
        lambda: hull(grid(6)).envelope.difference(hull(grid(2)).envelope),
    )
    ragged = several(
        30,
        lambda: shapely.Point(anywhere(1)[0]),
        lambda: shapely.LineString(sorted(anywhere(7))),
        lambda: shapely.LineString([(X - 1, Y + 9), *sorted(anywhere(2)), (X + 41, Y + 30)]),
        lambda: hull(anywhere(6)),
        lambda: shapely.Polygon(star(70, 12, 20), [star(9, 4, 10)]),
    )
    tangled = [shapely.Polygon(anywhere(7)).wkt for _ in range(30)]
    tangled += [shapely.Polygon(grid(4), [grid(3)]).wkt for _ in range(60)]
    return {
        "aligned": aligned,
        "ragged": ragged,
        "plain": aligned + ragged + ODD,
        "every": aligned + ragged + ODD + HIGH,
        "broken": INVALID + tangled + aligned + ragged + ODD,
    }


@pytest.fixture(scope="module")
def twins(tmp_path_factory, postgres, template):
    with postgres.database(template) as pg:
        twins = Twins(tmp_path_factory.mktemp("functions"), pg)
        for name, shapes in make_tables().items():
            twins.create(name, shapes, 28992)
        yield twins


def pieces(shape):
    """Its points, lines and polygons that are not empty."""
    if not hasattr(shape, "geoms"):
        return [] if shape.is_empty else [shape]
    return [piece for member in shape.geoms for piece in pieces(member)]


def ordinates(shape):
    return shapely.get_coordinates(shape, include_z=True, include_m=True)


def same_vertices(ours, theirs):
    a, b = ordinates(ours), ordinates(theirs)
    is_alike = ours.geom_type == theirs.geom_type and a.shape == b.shape
    return is_alike and np.allclose(a, b, rtol=0, atol=1e-7, equal_nan=True)


def same_place(ours, theirs):
    """The same points, in polygons, lines and points alike, however they are cut and ordered."""
    if ours.is_empty or theirs.is_empty:
        return ours.is_empty == theirs.is_empty and ours.geom_type == theirs.geom_type
    for kind in "Point", "LineString", "Polygon":
        a, b = ([p for p in pieces(shape) if p.geom_type == kind] for shape in (ours, theirs))
        if (kind != "LineString" and len(a) != len(b)) or bool(a) != bool(b):
            return False
        a, b = shapely.GeometryCollection(a), shapely.GeometryCollection(b)
        if abs(a.area - b.area) + abs(a.length - b.length) > 1e-5:
            return False
        if shapely.hausdorff_distance(a, b) > 1e-6:
            return False
    return ours.is_valid or not theirs.is_valid


def same_pieces(ours, theirs):
    sizes = [sorted(piece.length for piece in pieces(shape)) for shape in (ours, theirs)]
    return same_place(ours, theirs) and sizes[0] == pytest.approx(sizes[1], abs=1e-6)


def close(ours, theirs):
    return math.isclose(ours, theirs, rel_tol=1e-9, abs_tol=1e-8)


def equal(ours, theirs):
    return ours == theirs


LINES = "every WHERE ST_GeometryType(g) = 'ST_LineString'"
# PostGIS drops some repeated vertices from a substring.
ALL_LINES = "every WHERE ST_GeometryType(g) LIKE '%LineString' AND id <> 72"
UNARY = [
    *(
        (f"ST_{name}(g)", "every", close)
        for name in ("Area", "Length", "Perimeter", "3DLength", "XMin", "YMax", "ZMin", "ZMax")
    ),
    *(
        (f"ST_{name}(g)", "every", equal)
        for name in (
            *("NPoints", "NDims", "CoordDim", "NumGeometries", "NumInteriorRings"),
            *("IsEmpty", "IsClosed", "GeometryType", "SRID"),
        )
    ),
    ("GeometryType(g)", "every", equal),
    *(
        (f"ST_{name}(g)", "every", same_vertices)
        for name in ("Force2D", "Force3D", "StartPoint", "EndPoint", "Multi")
    ),
    ("ST_Force3D(g, 7)", "every", same_vertices),
    ("ST_GeometryN(g, 1)", "every", same_vertices),
    ("ST_GeometryN(g, 2)", "every", same_vertices),
    ("ST_Envelope(g)", "plain", same_place),
    ("ST_Expand(g, 2)", "plain", same_place),
    ("ST_Covers(ST_Buffer(ST_OrientedEnvelope(g), 0.001), g)", "ragged", equal),
    ("ST_GeometryType(ST_OrientedEnvelope(g))", "plain", equal),
    ("ST_Centroid(g)", "plain", same_vertices),
    ("ST_ConvexHull(g)", "plain", same_place),
    ("ST_Intersects(ST_PointOnSurface(g), ST_Buffer(g, 0.001))", "plain", equal),
    ("ST_IsValid(g)", "broken", equal),
    ("ST_MakeValid(g)", "broken", same_place),
    ("ST_GeometryType(ST_MakeValid(g))", "broken WHERE ST_Area(ST_MakeValid(g)) > 0", equal),
    # PostGIS drops measures here, and Geostrata keeps them.
    ("ST_MakeValid(g)", "every WHERE ST_AsText(g) NOT LIKE '%M (%'", same_vertices),
    *(
        (f"ST_{name}(g, {tolerance})", table, same_vertices)
        for name, table in [("Simplify", "every"), ("SimplifyPreserveTopology", "ragged")]
        for tolerance in (0.9, 4.3, 30)
    ),
    ("ST_SimplifyVW(g, 3)", "ragged", same_vertices),
    # PostGIS takes vertices in another order once most of a long ring has gone.
    *(
        (f"ST_SimplifyVW(g, {n})", "ragged WHERE ST_NPoints(g) < 9", same_vertices)
        for n in (41, 900)
    ),
    *((f"ST_LineInterpolatePoint(g, {share})", LINES, same_vertices) for share in (0, 0.37, 1)),
    *(
        (f"ST_LineSubstring(g, {start}, {end})", source, same_vertices)
        for start, end, source in [(0, 0.37, ALL_LINES), (0.21, 1, ALL_LINES), (0.3, 0.3, LINES)]
    ),
]


@pytest.mark.parametrize(("call", "source", "agree"), UNARY)
def test_functions_of_one_geometry(twins, call, source, agree):
    twins.compare(f"SELECT id, g, {call} AS v FROM {source} ORDER BY id", agree)


def of_kinds(first, second):
    return f"ST_GeometryType(a.g) LIKE '{first}' AND ST_GeometryType(b.g) LIKE '{second}'"


RELATIONS = "Intersects Disjoint Contains ContainsProperly Within Covers CoveredBy Touches"
RELATIONS += " Crosses Overlaps Equals"
OVERLAYS = "Intersection", "Union", "Difference", "SymDifference"
BINARY = [
    *((f"ST_{name}(a.g, b.g)", "plain", "true", equal) for name in RELATIONS.split()),
    ("ST_DWithin(a.g, b.g, 8)", "plain", "true", equal),
    ("ST_Distance(a.g, b.g)", "plain", "true", close),
    ("a.g <-> b.g", "ragged", "true", close),
    ("ST_Collect(a.g, b.g)", "plain", "true", same_vertices),
    *((f"ST_{name}(a.g, b.g)", "aligned", "true", same_place) for name in OVERLAYS),
    *((f"ST_{name}(a.g, b.g)", "ragged", "true", same_place) for name in OVERLAYS),
    ("ST_ClosestPoint(a.g, b.g)", "ragged", "NOT ST_Intersects(a.g, b.g)", same_vertices),
    ("ST_Distance(ST_ClosestPoint(a.g, b.g), b.g)", "plain", "true", close),
    ("ST_Distance(ST_ClosestPoint(a.g, b.g), a.g)", "plain", "true", close),
    (
        "ST_LineLocatePoint(a.g, b.g)",
        "every",
        of_kinds("ST_LineString", "ST_Point") + " AND ST_Distance(a.g, b.g) >= 0",
        close,
    ),
    *((f"ST_Snap(a.g, b.g, {reach})", "ragged", "true", same_vertices) for reach in (0.4, 2, 6)),
    ("ST_Snap(a.g, b.g, 5)", "aligned", "true", same_vertices),
    ("ST_Split(a.g, b.g)", "aligned", of_kinds("%LineString", "%Point"), same_pieces),
    ("ST_Split(a.g, b.g)", "aligned", of_kinds("%Polygon", "ST_LineString"), same_pieces),
    ("ST_Split(a.g, b.g)", "ragged", of_kinds("%Polygon", "%LineString"), same_pieces),
    ("ST_Split(a.g, b.g)", "ragged", of_kinds("%LineString", "%Polygon"), same_pieces),
    (
        "ST_Split(a.g, b.g)",
        "ragged",
        of_kinds("%String", "%String") + " AND a.id <> b.id",
        same_pieces,
    ),
    (
        "ST_Split(ST_Snap(a.g, b.g, 9), b.g)",
        "ragged",
        of_kinds("%LineString", "%Point"),
        same_vertices,
    ),
]


@pytest.mark.parametrize(("call", "table", "condition", "agree"), BINARY)
def test_functions_of_two_geometries(twins, call, table, condition, agree):
    pairs = f"FROM {table} a, {table} b WHERE {condition} ORDER BY a.id, b.id"
    twins.compare(f"SELECT a.g AS one, b.g AS other, {call} AS v {pairs}", agree)


def test_the_union_of_many_shapes(twins):
    twins.compare(
        "SELECT ST_Union(g) AS v FROM aligned GROUP BY id % 5 ORDER BY id % 5", same_place
    )


def test_a_dump_has_a_row_for_each_part(twins):
    fields = "(d).path[1] AS one, (d).path[2] AS two, ST_SRID((d).geom) AS srid, (d).geom AS v"
    query = f"SELECT id, {fields} FROM (SELECT id, ST_Dump(g) AS d FROM every) t ORDER BY 1, 2, 3"
    twins.compare(query, same_vertices)
    fields = "CAST((ST_Dump(g)).path AS text) AS path, (ST_Dump(g)).geom AS v"
    twins.compare(f"SELECT id, {fields} FROM every ORDER BY 1, 2", same_vertices)


def test_what_postgis_refuses_is_refused(twins):
    for call in [
        "ST_Split('LINESTRING(0 0,4 0)', ST_GeomFromText('LINESTRING(1 0,2 0)'))",
        "ST_Split(ST_MakeEnvelope(0, 0, 2, 2), ST_Point(1, 1))",
        "ST_LineInterpolatePoint(ST_GeomFromText('LINESTRING(0 0,4 0)'), 1.5)",
        "ST_LineSubstring(ST_GeomFromText('LINESTRING(0 0,4 0)'), 0.6, 0.5)",
        "ST_LineLocatePoint(ST_Point(0, 0), ST_Point(1, 1))",
        "ST_DWithin(ST_Point(0, 0), ST_Point(1, 1), -1)",
    ]:
        twins.strata("sql", f"SELECT {call}", status=1)
        with pytest.raises(psycopg.Error):
            twins.pg(f"SELECT {call}")


WORLD = [
    "POINT (4.9 52.4)",
    "POINT (-179.5 -16)",
    "POINT (0 89)",
    "MULTIPOINT ((151 -34), (-70 -33))",
    "LINESTRING (-0.1 51.5, -74 40.7, -118 34)",
    "LINESTRING (178 -18, -178 -15)",
    "LINESTRING (-40 30, -40 70)",
    "POLYGON ((0 45, 12 45, 12 56, 0 56, 0 45), (4 52, 6 52, 6 53, 4 53, 4 52))",
    "POLYGON ((177 -20, 177 -12, -177 -12, -177 -20, 177 -20))",
    "POLYGON ((0 80, 120 80, -120 80, 0 80))",
    "POINT EMPTY",
]


def test_geodesic_measures_are_those_of_geography(twins):
    twins.create("world", WORLD, 4326)
    # PostGIS and Geostrata shift the Dutch datum a little differently.
    for table, error in ("world", 1e-7), ("ragged", 1e-4):

        def agree(ours, theirs, error=error):
            return math.isclose(ours, theirs, rel_tol=error, abs_tol=1e-3)

        a, b = (f"ST_Transform({side}.g, 4326)::geography" for side in "ab")
        for name in "Length", "Perimeter", "Area":
            query = f"SELECT id, {{}} AS v FROM {table} a ORDER BY id"
            ours, theirs = f"ST_Geodesic{name}(g)", f"ST_{name}({a})"
            twins.compare(query.format(ours), agree, theirs=query.format(theirs))
        query = (
            f"SELECT a.id AS one, b.id AS other, {{}} AS v FROM {table} a, {table} b ORDER BY 1, 2"
        )
        ours, theirs = "ST_GeodesicDistance(a.g, b.g)", f"ST_Distance({a}, {b})"
        twins.compare(query.format(ours), agree, theirs=query.format(theirs))
