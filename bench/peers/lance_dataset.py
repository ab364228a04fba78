"""Lance: a versioned dataset. It builds no key and no spatial index."""

from pathlib import Path

import lance
import pyarrow.parquet as pq

from data.workload import Workload
from measure import disk, expect
from peers.common import Figures, seconds


def run(workload: Workload, scratch: Path) -> Figures:
    source = pq.ParquetFile(workload.parquet())
    dataset = lance.write_dataset(source.iter_batches(), scratch / "parcels", source.schema_arrow)
    yield "disk", disk(scratch)
    yield "scan_arrow", seconds(lambda: expect("Lance", len(dataset.to_table()), workload.rows))
