"""An open database. Keywords have the names and meanings of the command line's options."""

from geostrata import _native
from geostrata._admin import Admin
from geostrata._attachments import Attachments
from geostrata._exchange import Exchange
from geostrata._files import Files
from geostrata._history import History
from geostrata._model import Model
from geostrata._rules import Rules
from geostrata._signatures import checked
from geostrata._tables import Tables
from geostrata._values import File
from geostrata._versions import Versions


@checked
def open(
    address: File | None = None,
    *,
    key: str | None = None,
    secret: str | None = None,
    author: str | None = None,
    lock_timeout: float | None = None,
    idle_timeout: float | None = None,
) -> "Database":
    """Opens the database in a folder, at a `postgresql://` URL, or behind an `https://` server.

    Without an address it is `$STRATA_DB`, else the nearest `.strata` folder upwards. `author` is
    recorded on states, in place of `$STRATA_AUTHOR` or the login name.

    A write waits `lock_timeout` seconds for another writer: by default `$STRATA_LOCK_TIMEOUT`, else
    600. A transaction that is idle for `idle_timeout` seconds lets other writers go ahead: by
    default `$STRATA_IDLE_TIMEOUT`, else 60.

    A server is used as the account with this `key` and `secret`: by default `$STRATA_KEY` and
    `$STRATA_SECRET`, else what `strata login` stored. It names the author and sets the timeouts.
    """
    return Database(_native.Database(locals() | {"create": False, "segments": None}))


@checked
def create(
    address: File,
    *,
    segments: str | None = None,
    author: str | None = None,
    lock_timeout: float | None = None,
    idle_timeout: float | None = None,
) -> "Database":
    """Creates a database. A PostgreSQL catalog needs `segments`: a bucket or a shared folder."""
    return Database(_native.Database(locals() | {"create": True, "key": None, "secret": None}))


class Database(Tables, Model, Rules, Attachments, Files, Versions, History, Exchange, Admin):
    """A database, from `open` or `create`. Any number of threads and processes may share one.

    A reference (`at`) is a version's name, or `NAME@X` for a state id, a marker or a moment. An
    int is a state's id, and a date or a datetime with a zone is `default` at that moment. A
    key of several columns is a tuple.

    A method with `dry_run` then writes nothing, and reports what it would do and a token, `seen`.
    With that as `expect` it does exactly the same, or raises `StaleError`.
    """

    def __repr__(self) -> str:
        return f"<Database at {self.address}>"
