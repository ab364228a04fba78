"""What a job is, and what it is run with."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from data.workload import FULL_ROWS, Workload
from measure import Result
from strata import Strata


@dataclass(frozen=True)
class Faster:
    """At least this many times as fast as the fastest peer."""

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


@dataclass(frozen=True)
class Job:
    """A row of the report. Peers report their figures under the same name."""

    name: str
    title: str
    goal: Faster | AtMost | Under | None = None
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
