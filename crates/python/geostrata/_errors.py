"""One exception for each kind of error, and the warning for notices."""

import json
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import FrameType
from typing import TypeVar

from geostrata import _native
from geostrata._records import Outcome, Record, parsed

R = TypeVar("R", bound=Record)


class Error(Exception):
    """A call failed or was refused, and changed nothing. What is not known is None."""

    hint: str | None = None
    """What to do next."""
    file: str | None = None
    table: str | None = None
    row: int | None = None
    """The row or feature of the input, counted from 1."""
    line: int | None = None
    key: str | None = None
    """The row's key, as one CSV record."""
    column: str | None = None
    report: Record | None = None
    """What a load, a check or a merge had found when it stopped."""

    def __str__(self) -> str:
        return super().__str__() + (f"\nhint: {self.hint}" if self.hint else "")


class InvalidError(Error, ValueError):
    """The input is wrong."""


class NotFoundError(Error, LookupError):
    """A database, file, table, column, version or row does not exist."""


class ConstraintError(Error):
    """The write would break a constraint."""


class DuplicateKeyError(ConstraintError):
    """Two rows have one key."""


class RefusedError(Error):
    """The call is understood, but would lose something unless it is confirmed."""


class ConflictError(Error):
    """Open conflicts stopped a merge."""

    conflicts: list[Record]
    """The `kind`, `table`, `key`, `columns` and `detail` of each."""


class ForbiddenError(Error):
    """The caller may not do this."""


class StaleError(Error):
    """What was read, or what a dry run showed, has changed since."""


class BusyError(Error):
    """Another writer is in the way."""


class PrunedError(Error):
    """The history that was asked for has been pruned."""


class DamagedError(Error):
    """Stored data is damaged."""


class UnavailableError(Error):
    """A server that holds the database cannot be reached."""


class IoError(Error):
    """The operating system refused."""


class Notice(UserWarning):
    """Something to know about a call that succeeded, such as a column that it added."""


_KINDS: dict[str, type[Error]] = {
    "invalid": InvalidError,
    "not-found": NotFoundError,
    "duplicate-key": DuplicateKeyError,
    "constraint": ConstraintError,
    "refused": RefusedError,
    "forbidden": ForbiddenError,
    "stale": StaleError,
    "busy": BusyError,
    "pruned": PrunedError,
    "damaged": DamagedError,
    "unavailable": UnavailableError,
    "io": IoError,
}


_UNKNOWN = dict.fromkeys(["hint", "file", "table", "row", "line", "key", "column"])


def parse(text: str) -> Error:
    """The native half raises its errors through this."""
    details = parsed(text)
    made = _KINDS.get(details.pop("kind"), Error)(details.pop("message"))
    if "others" in details:
        details["others"] = [Record(_UNKNOWN | other) for other in details.others]
    vars(made).update(details)
    return made


def raise_held(report: Record, failure: Record | None) -> None:
    """Raises the error that a report holds, if there is one."""
    try:
        if failure:
            _native.raise_failure(json.dumps(failure))
    except Error as error:
        error.report = report
        raise


def warn(notices: Iterable[str]) -> None:
    """Warns from the line that called into the package."""
    frame: FrameType | None = sys._getframe()
    level, here = 1, Path(__file__).parent
    while frame and Path(frame.f_code.co_filename).parent == here:
        frame, level = frame.f_back, level + 1
    for notice in notices:
        warnings.warn(notice, Notice, stacklevel=level)


def noted(report: R) -> R:
    """Warns of a report's notices, which it lists even if there are none."""
    warn(report.setdefault("notices", []))
    return report


def stop_at(report: Record, conflicts: list[Record], hint: str) -> None:
    """Raises if there are conflicts. `hint` says how to go on."""
    if conflicts:
        first, count = conflicts[0], report.conflicts
        place = f"{first.table} {first.key}" if first.key else first.table
        what = "a conflict" if count == 1 else f"{count} conflicts, the first"
        stopped = ConflictError(f"stopped by {what} in {place}: {first.detail}")
        vars(stopped).update(hint=hint, report=report, conflicts=conflicts)
        raise stopped


def outcome(report: Record, hint: str = "") -> Outcome:
    """What a write did, unless conflicts stopped it."""
    done = Outcome(report)
    stop_at(done, done.get("conflict_details", []), hint)
    return noted(done)
