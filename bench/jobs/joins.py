"""Spatial joins through a running server. The peers answer inside their process."""

import json
import time
from urllib.request import Request, urlopen

from measure import Result, expect
from questions import JOIN_ROUNDS, JOINS
from suite import Context, Faster, Job, Results, Suite


def _run(context: Context) -> Results:
    workload, strata = context.workload, context.with_parcels()
    options = "--table", "meters", "--key", "meter_id"
    strata.import_file(workload.meters(), workload.meter_count, *options)
    with strata.serving() as (url, headers):
        headers = {**headers, "Content-Type": "application/json"}
        for job, query in JOINS.items():
            request = Request(f"{url}/api/sql", json.dumps({"query": query}).encode(), headers)
            times = []
            for _ in range(JOIN_ROUNDS):
                start = time.perf_counter()
                with urlopen(request) as response:
                    [row] = json.load(response)["rows"]
                times.append(time.perf_counter() - start)
                expect(job, row["pairs"], workload.pairs()[job])
            yield job, Result(min(times))


SUITE = Suite(
    "joins",
    [
        Job("join_points", "Spatial join: points in parcels", Faster(2)),
        Job("join_near", "Spatial join: pairs of points within 50 m", Faster(2)),
    ],
    _run,
)
