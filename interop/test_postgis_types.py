"""Types, shapes, systems and names on their way to PostGIS and back, against a real server."""

import json
import shutil

import pytest

from harness import OPEN_RING, Strata, counts
from postgis import apply, create, pinned, refusal, synced

VALUES = {
    "boolean": ["true", "false"],
    "int16": ["-32768", "32767"],
    "int32": ["-2147483648", "2147483647"],
    "integer": ["-9223372036854775808", "9223372036854775807"],
    "float32": ["1.5", "NaN"],
    "number": ["0.1", "-Infinity"],
    "decimal(38,0)": ["9" * 38, "0"],
    "decimal(38,37)": ["-9." + "9" * 37, "0." + "0" * 36 + "1"],
    "decimal(9,2)": ["10000.00", "-0.05"],
    "text": ["naïve\t'\"\\\n", "🌍"],
    "date": ["0001-01-01", "9999-12-31"],
    "time": ["00:00:00", "23:59:59.999999"],
    "timestamp": ["1969-12-31 23:59:59.999999", "2024-02-29 12:00:00"],
    "instant": ["1900-01-01 00:00:00+00", "2024-02-29 12:00:00.5+00"],
    "json": ['{"a":1.10}', "[null]"],
}


def test_every_type_goes_there_and_back_without_postgis(strata, postgres):
    columns = {"id": "integer"} | {f"c{n}": ty for n, ty in enumerate(VALUES)} | {"b": "binary"}
    rows = [[n, *(pair[n] for pair in VALUES.values())] for n in (0, 1)]
    create(strata, "t", columns, [*rows[0], r"\x00ff"], [2, *[""] * (len(columns) - 1)])
    with postgres.database() as pg:
        synced(strata, pg)
        apply(strata, "t", columns, ["INSERT", *rows[1], r"\x5c"])
        synced(strata, pg)
        pg("SET TimeZone = UTC")
        texts = ", ".join(f"{name}::text" for name in list(columns)[1:])
        found = pg(f"SELECT id, {texts} FROM t ORDER BY id")
        assert [list(row) for row in found[:2]] == [[*rows[0], r"\x00ff"], [*rows[1], r"\x5c"]]
        assert set(found[2]) == {2, None}
        assert pg("SELECT 1 FROM pg_extension WHERE extname = 'postgis'") == []
        assert counts(strata("import", pg.url, "--table", "t")) == (0, 0, 0)
        create(strata, "places", {"id": "integer", "geom": "geometry"}, [1, "POINT (1 2)"])
        assert synced(strata, pg) == (1, 0, 0)


SHAPES = [
    "POLYGON((0 0,1 0,1 1,0 0))",
    "MULTIPOLYGON(EMPTY,((0 0,1 0,1 1,0 0)))",
    "MULTIPOLYGON(EMPTY)",
    "GEOMETRYCOLLECTION(POINT EMPTY,LINESTRING(0 0,1 1))",
    "POINT EMPTY",
    "CURVEPOLYGON(COMPOUNDCURVE(CIRCULARSTRING(0 0,1 1,2 0),(2 0,0 0)))",
    "POINT(1 2 3)",
    "LINESTRINGM(0 0 1,1 1 2)",
    "TIN(((0 0 0 1,1 0 0 2,1 1 0 3,0 0 0 1)))",
]


@pytest.mark.parametrize("at_first", [1, len(SHAPES)])
def test_mixed_shapes_all_arrive(strata, pg, at_first):
    rows = list(enumerate(SHAPES))
    create(strata, "t", {"id": "integer", "geom": "geometry"}, *rows[:at_first])
    synced(strata, pg)
    for row in rows[at_first:]:
        apply(strata, "t", ["id", "geom"], ["INSERT", *row])
        assert synced(strata, pg) == (1, 0, 0)
    for key, text in rows:
        same = "SELECT geom::bytea = ST_GeomFromEWKT(%s)::bytea FROM t WHERE id = %s"
        assert pg.one(same, f"SRID=26910;{text}", key), text
    assert pg.one("SELECT srid FROM geometry_columns") == 26910
    assert counts(strata("import", pg.url, "--table", "t")) == (0, 0, 0)


def test_custom_and_unknown_systems(strata, pg):
    wkt = pg.one("SELECT srtext FROM spatial_ref_sys WHERE srid = 26910").replace("-123", "-122.5")
    for table, crs in (("a", wkt), ("b", wkt), ("c", None)):
        create(strata, table, {"id": "integer", "g": "geometry"}, [1, "POINT (500000 0)"], crs=crs)
    synced(strata, pg)
    assert pg("SELECT srid FROM geometry_columns ORDER BY 1") == [(0,), (910000,), (910000,)]
    assert pg.one("SELECT ST_X(ST_Transform(g, 4269)) FROM a") == pytest.approx(-122.5)
    assert counts(strata("import", pg.url, "--table", "a")) == (0, 0, 0)


def test_odd_names_and_qualifiers(strata, pg):
    create(strata, 'DBO.Main"s; --', {"select": "text", "É 'x' $1": "text"}, ["a", "b"])
    create(strata, "sde.Valves", {"id": "integer"}, [1])
    synced(strata, pg)
    assert pg('''SELECT "É 'x' $1" FROM "DBO.Main""s; --"''') == [("b",)]
    assert synced(strata, pg, "--qualifier", "dbo.=", "--qualifier", "sde=Water") == (0, 0, 0)
    strata("row", "delete", 'DBO.Main"s; --', "a")
    assert synced(strata, pg) == (0, 0, 1)
    assert (pg('TABLE "Main""s; --"'), pg('TABLE "Water"."Valves"')) == ([], [(1,)])
    assert counts(strata("sync", pg.url, "--schema", "second")) == (1, 0, 0)
    assert len(pinned(strata)) == 2


def test_a_stored_open_ring_is_refused(tmp_path, pg):
    strata = Strata(tmp_path, shutil.copytree(OPEN_RING, tmp_path / "released"))
    error = refusal(strata, "sync", pg.url)
    assert (error["table"], error["column"], error["key"]) == ("lots", "geom", "7")


@pytest.mark.parametrize(
    ("column", "ty", "value", "key"),
    [
        ("note", "text", "a\0b", "7"),
        ("é" * 32, "text", "a", None),
        ("xmin", "number", "1", None),
    ],
)
def test_what_postgresql_cannot_hold_is_refused(strata, pg, column, ty, value, key):
    create(strata, "t", {"id": "integer", column: ty}, [1, ""], [7, value])
    error = refusal(strata, "sync", pg.url)
    assert (error["table"], error["column"], error.get("key")) == ("t", column, key)
    assert (pg.one("SELECT to_regclass('t')"), pinned(strata)) == (None, [])


def test_import_takes_keys_constraints_and_the_crs(strata, pg):
    pg("""
        CREATE SCHEMA "Net";
        CREATE TABLE "Net".nodes (code varchar(9) PRIMARY KEY, tag text NOT NULL UNIQUE,
            depth numeric, sizes int[], age interval, geom geometry(PointZ, 28992));
        INSERT INTO "Net".nodes SELECT n, 't' || n, n / 8.0::numeric(9,3), ARRAY[n], '1 day',
            ST_MakePoint(n, 2, 3) FROM generate_series(1, 20000) n;
        CREATE TABLE pipes (ogc_fid serial PRIMARY KEY,
            node varchar(9) REFERENCES "Net".nodes ON DELETE CASCADE, laid date);
        INSERT INTO pipes (node) VALUES ('1'), ('2')""")
    pg('UPDATE "Net".nodes SET depth = round(depth, 3)')
    report = strata("import", pg.url, "--layer", "Net.nodes")
    assert (counts(report), len(report["notices"])) == ((20000, 0, 0), 2)
    assert counts(strata("import", pg.url, "--table", "pipes")) == (2, 0, 0)
    assert ",t1,0.125,[1],1 day,POINT Z (1 2 3)" in strata.export("nodes", "csv").read_text()
    assert "28992" in json.dumps(strata("table", "show", "nodes"))
    for change in (["tag=t2"], ["--null", "tag"]):
        assert refusal(strata, "row", "set", "nodes", 1, *change)["kind"] == "constraint"
    assert counts(strata("row", "delete", "nodes", 2)) == (0, 0, 2)
    assert counts(strata("import", pg.url, "--table", "nodes")) == (1, 0, 0)
    pg("UPDATE pipes SET laid = 'infinity' WHERE node = '2'")
    error = refusal(strata, "import", pg.url, "--table", "pipes")
    assert (error["row"], error["column"]) == (2, "laid")
