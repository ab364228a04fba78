"""What a job is, and what it is run with."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from data.workload import FULL_ROWS, Workload
from floor import Floor
from measure import Result
from strata import Strata


@dataclass(frozen=True)
class Faster:
    """At least this many times as fast as the fastest peer."""

    times: float
    least: float | None = None
    """The ratio that the job may never fall below to gain on another, if it has one."""


@dataclass(frozen=True)
class Smaller:
    """At most the size of the smallest peer's files, divided by this."""

    times: float


@dataclass(frozen=True)
class AtMost:
    """At most this multiple of the result's own baseline."""

    times: float
    baseline: str


@dataclass(frozen=True)
class Under:
    """Less than this long."""

    seconds: float


SMALL_COMMAND = Under(0.01)
"""The goal of any command on a small database."""


@dataclass(frozen=True)
class Job:
    """A row of the report. Peers report their figures under the same name.

    A job without a goal is compared with its result's baseline, which is its floor.
    """

    name: str
    title: str
    goal: Faster | Smaller | AtMost | Under | None = None
    compared_with: str | None = None
    """The job whose peers' figures serve for this one too."""

    @property
    def peers_name(self) -> str:
        return self.compared_with or self.name


@dataclass(frozen=True)
class Context:
    """One round of one suite."""

    workload: Workload
    binaries: Path
    scratch: Path
    wanted: frozenset[str]
    repeat: int

    def database(self, name: str) -> Strata:
        return Strata(self.binaries, self.scratch / name)

    def with_parcels(self) -> Strata:
        """A database that has the workload's table."""
        strata, options = self.database("db"), ("--table", "parcels", "--key", "parcel_id")
        strata.import_file(self.workload.parquet(), self.workload.rows, *options)
        return strata

    def floored(self, result: Result, read: float, written: float = 0) -> Result:
        """A command's result, against the floor of reading and writing so many bytes."""
        return Floor.of_commands(self.binaries, self.scratch).under(result, read, written)

    def within(self, name: str, workload: Workload) -> "Context":
        """A folder of its own, for work on another table."""
        (self.scratch / name).mkdir()
        return replace(self, workload=workload, scratch=self.scratch / name)

    def scaled(self, full: int, least: int) -> int:
        """A count that shrinks with a smaller table, and does not grow with a larger one."""
        return max(least, min(full, full * self.workload.rows // FULL_ROWS))


Results = Iterator[tuple[str, Result]]


@dataclass(frozen=True)
class Suite:
    """Jobs that share a database. `run` is left as soon as it has yielded every wanted job."""

    name: str
    jobs: Sequence[Job]
    run: Callable[[Context], Results]
    repeats_itself: bool = False
    """Whether `run` is called once, and takes the best of `repeat` itself."""
