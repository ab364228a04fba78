"""Every command that writes, with what the model says it does."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from random import Random

from trials.results import require
from trials.site import (
    CHECKED_OUT,
    CLASHING,
    HEADER,
    LATEST,
    ROWS,
    SPARE,
    Asset,
    Failure,
    Rows,
    Site,
    Tables,
    Words,
    csv_lines,
    with_height,
)

BEFORE, AFTER = "as before", "as after"


@dataclass(frozen=True)
class Probe:
    """Something other than rows of `assets` that a command changes."""

    look: Callable[[], object] = lambda: None
    before: object = None
    after: object = None


@dataclass(frozen=True)
class Case:
    words: Words
    changes: Tables = field(default_factory=dict)
    probe: Probe = Probe()
    # Appears once the command is past starting up.
    sign: str = ".strata/catalog.sqlite-wal"
    # Whether it has more to write after its commit, and so may fail with the change made.
    has_steps: bool = False

    def __str__(self) -> str:
        return " ".join(Path(word).name for word in self.words)[:60]

    def standing(self, site: Site) -> str:
        """Requires everything to be exactly as before the command, or exactly as after it."""
        rows, seen = site.read(), self.probe.look()
        if (rows, seen) == (site.tables | self.changes, self.probe.after):
            return AFTER
        wrong = [name for name in rows if rows[name] != site.tables[name]]
        whole = not wrong and seen == self.probe.before
        require(whole, f"neither before nor after: {wrong} changed, and {str(seen)[:200]} is seen")
        return BEFORE

    def recover(self, site: Site, standing: str) -> None:
        """Requires a sound database, in which the command can be run to its end."""
        site.run("check")
        try:
            site.run(*self.words)
        except Failure as failure:
            is_refusal = failure.kind in ("refused", "duplicate-key", "not-found", "invalid")
            if standing == BEFORE or self.has_steps or not is_refusal:
                raise
        require(self.standing(site) == AFTER, "running it again did not do it")


def in_turn(site: Site, random: Random, count: int) -> Iterator[Case]:
    """Goes round all the cases, in a random order."""
    cases = all_cases(site)
    return islice(cycle(random.sample(cases, len(cases))), count)


@cache
def all_cases(site: Site) -> list[Case]:
    """They are worked out once, and that must be before any fault has touched the site."""
    return [case for group in (_rows, _merges, _names, _copies) for case in group(site)]


def _without(rows: Rows, *keys: int) -> Rows:
    return {key: row for key, row in rows.items() if key not in keys}


def _rows(site: Site) -> Iterator[Case]:
    now, fresh = site.tables["default"], site.assets(range(100, ROWS + 100))
    states = len(site.run("log")["states"])
    once = Probe(lambda: len(site.run("log")["states"]), states, states + 1)

    def case(rows: Rows, *words: str | Path, has_steps: bool = False) -> Case:
        return Case(words, {"default": rows}, once, has_steps=has_steps)

    file, table = site.file("fresh.csv", fresh), ("--table", "assets")
    yield case(fresh, "import", file, *table)
    # To load a file again is a new batch, and so another state.
    yield Case(["load", file, *table], {"default": now | fresh})
    marked = site.work / "marked.csv"
    marks = [f"UPDATE,{line}" for line in csv_lines(site.edited)]
    marks += [f"DELETE,{line}" for line in csv_lines({SPARE: now[SPARE]})]
    marked.write_text(f"fme_db_operation,{HEADER}{''.join(marks)}")
    yield case(_without(now | site.edited, SPARE), "apply", marked, *table)
    yield case(with_height(now, 7, 6), "row", "set", "assets", "7", "height=6")
    cells = [f"id={ROWS}", "height=6", "note=new", "geometry=POINT (1 2)"]
    yield case(now | {ROWS: Asset(6, "new", "POINT (1 2)")}, "row", "insert", "assets", *cells)
    yield case(_without(now, 7), "row", "delete", "assets", "7")
    level = {key: row._replace(height=6) for key, row in _without(now, 7).items()}
    yield case(level, "sql", "UPDATE assets SET height = 6; DELETE FROM assets WHERE id = 7")
    yield case(now | {LATEST: site.followed[LATEST]}, "revert", str(site.latest_state))
    yield case(site.tables["first"], "restore", "first", *table)
    yield case(with_height(now, CHECKED_OUT, 2), "checkin", "copy.gpkg", has_steps=True)
    inbox = ["inbox", "inbox", "--once", "--settle", "1ms", *table]
    yield case(now | site.delivered, *inbox, has_steps=True)


def _merges(site: Site) -> Iterator[Case]:
    now = site.tables["default"]
    merged, mine = now | site.edited, with_height(now, CLASHING, 3)
    yield Case(["reconcile", "work"], {"work": merged})
    yield Case(["reconcile", "clash", "--favor", "edit"], {"clash": mine})
    yield Case(["post", "work"], {"work": merged, "default": merged})
    yield Case(["post", "clash", "--favor", "edit"], {"clash": mine, "default": mine})
    yield Case(["batch", "revert", str(site.batch)], {"work": site.followed})
    conflicts = Probe(lambda: site.run("conflicts", "clash")["conflicts"], 1, 0)
    yield Case(["resolve", "clash", "--keep", "edit"], probe=conflicts)
    yield Case(["compress"])

    def second_state() -> str:
        try:
            site.run("row", "get", "assets", "7", "--at", "default@2")
        except Failure as failure:
            return failure.kind
        return "kept"

    moment = site.run("log")["states"][0]["moment"]
    pruned = Probe(second_state, "kept", "pruned")
    yield Case(["compress", "--prune-before", moment], probe=pruned, has_steps=True)


def _names(site: Site) -> Iterator[Case]:
    def case(command: str, listing: str, gone: str = "", new: str = "", of: str = "name") -> Case:
        """A command that takes a name off a list, or adds one, or both."""
        *words, member = listing.split()

        def look() -> set[str]:
            return {str(item[of]) for item in site.run(*words)[member]}

        before = look()
        return Case(command.split(), probe=Probe(look, before, (before - {gone} | {new}) - {""}))

    for noun, old, create, delete in [
        ("version", "idle", "create more", "delete"),
        ("marker", "", "create more", ""),
        ("pin", "kept", "create more", "release"),
        ("table", "spare", "create more --column a:text", "drop"),
        ("user", "", "add more --role editor", ""),
    ]:
        yield case(f"{noun} {create}", f"{noun} list {noun}s", new="more")
        if delete:
            yield case(f"{noun} {delete} {old}", f"{noun} list {noun}s", gone=old)
    yield case("marker delete old", "marker list markers", gone="old")
    yield case("version alter idle --rename busy", "version list versions", "idle", "busy")
    yield case("user alter clerk --role editor", "user list users", "reader", "editor", of="role")
    yield case("user revoke clerk", "user list users", "False", "True", of="revoked")
    yield case("format add wells", "format list formats", new="True", of="added")
    columns = "table show spare columns"
    yield case("table alter spare --drop-column a --add-column c:date", columns, "a", "c")
    yield case("table alter spare --rename-column b:d", columns, "b", "d")


def _copies(site: Site) -> Iterator[Case]:
    now = site.tables["default"]

    def cells(file: str) -> set[tuple[int, int, str]] | None:
        if not (site.folder / file).exists():
            return None
        with closing(sqlite3.connect(site.folder / file)) as copy:
            return set(copy.execute("SELECT id, height, note FROM assets"))

    def modelled(rows: Rows) -> set[tuple[int, int, str]]:
        return {(key, row.height, row.note) for key, row in rows.items()}

    def if_there(look: Callable[[], object]) -> Callable[[], object]:
        """What a copy that is not complete yet must not be taken for."""

        def tried() -> object:
            try:
                return look()
            except Failure as failure:
                if failure.kind == "not-found" or "the catalog is missing" in str(failure):
                    return None
                raise

        return tried

    def copy(command: str, probe: Probe) -> Case:
        return Case(command.split(), probe=probe, has_steps=True)

    replica = Probe(lambda: cells("replica.sqlite"), modelled(site.followed), modelled(now))
    yield copy("sync replica.sqlite", replica)
    new = Probe(lambda: cells("new.gpkg"), None, modelled(now))
    yield copy("checkout new.gpkg --overwrite", new)
    yield copy("export assets new.gpkg --overwrite", new)
    yield copy("publish assets public", Probe(site.extract, site.followed, now))
    yield copy(
        "publish assets public --roll-up --grace 0s", Probe(site.extract, site.followed, now)
    )
    backup = Probe(if_there(lambda: site.read("--db", "backup")), None, site.tables)
    yield Case(["backup", "backup"], probe=backup)
    empty = Probe(if_there(lambda: site.run("check", "--db", "other")["states"]), None, 0)
    yield Case(["init", "--db", "other"], probe=empty, sign="other")
