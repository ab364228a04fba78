"""DuckDB's spatial extension, reprojecting one GeoParquet file into another with PROJ."""

from pathlib import Path

from data.parcels import EPSG
from data.workload import Workload
from file_formats import PART
from peers.common import Figures, seconds
from peers.duck import connect, literal


def run(workload: Workload, scratch: Path) -> Figures:
    db, source = connect(scratch, "spatial"), literal(workload.part(PART).parquet())
    moved = f"ST_Transform(geometry, 'EPSG:{EPSG}', 'OGC:CRS84', always_xy := true)"
    rows = f"SELECT * REPLACE ({moved} AS geometry) FROM {source}"
    yield "reproject", seconds(db.execute, f"COPY ({rows}) TO {literal(scratch / 'out.parquet')}")
