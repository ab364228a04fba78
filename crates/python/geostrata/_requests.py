"""A method's arguments as the JSON of an operation's request."""

import base64
import json
import numbers
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from geostrata import _native, _values
from geostrata._errors import InvalidError
from geostrata._values import File, Names, cell, moment, names, reference


def _path(file: File) -> object:
    """A name that is not UTF-8 goes as its bytes."""
    text = os.fsdecode(file)
    try:
        text.encode()
    except UnicodeEncodeError:
        return {"Unix": list(os.fsencode(text))}
    return text


def _exact(value: object) -> object:
    """A cell. JSON has no bytes and no NaN, and its readers may round a float."""
    if isinstance(value, bytes):
        return {"bytes": base64.b64encode(value).decode()}
    return {"float": repr(float(value))} if isinstance(value, float) else value


def _moment(given: object) -> str:
    text = moment(given)  # type: ignore[arg-type]
    if not isinstance(text, str):
        raise TypeError(f"a moment is a str or a datetime, not {type(given).__name__}")
    return text


def _pair(given: Iterable[str]) -> list[str] | None:
    pair = names(tuple(given))
    if len(pair or ()) != 2:
        raise TypeError("argument 'xy': expected the names of two columns")
    return pair


_MEMBERS: dict[str, Callable[[Any], object]] = {
    "at": reference,
    "base": reference,
    "bbox": _values.bbox,
    "crs": _values.crs,
    "files": lambda files: [_path(file) for file in files],
    "keys": lambda keys: [[_exact(part) for part in key] for key in _values.keys(keys) or ()],
    "more": lambda files: [_path(file) for file in files],
    "new": reference,
    "old": reference,
    "params": lambda params: [_exact(cell(each)) for each in _values.several("params", params)],
    "url": os.fspath,
    "xy": _pair,
    **dict.fromkeys(["columns", "ignore", "key"], names),
    **dict.fromkeys(["moment", "prune_before", "since"], _moment),
    **dict.fromkeys(["errors", "file", "out", "rejected", "secret_file", "target", "to"], _path),
}


def members(arguments: Mapping[str, object], /, **renamed: str | None) -> dict[str, object]:
    """A function's arguments, from its `locals()`, as the members of a request.

    `renamed` gives the members that have other names than their arguments, and None for the
    arguments that are no members.
    """
    return {
        member: _MEMBERS[name](value) if name in _MEMBERS else value
        for name, value in arguments.items()
        if value is not None and name != "self" and (member := renamed.get(name, name))
    }


def _plain(value: Any) -> object:
    """NumPy's scalars."""
    if isinstance(value, numbers.Integral) or type(value).__name__ in ("bool", "bool_"):
        return cell(value)
    raise TypeError(f"an argument cannot be of type {type(value).__name__}")


def as_json(request: Mapping[str, object]) -> str:
    return json.dumps(request, default=_plain, allow_nan=False)


def query(arguments: Mapping[str, object]) -> dict[str, object]:
    """Some SQL. Its `tables` go beside the request."""
    return members(arguments, sql="query", params="parameters", tables=None)


def key_text(key: object) -> str:
    """A key as one CSV record, in which null could not be told from an empty text."""
    cells = _values.key(key)
    if not cells or None in cells:
        raise InvalidError("a key needs one value for each of its columns")
    return _native.key_text(cells)


def tables_of_keys(table: Names | None, keys: object) -> list[str] | None:
    tables = names(table)
    if keys is not None and len(tables or ()) != 1:
        raise InvalidError("keys go with one table")
    return tables


def selection(table: Names | None, keys: Iterable[object] | None) -> list[object] | None:
    """Everything, some tables, or some rows of one table."""
    tables = tables_of_keys(table, keys)
    texts = None if keys is None else [key_text(each) for each in _values.several("keys", keys)]
    return None if tables is None else [{"table": name, "keys": texts} for name in tables]
