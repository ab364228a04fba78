"""Reading a publication, which needs no database."""

from typing import Any, Literal

from geostrata import _native
from geostrata._errors import warn
from geostrata._records import Counts, Record, parsed
from geostrata._rows import Rows
from geostrata._values import Bbox, Crs, File, Moment, Names, moment, options


def _options(arguments: dict[str, Any]) -> dict[str, object]:
    """Here `at` is a moment, not a reference."""
    return options(arguments | {"at": moment(arguments["at"])})


def extract(
    url: File,
    *,
    at: Moment | None = None,
    since: Moment | None = None,
    bbox: Bbox | None = None,
    columns: Names | None = None,
    crs: Crs | None = None,
    key: Names | None = None,
    anonymous: bool = False,
    accept_loss: bool = False,
) -> Rows:
    """The rows of a publication at a moment, or with `since` their differences from another.

    `url` is a folder, `s3://BUCKET/PATH` or a web address. `key` is for Esri archive files.
    """
    rows, notices = _native.extract_rows(**_options(locals()))
    warn(notices)
    return Rows(rows)


def extract_to(
    url: File,
    out: File,
    *,
    at: Moment | None = None,
    since: Moment | None = None,
    bbox: Bbox | None = None,
    columns: Names | None = None,
    crs: Crs | None = None,
    key: Names | None = None,
    anonymous: bool = False,
    xy: tuple[str, str] | None = None,
    overwrite: bool = False,
    formulas: Literal["keep", "text"] | None = None,
    accept_loss: bool = False,
) -> Record:
    """Like `extract`, into a file. The rows need not fit in memory."""
    done = Record(parsed(_native.extract(**_options(locals()))))
    warn(done.notices)
    return done


def moments(
    url: File,
    *,
    at: Moment | None = None,
    since: Moment | None = None,
    bbox: Bbox | None = None,
    key: Names | None = None,
    anonymous: bool = False,
) -> list[Counts]:
    """Each `moment` at which rows of a publication changed, oldest first."""
    found = parsed(_native.moments(**_options(locals())))
    return [Counts(each) for each in found]
