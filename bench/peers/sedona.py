"""SedonaDB, on tables that it holds in memory."""

from pathlib import Path

import sedonadb

from data.workload import Workload
from measure import expect
from peers.common import Figures, joins, scans, seconds
from questions import JOIN_ROUNDS, OVERLAPS, Answer


def run(workload: Workload, scratch: Path) -> Figures:
    db = sedonadb.connect()
    for table, path in ("parcels", workload.parquet()), ("meters", workload.meters()):
        db.read_parquet(path).to_memtable().to_view(table)

    def ask(query: str) -> Answer:
        return [tuple(row.values()) for row in db.sql(query).to_arrow_table().to_pylist()]

    def count(query: str) -> object:
        return ask(query)[0][0]

    yield from scans(workload, ask)
    yield from joins(workload, ask)
    expect("overlaps", count(OVERLAPS), 0)
    yield "validate", min(seconds(count, OVERLAPS) for _ in range(JOIN_ROUNDS))
    db.read_parquet(workload.adjoining().parquet()).to_memtable().to_view("parcels", overwrite=True)
    expect("overlaps", count(OVERLAPS), 0)
    yield "validate_adjoining", min(seconds(count, OVERLAPS) for _ in range(JOIN_ROUNDS))
