"""Rows on their way to and from other places, on a tenth of the table."""

import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from data import files
from data.parcels import LAND_USES
from file_formats import PART
from measure import Result, disk, expect
from strata import Strata
from suite import SMALL_COMMAND, Context, Job, Results, Suite

TABLE = "--table", "parcels"
_FORMAT = """
name = "assessment"
[[sections]]
name = "table"
key = ["parcel_id"]
columns = [
  { name = "parcel_id", type = "integer" },
  { name = "apn", length = 12, required = true },
  { name = "owner" },
  { name = "address", length = 60 },
  { name = "land_use", values = %s },
  { name = "area_m2", type = "number", min = 0 },
  { name = "assessed_value", type = "integer", min = 0 },
  { name = "year_built", type = "integer" },
  { name = "surveyed", type = "date" },
]
[[sections.tables]]
name = "lots"
columns = ["apn", "address", "area_m2", "surveyed"]
[[sections.tables]]
name = "assessments"
parents = [{ table = "lots", columns = ["parcel_id"] }]
"""


def _counted(strata: Strata, counts: dict[str, int], *words: str | Path) -> Result:
    result, report = strata.command(*words)
    expect(f"{words[0]}", {name: report[name] for name in counts}, counts)
    return result


def _replica(context: Context) -> Results:
    workload, strata = context.workload, context.with_parcels()
    file, edits = context.scratch / "replica.gpkg", workload.edits("a")
    result = _counted(strata, {"inserted": workload.rows}, "sync", file)
    size = file.stat().st_size
    yield "replica_first", context.floored(result, disk(strata.db), size)
    strata.load_edits(edits, *TABLE)
    result = _counted(strata, {"updated": edits.updated}, "sync", file)
    yield "replica_1pct", context.floored(result, size / 100, size / 100)
    yield "replica_verify", context.floored(strata.command("sync", file, "--verify")[0], 2 * size)


def _working_copy(context: Context) -> Results:
    strata, file = context.with_parcels(), context.scratch / "copy.gpkg"
    result, _ = strata.command("checkout", file)
    size = file.stat().st_size
    yield "checkout", context.floored(result, disk(strata.db), size)
    with closing(sqlite3.connect(file)) as editor, editor:
        # The R-tree's triggers name these, and call none while shapes and keys stay the same.
        for function in "ST_IsEmpty", "ST_MinX", "ST_MinY", "ST_MaxX", "ST_MaxY":
            editor.create_function(function, 1, None)
        edited = editor.execute("UPDATE parcels SET owner = 'Ash' WHERE parcel_id % 100 = 0")
        counts = {"updated": edited.rowcount}
    yield (
        "checkin",
        context.floored(_counted(strata, counts, "checkin", file), size / 50, size / 100),
    )


def _package(context: Context) -> Results:
    strata, declared, csv = (
        context.database("db"),
        context.scratch / "f.toml",
        context.workload.csv(),
    )
    declared.write_text(_FORMAT % LAND_USES)
    strata.command("format", "add", declared)
    counts = {"inserted": 2 * context.workload.rows}
    result = _counted(strata, counts, "load", csv, "--format", "assessment")
    yield "package", context.floored(result, csv.stat().st_size, csv.stat().st_size)


def _archive(context: Context) -> Results:
    """The table at one moment, and then a fifth of it changed, 100 rows at each later moment."""
    workload, path, strata = (
        context.workload,
        context.scratch / "parcels.parquet",
        context.database("db"),
    )
    edits = workload.edits("big")
    rows = pa.concat_tables(files.stream(it).read_all() for it in (workload.parquet(), edits.path))
    moments = (np.arange(len(rows)) - workload.rows).clip(min=-1) // 100 + 1_500_000_000
    rows = rows.append_column("GDB_FROM_DATE", pa.array(moments, pa.timestamp("s", "UTC")))
    rows = rows.append_column("GDB_IS_DELETE", pa.array(np.zeros(len(rows), np.int16)))
    files.write_geoparquet(path, iter([rows]), "Polygon")
    result, _ = strata.command("import", "--archive", path, "--key", "parcel_id")
    found = strata.command("table", "show", "parcels")[1]["rows"]
    expect("rows from the archive", found, workload.rows + edits.inserted)
    yield "archive", context.floored(result, path.stat().st_size, path.stat().st_size)


def _pull(context: Context) -> Results:
    workload, source, copy = context.workload, context.with_parcels(), context.database("copy")
    _, user = source.command("user", "add", "follower", "--role", "reader")
    secret, edits, size = context.scratch / "secret", workload.edits("a"), disk(source.db)
    secret.write_text(user["secret"])
    with source.serving() as (url, _):
        pull = "pull", url, f"--key={user['key']}", f"--secret-file={secret}"
        result = _counted(copy, {"inserted": workload.rows}, *pull)
        yield "pull_first", context.floored(result, size, size)
        source.load_edits(edits, *TABLE)
        result = _counted(copy, {"updated": edits.updated}, *pull)
        yield "pull_1pct", context.floored(result, size / 100, size / 100)


_WORKS = {
    _replica: {
        "replica_first": "first copy to a GeoPackage replica",
        "replica_1pct": "sync 1% changed rows to it",
        "replica_verify": "verify it",
    },
    _working_copy: {"checkout": "check out", "checkin": "check in 1% edited rows"},
    _package: {"package": "load a checked CSV package into two tables"},
    _archive: {"archive": "import an Esri archive, with a state for each 100 edits"},
    _pull: {"pull_first": "pull over Ed-Fi, from a server beside it", "pull_1pct": "pull 1% again"},
}


def _run(context: Context, prefix: str) -> Results:
    workload = context.workload.small() if prefix else context.workload.part(PART)
    for work, jobs in _WORKS.items():
        if any(prefix + job in context.wanted for job in jobs):
            for job, result in work(context.within(work.__name__, workload)):
                yield prefix + job, result


SUITES = [
    Suite(
        f"{prefix}exchange",
        [
            Job(prefix + job, f"{size}: {title}", goal)
            for jobs in _WORKS.values()
            for job, title in jobs.items()
        ],
        partial(_run, prefix=prefix),
    )
    for prefix, size, goal in [
        ("", f"1/{PART} of the table", None),
        ("small_", "Small", SMALL_COMMAND),
    ]
]
