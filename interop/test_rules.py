"""Each topology rule against shapely, and rules through the command line, files and Python."""

import csv
import itertools
import random

import pyogrio
import pytest
import shapely
from shapely import LineString, Point, Polygon, affinity, box

from harness import REFUSED

TOLERANCE = 0.01
SEEDS = range(3)


def placed(shape):
    """Turned, and far from the origin, so that shapes which meet do so only up to rounding."""
    return affinity.translate(affinity.rotate(shape, 31, origin=(0, 0)), 155_000.1, 463_000.7)


def nudge(rng):
    """Mostly nothing, or else clearly less or clearly more than the tolerance."""
    return rng.choice([0, 0, 0, 0, 0.002, -0.002, 0.07, -0.07])


def bricks(rng, missing=0.1):
    """Courses of bricks, so that corners lie on the edges of neighbours. Some are out of place."""
    found = []
    for x, y in itertools.product(range(9), repeat=2):
        west = 10 * x + 5 * (y % 2)
        brick = box(west, 10 * y, west + 10, 10 * y + 10)
        match rng.randrange(14):
            case 0:
                brick = affinity.translate(brick, nudge(rng), 0)
            case 1:
                brick = affinity.translate(brick, rng.choice([-3, 4]), rng.choice([-2, 0]))
            case 2:
                hole = box(west + 2, 10 * y + 2, west + 6, 10 * y + 6)
                brick -= hole
                found += [hole] * rng.randrange(2)
            case 3:
                brick = brick.segmentize(0.1).reverse()
        found += [brick] * (rng.random() > missing)
    return [placed(brick) for brick in found]


def sheds(rng):
    def shed():
        x, y = rng.randrange(0, 95, 5) + nudge(rng), rng.randrange(0, 90, 5)
        return box(x, y, x + 5, y + 10) - box(x + 2, y + 3, x + 9, y + 7)

    return [placed(shed()) for _ in range(50)]


def node(rng):
    return 10 * rng.randrange(9) + nudge(rng), 10 * rng.randrange(9)


def pipes(rng, count=70):
    def pipe():
        x, y = node(rng)
        across, up = rng.choice([-20, -10, 10, 20]), rng.choice([-20, -10, 10, 20])
        bent = [(x, y), (x + across, y), (x + across, y + up)]
        return LineString(rng.choice([bent, bent[:2], bent[1:], bent[::2]]))

    return [placed(pipe()) for _ in range(count)]


def valves(rng):
    return [placed(Point(node(rng))) for _ in range(80)]


def ends(line):
    return [Point(line.coords[0]), Point(line.coords[-1])]


def is_wide(shape):
    return not shape.buffer(-TOLERANCE / 2).is_empty


def near(shapes):
    return shapely.union_all([shape.buffer(TOLERANCE) for shape in shapes])


def load(strata, table, shapes):
    path = strata.folder / f"{table}.csv"
    with path.open("w") as file:
        csv.writer(file).writerows(
            [("id", "geometry"), *enumerate(shapely.to_wkt(shapes, rounding_precision=-1))]
        )
    strata("import", path, "--key", "id", "--crs", "EPSG:28992")


def violations(strata, kind, *tables):
    """The keys and the place of each."""
    names = [f"t{index}" for index in range(len(tables))]
    for name, shapes in zip(names, tables, strict=True):
        load(strata, name, shapes)
    strata("rule", "add", "r", kind, ",".join(names), "--tolerance", TOLERANCE)
    report = strata("validate", "-n", 100_000, status=REFUSED)
    assert report["violations"] == len(report["violation_details"])
    return [
        (tuple(int(row["key"]) for row in each["rows"]), shapely.from_wkt(each["place"]))
        for each in report["violation_details"]
    ]


def keys(found):
    return [key for key, _ in found]


def pairs(test, first, second=None):
    every = (
        itertools.product(enumerate(first), enumerate(second))
        if second
        else itertools.combinations(enumerate(first), 2)
    )
    return [(i, j) for (i, a), (j, b) in every if a.distance(b) <= TOLERANCE and test(a, b)]


def rows(test, shapes):
    return [(index,) for index, shape in enumerate(shapes) if test(shape)]


@pytest.fixture(params=SEEDS)
def rng(request):
    return random.Random(request.param)


def test_polygons_that_overlap(strata, rng):
    lots = bricks(rng)
    found = violations(strata, "--no-overlap", lots)
    assert keys(found) == pairs(lambda a, b: is_wide(a & b), lots)
    for (i, j), place in found:
        assert place.area == pytest.approx((lots[i] & lots[j]).area, abs=1e-4)


def test_overlaps_that_are_nearly_as_wide_as_the_tolerance(strata, rng):
    def sliver():
        """The bent strip that two grown neighbours share, or the space between three discs."""
        width = TOLERANCE * rng.choice([0.2, 0.4, 0.8, 0.95, 1.05, 1.3])
        if rng.random() < 0.3:
            discs = [
                affinity.rotate(Point(0.1 + width / 2, 0).buffer(0.1), angle, origin=(0, 0))
                for angle in [0, 120, 240]
            ]
            return Point(0, 0).buffer(width) - shapely.union_all(discs)
        size = rng.choice([0.05, 1, 200, 200])
        line = [(0, 0), (size / 3, rng.uniform(-size / 20, size / 20)), (size, 0)]
        sides = [Polygon([*line, (size, y), (0, y)]) for y in [size, -size]]
        return shapely.intersection(*shapely.buffer(sides, width / 2))

    slivers = [placed(affinity.translate(sliver(), 0, 20 * row)) for row in range(80)]
    found = violations(strata, "--no-overlap", slivers, [placed(box(-5, -20, 210, 1700))])
    assert keys(found) == [(row, 0) for row, it in enumerate(slivers) if is_wide(it)]


def test_neighbours_that_grow_within_the_tolerance_do_not_overlap(strata, rng):
    lines = [
        [(x + rng.uniform(-6, 6), 30 * y + rng.uniform(-6, 6)) for x in [0, 15, 30]]
        for y in range(150)
    ]
    lots = [Polygon(south + north[::-1]) for south, north in itertools.pairwise(lines)]
    load(strata, "lots", [placed(lot) for lot in lots])
    strata("rule", "add", "apart", "--no-overlap", "lots")
    strata("sql", "UPDATE lots SET geometry = ST_Buffer(geometry, 0.0002)")
    assert strata("validate")["violations"] == 0


def test_polygons_that_overlap_another_table(strata, rng):
    small, lots = sheds(rng), bricks(rng)
    expected = pairs(lambda a, b: is_wide(a & b), small, lots)
    assert keys(violations(strata, "--no-overlap", small, lots)) == expected


def test_lines_that_overlap(strata, rng):
    lines = pipes(rng)

    def run_together(a, b):
        a = shapely.snap(a, b, TOLERANCE)
        return (a & shapely.snap(b, a, TOLERANCE)).length > 2 * TOLERANCE

    expected = pairs(run_together, lines)
    assert keys(violations(strata, "--no-overlap", lines)) == expected


def test_points_that_overlap(strata, rng):
    points = valves(rng)
    assert keys(violations(strata, "--no-overlap", points)) == pairs(lambda a, b: True, points)


@pytest.mark.parametrize("make", [pipes, valves])
def test_lines_and_points_inside_polygons(strata, rng, make):
    shapes, lots = make(rng), bricks(rng)
    expected = pairs(lambda a, b: a.intersects(b.buffer(-TOLERANCE)), shapes, lots)
    assert keys(violations(strata, "--no-overlap", shapes, lots)) == expected


def test_gaps(strata, rng):
    lots = bricks(rng)
    whole = shapely.union_all([lot.buffer(TOLERANCE / 2, join_style="mitre") for lot in lots])
    bare = shapely.get_parts(whole.envelope.buffer(1) - whole)
    expected = [part for part in bare if not Polygon(part.exterior).contains(whole)]
    found = [place for _, place in violations(strata, "--no-gaps", lots)]
    assert len(found) == len(expected)
    for gap in expected:
        [same] = [place for place in found if place.contains(gap.point_on_surface())]
        assert same.area == pytest.approx(gap.area, abs=gap.length * TOLERANCE)


def test_polygons_that_are_not_covered(strata, rng):
    small, lots = sheds(rng), bricks(rng)
    cover = shapely.union_all(lots, grid_size=1e-6)
    expected = rows(lambda shed: is_wide(shed - cover), small)
    assert keys(violations(strata, "--covered-by", small, lots)) == expected


@pytest.mark.parametrize(
    ("make", "make_cover"),
    [(pipes, bricks), (valves, bricks), (pipes, lambda rng: pipes(rng, 300))],
)
def test_lines_and_points_that_are_not_covered(strata, rng, make, make_cover):
    shapes, others = make(rng), make_cover(rng)
    cover = near(others)
    expected = rows(lambda shape: not cover.covers(shape), shapes)
    assert keys(violations(strata, "--covered-by", shapes, others)) == expected


def test_points_off_lines(strata, rng):
    points, lines = valves(rng), pipes(rng)
    expected = rows(lambda point: shapely.distance(point, lines).min() > TOLERANCE, points)
    assert keys(violations(strata, "--point-on-line", points, lines)) == expected


def test_points_off_the_ends_of_lines(strata, rng):
    points, lines = valves(rng), pipes(rng)
    every = [end for line in lines for end in ends(line)]
    expected = rows(lambda point: shapely.distance(point, every).min() > TOLERANCE, points)
    assert keys(violations(strata, "--point-at-end", points, lines)) == expected


def loose_ends(lines, others_of):
    return sorted(
        ((index,), end.wkt)
        for index, line in enumerate(lines)
        for end in ends(line)
        if shapely.distance(end, others_of(index)).min() > TOLERANCE
    )


def test_ends_without_points(strata, rng):
    lines, points = pipes(rng), valves(rng)
    found = violations(strata, "--ends-at-points", lines, points)
    assert sorted((key, at.wkt) for key, at in found) == loose_ends(lines, lambda _: points)


def test_dangles(strata, rng):
    lines = pipes(rng)
    loop = placed(LineString([(200, 0), (210, 0), (210, 10), (200, 0)]))
    found = violations(strata, "--no-dangles", [*lines, loop])
    expected = loose_ends(lines, lambda index: lines[:index] + lines[index + 1 :])
    assert sorted((key, at.wkt) for key, at in found) == expected


def test_crossings(strata, rng):
    lines = pipes(rng)
    expected = pairs(lambda a, b: not (a & b).difference(near(ends(a) + ends(b))).is_empty, lines)
    assert keys(violations(strata, "--no-crossings", lines)) == expected


def test_arcs_bow_ties_and_heights_are_checked_too(strata):
    (strata.folder / "odd.csv").write_text(
        "id,geometry\n"
        '1,"CURVEPOLYGON(CIRCULARSTRING(0 0, 10 0, 0 0))"\n'
        '2,"POLYGON Z((4 4 1, 6 4 1, 6 6 1, 4 6 1, 4 4 1))"\n'
        '3,"POLYGON((0 4.5, 0.5 4.5, 0.5 5, 0 5, 0 4.5))"\n'
        '4,"POLYGON((4 -1, 6 1, 6 -1, 4 1, 4 -1))"\n'
        "5,POLYGON EMPTY\n6,\n"
    )
    strata("import", strata.folder / "odd.csv", "--key", "id", "--crs", "EPSG:28992")
    strata("rule", "add", "r", "--no-overlap", "odd")
    found = strata("validate", status=REFUSED)["violation_details"]
    assert [[row["key"] for row in each["rows"]] for each in found] == [["1", "2"], ["1", "4"]]


@pytest.fixture
def overlapping(strata):
    """The version `survey` has a lot that overlaps one of default's."""
    load(strata, "lots", [box(0, 0, 10, 10), box(10, 0, 20, 10)])
    strata("rule", "add", "apart", "--no-overlap", "lots")
    strata("rule", "add", "small", "--query", "SELECT * FROM lots WHERE ST_Area(geometry) > 500")
    strata("version", "create", "survey")
    strata("sql", f"INSERT INTO lots VALUES (2, '{box(18, 0, 28, 10)}')", "--version", "survey")
    return strata


def test_a_post_is_shown_refused_and_accepted(overlapping):
    strata = overlapping
    assert strata("validate")["violations"] == 0
    [shown] = strata("post", "survey", "--dry-run", status=REFUSED)["violation_details"]
    assert shown["id"] in strata("post", "survey", status=REFUSED)["error"]["message"]

    out = strata.folder / "violations.gpkg"
    assert strata("validate", "survey", "--out", out, status=REFUSED)["violations"] == 1
    [row] = (frame := pyogrio.read_dataframe(out)).itertuples()
    assert (row.rule, row.key, row.other_key, frame.crs.to_epsg()) == ("apart", "1", "2", 28992)
    assert row.geometry.equals(box(18, 0, 20, 10))

    strata("rule", "accept", "apart", shown["id"], "--reason", "Disputed", "--version", "survey")
    strata("post", "survey")
    assert strata("validate")["exceptions"] == 1

    # The schema file carries rules and exceptions.
    model = strata.folder / "model.toml"
    model.write_text(strata("schema", "show")["toml"])
    assert strata("schema", "apply", model)["changes"] == []
    strata("rule", "withdraw", "apart", shown["id"])
    strata("validate", status=REFUSED)
    for rule in "apart", "small":
        strata("rule", "drop", rule)
    strata("schema", "apply", model)
    assert strata("rule", "list")["exception_ids"] == {"apart": [shown["id"]], "small": []}


def test_files_cannot_bring_a_violation_into_default(overlapping):
    strata = overlapping
    file = strata.folder / "more.csv"
    file.write_text(f'id,geometry\n0,"{box(0, 0, 10, 10)}"\n7,"{box(5, 0, 9, 9)}"\n')
    newest = strata("log")
    refused = strata("import", file, "--table", "lots", "--crs", "EPSG:28992", status=REFUSED)
    assert "rule apart" in refused["error"]["message"]
    refused = strata("load", file, "--table", "lots", "--crs", "EPSG:28992", status=REFUSED)
    assert "rule apart" in str(refused)
    assert strata("log") == newest


def test_python_has_the_rules(overlapping):
    from frames import geostrata

    db = geostrata.open(overlapping.db)
    db.add_rule("whole", no_gaps="lots", tolerance=0.5)
    assert [rule.name for rule in db.rules()] == ["apart", "small", "whole"]
    with pytest.raises(geostrata.ConstraintError, match="lots 1 and lots 2"):
        db.post("survey")
    [found] = db.validate("survey").violation_details
    assert db.post("survey", dry_run=True).violations == 1
    db.accept_violations("apart", found.id, "Disputed", version="survey")
    db.post("survey")
    db.withdraw_exceptions("apart", [found.id])
    assert db.validate().violations == 1
    db.drop_rule("apart")
    assert db.validate().violations == 0
