"""Changes to one version that become one state."""

import threading
from collections.abc import Iterable, Mapping
from types import TracebackType
from typing import Any, Literal, Self
from weakref import WeakSet

from geostrata import _native, _values
from geostrata._errors import outcome, warn
from geostrata._records import Counts, Outcome, Record, parsed
from geostrata._requests import as_json, members, query, tables_of_keys
from geostrata._rows import Rows
from geostrata._signatures import checked_methods
from geostrata._values import ArrowStream, Bbox, By, Crs, Names, Reference, Side, cell

UNDO_HINT = 'favor="edit" undoes these too, and favor="target" keeps the later work'


class _Open(threading.local):
    """The transactions that a thread has begun and not ended."""

    def __init__(self) -> None:
        self.transactions: WeakSet[Transaction] = WeakSet()


_open = _Open()


def being_edited(address: str) -> set[str]:
    """The versions of a database that this thread has a transaction on."""
    return {it.version for it in _open.transactions if it._address == address and it._is_open}


def _cells(values: Mapping[str, object]) -> tuple[list[str], list[object]]:
    return list(values), [cell(value) for value in values.values()]


@checked_methods
class Transaction:
    """Changes to one version, from `Database.edit`. Other writers of it wait until it ends.

    A `with` block commits it, or rolls it back on an exception. Constraints are checked at the
    commit, so the order of changes is free. A step that is refused changes nothing, and the
    transaction can go on. One that is interrupted ends it.

    After `idle_timeout` without a step, other writers go ahead. If one of them changes the version,
    every further step and the commit raise `BusyError`.
    """

    outcome: Outcome | None = None
    """What the commit did, once there has been one."""

    def __init__(self, native: _native.Transaction, address: str, message: str) -> None:
        self._native, self._address, self._is_open = native, address, True
        self.version = native.version()
        self.message = message
        _open.transactions.add(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if kind is not None:
            self.rollback()
        elif self._is_open:
            self.commit()

    def __repr__(self) -> str:
        return f"<Transaction on {self.version}, {'open' if self._is_open else 'ended'}>"

    def commit(self, *, dry_run: bool = False) -> Outcome:
        """Ends it with one durable state. `dry_run` checks and counts, and writes nothing."""
        try:
            self.outcome = outcome(parsed(self._native.commit(self.message, dry_run)))
        finally:
            self.rollback()
        return self.outcome

    def rollback(self) -> None:
        """Ends it, and drops its changes."""
        self._is_open = False
        self._native.rollback()

    def read(
        self,
        table: str,
        *,
        columns: Names | None = None,
        bbox: Bbox | None = None,
        where: str | None = None,
        keys: Iterable[object] | None = None,
        crs: Crs | None = None,
        with_batch: bool = False,
        accept_loss: bool = False,
    ) -> Rows:
        """Like `Database.read`, with the changes so far."""
        return Rows(self._native.read(as_json(members(locals()))))

    def get(self, table: str, key: object) -> Record | None:
        """Like `Database.get`, with the changes so far."""
        return self.read(table, keys=[key]).first()

    def sql(
        self,
        sql: str,
        params: Iterable[object] | None = None,
        *,
        tables: Mapping[str, ArrowStream] | None = None,
    ) -> Rows:
        """Like `Database.sql`, with the changes so far."""
        return Rows(self._native.sql(as_json(query(locals())), _values.tables(tables)))

    def execute(
        self,
        sql: str,
        params: Iterable[object] | None = None,
        *,
        tables: Mapping[str, ArrowStream] | None = None,
    ) -> Counts:
        """Runs INSERT, UPDATE and DELETE. Returns how many rows the last statement was about."""
        request = as_json(query(locals()))
        return Counts(parsed(self._native.execute(request, _values.tables(tables))))

    def write(
        self,
        table: str,
        data: ArrowStream,
        *,
        expect: Literal["any", "new", "existing"] = "any",
        accept_loss: bool = False,
    ) -> None:
        """Inserts and updates rows by their keys. Columns that `data` lacks are left alone.

        `expect` makes it an error for a key to exist already, or not to.
        """
        self._bulk(expect or "any", table, data, None, accept_loss)

    def replace(
        self, table: str, data: ArrowStream, *, bbox: Bbox | None = None, accept_loss: bool = False
    ) -> None:
        """Like `write`, and deletes the rows that `data` lacks: all, or those that touch `bbox`."""
        self._bulk("replace", table, data, bbox, accept_loss)

    def delete_rows(self, table: str, data: ArrowStream) -> None:
        """Deletes the rows whose keys are in `data`. Keys that have no row are passed over."""
        self._bulk("delete", table, data, None, False)

    def _bulk(self, how: str, table: str, data: object, bbox: Bbox | None, lossy: bool) -> None:
        warn(self._native.bulk(how, table, _values.stream(data), _values.bbox(bbox), bool(lossy)))

    def insert(self, table: str, values: Mapping[str, object]) -> Any:
        """Adds a row and returns its key. Columns left out are null; a surrogate key is drawn."""
        key = self._native.insert(table, *_cells(values))
        return key[0] if len(key) == 1 else tuple(key)

    def update(self, table: str, key: object, values: Mapping[str, object]) -> None:
        """Changes some cells of a row. If they change its key, references to it follow."""
        self._native.update(table, _values.key(key), *_cells(values))

    def delete(self, table: str, key: object) -> None:
        """Deletes a row."""
        self._native.delete(table, _values.key(key))

    def create_table(
        self,
        table: str,
        columns: Mapping[str, str],
        *,
        key: Names | None = None,
        crs: Crs | None = None,
    ) -> None:
        """Creates an empty table from names and types. Without a key it gets a surrogate, `fid`."""
        self._native.create_table(
            table, list(columns.items()), _values.names(key), _values.crs(crs)
        )

    def rename_table(self, table: str, name: str) -> None:
        """Gives a table another name."""
        self._native.alter_table("rename", table, name)

    def drop_table(self, table: str) -> None:
        """Drops a table. Earlier states keep it."""
        self._native.drop_table(table)

    def add_column(self, table: str, name: str, type: str, *, crs: Crs | None = None) -> None:
        """Adds a column, which is null in every row."""
        self._native.alter_table("add_column", table, name, type, _values.crs(crs))

    def rename_column(self, table: str, name: str, to: str) -> None:
        """Gives a column another name."""
        self._native.alter_table("rename_column", table, name, to)

    def drop_column(self, table: str, name: str) -> None:
        """Drops a column and its constraints. Earlier states keep its values."""
        self._native.alter_table("drop_column", table, name)

    def revert(self, state: int, *, by: By = "attribute", favor: Side | None = None) -> None:
        """Takes one state's changes back out, keeping what has been done since."""
        outcome(parsed(self._native.revert(state, as_json({"by": by, "favor": favor}))), UNDO_HINT)

    def restore(
        self, at: Reference, *, table: Names | None = None, keys: Iterable[object] | None = None
    ) -> None:
        """Makes everything, some tables, or some rows of one table as they were at a reference."""
        self._native.restore(_values.reference(at), tables_of_keys(table, keys), _values.keys(keys))
