"""Counting how each round ended."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable

from measure import BenchmarkError


class Violation(BenchmarkError):
    """A promise was broken."""


def require(holds: object, broken: str) -> None:
    if not holds:
        raise Violation(broken)


class Results:
    def __init__(self) -> None:
        self.outcomes: dict[str, Counter[str]] = defaultdict(Counter)
        self.violations: Counter[str] = Counter()
        self.skipped: dict[str, str] = {}

    def record(self, fault: str, what: str, attempt: Callable[[], str]) -> None:
        """Runs a round, which returns its outcome or raises a violation."""
        outcomes = self.outcomes[fault]
        try:
            outcomes[attempt()] += 1
        except Violation as violation:
            self.violations[fault] += 1
            print(f"VIOLATION: {fault}, {what}: {violation}", file=sys.stderr)

    def add(self, other: "Results") -> None:
        for fault, outcomes in other.outcomes.items():
            self.outcomes[fault] += outcomes
        self.violations += other.violations
        self.skipped |= other.skipped

    def has_violations(self) -> bool:
        return bool(self.violations)

    def markdown(self) -> str:
        lines = ["| Fault | Rounds | Outcomes | Violations |", "|---|---|---|---|"]
        for fault, outcomes in self.outcomes.items():
            counts = ", ".join(f"{count:,} {name}" for name, count in sorted(outcomes.items()))
            broken = self.violations[fault]
            lines.append(f"| {fault} | {outcomes.total() + broken:,} | {counts} | {broken} |")
        lines += [f"| {fault} | 0 | Not run: {why} | |" for fault, why in self.skipped.items()]
        return "\n".join(lines)
