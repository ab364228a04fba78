"""Judging results against their goals, and laying them out."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from measure import Result
from suite import AtMost, Faster, Job, Under

TIMES = "\N{MULTIPLICATION SIGN}"


@dataclass(frozen=True)
class Verdict:
    goal: str = ""
    rival: str = ""
    ratio: float | None = None
    met: bool | None = None


@dataclass(frozen=True)
class Row:
    job: Job
    result: Result
    peers: Mapping[str, float]

    def verdict(self) -> Verdict:
        ours, baseline = self.result.value, self.result.baseline
        match self.job.goal:
            case Faster(times) if self.peers:
                peer, theirs = min(self.peers.items(), key=lambda item: item[1])
                rival, ratio = f"{peer} {self.show(theirs)}", theirs / ours
                return Verdict(f"{times:g}{TIMES} faster", rival, ratio, ratio >= times)
            case Faster(times):
                return Verdict(f"{times:g}{TIMES} faster")
            case AtMost(times, name) if baseline is not None:
                rival, ratio = f"{name} {self.show(baseline)}", ours / baseline
                return Verdict(f"at most {times:g}{TIMES}", rival, ratio, ratio <= times)
            case Under(seconds):
                return Verdict(f"under {seconds * 1000:g} ms", met=ours < seconds)
            case _:
                return Verdict()

    def show(self, value: float) -> str:
        if self.result.unit == "bytes":
            return _megabytes(value)
        return f"{value:.2f} s" if value >= 0.9995 else f"{value * 1000:.3g} ms"

    def record(self) -> dict[str, object]:
        names = {"job": self.job.name, "title": self.job.title}
        return names | asdict(self.result) | {"peers": self.peers} | asdict(self.verdict())


def _megabytes(size: float | None) -> str:
    return "" if size is None else f"{size / 1e6:,.{0 if abs(size) >= 1e7 else 1}f} MB"


def _ratio(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}{TIMES}"


def markdown(rows: Sequence[Row], earlier: Mapping[str, float]) -> str:
    """A table without its empty columns. `earlier` holds another run's values by job."""

    def cells(row: Row) -> dict[str, str]:
        verdict, result, before = row.verdict(), row.result, earlier.get(row.job.name)
        return {
            "Job": row.job.title,
            "strata": row.show(result.value),
            "Peak RSS": _megabytes(result.peak_rss),
            "Peak heap": _megabytes(result.peak_heap),
            "Fastest peer, or baseline": verdict.rival,
            "Ratio": _ratio(verdict.ratio),
            "Goal": verdict.goal,
            "Met": {True: "yes", False: "**no**", None: ""}[verdict.met],
            "Of the earlier run": _ratio(result.value / before if before else None),
        }

    table = [cells(row) for row in rows]
    titles = [title for title in table[0] if any(line[title] for line in table)]
    lines = [titles, ["---"] * len(titles), *([line[title] for title in titles] for line in table)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
