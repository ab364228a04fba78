"""A table under the rule that no parcels overlap: checking all of it, and posting a few edits."""

from measure import expect
from suite import Context, Faster, Job, Results, Suite, Under

EDITS = 100


def _check(context: Context, suffix: str, edit: str) -> Results:
    """`edit` is SQL for a changed shape that breaks no rule."""
    strata = context.with_parcels()
    strata.command("rule", "add", "apart", "--no-overlap", "parcels")
    result, report = strata.command("validate")
    expect("overlaps", report["violations"], 0)
    yield f"validate{suffix}", result

    # The keys say nothing about place, so the edits lie all over the table.
    strata.command("version", "create", "survey")
    move = f"UPDATE parcels SET geometry = {edit} WHERE parcel_id <= {EDITS}"
    strata.command("sql", move, "--version", "survey")
    result, report = strata.command("post", "survey")
    expect("posted rows", report["updated"], EDITS)
    grow = "UPDATE parcels SET geometry = ST_Buffer(geometry, 30) WHERE parcel_id = 1"
    _, report = strata.command("sql", grow, status=1)
    expect("an overlap", report["error"]["kind"], "constraint")
    yield f"post_ruled{suffix}", result


def _run(context: Context) -> Results:
    if context.wanted & {"validate", "post_ruled"}:
        yield from _check(context, "", "ST_Buffer(geometry, 0.2)")
    # Growth within the tolerance leaves a sliver along each edge, which has to be measured.
    adjoining = context.within("adjoining", context.workload.adjoining())
    yield from _check(adjoining, "_adjoining", "ST_Buffer(geometry, 0.0002)")


SUITE = Suite(
    "rules",
    [
        Job("validate", "Validate that no parcels overlap", Faster(2)),
        Job("post_ruled", f"Post {EDITS} changed shapes under that rule", Under(0.05)),
        Job("validate_adjoining", "Validate parcels that share their edges", Faster(2)),
        Job("post_ruled_adjoining", f"Post {EDITS} of those, each grown by 0.2 mm", Under(0.05)),
    ],
    _run,
)
