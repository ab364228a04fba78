"""DoltLite: SQLite with branches. Parsing the input is left out of its times."""

# This import puts DoltLite behind the `sqlite3` module, so it must come first.
import doltlite  # noqa: F401

# isort: split
import sqlite3
from pathlib import Path

from data.workload import Workload
from measure import disk, expect
from peers.common import COLUMN_TYPES, SQLITE_UPSERT, Figures, seconds, sqlite_rows

SINGLE_EDITS = 200
COMMIT = "SELECT dolt_commit('-A', '-m', 'Edit')"


def run(workload: Workload, scratch: Path) -> Figures:
    db = sqlite3.connect(scratch / "parcels.db", isolation_level=None)

    def sql(*statements: str) -> float:
        return seconds(lambda: [db.execute(statement).fetchall() for statement in statements])

    def load(path: Path) -> float:
        took = sql("BEGIN")
        took += sum(seconds(db.executemany, SQLITE_UPSERT, rows) for rows in sqlite_rows(path))
        return took + sql("COMMIT", COMMIT)

    sql(f"CREATE TABLE parcels ({', '.join(map(' '.join, COLUMN_TYPES.items()))})")
    yield "import_parquet", load(workload.parquet())
    yield "disk", disk(scratch)

    a = workload.edits("a")
    sql("SELECT dolt_branch('side')")
    yield "load_1pct", load(a.path)
    found: list[object] = []
    diff = "SELECT * FROM dolt_diff_parcels('side', 'main')"
    took = seconds(lambda: found.extend(db.execute(diff)))
    expect("DoltLite's differences", len(found), a.inserted + a.updated)
    yield "diff_1pct", took

    sql("SELECT dolt_checkout('side')")
    load(workload.edits("b").path)
    steps = "dolt_merge('main')", "dolt_checkout('main')", "dolt_merge('side')"
    yield "reconcile_post", sql(*(f"SELECT {step}" for step in steps))
    yield "load_20pct", load(workload.edits("big").path)

    keys = range(1, workload.rows, workload.rows // SINGLE_EDITS)
    updates = [f"UPDATE parcels SET owner = 'Buyer' WHERE parcel_id = {key}" for key in keys]
    yield "edit_one", sum(sql(update, COMMIT) for update in updates) / len(updates)
