"""Keeping a replica in PostGIS."""

import postgres
from measure import disk, expect
from suite import Context, Faster, Job, Results, Suite, Under

TABLE = "--table", "parcels"


def _run(context: Context) -> Results:
    workload, strata = context.workload, context.with_parcels()
    with postgres.database() as url:
        result, _ = strata.command("sync", url)
        expect("rows in PostGIS", postgres.settle(url), workload.rows)
        yield "sync_first", result

        edits = workload.edits("a")
        strata.load_edits(edits, *TABLE)
        result, report = strata.command("sync", url)
        expect("rows updated in PostGIS", report["updated"], edits.updated)
        expect("rows in PostGIS", postgres.settle(url), workload.rows + edits.inserted)
        yield "sync_1pct", result
        yield "sync_nothing", strata.command("sync", url)[0]
        verified, _ = strata.command("sync", url, "--verify")
        yield "sync_verify", context.floored(verified, 2 * disk(strata.db))


SUITE = Suite(
    "postgis",
    [
        Job("sync_first", "First copy to PostGIS, with key and spatial index", Faster(2)),
        Job("sync_1pct", "Sync 1% changed rows to PostGIS", Faster(1)),
        Job("sync_nothing", "Sync with nothing to send", Under(0.05)),
        Job("sync_verify", "Verify the replica, row by row"),
    ],
    _run,
)
