"""DuckDB, reading text into a table of a database file. It builds no key."""

from pathlib import Path

from data.workload import Workload
from measure import expect
from peers.common import Figures, seconds
from peers.duck import connect, literal


def run(workload: Workload, scratch: Path) -> Figures:
    db, source = connect(scratch), literal(workload.csv())
    db.execute(f"ATTACH {literal(scratch / 'tables.duckdb')} AS tables")
    took = seconds(db.execute, f"CREATE TABLE tables.parcels AS FROM read_csv({source})")
    [(rows,)] = db.execute("SELECT count(*) FROM tables.parcels").fetchall()
    expect("DuckDB's table", rows, workload.rows)
    yield "load_csv", took
