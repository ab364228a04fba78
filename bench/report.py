"""Judging results against their goals, and laying them out."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from measure import Result
from suite import AtMost, Faster, Job, Smaller, Under

TIMES = "\N{MULTIPLICATION SIGN}"
RANKED = 25


@dataclass(frozen=True)
class Verdict:
    goal: str = ""
    rival: str = ""
    ratio: float | None = None
    met: bool | None = None
    distance: float | None = None
    """The result as a multiple of the most that its goal allows, or else of its floor."""


@dataclass(frozen=True)
class Row:
    job: Job
    result: Result
    peers: Mapping[str, float]

    def verdict(self) -> Verdict:
        ours, baseline = self.result.value, self.result.baseline
        match self.job.goal:
            case Faster(times) | Smaller(times) as aim:
                wording = f"{times:g}{TIMES} {type(aim).__name__.lower()}"
                if isinstance(aim, Faster) and aim.least:
                    wording += f", never under {aim.least:g}{TIMES}"
                if not self.peers:
                    return Verdict(wording)
                peer, theirs = min(self.peers.items(), key=lambda item: item[1])
                rival, gain = f"{peer} {self.show(theirs)}", theirs / ours
                return Verdict(wording, rival, gain, gain >= times, times / gain)
            case AtMost(times, name) if baseline is not None:
                rival, cost = f"{name} {self.show(baseline)}", ours / baseline
                goal = f"at most {times:g}{TIMES}"
                return Verdict(goal, rival, cost, cost <= times, cost / times)
            case Under(most):
                return Verdict(f"under {most * 1000:g} ms", met=ours < most, distance=ours / most)
            case None if baseline is not None:
                cost = ours / baseline
                return Verdict(rival=f"floor {self.show(baseline)}", ratio=cost, distance=cost)
            case _:
                return Verdict()

    def show(self, value: float) -> str:
        return megabytes(value) if self.result.unit == "bytes" else seconds(value)

    def record(self) -> dict[str, object]:
        names = {"job": self.job.name, "title": self.job.title}
        return names | asdict(self.result) | {"peers": self.peers} | asdict(self.verdict())


def seconds(value: float) -> str:
    return f"{value:.2f} s" if value >= 0.9995 else f"{value * 1000:.3g} ms"


def megabytes(size: float | None) -> str:
    return "" if size is None else f"{size / 1e6:,.{0 if abs(size) >= 1e7 else 1}f} MB"


def ratio(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}{TIMES}"


def table(rows: Sequence[Mapping[str, str]]) -> str:
    """Markdown, without the columns that are empty."""
    titles = [title for title in rows[0] if any(line[title] for line in rows)]
    lines = [titles, ["---"] * len(titles), *([line[title] for title in titles] for line in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def markdown(rows: Sequence[Row], earlier: Mapping[str, float]) -> str:
    """Every result. `earlier` holds another run's values by job."""

    def cells(row: Row) -> dict[str, str]:
        verdict, result, before = row.verdict(), row.result, earlier.get(row.job.name)
        return {
            "Job": row.job.title,
            "strata": row.show(result.value),
            "Peak RSS": megabytes(result.peak_rss),
            "Peak heap": megabytes(result.peak_heap),
            "Fastest peer, or baseline": verdict.rival,
            "Ratio": ratio(verdict.ratio),
            "Goal": verdict.goal,
            "Met": {True: "yes", False: "**no**", None: ""}[verdict.met],
            "Of the earlier run": ratio(result.value / before if before else None),
        }

    return table([cells(row) for row in rows])


def rankings(rows: Sequence[Row]) -> list[str]:
    """The jobs that miss their goals, and those furthest above their floors, worst first."""

    def cells(row: Row, title: str) -> dict[str, str]:
        took, distance = row.show(row.result.value), ratio(row.verdict().distance)
        return {"Job": row.job.title, "strata": took, title: distance}

    ranked = [row for row in rows if (row.verdict().distance or 0) > 1]
    ranked.sort(key=lambda row: row.verdict().distance or 0, reverse=True)
    missed = [cells(row, "Of what its goal allows") for row in ranked if row.job.goal]
    above = [cells(row, "Of its floor") for row in ranked if not row.job.goal][:RANKED]
    return [table(lines) for lines in (missed, above) if lines]
