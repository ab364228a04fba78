"""Vortex: one file in light encodings, with no key, index or history."""

from pathlib import Path

import pyarrow.parquet as pq
import vortex

from data.workload import Workload
from measure import disk, expect
from peers.common import Figures, seconds


def run(workload: Workload, scratch: Path) -> Figures:
    path = str(scratch / "parcels.vortex")
    vortex.io.write(pq.read_table(workload.parquet()), path)
    yield "disk", disk(scratch)

    def read() -> None:
        expect("Vortex's table", len(vortex.open(path).to_arrow().read_all()), workload.rows)

    yield "scan_arrow", seconds(read)
