"""Versions, and what passes between them."""

from collections.abc import Iterable
from typing import Any, Literal

from geostrata._connection import Connection
from geostrata._errors import outcome, raise_held, stop_at, warn
from geostrata._records import Conflict, Conflicts, Outcome, Record, Version
from geostrata._requests import key_text, members, selection
from geostrata._signatures import checked_methods
from geostrata._values import By, File, Formulas, Names, Reference, Side, Visibility

_RESOLVE = "look at them with conflicts(), and decide them with resolve() or favor="


@checked_methods
class Versions(Connection):
    def versions(self) -> list[Version]:
        """Every version, each before its children, with its changes `ahead` and `behind`."""
        return [Version(each) for each in self._run("listVersions").versions]

    def version(self, name: str) -> Version:
        """One version."""
        return Version(self._run("getVersion", members(locals())).version)

    def create_version(
        self,
        name: str,
        *,
        at: Reference = "default",
        description: str = "",
        visibility: Visibility = "public",
    ) -> Version:
        """Creates a version from a reference, whose version becomes its parent."""
        return Version(self._run("createVersion", members(locals(), at="from")).version)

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
        request = members(locals(), name="version", rename="name")
        return Version(self._run("alterVersion", request).version)

    def delete_version(
        self,
        name: str,
        *,
        force: bool = False,
        dry_run: bool = False,
        expect: str | None = None,
    ) -> Any:
        """Deletes a version, with `force` even if it has changes that it has not posted.

        Returns its children, which move up to its parent. A dry run returns a report, with
        those as `moved_up`, the `tables` that would lose changes, and `seen`.
        """
        self._require_free(name)
        done = self._run("deleteVersion", members(locals()))
        return done if dry_run else done.moved_up

    def reconcile(
        self,
        version: str,
        *,
        by: By = "attribute",
        favor: Side | None = None,
        dry_run: bool = False,
        expect: str | None = None,
    ) -> Outcome:
        """Brings the parent's changes into a version, or raises `ConflictError`."""
        return outcome(self._write("reconcile", members(locals())), _RESOLVE)

    def reconcile_all(
        self,
        *,
        by: By = "attribute",
        favor: Side | None = None,
        dry_run: bool = False,
        expect: str | None = None,
    ) -> Record:
        """Reconciles every version that it can, parents first.

        If any is left, it then raises that one's error or `ConflictError`, whose `report` has the
        result of each in `versions`.
        """
        done = Record(self._write("reconcileAll", members(locals())))
        for each in done.versions:
            warn(each.get("notices", ()))
        for each in done.versions:
            raise_held(done, each.get("error"))
        stop_at(
            done,
            [it for each in done.versions for it in each.get("conflict_details", ())],
            _RESOLVE,
        )
        return done

    def conflicts(
        self,
        version: str,
        *,
        by: By | None = None,
        out: File | None = None,
        overwrite: bool = False,
        formulas: Formulas | None = None,
        accept_loss: bool = False,
    ) -> Conflicts:
        """Where a version and its parent clash, open conflicts first. `out` also writes them."""
        done = self._run("listConflicts", members(locals()) | {"open_first": True})
        found = Conflicts(Conflict(each) for each in done.conflict_details)
        found.seen = done.seen
        return found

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
        dry_run: bool = False,
        expect: str | None = None,
    ) -> Record:
        """Decides conflicts, for the next reconcile or post. Reports `resolved` and `conflicts`.

        `schema` decides only the definition of `column`, or else of `table`, and no row.
        """
        request = members(locals(), key=None) | {"key": None if key is None else key_text(key)}
        return Record(self._write("resolve", request))

    def post(
        self,
        version: str,
        message: str | None = None,
        *,
        table: Names | None = None,
        keys: Iterable[object] | None = None,
        by: By = "attribute",
        favor: Side | None = None,
        dry_run: bool = False,
        expect: str | None = None,
    ) -> Outcome:
        """Reconciles a version and writes its changes to its parent, or raises `ConflictError`.

        `table` chooses some tables, and `keys` some rows of one.
        """
        request = members(locals(), table=None, keys=None) | {"selection": selection(table, keys)}
        self._require_free(version, with_parent=True)
        return outcome(self._run("post", request), _RESOLVE)
