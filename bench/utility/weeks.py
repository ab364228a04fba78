"""What is measured at the end of each week."""

from dataclasses import dataclass
from pathlib import Path

from measure import Result, best, disk, expect
from strata import Strata
from utility.followers import Followers
from utility.staff import STALE, Staff

READS = "Whole table", "Extent", "Key"
GET: list[str | Path] = ["row", "get", "poles", "7"]
CONTROL = "first day's copy"
READERS = "default", "fresh", STALE, CONTROL
CONFLICTS = 3
"""The exit status that `reconcile --all` owes to the stale version."""


@dataclass(frozen=True)
class Week:
    reads: dict[tuple[str, str], Result]
    """By what was read, and where."""
    commands: dict[str, float]
    sizes: dict[str, int]
    rows_written: int
    states: int


def _reads(
    strata: Strata, control: Strata, staff: Staff, out: Path, repeat: int
) -> dict[tuple[str, str], Result]:
    export: list[str | Path] = ["export", "poles", out, "--overwrite"]
    bbox = ",".join(map(str, staff.network.extent))
    commands: list[list[str | Path]] = [export, [*export, "--bbox", bbox], GET]
    places = [*((strata, version) for version in READERS[:-1]), (control, "default")]
    found: dict[tuple[str, str], list[Result]] = {}
    staff.db.create_version("fresh")
    # They take turns, so that a busy spell slows all of them.
    for _ in range(repeat):
        for read, words in zip(READS, commands, strict=True):
            for reader, (db, version) in zip(READERS, places, strict=True):
                found.setdefault((read, reader), []).append(db.command(*words, "--at", version)[0])
    staff.db.delete_version("fresh")
    return {name: best(results) for name, results in found.items()}


def sizes(followers: Followers) -> dict[str, int]:
    db = followers.strata.db
    segments = disk(db / "segments")
    return {
        "Catalog": disk(db) - segments,
        "Segments": segments,
        "Publication": disk(followers.publication),
    }


def end_week(
    followers: Followers, control: Strata, staff: Staff, synced: dict[str, float], repeat: int
) -> Week:
    """Reads come before the week's upkeep, when the database is at its most untidy."""
    strata = followers.strata
    reads = _reads(strata, control, staff, strata.db.with_name("read.parquet"), repeat)
    listed, listing = strata.command("version", "list")
    ahead = {version["name"]: version["ahead"] for version in listing["versions"]}
    for order, changes in staff.orders.items():
        expect(f"rows that {order} is ahead", sum(ahead[order].values()), len(changes))
    reconciled, report = strata.command("reconcile", "--all", status=CONFLICTS)
    expect("conflicts of all versions", report["conflicts"], 1)
    staff.reconciled()
    commands = {
        "`version list`": listed.value,
        "`reconcile --all`": reconciled.value,
        "`compress`": strata.command("compress")[0].value,
    }
    newest = max(version.get("state") or 0 for version in report["versions"])
    return Week(reads, commands | synced, sizes(followers), staff.rows_written, newest)
