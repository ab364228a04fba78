"""Reprojection, against PROJ with the same grid files."""

import itertools
import json
import math
import os
import random
import shutil
import subprocess
from pathlib import Path

import pyproj
import pytest
import shapely
from pyproj.database import query_crs_info
from pyproj.enums import PJType

from harness import BINARY, REFUSED, Strata, counts, missing, tool
from readers import read_gdal, same_crs

# The grids of Debian's proj-data, as PROJ spells them.
GRIDS = ["BETA2007", "CHENyx06a", "CHENyx06_ETRS", "ntf_r93", "nzgd2kgrid0005"]
GERMANY = [(3514700.1, 5395900.2), (3565800.3, 5935500.4)]

# Each system, with a longitude and latitude at which it is used.
PLACES = {
    2048: (18.5, -33.9),
    2056: (8.5, 47.3),
    2154: (2.3, 48.8),
    2193: (174.7, -41.2),
    2263: (-73.9, 40.7),
    3005: (-123.1, 49.2),
    3031: (166.6, -77.8),
    3035: (10.0, 52.0),
    3857: (-74.0, 40.7),
    4267: (-98.0, 39.0),
    4807: (2.3, 48.8),
    5070: (-98.0, 39.0),
    5513: (14.4, 50.1),
    7855: (144.9, -37.8),
    21781: (8.5, 47.3),
    23030: (-3.7, 40.4),
    25832: (9.9, 53.5),
    26910: (-123.1, 49.2),
    27200: (174.7, -41.2),
    27572: (2.3, 48.8),
    27700: (-0.1, 51.5),
    28992: (5.3, 52.1),
    31467: (9.2, 48.7),
    32633: (16.3, 48.2),
}


@pytest.fixture(scope="module")
def grids(tmp_path_factory):
    """A folder of grids, which PROJ uses for as long as these tests run."""
    folder = tmp_path_factory.mktemp("grids")
    installed = {path.stem.lower(): path for path in Path("/usr/share/proj").glob("*.gsb")}
    for name in GRIDS:
        shutil.copy(installed.get(name.lower()) or missing("proj-data"), folder / f"{name}.gsb")
    before = pyproj.datadir.get_data_dir()
    pyproj.datadir.append_data_dir(folder)
    yield folder
    pyproj.datadir.set_data_dir(before)


def use_grids(strata, folder):
    names = ["PROJ_DATA", "PROJ_USER_WRITABLE_DIRECTORY"]
    strata.variables = os.environ | dict.fromkeys(names, str(folder))


@pytest.fixture
def strata(tmp_path, grids):
    strata = Strata(tmp_path)
    use_grids(strata, grids)
    return strata


def proj(source, target):
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


def stored(strata):
    rows = strata("sql", "SELECT ST_X(geometry) AS x, ST_Y(geometry) AS y FROM t ORDER BY id")
    return [(row["x"], row["y"]) for row in rows["rows"]]


def points(strata, crs, places, point="POINT ZM ({} {} 12.5 7)"):
    path = strata.folder / "t.csv"
    rows = (f"{n},{point.format(*place)}" for n, place in enumerate(places))
    path.write_text("\n".join(["id,geometry", *rows]))
    strata("import", path, "--key", "id", "--crs", crs)


@pytest.mark.parametrize("is_inverse", [False, True])
@pytest.mark.parametrize("code", PLACES)
def test_points_land_within_a_centimetre_of_proj(strata, code, is_inverse):
    x, y = PLACES[code]
    places = [(x + step / 50, y + step / 70) for step in range(-2, 3)]
    source, target = pyproj.CRS(4326), pyproj.CRS(code)
    if is_inverse:
        places = list(
            pyproj.Transformer.from_crs(source, target, always_xy=True).itransform(places)
        )
        source, target = target, source
    points(strata, source.to_string(), places)
    found = read_gdal(strata.export("t", "gpkg", "--crs", target.to_string(), "--accept-loss"))
    assert same_crs(found.crs, target)
    expected = pyproj.Transformer.from_crs(source, target, always_xy=True).itransform(places)
    for row, place in zip(found.rows, expected, strict=True):
        point = shapely.from_wkb(row["geometry"])
        metres = math.dist((point.x, point.y), place) * (111_000 if target.is_geographic else 1)
        assert metres < 0.01
        assert (point.z, point.m) == (12.5, 7)


@pytest.mark.parametrize(
    ("place", "codes"),
    [
        ((2.3, 48.8), [27572, 27561, 4807, 4275, 2154, 3949, 4171, 4258]),
        ((9.2, 48.7), [31467, 4314, 25832, 3035]),
        ((174.7, -41.2), [27200, 4272, 2193, 4167]),
    ],
)
def test_the_systems_of_one_country_agree_with_proj_in_every_pair(strata, place, codes):
    pairs = itertools.permutations(codes, 2)
    cases = [(proj(4326, source).transform(*place), source, target) for source, target in pairs]
    for (start, source, target), found in zip(
        cases, transformed(strata, "ST_Transform", cases), strict=True
    ):
        assert is_near(found, proj(source, target).transform(*start), target), (source, target)


@pytest.mark.parametrize(
    "extension", ["gpkg", "fgb", "shp", "sqlite", "xlsx", "geojson", "parquet"]
)
def test_a_reprojected_export_is_no_edit(strata, extension):
    points(strata, "EPSG:28992", [(155000.1, 463000.2), (121000.3, 487000.4)], "POINT ({} {})")
    path = strata.export("t", extension, "--crs", "EPSG:4326")
    assert counts(strata("import", path)) == (0, 0, 0)
    whole = ["import", path, "--table", "t", "--whole"]
    assert "--crs" in strata(*whole, status=REFUSED)["error"]["hint"]
    assert counts(strata(*whole, "--crs", "EPSG:28992")) == (0, 0, 0)


def test_a_csv_can_have_longitude_and_latitude(strata):
    points(strata, "EPSG:28992", [(155000, 463000)], "POINT ({} {})")
    path = strata.export("t", "csv", "--crs", "EPSG:4326", "--xy", "lon,lat")
    _, *place = path.read_text().splitlines()[1].split(",")
    expected = pyproj.Transformer.from_crs(28992, 4326, always_xy=True).transform(155000, 463000)
    assert list(map(float, place)) == pytest.approx(expected, abs=1e-7)


def transformed(strata, function, cases):
    """Where SQL puts each `(place, source, target)`, or None where it refuses to."""
    calls = (
        f"ST_AsText({function}(ST_Point({x!r}, {y!r}), {source}, {target})) AS c{number}"
        for number, ((x, y), source, target) in enumerate(cases)
    )
    command = [BINARY, "sql", f"SELECT {', '.join(calls)}", "--db", strata.db, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, env=strata.variables)
    if done.returncode == 0:
        [row] = json.loads(done.stdout)["rows"]
        return [shapely.from_wkt(text).coords[0] for text in row.values()]
    assert done.returncode == REFUSED, done.stderr
    if len(cases) == 1:
        return [None]
    half = len(cases) // 2
    return [
        *transformed(strata, function, cases[:half]),
        *transformed(strata, function, cases[half:]),
    ]


def is_near(found, expected, target):
    if found is None or target != 4326:
        return found is not None and math.dist(found, expected) < 0.01
    return pyproj.Geod(ellps="WGS84").inv(*found, *expected)[2] < 0.01


def trips(system):
    """The centre of a system's area and two random places in it, from WGS 84 and back.

    Each is a case for `transformed`, what PROJ makes of it, and the place where the trip began.
    """
    code, area = int(system.code), system.area_of_use
    try:
        way = proj(4326, code)
    except pyproj.exceptions.ProjError:
        return
    draw = random.Random(system.code).random
    for across, up in [(0.5, 0.5), (draw(), draw()), (draw(), draw())]:
        longitude = area.west + across * ((area.east - area.west) % 360 or 360)
        place = ((longitude + 180) % 360 - 180, area.south + up * (area.north - area.south))
        there = way.transform(*place)
        if math.isfinite(there[0]):
            yield (place, 4326, code), there, place
            yield (there, code, 4326), way.transform(*there, direction="INVERSE"), place


def test_projected_systems_agree_with_proj_or_are_refused(strata):
    systems = sorted(query_crs_info("EPSG", PJType.PROJECTED_CRS), key=lambda it: int(it.code))
    allowed = 0.02
    if not os.environ.get("STRATA_TEST_ALL_SYSTEMS"):
        # A sample may by chance have more than its share of those that differ.
        systems, allowed = random.Random(0).sample(systems, 300), 0.03
    every = [(int(system.code), *trip) for system in systems for trip in trips(system)]
    differing, silent = set(), set()
    for start in range(0, len(every), 120):
        batch = every[start : start + 120]
        results = transformed(strata, "ST_RoughTransform", [case for _, case, *_ in batch])
        for (code, case, expected, origin), found in zip(batch, results, strict=True):
            if is_near(found, expected, case[2]):
                continue
            differing.add(code)
            # PROJ may take another shift on its way back, and so miss the place that it came from.
            is_back = case[2] == 4326 and is_near(found, origin, 4326)
            if not is_back and transformed(strata, "ST_PreciseTransform", [case]) != [None]:
                silent.add(code)
    total = len({code for code, *_ in every})
    print(f"{total - len(differing)} of {total} agree; not {sorted(differing)}; silent {silent}")
    assert len(differing) <= allowed * total
    # Before version 9.8, PROJ has only the spherical formulas of Equidistant Cylindrical.
    assert silent <= {4087}


def import_degrees(strata, place, code):
    """The command that imports a foreign file's longitude and latitude into another system."""
    source, path = strata.folder / "foreign.csv", strata.folder / "foreign.gpkg"
    source.write_text("id,wkt\n1,POINT ({} {})\n".format(*place))
    tool("ogr2ogr", path, source, "-a_srs", "EPSG:4326")
    return ["import", path, "--crs", f"EPSG:{code}"]


def test_a_rough_shift_is_refused_and_the_grid_is_named(strata):
    points(strata, "EPSG:27700", [(530000, 180000)], "POINT ({} {})")
    export = ["export", "t", strata.folder / "degrees.gpkg", "--crs", "EPSG:4326"]
    for command in export, import_degrees(strata, (-0.1, 51.5), 27700):
        error = strata(*command, status=REFUSED)["error"]
        assert "only to 2 m; the grid uk_os_OSTN15_NTv2_OSGBtoETRS.tif" in error["message"]
        assert "--accept-loss" in error["hint"]
        strata(*command, "--accept-loss")


def test_a_null_shift_may_be_exported_but_not_stored(strata):
    points(strata, "EPSG:26910", [(492000, 5450000)], "POINT ({} {})")
    strata.export("t", "gpkg", "--crs", "EPSG:4326")
    error = strata(*import_degrees(strata, (-123.1, 49.2), 26910), status=REFUSED)["error"]
    assert "NAD83 to WGS 84 (1)" in error["message"]


def test_no_shift_is_applied_outside_its_area(strata):
    points(strata, "EPSG:4326", [(2.35, 48.85)], "POINT ({} {})")
    export = ["export", "t", strata.folder / "paris.gpkg", "--crs", "EPSG:4289"]
    assert "covers longitude 2.35" in strata(*export, status=REFUSED)["error"]["message"]
    [row] = read_gdal(strata.export("t", "gpkg", *export[3:], "--accept-loss")).rows
    assert shapely.from_wkb(row["geometry"]).coords[0] == (2.35, 48.85)


def test_sql_answers_through_a_rough_shift_but_stores_only_when_told(strata):
    points(strata, "EPSG:27700", [(0, 0)], "POINT ({} {})")
    london = "Transform(ST_Point(-0.1, 51.5, 4326), 27700)"
    strata("sql", f"SELECT ST_{london}")
    for statement in "UPDATE t SET geometry = ST_{}", "INSERT INTO t VALUES (1, ST_{})":
        error = strata("sql", statement.format(london), status=REFUSED)["error"]
        assert "ST_RoughTransform" in error["hint"]
        strata("sql", statement.format(f"Rough{london}"))
    assert stored(strata) == [pytest.approx(proj(4326, 27700).transform(-0.1, 51.5), abs=0.01)] * 2


def move_first_point(path):
    """Edits a GeoJSON file, and returns where the point now is."""
    collection = json.loads(path.read_text())
    place = collection["features"][0]["geometry"]["coordinates"]
    place[0] += 0.001
    path.write_text(json.dumps(collection))
    return place


@pytest.mark.parametrize("had_grids", [False, True])
def test_an_export_comes_back_through_the_operation_that_it_records(strata, grids, had_grids):
    points(strata, "EPSG:31467", GERMANY, "POINT ({} {})")
    use_grids(strata, grids if had_grids else strata.folder)
    path = strata.export("t", "geojson", "--crs", "EPSG:4326", "--accept-loss")
    assert ("DHDN to WGS 84 (4)" in path.read_text()) == had_grids
    use_grids(strata, grids)
    assert counts(strata("import", path)) == (0, 0, 0)
    place = move_first_point(path)
    assert counts(strata("import", path)) == (0, 1, 0)
    edited, untouched = stored(strata)
    assert untouched == GERMANY[1]
    assert (math.dist(edited, proj(4326, 31467).transform(*place)) < 0.01) == had_grids


def test_an_export_does_not_come_back_without_its_grid(strata, grids):
    points(strata, "EPSG:31467", GERMANY, "POINT ({} {})")
    path = strata.export("t", "gpkg", "--crs", "EPSG:4326")
    use_grids(strata, strata.folder)
    message = strata("import", path, status=REFUSED)["error"]["message"]
    assert "BETA2007.gsb, which is not installed" in message
    (strata.folder / "BETA2007.gsb").write_bytes((grids / "BETA2007.gsb").read_bytes()[:5000])
    assert "has changed" in strata("import", path, status=REFUSED)["error"]["message"]
    export = ["export", "t", strata.folder / "new.gpkg", "--crs", "EPSG:4326"]
    assert "cannot be read" in strata(*export, status=REFUSED)["error"]["message"]
    assert stored(strata) == GERMANY


def test_an_export_of_the_first_release_comes_back_without_grids(strata):
    points(strata, "EPSG:31467", GERMANY, "POINT ({} {})")
    path = strata.export("t", "geojson", "--crs", "EPSG:4326")
    collection = json.loads(path.read_text())
    del collection["geostrata"]["operations"]
    # What the first release's way of reprojecting makes of these points.
    written = [[9.198674684008378, 48.70049964001238], [9.9916275744713, 53.54686467108017]]
    for feature, place in zip(collection["features"], written, strict=True):
        feature["geometry"]["coordinates"] = place
    path.write_text(json.dumps(collection))
    assert counts(strata("import", path)) == (0, 0, 0)
    assert counts(strata("import", path, "--whole", "--crs", "EPSG:31467")) == (0, 0, 0)
    move_first_point(path)
    assert counts(strata("import", path)) == (0, 1, 0)


def test_a_grid_may_be_a_geotiff(strata, grids):
    # NTv2 counts longitude westwards, and PROJ's GeoTIFF eastwards.
    options = "-b 1 -b 2 -scale_1 0 1 0 1 -scale_2 0 1 0 -1 -mo TYPE=HORIZONTAL_OFFSET"
    options += " -mo AREA_OR_POINT=Point -co COMPRESS=DEFLATE -co PREDICTOR=3"
    geotiff = strata.folder / "de_adv_BETA2007.tif"
    tool("gdal_translate", *options.split(), grids / "BETA2007.gsb", geotiff)
    use_grids(strata, strata.folder)
    found = transformed(strata, "ST_PreciseTransform", [(it, 31467, 4326) for it in GERMANY])
    for place, expected in zip(found, proj(31467, 4326).itransform(GERMANY), strict=True):
        assert is_near(place, expected, 4326)


def test_a_definition_may_bring_its_own_shift(strata):
    own = "+proj=tmerc +lon_0=10 +x_0=70000 +ellps=bessel +units=ft +towgs84=580,90,400,1,2,-3,8"
    wkt = pyproj.CRS(own).to_wkt("WKT1_GDAL")
    [found] = transformed(strata, "ST_Transform", [((9.2, 48.7), 4326, f"'{wkt}'")])
    assert math.dist(found, proj(4326, wkt).transform(9.2, 48.7)) < 0.01


@pytest.mark.parametrize(
    "code", [2048, 2177, 2180, 3067, 3375, 4805, 5513, 5514, 6247, 9377, 21781, 27572]
)
def test_a_prj_in_the_dialect_of_esri_gets_its_code(strata, code):
    source, path = strata.folder / "t.csv", strata.folder / "t.shp"
    source.write_text("id,wkt\n1,POINT (10 40)\n")
    tool("ogr2ogr", path, source, "-a_srs", f"EPSG:{code}")
    assert "AUTHORITY" not in path.with_suffix(".prj").read_text()
    strata("import", path)
    assert strata("sql", "SELECT ST_SRID(geometry) AS code FROM t")["rows"] == [{"code": code}]


@pytest.mark.parametrize(
    ("table", "file", "status"),
    [
        ("EPSG:3044", 3044, 0),
        ("EPSG:25835", 3067, 0),
        (pyproj.CRS(2180).to_wkt("WKT1_ESRI"), 2180, 0),
        ("EPSG:32632", 25832, REFUSED),
        ("EPSG:25833", 25832, REFUSED),
    ],
)
def test_a_prj_fits_a_table_whose_system_differs_only_in_name(strata, table, file, status):
    points(strata, table, [(500000, 400000)], "POINT ({} {})")
    path = strata.folder / "t.shp"
    options = "-oo GEOM_POSSIBLE_NAMES=geometry -oo KEEP_GEOM_COLUMNS=NO -oo AUTODETECT_TYPE=YES"
    tool("ogr2ogr", path, strata.folder / "t.csv", "-a_srs", f"EPSG:{file}", *options.split())
    report = strata("import", path, status=status)
    assert "the file is in" in report["error"]["message"] if status else counts(report) == (0, 0, 0)


@pytest.mark.parametrize(("code", "place"), [(102003, (-98, 39)), (102718, (-73.9, 40.7))])
def test_a_code_of_esri_names_a_system(strata, code, place):
    name = f"ESRI:{code}"
    # GDAL looks for its register in PROJ_DATA too.
    strata.variables = None
    points(strata, name, [proj(4269, name).transform(*place)], "POINT ({} {})")
    [row] = read_gdal(strata.export("t", "gpkg", "--crs", "EPSG:4269")).rows
    assert shapely.from_wkb(row["geometry"]).coords[0] == pytest.approx(place, abs=1e-8)
    assert counts(strata("import", strata.export("t", "shp"))) == (0, 0, 0)
    unknown = ["export", "t", strata.folder / "u.gpkg", "--crs", "ESRI:999999"]
    assert "not known" in strata(*unknown, status=REFUSED)["error"]["message"]


def test_standard_geojson_is_reprojected_into_a_projected_table(strata):
    points(strata, "EPSG:31467", GERMANY, "POINT ({} {})")
    path = strata.folder / "standard.geojson"
    tool("ogr2ogr", "-lco", "RFC7946=YES", "-preserve_fid", path, strata.export("t", "gpkg"))
    strata("import", path, "--table", "t", "--crs", "EPSG:31467")
    assert stored(strata) == [pytest.approx(place, abs=0.02) for place in GERMANY]
