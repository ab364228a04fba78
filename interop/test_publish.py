"""`extract`, the published SQL in DuckDB and `export --at` agree, on disk and on S3."""

import csv
import datetime as dt
import json
import random
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

from harness import BINARY, REFUSED, counts, tool
from publications import Bucket, Place, connect, run, serving, static
from readers import Layer, assert_same, assert_valid_geoparquet, read, wkb

EXAMPLES = Path(__file__).parent.parent / "examples"
BOXES = "This extent at this moment"
SHAPES = "The same, testing the shapes themselves"
WHOLE = "The whole table at this moment"


@pytest.fixture(params=["folder", "s3"])
def place(request, tmp_path):
    return Place(tmp_path / "owner's [files]") if request.param == "folder" else Bucket()


def query(db, queries, heading, moment, extent=None, geometry="geometry"):
    db.execute(queries["settings"])
    db.execute("SET VARIABLE moment = $1::TIMESTAMPTZ", [moment])
    for name, value in zip(["x0", "y0", "x1", "y1"], extent or [], strict=False):
        db.execute(f"SET VARIABLE {name} = {value}")
    table = db.execute(queries[heading]).to_arrow_table()
    table = table.rename_columns(["geometry" if n == geometry else n for n in table.column_names])
    return Layer(table.column_names, table.to_pylist(), None)


def assert_all_agree(strata, place, table, moments, extents, geometry="geometry", renamed=None):
    """`renamed` gives the present name of each column that had another."""
    db, queries = place.duckdb(strata.folder, "spatial"), place.queries()
    out = strata.folder / "extract.parquet"
    for moment in moments:
        for extent in [None, *extents]:
            bbox = ["--bbox", ",".join(map(str, extent))] if extent else []
            exported = read(strata.export(table, "parquet", "--at", f"default@{moment}", *bbox))
            place.extract(out, "--at", moment, *bbox)
            assert_same(read(out), exported)

            found = query(db, queries, SHAPES if extent else WHOLE, moment, extent, geometry)
            now = [{(renamed or {}).get(k, k): v for k, v in row.items()} for row in exported.rows]
            now = [dict.fromkeys(found.columns) | row for row in now]
            assert found.bag() == Layer(found.columns, now, None).bag(), (moment, extent)


def assert_valid(place, scratch):
    for name in place.names():
        (scratch / "copy.parquet").write_bytes(place.read(name))
        assert_valid_geoparquet(scratch / "copy.parquet")


def test_the_buildings_of_doesburg(strata, public, place):
    days = ["2012-01-01", "2015-01-01", "2018-01-01", "2020-09-15"]
    for day in days:
        path = public / f"nl-bag-buildings/pand_{day}.gpkg"
        imported = strata("import", path, "--key", "identificatie", "--moment", day)
        if day != days[0]:
            published = place.publish(strata, "pand")
            assert published["first"] or counts(published) == counts(imported)
    assert (len(place.names()), place.publish(strata, "pand")["files"]) == (3, [])
    assert_valid(place, strata.folder)

    moments = [edit["moment"] for edit in place.extract("--moments")["moments"]]
    assert [moment[:10] for moment in moments] == days
    first = pq.ParquetFile(pa.BufferReader(place.read(place.names()[0])))
    geo = json.loads(first.metadata.metadata[b"geo"])
    x0, y0, x1, y1 = geo["columns"][geo["primary_column"]]["bbox"]
    x, y = (x0 + x1) / 2, (y0 + y1) / 2
    extents = [(x - 400, y - 400, x + 400, y + 400)]
    assert_all_agree(strata, place, "pand", moments, extents, geo["primary_column"])

    ours, theirs = strata.folder / "ours.gpkg", strata.folder / "theirs.gpkg"
    place.extract(ours, "--from", days[0], "--at", days[2])
    strata("diff", f"default@{days[0]}", f"default@{days[2]}", "--out", theirs)
    assert_same(read(ours), read(theirs))


def test_a_random_history(strata, place):
    rng, rows, moments = random.Random(7), {}, []
    columns, path = ["id", 'it\'s "odd" ```', "geometry"], strata.folder / "lots.csv"
    renamed = {columns[1]: "owner"}

    def shape():
        x, y = rng.uniform(0, 100), rng.uniform(0, 100)
        line = f"LINESTRING ({x} {y}, {x + rng.uniform(-30, 30)} {y + 20})"
        return rng.choices([line, "LINESTRING EMPTY", ""], [20, 1, 1])[0]

    for step in range(8):
        if step == 3:
            strata("table", "alter", "lots", "--rename-column", f"{columns[1]}:owner")
            columns[1] = "owner"
        if step == 5:
            columns.append("value")
        for key in rng.sample(range(60), 40 if step == 0 else 12):
            if key in rows and rng.random() < 0.3:
                del rows[key]
            else:
                rows[key] = [key, rng.choice(["Ash", "Oak"]), shape(), rng.randrange(9)]
        with path.open("w", newline="") as file:
            cells = [[*row, ""][: len(columns)] for row in rows.values()]
            csv.writer(file).writerows([columns, *cells])
        strata("import", path, "--key", "id", "--crs", "EPSG:26910")
        moments.append(strata("log", "--limit", 1)["states"][0]["moment"])
        if step % 3 != 0:
            place.publish(strata, "lots")
    assert place.publish(strata, "lots", "--roll-up")["rolled_up"] == 5
    # Every row is now in two files.
    assert len(place.names()) == 6
    assert_valid(place, strata.folder)
    assert_all_agree(strata, place, "lots", moments, [(20, 30, 60.5, 70)], renamed=renamed)


def lots(strata, *rows):
    path = strata.folder / "lots.csv"
    path.write_text("\n".join(["id,area,geometry", *rows]))
    strata("import", path, "--key", "id", "--force")
    return strata("log", "--limit", 1)["states"][0]["moment"]


def test_the_sql_needs_no_extension_and_outlasts_changes_of_type(strata, tmp_path):
    place, db = Place(tmp_path / "public"), connect(tmp_path)
    before = lots(strata, "1,5,POINT (1 1)", "2,6,POINT (2 2)", "3,7.5,POINT (3 3)")
    place.publish(strata, "lots")
    strata("table", "alter", "lots", "--set-crs", "EPSG:26910", "--add-column", "zone:text")
    after = lots(strata, "1,5,POINT (9 9)", "3,unknown,POINT (3 3)")
    for options in [], ["--grace", "0s"]:
        place.publish(strata, "lots", *options)
        for moment, areas in [(before, ["5", "6", "7.5"]), (after, ["unknown"])]:
            found = query(db, place.queries(), BOXES, moment, (0, 0, 4, 4))
            assert sorted(row["area"] for row in found.rows) == areas


def test_a_query_written_for_an_esri_archive_carries_over(strata, tmp_path):
    lots(strata, "1,5,POINT (1 1)", "2,6,POINT (2 2)")
    lots(strata, "1,8,POINT (1 1)")
    Place(tmp_path / "public").publish(strata, "lots")
    rows = connect(tmp_path).execute(f"""
        SELECT id, area FROM (
            SELECT *, row_number() OVER (PARTITION BY id ORDER BY GDB_FROM_DATE DESC) AS n
            FROM '{tmp_path}/public/*.parquet'
            WHERE GDB_BRANCH_ID = 0 AND GDB_FROM_DATE <= '9999-12-31 00:00:00'
        ) WHERE n = 1 AND GDB_IS_DELETE = 0
    """)
    assert rows.fetchall() == [(1, 8)]


def test_a_web_server_is_asked_only_for_the_ranges_of_an_extent(strata, tmp_path):
    rng, sent = random.Random(1), []
    lots(strata, *(f"{n},{n},POINT ({rng.random()} {rng.random()})" for n in range(40_000)))
    place, out = Place(tmp_path / "web site/lots"), tmp_path / "part.gpkg"
    name, bbox = place.publish(strata, "lots")["files"][0], ["--bbox", "0.1,0.1,0.12,0.12"]
    with serving(static(tmp_path, sent)) as url:
        web = Place(f"{url}/web%20site/lots")
        report = web.extract(out, *bbox)
        assert_same(read(out), read(strata.export("lots", "gpkg", *bbox)))
        assert report["bytes_read"] < sum(sent) < report["bytes_published"] / 8

        db, queries = connect(tmp_path, "httpfs"), place.queries()
        db.execute(f"SET VARIABLE base = '{web.url}'")
        queries["settings"] += queries["From a web server"]
        assert (
            len(query(db, queries, BOXES, "9999-01-01", (0.1, 0.1, 0.12, 0.12)).rows)
            == report["rows"]
        )

        place.write(name, place.read(name)[:1000])
        assert web.extract(out, status=REFUSED)["error"]["file"] == f"{web.url}/{name}"
        place.files.delete_file(f"{place.root}/{name}")
        assert web.extract(out, status=REFUSED)["error"]["message"] == "the file is missing"
        assert "manifest.json" in Place(url).extract(out, status=REFUSED)["error"]["file"]


def archive_file(path, names, *rows):
    table = pa.Table.from_pylist([dict(zip(names, row, strict=True)) for row in rows])
    at = names.index("SHAPE")
    table = table.set_column(at, "SHAPE", [[wkb(text) for text in table["SHAPE"].to_pylist()]])
    columns = {"SHAPE": {"encoding": "WKB", "geometry_types": []}}
    geo = {"version": "1.0.0", "primary_column": "SHAPE", "columns": columns}
    pq.write_table(table.replace_schema_metadata({"geo": json.dumps(geo)}), path, row_group_size=2)


def year(number):
    return dt.datetime(number, 1, 1)


def extracted(url, out, *options):
    run("extract", url, out, "--overwrite", *options)
    return out.read_text().splitlines()[1:]


def test_a_glob_of_branch_versioned_archive_files(tmp_path):
    names = [
        "OBJECTID",
        "SHAPE",
        "GDB_FROM_DATE",
        "GDB_IS_DELETE",
        "GDB_BRANCH_ID",
        "GDB_ARCHIVE_OID",
    ]
    first = [(n, f"POINT ({n} 0)", year(2020), 0, 0, n) for n in (1, 2, 3, 4)]
    archive_file(tmp_path / "lots_0.parquet", names, *first)
    archive_file(
        tmp_path / "lots_1.parquet",
        [*names, "zone"],
        (1, "POINT (50 0)", year(2021), 0, 0, 5, "moved"),
        (2, "POINT (2 0)", year(2021), 1, 0, 6, "deleted"),
        (3, "POINT (3 0)", year(2021), 1, 7, 7, "deleted in a branch"),
        (4, "POINT (4 0)", year(2021), 0, 0, 9, "second"),
        (4, "POINT (4 0)", year(2021), 0, 0, 8, "first"),
        (*first[2], None),
    )
    pq.write_table(pa.table({"id": [1]}), tmp_path / "other.parquet")
    glob, out, bbox = tmp_path / "lots_*.parquet", tmp_path / "out.csv", ["--bbox", "0,0,9,9"]
    assert len(extracted(glob, out, *bbox, "--at", "2020-12-31")) == 4
    assert extracted(glob, out, *bbox) == ["3,POINT (3 0),", "4,POINT (4 0),second"]
    assert extracted(glob, out, "--from", "2020-12-31", "--columns", "OBJECTID,zone") == [
        "1,moved,UPDATE",
        "2,,DELETE",
        "4,second,UPDATE",
    ]
    assert list(map(counts, run("extract", glob, "--moments")["moments"])) == [(4, 0, 0), (0, 2, 1)]
    error = run("extract", tmp_path, out, "--overwrite", status=REFUSED)["error"]
    assert error["file"].endswith("other.parquet")


def test_a_traditional_archive_with_another_key(tmp_path):
    archive_file(
        path := tmp_path / "valves.parquet",
        ["GlobalID", "SHAPE", "GDB_FROM_DATE", "GDB_TO_DATE"],
        ("{A}", "POINT (1 0)", year(2020), year(2021)),
        ("{A}", "POINT (1 1)", year(2021), dt.datetime(9999, 12, 31, 23, 59, 59)),
        ("{B}", "POINT (2 0)", year(2020), year(2022)),
    )
    out, key = tmp_path / "out.csv", ["--key", "globalid"]
    assert "--key" in run("extract", path, out, status=REFUSED)["error"]["hint"]
    assert extracted(path, out, *key, "--at", "2020-06-01") == [
        "{A},POINT (1 0)",
        "{B},POINT (2 0)",
    ]
    assert extracted(path, out, *key) == ["{A},POINT (1 1)"]
    assert extracted(path, out, *key, "--from", "2021-06-01") == ["{B},POINT (2 0),DELETE"]
    edits = run("extract", path, *key, "--moments")["moments"]
    assert list(map(counts, edits)) == [(2, 0, 0), (0, 1, 0), (0, 0, 1)]


def test_the_example_notebook(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STRATA", str(BINARY))
    tool("sh", EXAMPLES / "publish-parcels.sh")
    cells, scope = json.loads((EXAMPLES / "subdivision.ipynb").read_text())["cells"], {}
    for cell in (cell for cell in cells if cell["cell_type"] == "code"):
        assert cell["outputs"] == []
        exec("".join(cell["source"]), scope)
    before, after = (
        {row[0]: shapely.from_wkt(row[-1]) for row in scope[n]} for n in ("before", "after")
    )
    assert (list(before), list(after)) == (["12-004"], ["12-041", "12-042", "12-043"])
    assert shapely.union_all(list(after.values())).equals(before["12-004"])
    assert (
        len(re.findall("<polygon", scope["Plan"](scope["before"], scope["after"])._repr_svg_()))
        == 4
    )
    assert "2023-06-14" in capsys.readouterr().out
