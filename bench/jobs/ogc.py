"""Extent queries through OGC API Features. A figure is the inverse of the rate of answers."""

import extents
from measure import Result
from suite import Context, Faster, Job, Results, Suite


def _run(context: Context) -> Results:
    workload, strata = context.workload, context.with_parcels()
    with strata.serving() as (url, headers):
        figures = list(extents.seconds_each(workload, context.scratch, url, "/ogc", headers))
    for job, seconds in figures:
        yield job, Result(seconds)


SUITE = Suite(
    "ogc",
    [
        Job("ogc_extent", "OGC extent query of 100 parcels, 8 clients", Faster(10)),
        Job("ogc_extent_crs84", "The same, reprojected to CRS84", Faster(10)),
    ],
    _run,
)
