"""Simulates a year of a utility from a seed. docs/simulation.md gives the scenario."""

import argparse
import random
import shutil
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import postgres
from build import TARGET, build, import_package
from measure import BenchmarkError, expect
from strata import Strata
from utility import summary
from utility.followers import Followers
from utility.network import CRS, Network, Tables, apply, arrow, expect_rows
from utility.staff import STALE, Staff
from utility.weeks import end_week, sizes

if TYPE_CHECKING:
    import geostrata


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=1, help="of the network and all the work (%(default)s)")
    add("--rows", type=int, default=200_000, help="in all tables, on the first day (%(default)s)")
    add("--versions", type=int, default=1_000, help="that are open at any time (%(default)s)")
    add("--weeks", type=int, default=52, help="to simulate (%(default)s)")
    add("--repeat", type=int, default=3, help="reads, of which the best counts (%(default)s)")
    add("--plot", type=Path, metavar="FILE", help="draw read time and disk use, as SVG or PNG")
    add("--work", type=Path, default=TARGET / "bench", help="for the database (target/bench)")
    add("--keep", action="store_true", help="leave the database and its followers in WORK")
    add("--binaries", type=Path, metavar="DIR", help="use this build, such as target/debug")
    args = parser.parse_args()
    if min(args.weeks, args.repeat, args.versions - 1) < 1:
        parser.error("--weeks and --repeat are at least 1, and --versions at least 2")
    if args.rows < max(2_000, 100 * args.versions):
        parser.error("--rows is at least 2000, and 100 for each version")
    return args


def open_with(strata: Strata, network: Network) -> "geostrata.Database":
    import_package(strata.binaries, strata.db.parent)
    import geostrata

    db = geostrata.open(strata.db)
    for name, rows in network.tables.items():
        db.import_(arrow(rows.values()), name, key="id", crs=CRS)
        if name != "poles":
            strata.command("table", "alter", name, "--references", "pole:poles")
    return db


def expect_tables(db: "geostrata.Database", at: str, tables: Tables) -> None:
    for name, rows in tables.items():
        expect_rows(f"{name} at {at}", db.read(name, at=at).to_arrow().to_pylist(), rows)


def expect_present(staff: Staff, followers: Followers) -> None:
    db, network = staff.db, staff.network
    expect_tables(db, "default", network.tables)
    followers.expect_replicas(network.tables)
    followers.expect_extract(network.tables)
    expect("open versions", len(db.versions()), len(staff.orders) + 2)
    order, changes = max(staff.orders.items(), key=lambda item: len(item[1]))
    expect_tables(db, order, apply(network.copy(), changes))

    expect_tables(db, STALE, staff.stale)
    table, key = staff.disputed
    conflicts = [(it.table, it.key, it.columns) for it in db.conflicts(STALE)]
    expect("conflicts of the stale version", conflicts, [(table, str(key), ["kind"])])
    followers.strata.command("check")


def simulate(args: argparse.Namespace, binaries: Path, folder: Path, postgis: str | None) -> None:
    start, strata = time.perf_counter(), Strata(binaries, folder / "db")
    network = Network(random.Random(args.seed), args.rows)
    db = open_with(strata, network)
    control = strata.copy(folder / "control")
    staff = Staff(db, network, args.versions)
    followers = Followers(strata, folder / "replica.gpkg", folder / "public", postgis)
    followers.catch_up()
    first_sizes, weeks, staff.rows_written = sizes(followers), [], 0
    for week in range(args.weeks):
        for day in range(7 * week + 1, 7 * week + 8):
            staff.work(day, folder / "inspections.csv")
            synced = followers.catch_up()
            if day == 7 * args.weeks // 2:
                moment, then = db.log(limit=1)[0].moment, network.copy()
        weeks.append(end_week(followers, control, staff, synced, args.repeat))
        print(f"week {week + 1} after {time.perf_counter() - start:.0f} s", file=sys.stderr)

    expect_present(staff, followers)
    expect_tables(db, f"default@{moment}", then)
    followers.expect_extract(then, "--at", moment)
    print(
        f"Seed {args.seed}: {args.weeks} weeks of {args.rows:,} rows and {args.versions:,} "
        f"versions, in {time.perf_counter() - start:.0f} s. Everything equals the model.\n"
    )
    print(summary.markdown(first_sizes, weeks))
    if args.plot:
        summary.plot(first_sizes, weeks, args.plot)


def main() -> None:
    args = arguments()
    binaries, work = (args.binaries or build()).resolve(), args.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="year-", dir=work))
    try:
        with postgres.database() if postgres.URL else nullcontext() as postgis:
            simulate(args, binaries, folder, postgis)
    finally:
        if not args.keep:
            shutil.rmtree(folder)


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkError, OSError) as error:
        sys.exit(f"error: {error}")
