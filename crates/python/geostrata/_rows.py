"""Rows on their way out."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from geostrata import _native
from geostrata._records import Counts, Record, parsed
from geostrata._requests import as_json, members
from geostrata._signatures import checked
from geostrata._values import File, Formulas, reader

if TYPE_CHECKING:
    import geopandas
    import pandas
    import polars
    import pyarrow


class Rows:
    """Rows that never change, and can be read any number of times.

    It is an Arrow stream, so `pyarrow.table`, `polars.DataFrame`, `GeoDataFrame.from_arrow` and
    DuckDB take it as it is. Geometry is GeoArrow's WKB, with its CRS. Iterating gives a `Record`
    for each row.
    """

    def __init__(self, native: _native.Rows) -> None:
        self._native = native

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._native.stream()

    def __arrow_c_schema__(self) -> object:
        return self._native.__arrow_c_schema__()

    @property
    def state(self) -> int | None:
        """The state that a table or a query was read at. Differences have none."""
        return self._native.state()

    @property
    def columns(self) -> list[Record]:
        """The `name`, `type` and `crs` of each column."""
        return list(parsed(self._native.columns()))

    def __len__(self) -> int:
        return self._native.count()

    def __iter__(self) -> Iterator[Record]:
        columns = self.columns
        names = [column.name for column in columns]
        readers = [(at, read) for at, it in enumerate(columns) if (read := reader(it.type))]
        start: int | None = 0
        while start is not None:
            rows, start = self._native.cells(start)
            for row in rows:
                for at, read in readers:
                    row[at] = None if row[at] is None else read(row[at])
                yield Record(zip(names, row, strict=True))

    def __repr__(self) -> str:
        return f"<Rows: {', '.join(f'{it.name} {it.type}' for it in self.columns)}>"

    def first(self) -> Record | None:
        """The first row, if there is one."""
        return next(iter(self), None)

    def to_list(self, limit: int | None = None) -> list[Record]:
        """The rows as Python's own values. Geometry is WKB, and JSON is text."""
        return list(islice(self, limit))

    def to_arrow(self) -> "pyarrow.Table":
        """The rows as a pyarrow table, which shares their buffers."""
        import pyarrow

        return pyarrow.table(Rows(self._native.collect()))

    def to_pandas(self) -> "pandas.DataFrame":
        """The rows as a pandas frame. Integers stay integers where some are null."""
        return self.to_arrow().to_pandas(types_mapper=_nullable_types().get)

    def to_geopandas(self, geometry: str | None = None) -> "geopandas.GeoDataFrame":
        """Like `to_pandas`, with shapes. The active geometry is the first unless one is named."""
        import geopandas

        settings = {"types_mapper": _nullable_types().get}
        return geopandas.GeoDataFrame.from_arrow(self.to_arrow(), geometry, settings)

    def to_polars(self) -> "polars.DataFrame":
        """The rows as a Polars frame."""
        import polars

        return polars.DataFrame(Rows(self._native.collect()))

    @checked
    def export(
        self,
        out: File,
        *,
        xy: tuple[str, str] | None = None,
        overwrite: bool = False,
        formulas: Formulas | None = None,
        accept_loss: bool = False,
    ) -> Record:
        """Writes the rows to a file, whose extension gives the format."""
        return Record(parsed(self._native.export(out, as_json(members(locals(), out=None)))))


def _nullable_types() -> dict[Any, Any]:
    """By itself pandas holds integers with nulls as floats, which rounds the large ones."""
    import pandas
    import pyarrow

    return {
        pyarrow.bool_(): pandas.BooleanDtype(),
        pyarrow.int16(): pandas.Int16Dtype(),
        pyarrow.int32(): pandas.Int32Dtype(),
        pyarrow.int64(): pandas.Int64Dtype(),
    }


class Diff(Counts):
    """The differences between the states `diff["from"]` and `diff["to"]`."""

    tables: list[Record]
    """The counts and `schema_changes` of each table that differs."""
    _database: _native.Database
    _request: dict[str, object]

    @checked
    def rows(self, table: str | None = None, *, before: bool = False) -> Rows:
        """A table's changed rows, marked INSERT, UPDATE or DELETE in `fme_db_operation`.

        Deleted rows have their last values. `before` adds the old values of updated rows, in
        columns named `before_` and the column. The table need not be named if it is the only one.
        """
        request = self._request | members({"table": table, "before": before})
        return Rows(self._database.fetch(as_json({"differences": request}), []))
