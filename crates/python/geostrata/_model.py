"""Domains, and the whole model as one file."""

from collections.abc import Iterable, Mapping
from typing import Any

from geostrata import _values
from geostrata._connection import Connection
from geostrata._errors import outcome
from geostrata._records import Outcome, Record
from geostrata._requests import key_text, members
from geostrata._signatures import checked_methods
from geostrata._values import File, Reference

Codes = Mapping[Any, str] | Iterable[object]
Bounds = tuple[object, object]


def _values_of(codes: Codes | None, bounds: Bounds | None) -> dict[str, object]:
    if not isinstance(codes, Mapping):
        codes = dict.fromkeys(_values.several("codes", codes or []))
    listed = [{"code": key_text(code), "label": label} for code, label in codes.items()]
    ends = ("" if end is None else key_text(end) for end in bounds or ())
    return {"codes": listed, "range": "..".join(ends) or None}


@checked_methods
class Model(Connection):
    def domains(self, *, at: Reference = "default") -> list[Record]:
        """Every domain, with its `codes` or its `min` and `max`, and what it is `used_by`."""
        found = self._run("listDomains", members(locals()))
        return [Record(each, used_by=found.used_by[each.name]) for each in found.domains]

    def create_domain(
        self,
        name: str,
        codes: Codes | None = None,
        *,
        range: Bounds | None = None,
        type: str | None = None,
        description: str | None = None,
        version: str = "default",
        message: str | None = None,
    ) -> Outcome:
        """Creates a list of codes, each with its label if they are a mapping, or else a range."""
        request = members(locals()) | _values_of(codes, range)
        return outcome(self._write("createDomain", request))

    def alter_domain(
        self,
        name: str,
        codes: Codes | None = None,
        *,
        range: Bounds | None = None,
        drop_code: Iterable[object] = (),
        rename: str | None = None,
        description: str | None = None,
        version: str = "default",
        message: str | None = None,
        dry_run: bool = False,
        expect: str | None = None,
    ) -> Outcome:
        """Adds, relabels or drops codes, or sets the range. The rows that use it have to fit."""
        request = members(locals()) | _values_of(codes, range)
        request["drop_code"] = [key_text(code) for code in _values.several("drop_code", drop_code)]
        return outcome(self._write("alterDomain", request))

    def drop_domain(
        self,
        name: str,
        *,
        version: str = "default",
        message: str | None = None,
        dry_run: bool = False,
        expect: str | None = None,
    ) -> Outcome:
        """Drops a domain that no column uses. Earlier states keep it."""
        return outcome(self._write("dropDomain", members(locals())))

    def schema(self, *, at: Reference = "default") -> Record:
        """The whole `model`, and the same as the text of a schema file, `toml`."""
        return Record(self._run("getSchema", members(locals())))

    def apply_schema(
        self,
        file: File,
        *,
        force: bool = False,
        version: str = "default",
        message: str | None = None,
        dry_run: bool = False,
        expect: str | None = None,
    ) -> Outcome:
        """Makes the model what a TOML file says. `force` also drops tables, columns and rules."""
        return outcome(self._write("applySchema", members(locals())))
