"""Spatial joins through a running server. The peers answer inside their process."""

from functools import partial

from measure import Result
from questions import JOINS, best_of
from suite import Context, Faster, Job, Results, Suite


def _run(context: Context) -> Results:
    workload, strata = context.workload, context.with_parcels()
    options = "--table", "meters", "--key", "meter_id"
    strata.import_file(workload.meters(), workload.meter_count, *options)
    with strata.asking() as ask:
        for job, query in JOINS.items():
            yield job, Result(best_of(job, partial(ask, query), [(workload.pairs()[job],)]))


SUITE = Suite(
    "joins",
    [
        Job("join_points", "Spatial join: points in parcels", Faster(2)),
        Job("join_near", "Spatial join: pairs of points within 50 m", Faster(2)),
    ],
    _run,
)
