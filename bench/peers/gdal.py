"""GDAL, through its Arrow interface. It has no past, so the present stands for it."""

from pathlib import Path

import pyogrio

from data.workload import Workload
from peers.common import Figures, seconds


def _copy(source: Path, target: Path) -> None:
    with pyogrio.open_arrow(source, use_pyarrow=True) as (layer, rows):
        geometry = {key: layer[key] for key in ("crs", "geometry_name", "geometry_type")}
        pyogrio.write_arrow(rows, target, **geometry)


def run(workload: Workload, scratch: Path) -> Figures:
    yield "python_arrow", seconds(pyogrio.read_arrow, workload.geopackage())
    took = seconds(_copy, workload.geopackage(), scratch / "copy.gpkg")
    yield "import_gpkg", took
    yield "past_gpkg", took
