"""A model goes in from a File Geodatabase or a GeoPackage, through QGIS, and out again."""

import contextlib
import os
import sqlite3
import subprocess
import uuid
from pathlib import Path

import pyarrow.parquet
import pytest

from harness import BINARY, REFUSED, Strata, counts, tool
from server import serve

TABLES = ["mains", "breaks", "crews", "duties", "mains__ATTACH"]
PLASTIC = "Plastic <PVC> & 'uPVC'"


@pytest.fixture
def gis(qgis):
    """Runs a task of `geodatabase.py` on a file."""
    return lambda task, path, *more: qgis(task, {"path": str(path)}, *more, script="geodatabase.py")


@pytest.fixture
def water(strata, gis):
    """The geodatabase that `strata` has imported."""
    gis("make", strata.folder / "water.gdb")
    strata("import", strata.folder / "water.gdb")
    return strata.folder / "water.gdb"


def query(strata, sql):
    return [tuple(row.values()) for row in strata("sql", sql)["rows"]]


def schema(strata):
    command = [BINARY, "schema", "show", "--db", strata.db]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def another(strata, name):
    (strata.folder / name).mkdir()
    return Strata(strata.folder / name)


def edit(path, *statements):
    for statement in statements:
        tool("ogrinfo", "-q", path, "-sql", statement)


def read(path, sql):
    with contextlib.closing(sqlite3.connect(path)) as file:
        return file.execute(sql).fetchall()


def refusal(strata, *words):
    return strata(*words, status=REFUSED)["error"]["message"]


def use_gdal(strata, qgis, gdal):
    if gdal == "of QGIS":
        folders = {name: str(qgis.variables[name]) for name in ["GDAL_DATA", "PROJ_DATA"]}
        path = f"{qgis.python.parent}{os.pathsep}{os.environ['PATH']}"
        strata.variables = os.environ | folders | {"PATH": path}


@pytest.mark.parametrize("gdal", ["on the path", "of QGIS"])
def test_a_geodatabase_comes_out_as_it_went_in(strata, gis, qgis, gdal):
    use_gdal(strata, qgis, gdal)
    source, out = strata.folder / "water.gdb", strata.folder / "out.gdb"
    gis("make", source)
    strata("import", source)
    assert sorted(strata("export", "--all", out)["tables"]) == sorted(TABLES)
    assert gis("model", out) == gis("model", source)
    assert counts(strata("import", out)) == (0, 0, 0)
    # Without Geostrata's own record, the geodatabase says the same.
    (out / "export.strata").unlink()
    second = another(strata, "second")
    second("import", out)
    assert schema(second) == schema(strata)


def test_the_model_binds(strata, water):
    for cell in ["material=cheese", "material=ST", "diameter=5", "tag=far too long", "kind=3"]:
        assert (
            strata("row", "set", "mains", 1, cell, status=REFUSED)["error"]["kind"] == "constraint"
        )
    assert "breaks" in str(strata("row", "delete", "mains", 2, status=REFUSED))
    strata("sql", "DELETE FROM breaks; DELETE FROM mains WHERE tag <> 'unknown'")
    assert query(strata, 'SELECT 1 FROM duties UNION ALL SELECT 1 FROM "mains__ATTACH"') == []


@pytest.mark.parametrize("route", ["local", "server"])
def test_a_crew_works_in_plain_qgis(strata, gis, water, route):
    copy = strata.folder / "copy.gpkg"
    with contextlib.ExitStack() as stack:
        crew = strata
        if route == "server":
            server = stack.enter_context(serve(strata))
            user = server.user("crew", "editor")
            login = {"STRATA_KEY": user.key, "STRATA_SECRET": user.secret}
            crew = Strata(strata.folder, server.url, os.environ | login)
        crew("checkout", copy)
        assert gis("forms", copy, TABLES) == {
            "aliases": {"tag": "Asset tag"},
            "lists": {
                "kind": {"Distribution": "1", "Trunk": "2"},
                "material": {"Ductile iron": "DI", PLASTIC: "PVC", "Stål": "ST"},
            },
            "read_only": [
                "GlobalID",
                "created_user",
                "created_date",
                "last_edited_user",
                "last_edited_date",
            ],
            "defaults": {"kind": 1, "material": "PVC"},
            "relations": ["breaks mains", "duties crews", "duties mains", "mains__ATTACH mains"],
        }
        gis("survey", copy)
        assert counts(crew("checkin", copy)) == (6, 2, 0)
        crew("export", "--all", strata.folder / "out.gdb")

    photos = """SELECT m."OBJECTID" > 3, tag, material, diameter, "ATT_NAME" FROM mains m
        JOIN "mains__ATTACH" p ON "REL_GLOBALID" = m."GlobalID" ORDER BY 2"""
    assert query(strata, photos) == [
        (True, "copy", "ST", 900, "copy.jpg"),
        (True, "new", "PVC", 600, "new.jpg"),
        (True, "split", "DI", 150, "split.jpg"),
        (False, "trunk", "ST", 900, "old.jpg"),
    ]
    assert counts(strata("import", strata.folder / "out.gdb")) == (0, 0, 0)
    # The file has what the database filled in.
    filled = 'SELECT "GlobalID", diameter, created_user, last_edited_user FROM mains ORDER BY 1'
    assert read(copy, filled) == query(strata, filled)
    assert [
        tag for (tag,) in read(copy, "SELECT tag FROM mains WHERE last_edited_date IS NULL")
    ] == ["trunk"]
    before, after = gis("model", water), gis("model", strata.folder / "out.gdb")
    assert len({row[-1] for row in after["layers"]["mains__ATTACH"]["rows"]}) == 1
    for layer in [*before["layers"].values(), *after["layers"].values()]:
        del layer["rows"]
    assert after == before


def test_a_geodatabase_goes_through_qgis_and_a_stopped_post_and_out_again(strata, gis, water):
    copy, out = strata.folder / "copy.gpkg", strata.folder / "out.gdb"
    strata("rule", "add", "clear", "--no-crossings", "mains")
    strata("version", "create", "survey")
    strata("checkout", copy, "--version", "survey", "--bbox", "0,15,100,60")
    assert read(copy, "SELECT ATT_NAME FROM mains__ATTACH") == []
    gis("lay", copy, "branch", "MULTILINESTRING ((30 20, 30 50))", "Ductile iron")
    assert counts(strata("checkin", copy)) == (2, 0, 0)

    # Each version is valid alone. Together, the crew's main crosses the office's.
    strata("row", "insert", "mains", "tag=office", "SHAPE=MULTILINESTRING ((0 40, 100 40))")
    assert [strata("validate", it)["violations"] for it in ["survey", "default"]] == [0, 0]
    assert "rule clear: mains 4 and mains 5: they cross" in refusal(strata, "post", "survey")
    with serve(strata) as server:
        clerk = server.user("clerk")
        review = server.get("/api/diff?to=survey&as_posted=true", clerk).json()
        added = server.get("/api/diff/mains/rows?to=survey&as_posted=true&map=true", clerk).json()
    # On the Review map, the violation lies two thirds along the new main.
    (violation,) = review["violation_details"]
    ((start, end),) = added["rows"][0]["new_map"]["coordinates"]
    crossing = [(a + 2 * b) / 3 for a, b in zip(start, end, strict=True)]
    assert violation["map"]["coordinates"] == pytest.approx(crossing, abs=1e-6)
    strata("reconcile", "survey")
    strata("validate", "survey", "--out", strata.folder / "places.gpkg", status=REFUSED)
    assert gis("shapes", strata.folder / "places.gpkg") == ["POINT (30 40)"]

    strata("checkin", copy)
    gis("reshape", copy, "branch", "MULTILINESTRING ((30 20, 30 40))")
    assert counts(strata("checkin", copy)) == (0, 1, 0)
    assert counts(strata("post", "survey")) == (2, 0, 0)
    assert refusal(strata, "export", "--all", out).endswith("cannot hold the rule clear")
    strata("export", "--all", out, "--accept-loss")

    before, after = gis("model", water), gis("model", out)
    old, new = (
        {name: layer.pop("rows") for name, layer in it["layers"].items()} for it in [before, after]
    )
    assert after == before
    assert all(new[name][: len(rows)] == rows for name, rows in old.items())
    branch, photo = new["mains"][3], new["mains__ATTACH"][1]
    assert branch[2:6] == ["branch", "1", "DI", "100"]
    assert [photo[2], photo[4], photo[-1]] == [branch[1], "branch.jpg", old["mains__ATTACH"][0][-1]]


def test_a_global_id_can_be_the_key_in_a_part_of_the_map(strata, gis):
    source, copy = strata.folder / "water.gdb", strata.folder / "copy.gpkg"
    gis("make", source)
    assert "relationship broke" in refusal(strata, "import", source, "--key", "GlobalID")
    strata("import", source, "--key", "GlobalID", "--accept-loss")
    strata("checkout", copy, "--bbox", "0,-1,100,1")
    assert gis("forms", copy, TABLES)["relations"][-1] == "mains__ATTACH mains"
    gis("split", copy)
    assert counts(strata("checkin", copy)) == (2, 1, 0)
    photos = 'SELECT tag FROM mains m JOIN "mains__ATTACH" ON "REL_GLOBALID" = m."GlobalID"'
    assert sorted(query(strata, photos)) == [("split",), ("trunk",)]


def test_a_refresh_moves_a_unique_value_between_rows(strata, water):
    copy = strata.folder / "copy.gpkg"
    strata("table", "alter", "mains", "--unique", "tag")
    strata("table", "alter", "crews", "--add-column", "tag:text", "--references", "tag:mains(tag)")
    strata("checkout", copy)
    swap = "CASE tag WHEN 'split' THEN 'trunk' WHEN 'trunk' THEN 'split' ELSE tag END"
    strata("sql", f"UPDATE mains SET tag = {swap}")
    strata("checkin", copy)
    assert read(copy, "SELECT tag FROM mains ORDER BY OBJECTID") == [
        ("trunk",),
        ("split",),
        ("unknown",),
    ]
    assert read(copy, "PRAGMA foreign_key_check") == []


def test_a_refresh_follows_the_model(strata, gis, water):
    copy = strata.folder / "copy.gpkg"
    strata("checkout", copy)
    strata("domain", "alter", "Material", "--code", "CU=Copper")
    strata("table", "alter", "mains", "--alias", "tag:Label", "--alias", "kind:Label")
    strata("checkin", copy)
    assert gis("forms", copy, TABLES)["lists"]["material"]["Copper"] == "CU"
    strata("table", "alter", "mains", "--default", "material:'CU'")
    gis("delete", copy, "split")
    assert counts(strata("checkin", copy)) == (0, 0, 2)
    form = gis("forms", copy, TABLES)
    assert (form["defaults"]["material"], form["aliases"]["tag"]) == ("CU", "Label")
    assert read(copy, "SELECT tag, material FROM mains") == [("trunk", "ST"), ("unknown", None)]


def test_copies_made_in_sql_and_renumbered_rows_keep_their_children(strata, water):
    copies = [strata.folder / f"{name}.gpkg" for name in "ab"]
    for copy in copies:
        strata("checkout", copy)
        edit(
            copy,
            f"INSERT INTO mains (GlobalID, tag) SELECT GlobalID, '{copy.stem}' FROM mains LIMIT 1",
            f"INSERT INTO breaks (main, cause) VALUES (4, '{copy.stem}')",
            "INSERT INTO duties (main, crew) SELECT '{' || upper(GlobalID) || '}', crew "
            "FROM mains, duties WHERE OBJECTID = 4",
        )
    for copy in copies:
        assert counts(strata("checkin", copy)) == (3, 0, 0)
    joined = """SELECT tag, cause FROM mains m JOIN duties d ON d.main = "GlobalID"
        LEFT JOIN breaks b ON b.main = m."OBJECTID" ORDER BY 1"""
    assert query(strata, joined) == [("a", "a"), ("b", "b"), ("split", None)]
    assert read(copies[1], joined) == query(strata, joined)


def test_a_geopackage_of_ours_loses_nothing(strata, gis, water):
    strata(
        *["table", "alter", "mains", "--add-column", "metres:number", "--add-column", "seen:date"],
        *["--computed", 'metres:ST_Length("SHAPE")', "--check", "wide:kind = 1 OR diameter > 300"],
        *["--default", "seen:current_date", "--range", "kind:1..5"],
    )
    strata("sql", "CREATE VIEW trunks AS SELECT tag FROM mains WHERE kind = 2")
    strata("rule", "add", "apart", "--no-crossings", "mains")
    out = strata.folder / "all.gpkg"
    strata("export", "--all", out)
    second = another(strata, "second")
    second("import", out)
    assert schema(second) == schema(strata)
    assert query(second, "SELECT * FROM mains") == query(strata, "SELECT * FROM mains")
    seen = gis("model", out)
    assert seen["layers"]["mains"]["fields"]["tag"] == [4, 8, 0, None, "Asset tag", ""]
    assert seen["domains"]["Material"][:2] == [
        {"DI": "Ductile iron", "PVC": PLASTIC},
        "What it is made of",
    ]
    assert len(seen["relationships"]) == 4

    message = refusal(strata, "export", "--all", strata.folder / "out.gdb")
    for name in [
        "check wide",
        "formula of mains.metres",
        "default of mains.seen",
        "trunks",
        "apart",
    ]:
        assert name in message
    strata("export", "--all", strata.folder / "out.gdb", "--accept-loss")
    # A part of a table has the part of the model that holds for it.
    second("import", strata.export("mains", "gpkg", "--columns", "tag,material"), "--table", "few")
    assert "too long" not in refusal(second, "row", "set", "few", 1, "tag=123456789")


def test_an_account_downloads_the_tables_that_it_sees(strata, gis, water):
    out = strata.folder / "all.gpkg"
    with serve(strata) as server:
        user = server.user("reader", "reader", "--table", "mains", "--table", "breaks")
        out.write_bytes(server.call("GET", "/api/export?format=gpkg", user).body)
    seen = gis("model", out)
    assert (sorted(seen["layers"]), len(seen["relationships"])) == (
        sorted({*TABLES} - {"crews", "duties"}),
        2,
    )


def test_only_edits_come_back(strata, water):
    out = strata.export("mains", "gpkg", "--columns", "GlobalID,tag,created_user")
    edit(out, "UPDATE mains SET GlobalID = '{' || upper(GlobalID) || '}'")
    assert counts(strata("import", out)) == (0, 0, 0)
    edit(out, "UPDATE mains SET created_user = 'me' WHERE OBJECTID = 1")
    assert "cannot be set" in refusal(strata, "import", out)
    edit(
        out,
        "UPDATE mains SET tag = 'mine' WHERE OBJECTID = 1",
        "INSERT INTO mains (tag) VALUES ('new')",
    )
    report = strata("import", out)
    assert counts(report) == (1, 1, 0)
    assert "created_user" in str(report["notices"])
    rows = query(strata, "SELECT tag, material, created_user = 'surveyor' FROM mains ORDER BY 1")
    assert rows[:2] == [("mine", "DI", True), ("new", "PVC", False)]


def test_what_cannot_be_carried_over_is_named(strata, gis):
    source = strata.folder / "water.gdb"
    gis("make", source, True)
    tool("ogrinfo", "-q", source, "-dialect", "SQLite", "-sql", "UPDATE breaks SET main = 99")
    strata("domain", "create", "Material", "--type", "text", "--code", "wood")
    message = refusal(strata, "import", source)
    for name in ["attribute rule Set the tag", "domain Material", "relationship broke"]:
        assert name in message
    assert len(strata("import", source, "--accept-loss")["notices"]) == 3
    strata("row", "set", "mains", 1, "material=wax")
    assert "Diameter" in refusal(strata, "row", "set", "mains", 1, "diameter=1")


def poles(folder: Path, *statements: str) -> Path:
    path, text = folder / "poles.gpkg", folder / "poles.csv"
    text.write_text("tag,wkt\nabc,POINT (1 1)\n")
    text.with_suffix(".csvt").write_text("String(3),WKT")
    tool("ogr2ogr", path, text, "-nlt", "POINT", "-select", "tag")
    edit(path, *statements)
    return path


def test_lengths_that_nobody_chose_do_not_bind(strata):
    strata("import", poles(strata.folder))
    strata("row", "set", "poles", 1, "tag=longer", "geom_wkt=LINESTRING (0 0, 1 1)")


def test_a_geopackage_gives_its_checks_defaults_and_descriptions(strata):
    path = poles(
        strata.folder,
        "ALTER TABLE poles ADD COLUMN height REAL DEFAULT 9 CONSTRAINT tall CHECK (height > (1))",
        "ALTER TABLE poles ADD COLUMN note TEXT DEFAULT 'CHECK (it''s)' CHECK (note GLOB '*')",
        "ALTER TABLE poles ADD COLUMN is_up BOOLEAN DEFAULT 1",
        "UPDATE gpkg_contents SET identifier = 'Poles', description = 'Of wood'",
    )
    assert "check_2" in refusal(strata, "import", path)
    strata("import", path, "--accept-loss")
    for cell in ["height=1", "tag=long", "geom_wkt=LINESTRING (0 0, 1 1)"]:
        refusal(strata, "row", "set", "poles", 1, cell)
    strata("sql", "INSERT INTO poles (tag) VALUES ('new')")
    assert query(strata, "SELECT DISTINCT height, note, is_up FROM poles") == [
        (9, "CHECK (it's)", True)
    ]
    assert 'alias = "Poles"' in schema(strata)
    assert "Of wood" in schema(strata)


def test_a_default_that_its_column_cannot_hold_is_a_loss(strata):
    path = poles(strata.folder, "ALTER TABLE poles ADD COLUMN wood TEXT(3) DEFAULT 'cedar'")
    edit(path, "UPDATE poles SET wood = 'oak'")
    assert 'the default of poles.wood (its default "cedar"' in refusal(strata, "import", path)
    strata("import", path, "--accept-loss")
    assert "cedar" not in schema(strata)


@pytest.mark.parametrize(
    "extension", ["parquet", "gpkg", "sqlite", "fgb", "geojson", "csv", "xlsx", "shp"]
)
def test_uuids_come_back_from_every_format(strata, water, extension):
    out = strata.export("mains", extension, "--columns", "GlobalID,SHAPE")
    assert counts(strata("import", out)) == (0, 0, 0)
    if extension == "parquet":
        column = pyarrow.parquet.read_table(out)["GlobalID"]
        assert uuid.UUID("abcdef00-0000-4000-8000-000000000001") in column.to_pylist()
        pyarrow.parquet.write_table(pyarrow.table({"id": column}), strata.folder / "ids.parquet")
        strata("import", strata.folder / "ids.parquet")
        strata("table", "alter", "ids", "--default", "id:uuid()", "--key", "id")


def create(strata, table, *columns):
    strata("table", "create", table, *[f"--column={column}" for column in columns])


def assert_round_trip(strata, out, *tables):
    """The export has no edits, and another database gets the same model and rows from it."""
    assert counts(strata("import", out)) == (0, 0, 0)
    second = another(strata, "second")
    second.variables = strata.variables
    second("import", out)
    assert schema(second) == schema(strata)
    for table in tables:
        rows = f'SELECT * FROM "{table}" ORDER BY 1'
        assert query(second, rows) == query(strata, rows)


@pytest.mark.parametrize("gdal", ["on the path", "of QGIS"])
def test_every_type_comes_back_from_a_geodatabase(strata, gis, qgis, gdal):
    use_gdal(strata, qgis, gdal)
    cells = {
        "small:integer": ("-2147483648", "Integer"),
        "big:integer": ("2147483648", "Double"),
        "short:int16": ("7", "SmallInteger"),
        "ratio:number": ("2", "Double"),
        "price:decimal(8,2)": ("'1.10'", "Double"),
        "is_open:boolean": ("true", "Integer"),
        "laid:timestamp": ("'2001-02-03T04:05:06'", "Date"),
        "seen:instant": ("'2020-02-03T04:05:06Z'", "Date"),
        "due:date": ("'2030-02-03'", "Date"),
        "built:timestamp": ("'1960-02-03T04:05:06'", "Date"),
        "founded:date": ("'1850-02-03'", "Date"),
        "never:timestamp": ("NULL", "Date"),
        "no_day:date": ("NULL", "Date"),
        "clock:time": ("'04:05:06'", "String"),
        "details:json": ("'[1]'", "String"),
    }
    create(strata, "c", *cells)
    names = [column.split(":")[0] for column in cells]
    values = ", ".join(value for value, _ in cells.values())
    strata("sql", f"INSERT INTO c ({', '.join(names)}) VALUES ({values}), ({values})")
    strata("row", "delete", "c", 1)
    strata("table", "alter", "c", "--default", "laid:'2000-01-02T03:04:05'")
    out = strata.folder / "out.gdb"
    strata("export", "--all", out)
    seen = gis("model", out)
    assert seen["esri"]["c"]["types"] == {"fid": "esriFieldTypeOID"} | {
        name: f"esriFieldType{ty}" for name, (_, ty) in zip(names, cells.values(), strict=True)
    }
    (row,) = seen["layers"]["c"]["rows"]
    assert (row[0], row[1 + names.index("laid")][:19]) == (2, "2001/02/03 04:05:06")
    assert_round_trip(strata, out, "c")

    update = ["ogrinfo", "-q", out, "-dialect", "SQLite", "-sql"]
    # GDAL 3.6 adds a second to the times before 1970 of a row that it edits.
    tool(*update, "UPDATE c SET built = NULL, founded = NULL")
    tool(
        *update, "UPDATE c SET due = '2031-01-01T00:00:00', laid = '2002-01-01T10:00:00', small = 3"
    )
    assert counts(strata("import", out)) == (0, 1, 0)
    assert query(strata, "SELECT due, laid, small FROM c") == [
        ("2031-01-01", "2002-01-01T10:00:00", 3)
    ]
    tool(*update, "UPDATE c SET due = '2031-01-01T10:00:00'")
    assert "has a time" in refusal(strata, "import", out)


def test_a_geodatabase_that_would_round_a_timestamp_needs_confirming(strata):
    create(strata, "c", "laid:timestamp")
    strata("row", "insert", "c", "laid=2001-02-03T04:05:06.123456")
    out = strata.folder / "out.gdb"
    assert strata("export", "c", out, status=REFUSED)["error"]["column"] == "laid"
    strata("export", "c", out, "--accept-loss")
    assert "laid: DateTime" in tool("ogrinfo", "-so", out, "c")
    assert counts(strata("import", out)) == (0, 0, 0)


def test_subtypes_and_relationships_are_on_integer_fields(strata, gis):
    strata("domain", "create", "kinds", "--type", "integer", "--code", "1=Main", "--code", "2=Spur")
    strata("domain", "create", "serials", "--type", "integer", "--code", "5000000000=Far")
    create(strata, "c", "kind:integer", "serial:integer")
    strata(
        *["table", "alter", "c", "--domain", "kind:kinds", "--domain", "serial:serials"],
        *["--subtype", "kind"],
    )
    strata("row", "insert", "c", "kind=2")
    photo = strata.folder / "a.jpg"
    photo.write_bytes(b"photo")
    strata("attachment", "add", "c", 1, photo)
    out = strata.folder / "out.gdb"
    strata("export", "--all", out)
    seen = gis("model", out)
    assert seen["esri"]["c"]["SubtypeFieldName"] == ["kind"]
    assert seen["esri"]["c"]["types"] == {
        "fid": "esriFieldTypeOID",
        "kind": "esriFieldTypeInteger",
        "serial": "esriFieldTypeDouble",
    }
    assert seen["esri"]["c__ATTACH"]["types"]["REL_OBJECTID"] == "esriFieldTypeInteger"
    for name, domain in [("kind", "kinds"), ("serial", "serials")]:
        assert seen["domains"][domain][2] == seen["layers"]["c"]["fields"][name][0]
    (relationship,) = seen["relationships"].values()
    assert relationship[:2] == ["c", ["fid"]]
    assert_round_trip(strata, out, "c", "c__ATTACH")

    strata("domain", "alter", "kinds", "--code", "5000000000=Huge")
    assert "subtypes of c.kind" in refusal(strata, "export", "--all", out, "--overwrite")


@pytest.mark.parametrize(("key", "ty"), [(0, "Integer"), (2**40, "Double")])
def test_a_key_that_no_object_id_holds_is_a_field(strata, gis, key, ty):
    create(strata, "c", "n:text")
    create(strata, "d", "c:integer")
    strata("table", "alter", "d", "--references", "c:c")
    strata("sql", f"INSERT INTO c (fid, n) VALUES (1, 'a'), ({key}, 'b')")
    strata("row", "insert", "d", "c=1")
    out = strata.folder / "out.gdb"
    strata("export", "--all", out)
    seen = gis("model", out)["esri"]
    assert seen["c"]["types"]["fid"] == seen["d"]["types"]["c"] == f"esriFieldType{ty}"
    assert_round_trip(strata, out, "c", "d")


def test_a_geodatabase_of_the_first_release_comes_back(strata):
    """It had no record, and its `fid` was a Double beside an `OBJECTID`."""
    create(strata, "c", "n:integer", "due:date")
    strata("sql", "INSERT INTO c (fid, n, due) VALUES (5, 1, '2020-01-02'), (9, 2, NULL)")
    text, old = strata.folder / "c.csv", strata.folder / "old.gdb"
    text.write_text("fid,n,due\n5,1,2020-01-02\n9,3,\n")
    text.with_suffix(".csvt").write_text("Real,Real,Date")
    tool("ogr2ogr", "-f", "OpenFileGDB", "-unsetFid", "-lco", "FID=OBJECTID", old, text)
    assert counts(strata("import", old)) == (0, 1, 0)
    assert query(strata, "SELECT * FROM c ORDER BY 1") == [(5, 1, "2020-01-02"), (9, 3, None)]


def test_media_that_rows_share_is_a_loss_in_a_geodatabase(strata):
    path = poles(
        strata.folder,
        "CREATE TABLE photos (id INTEGER PRIMARY KEY, data BLOB, content_type TEXT)",
        "CREATE TABLE shown (id INTEGER PRIMARY KEY, base_id INTEGER, related_id INTEGER)",
        "INSERT INTO gpkg_contents (table_name, data_type) "
        "VALUES ('photos', 'attributes'), ('shown', 'attributes')",
        "CREATE TABLE gpkgext_relations AS SELECT 1 AS id, 'poles' AS base_table_name, "
        "'fid' AS base_primary_column, 'photos' AS related_table_name, "
        "'id' AS related_primary_column, 'media' AS relation_name, 'shown' AS mapping_table_name",
    )
    strata("import", path)
    out = strata.folder / "out.gdb"
    assert "media of the relationship shown" in refusal(strata, "export", "--all", out)
    strata("export", "--all", out, "--accept-loss")
    second = another(strata, "second")
    second("import", out)
    assert "media = true" in schema(second)


def test_a_geopackage_keeps_unique_columns_unique(strata):
    create(strata, "c", "tag:text")
    strata("table", "alter", "c", "--unique", "tag")
    strata("row", "insert", "c", "tag=a")
    out = strata.export("c", "gpkg")
    assert "tag: String (0.0) UNIQUE" in tool("ogrinfo", "-so", out, "c")
    with pytest.raises(sqlite3.IntegrityError):
        read(out, "INSERT INTO c (tag) VALUES ('a')")
    assert_round_trip(strata, out, "c")
