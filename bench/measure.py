"""Measuring a process or a folder."""

import os
import select
import shlex
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal


class BenchmarkError(Exception):
    """A command failed or gave a wrong answer, so its time would mean nothing."""


@dataclass(frozen=True)
class Result:
    """One measurement. Less is better."""

    value: float
    unit: Literal["s", "bytes"] = "s"
    cpu_seconds: float | None = None
    peak_rss: int | None = None
    peak_heap: int | None = None
    baseline: float | None = None
    """What an `AtMost` goal compares the value with, or else its floor."""

    def against(self, baseline: float) -> "Result":
        return replace(self, baseline=baseline)


def best(results: Sequence[Result]) -> Result:
    """The smallest value, against the smallest baseline."""
    least = min(results, key=lambda result: result.value)
    baselines = [result.baseline for result in results if result.baseline is not None]
    return least.against(min(baselines)) if baselines else least


def run(command: Sequence[str | Path], expected_status: int = 0) -> tuple[Result, str]:
    """Times a process from start to exit, and returns what it printed."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=errors)
        rss, heap = _watch(process.pid, start)
        seconds = time.perf_counter() - start
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        errors.seek(0)
        if process.returncode != expected_status:
            line = shlex.join(map(str, command))
            raise BenchmarkError(f"{line} ended with {process.returncode}\n{errors.read()}")
        cpu = usage.ru_utime + usage.ru_stime
        return Result(seconds, "s", cpu, rss or None, heap or None), out.read()


def _watch(pid: int, start: float) -> tuple[int, int]:
    """Waits for a process to exit, and returns its peak resident and anonymous bytes.

    The kernel keeps no peak of anonymous memory, and the `ru_maxrss` of a child starts from its
    parent's, so both are sampled.
    """
    peaks = {"VmHWM": 0, "RssAnon": 0}
    status = Path(f"/proc/{pid}/status")
    exited = os.pidfd_open(pid)
    try:
        while True:
            pause = min(max((time.perf_counter() - start) / 50, 0.001), 0.01)
            if select.select([exited], [], [], pause)[0]:
                return peaks["VmHWM"], peaks["RssAnon"]
            for line in status.read_text().splitlines():
                name, _, kibibytes = line.partition(":")
                if name in peaks:
                    peaks[name] = max(peaks[name], int(kibibytes.split()[0]) * 1024)
    finally:
        os.close(exited)


def disk(folder: Path) -> int:
    """The bytes of every file below a folder."""
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise BenchmarkError(f"{what}: expected {expected}, found {found}")
