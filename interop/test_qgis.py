"""QGIS itself as the editor, on a computer outside UTC, of GeoPackages and of OGC layers."""

import contextlib
import csv
import io
import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import REFUSED, Strata, counts, tool
from qgis_runner import Qgis
from server import Server, serve
from test_ogc import ROWS, add_poles, tags

MAINS = """\
tag,diameter,parts,inspected,installed,wkt
split,6,"[1,2]",1955-07-01T00:00:00,1955-07-01T00:00:00Z,"LINESTRING Z (0 0 10, 100 0 20)"
moved,6,,2026-01-05T14:00:00.123456,2026-11-01T06:30:00.123456Z,"LINESTRING Z (0 10 1, 100 10 2)"
deleted,6,,,,"LINESTRING Z (0 20 1, 100 20 2)"
typed,6,,,,"LINESTRING Z (0 30 1, 100 30 2)"
offset,6,,2026-01-05T14:00:00,2026-01-05T14:00:00Z,"LINESTRING Z (0 40 1, 100 40 2)"
calculated,6,,2026-01-05T14:00:00,2026-01-05T14:00:00Z,"LINESTRING Z (0 50 1, 100 50 2)"
untouched,6,,2026-03-08T02:30:00,2026-03-08T07:30:00Z,"LINESTRING Z (0 60 1, 100 60 2)"
"""
EDITED_MAINS = [
    "added|||2026-08-25T23:30:00|2026-08-26T03:30:00Z|LINESTRING Z (0 90 7, 10 90 8)",
    "calculated|12||2026-01-06T14:00:00|2026-01-05T15:00:00Z|LINESTRING Z (0 50 1, 100 50 2)",
    "moved|6||2026-01-05T14:00:00.123456|2026-11-01T06:30:00.123456Z|"
    "LINESTRING Z (5 12 1, 105 12 2)",
    "offset|6||2026-08-25T16:30:00|2026-08-25T14:30:00Z|LINESTRING Z (0 40 1, 100 40 2)",
    "split|6|[1,2]|1955-07-01T00:00:00|1955-07-01T00:00:00Z|LINESTRING Z (0 0 10, 60 0 16)",
    "split|6|[1,2]|1955-07-01T00:00:00|1955-07-01T00:00:00Z|LINESTRING Z (60 0 16, 100 0 20)",
    "typed|6||2026-08-25T16:30:00||LINESTRING Z (0 30 1, 100 30 2)",
    "untouched|6||2026-03-08T02:30:00|2026-03-08T07:30:00Z|LINESTRING Z (0 60 1, 100 60 2)",
]


def import_csv(strata: Strata, table: str, text: str, *options: str) -> None:
    path = strata.folder / f"{table}.csv"
    path.write_text(text)
    strata("import", path, "--crs", "EPSG:28992", *options)


def add_mains(strata: Strata) -> None:
    """Imports the mains into a table that a GeoPackage has declared as lines with Z."""
    shapes, path = strata.folder / "shapes.csv", strata.folder / "mains.gpkg"
    shapes.write_text(MAINS)
    layer = ["-nln", "mains", "-nlt", "LINESTRINGZ", "-lco", "GEOMETRY_NAME=wkt"]
    tool("ogr2ogr", path, shapes, *layer, "-a_srs", "EPSG:28992", "-select", "tag", "-limit", 1)
    strata("import", path)
    columns = ["diameter:integer", "parts:json", "inspected:timestamp", "installed:instant"]
    strata("table", "alter", "mains", *(f"--add-column={column}" for column in columns))
    import_csv(strata, "mains", MAINS)


def rows(strata: Strata, table: str, *options: str) -> list[str]:
    """The rows without a surrogate key, with `|` between their cells and `wkt` last, sorted."""
    with strata.export(table, "csv", *options).open() as file:
        found = list(csv.DictReader(file))
    names = sorted((name for name in found[0] if name != "fid"), key=lambda name: name == "wkt")
    return sorted("|".join(row[name] for name in names) for row in found)


def ogc_layer(server: Server, table: str, role: str = "editor", root: str = "") -> dict[str, str]:
    user = server.user(role, role)
    url = f"{server.url.rstrip('/')}{root}/ogc"
    return {"table": table, "url": url, "key": user.key, "secret": user.secret}


@contextlib.contextmanager
def editing(strata: Strata, table: str, route: str) -> Iterator[dict[str, str]]:
    """Gives a table to QGIS by one of the routes, and takes the edits back."""
    if route == "ogc":
        with serve(strata) as server:
            yield ogc_layer(server, table)
    elif route == "working copy":
        path = strata.folder / "copy.gpkg"
        strata("checkout", path)
        yield {"table": table, "path": str(path)}
        strata("checkin", path)
    else:
        path = strata.export(table, "gpkg")
        yield {"table": table, "path": str(path)}
        strata("import", path)


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Kolkata"])
@pytest.mark.parametrize("route", ["ogc", "working copy", "export"])
def test_adding_splitting_moving_deleting_and_calculating_store_what_was_meant(
    qgis: Qgis, tmp_path: Path, route: str, zone: str
) -> None:
    # The database's computer is in a third zone, which must not matter.
    strata = Strata(tmp_path, variables=os.environ | {"TZ": "Pacific/Auckland"})
    add_mains(strata)
    with editing(strata, "mains", route) as mains:
        qgis("edit_mains", mains, zone=zone)
    assert rows(strata, "mains") == EDITED_MAINS


def test_a_local_time_that_qgis_has_converted_to_utc_is_refused(qgis: Qgis, strata: Strata) -> None:
    """The GeoPackage is another program's, which has the local times in a `DATETIME` column."""
    source, path = strata.folder / "mains.csv", strata.folder / "mains.gpkg"
    import_csv(strata, "mains", 'tag,seen,wkt\na,2026-01-05T14:00:00,"LINESTRING (0 0, 100 0)"')
    before = rows(strata, "mains")
    options = ["-oo", "AUTODETECT_TYPE=YES", "-select", "tag,seen", "-lco", "GEOMETRY_NAME=wkt"]
    tool("ogr2ogr", path, source, "-a_srs", "EPSG:28992", "-nlt", "LINESTRING", *options)
    qgis("split_mains", {"table": "mains", "path": str(path)})
    error = strata("import", path, status=REFUSED)["error"]
    assert '"2026-01-05T19:00:00Z" is in UTC' in error["message"]
    assert rows(strata, "mains") == before


@pytest.mark.parametrize("route", ["ogc", "working copy", "export"])
def test_both_halves_of_a_split_have_every_value(qgis: Qgis, strata: Strata, route: str) -> None:
    cells = {
        "tag:text": '6" main in C:\\',
        "open:boolean": "true",
        "serial:integer": str(2**62 + 1),
        "roughness:float32": "0.000649",
        "depth:number": "0.001298",
        "slope:decimal(8,6)": "0.000649",
        "photo:binary": "\\xff00",
        "laid:date": "1955-07-01",
        "flushed:time": "14:30:00",
        "installed:instant": "2026-11-01T06:30:00Z",
        "parts:json": '[1,"a"]',
        "notes:json": '{"a":[1,null]}',
        "wkt:geometry": "LINESTRING (0 0, 100 0)",
        "label:geometry": "POINT (1 2)",
    }
    strata("table", "create", "mains", *(f"--column={column}" for column in cells))
    text = io.StringIO()
    csv.writer(text).writerows([[column.split(":")[0] for column in cells], cells.values()])
    import_csv(strata, "mains", text.getvalue())
    (whole,) = rows(strata, "mains")
    with editing(strata, "mains", route) as mains:
        qgis("split_mains", mains)
    halves = [whole.replace("0 0, 100 0", half) for half in ["0 0, 60 0", "60 0, 100 0"]]
    assert rows(strata, "mains") == halves


# QGIS treats a property named `id` differently from the others.
@pytest.mark.parametrize("key", ["tag", "id"])
def test_an_edit_reaches_only_its_own_feature_whatever_the_key(
    qgis: Qgis, strata: Strata, key: str
) -> None:
    new = "A#new"
    changed = ["A#1", "A?f=json", "A/b", "A%41", "A b", "A+b", "A/../AA", "O'Neil", "é", new]
    deleted = ["A#2", "A?", "A/", "%41", "A ", "A%2Fb", "x/items/A", "a\\b", 'a"', "b\\"]
    others = ["A", "AA", "a", "a\\", "b"]
    text = io.StringIO()
    stored = [[name, 0, "POINT (0 0)"] for name in changed + deleted + others if name != new]
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows([[key, "turns", "wkt"], *stored])
    import_csv(strata, "valves", text.getvalue(), "--key", key)
    with editing(strata, "valves", "ogc") as valves:
        qgis("edit_by_key", valves, key, new, changed, deleted)
    expected = [f"{name}|1|POINT (1 0)" for name in changed]
    expected += [f"{name}|0|POINT (0 0)" for name in others]
    assert rows(strata, "valves") == sorted(expected)


def test_a_filter_finds_its_rows(qgis: Qgis, strata: Strata) -> None:
    photos = r"""tag,n,file,seen,sent
a,1,C:\photos\45.jpg,2026-01-05T14:00:00,2026-01-05T14:00:00Z
b,2,C:\\photos\\45.jpg,2026-01-05T19:00:00,2026-01-05T19:00:00Z
c,3,E+F & O'Neil #1,,
d,0,"6"" main in C:\",,
"""
    (strata.folder / "photos.csv").write_text(photos)
    strata("import", strata.folder / "photos.csv", "--key", "tag")
    # A QGIS expression writes each backslash twice.
    expected = {
        r"file = 'C:\\photos\\45.jpg'": ["a"],
        r"file IN ('C:\\\\photos\\\\45.jpg', 'x')": ["b"],
        r"""file = '6" main in C:\\'""": ["d"],
        "file = 'E+F & O''Neil #1'": ["c"],
        "file LIKE '%45%' AND n > 1": ["b"],
        r"file LIKE 'C:\\p%'": ["a"],
        "file ILIKE 'e%' OR n = 1": ["a", "c"],
        "n + 1 = 3 AND n < 1e30": ["b"],
        "upper(tag) = 'B' AND n > 1": ["b"],
        "seen = to_datetime('2026-01-05T14:00:00')": ["a"],
        "seen < '2026-01-05T15:00:00'": ["a"],
        "seen > make_datetime(2026, 1, 5, 15, 0, 0)": ["b"],
        "sent < '2026-01-05T15:00:00Z'": ["a"],
        "epoch(sent) = epoch('2026-01-05T14:00:00-05:00')": ["b"],
    }
    with editing(strata, "photos", "ogc") as source:
        assert qgis("select", source, list(expected)) == expected


@pytest.mark.parametrize("role", ["editor", "reader"])
def test_a_version_is_read_and_is_edited_by_those_who_may(
    qgis: Qgis, strata: Strata, role: str
) -> None:
    add_poles(strata)
    strata("version", "create", "plan")
    with serve(strata) as server:
        poles = ogc_layer(server, "poles", role, "/versions/plan")
        assert qgis("describe", poles, [155_050, 463_050, 155_250, 463_250]) == {
            "crs": "EPSG:28992",
            "geometry": "Point",
            "fields": ["tag", "kind", "height", "checked", "remark"],
            "count": ROWS,
            "in_box": tags([26, 27, 51, 52]),
            "editable": role == "editor",
        }
        if role == "reader":
            return
        qgis("edit_poles", poles)
    assert counts(strata("diff", "default", "plan")) == (1, 2, 1)
    assert rows(strata, "poles", "--at", "plan")[:5] == [
        "N 1|||2025-02-03||POINT (150000.25 460800)",
        "P000|wood|0.5|2024-01-01||POINT (155000 463000)",
        "P001|steel & iron|30.0|2024-01-02||POINT (155100 463000)",
        "P002|wood|2.5|2024-01-03||POINT (150000.25 460800)",
        "P004|wood|4.5|2024-01-05||POINT (155400 463000)",
    ]
