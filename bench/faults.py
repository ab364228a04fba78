"""Runs `strata` through crashes, full disks and damaged files, as docs/reliability.md describes."""

import argparse
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from random import Random

from build import TARGET, build
from measure import BenchmarkError
from trials import TRIALS, disks
from trials.cases import all_cases
from trials.results import Results
from trials.site import Site


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--rounds", type=int, default=1000, help="kills; the other faults scale (%(default)s)")
    add("--seed", type=int, default=1, help="of the data and the faults (%(default)s)")
    add("--jobs", type=int, default=2, help="processes that share the rounds (%(default)s)")
    add("--only", nargs="+", choices=TRIALS, default=list(TRIALS), help="run some of the trials")
    add("--work", type=Path, default=TARGET / "faults", help="for scratch files (target/faults)")
    add("--binaries", type=Path, metavar="DIR", help="use this build, such as target/debug")
    args = parser.parse_args()
    if not 1 <= args.jobs <= args.rounds:
        parser.error("--jobs is at least 1, and --rounds at least as many")
    return args


def share(args: argparse.Namespace, job: int) -> Results:
    """Runs one job's part of the rounds, on a site of its own."""
    results, rounds = Results(), len(range(job, args.rounds, args.jobs))
    with tempfile.TemporaryDirectory(dir=args.work.resolve()) as work:
        site = Site(args.binaries / "strata", Path(work), Random(f"{args.seed} {job}"))
        all_cases(site)
        for name in args.only:
            if job == 0:
                print(f"{name} ...", file=sys.stderr)
            TRIALS[name](site, Random(f"{args.seed} {job} {name}"), rounds, results)
    return results


def main() -> int:
    args = arguments()
    args.binaries = (args.binaries or build()).resolve()
    disks.restart_with_private_mounts("--binaries", str(args.binaries))
    args.work.mkdir(parents=True, exist_ok=True)
    results = Results()
    with ProcessPoolExecutor(args.jobs) as pool:
        for part in pool.map(partial(share, args), range(args.jobs)):
            results.add(part)
    print(results.markdown())
    return int(results.has_violations())


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchmarkError as error:
        sys.exit(f"error: {error}")
