"""SedonaDB, joining tables that it holds in memory."""

from pathlib import Path

import sedonadb

from data.workload import Workload
from peers.common import Figures, joins


def run(workload: Workload, scratch: Path) -> Figures:
    db = sedonadb.connect()
    for table, path in ("parcels", workload.parquet()), ("meters", workload.meters()):
        db.read_parquet(path).to_memtable().to_view(table)
    yield from joins(workload, lambda query: db.sql(query).to_arrow_table()[0][0].as_py())
