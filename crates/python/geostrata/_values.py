"""Python's values as the few types that the native half takes, and back."""

import datetime as dt
import json
import numbers
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import Any, Literal, Protocol, TypeAlias
from uuid import UUID


class ArrowStream(Protocol):
    """A pyarrow table or reader, a (Geo)pandas or Polars frame, a DuckDB relation, and others."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class HasAuthority(Protocol):
    """Such as a `pyproj.CRS`."""

    def to_string(self) -> str: ...


File: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Iterable[str]
Moment: TypeAlias = str | dt.date
Reference: TypeAlias = str | int | dt.date
Crs: TypeAlias = str | int | HasAuthority
Bbox: TypeAlias = Iterable[float]
Side: TypeAlias = Literal["edit", "target"]
By: TypeAlias = Literal["attribute", "object"]
DateOrder: TypeAlias = Literal["dmy", "mdy"]
Formulas: TypeAlias = Literal["keep", "text"]
Copy: TypeAlias = Literal["same", "other"]
Role: TypeAlias = Literal["reader", "editor", "admin"]
Visibility: TypeAlias = Literal["public", "protected", "private"]


def cell(value: Any) -> bool | int | float | str | bytes | None:
    """Whatever has no type of its own here is text, as in CSV. The column's type reads it."""
    pandas, numpy = sys.modules.get("pandas"), sys.modules.get("numpy")
    if value is None or (pandas and (value is pandas.NA or value is pandas.NaT)):
        return None
    if numpy and isinstance(value, numpy.datetime64):
        return None if numpy.isnat(value) else str(value)
    if numpy and isinstance(value, numpy.bool_):
        return bool(value)
    match value:
        case bool() | float() | str() | bytes():
            return value
        case numbers.Integral():
            return int(value) if -(2**63) <= int(value) < 2**63 else str(value)
        case numbers.Real():
            return float(value)
        case Decimal():
            return format(value, "f")
        case dt.date() | dt.time():
            return value.isoformat()
        case UUID():
            return str(value)
        case bytearray() | memoryview():
            return bytes(value)
        case dict() | list():
            return json.dumps(value, ensure_ascii=False, allow_nan=False)
    if isinstance(wkb := getattr(value, "wkb", None), bytes):
        return wkb
    raise TypeError(f"a cell cannot hold a value of type {type(value).__name__}")


def key(value: object) -> list[object]:
    """A key of several columns is a tuple."""
    return [cell(part) for part in (value if isinstance(value, tuple | list) else [value])]


def _from_pandas(frame: Any) -> Any:
    import pyarrow

    # An index without a name is only the rows' places in some earlier frame.
    named = [name for name in frame.index.names if name is not None]
    frame = frame.reset_index(named) if named else frame
    shapes = [name for name, dtype in frame.dtypes.items() if str(dtype) == "geometry"]
    if not shapes:
        return pyarrow.Table.from_pandas(frame, preserve_index=False)
    import geopandas

    # A table's first geometry is the one that extents apply to.
    active = getattr(frame, "active_geometry_name", None)
    if active in shapes[1:]:
        order = [name for name in frame.columns if name != active]
        order.insert(order.index(shapes[0]), active)
        frame = frame[order]
    return geopandas.GeoDataFrame(frame).to_arrow(index=False)


def stream(data: Any) -> ArrowStream:
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(data, pandas.DataFrame):
        data = _from_pandas(data)
    elif polars and isinstance(data, polars.DataFrame) and "Null" in str(data.dtypes):
        # Polars gives a column of nothing a buffer, which only pyarrow overlooks.
        data = data.to_arrow()
    if not hasattr(data, "__arrow_c_stream__"):
        kind = type(data).__name__
        raise TypeError(f"expected a data frame or an object with __arrow_c_stream__, not {kind}")
    arrow: ArrowStream = data
    return arrow


def several(name: str, values: Iterable[object]) -> Iterable[object]:
    if isinstance(values, str | bytes | Mapping):
        raise TypeError(f"{name} must be a list, not {type(values).__name__}")
    return values


def keys(given: Iterable[object] | None) -> list[list[object]] | None:
    return None if given is None else [key(each) for each in several("keys", given)]


def tables(given: Mapping[str, ArrowStream] | None) -> list[tuple[str, ArrowStream]]:
    return [(name, stream(data)) for name, data in (given or {}).items()]


def names(given: Names | None) -> list[str] | None:
    if given is None:
        return None
    listed = [given] if isinstance(given, str) else list(given)
    for name in listed:
        if not isinstance(name, str):
            raise TypeError(f"a name is a str, not {type(name).__name__}")
    return listed


def moment(given: Moment) -> str:
    return given.isoformat() if isinstance(given, dt.date) else given


def reference(given: Reference) -> str:
    """A state's id stands for that state, and a moment for `default` as it was then."""
    if isinstance(given, dt.date):
        return f"default@{moment(given)}"
    if isinstance(given, numbers.Integral) and not isinstance(given, bool):
        # With the @, no version that is named like a number can be meant.
        return f"@{given}"
    if not isinstance(given, str):
        raise TypeError(f"a reference is a str, an int or a datetime, not {type(given).__name__}")
    return given


def crs(given: Crs | None) -> str | None:
    if isinstance(given, numbers.Integral):
        return f"EPSG:{given}"
    if given is None or isinstance(given, str):
        return given
    if isinstance(given, int) or not hasattr(given, "to_string"):
        raise TypeError(f"a CRS is a str, an int or a pyproj.CRS, not {type(given).__name__}")
    return given.to_string()


def bbox(given: Bbox | None) -> str | None:
    return None if given is None else ",".join(repr(float(edge)) for edge in given)


_READERS: dict[str, Callable[[str], object]] = {
    "date": dt.date.fromisoformat,
    "decimal": Decimal,
    "instant": dt.datetime.fromisoformat,
    "time": dt.time.fromisoformat,
    "timestamp": dt.datetime.fromisoformat,
}


def reader(type_name: str) -> Callable[[str], object] | None:
    """What reads the text that cells of a type come as, if they do."""
    return _READERS.get(type_name.partition("(")[0])
