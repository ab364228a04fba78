"""ogr2ogr for the first copy, and a hand-written COPY and upsert for the changes."""

import subprocess
from pathlib import Path
from typing import Any

import psycopg

import postgres
from data.parcels import EPSG
from data.workload import Workload
from peers.common import COLUMN_TYPES, COLUMNS, Figures, seconds, sqlite_rows

UPDATES = ", ".join(f"{name} = excluded.{name}" for name in COLUMN_TYPES if name != "parcel_id")
TYPES = COLUMN_TYPES | {
    "area_m2": "float8",
    "surveyed": "date",
    "geometry": f"geometry(Polygon, {EPSG})",
}


def create_parcels(db: psycopg.Connection[Any], source: Path, name: str = "parcels") -> None:
    """Creates a table with the rows of a Parquet file, and no index but that of its key."""
    db.execute(f"CREATE TABLE {name} ({', '.join(f'{n} {t}' for n, t in TYPES.items())})")
    with db.cursor().copy(f"COPY {name} ({COLUMNS}) FROM STDIN") as copy:
        for batch in sqlite_rows(source):
            for row in batch:
                copy.write_row((*row[:-1], row[-1].hex()))


def _copy(source: Path, url: str) -> None:
    options = "-lco", "FID=parcel_id", "-lco", "GEOMETRY_NAME=geometry"
    subprocess.run(["ogr2ogr", "-f", "PostgreSQL", f"PG:{url}", source, *options], check=True)


def _upsert(db: psycopg.Connection[Any], rows: list[tuple[Any, ...]]) -> None:
    with db.transaction():
        db.execute("CREATE TEMP TABLE incoming (LIKE parcels) ON COMMIT DROP")
        with db.cursor().copy(f"COPY incoming ({COLUMNS}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
        conflict = f"ON CONFLICT (parcel_id) DO UPDATE SET {UPDATES}"
        db.execute(f"INSERT INTO parcels TABLE incoming {conflict}")


def run(workload: Workload, scratch: Path) -> Figures:
    with postgres.database() as url:
        yield "sync_first", seconds(_copy, workload.geopackage(), url)
        postgres.settle(url)
        batches = sqlite_rows(workload.edits("a").path)
        rows = [(*row[:-1], row[-1].hex()) for batch in batches for row in batch]
        with psycopg.connect(url, autocommit=True) as db:
            yield "sync_1pct", seconds(_upsert, db, rows)
