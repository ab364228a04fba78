"""What several peers need."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from data import files
from data.workload import Workload
from questions import JOINS, SCANS, Answer, best_of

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


def joins(workload: Workload, ask: Callable[[str], Answer]) -> Figures:
    """Times the spatial joins, given a way to get the rows that a query answers."""
    for job, query in JOINS.items():
        yield job, best_of(job, partial(ask, query), [(workload.pairs()[job],)])


def scans(workload: Workload, ask: Callable[[str], Answer]) -> Figures:
    """Times the scans likewise."""
    for job, query in SCANS.items():
        yield job, best_of(job, partial(ask, query), workload.answer(query))


def sqlite_rows(parquet: Path) -> Iterator[list[tuple[Any, ...]]]:
    """A file's rows as values that SQLite can bind, a row group at a time."""
    for batch in files.stream(parquet):
        columns = {name: batch[name] for name in COLUMN_TYPES}
        columns["surveyed"] = columns["surveyed"].cast(pa.string())
        yield list(zip(*(column.to_pylist() for column in columns.values()), strict=True))
