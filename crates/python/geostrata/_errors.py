"""One exception for each kind of error, and the warning for notices."""

import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import FrameType

from geostrata._records import Outcome, Record, parsed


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
    """The row has changed since it was read."""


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


def error(details: Record, **more: object) -> Error:
    made = _KINDS.get(details.kind, Error)(details.message)
    known = {name: value for name, value in details.items() if name not in ("kind", "message")}
    vars(made).update(known, **more)
    return made


def parse(text: str) -> Error:
    """The native half raises its errors through this."""
    return error(parsed(text))


def warn(notices: Iterable[str]) -> None:
    """Warns from the line that called into the package."""
    frame: FrameType | None = sys._getframe()
    level, here = 1, Path(__file__).parent
    while frame and Path(frame.f_code.co_filename).parent == here:
        frame, level = frame.f_back, level + 1
    for notice in notices:
        warnings.warn(notice, Notice, stacklevel=level)


def outcome(text: str, hint: str = "") -> Outcome:
    """What a write did. If conflicts stopped it, `hint` says how to go on."""
    done = Outcome(parsed(text))
    if done.conflicts:
        first, count = done.conflict_details[0], done.conflicts
        place = f"{first.table} {first.key}" if first.key else first.table
        what = "a conflict" if count == 1 else f"{count} conflicts, the first"
        stopped = ConflictError(f"stopped by {what} in {place}: {first.detail}")
        vars(stopped).update(hint=hint, report=done, conflicts=done.conflict_details)
        raise stopped
    warn(done.get("notices", ()))
    return done
