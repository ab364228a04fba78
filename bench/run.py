"""Times `strata` beside its peers on generated data. README.md gives the method."""

import argparse
import json
import os
import platform
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path

import jobs
import measure
from build import TARGET, build
from data.workload import FULL_ROWS, Workload
from measure import BenchmarkError, Result
from peers import PEERS, Peer
from report import Row, markdown, rankings
from suite import Context, Job, Suite

HERE = Path(__file__).resolve().parent


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--rows", type=int, default=FULL_ROWS, help="parcels in the table (%(default)s)")
    add("--changed", type=int, help="rows that each small edit set updates (1%% of the table)")
    add("--only", nargs="+", metavar="NAME", help="jobs or suites; * is a wildcard")
    add("--list", action="store_true", help="print the names of suites and jobs")
    add("--shapes", action="store_true", help="time strata alone on tables of other shapes")
    add("--no-peers", action="store_true", help="time strata alone")
    add("--repeat", type=int, default=3, help="rounds, of which the best counts (%(default)s)")
    add("--work", type=Path, default=TARGET / "bench", help="for data and results (target/bench)")
    add("--binaries", type=Path, metavar="DIR", help="use this build, such as target/debug")
    add("--json", type=Path, metavar="FILE", help="where results go (WORK/results.json)")
    add("--against", type=Path, metavar="FILE", help="compare with the JSON of an earlier run")
    args = parser.parse_args()
    if args.changed is None:
        args.changed = args.rows // 100
    if args.rows < 1_000 or args.repeat < 1 or not 1 <= args.changed <= args.rows // 3:
        parser.error("--rows is at least 1000, --repeat at least 1, --changed 1 to a third of rows")
    return args


def choose(args: argparse.Namespace) -> list[Job]:
    if args.only is None:
        if args.rows > FULL_ROWS and not args.shapes:
            return jobs.LARGE
        usual = jobs.SHAPES if args.shapes else jobs.STANDARD
        return [job for suite in usual for job in suite.jobs]
    known = [(suite.name, job) for suite in jobs.STANDARD + jobs.SHAPES for job in suite.jobs]
    chosen: set[Job] = set()
    for pattern in args.only:
        matches = {job for suite, job in known if suite == pattern or fnmatch(job.name, pattern)}
        if not matches:
            raise BenchmarkError(f"no job or suite is called {pattern}; see --list")
        chosen |= matches
    return [job for _, job in known if job in chosen]


@contextmanager
def turn(name: str, work: Path, workload: Workload) -> Iterator[Path]:
    """An empty folder, with the input cached and no earlier writes on their way to the disk."""
    print(f"running {name}", file=sys.stderr)
    os.sync()
    for path in workload.folder.glob("*"):
        with path.open("rb") as file:
            while file.read(1 << 20):
                pass
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=work) as scratch:
        yield Path(scratch)


def run_suite(suite: Suite, context: Context) -> dict[str, Result]:
    results = {}
    for name, result in suite.run(context):
        if name in context.wanted:
            results[name] = result
        if len(results) == len(context.wanted):
            break
    return results


def run_peer(peer: Peer, workload: Workload, scratch: Path, names: set[str]) -> dict[str, float]:
    workload.prepare()
    table = workload.cache, str(workload.rows), str(workload.changed)
    command: list[str | Path] = [sys.executable, HERE / "peer.py", peer.module, *table, scratch]
    figures: dict[str, float] = json.loads(measure.run([*command, *names])[1])
    return figures


def run_all(chosen: Sequence[Job], args: argparse.Namespace) -> list[Row]:
    work, binaries = args.work.resolve(), (args.binaries or build()).resolve()
    work.mkdir(parents=True, exist_ok=True)
    workload = Workload(work / "data", args.rows, args.changed)
    wanted, asked = {job.name for job in chosen}, {job.peers_name for job in chosen}
    ours: dict[str, list[Result]] = defaultdict(list)
    theirs: dict[str, dict[str, float]] = defaultdict(dict)
    for index in range(args.repeat):
        for suite in jobs.STANDARD + jobs.SHAPES:
            names = wanted & {job.name for job in suite.jobs}
            if not names or (index > 0 and suite.repeats_itself):
                continue
            with turn(f"{suite.name}, round {index + 1}", work, workload) as scratch:
                context = Context(workload, binaries, scratch, frozenset(names), args.repeat)
                for name, result in run_suite(suite, context).items():
                    ours[name].append(result)
        for peer in PEERS:
            if args.no_peers or not asked & peer.jobs:
                continue
            with turn(f"{peer.title}, round {index + 1}", work, workload) as scratch:
                for name, value in run_peer(peer, workload, scratch, asked & peer.jobs).items():
                    theirs[name][peer.title] = min(value, theirs[name].get(peer.title, value))
    return [Row(job, measure.best(ours[job.name]), theirs[job.peers_name]) for job in chosen]


def main() -> None:
    args = arguments()
    if args.list:
        for suite in jobs.STANDARD + jobs.SHAPES:
            print(f"{suite.name}: {' '.join(job.name for job in suite.jobs)}")
        return
    earlier = json.loads(args.against.read_text())["jobs"] if args.against else []
    rows = run_all(choose(args), args)
    cores = len(os.sched_getaffinity(0))
    print(f"{args.rows:,} rows, best of {args.repeat}, {cores} cores ({platform.machine()})\n")
    before = {record["job"]: record["value"] for record in earlier}
    print(markdown(rows, before), *rankings(rows), sep="\n\n")
    settings = {"rows": args.rows, "changed": args.changed, "repeat": args.repeat, "cores": cores}
    path = args.json or args.work / "results.json"
    path.write_text(json.dumps(settings | {"jobs": [row.record() for row in rows]}, indent=2))
    print(f"wrote {path}", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkError, OSError) as error:
        sys.exit(f"error: {error}")
