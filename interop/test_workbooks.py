"""Workbooks that openpyxl and xlwt write are read as they look, or stop the command."""

import csv
import datetime

import openpyxl
import pytest
import xlwt

from harness import REFUSED


def workbook(path, rows, formats=None):
    book = openpyxl.Workbook()
    book.active.title = "results"
    for row in rows:
        book.active.append(row)
    for cell, code in (formats or {}).items():
        book.active[cell].number_format = code
    book.save(path)
    return path


def stored(strata):
    with strata.export("results", "csv").open(newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ('"<"0.000', "<0.005"),
        ("\\<0.000", "<0.005"),
        ('0.000" U"', "0.005 U"),
        ('[<0.01]"ND";0.00', "ND"),
        ('[<0.001]"ND";0.000', "0.005"),
        ('0.000" mg/l"', "0.005"),
    ],
)
def test_a_number_format_that_qualifies_a_result_is_part_of_it(strata, tmp_path, code, shown):
    path = workbook(tmp_path / "a.xlsx", [["sample", "lead"], ["S1", 0.005]], {"B2": code})
    strata("import", path, "--table", "results", "--key", "sample")
    assert stored(strata)[1] == ["S1", shown]


def test_a_limit_does_not_become_a_detection_in_a_column_of_numbers(strata, tmp_path):
    columns = ["--column", "sample:text", "--column", "lead:number"]
    strata("table", "create", "results", *columns, "--key", "sample")
    rows = [["sample", "lead"], ["S1", 0.02], ["S2", 0.005]]
    path = workbook(tmp_path / "a.xlsx", rows, {"B3": '"<"0.000'})
    (error,) = strata("load", path, "--table", "results", status=REFUSED)["errors"]
    assert (error["line"], error["value"]) == (3, "<0.005")
    assert stored(strata) == [["sample", "lead"]]


def test_a_range_takes_one_block_of_a_sheet(strata, tmp_path):
    rows = [
        ["Site", "North"],
        [],
        [None, "sample", "lead", None, "unit", "factor"],
        [None, "S1", 1.5, None, "mg/l", 1],
        [None, "S2", 2.5, None, "ug/l", 1000],
        [None, "Total", 4],
    ]
    path = workbook(tmp_path / "a.xlsx", rows)
    words = ["import", path, "--table", "results", "--key", "sample", "--range"]
    assert "totals" in strata(*words, "B3:C", status=REFUSED)["error"]["message"]
    strata(*words, "B3:C5")
    assert stored(strata) == [["sample", "lead"], ["S1", "1.5"], ["S2", "2.5"]]


def test_repeated_names_in_another_order_do_not_swap_their_values(strata, tmp_path):
    first = [["sample", "lead", "flag", "zinc", "flag"], ["S1", 1, "U", 2, "J"]]
    second = [["sample", "zinc", "flag", "lead", "flag"], ["S1", 2, "J", 1, "U"]]
    strata("import", workbook(tmp_path / "a.xlsx", first), "--table", "results", "--key", "sample")
    before = stored(strata)
    for command in ["import", "load"]:
        path = workbook(tmp_path / "b.xlsx", second)
        strata(command, path, "--table", "results", status=REFUSED)
    assert stored(strata) == before


def test_text_with_one_mark_before_three_digits_is_no_number_to_rely_on(strata, tmp_path):
    columns = ["--column", "sample:text", "--column", "lead:number"]
    strata("table", "create", "results", *columns, "--key", "sample")
    path = workbook(tmp_path / "a.xlsx", [["sample", "lead"], ["S1", 980], ["S2", "1.250"]])
    error = strata("import", path, "--table", "results", status=REFUSED)["error"]
    assert "1.250" in error["message"]


def test_a_workbook_of_excel_97_is_read(strata, tmp_path):
    def old_workbook(code):
        book = xlwt.Workbook()
        sheet = book.add_sheet("results")
        for column, name in enumerate(["sample", "taken", "lead"]):
            sheet.write(0, column, name)
        sheet.write(1, 0, "Zoë")
        sheet.write(1, 1, datetime.date(2024, 2, 29), xlwt.easyxf(num_format_str="d-mmm-yy"))
        sheet.write(1, 2, 0.005, xlwt.easyxf(num_format_str=code))
        book.save(tmp_path / "old.xls")
        return tmp_path / "old.xls"

    error = strata("import", old_workbook('"<"0.000'), "--key", "sample", status=REFUSED)["error"]
    assert "number format" in error["message"]
    strata("import", old_workbook("0.000"), "--table", "results", "--key", "sample")
    assert stored(strata)[1] == ["Zoë", "2024-02-29", "0.005"]
