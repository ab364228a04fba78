"""Rules over many rows or tables, and their violations."""

from geostrata._connection import Connection
from geostrata._errors import outcome
from geostrata._records import Outcome, Record
from geostrata._requests import members
from geostrata._signatures import checked_methods
from geostrata._values import File, Names, Reference, names

_TOPOLOGY = (
    *("no_overlap", "no_gaps", "covered_by", "point_on_line"),
    *("point_at_end", "ends_at_points", "no_dangles", "no_crossings"),
)


@checked_methods
class Rules(Connection):
    def rules(self, *, at: Reference = "default") -> list[Record]:
        """Every rule, with its `exceptions` and their `exception_ids`."""
        found = self._run("listRules", members(locals()))
        return [Record(each, exception_ids=found.exception_ids[each.name]) for each in found.rules]

    def add_rule(
        self,
        name: str,
        *,
        no_overlap: Names | None = None,
        no_gaps: str | None = None,
        covered_by: Names | None = None,
        point_on_line: Names | None = None,
        point_at_end: Names | None = None,
        ends_at_points: Names | None = None,
        no_dangles: str | None = None,
        no_crossings: Names | None = None,
        query: str | None = None,
        tolerance: float | None = None,
        description: str | None = None,
        version: str = "default",
        message: str | None = None,
    ) -> Outcome:
        """Adds a rule: a `query` that must return nothing, or one kind of topology.

        That names a table or a pair of them, as in `covered_by=("buildings", "parcels")`.
        """
        request = members(locals())
        tables = {kind: names(request[kind]) for kind in _TOPOLOGY if kind in request}  # type: ignore[arg-type]
        return outcome(self._write("addRule", request | tables))

    def drop_rule(
        self,
        name: str,
        *,
        version: str = "default",
        message: str | None = None,
        dry_run: bool = False,
        expect: str | None = None,
    ) -> Outcome:
        """Drops a rule with its exceptions. Earlier states keep it."""
        return outcome(self._write("dropRule", members(locals())))

    def accept_violations(
        self,
        name: str,
        ids: Names,
        reason: str,
        *,
        version: str = "default",
        message: str | None = None,
        dry_run: bool = False,
        expect: str | None = None,
    ) -> Outcome:
        """Accepts violations of a rule as exceptions, so that they stop no post."""
        return outcome(self._write("acceptViolations", members(locals()) | {"ids": names(ids)}))

    def withdraw_exceptions(
        self, name: str, ids: Names, *, version: str = "default", message: str | None = None
    ) -> Outcome:
        """Withdraws exceptions to a rule, so that they count as violations again."""
        return outcome(self._write("withdrawExceptions", members(locals()) | {"ids": names(ids)}))

    def validate(
        self,
        at: Reference = "default",
        *,
        rule: str | None = None,
        with_exceptions: bool = False,
        limit: int | None = None,
        out: File | None = None,
        overwrite: bool = False,
        accept_loss: bool = False,
    ) -> Record:
        """Counts the `violations` of the rules, and lists them as `violation_details`.

        `out` also writes them to a file, each with its place.
        """
        return Record(self._run("validate", members(locals())))
