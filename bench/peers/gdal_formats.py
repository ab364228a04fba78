"""GDAL, writing each format from Arrow in memory, and reading that file back into memory."""

import warnings
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyogrio
import shapely

from data import files
from data.parcels import EPSG
from data.workload import Workload
from file_formats import FORMATS
from peers.common import Figures, seconds


def run(workload: Workload, scratch: Path) -> Figures:
    warnings.simplefilter("ignore", RuntimeWarning)
    for form in FORMATS:
        rows = files.stream(workload.part(form.part).parquet()).read_all()
        shapes = {"geometry_name": "geometry", "geometry_type": "Polygon", "crs": f"EPSG:{EPSG}"}
        if form.driver == "XLSX":
            # GDAL would leave the geometry out.
            text = shapely.to_wkt(shapely.from_wkb(rows["geometry"]), rounding_precision=3)
            rows, shapes = rows.drop_columns("geometry").append_column("wkt", pa.array(text)), {}
        path = scratch / f"parcels.{form.suffix}"
        write = partial(pyogrio.write_arrow, driver=form.driver, layer_options=form.layer_options)
        yield f"export_{form.suffix}", seconds(partial(write, **shapes), rows, path)
        yield f"import_{form.suffix}", seconds(pyogrio.read_arrow, path)
