"""Holding callers to the plain parts of a signature, before its arguments become JSON."""

import functools
import inspect
import numbers
import sys
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

from geostrata._errors import InvalidError

P = ParamSpec("P")
R = TypeVar("R")
C = TypeVar("C", bound=type)

_PLAIN: dict[object, type] = {str: str, int: numbers.Integral, float: numbers.Real, bool: bool}
# These, like switches, have their defaults when they are None.
_OPTIONAL = ("by", "expect", "visibility")


def _check(name: str, value: object, hint: object) -> None:
    """Other hints than these are checked where their values are converted."""
    kinds = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    if value is None:
        if not {NoneType, object, bool}.intersection(kinds) and name not in _OPTIONAL:
            raise TypeError(f"argument {name!r} is None")
        return
    kind, *others = (each for each in kinds if each is not NoneType)
    words = get_args(kind) if get_origin(kind) is Literal else ()
    wanted = str if words else _PLAIN.get(kind)
    numpy = sys.modules.get("numpy")
    if others or not wanted or (wanted is bool and numpy and isinstance(value, numpy.bool_)):
        return
    if not isinstance(value, wanted):
        expected = "str" if words else kind.__name__
        raise TypeError(f"argument {name!r}: expected {expected}, not {type(value).__name__}")
    if words and value not in words:
        wrong = InvalidError(f'{name} cannot be "{value}"')
        wrong.hint = f"it is one of {', '.join(words)}"
        raise wrong


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Raises TypeError for a text, number or switch of the wrong type, or a missing value."""
    hints = function.__annotations__
    parameters = inspect.signature(function).parameters.values()
    positional = [it.name for it in parameters if it.kind is it.POSITIONAL_OR_KEYWORD]

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        for name, value in (*zip(positional, args, strict=False), *kwargs.items()):
            if name in hints:
                _check(name, value, hints[name])
        return function(*args, **kwargs)

    return call


def checked_methods(cls: C) -> C:
    """Applies `checked` to every public method."""
    member: Any
    for name, member in list(vars(cls).items()):
        if inspect.isfunction(member) and not name.startswith("_"):
            setattr(cls, name, checked(member))
    return cls
