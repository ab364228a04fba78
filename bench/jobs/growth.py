"""The same job at two sizes, of which the second is ten times the first."""

import csv
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from measure import Result, best, expect, run
from strata import Strata
from suite import AtMost, Context, Job, Results, Suite

Timings = Iterator[tuple[str, Result]]


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(rows)
    return path


def _conflicts(strata: Strata, folder: Path, count: int) -> Timings:
    """Both sides add other rows with the same unique codes."""
    columns = "--column", "id:integer", "--column", "code:integer"
    strata.command("table", "create", "codes", "--key", "id", *columns, "--unique", "code")
    strata.command("version", "create", "work")
    for version, first in ("default", 0), ("work", count):
        rows = ((first + code, code) for code in range(count))
        file = _write_csv(folder / f"{version}.csv", ["id", "code"], rows)
        strata.import_file(file, count, "--table", "codes", "--version", version)
    result, report = strata.command("conflicts", "work")
    expect("listed conflicts", len(report["conflict_details"]), count)
    yield "list_conflicts", result
    result, report = strata.command("reconcile", "work", "--favor", "edit")
    expect("settled conflicts", report["favored"], count)
    yield "settle_conflicts", result
    _, report = strata.command("post", "work")
    expect("posted rows", (report["inserted"], report["deleted"]), (count, count))


def _tables(strata: Strata, folder: Path, count: int) -> Timings:
    source = folder / "tables.sqlite"
    with closing(sqlite3.connect(source, isolation_level=None)) as db:
        db.execute("BEGIN")
        for number in range(count):
            db.execute(f"CREATE TABLE t{number} (id INTEGER PRIMARY KEY, name TEXT, size REAL)")
            db.execute(f"INSERT INTO t{number} VALUES (1, 'first', 0.5)")
        db.execute("COMMIT")
    strata.import_file(source, count)
    for verb in "sync", "checkout":
        result, _ = strata.command(verb, folder / f"{verb}.gpkg")
        with closing(sqlite3.connect(folder / f"{verb}.gpkg")) as db:
            found = [db.execute(f"SELECT name FROM t{n}").fetchall() for n in range(count)]
        expect(f"rows after {verb}", found, [[("first",)]] * count)
        yield f"{verb}_tables", result
    with closing(sqlite3.connect(folder / "checkout.gpkg")) as editor, editor:
        editor.execute("UPDATE t0 SET size = 2")
    result, report = strata.command("checkin", folder / "checkout.gpkg")
    expect("rows checked in", report["updated"], 1)
    yield "checkin_tables", result


def _edits(strata: Strata, folder: Path, count: int) -> Timings:
    header = ["id", "owner", "address", "use", "area", "value", "built"]
    rows = (
        (n, f"Owner {n}", f"{n} Main Street", "housing", n / 8, 3 * n, 1900 + n % 120)
        for n in range(count)
    )
    strata.import_file(_write_csv(folder / "lots.csv", header, rows), count, "--key", "id")
    file = folder / "copy.gpkg"
    strata.command("checkout", file)
    with closing(sqlite3.connect(file)) as editor, editor:
        editor.execute("UPDATE lots SET value = value + 1")
    result, report = strata.command("checkin", file)
    expect("rows checked in", report["updated"], count)
    yield "checkin_edits", result


def _states(strata: Strata, folder: Path, count: int) -> Timings:
    rows = ((key, "Nobody") for key in range(1, 101))
    file = _write_csv(folder / "parcels.csv", ["id", "owner"], rows)
    strata.import_file(file, 100, "--key", "id")
    strata.library("edit", rows=100, states=count - 1)
    result, printed = run([strata.binaries / "strata", "log", "--db", strata.address])
    expect("lines of the log", len(printed.splitlines()), 1 + count)
    yield "log", result
    result, report = strata.command("log")
    expect("states", [it["id"] for it in report["states"]], list(range(count, 0, -1)))
    yield "log_json", result


@dataclass(frozen=True)
class Case:
    """Jobs that share a database, whose larger size has `count` of something."""

    run: Callable[[Strata, Path, int], Timings]
    count: int
    titles: dict[str, str]


CASES = [
    Case(
        _conflicts,
        100_000,
        {
            "list_conflicts": "List {} constraint conflicts as JSON",
            "settle_conflicts": "Reconcile {} constraint conflicts, favoring a side",
        },
    ),
    Case(
        _tables,
        1_000,
        {
            "sync_tables": "Sync {} tables to a GeoPackage",
            "checkout_tables": "Check out {} tables",
            "checkin_tables": "Check in one edit among {} tables",
        },
    ),
    Case(_edits, 1_000_000, {"checkin_edits": "Check in {} edited rows"}),
    Case(_states, 100_000, {"log": "`log` of {} states", "log_json": "`log --json` of {} states"}),
]


def _names(job: str) -> tuple[str, str]:
    """Those of the smaller and the larger size."""
    return f"growth_{job}_tenth", f"growth_{job}"


def _measure(context: Context, case: Case, count: int) -> dict[str, Result]:
    rounds = []
    for turn in range(context.repeat):
        own = context.within(f"{case.run.__name__}{count}-{turn}", context.workload)
        rounds.append(dict(case.run(own.database("db"), own.scratch, count)))
    return {job: best([results[job] for results in rounds]) for job in case.titles}


def _run(context: Context) -> Results:
    for case in CASES:
        if context.wanted.isdisjoint(name for job in case.titles for name in _names(job)):
            continue
        tenth = context.scaled(case.count // 10, least=2)
        smaller, larger = _measure(context, case, tenth), _measure(context, case, 10 * tenth)
        for job in case.titles:
            results = smaller[job], larger[job].against(smaller[job].value)
            yield from zip(_names(job), results, strict=True)


def _jobs(case: Case) -> Iterator[Job]:
    for job, title in case.titles.items():
        smaller, larger = _names(job)
        yield Job(smaller, title.format(f"{case.count // 10:,}"))
        yield Job(larger, title.format(f"{case.count:,}"), AtMost(12, "a tenth"))


SUITE = Suite("growth", [job for case in CASES for job in _jobs(case)], _run, repeats_itself=True)
