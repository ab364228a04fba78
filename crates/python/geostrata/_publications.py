"""Reading a publication, which needs no database."""

from typing import Any

from geostrata import _native
from geostrata._errors import noted, warn
from geostrata._records import Counts, Record, parsed
from geostrata._requests import as_json, members
from geostrata._rows import Rows
from geostrata._signatures import checked
from geostrata._values import Bbox, Crs, File, Formulas, Moment, Names


def _request(arguments: dict[str, Any]) -> str:
    """Here `at` is a moment, not a reference."""
    given = arguments | {"moment": arguments["at"], "at": None}
    return as_json(members(given, moment="at", since="from"))


@checked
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
    rows, notices = _native.extract_rows(_request(locals()))
    warn(notices)
    return Rows(rows)


@checked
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
    formulas: Formulas | None = None,
    accept_loss: bool = False,
) -> Record:
    """Like `extract`, into a file. The rows need not fit in memory."""
    return noted(Record(parsed(_native.extract(_request(locals())))))


@checked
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
    found = parsed(_native.moments(_request(locals())))
    return [Counts(each) for each in found.moments]
