"""SQL on a past state: scans as a whole process, and lookups inside one."""

from dataclasses import replace

import duckdb

from measure import expect
from questions import QUERIES
from suite import Context, Faster, Job, Results, Suite, Under

TABLE = "--table", "parcels"
LOOKUPS = 200


def _expected(context: Context, query: str) -> list[list[str]]:
    """DuckDB's answer, from the generated files themselves."""
    files = context.workload.parquet(), context.workload.edits("a").path
    with duckdb.connect() as db:
        table, edits = (db.read_parquet(str(path)) for path in files)
        db.register("edits", edits)
        db.register("first", table)
        # A load leaves the old value where an edit has none.
        past = """(
            SELECT edits.* REPLACE (coalesce(edits.year_built, first.year_built) AS year_built)
            FROM edits LEFT JOIN first USING (parcel_id)
            UNION ALL BY NAME FROM first ANTI JOIN edits USING (parcel_id))"""
        return [list(map(str, row)) for row in db.execute(query.format(table=past)).fetchall()]


def _run(context: Context) -> Results:
    workload, strata = context.workload, context.with_parcels()
    past = f'"parcels@default@{strata.load_edits(workload.edits("a"), *TABLE).state}"'
    strata.load_edits(workload.edits("big"), *TABLE)
    for job, query in QUERIES.items():
        result, report = strata.command("sql", query.format(table=past))
        if job != "sql_area":
            found = [list(map(str, row.values())) for row in report["rows"]]
            expect(job, found, _expected(context, query))
        yield job, result

    side = workload.grid.window[2] - workload.grid.window[0]
    x, y = workload.grid.window[:2]
    for job, condition in [
        ("sql_key", "parcel_id = $1"),
        ("sql_extent", f"ST_DWithin(geometry, ST_Point({x} + $1 % {side}, {y}), 150)"),
    ]:
        query = f"SELECT * FROM {past} WHERE {condition}"
        process, seconds = strata.library("query", rows=workload.rows, states=LOOKUPS, sql=query)
        yield job, replace(process, value=seconds / LOOKUPS, cpu_seconds=None)


SUITE = Suite(
    "sql",
    [
        Job("sql_filter", "SQL at a past state: count and sum where two columns match", Faster(2)),
        Job("sql_rare", "SQL at a past state: a few rows by a text pattern", Faster(2)),
        Job("sql_group", "SQL at a past state: three aggregates by group", Faster(2)),
        Job("sql_area", "SQL at a past state: sum of ST_Area by group", Faster(2)),
        Job("sql_key", "SQL lookup by key, inside a process", Under(0.005)),
        Job("sql_extent", "SQL lookup of 100 parcels by place, inside a process", Under(0.005)),
    ],
    _run,
)
