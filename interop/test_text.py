"""Awkward names and values arrive as the same text wherever they go, as other programs judge."""

import csv
import json
import re
import shlex
import sqlite3
import subprocess
from contextlib import closing
from email.utils import collapse_rfc2231_value
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

import openpyxl
import openpyxl.utils.escape
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pytest
import shapely
from markdown_it import MarkdownIt
from psycopg.sql import Identifier

import postgis
from harness import BINARY, REFUSED, Strata
from publications import Place
from server import serve

NAMES = [
    "O'Brien \"Jr\" \\'",
    "a; b -- c /* d",
    "100% %s %2F ?1 $1 $$ :x {y}",
    "two\r\nlines\tand a tab",
    "<b>x</b> &amp; ]]> _x0041_",
    "=1+1",
    "--help",
    "../up/and\\down",
    "`a` | *b* _c_ [d](e) $HOME!",
    "\u202eשם\u200f 水 🌊",
    "\x1b[31mred",
    "é" * 30,
    "rowid",
    "excluded",
]
TEXTS = [*NAMES, "\\N", "\\.", "NULL", "007", "+1", "@sum(1)", " spaced ", "x" * 5000]
ROWS = sorted((text, text) for text in TEXTS)
DISRUPTIVE = "[\x00-\x1f\u202a-\u202e]"
CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e]")


def identifier(name):
    return '"' + name.replace('"', '""') + '"'


def literal(text):
    return "'" + text.replace("'", "''") + "'"


def bring(strata, table, key, value, geometry, rows=ROWS):
    """Makes a table equal to pairs of texts, each with a point."""
    keys, values = zip(*rows, strict=True)
    points = [shapely.Point(5, 52).wkb] * len(rows)
    column = {"encoding": "WKB", "geometry_types": ["Point"]}
    geo = {"version": "1.1.0", "primary_column": geometry, "columns": {geometry: column}}
    data = pa.table({key: keys, value: values, geometry: points}, metadata={"geo": json.dumps(geo)})
    pq.write_table(data, strata.folder / "in.parquet")
    strata("import", strata.folder / "in.parquet", f"--table={table}", f"--key={key}")


def change(strata):
    """Gives each table an updated, a deleted and an inserted row."""
    rows = sorted([(ROWS[0][0], ROWS[1][0]), *ROWS[2:], ("new'", NAMES[0])])
    script = []
    for name in NAMES:
        table, value = identifier(name), identifier(f"{name} v")
        script += [
            f"UPDATE {table} SET {value} = $2 WHERE {table} = $1",
            f"DELETE FROM {table} WHERE {table} = $2",
            f"INSERT INTO {table} ({table}, {value}) VALUES ('new''', $3)",
        ]
    texts = ROWS[0][0], ROWS[1][0], NAMES[0]
    strata("sql", ";".join(script), *(f"--param={text}" for text in texts))
    return rows


def run(strata, *words):
    command = [BINARY, "--db", strata.db, *words]
    return subprocess.run(command, capture_output=True, cwd=strata.folder)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A table for each name, whose columns are named after it and hold every text."""
    strata = Strata(tmp_path_factory.mktemp("text"))
    for name in NAMES:
        bring(strata, name, name, f"{name} v", f"{name} g")
    return strata


@pytest.fixture
def copy(shared, tmp_path):
    """The same, for a test that changes rows."""
    shared("backup", tmp_path / "db")
    return Strata(tmp_path, tmp_path / "db")


@pytest.fixture(scope="module")
def served(shared):
    with serve(shared, config='[log]\nformat = "text"') as server:
        yield server, server.user("ann", "admin")


def in_sqlite(path, name):
    columns = f"{identifier(name)}, {identifier(f'{name} v')}"
    with closing(sqlite3.connect(path)) as file:
        return sorted(file.execute(f"SELECT {columns} FROM {identifier(name)}"))


def test_replicas_in_files(copy, tmp_path):
    strata, files = copy, [tmp_path / "it's?#%41.gpkg", tmp_path / "copy.sqlite"]
    for file in files:
        strata("sync", file)
    rows = change(strata)
    for file in files:
        strata("sync", file)
        assert strata("sync", file, "--verify")["ok"]
        assert {name: in_sqlite(file, name) for name in NAMES} == dict.fromkeys(NAMES, rows)
    assert sorted(name for name, _ in pyogrio.list_layers(files[0])) == sorted(NAMES)


def test_replicas_in_postgis(copy):
    strata, schema = copy, NAMES[0] + "$$"
    with postgis.Server().database() as database:
        strata("sync", database.url, "--schema", schema)
        rows = change(strata)
        strata("sync", database.url, "--schema", schema)
        assert strata("sync", database.url, "--schema", schema, "--verify")["ok"]
        for name in NAMES:
            names = [Identifier(name), Identifier(f"{name} v"), Identifier(schema, name)]
            query = "SELECT {}, {} FROM {}".format(*(it.as_string() for it in names))
            assert sorted(database(query)) == rows

        # PostgreSQL would cut both of these to the same 63 bytes.
        bring(strata, "long", "k", "c" * 63 + "1", "c" * 63 + "2")
        refusal = strata("sync", database.url, "--schema", schema, status=REFUSED)["error"]
        assert "63 bytes" in refusal["message"]


def test_a_table_named_like_an_index_of_postgresql_is_refused(strata):
    with postgis.Server().database() as database:
        for name in ["t", "t_pkey"]:
            bring(strata, name, "k", "v", "g")
        assert "rename" in strata("sync", database.url, status=REFUSED)["error"]["hint"]
        strata("sync", database.url, "--table=t")
        refusal = strata("sync", database.url, "--reset", "--overwrite", status=REFUSED)
        assert "rename" in refusal["error"]["hint"]


@pytest.mark.parametrize(
    "tables",
    [
        {"a_b": "c", "a": "b_c"},
        {"a": "g", "rtree_a_g": "g"},
        {"a": "g", "geostrata_key_a": "g"},
    ],
)
def test_names_that_a_geopackage_cannot_tell_apart_are_refused(strata, tmp_path, tables):
    for table, geometry in tables.items():
        bring(strata, table, "k", "v", geometry)
    refusal = strata("sync", tmp_path / "copy.gpkg", status=REFUSED)["error"]
    assert "rename" in refusal["hint"]


def test_working_copies(copy, tmp_path):
    strata, file = copy, tmp_path / "work.gpkg"
    strata("checkout", file)
    with closing(sqlite3.connect(file)) as editor:
        for function in ["ST_IsEmpty", "ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY"]:
            editor.create_function(function, 1, lambda _: 0)
        for name in NAMES:
            table, value = identifier(name), identifier(f"{name} v")
            editor.execute(f"UPDATE {table} SET {value} = {value} || ?", [name])
            editor.execute(f"DELETE FROM {table} WHERE {table} = ?", [ROWS[0][0]])
        editor.commit()
    strata("checkin", file)
    strata("sync", tmp_path / "copy.sqlite")
    for name in NAMES:
        rows = [(key, value + name) for key, value in ROWS[1:]]
        assert in_sqlite(tmp_path / "copy.sqlite", name) == in_sqlite(file, name) == rows


def test_the_readme_of_a_publication(shared, tmp_path):
    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    duckdb = Place(tmp_path).duckdb(tmp_path)
    for number, name in enumerate(NAMES):
        place = Place(tmp_path / f"it's [{number}] $HOME *")
        done = run(shared, "publish", "--", name, place.url)
        assert done.returncode == 0, done.stderr
        queries = place.queries()
        duckdb.execute(queries["settings"])
        for heading in ["The whole table at this moment", "This extent at this moment"]:
            answer = duckdb.execute(queries[heading])
            assert [column for column, *_ in answer.description][:2] == [name, f"{name} v"]
            assert sorted(row[:2] for row in answer.fetchall()) == ROWS

        tokens = markdown.parse(place.read("README.md").decode())
        title = tokens[1].children
        assert [(it.type, it.content) for it in title] == [
            ("text", re.sub(DISRUPTIVE, " ", name).strip())
        ]
        (command,) = [it.content for it in tokens if it.info == "sh"]
        assert shlex.split(command)[2] == place.url


def test_sql(shared):
    for name in NAMES:
        table, value = identifier(name), identifier(f"{name} v")
        query = f"SELECT {table}, {value} FROM {table} WHERE {value} = $1"
        answer = shared("sql", query, f"--param={name}")
        assert answer["rows"] == [{name: name, f"{name} v": name}]


def test_spreadsheets_hold_text_and_no_formula(shared, tmp_path):
    table = "=1+1"
    sheet = openpyxl.load_workbook(shared.export(table, "xlsx"))[table]
    cells = [row[:2] for row in sheet.iter_rows()]
    assert {cell.data_type for row in cells for cell in row} == {"s"}
    # openpyxl leaves the format's own escapes in the text.
    read = [tuple(openpyxl.utils.escape.unescape(cell.value) for cell in row) for row in cells]
    assert read == [(table, f"{table} v"), *ROWS]

    refusal = shared("export", table, tmp_path / "unasked.csv", status=REFUSED)["error"]
    assert "--formulas" in refusal["hint"]
    with shared.export(table, "csv", "--formulas", "keep").open(newline="") as file:
        assert [tuple(row[:2]) for row in csv.reader(file)] == [(table, f"{table} v"), *ROWS]
    with shared.export(table, "csv", "--formulas", "text").open(newline="") as file:
        written = [cell for row in csv.reader(file) for cell in row]
    assert "'=1+1" in written
    assert not any(cell.startswith(("=", "@")) for cell in written)


def test_a_csv_of_errors_starts_no_formula(strata, tmp_path):
    strata("table", "create", "t", "--key=k", "--column=k:text", "--column=n:integer")
    with (tmp_path / "t.csv").open("w", newline="") as file:
        texts = [*NAMES, "@sum(1)", " =1", "a;=1+1", "a\n=1+1", "-2+3"]
        csv.writer(file).writerows([("k", "n"), *enumerate(texts)])
    strata("load", tmp_path / "t.csv", "--errors", tmp_path / "errors.csv", status=REFUSED)
    # Where the comma is the decimal mark, Excel splits the same file at semicolons.
    for separator in ",;":
        with (tmp_path / "errors.csv").open(newline="") as file:
            cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
        assert len(cells) > len(texts)
        assert not [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))]


@pytest.mark.parametrize("stem", ["-overwrite", "./PG:dbname=x", "@list"])
def test_gdal_takes_no_name_for_an_option_or_an_address(strata, tmp_path, stem):
    rows = [(text, text) for text in sorted(TEXTS) if text.isprintable() and text.strip() == text]
    bring(strata, "t", "k", "v", "g", rows)
    path = tmp_path / f"{stem}.gml"
    assert run(strata, "export", "--", "t", f"{stem}.gml").returncode == 0
    assert list(zip(*pyogrio.raw.read(path, columns=["k", "v"])[3], strict=True)) == rows
    assert run(strata, "import", "--table=back", "--key=k", "--", f"{stem}.gml").returncode == 0
    assert strata("sql", "SELECT k, v FROM back")["rows"] == [{"k": k, "v": v} for k, v in rows]


def test_gdal_reads_no_file_that_an_input_refers_to(strata, tmp_path):
    (tmp_path / "other.csv").write_text("k\nelsewhere\n")
    source = f"<SrcDataSource>{tmp_path}/other.csv</SrcDataSource>"
    virtual = (
        f'<OGRVRTDataSource><OGRVRTLayer name="other">{source}</OGRVRTLayer></OGRVRTDataSource>'
    )
    entity = f"""<?xml version="1.0"?><!DOCTYPE a [<!ENTITY e SYSTEM "{tmp_path}/other.csv">]>
        <FeatureCollection xmlns:gml="http://www.opengis.net/gml">
        <gml:featureMember><t><k>a&e;</k></t></gml:featureMember></FeatureCollection>"""
    for name, text in [("v.gml", virtual), ("v.xml", virtual), ("e.gml", entity)]:
        (tmp_path / name).write_text(text)
        run(strata, "import", name, "--table=t")
        assert b"elsewhere" not in run(strata, "row", "list", "t").stdout


def test_a_table_names_no_path(shared, tmp_path):
    (inner := tmp_path / "inner").mkdir()
    done = run(shared, "export", "../up/and\\down", inner / "out.zip", "--accept-loss")
    assert b"a file cannot be named" in done.stderr
    assert list(tmp_path.rglob("*")) == [inner]


def test_the_terminal_gets_no_control_characters(shared):
    red, reordered = "\x1b[31mred", NAMES[9]
    shared("marker", "create", reordered, "--author", red)
    for words in [
        ["table", "list"],
        ["table", "show", red],
        ["row", "list", red, "--limit=50"],
        ["row", "get", red, reordered],
        ["row", "get", red, red + "?"],
        ["diff", "default@1", "default"],
        ["log"],
        ["marker", "list"],
        ["sql", f"SELECT * FROM {identifier(red)}"],
        ["sql", f"SELECT {identifier(reordered)}"],
        ["log", f"--{reordered}"],
    ]:
        done = run(shared, *words)
        printed = (done.stdout + done.stderr).decode()
        assert "\\u{" in printed, words
        assert not CONTROLS.search(printed), words


@pytest.mark.parametrize("name", ["it's $HOME; `x` *", "--force"])
def test_the_command_in_a_hint_can_be_pasted(strata, name):
    def paste(done):
        command = re.search(r"hint: [^`]*`strata (.*)`", done.stderr.decode())[1]
        script = f'cd "$1" && STRATA_DB=db "$0" {command}'
        return subprocess.run(["sh", "-c", script, BINARY, strata.folder], capture_output=True)

    bring(strata, name, "k", "v", "g", [(name, "old")])
    run(strata, "version", "create", "--", name)
    for version in [name, "default"]:
        run(strata, "row", "set", f"--version={version}", "--", name, name, f"v={version}")
    posted = paste(run(strata, "version", "delete", "--", name))
    resolved = paste(paste(posted))
    assert b"0 still open" in resolved.stdout


def test_pages_links_and_headers(served):
    server, user = served
    collections = server.get("/ogc/collections", user).json()["collections"]
    assert sorted(it["id"] for it in collections) == sorted(NAMES)
    for collection in collections:
        name, links = collection["id"], {it["rel"]: it["href"] for it in collection["links"]}
        page = server.get(links["items"], user).json()["features"]
        assert [(it["id"], it["properties"][f"{name} v"]) for it in page] == ROWS
        for query in [{f"{name} v": name}, {"filter": f"{identifier(name)} = {literal(name)}"}]:
            found = server.get(f"{links['items'].split('?')[0]}?{urlencode(query)}", user).json()
            assert [it["id"] for it in found["features"]] == [name]

        table = quote(name, safe="")
        rows = server.get(f"/api/tables/{table}/rows?{urlencode({f'eq.{name}': name})}", user)
        assert [row["values"][name] for row in rows.json()["rows"]] == [name]
        address = server.get(f"/tiles/{table}", user).json()["tiles"][0]
        assert name.encode() in server.get(address.format(z=0, x=0, y=0), user).body

        headers = server.get(f"/api/tables/{table}/export?format=csv&formulas=text", user).headers
        *_, (_, saved) = headers.get_params(header="Content-Disposition")
        expected = re.sub(DISRUPTIVE + r'|[/\\:*?"<>|.]', "_", name) + ".csv"
        assert collapse_rfc2231_value(saved) == expected

    graph = server.get("/metadata/data/v3/dependencies", user, {"Accept": "application/graphml"})
    nodes = ElementTree.fromstring(graph.body).iterfind(".//{*}node")
    for path in [node.get("id") for node in nodes]:
        assert len(server.get(f"/data/v3{path}", user).json()) == len(ROWS)
    assert not CONTROLS.search(re.sub(r"\x1b\[\d+m", "", server.log.read_text()))


def test_new_rows_are_found_at_their_location_and_in_the_feed(strata):
    columns = ["--column=k:text", "--column=j:json"]
    strata("table", "create", "t", "--key=k", *columns)
    with serve(strata) as server:
        user = server.user("O'Brien <b>", "admin")
        version = "a/data 100% #1?"
        assert server.call("POST", "/api/versions", user, {"name": version}).status == 201
        base = f"/versions/{quote(version, safe='')}"
        for text in NAMES:
            # Line breaks between the members of a document are stored too.
            values = {"k": text, "j": {"a": text}}
            feature = {"type": "Feature", "geometry": None, "properties": values}
            body, kind = json.dumps(feature, indent=1).encode(), "application/geo+json"
            items = f"{base}/ogc/collections/t/items"
            made = server.call("POST", items, user, body, {"Content-Type": kind})
            assert server.get(made.headers["Location"], user).json()["properties"] == values

        with server.open(f"{base}/feed/live", user) as stream:
            events = []
            while not events or events[-1]["type"] != "end":
                field, _, value = stream.readline().decode().partition(": ")
                assert field in ["id", "data", "\n", ":\n"]
                events += [json.loads(value)] if field == "data" else []
        changes = [(it["new"]["k"], it["author"]) for it in events if it["type"] == "change"]
        assert changes == [(text, user.name) for text in NAMES]
    lines = strata.export("t", "geojsonl", "--at", version).read_text().split("\n")[:-1]
    assert sorted(json.loads(line)["properties"]["j"]["a"] for line in lines) == sorted(NAMES)
