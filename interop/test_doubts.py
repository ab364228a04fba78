"""Where there is reason to doubt what a file means, the command stops and says why."""

import json

import pytest

from harness import REFUSED, counts, tool


def write(strata, text, name="t.csv"):
    path = strata.folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def stored(strata, table="t"):
    return [list(row.values()) for row in strata("sql", f"SELECT * FROM {table}")["rows"]]


def refusal(strata, *words):
    return json.dumps(strata(*words, status=REFUSED), ensure_ascii=False)


def features(*properties, **members):
    rows = [{"type": "Feature", "geometry": None, "properties": row} for row in properties]
    return json.dumps({"type": "FeatureCollection", "features": rows, **members})


def test_a_footer_takes_no_row_of_data_from_another_file_of_a_format(strata):
    strata("format", "add", "wells")
    write(strata, "sys_loc_code,total_depth\nMW-1,10\nMW-2,20\nTotal,30\n", "k/wells.csv")
    levels = "MW-1,2020-02-01 09:00,3.2,m,no,\nMW-2,2020-03-01 09:00,3.1,m,no,\n"
    package = write(strata, levels, "k/water_levels.csv").parent
    assert "totals" in refusal(strata, "load", package)
    report = strata("load", package, "--footer", 1)
    assert [table["inserted"] for table in report["tables"]] == [2, 2]


def test_each_of_several_plain_files_loses_only_its_own_footer(strata):
    write(strata, "id,v\nA,1\nB,2\nTotal,3\nPrinted today\n", "k/a.csv")
    write(strata, "id,v\nA,1\nB,2\nTotal,3\n", "k/b.csv")
    package = write(strata, "id,v\nA,1\nB,2\n", "k/c.csv").parent
    strata("load", package, "--key", "id", "--footer", 2)
    for table in "abc":
        assert stored(strata, table) == [["A", 1], ["B", 2]]


def test_a_subtotal_is_no_well(strata):
    strata("format", "add", "wells")
    path = write(strata, "sys_loc_code,total_depth\nMW-1,10\nSubtotal,10\nMW-2,20\n", "wells.csv")
    (error,) = strata("load", path, status=REFUSED)["errors"]
    assert (error["line"], error["message"]) == (3, "the row looks like a row of totals")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "id,v\nA,NaN\nB,inf\nC,3.5\n"),
        ("t.geojson", features({"id": "A", "v": "NaN"}, {"id": "B", "v": "inf"})),
    ],
)
def test_nan_in_text_is_no_number_in_a_load(strata, name, text):
    strata("import", write(strata, "id,v\nA,1.5\n"), "--key", "id")
    errors = strata("load", write(strata, text, name), status=REFUSED)["errors"]
    assert [(it["check"], it["value"]) for it in errors] == [("type", "NaN"), ("type", "inf")]
    assert stored(strata) == [["A", 1.5]]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1.5", "1O.5", "2"], "mistyped"),
        (["03/04/2024", "05/04/2024"], "ambiguous"),
        (["3/4/24"], "two digits"),
    ],
)
def test_a_doubt_does_not_make_text_of_a_new_or_empty_column(strata, cells, cause):
    text = "id,v\n" + "".join(f"{key},{cell}\n" for key, cell in enumerate(cells))
    assert cause in refusal(strata, "load", write(strata, text), "--key", "id")
    strata("import", write(strata, "id,v\n0,\n"), "--key", "id")
    assert cause in refusal(strata, "load", write(strata, text))
    strata("import", write(strata, text), "--force")
    assert [row[1] for row in stored(strata)] == cells


def test_limits_among_results_are_text_as_they_are_written(strata):
    strata("load", write(strata, "id,v\nA,1.50\nB,<0.5\nC,2\n"), "--key", "id")
    assert stored(strata) == [["A", "1.50"], ["B", "<0.5"], ["C", "2"]]


@pytest.mark.parametrize(
    "text", ["id\tv\nA\t1.250\n", "id\tv\nA\t1.000\n", "id;v;w\nA;1.250;1.1\n"]
)
def test_a_point_that_may_group_thousands_does_not_change_a_whole_number(strata, text):
    strata("import", write(strata, "id,v,w\nA,1250,1.1\n"), "--key", "id")
    assert "ambiguous" in refusal(strata, "load", write(strata, text))
    strata("load", write(strata, "id\tv\nA\t1.250\nB\t0.5\n"))
    assert [row[1] for row in stored(strata)] == [1.25, 0.5]


def test_a_cell_of_spaces_overwrites_nothing(strata):
    strata("import", write(strata, "id,v\nA,keep\n"), "--key", "id")
    assert counts(strata("load", write(strata, "id,v\nA, \n"))) == (0, 0, 0)


def test_a_file_is_not_garbled_by_the_wrong_encoding(strata):
    path = write(strata, "id,unit\nA,µg/L\n")
    assert "looks like UTF-8" in refusal(strata, "import", path, "--encoding", "windows-1252")
    table = strata.folder / "t.dbf"
    tool("ogr2ogr", "-f", "ESRI Shapefile", table, path, "-lco", "ENCODING=UTF-8")
    write(strata, "1252", "t.cpg")
    assert "looks like UTF-8" in refusal(strata, "import", table)
    path = write(strata, "id,unit\r\nA,µg/L\r\n\x1a".encode("cp850"))
    strata("import", path, "--encoding", "cp850", "--key", "id")
    assert stored(strata) == [["A", "µg/L"]]


@pytest.mark.parametrize(
    "members", [{"exceededTransferLimit": True}, {"properties": {"exceededTransferLimit": True}}]
)
def test_an_answer_that_its_server_cut_off_is_not_the_whole_table(strata, members):
    path = write(strata, features({"id": "A"}, **members), "t.geojson")
    assert "exceededTransferLimit" in refusal(strata, "import", path)
    assert counts(strata("import", path, "--accept-loss")) == (1, 0, 0)


def test_geojson_values_keep_their_kind(strata):
    strata("import", write(strata, "id,v,day,at\nA,5,2024-01-01,2024-01-01 10:00\n"), "--key", "id")

    def delivery(**cells):
        return write(strata, features({"id": "A", **cells}), "t.geojson")

    assert "true" in refusal(strata, "load", delivery(v=True))
    zoned = "2024-01-01T10:00:00+02:00"
    (error,) = strata("load", delivery(at=zoned), status=REFUSED)["errors"]
    assert error["message"].startswith(f'"{zoned}" has a time zone')
    strata("load", delivery(day="2024-01-05T00:00:00Z"))
    assert stored(strata)[0][:3] == ["A", 5, "2024-01-05"]


def test_metres_are_not_taken_for_degrees(strata):
    path = write(strata, '{"type": "Point", "coordinates": [491000, 5459000]}', "t.geojson")
    assert "not degrees" in refusal(strata, "import", path)
    assert counts(strata("import", path, "--crs", "EPSG:26910")) == (1, 0, 0)


def test_the_times_of_a_geodatabase_are_local(strata):
    rows = "AID,GDB_FROM_DATE,GDB_TO_DATE\n1,2020-01-01 10:00:00,9999-12-31 23:59:59\n"
    path = strata.folder / "t.gdb"
    tool("ogr2ogr", "-f", "OpenFileGDB", path, write(strata, rows), "-oo", "AUTODETECT_TYPE=YES")
    words = ["import", "--archive", path, "--key", "AID"]
    assert "local times" in refusal(strata, *words)
    strata(*words, "--time-zone", "America/Chicago")
    assert "2020-01-01T16:00:00" in json.dumps(strata("log"))
    strata("import", path, "--table", "plain")
    assert stored(strata, "plain")[0][2] == "2020-01-01T10:00:00"


@pytest.mark.parametrize(("text", "cause"), [("id\tv\n", "is text"), ("<table>", "is HTML")])
def test_text_under_the_name_of_a_workbook_is_called_so(strata, text, cause):
    assert cause in refusal(strata, "import", write(strata, text, "t.xls"))
