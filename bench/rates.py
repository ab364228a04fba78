"""Rates under load, from compiled clients, so that Python is not what is measured."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from data.workload import FULL_ROWS, Workload
from measure import BenchmarkError, run

PAGE_ROWS, READERS, WRITERS = 500, 4, 32
"""How Ed-Fi's requests, and the bare SQL beside them, are loaded."""


def _seconds_each(workload: Workload, command: Sequence[str | Path], rate: str) -> float:
    """Runs a client twice. Its first option takes the seconds, and the first run warms up."""
    program, duration, *rest = command
    # A small table only shows that the job works.
    for seconds in (2, 5) if workload.rows >= FULL_ROWS else (2,):
        _, printed = run([program, f"{duration}={seconds}", *rest])
    found = re.search(rate, printed)
    if not found or not float(found[1]) or "Non-2xx" in printed or "Socket errors" in printed:
        raise BenchmarkError(f"not every request was answered\n{printed}")
    return 1 / float(found[1])


def wrk(
    workload: Workload, url: str, headers: Mapping[str, str], clients: int, *more: str | Path
) -> float:
    """The inverse of the rate at which a server answers."""
    options = [f"--header={name}: {value}" for name, value in headers.items()]
    options += ["--threads=1", f"--connections={clients}", "--timeout=60"]
    command = ["wrk", "--duration", *options, url, *more]
    return _seconds_each(workload, command, r"Requests/sec:\s*([\d.]+)")


def pgbench(workload: Workload, url: str, script: Path, clients: int) -> float:
    """The inverse of the rate at which PostgreSQL runs a script, prepared and unencrypted."""
    options = ["--no-vacuum", "--protocol=prepared", f"--client={clients}", f"--file={script}"]
    command = ["pgbench", "--time", *options, f"{url}?sslmode=disable"]
    return _seconds_each(workload, command, r"tps = ([\d.]+)")
