"""States: looking at them, naming them, and going back to them."""

from collections.abc import Iterable

from geostrata import _values
from geostrata._connection import Connection
from geostrata._errors import noted, outcome, warn
from geostrata._records import Marker, Outcome, Record, State
from geostrata._requests import key_text, members, selection
from geostrata._rows import Diff
from geostrata._signatures import checked_methods
from geostrata._transaction import UNDO_HINT
from geostrata._values import By, File, Formulas, Names, Reference, Side


@checked_methods
class History(Connection):
    def log(
        self, at: Reference = "default", *, table: str | None = None, limit: int | None = None
    ) -> list[State]:
        """The states that led to a reference, newest first."""
        return [State(each) for each in self._run("listStates", members(locals())).states]

    def history(self, table: str, key: object, *, at: Reference = "default") -> list[State]:
        """The states that changed one row, newest first, with `operation`, `old` and `new`."""
        request = members(locals(), key=None) | {"key": key_text(key)}
        found = self._run("listRowChanges", request)
        warn(["Earlier history was pruned"] if found.pruned else [])
        return [State(each) for each in found.states]

    def diff(
        self,
        old: Reference,
        new: Reference,
        *,
        table: str | None = None,
        where: str | None = None,
        common_ancestor: bool = False,
        out: File | None = None,
        before: bool = False,
        child_version: str | None = None,
        xy: tuple[str, str] | None = None,
        overwrite: bool = False,
        formulas: Formulas | None = None,
        accept_loss: bool = False,
    ) -> Diff:
        """The exact differences between two references. `out` also writes them to a file.

        With `common_ancestor` they are only the changes that `new` has made itself.
        """
        diff = Diff(self._run("getDifferences", members(locals(), old="from", new="to")))
        sides = {side: f"@{diff[side]}" for side in ("from", "to")}
        diff._database = self._native
        diff._request = sides | members({"table": table, "where": where})
        return noted(diff)

    def revert(
        self,
        state: Reference,
        *,
        version: str | None = None,
        message: str | None = None,
        by: By = "attribute",
        favor: Side | None = None,
        dry_run: bool = False,
        expect: str | None = None,
    ) -> Outcome:
        """Undoes one state's changes and keeps later ones, by default in the state's version."""
        request = members(locals()) | {"state": _values.reference(state)}
        return outcome(self._write("revert", request), UNDO_HINT)

    def restore(
        self,
        at: Reference,
        *,
        table: Names | None = None,
        keys: Iterable[object] | None = None,
        version: str | None = None,
        message: str | None = None,
        dry_run: bool = False,
        expect: str | None = None,
    ) -> Outcome:
        """Makes everything, some tables, or some rows of one table as they were at a reference."""
        request = members(locals(), table=None, keys=None) | {"selection": selection(table, keys)}
        return outcome(self._write("restore", request))

    def markers(self) -> list[Marker]:
        """Every marker, oldest state first."""
        return [Marker(each) for each in self._run("listMarkers").markers]

    def create_marker(self, name: str, *, at: Reference = "default") -> Marker:
        """Names a state, which also keeps it from being pruned."""
        return Marker(self._run("createMarker", members(locals())).marker)

    def delete_marker(self, name: str) -> Marker:
        """Deletes a marker. Its state stays until it is pruned."""
        return Marker(self._run("deleteMarker", members(locals())).marker)

    def pins(self) -> list[Record]:
        """The pins, which keep states from being pruned for replicas, copies and others."""
        return list(self._run("listPins").pins)

    def create_pin(
        self,
        name: str,
        *,
        at: Reference = "default",
        onward: bool = False,
        holder: str | None = None,
    ) -> Record:
        """Pins a state, and with `onward` every later one. A pin of the same name moves there."""
        return Record(self._run("createPin", members(locals())).pin)

    def release_pin(self, name: str) -> None:
        """Lets go of a pin."""
        self._run("releasePin", members(locals()))
