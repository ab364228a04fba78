"""Writing generated rows to files, a piece at a time.

PROJ and GDAL are imported only to write: they crash in a process whose SQLite is DoltLite.
"""

import itertools
import json
import sqlite3
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from data.parcels import EPSG


def cached(path: Path, write: Callable[[Path], None]) -> Path:
    """Writes a file unless it is there. It takes its name only once it is whole."""
    if not path.exists():
        print(f"generating {path}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_stem("partial")
        partial.unlink(missing_ok=True)
        write(partial)
        partial.rename(path)
    return path


def write_geoparquet(path: Path, pieces: Iterator[pa.Table], geometry_type: str) -> None:
    """Makes a Snappy row group of each piece."""
    import pyproj

    crs = pyproj.CRS.from_epsg(EPSG).to_json_dict()
    columns = {"geometry": {"encoding": "WKB", "geometry_types": [geometry_type], "crs": crs}}
    geo = json.dumps({"version": "1.1.0", "primary_column": "geometry", "columns": columns})
    first = next(pieces)
    with pq.ParquetWriter(path, first.schema.with_metadata({"geo": geo})) as writer:
        for piece in itertools.chain([first], pieces):
            writer.write_table(piece)


def write_csv(path: Path, parquet: Path) -> None:
    """Leaves out the geometry, and quotes nothing, since no value needs it."""
    rows = stream(parquet)
    schema = rows.schema.remove(rows.schema.get_field_index("geometry"))
    options = csv.WriteOptions(quoting_style="none")
    with csv.CSVWriter(path, schema, write_options=options) as writer:
        for batch in rows:
            writer.write_batch(batch.drop_columns("geometry"))


def write_geopackage(path: Path, name: str, rows: pa.Table | pa.RecordBatchReader) -> None:
    """Has GDAL write parcels, with an R-tree."""
    import pyogrio

    pyogrio.write_arrow(
        rows,
        path,
        layer=name,
        crs=f"EPSG:{EPSG}",
        geometry_name="geometry",
        geometry_type="Polygon",
        layer_options={"FID": "parcel_id", "GEOMETRY_NAME": "geometry"},
    )


def write_layers(path: Path, tables: Iterator[pa.Table]) -> None:
    """Makes a GeoPackage of `table_0`, `table_1` and so on. Only the first has an R-tree.

    Each is written alone and copied over, since GDAL takes longer for every layer that it adds.
    """
    write_geopackage(path, "table_0", next(tables))
    single = path.with_stem("single")
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("PRAGMA synchronous = OFF")
        for index, rows in enumerate(tables, 1):
            write_geopackage(single, name := f"table_{index}", rows)
            db.execute("ATTACH ? AS one", [str(single)])
            [(create,)] = db.execute("SELECT sql FROM one.sqlite_master WHERE name = ?", [name])
            db.execute(create)
            for table in name, "gpkg_contents", "gpkg_geometry_columns":
                db.execute(f"INSERT INTO main.{table} SELECT * FROM one.{table}")
            db.execute("DETACH one")
            single.unlink()


def stream(parquet: Path) -> pa.RecordBatchReader:
    file = pq.ParquetFile(parquet)
    groups = (file.read_row_group(index) for index in range(file.num_row_groups))
    batches = (batch for group in groups for batch in group.to_batches())
    return pa.RecordBatchReader.from_batches(file.schema_arrow.remove_metadata(), batches)
