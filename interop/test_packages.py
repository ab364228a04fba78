"""Real laboratory deliverables, and monitoring data in three related tables."""

import csv
import io
import zipfile
from datetime import datetime

import pyarrow.parquet as pq
import pytest

from harness import REFUSED, counts

ROWS_REJECTED = 4
TABLES = "samples", "tests", "results", "test_batches"
PACKAGES = {
    "R2003501": (55, 186, 312, 186),
    "R2005136": (50, 136, 238, 136),
    "R2006316-K": (4, 7, 39, 7),
    "R2101209_tsv": (45, 143, 143, 143),
}
WQP_KEYS = {
    "locations": "MonitoringLocationIdentifier",
    "samples": "ActivityIdentifier",
    "results": "ResultIdentifier",
}


def stored(strata, table, *options):
    return pq.read_table(strata.export(table, "parquet", *options)).to_pylist()


def section(package, name):
    """A section's rows as Python reads them, without the header."""
    with zipfile.ZipFile(package) as archive:
        (entry,) = (entry for entry in archive.namelist() if entry.endswith(f"{name}.txt"))
        rows = csv.reader(io.StringIO(archive.read(entry).decode(), newline=""))
        return [row for row in rows if not row[0].startswith("#")]


@pytest.fixture
def edd(strata, public):
    strata("format", "add", "nysdec-v3")
    return lambda name: public / "nysdec-edd" / f"{name}.zip"


@pytest.mark.parametrize("name", PACKAGES)
def test_a_package_loads_with_its_results_as_reported(strata, edd, name):
    report = strata("load", edd(name))
    assert tuple(t["table"] for t in report["tables"]) == TABLES
    assert tuple(t["inserted"] for t in report["tables"]) == PACKAGES[name]
    expected = {
        (row[0], row[1], datetime.strptime(row[2], "%m/%d/%Y %H:%M:%S"), *row[3:6], row[27]): (
            row[29] or None,
            float(row[29]) if row[29] else None,
        )
        for row in section(edd(name), "TestResultQC_v3")
    }
    assert expected == {
        tuple(row.values())[1:8]: (row["result_value"], row["result_numeric"])
        for row in stored(strata, "results")
    }


def test_a_second_delivery_says_so_and_can_be_taken_back_out(strata, edd):
    package, total = edd("R2006316-K"), sum(PACKAGES["R2006316-K"])
    strata("load", package)
    refused = strata("load", package, "--commit-type", "insert-only", status=ROWS_REJECTED)
    assert (refused["rejected"], refused["loaded_before"]) == (total, [1])
    again = strata("load", package)
    assert (counts(again), again["overwritten"], again["unchanged"]) == ((0, 0, 0), [], total)
    assert {row["ebatch"] for row in stored(strata, "results", "--with-batch")} == {3}
    strata("batch", "revert", 3)
    assert {row["ebatch"] for row in stored(strata, "results", "--with-batch")} == {1}
    assert counts(strata("batch", "revert", 1)) == (0, 0, total)


def test_an_enterprise_name_gives_the_facility_and_the_format(strata, edd):
    named = strata.folder / "17.LAKE.nysdec-v3.zip"
    named.write_bytes(edd("R2006316-K").read_bytes())
    for package in edd("R2006316-K"), named:
        strata("load", package, "--commit-type", "insert-only")
    assert [row["facility_code"] for row in stored(strata, "samples")] == 4 * ["LAKE"] + 4 * [
        "default"
    ]


def test_all_packages_load_into_one_database(strata, edd):
    for name in PACKAGES:
        strata("load", edd(name))
    codes = {row[1] for name in PACKAGES for row in section(edd(name), "Sample_v3")}
    assert {row["sys_sample_code"] for row in stored(strata, "samples")} == codes
    strata("check")


def test_monitoring_data_loads_as_three_related_tables(strata, public):
    files = {table: public / "env-wqp" / f"{table}.csv" for table in WQP_KEYS}
    # The tables start empty, so that their references are there before any row is.
    for table, key in WQP_KEYS.items():
        empty = strata.folder / f"{table}.csv"
        empty.write_text(files[table].read_text().partition("\n")[0])
        strata("table", "create", table, "--column", f"{key}:text", "--key", key)
        strata("import", empty)
    for child, parent in ("samples", "locations"), ("results", "samples"):
        strata("table", "alter", child, "--references", f"{WQP_KEYS[parent]}:{parent}")
    orphans = strata("load", files["samples"], status=REFUSED)
    assert (orphans["error_count"], orphans["errors"][0]["check"]) == (5982, "orphan")
    report = strata("load", *reversed(files.values()))
    assert [(t["table"], t["inserted"]) for t in report["tables"]] == [
        ("locations", 179),
        ("samples", 5982),
        ("results", 58505),
    ]
    assert stored(strata, "locations")[0]["HUCEightDigitCode"] == "02070004"
