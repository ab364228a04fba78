"""A versioned database for geographic and tabular data.

    db = geostrata.open("network")
    db.create_version("repairs")
    with db.edit("repairs", "Replace a pole") as tx:
        tx.update("poles", "P1", {"height": 12})
    db.post("repairs")
    before = db.read("poles", at="default@1").to_geopandas()

Every call releases the GIL and answers Ctrl-C. A write is committed whole or not at all.
"""

from geostrata._database import Database, create, open
from geostrata._errors import (
    BusyError,
    ConflictError,
    ConstraintError,
    DamagedError,
    DuplicateKeyError,
    Error,
    ForbiddenError,
    InvalidError,
    IoError,
    NotFoundError,
    Notice,
    PrunedError,
    RefusedError,
    StaleError,
    UnavailableError,
)
from geostrata._native import VERSION
from geostrata._publications import extract, extract_to, moments
from geostrata._records import (
    Conflict,
    Conflicts,
    Counts,
    Loaded,
    Marker,
    Outcome,
    Record,
    State,
    Table,
    Version,
)
from geostrata._rows import Diff, Rows
from geostrata._transaction import Transaction

__version__ = VERSION
__all__ = [
    "BusyError",
    "Conflict",
    "ConflictError",
    "Conflicts",
    "ConstraintError",
    "Counts",
    "DamagedError",
    "Database",
    "Diff",
    "DuplicateKeyError",
    "Error",
    "ForbiddenError",
    "InvalidError",
    "IoError",
    "Loaded",
    "Marker",
    "NotFoundError",
    "Notice",
    "Outcome",
    "PrunedError",
    "Record",
    "RefusedError",
    "Rows",
    "StaleError",
    "State",
    "Table",
    "Transaction",
    "UnavailableError",
    "Version",
    "create",
    "extract",
    "extract_to",
    "moments",
    "open",
]
