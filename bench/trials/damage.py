"""A flipped bit, a truncation or a deletion in each kind of stored file."""

import mmap
import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from http.client import HTTPException
from pathlib import Path
from random import Random

import postgres
from trials.results import Results, Violation, require
from trials.serving import crash, serve
from trials.site import PATIENCE, Failure, Site, Tables

NAMED, HARMLESS = "named", "harmless"


@dataclass(frozen=True)
class Kind:
    name: str
    files: list[Path]
    # Judges the site once a file has been damaged.
    judge: Callable[[Path], str]


def files(site: Site, random: Random, rounds: int, results: Results) -> None:
    for kind in _kinds(site):
        start = site.work / "undamaged"
        shutil.rmtree(start, ignore_errors=True)
        shutil.copytree(site.folder, start)
        for number in range(max(1, rounds // 10)):
            site.reset(start)
            file = random.choice(kind.files)
            what = f"{file.name}, {_damage(file, number, random)}"
            results.record(f"Damage to {kind.name}", what, partial(kind.judge, file))
        site.reset(start)


def in_use(site: Site, random: Random, rounds: int, results: Results) -> None:
    """Cuts off the end of every segment after a server has read it."""

    def attempt(pages: int) -> str:
        with serve(site) as server:
            rows = server.export()
            for file in site.db.glob("segments/*"):
                os.truncate(file, pages * mmap.PAGESIZE)
            with suppress(OSError, HTTPException):
                require(server.export() == rows, "wrong rows")
            require(server.process.wait(PATIENCE) == 1, "it was ended by a signal")
        return _database(site, site.db, site.tables, Path(".seg"))

    for _ in range(max(1, rounds // 100)):
        fault = "A segment cut short under a running server"
        results.record(fault, "serve", partial(attempt, random.randrange(20)))


def _damage(file: Path, number: int, random: Random) -> str:
    """Of every ten rounds, seven flip a bit and three cut the file short. One of all deletes it."""
    if number == 1:
        file.unlink()
        return "deleted"
    content = bytearray(file.read_bytes())
    # Headers and footers are small, and much depends on them.
    edge = min(len(content), 1000)
    at = random.choice([*random.choices(range(len(content)), k=2), random.randrange(-edge, edge)])
    if number % 10 in (2, 5, 8):
        file.write_bytes(content[: 0 if number == 2 else at])
        return f"cut at {0 if number == 2 else at}"
    content[at] ^= 1 << random.randrange(8)
    file.write_bytes(content)
    return f"byte {at} flipped"


def _kinds(site: Site) -> Iterator[Kind]:
    """Gets the site ready for each kind in turn."""
    site.reset()
    catalog = site.db / "catalog.sqlite"
    with closing(sqlite3.connect(catalog)) as listing:
        query = "SELECT file, until IS NOT NULL FROM segments WHERE file IS NOT NULL"
        segments = [(site.db / "segments" / name, old) for name, old in listing.execute(query)]
    judge = partial(_database, site, site.db, site.tables)
    yield Kind("the catalog", [catalog], judge)
    yield Kind("a segment", [file for file, old in segments if not old], judge)
    yield Kind("a history segment", [file for file, old in segments if old], judge)
    public = site.folder / "public"
    yield Kind("a published file", sorted(public.glob("*.parquet")), partial(_publication, site))
    yield Kind("a manifest", [public / "manifest.json"], partial(_publication, site))
    backup = site.folder / "backup"
    site.run("backup", backup)
    copied = sorted([*backup.glob("segments/*"), backup / "catalog.sqlite"])
    yield Kind("a backup", copied, partial(_database, site, backup, site.tables))
    crashed = site.tables | {"default": crash(site)}
    yield Kind("the log, after a crash", [Path(f"{catalog}-wal")], partial(_log, site, crashed))
    aids = [Path(f"{catalog}-shm"), Path(f"{catalog}-tally")]
    yield Kind("the log's index or tally", aids, partial(_harmless, site, site.db, crashed))
    if postgres.URL:
        site.reset()
        with postgres.database() as url:
            site.run("backup", url, "--segments", site.folder / "bucket")
            stored = sorted(site.folder.glob("bucket/*/*.seg"))
            yield Kind("a segment in a bucket", stored, partial(_database, site, url, site.tables))
            site.read("--db", url)
            cached = sorted(site.folder.glob("cache/*/cache/*.seg"))
            yield Kind("a cached segment", cached, partial(_harmless, site, url, site.tables))


def _names(failure: Failure, file: Path) -> str:
    if failure.kind != "damaged" or file.name not in str(failure):
        raise failure
    return NAMED


def _database(site: Site, db: Path | str, expected: Tables, file: Path) -> str:
    try:
        require(site.read("--db", db) == expected, "wrong rows")
    except Failure as failure:
        _names(failure, file)
    try:
        site.run("check", "--db", db)
    except Failure as failure:
        return _names(failure, file)
    raise Violation("`check` finds nothing")


def _harmless(site: Site, db: Path | str, expected: Tables, _: Path) -> str:
    require(site.read("--db", db) == expected, "wrong rows")
    site.run("check", "--db", db)
    return HARMLESS


def _log(site: Site, expected: Tables, file: Path) -> str:
    segments = set(site.db.glob("segments/*"))
    try:
        site.run("compress")
    except Failure as failure:
        _names(failure, file)
        require(segments == set(site.db.glob("segments/*")), "`compress` has deleted files")
        return _database(site, site.db, expected, file)
    return _harmless(site, site.db, expected, file)


def _publication(site: Site, file: Path) -> str:
    try:
        require(site.extract() == site.followed, "wrong rows")
    except Failure as failure:
        require(file.name in str(failure), str(failure))
        return NAMED
    # An extract reads only the bytes that it needs.
    return HARMLESS
