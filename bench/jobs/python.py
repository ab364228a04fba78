"""The Python package on a past state. Each job is timed inside `in_python.py`."""

import json
import sys
from dataclasses import replace
from pathlib import Path

from build import python_package
from measure import expect, run
from suite import Context, Faster, Job, Results, Suite, Under

TABLE = "--table", "parcels"
BENCH = Path(__file__).resolve().parent.parent


def _run(context: Context) -> Results:
    workload, strata = context.workload, context.with_parcels()
    past = f"default@{strata.load_edits(workload.edits('a'), *TABLE).state}"
    strata.load_edits(workload.edits("big"), *TABLE)
    rows = strata.command("table", "show", "parcels", "--at", past)[1]["rows"]

    python_package(context.binaries, context.scratch)
    window = map(str, workload.grid.window)
    script = [sys.executable, str(BENCH / "in_python.py"), str(context.scratch), past, *window]
    for job in "python_arrow", "python_key", "python_extent":
        process, printed = run([*script, job])
        seconds, found = json.loads(printed)
        if job == "python_arrow":
            expect(job, found, rows)
        expect(f"{job} finds rows", found > 0, True)
        yield job, replace(process, value=seconds, cpu_seconds=None)


SUITE = Suite(
    "python",
    [
        Job("python_arrow", "Python: a past state into pyarrow", Faster(5)),
        Job("python_key", "Python: a row by key", Under(0.005)),
        Job("python_extent", "Python: 100 parcels by extent, into pyarrow", Under(0.005)),
    ],
    _run,
)
