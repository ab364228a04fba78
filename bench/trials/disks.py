"""A disk that is full, and one that is read-only."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from random import Random

from trials.cases import AFTER, BEFORE, Case, in_turn
from trials.results import Results, Violation, require
from trials.serving import crash
from trials.site import Failure, Site, Tables

PRIVATE = "STRATA_FAULTS_HAS_MOUNTS"
NO_MOUNTS = "`unshare -rm` is not allowed here"
DISK_BYTES = 16 << 20
BLOCK = 4096


def restart_with_private_mounts(*options: str) -> None:
    """Starts again where it may mount, and where its mounts end with it."""
    unshare = ["unshare", "-m" if os.geteuid() == 0 else "-rm"]
    if PRIVATE not in os.environ and subprocess.run([*unshare, "true"]).returncode == 0:
        command = [*unshare, sys.executable, *sys.argv, *options]
        os.execvpe(command[0], command, os.environ | {PRIVATE: "1"})


@contextmanager
def _mounted(folder: Path, *options: str | Path) -> Iterator[None]:
    subprocess.run(["mount", *options, folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", folder], check=True)


def full(site: Site, random: Random, rounds: int, results: Results) -> None:
    fault = "A full disk"
    if PRIVATE not in os.environ:
        results.skipped[fault] = NO_MOUNTS
        return
    with _mounted(site.folder, "-t", "tmpfs", "-o", f"size={DISK_BYTES}", "tmpfs"):
        for case in in_turn(site, random, max(2, rounds // 4)):
            # From nothing to 2 MiB, with as many rounds in each doubling.
            free = (round(2 ** random.uniform(0, 9)) - 1) * BLOCK
            results.record(fault, f"{case}, {free} bytes free", partial(_fill, site, case, free))


def _fill(site: Site, case: Case, free: int) -> str:
    site.reset()
    filler = site.folder / "filler"
    filler.write_bytes(bytes(shutil.disk_usage(site.folder).free - free))
    failed = _fails_clearly(site, case)
    require(site.read() in (site.tables, site.tables | case.changes), "wrong rows while it is full")
    filler.unlink()
    # The inbox reports a package that it could not load by filing it, and this is how to retry.
    for package in site.folder.glob("inbox/failed/*/assets.csv"):
        package.rename(site.folder / "inbox" / package.name)
        failed = True
    standing = case.standing(site)
    require(failed or standing == AFTER, "it was acknowledged, and is not there")
    changes_nothing = not case.changes and case.probe.before == case.probe.after
    require(
        not failed or standing == BEFORE or case.has_steps or changes_nothing,
        "it failed, and yet made its change",
    )
    case.recover(site, standing)
    return "refused" if failed else "done"


def _fails_clearly(site: Site, case: Case) -> bool:
    try:
        site.run(*case.words)
    except Failure as failure:
        if failure.kind != "io":
            raise
        return True
    return False


@contextmanager
def _by_mount(site: Site) -> Iterator[None]:
    with _mounted(site.folder, "--bind", "-o", "ro", site.folder):
        yield


@contextmanager
def _by_permissions(site: Site) -> Iterator[None]:
    subprocess.run(["chmod", "-R", "a-w", site.folder], check=True)
    # Root obeys permissions once it has given up this capability.
    site.prefix = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    try:
        yield
    finally:
        site.prefix = []
        subprocess.run(["chmod", "-R", "u+w", site.folder], check=True)


def read_only(site: Site, random: Random, rounds: int, results: Results) -> None:
    fault = "A read-only folder"
    if PRIVATE not in os.environ:
        results.skipped[fault] = NO_MOUNTS
        return
    for protect in (_by_mount, _by_permissions):
        crashed = site.tables | {"default": crash(site)}
        with protect(site):
            results.record(fault, "after a crash", partial(_reads, site, ".strata", crashed))
        site.reset()
        site.run("backup", "kept")
        with protect(site):
            results.record(fault, "a backup", partial(_reads, site, "kept", site.tables))
            for case in in_turn(site, random, max(1, rounds // 25)):
                results.record(fault, str(case), partial(_writes, site, case))


def _reads(site: Site, db: str, expected: Tables) -> str:
    require(site.read("--db", db) == expected, "wrong rows")
    site.run("check", "--db", db)
    copy = site.work / "copy"
    shutil.rmtree(copy, ignore_errors=True)
    site.run("backup", copy, "--db", db)
    require(site.read("--db", copy) == expected, "wrong rows in its backup")
    return "read, checked and backed up"


def _writes(site: Site, case: Case) -> str:
    if not _fails_clearly(site, case):
        raise Violation("it was acknowledged")
    require(site.read() == site.tables, "wrong rows")
    return "writes refused"
