"""Workbooks that openpyxl and xlwt write are read as they look, or stop the command."""

import csv
import datetime
import zipfile

import openpyxl
import pytest
import xlwt
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.formatting.rule import Rule
from openpyxl.styles import Font
from openpyxl.styles.differential import DifferentialStyle
from openpyxl.styles.numbers import NumberFormat

from harness import REFUSED


def old_workbook(path, rows, formats):
    book = xlwt.Workbook()
    sheet = book.add_sheet("results")
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            code = formats.get(f"{'ABCDEF'[column]}{row + 1}", "General")
            sheet.write(row, column, cell, xlwt.easyxf(num_format_str=code))
    book.save(path)
    return path


def workbook(path, rows, formats=None, edit=None):
    if path.suffix == ".xls":
        return old_workbook(path, rows, formats or {})
    book = openpyxl.Workbook()
    book.active.title = "results"
    for row in rows:
        book.active.append(row)
    for cell, code in (formats or {}).items():
        book.active[cell].number_format = code
    if edit:
        edit(book.active)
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
        ('"$"0.000', "0.005"),
        ('"CHF "0.000', "0.005"),
        ('"n.d.";0', "n.d."),
        ('0.000" B"', "0.005 B"),
        ('0.000"*"', "0.005*"),
        ('"LT "0.000', "LT 0.005"),
    ],
)
@pytest.mark.parametrize("name", ["a.xlsx", "a.xls"])
def test_a_number_format_that_qualifies_a_result_is_part_of_it(strata, tmp_path, name, code, shown):
    path = workbook(tmp_path / name, [["sample", "lead"], ["S1", 0.005]], {"B2": code})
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
    rows = [["sample", "taken", "zip", "n"], ["Zoë", datetime.date(2024, 2, 29), 501, 7]]
    path = workbook(tmp_path / "a.xls", rows, {"B2": "d-mmm-yy", "C2": "00000"})
    strata("import", path, "--key", "sample")
    assert stored(strata)[1] == ["Zoë", "2024-02-29", "00501", "7"]


@pytest.mark.parametrize(
    "cells",
    [
        [(7, '"MW-"00', "MW-07"), ("0.005", '"<"@', "<0.005")],
        [(30, '0" ft"', "30 ft"), (9, '0" m"', "9 m")],
        [(30, '0" ft"', "30"), (9, '0" ft"', "9")],
        [(0.07, "0%", "7%"), (98, "General", "98")],
        [(0.07, "0%", "0.07"), (1.02, "0%", "1.02")],
        [(0, '#,##0;(#,##0);"-"', "0"), (-5, '#,##0;(#,##0);"-"', "-5")],
    ],
)
def test_a_column_is_read_as_shown_where_its_numbers_alone_would_mislead(strata, tmp_path, cells):
    rows = [["sample", "v"], ["S1", cells[0][0]], ["S2", cells[1][0]]]
    path = workbook(tmp_path / "a.xlsx", rows, {"B2": cells[0][1], "B3": cells[1][1]})
    strata("import", path, "--key", "sample")
    assert [row[1] for row in stored(strata)[1:]] == [shown for _, _, shown in cells]


@pytest.mark.parametrize(
    ("before", "cell", "code", "cause"),
    [(95, 0.95, "0%", "percentage"), ("1-2", datetime.date(2026, 1, 2), "d-mmm", "like 1-2")],
)
def test_what_excel_made_of_a_typed_value_does_not_overwrite_it(
    strata, tmp_path, before, cell, code, cause
):
    path = tmp_path / "a.xlsx"
    strata("import", workbook(path, [["sample", "v"], ["S1", before]]), "--key", "sample")
    workbook(path, [["sample", "v"], ["S1", cell]], {"B2": code})
    assert cause in strata("import", path, status=REFUSED)["error"]["message"]


def raise_a_digit(sheet):
    sheet["B3"] = CellRichText("12", TextBlock(InlineFont(vertAlign="superscript"), "1"))


def strike_out_a_part(sheet):
    sheet["B3"] = CellRichText(TextBlock(InlineFont(strike=True), "15"), "18")


def strike_out_a_cell(sheet):
    sheet["B3"].font = Font(strike=True)


def format_conditionally(sheet):
    style = DifferentialStyle(numFmt=NumberFormat(200, '"<"0.000'))
    rule = Rule(type="cellIs", operator="lessThan", formula=["3"], dxf=style)
    sheet.conditional_formatting.add("B3:B9", rule)


def convert_half_of_the_dates(sheet):
    sheet["B2"] = "25/04/2024"
    sheet["B3"] = datetime.date(2024, 3, 4)


@pytest.mark.parametrize(
    "edit",
    [
        raise_a_digit,
        strike_out_a_part,
        strike_out_a_cell,
        format_conditionally,
        convert_half_of_the_dates,
    ],
)
def test_a_cell_that_may_not_mean_what_it_holds_stops_the_file(strata, tmp_path, edit):
    path = workbook(tmp_path / "a.xlsx", [["sample", "v"], ["S1", 1], ["S2", 2]], edit=edit)
    error = strata("import", path, status=REFUSED)["error"]
    assert error["column"] == "B"
    assert strata("import", path, "--accept-loss")["inserted"] == 2


def test_a_cell_that_is_merged_downward_stands_in_each_row(strata, tmp_path):
    def merge(sheet):
        sheet.merge_cells("A1:C1")
        sheet.merge_cells("B3:B4")
        sheet["C2"] = CellRichText("m", TextBlock(InlineFont(vertAlign="superscript"), "3"))

    rows = [["Spring round"], ["sample", "well"], ["S1", "A", 1], ["S2", None, 2], ["S3", None, 3]]
    strata("import", workbook(tmp_path / "a.xlsx", rows, edit=merge), "--key", "sample")
    assert stored(strata) == [
        ["sample", "well", "m3"],
        ["S1", "A", "1"],
        ["S2", "A", "2"],
        ["S3", "", "3"],
    ]


def test_a_footer_takes_no_row_of_data_from_another_sheet(strata, tmp_path):
    def add_sheet(sheet):
        other = sheet.parent.create_sheet("other")
        for row in ["id", "v"], ["A", 1], ["B", 2]:
            other.append(row)

    path = workbook(tmp_path / "a.xlsx", [["id", "v"], ["A", 1], ["Total", 1]], edit=add_sheet)
    assert strata("import", path, "--footer", 1)["inserted"] == 3


def test_opendocument_is_read_like_any_workbook(strata, tmp_path):
    def cell(shown, value=None, kind="float", more=""):
        held = 'office:value-type="string"'
        if value is not None:
            attribute = "value" if kind == "float" else f"{kind}-value"
            held = f'office:value-type="{kind}" office:{attribute}="{value}"'
        return f"<table:table-cell {held} {more}><text:p>{shown}</text:p></table:table-cell>"

    note = "<office:annotation><text:p>Check this</text:p></office:annotation><text:p>"
    rows = [
        map(cell, ["sample", "v", "zip", "day", "at", "depth"]),
        [
            cell('S<text:s text:c="2"/>1').replace("<text:p>", note),
            cell("&lt;0,005", 0.005),
            cell("00501", 501, more='table:number-rows-spanned="2"'),
            cell("5.1.24", "2024-01-05", "date"),
            cell("10:30", "PT10H30M00S", "time"),
            cell("-1.250", -1250),
        ],
        [
            cell("S2"),
            cell("0,010", 0.01),
            '<table:table-cell table:number-columns-repeated="999"/>',
        ],
        [cell("Total"), cell("0,015", 0.015)],
    ]
    body = "".join(f"<table:table-row>{''.join(row)}</table:table-row>" for row in rows)
    prefix = "urn:oasis:names:tc:opendocument:xmlns"
    spaces = " ".join(f'xmlns:{it}="{prefix}:{it}:1.0"' for it in ["office", "table", "text"])
    path = tmp_path / "a.ods"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="results">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert "totals" in strata("import", path, status=REFUSED)["error"]["message"]
    strata("import", path, "--key", "sample", "--footer", 1)
    assert stored(strata)[1:] == [
        ["S  1", "<0.005", "00501", "2024-01-05", "10:30:00", "-1250"],
        ["S2", "0.010", "00501", "", "", ""],
    ]
