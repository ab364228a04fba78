"""A working copy is edited through GDAL, as QGIS edits it, and checked in."""

import ctypes
import ctypes.util
import datetime
import json
import sqlite3
import subprocess
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pytest

import samples
from harness import BINARY, CONFLICTS, REFUSED, counts, missing, tool
from readers import read, read_gdal, wkb


@pytest.fixture
def copy(strata):
    source = samples.write_geoparquet(samples.points(10), strata.folder / "poles.parquet")
    strata("import", source, "--key", "id")
    path = strata.folder / "copy.gpkg"
    strata("checkout", path)
    return path


def edit(gpkg, *statements):
    for statement in statements:
        tool("ogrinfo", "-q", gpkg, "-sql", statement)


def features(folder, *rows):
    """A GeoJSON file of points, each given as its x and its properties."""
    path = folder / "features.geojson"
    listed = [
        {
            "type": "Feature",
            "properties": cells,
            "geometry": {"type": "Point", "coordinates": [x, 0]},
        }
        for x, cells in rows
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": listed}))
    return path


def append(gpkg, layer, source):
    meta, _, shapes, cells = pyogrio.raw.read(source)
    crs = pyogrio.read_info(gpkg, layer=layer)["crs"]
    pyogrio.raw.write(
        gpkg,
        shapes,
        cells,
        meta["fields"],
        layer=layer,
        geometry_type="Point",
        crs=crs,
        append=True,
    )


def set_field(gpkg, fid, name, text):
    """Changes one field of a feature through GDAL's C API, which writes all the others back."""
    gdal = ctypes.CDLL(ctypes.util.find_library("gdal") or missing("libgdal"))

    def call(function, *arguments):
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(*arguments))

    gdal.GDALAllRegister()
    source = call(gdal.OGROpen, bytes(gpkg), 1, None)
    layer = call(gdal.GDALDatasetGetLayer, source, 0)
    feature = call(gdal.OGR_L_GetFeature, layer, ctypes.c_int64(fid))
    index = gdal.OGR_F_GetFieldIndex(feature, name.encode())
    gdal.OGR_F_SetFieldString(feature, index, text.encode())
    assert gdal.OGR_L_SetFeature(layer, feature) == 0
    gdal.OGR_F_Destroy(feature)
    gdal.GDALClose(source)


def current(strata):
    return read(strata.export("poles", "parquet")).by("id")


def in_file(gpkg, **options):
    return read_gdal(gpkg, return_fids=True, **options).by("id")


def test_gdal_lists_only_the_layers(copy):
    assert [name for name, _ in pyogrio.list_layers(copy)] == ["poles"]
    assert "geostrata" not in tool("ogrinfo", "-q", "-oo", "LIST_ALL_TABLES=YES", copy)


def test_edits_are_merged_and_the_file_is_refreshed(strata, copy):
    expected = current(strata)
    edit(
        copy,
        "UPDATE poles SET height = 12 WHERE id = 1",
        "UPDATE poles SET geometry = (SELECT geometry FROM poles WHERE id = 9) WHERE id = 2",
        "DELETE FROM poles WHERE id = 3",
    )
    append(copy, "poles", features(strata.folder, (110, {"owner": "Port"})))
    strata("row", "set", "poles", 1, "owner=Rail")
    strata("row", "set", "poles", 4, "geometry=POINT (91 0)")
    report = strata("checkin", copy)
    assert counts(report) == (1, 2, 1)
    assert "notices" not in report

    expected[1] |= {"height": 12, "owner": "Rail"}
    expected[2] |= {"geometry": wkb("POINT (90 0)")}
    expected[4] |= {"geometry": wkb("POINT (91 0)")}
    expected[11] = {"id": 11, "owner": "Port", "height": None, "geometry": wkb("POINT (110 0)")}
    del expected[3]
    assert current(strata) == in_file(copy) == expected
    assert set(in_file(copy, bbox=(85, -5, 95, 5))) == {2, 4, 9}
    assert pyogrio.read_info(copy)["features"] == len(expected)


def test_gdals_own_upkeep_is_no_edit(strata, copy):
    edit(
        copy,
        "RECOMPUTE EXTENT ON poles",
        "UPDATE poles SET owner = owner",
        "VACUUM",
    )
    report = strata("checkin", copy)
    assert "state" not in report
    assert "notices" not in report
    strata("row", "set", "poles", 4, "geometry=POINT (91 0)")
    strata("checkin", copy)
    assert set(in_file(copy, bbox=(85, -5, 95, 5))) == {4, 9}


def test_saving_a_feature_changes_only_the_field_that_was_edited(strata):
    moment = datetime.datetime(2020, 1, 2, 3, 4, 5, 678901)
    cells = {
        "tag": ["P1"],
        "local": [moment],
        "instant": [moment.replace(tzinfo=datetime.UTC)],
        "day": [moment.date()],
        "narrow": pa.array([0.1], pa.float32()),
        "wide": [0.1 + 0.2],
        "long": [2**62 + 1],
        "flag": [True],
        "bytes": [b"\x00\xff"],
        "blank": [""],
    }
    pq.write_table(pa.table(cells), strata.folder / "poles.parquet")
    strata("import", strata.folder / "poles.parquet", "--key", "tag")
    [before] = read(strata.export("poles", "parquet")).rows
    copy = strata.folder / "copy.gpkg"
    strata("checkout", copy)
    set_field(copy, 1, "tag", "P2")
    strata("checkin", copy)
    assert read(strata.export("poles", "parquet")).rows == [before | {"tag": "P2"}]


def test_a_bulk_append_is_recorded_while_gdal_defers_its_own_triggers(strata, copy):
    source = features(strata.folder, *[(200 + n, {"owner": "Port"}) for n in range(500)])
    tool("ogr2ogr", "-append", "-a_srs", "None", "-nln", "poles", copy, source)
    append(copy, "poles", source)
    report = strata("checkin", copy)
    assert counts(report) == (1000, 0, 0)
    assert "notices" not in report
    assert len(in_file(copy, bbox=(150, -5, 800, 5))) == 1000


def test_an_upsert_by_ogr2ogr_is_an_update(strata, copy):
    other = strata.export("poles", "gpkg", "--bbox", "15,-5,25,5")
    edit(other, "UPDATE poles SET height = 99")
    tool("ogr2ogr", "-upsert", "-preserve_fid", copy, other, "poles")
    assert counts(strata("checkin", copy)) == (0, 1, 0)


def test_a_layer_that_gdal_has_rewritten_is_compared_whole(strata, copy):
    other = strata.export("poles", "gpkg")
    edit(other, "UPDATE poles SET height = 99 WHERE id = 5", "DELETE FROM poles WHERE id = 6")
    meta, table = pyogrio.read_arrow(other, return_fids=True)
    pyogrio.write_arrow(
        table,
        copy,
        layer="poles",
        geometry_name="geometry",
        geometry_type="Point",
        crs=meta["crs"],
        layer_options={"FID": "id", "GEOMETRY_NAME": "geom"},
    )
    report = strata("checkin", copy)
    assert counts(report) == (0, 1, 1)
    assert "every row was compared" in report["notices"][0]
    edit(copy, "DELETE FROM poles WHERE id = 7")
    assert counts(strata("checkin", copy)) == (0, 0, 1)
    assert in_file(copy) == current(strata)


def test_columns_changed_by_gdal(strata, copy):
    edit(copy, "ALTER TABLE poles ADD COLUMN note TEXT", "UPDATE poles SET note = 'x' WHERE id = 1")
    strata("checkin", copy)
    assert current(strata)[1]["note"] == "x"
    edit(copy, "ALTER TABLE poles RENAME COLUMN owner TO keeper")
    assert strata("checkin", copy, status=REFUSED)["error"]["column"] == "owner"
    edit(
        copy,
        "ALTER TABLE poles RENAME COLUMN keeper TO owner",
        "ALTER TABLE poles DROP COLUMN note",
    )
    strata("checkin", copy, "--force")
    assert in_file(copy) == current(strata)
    assert "note" not in current(strata)[1]


def test_a_conflict_exits_with_3_until_a_side_is_favored(strata, copy):
    edit(copy, "UPDATE poles SET height = 12 WHERE id IN (1, 2)")
    strata("row", "set", "poles", 1, "height=15")
    assert strata("checkin", copy, status=CONFLICTS)["conflicts"] == 1
    strata("checkin", copy, "--favor", "target")
    assert [in_file(copy)[key]["height"] for key in (1, 2)] == [15, 12]


def test_a_checkin_killed_between_the_two_commits_is_repeated_safely(strata):
    strata("import", features(strata.folder, (1, {"owner": "old"})), "--table", "signs")
    copy = strata.folder / "copy.gpkg"
    strata("checkout", copy)
    append(copy, "signs", features(strata.folder, (2, {"owner": "new"})))

    # A reader keeps the file from committing, for as long as the checkin is willing to wait.
    reader = sqlite3.connect(copy, isolation_level=None)
    reader.execute("BEGIN")
    reader.execute("SELECT count(*) FROM signs").fetchall()
    with subprocess.Popen([BINARY, "checkin", copy, "--db", strata.folder / "db"]) as checkin:
        while len(strata("log")["states"]) < 2:
            assert checkin.poll() is None
            time.sleep(0.05)
        checkin.kill()
    reader.close()

    edit(copy, "UPDATE signs SET owner = 'newer' WHERE owner = 'new'")
    report = strata("checkin", copy)
    assert counts(report) == (0, 1, 0)
    assert "interrupted" in report["notices"][0]
    rows = read(strata.export("signs", "parquet")).by("fid")
    assert [row["owner"] for row in rows.values()] == ["old", "newer"]


def test_gdal_overwrites_a_layer_with_its_spatial_index(strata, copy):
    source = strata.export("poles", "gpkg")
    edit(source, "DELETE FROM poles WHERE id = 3")
    tool("ogr2ogr", "-overwrite", "-preserve_fid", copy, source, "poles")
    assert counts(strata("checkin", copy)) == (0, 0, 1)


def test_an_upsert_moves_a_feature_in_the_spatial_index(strata, copy):
    shape = pyogrio.read_info(copy)["geometry_name"]
    edit(
        copy,
        f"INSERT INTO poles SELECT * FROM poles WHERE id = 3 ON CONFLICT (id) DO UPDATE "
        f"SET {shape} = (SELECT {shape} FROM poles WHERE id = 4)",
    )
    boxes = f"SELECT DISTINCT minx, miny FROM rtree_poles_{shape}"
    assert len(sqlite3.connect(copy).execute(boxes).fetchall()) == 9
    assert counts(strata("checkin", copy)) == (0, 1, 0)
