"""The table as it was imported, against analytical engines: its size, and scans of it.

Queries go through a running server. The peers answer inside their process.
"""

from functools import partial

from jobs.python import in_python
from measure import Result, disk
from questions import SCANS, best_of
from suite import Context, Faster, Job, Results, Smaller, Suite


def _run(context: Context) -> Results:
    workload, strata = context.workload, context.with_parcels()
    strata.command("compress")
    yield "disk", Result(disk(strata.db), "bytes")
    with strata.asking() as ask:
        for job, query in SCANS.items():
            yield job, Result(best_of(job, partial(ask, query), workload.answer(query)))
    yield from in_python(context, strata, "default", {"scan_arrow": "python_arrow"})


SUITE = Suite(
    "scans",
    [
        Job("disk", "Disk after import and compress", Smaller(1.4)),
        Job("scan_filter", "Count where two columns match", Faster(1)),
        Job("scan_group", "Three aggregates by group", Faster(1)),
        Job("scan_value", "Rows with one value of a column that has no index", Faster(2)),
        Job("scan_arrow", "The whole table into pyarrow", Faster(2)),
    ],
    _run,
)
