"""An open database. Keywords have the names and meanings of the command line's options."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from geostrata import _native, _values
from geostrata._errors import BusyError, DamagedError, error, outcome, warn
from geostrata._records import (
    Conflict,
    Loaded,
    Marker,
    Outcome,
    Record,
    State,
    Table,
    Version,
    parsed,
)
from geostrata._rows import Diff, Rows
from geostrata._transaction import Transaction, being_edited
from geostrata._values import (
    ArrowStream,
    Bbox,
    By,
    Crs,
    DateOrder,
    File,
    Moment,
    Names,
    Reference,
    Side,
    Visibility,
    options,
    reference,
)

_RESOLVE = "look at them with conflicts(), and decide them with resolve() or favor="


def open(
    address: File | None = None,
    *,
    author: str | None = None,
    lock_timeout: float | None = None,
    idle_timeout: float | None = None,
) -> "Database":
    """Opens the database in a folder, or at a `postgresql://` URL.

    Without an address it is `$STRATA_DB`, else the nearest `.strata` folder upwards. `author` is
    recorded on states, in place of `$STRATA_AUTHOR` or the login name.

    A write waits `lock_timeout` seconds for another writer: by default `$STRATA_LOCK_TIMEOUT`, else
    600. A transaction that is idle for `idle_timeout` seconds lets other writers go ahead: by
    default `$STRATA_IDLE_TIMEOUT`, else 60.
    """
    return Database(_native.Database(**options(locals())))


def create(
    address: File,
    *,
    segments: str | None = None,
    author: str | None = None,
    lock_timeout: float | None = None,
    idle_timeout: float | None = None,
) -> "Database":
    """Creates a database. A PostgreSQL catalog needs `segments`: a bucket or a shared folder."""
    return Database(_native.Database(create=True, **options(locals())))


class Database:
    """A database, from `open` or `create`. Any number of threads and processes may share one.

    A reference (`at`) is a version's name, or `NAME@X` for a state id, a marker or a moment. An
    int is a state's id, and a date or a datetime with a zone is `default` at that moment. A
    key of several columns is a tuple.
    """

    def __init__(self, native: _native.Database) -> None:
        self._native = native
        self.address = native.address()
        """Its folder, or its catalog's URL without the password."""

    def __repr__(self) -> str:
        return f"<Database at {self.address}>"

    def _run(self, verb: str, /, **given: object) -> Any:
        return parsed(self._native.run(verb, **given))

    def _require_free(self, name: str, *, with_parent: bool = False) -> None:
        """A write that waited for its own thread's transaction would wait in vain."""
        if edited := being_edited(self.address):
            version = self.version(name)
            for each in edited & {version.name, version.parent if with_parent else None}:
                busy = BusyError(f"this thread has a transaction open on {each}")
                busy.hint = "make the change in that transaction, or end it first"
                raise busy

    def tables(self, *, at: Reference = "default") -> list[Table]:
        """Every table's definition and number of rows."""
        return [Table(each) for each in self._run("tables", at=reference(at))]

    def table(self, table: str, *, at: Reference = "default") -> Table:
        """The definition and number of rows of one table, or of a saved view with its `query`."""
        return Table(self._run("tables", table=table, at=reference(at)))

    def read(
        self,
        table: str,
        *,
        at: Reference = "default",
        columns: Names | None = None,
        bbox: Bbox | None = None,
        where: str | None = None,
        keys: Iterable[object] | None = None,
        crs: Crs | None = None,
        with_batch: bool = False,
        accept_loss: bool = False,
    ) -> Rows:
        """A table's rows in key order. They are read as they are asked for, on every core.

        `bbox` is west, south, east and north in the table's CRS, and `where` is a condition in
        SQL. With `crs`, the rows are reprojected, and read into memory at once. So are
        those of a saved view, which come in its own order.
        """
        return Rows(self._native.read(**options(locals())))

    def get(self, table: str, key: object, *, at: Reference = "default") -> Record | None:
        """The row with this key, if there is one."""
        return self.read(table, at=at, keys=[key]).first()

    def sql(
        self,
        sql: str,
        params: Iterable[object] | None = None,
        *,
        at: Reference = "default",
        tables: Mapping[str, ArrowStream] | None = None,
    ) -> Rows:
        """Runs one query, and holds its rows in memory.

        `params` are the values of `$1`, `$2` and so on, or of each `?`. `tables` gives data frames
        names that the query can read them by.
        """
        return Rows(self._native.sql(**options(locals())))

    def execute(
        self,
        sql: str,
        params: Iterable[object] | None = None,
        *,
        version: str = "default",
        message: str | None = None,
        tables: Mapping[str, ArrowStream] | None = None,
    ) -> Outcome:
        """Runs INSERT, UPDATE and DELETE statements, as one state."""
        with self.edit(version, message or "Edit with SQL") as transaction:
            transaction.execute(sql, params, tables=tables)
            return transaction.commit()

    def edit(
        self, version: str = "default", message: str = "Edit", *, moment: Moment | None = None
    ) -> Transaction:
        """Starts changing a version, once no one else is. `moment` dates the state in the past."""
        self._require_free(version)
        return Transaction(self._native.edit(**options(locals())), self.address, message)

    def import_(
        self,
        source: File | ArrowStream,
        table: str | None = None,
        *,
        key: Names | None = None,
        version: str = "default",
        message: str | None = None,
        layer: str | None = None,
        ignore: Names | None = None,
        crs: Crs | None = None,
        xy: tuple[str, str] | None = None,
        date_order: DateOrder | None = None,
        encoding: str | None = None,
        header_row: int | None = None,
        range: str | None = None,
        footer: int | None = None,
        base: Reference | None = None,
        whole: bool = False,
        bbox: Bbox | None = None,
        where: str | None = None,
        copy: Literal["same", "other"] | None = None,
        dry_run: bool = False,
        expect: str | None = None,
        by: By = "attribute",
        favor: Side | None = None,
        moment: Moment | None = None,
        force: bool = False,
        no_constraints: bool = False,
        accept_loss: bool = False,
    ) -> Outcome:
        """Makes a table equal to a file or a data frame: creates it, or stores what differs.

        `base` is the reference that the data was read at. Changes made since then are kept.
        `bbox` and `where` name the part of the table that it stands for. A dry run gives `seen`,
        and with that as `expect` the import does exactly the same or fails.
        """
        given = options(locals(), without=["source"])
        if isinstance(source, str | os.PathLike):
            given["file"] = source
        elif table is None:
            raise TypeError("data that is not a file needs the name of a table")
        else:
            given["data"] = _values.stream(source)
        self._require_free(version)
        hint = 'favor="edit" keeps the side of the data, and favor="target" that of the database'
        return outcome(self._native.run("import", **given), hint)

    def apply(
        self,
        file: File,
        table: str | None = None,
        *,
        version: str = "default",
        message: str | None = None,
        crs: Crs | None = None,
        xy: tuple[str, str] | None = None,
        date_order: DateOrder | None = None,
        encoding: str | None = None,
        header_row: int | None = None,
        range: str | None = None,
        footer: int | None = None,
        accept_loss: bool = False,
    ) -> Outcome:
        """Applies a file of rows marked INSERT, UPDATE or DELETE in `fme_db_operation`."""
        self._require_free(version)
        return outcome(self._native.run("apply", **options(locals())))

    def load(
        self,
        *files: File,
        commit_type: str | None = None,
        table: str | None = None,
        format: str | None = None,
        facility: str | None = None,
        version: str = "default",
        message: str | None = None,
        submitter: str | None = None,
        key: Names | None = None,
        crs: Crs | None = None,
        xy: tuple[str, str] | None = None,
        date_order: DateOrder | None = None,
        encoding: str | None = None,
        header_row: int | None = None,
        range: str | None = None,
        footer: int | None = None,
        favor: Side | None = None,
        copy: Literal["same", "other"] | None = None,
        exact_keys: bool = False,
        dry_run: bool = False,
        errors: File | None = None,
        rejected: File | None = None,
        overwrite: bool = False,
        formulas: Literal["keep", "text"] | None = None,
        no_constraints: bool = False,
        accept_loss: bool = False,
    ) -> Loaded:
        """Checks a package or plain files, and commits their rows as one batch.

        If the checks fail, the exception's `report` lists what they found. `errors` and `rejected`
        name files to write those rows to.
        """
        self._require_free(version)
        done = Loaded(self._run("load", **options(locals())))
        if failure := done.pop("error"):
            raise error(failure, report=done)
        warn(done.notices)
        warn([f"{done.rejected} of the rows were rejected"] if done.rejected else [])
        return done

    def add_format(self, format: File, *, version: str = "default") -> Outcome:
        """Adds a package format, from a TOML file or by a built-in name, and creates its tables."""
        self._require_free(version)
        return outcome(self._native.run("add_format", format=format, version=version))

    def export(
        self,
        table: str,
        out: File,
        *,
        at: Reference = "default",
        columns: Names | None = None,
        bbox: Bbox | None = None,
        where: str | None = None,
        crs: Crs | None = None,
        with_batch: bool = False,
        xy: tuple[str, str] | None = None,
        overwrite: bool = False,
        formulas: Literal["keep", "text"] | None = None,
        accept_loss: bool = False,
    ) -> Record:
        """Writes a table or a saved view to a file, whose extension gives the format."""
        return Record(self._run("export", **options(locals())))

    def publish(
        self,
        table: str,
        url: File,
        *,
        version: str | None = None,
        columns: Names | None = None,
        since: Moment | None = None,
        roll_up: bool = False,
        dry_run: bool = False,
        accept_loss: bool = False,
    ) -> Record:
        """Writes the history that a folder or `s3://BUCKET/PATH` lacks, as GeoParquet."""
        done = Record(self._run("publish", **options(locals())))
        warn(done.notices)
        return done

    def versions(self) -> list[Version]:
        """Every version, each before its children, with its changes `ahead` and `behind`."""
        return [Version(each) for each in self._run("versions")]

    def version(self, name: str) -> Version:
        """One version."""
        return Version(self._run("version", name=name))

    def create_version(
        self,
        name: str,
        *,
        at: Reference = "default",
        description: str = "",
        visibility: Visibility = "public",
    ) -> Version:
        """Creates a version from a reference, whose version becomes its parent."""
        return Version(self._run("create_version", **options(locals())))

    def alter_version(
        self,
        name: str,
        *,
        rename: str | None = None,
        description: str | None = None,
        owner: str | None = None,
        visibility: Visibility | None = None,
    ) -> Version:
        """Changes a version's name, description, owner or visibility."""
        return Version(self._run("alter_version", **options(locals())))

    def delete_version(self, name: str, *, force: bool = False) -> list[str]:
        """Deletes a version, with `force` even if it has changes that it has not posted.

        Returns its children, which move up to its parent.
        """
        self._require_free(name)
        return list(self._run("delete_version", name=name, force=force))

    def markers(self) -> list[Marker]:
        """Every marker, oldest state first."""
        return [Marker(each) for each in self._run("markers")]

    def create_marker(self, name: str, *, at: Reference = "default") -> Marker:
        """Names a state, which also keeps it from being pruned."""
        return Marker(self._run("create_marker", name=name, at=reference(at)))

    def delete_marker(self, name: str) -> Marker:
        """Deletes a marker. Its state stays until it is pruned."""
        return Marker(self._run("delete_marker", name=name))

    def log(
        self, at: Reference = "default", *, table: str | None = None, limit: int | None = None
    ) -> list[State]:
        """The states that led to a reference, newest first."""
        return [
            State(each) for each in self._run("log", at=reference(at), table=table, limit=limit)
        ]

    def history(self, table: str, key: object, *, at: Reference = "default") -> list[State]:
        """The states that changed one row, newest first, with `operation`, `old` and `new`."""
        found = self._run("history", table=table, key=_values.key(key), at=reference(at))
        return [State(each) for each in found]

    def diff(
        self,
        old: Reference,
        new: Reference,
        *,
        table: str | None = None,
        where: str | None = None,
        common_ancestor: bool = False,
        out: File | None = None,
        before: bool = False,
        child_version: str | None = None,
        xy: tuple[str, str] | None = None,
        overwrite: bool = False,
        formulas: Literal["keep", "text"] | None = None,
        accept_loss: bool = False,
    ) -> Diff:
        """The exact differences between two references. `out` also writes them to a file.

        With `common_ancestor` they are only the changes that `new` has made itself.
        """
        text, native = self._native.diff(**options(locals()))
        diff = Diff(parsed(text))
        diff._native = native
        warn(diff.notices)
        return diff

    def reconcile(
        self, version: str, *, by: By = "attribute", favor: Side | None = None
    ) -> Outcome:
        """Brings the parent's changes into a version, or raises `ConflictError`."""
        self._require_free(version)
        return outcome(self._native.run("reconcile", **options(locals())), _RESOLVE)

    def conflicts(
        self,
        version: str,
        *,
        by: By | None = None,
        out: File | None = None,
        overwrite: bool = False,
        formulas: Literal["keep", "text"] | None = None,
        accept_loss: bool = False,
    ) -> list[Conflict]:
        """Where a version and its parent clash, open conflicts first. `out` also writes them."""
        found = self._run("conflicts", **options(locals()))
        return [Conflict(each) for each in found]

    def resolve(
        self,
        version: str,
        keep: Literal["edit", "target", "ancestor"],
        *,
        table: str | None = None,
        key: object = None,
        column: str | None = None,
        schema: bool = False,
        by: By | None = None,
    ) -> Record:
        """Decides conflicts, for the next reconcile or post. Reports `resolved` and `conflicts`.

        `schema` decides only the definition of `column`, or else of `table`, and no row.
        """
        given = options(locals(), without=["key"])
        self._require_free(version)
        return Record(self._run("resolve", key=None if key is None else _values.key(key), **given))

    def post(
        self,
        version: str,
        message: str | None = None,
        *,
        table: Names | None = None,
        keys: Iterable[object] | None = None,
        by: By = "attribute",
        favor: Side | None = None,
    ) -> Outcome:
        """Reconciles a version and writes its changes to its parent, or raises `ConflictError`.

        `table` chooses some tables, and `keys` some rows of one.
        """
        given = options(locals()) | {"table": _values.names(table)}
        self._require_free(version, with_parent=True)
        return outcome(self._native.run("post", **given), _RESOLVE)

    def compress(self, *, prune_before: Moment | None = None) -> Record:
        """Folds changes into base storage. `prune_before` also forgets older history for good."""
        return Record(self._run("compress", **options(locals())))

    def check(self) -> Record:
        """Verifies every checksum, invariant and constraint, or raises `DamagedError`."""
        done = Record(self._run("check"))
        if done.problems:
            damaged = DamagedError(f"the database is damaged: {done.problems[0]}")
            damaged.hint, damaged.report = "keep it as it is, and restore a backup", done
            raise damaged
        return done

    def backup(self, to: File, *, segments: str | None = None) -> Record:
        """Copies the database with all its history, while others carry on."""
        return Record(self._run("backup", to=to, segments=segments))
