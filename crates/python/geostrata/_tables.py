"""Reading and changing tables, and their definitions."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from geostrata import _values
from geostrata._connection import Connection
from geostrata._errors import outcome, raise_held
from geostrata._records import Outcome, Record, Table, parsed
from geostrata._requests import as_json, key_text, members, query
from geostrata._rows import Rows
from geostrata._signatures import checked_methods
from geostrata._transaction import Transaction
from geostrata._values import ArrowStream, Bbox, Crs, Moment, Names, Reference


def _typed(columns: Mapping[str, str]) -> list[object]:
    return [{"name": name, "type": type} for name, type in columns.items()]


def _text(value: object) -> str | None:
    """A cell as CSV shows it."""
    return None if value is None else key_text(value)


def _groups(groups: Iterable[Names]) -> list[object]:
    return [_values.names(each) for each in ([groups] if isinstance(groups, str) else groups)]


def _systems(given: Crs | Mapping[str, Crs]) -> list[object]:
    if isinstance(given, Mapping):
        return [f"{column}:{_values.crs(crs)}" for column, crs in given.items()]
    return [_values.crs(given)]


def _pairs(given: Mapping[str, object]) -> list[object]:
    return list(given.items())


def _cases(given: Mapping[tuple[str, str], Mapping[object, object]]) -> list[object]:
    return [
        {"column": column, "on": on, "value": _text(value), "then": _text(then)}
        for (column, on), cases in given.items()
        for value, then in cases.items()
    ]


_DEFINITION: dict[str, Callable[[Any], object]] = {
    "add_column": _typed,
    "widen_column": _typed,
    "rename_column": _pairs,
    "set_crs": _systems,
    "references": lambda tables: [
        {"columns": _values.names(columns), "table": table} for columns, table in tables.items()
    ],
    "valid_values": lambda lists: [
        {"column": column, "values": [_text(each) for each in _values.several(column, values)]}
        for column, values in lists.items()
    ],
    "range": lambda bounds: [
        {"column": column, "min": _text(low), "max": _text(high)}
        for column, (low, high) in bounds.items()
    ],
    **dict.fromkeys(["domain_when", "default_when"], _cases),
    **dict.fromkeys(["unique", "index", "drop_unique", "drop_index", "drop_references"], _groups),
    **dict.fromkeys(["length", "domain", "shape", "check", "default"], _pairs),
    **dict.fromkeys(["computed", "tracks", "alias", "description"], _pairs),
    **dict.fromkeys(["drop_column", "not_null", "valid_shape", "drop_not_null"], _values.names),
    **dict.fromkeys(["drop_valid_values", "drop_range", "drop_length"], _values.names),
    **dict.fromkeys(["drop_domain", "drop_cases", "drop_shape", "drop_valid_shape"], _values.names),
    **dict.fromkeys(["drop_check", "drop_default", "drop_computed", "drop_tracks"], _values.names),
}


def _definition(given: Mapping[str, object]) -> dict[str, object]:
    return {
        name: _DEFINITION[name](value) if name in _DEFINITION else value
        for name, value in given.items()
        if value is not None
    }


@checked_methods
class Tables(Connection):
    def tables(self, *, at: Reference = "default") -> list[Table]:
        """Every table's definition and number of rows."""
        return [Table(each) for each in self._run("listTables", members(locals())).tables]

    def table(self, table: str, *, at: Reference = "default") -> Table:
        """The definition and number of rows of one table, or of a saved view with its `query`."""
        return Table(self._run("getTable", members(locals())))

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
        return Rows(self._native.fetch(as_json({"table": members(locals())}), []))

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
        request = as_json({"query": query(locals())})
        return Rows(self._native.fetch(request, _values.tables(tables)))

    def execute(
        self,
        sql: str,
        params: Iterable[object] | None = None,
        *,
        version: str = "default",
        message: str | None = None,
        tables: Mapping[str, ArrowStream] | None = None,
        dry_run: bool = False,
        expect: str | None = None,
    ) -> Outcome:
        """Runs statements that write, as one state unless BEGIN and COMMIT group them."""
        request = query(locals()) | {"message": message or None, "limit": 0}
        self._require_free(version)
        done = parsed(self._native.execute(as_json(request), _values.tables(tables)))
        commits = [reply for reply in done.pop("replies") if reply.pop("reply") == "committed"]
        raise_held(done, done.pop("error", None))
        if not commits:
            name = self._run("getVersion", {"name": version}).version.name
            return outcome(Record(done, conflicts=0, version=name, tables=[]))
        states = [each.state for each in commits if "state" in each]
        done.update({"state": states[-1]} if states else {})
        changed = [table for each in commits for table in each.tables]
        return outcome(Record(commits[-1], **done, tables=changed))

    def edit(
        self, version: str = "default", message: str = "Edit", *, moment: Moment | None = None
    ) -> Transaction:
        """Starts changing a version, once no one else is. `moment` dates the state in the past.

        A server has no transactions.
        """
        self._require_free(version)
        native = self._native.edit(version, None if moment is None else _values.moment(moment))
        return Transaction(native, self.address, message)

    def create_table(
        self,
        table: str,
        columns: Mapping[str, str],
        *,
        key: Names | None = None,
        crs: Crs | None = None,
        version: str = "default",
        message: str | None = None,
        **constraints: object,
    ) -> Outcome:
        """Creates an empty table from names and types. Without a key it gets a surrogate, `fid`.

        `constraints` are those that `alter_table` adds.
        """
        request = members(locals(), columns=None, constraints=None) | _definition(constraints)
        return outcome(self._write("createTable", request | {"columns": _typed(columns)}))

    def alter_table(
        self,
        table: str,
        *,
        rename: str | None = None,
        add_column: Mapping[str, str] | None = None,
        drop_column: Names | None = None,
        rename_column: Mapping[str, str] | None = None,
        widen_column: Mapping[str, str] | None = None,
        key: Names | None = None,
        set_crs: Crs | Mapping[str, Crs] | None = None,
        ignore: Names | None = None,
        not_null: Names | None = None,
        unique: Iterable[Names] | None = None,
        index: Iterable[Names] | None = None,
        references: Mapping[str | tuple[str, ...], str] | None = None,
        cascade: bool = False,
        valid_values: Mapping[str, Iterable[object]] | None = None,
        range: Mapping[str, tuple[object, object]] | None = None,
        length: Mapping[str, int] | None = None,
        domain: Mapping[str, str] | None = None,
        subtype: str | None = None,
        shape: Mapping[str, str] | None = None,
        valid_shape: Names | None = None,
        check: Mapping[str, str] | None = None,
        default: Mapping[str, str] | None = None,
        computed: Mapping[str, str] | None = None,
        tracks: Mapping[str, str] | None = None,
        alias: Mapping[str, str] | None = None,
        description: Mapping[str, str] | None = None,
        domain_when: Mapping[tuple[str, str], Mapping[Any, str]] | None = None,
        default_when: Mapping[tuple[str, str], Mapping[Any, object]] | None = None,
        drop_not_null: Names | None = None,
        drop_unique: Iterable[Names] | None = None,
        drop_index: Iterable[Names] | None = None,
        drop_references: Iterable[Names] | None = None,
        drop_valid_values: Names | None = None,
        drop_range: Names | None = None,
        drop_length: Names | None = None,
        drop_domain: Names | None = None,
        drop_subtype: str | None = None,
        drop_cases: Names | None = None,
        drop_shape: Names | None = None,
        drop_valid_shape: Names | None = None,
        drop_check: Names | None = None,
        drop_default: Names | None = None,
        drop_computed: Names | None = None,
        drop_tracks: Names | None = None,
        version: str = "default",
        message: str | None = None,
        dry_run: bool = False,
        expect: str | None = None,
    ) -> Outcome:
        """Changes a table's definition, as one state.

        Each mapping goes from a column to what it is given, and that of `check` from a name to a
        condition. Checks, defaults and computed columns are SQL. Each item of `unique` and `index`
        is a column, or a tuple of columns. `domain_when={("size", "kind"): {"main": "main_sizes"}}`
        gives `size` that domain in the rows whose `kind` is `main`, and `default_when` a default
        likewise.
        """
        return outcome(self._write("alterTable", _definition(members(locals()))))

    def drop_table(
        self,
        table: str,
        *,
        version: str = "default",
        message: str | None = None,
        dry_run: bool = False,
        expect: str | None = None,
    ) -> Outcome:
        """Drops a table. Earlier states keep it."""
        return outcome(self._write("dropTable", members(locals())))
