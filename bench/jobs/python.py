"""The Python package on a past state. Each job is timed inside `in_python.py`."""

import json
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from build import python_package
from measure import expect, run
from strata import Strata
from suite import Context, Faster, Job, Results, Suite, Under

TABLE = "--table", "parcels"
BENCH = Path(__file__).resolve().parent.parent


def in_python(context: Context, strata: Strata, at: str, jobs: Mapping[str, str]) -> Results:
    """Times some jobs of `in_python.py` on the database `db`, each under a name of the report."""
    rows = strata.command("table", "show", "parcels", "--at", at)[1]["rows"]
    python_package(context.binaries, context.scratch)
    window = map(str, context.workload.grid.window)
    script = [sys.executable, str(BENCH / "in_python.py"), str(context.scratch), at, *window]
    for name, job in jobs.items():
        process, printed = run([*script, job])
        seconds, found = json.loads(printed)
        if job == "python_arrow":
            expect(name, found, rows)
        expect(f"{name} finds rows", found > 0, True)
        yield name, replace(process, value=seconds, cpu_seconds=None)


def _run(context: Context) -> Results:
    workload, strata = context.workload, context.with_parcels()
    past = f"default@{strata.load_edits(workload.edits('a'), *TABLE).state}"
    strata.load_edits(workload.edits("big"), *TABLE)
    yield from in_python(context, strata, past, {job.name: job.name for job in SUITE.jobs})


SUITE = Suite(
    "python",
    [
        Job("python_arrow", "Python: a past state into pyarrow", Faster(5)),
        Job("python_key", "Python: a row by key", Under(0.005)),
        Job("python_extent", "Python: 100 parcels by extent, into pyarrow", Under(0.005)),
    ],
    _run,
)
