"""Reports: what the command line prints with --json, with its members as attributes."""

import json
from collections.abc import Iterable
from typing import Any


class Record(dict[str, Any]):
    """A dictionary whose members can also be read as attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"there is no {name!r}, only {', '.join(self)}") from None

    def __dir__(self) -> Iterable[str]:
        return [*super().__dir__(), *self]


def parsed(text: str) -> Any:
    return json.loads(text, object_pairs_hook=Record)


class Counts(Record):
    """How many rows changed."""

    inserted: int
    updated: int
    deleted: int


class Outcome(Counts):
    """What a write did."""

    version: str
    tables: list[Record]

    @property
    def state(self) -> int | None:
        """The state that it made, or None if it changed nothing."""
        return self.get("state")


class Loaded(Outcome):
    """What a load found and did."""

    batch: int | None
    commit_type: str
    skipped: int
    rejected: int


class Version(Record):
    """A version. Only `Database.versions` gives `ahead`, `behind` and `conflicts`."""

    name: str
    parent: str | None
    head: int
    base: int | None
    created: str
    owner: str
    description: str
    visibility: str


class State(Counts):
    """One edit moment."""

    id: int
    moment: str
    author: str
    message: str
    version: str
    kind: str
    tables: list[Record]


class Marker(Record):
    """A name for a state."""

    name: str
    state: int
    created: str
    author: str


class Table(Record):
    """A table's definition and size."""

    name: str
    rows: int
    key: list[str]
    key_kind: str
    crs: str | None
    columns: list[Record]
    constraints: list[str]


class Conflict(Record):
    """A clash between a version (the edit) and its parent (the target). Geometry is WKT."""

    kind: str
    table: str
    key: str | None
    columns: list[str]
    detail: str
    open: bool
    ancestor: Record | None
    edit: Record | None
    target: Record | None


class Conflicts(list[Conflict]):
    """A version's conflicts."""

    seen: str
    """As `expect`, it binds `Database.resolve` to these conflicts."""
