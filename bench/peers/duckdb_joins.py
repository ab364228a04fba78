"""DuckDB's spatial extension, joining tables of a database file."""

from pathlib import Path

from data.workload import Workload
from peers.common import Figures, joins
from peers.duck import connect, literal


def run(workload: Workload, scratch: Path) -> Figures:
    db = connect(scratch, "spatial")
    db.execute(f"ATTACH {literal(scratch / 'tables.duckdb')} AS tables; USE tables")
    for table, path in ("parcels", workload.parquet()), ("meters", workload.meters()):
        rows = f"SELECT * REPLACE (geometry::GEOMETRY AS geometry) FROM {literal(path)}"
        db.execute(f"CREATE TABLE {table} AS {rows}; CHECKPOINT")
    yield from joins(workload, lambda query: db.execute(query).fetchall()[0][0])
