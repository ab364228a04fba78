"""What several peers need."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from data import files
from data.workload import Workload
from measure import expect
from questions import JOIN_ROUNDS, JOINS

Figures = Iterator[tuple[str, float]]

COLUMN_TYPES = {
    "parcel_id": "INTEGER PRIMARY KEY",
    "apn": "TEXT",
    "owner": "TEXT",
    "address": "TEXT",
    "land_use": "TEXT",
    "area_m2": "REAL",
    "assessed_value": "INTEGER",
    "year_built": "INTEGER",
    "surveyed": "TEXT",
    "geometry": "BLOB",
}
COLUMNS = ", ".join(COLUMN_TYPES)
SQLITE_UPSERT = (
    f"INSERT INTO parcels ({COLUMNS}) VALUES ({', '.join('?' * len(COLUMN_TYPES))}) "
    "ON CONFLICT (parcel_id) DO UPDATE SET "
    + ", ".join(f"{name} = excluded.{name}" for name in COLUMN_TYPES if name != "parcel_id")
)


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def joins(workload: Workload, count: Callable[[str], int]) -> Figures:
    """Times the spatial joins, given a way to get the one number that a query answers."""
    for job, query in JOINS.items():
        expect(job, count(query), workload.pairs()[job])
        yield job, min(seconds(count, query) for _ in range(JOIN_ROUNDS))


def sqlite_rows(parquet: Path) -> Iterator[list[tuple[Any, ...]]]:
    """A file's rows as values that SQLite can bind, a row group at a time."""
    for batch in files.stream(parquet):
        columns = {name: batch[name] for name in COLUMN_TYPES}
        columns["surveyed"] = columns["surveyed"].cast(pa.string())
        yield list(zip(*(column.to_pylist() for column in columns.values()), strict=True))
