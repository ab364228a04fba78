"""geodiff: changesets between copies of a GeoPackage."""

import shutil
import sqlite3
import struct
from contextlib import closing
from pathlib import Path

import pygeodiff

from data.parcels import EPSG
from data.workload import EditSet, Workload
from measure import expect
from peers.common import SQLITE_UPSERT, Figures, seconds, sqlite_rows

# Version 0, little-endian, no envelope.
GEOMETRY_HEADER = struct.pack("<2sBBi", b"GP", 0, 1, EPSG)


def _edited_copy(workload: Workload, name: EditSet, scratch: Path) -> str:
    copy = shutil.copyfile(workload.geopackage(), scratch / f"{name}.gpkg")
    with closing(sqlite3.connect(copy)) as db, db:
        # The R-tree's triggers call functions that plain SQLite lacks.
        triggers = dict(db.execute("SELECT name, sql FROM sqlite_schema WHERE type = 'trigger'"))
        db.executescript("".join(f'DROP TRIGGER "{trigger}";' for trigger in triggers))
        for rows in sqlite_rows(workload.edits(name).path):
            db.executemany(SQLITE_UPSERT, ((*row, GEOMETRY_HEADER + wkb) for *row, wkb in rows))
        db.executescript(";".join(triggers.values()))
    return str(copy)


def run(workload: Workload, scratch: Path) -> Figures:
    geodiff, base, changes = pygeodiff.GeoDiff(), str(workload.geopackage()), str(scratch / "diff")
    theirs, a = _edited_copy(workload, "a", scratch), workload.edits("a")
    took = seconds(geodiff.create_changeset, base, theirs, changes)
    expect("geodiff's differences", geodiff.changes_count(changes), a.inserted + a.updated)
    yield "diff_1pct", took
    ours, conflicts = _edited_copy(workload, "b", scratch), str(scratch / "conflicts.json")
    yield "reconcile_post", seconds(geodiff.rebase, base, theirs, ours, conflicts)
