"""The folder that every round starts from, and a model of the rows that it should show."""

import base64
import json
import os
import shutil
import sqlite3
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from trials.results import Violation, require

# Enough for a segment to be a file, even as compressed history.
ROWS = 1600
# The rows that versions and files change apart from the bulk.
CLASHING, LATEST, CHECKED_OUT, SPARE = range(ROWS - 4, ROWS)
PATIENCE = 120
HEADER = "id,height,note,geometry\n"

Words = Sequence[str | Path]


class Asset(NamedTuple):
    height: int
    note: str
    geometry: str


Rows = dict[int, Asset]
# The rows of `assets` at each of some references.
Tables = dict[str, Rows]


class Failure(Violation):
    """A command ended with a proper error, which only some rounds allow."""

    def __init__(self, words: Words, answer: dict[str, Any]) -> None:
        self.kind: str = answer["error"]["kind"]
        super().__init__(f"{words[0]} failed: {json.dumps(answer)}")

    def __reduce__(self) -> tuple[type[Violation], tuple[str]]:
        """One that reaches the main process is a violation like any other."""
        return Violation, (str(self),)


def answer(words: Words, status: int, printed: bytes, logged: bytes) -> dict[str, Any]:
    """What a command that has ended said. A panic or a signal is never allowed."""
    ended = f"{words[0]} ended with {status}: {(printed + logged)[-500:]!r}"
    require(status in (0, 1) and b"panicked" not in logged and printed, ended)
    said: dict[str, Any] = json.loads(printed)
    if status:
        raise Failure(words, said)
    return said


def with_height(rows: Rows, key: int, height: int) -> Rows:
    return rows | {key: rows[key]._replace(height=height)}


def csv_lines(rows: Rows) -> list[str]:
    return [f"{key},{row.height},{row.note},{row.geometry}\n" for key, row in rows.items()]


def parse(lines: Iterable[str]) -> Rows:
    rows: Rows = {}
    for line in lines:
        key, height, note, geometry = line.rstrip().split(",")
        require(int(key) not in rows, f"row {key} is there twice")
        rows[int(key)] = Asset(int(height), note, geometry)
    return rows


class Site:
    """A database with history, versions and a conflict, and beside it what follows it.

    The replica, the publication and the working copy are behind, and the last has an edit.
    """

    def __init__(self, binary: Path, work: Path, random: Random) -> None:
        self.binary, self.work, self.random = binary, work, random
        self.folder, self.template, self.out = work / "site", work / "template", work / "out.csv"
        self.db = self.folder / ".strata"
        # What each command is run through, to give it another clock or fewer rights.
        self.prefix: list[str] = []
        self.variables = {"PATH": os.environ["PATH"], "USER": "faults", "TMPDIR": str(work)}
        self.variables["STRATA_CACHE"] = str(self.folder / "cache")
        self.folder.mkdir()
        self._make_history()
        self._make_followers()
        self._make_versions()
        shutil.copytree(self.folder, self.template)

    def assets(self, keys: Iterable[int]) -> Rows:
        """New values for some keys."""

        def asset(key: int) -> Asset:
            note = "n" + base64.b64encode(self.random.randbytes(180)).decode()
            return Asset(self.random.randrange(100, 999), note, f"POINT ({key % 40} {key // 40})")

        return {key: asset(key) for key in keys}

    def file(self, name: str, rows: Rows) -> Path:
        """Writes rows to a file outside the folder, where no fault reaches it."""
        (self.work / name).write_text(HEADER + "".join(csv_lines(rows)))
        return self.work / name

    def _make_history(self) -> None:
        first, second = self.assets(range(ROWS)), self.assets(range(ROWS))
        self.run("init")
        options = ["--table", "assets", "--key", "id", "--crs", "EPSG:28992"]
        self.run("import", self.file("first.csv", first), *options)
        self.run("marker", "create", "first")
        self.run("import", self.file("second.csv", second), *options)
        self.run("compress")
        self.run("table", "create", "spare", "--column", "a:int32", "--column", "b:text")
        self.run("user", "add", "clerk", "--role", "reader")
        self.run("pin", "create", "kept")
        self.run("marker", "create", "old")
        self.tables: Tables = {"first": first, "default": second}

    def _set(self, version: str, key: int, height: int) -> int:
        self.tables[version] = with_height(self.tables[version], key, height)
        words = ["row", "set", "assets", str(key), f"height={height}", "--version", version]
        return int(self.run(*words)["state"])

    def _make_followers(self) -> None:
        self.run("publish", "assets", "public")
        self._set("default", SPARE, 1)
        self.run("publish", "assets", "public")
        self.run("sync", "replica.sqlite", "--table", "assets", "--columns", "id,height,note")
        self.run("checkout", "copy.gpkg", "--table", "assets")
        self.followed = self.tables["default"]
        with closing(sqlite3.connect(self.folder / "copy.gpkg")) as copy, copy:
            # The triggers of the spatial index name these, and call them only if a shape changes.
            for name in ["IsEmpty", "MinX", "MinY", "MaxX", "MaxY"]:
                copy.create_function(f"ST_{name}", 1, lambda _: None)
            copy.execute("UPDATE assets SET height = 2 WHERE id = ?", [CHECKED_OUT])
        self.delivered = self.assets(range(ROWS, 2 * ROWS))
        (self.folder / "inbox").mkdir()
        shutil.copy(self.file("assets.csv", self.delivered), self.folder / "inbox")

    def _make_versions(self) -> None:
        for version in ["work", "clash", "idle"]:
            self.run("version", "create", version)
        self.edited = self.assets(range(ROWS - 100))
        edits = self.file("edits.csv", self.edited)
        self.batch = self.run("load", edits, "--table", "assets", "--version", "work")["batch"]
        self.tables |= {"work": self.followed | self.edited, "clash": self.followed}
        self._set("clash", CLASHING, 3)
        self._set("default", CLASHING, 4)
        self.latest_state = self._set("default", LATEST, 5)

    def reset(self, source: Path | None = None) -> None:
        """Puts the folder back as it was at first, or as a copy has it."""
        for entry in self.folder.iterdir():
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        shutil.copytree(source or self.template, self.folder, dirs_exist_ok=True)

    def start(self, *words: str | Path, log: int = subprocess.PIPE) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [*self.prefix, self.binary, *words, "--json"],
            cwd=self.folder,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
        )

    def run(self, *words: str | Path) -> dict[str, Any]:
        with self.start(*words) as process:
            try:
                printed, logged = process.communicate(timeout=PATIENCE)
            except subprocess.TimeoutExpired:
                process.kill()
                raise Violation(f"{words[0]} hangs") from None
        return answer(words, process.returncode, printed, logged)

    def read(self, *options: str | Path) -> Tables:
        """The rows at every reference of the model."""
        query = " UNION ALL ".join(
            f"SELECT '{name}' AS source, id, height, note, geometry FROM \"assets@{name}\""
            for name in self.tables
        )
        lines = defaultdict(list)
        for line in self.written("sql", query, "--out", self.out, *options):
            name, _, rest = line.partition(",")
            lines[name].append(rest)
        return {name: parse(lines[name]) for name in self.tables}

    def extract(self) -> Rows:
        """The newest rows of the publication."""
        return parse(self.written("extract", "public", self.out))

    def written(self, *words: str | Path) -> list[str]:
        """The rows that a command writes to `out`."""
        self.run(*words, "--overwrite")
        return self.out.read_text().splitlines()[1:]
