"""Upkeep and accounts."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from geostrata import _values
from geostrata._connection import Connection
from geostrata._errors import DamagedError, InvalidError, noted
from geostrata._records import Record
from geostrata._requests import members
from geostrata._signatures import checked_methods
from geostrata._values import (
    File,
    Moment,
    Role,
)

Grants: TypeAlias = Iterable[str | Mapping[str, object]]


def _granted(grants: Grants | None) -> dict[str, object]:
    if grants is None:
        return {}
    listed = _values.several("grants", grants)
    return {"grants": [{"table": each} if isinstance(each, str) else each for each in listed]}


@checked_methods
class Admin(Connection):
    def compress(self, *, prune_before: Moment | None = None) -> Record:
        """Folds changes into base storage. `prune_before` also forgets older history for good."""
        return Record({"pruned": None} | self._run("compress", members(locals())))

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
        return Record(self._run("backup", members(locals())))

    def health(self) -> Record:
        """A report on storage and followers."""
        return Record(self._run("getHealth"))

    def whoami(self) -> Record:
        """The `name` and `role` that calls are made with."""
        return Record(self._run("whoAmI"))

    def users(self) -> list[Record]:
        """The accounts that may use a server."""
        return list(self._run("listUsers").users)

    def user(self, name: str) -> Record:
        """One account."""
        return Record(self._run("getUser", members(locals())))

    def add_user(self, name: str, role: Role, *, grants: Grants | None = None) -> Record:
        """Adds an account, and gives its `key` and, this once, its `secret`.

        `grants` limit it to some tables. Each is a table's name, or a grant as `users` shows it.
        """
        return noted(Record(self._run("addUser", {"name": name, "role": role} | _granted(grants))))

    def alter_user(
        self,
        name: str,
        *,
        role: Role | None = None,
        grants: Grants | None = None,
        all_tables: bool = False,
    ) -> Record:
        """Changes an account's role, or replaces its grants. `all_tables` lifts them."""
        if all_tables and grants is not None:
            raise InvalidError("give grants or all_tables, not both")
        limits = {"grants": None} if all_tables else _granted(grants)
        return noted(Record(self._run("alterUser", {"name": name, "role": role, **limits})))

    def rotate_user(self, name: str) -> Record:
        """Gives an account a new `key` and `secret`. The old ones stop working."""
        return noted(Record(self._run("rotateUser", members(locals()))))

    def revoke_user(self, name: str) -> Record:
        """Ends an account's secret, tokens and sign-ins."""
        return noted(Record(self._run("revokeUser", members(locals()))))

    def link_user(self, name: str, *, url: str | None = None) -> Record:
        """Makes a `link` that signs a browser in once, at the server whose address is `url`."""
        return Record(self._run("linkUser", members(locals())))
