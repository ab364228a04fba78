"""Pivots give DuckDB's answers, and other programs read views and workbooks."""

import datetime
import decimal
import random

import duckdb
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

SOME = "(SELECT well, analyte, value FROM results)"
WIDE = f"(SELECT * FROM {SOME} PIVOT (max(value) FOR analyte IN ('Pb', 'Zn', 'Hg')))"
SAME_TEXT = [
    "results PIVOT (max(value) FOR analyte IN ('Pb', 'Zn' AS Zinc, 'O''Neil', 'Hg', NULL))",
    f"{SOME} PIVOT (sum(value) AS total, count(*) AS n FOR analyte IN ('Pb', 'Hg'))",
    f"{SOME} PIVOT (count(DISTINCT value) FOR analyte IN (Pb, Zn))",
    f"{SOME} PIVOT (abs(min(value - 5)) FOR well IN ('W1', 'W2'))",
    "(SELECT depth, value FROM results) PIVOT (min(value) FOR depth IN (1, 3))",
    "(SELECT day, depth, value FROM results) PIVOT (min(value) FOR day IN ('2026-01-02'))",
    "results PIVOT (count(id) FOR (analyte, depth) IN (('Pb', 1), ('Zn', 2)))",
    f"{WIDE} UNPIVOT (value FOR analyte IN (pb, zn AS 'zinc', hg))",
    f"{WIDE} UNPIVOT INCLUDE NULLS (value FOR analyte IN (pb, hg))",
    f"{WIDE} UNPIVOT ((a, b) FOR pair IN ((pb, zn), (zn, hg)))",
    "results UNPIVOT (number FOR what IN (value, depth, price))",
    "results UNPIVOT (number FOR what IN (depth, price))",
    f"{WIDE} AS w JOIN results r ON r.well = w.well AND r.value = w.pb",
]
# DuckDB finds the values itself only in a statement of its own.
FOUND = [
    (
        f"(SELECT well, {column}, value FROM results) PIVOT (sum(value) FOR {column} IN (ANY))",
        f"(PIVOT results ON {column} USING sum(value) GROUP BY well)",
    )
    for column in ["analyte", "depth", "day", "price"]
]


@pytest.fixture
def results(strata):
    rng = random.Random(3)

    def column(*choices):
        return [rng.choice([*choices, None]) for _ in range(400)]

    table = pa.table(
        {
            "id": range(400),
            "well": column(*(f"W{n}" for n in range(30))),
            "analyte": column("Pb", "Zn", "O'Neil"),
            "depth": column(1, 2, 3),
            "day": column(datetime.date(2026, 1, 1), datetime.date(2026, 1, 2)),
            "price": column(decimal.Decimal("1.25"), decimal.Decimal("7.75")),
            "value": column(*(n / 4 for n in range(40))),
        }
    )
    pq.write_table(table, strata.folder / "results.parquet")
    strata("import", strata.folder / "results.parquet", "--key", "id")
    return table


def rows(table):
    return sorted(zip(*(column.to_pylist() for column in table.columns), strict=True), key=repr)


@pytest.mark.parametrize(("ours", "theirs"), [(text, text) for text in SAME_TEXT] + FOUND)
def test_a_pivot_gives_what_duckdb_gives(strata, results, ours, theirs):
    out = strata.folder / "out.parquet"
    strata("sql", f"SELECT * FROM {ours}", "--out", out)
    duck = duckdb.connect()
    duck.register("results", results)
    expected, found = duck.sql(f"SELECT * FROM {theirs}").to_arrow_table(), pq.read_table(out)
    assert rows(found) == rows(expected)
    if "JOIN" not in ours:
        assert found.column_names == expected.column_names


def test_a_workbook_has_a_sheet_for_each_query(strata, results):
    query = "SELECT well, count(*) AS n FROM results GROUP BY well ORDER BY n DESC, well NULLS LAST"
    strata("sql", f"CREATE VIEW busiest AS {query}")
    out = strata.folder / "report.xlsx"
    script = strata.folder / "report.sql"
    script.write_text("-- sheet: By well\nSELECT * FROM busiest; SELECT 7 AS x")
    strata("sql", "--file", script, "--out", out)
    book = openpyxl.load_workbook(out)
    assert [sheet.title for sheet in book if sheet.sheet_state == "visible"] == [
        "By well",
        "query_2",
    ]
    expected = [("well", "n"), *duckdb.sql(query).fetchall()]
    assert list(book["By well"].values) == expected
    assert list(book["query_2"].values) == [("x",), (7,)]
    assert list(openpyxl.load_workbook(strata.export("busiest", "xlsx")).active.values) == expected


def test_python_reads_a_view(db, tmp_path):
    db.execute("CREATE VIEW tags AS SELECT upper(tag) AS tag FROM poles ORDER BY 1 DESC")
    expected = sorted(pa.table(db.read("poles"))["tag"].to_pylist(), reverse=True)
    assert pa.table(db.read("tags"))["tag"].to_pylist() == expected
    db.export("tags", tmp_path / "tags.csv", where=f"tag = '{expected[0]}'")
    assert (tmp_path / "tags.csv").read_text().split() == ["tag", expected[0]]
