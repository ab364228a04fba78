"""What formats check, compute and split, against Python's own reading of public files."""

import csv
import io
import re
import zipfile
from datetime import datetime

import openpyxl
import pyarrow.parquet as pq
import pytest
import shapely

from harness import REFUSED, counts

PER_MG = {"mg/l": 1, "ug/l": 1000, "ng/l": 1000000}
RESULT = "ResultMeasureValue"
LIMIT = "DetectionQuantitationLimitMeasure.MeasureValue"


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def stored(strata, table, key):
    return {row[key]: row for row in pq.read_table(strata.export(table, "parquet")).to_pylist()}


def assert_has_cells(row, given):
    """Every cell of a file's row is in the stored row, whatever type it has there."""
    for name, text in given.items():
        value = row[name]
        if isinstance(value, float):
            assert value == float(text), name
        else:
            assert ("" if value is None else str(value)) == text.strip(), name


def split(text):
    """The number, the sign and the limit of a result."""
    found = re.fullmatch(r"([<>]?)(-?[\d.]+(?:e-?\d+)?)", text)
    if not found:
        return None, None, None
    return (None, found[1], float(found[2])) if found[1] else (float(found[2]), None, None)


def places(report):
    return [(error["file"], error["line"], error["check"]) for error in report["errors"]]


def test_the_portals_three_files_load_with_limits_units_and_points(strata, public):
    files = [public / "env-wqp" / f"{name}.csv" for name in ("locations", "samples", "results")]
    locations, samples, results = map(read, files)
    total = len(locations) + len(samples) + len(results)
    assert counts(strata("load", *files, "--format", "wqp")) == (total, 0, 0)

    rows = stored(strata, "wqp_locations", "MonitoringLocationIdentifier")
    for given in locations:
        row = rows[given["MonitoringLocationIdentifier"]]
        assert_has_cells(row, given)
        point = shapely.Point(float(given["LongitudeMeasure"]), float(given["LatitudeMeasure"]))
        is_old = given["HorizontalCoordinateReferenceSystemDatumName"] == "NAD27"
        assert shapely.from_wkb(row["geometry"]) == (None if is_old else point)

    rows = stored(strata, "wqp_samples", "ActivityIdentifier")
    for given in samples:
        assert_has_cells(rows[given["ActivityIdentifier"]], given)

    rows = stored(strata, "wqp_results", "ResultIdentifier")
    for given in results:
        row = rows[given["ResultIdentifier"]]
        limit = "" if given[LIMIT] in ("blank", "None") else given[LIMIT]
        assert_has_cells(row, {**given, LIMIT: limit})
        assert (row["ResultNumber"], row["ResultSign"], row["ResultLimit"]) == split(given[RESULT])
        number, per = (
            row["ResultNumber"],
            PER_MG.get(given["ResultMeasure.MeasureUnitCode"].lower()),
        )
        assert row["ResultMgPerL"] == (number / per if number is not None and per else None)
    assert {row["ResultSign"] for row in rows.values()} == {None, "<", ">"}

    assert counts(strata("load", *files)) == (0, 0, 0)
    strata("batch", "revert", 2)
    assert counts(strata("batch", "revert", 1)) == (0, 0, total)


def test_the_portals_flat_file_loads_as_three_tables(strata, public):
    file = public / "env-wqp" / "usgs_samples_results.csv"
    report = strata("load", file, "--format", "wqp")
    assert [table["inserted"] for table in report["tables"]] == [1, 3, 67]
    keys = {
        "wqx3_locations": "Location_Identifier",
        "wqx3_samples": "Activity_ActivityIdentifier",
        "wqx3_results": "Result_MeasureIdentifier",
    }
    tables = {key: stored(strata, table, key) for table, key in keys.items()}
    for given in read(file):
        row = {k: v for key, rows in tables.items() for k, v in rows[given[key]].items()}
        assert_has_cells(row, given)
        assert row["Result_Number"] == split(given["Result_Measure"])[0]
        assert shapely.from_wkb(row["geometry"]).y == float(given["Location_Latitude"])


def spoiled(strata, public, spoil):
    """A real package in a folder, after `spoil` has had each section's rows."""
    folder = strata.folder / "package"
    folder.mkdir()
    with zipfile.ZipFile(public / "nysdec-edd" / "R2003501.zip") as archive:
        sections = {
            entry.split(".")[-2].split("/")[-1]: list(
                csv.reader(io.StringIO(archive.read(entry).decode(), newline=""))
            )
            for entry in archive.namelist()
            if entry.endswith("_v3.txt")
        }
    expected = spoil(sections)
    for name, rows in sections.items():
        with (folder / f"{name}.txt").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    assert expected
    return folder, expected


def test_each_non_detect_with_a_value_is_listed(strata, public):
    def spoil(sections):
        rows = enumerate(sections["TestResultQC_v3"], 1)
        chosen = [(line, row) for line, row in rows if row[33] == "N"][::3]
        for _, row in chosen:
            row[29] = "0.5"
        return [("TestResultQC_v3.txt", line, "condition") for line, _ in chosen]

    folder, expected = spoiled(strata, public, spoil)
    report = strata("load", folder, "--format", "nysdec-v3", status=REFUSED)
    assert places(report) == expected
    assert {error["column"] for error in report["errors"]} == {"detect_flag,result_value"}


def test_each_test_from_before_its_sample_is_listed_at_its_first_line(strata, public):
    def spoil(sections):
        samples = [row for row in sections["Sample_v3"] if row[5] == "Field"][:2]
        for row in samples:
            row[8], row[15] = "05/04/2020 23:59:00", ""
        first_lines = {}
        for line, row in enumerate(sections["TestResultQC_v3"], 1):
            is_theirs = any(row[0] == sample[1] for sample in samples)
            if is_theirs and datetime.strptime(row[2][:10], "%m/%d/%Y") < datetime(2020, 5, 4):
                first_lines.setdefault(tuple(row[:6]), line)
        return [("TestResultQC_v3.txt", line, "rule") for line in first_lines.values()]

    folder, expected = spoiled(strata, public, spoil)
    assert places(strata("load", folder, "--format", "nysdec-v3", status=REFUSED)) == expected


CCAL = """
name = "ccal"
ignore = ["SPAC Information"]
date_patterns = ["%m/%d/%Y"]

[[sections]]
name = "SPAC Data"
key = ["Lab_Number", "parameter"]
columns = [
  { name = "SampleName" },
  { name = "Project_Code" },
  { name = "Lab_Number", type = "integer" },
  { name = "Site_ID" },
  { name = "Remark" },
  { name = "Delivery_Date", type = "date" },
  { name = "Comment" },
  { name = "parameter" },
  { name = "value", type = "number", censored = { flag = "flag", limit = "low", marks = { "*" = "low" } } },
  { name = "Date", type = "date" },
]
unpivot = { value = "value", heading = "parameter", followed_by = ["Date"] }
tables = [{ name = "ccal" }]
"""  # noqa: E501


@pytest.mark.parametrize("name", ["SPAC_080199.xlsx", "SPAC_081599.xlsx"])
def test_a_laboratorys_wide_workbook_unpivots(strata, public, name):
    book = public / "env-nps-ccal" / name
    lines = [row for row in openpyxl.load_workbook(book)["SPAC Data"].values if any(row)]
    header, *rows = lines[3:]
    expected = {}
    for row in rows:
        for at in range(6, header.index("Comment"), 2):
            text, day = str(row[at] or "").strip(), row[at + 1]
            if not text:
                continue
            day = datetime.strptime(day.strip(), "%m/%d/%Y") if isinstance(day, str) else day
            number = float(text.lstrip("*"))
            cells = (None, "low", number) if text.startswith("*") else (number, None, None)
            expected[int(row[2]), " ".join(header[at].split())] = (*cells, day and day.date())

    declaration = strata.folder / "ccal.toml"
    declaration.write_text(CCAL)
    strata("format", "add", declaration)
    strata("load", book, "--format", "ccal")
    assert expected == {
        (row["Lab_Number"], row["parameter"]): (row["value"], row["flag"], row["low"], row["Date"])
        for row in pq.read_table(strata.export("ccal", "parquet")).to_pylist()
    }
