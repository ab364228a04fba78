"""DuckDB with its spatial extension, on tables of a database file. It builds no key or index."""

from pathlib import Path

from data.workload import Workload
from measure import disk
from peers.common import Figures, joins, scans, seconds
from peers.duck import connect, literal
from questions import Answer


def run(workload: Workload, scratch: Path) -> Figures:
    db, folder = connect(scratch, "spatial"), scratch / "tables"
    folder.mkdir()
    db.execute(f"ATTACH {literal(folder / 'tables.duckdb')} AS tables; USE tables")

    def create(table: str, path: Path) -> None:
        rows = f"SELECT * REPLACE (geometry::GEOMETRY AS geometry) FROM {literal(path)}"
        db.execute(f"CREATE TABLE {table} AS {rows}; CHECKPOINT")

    def ask(query: str) -> Answer:
        return db.execute(query).fetchall()

    create("parcels", workload.parquet())
    yield "disk", disk(folder)
    yield from scans(workload, ask)
    yield "scan_arrow", seconds(lambda: db.sql("FROM parcels").to_arrow_table())
    create("meters", workload.meters())
    yield from joins(workload, ask)
