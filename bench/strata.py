"""Driving the `strata` binary, and checking what it reports and writes."""

import base64
import copy
import json
import sqlite3
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pyarrow.parquet as pq

from data.workload import Edits
from measure import Result, expect, run


@dataclass(frozen=True)
class Written:
    """A command that made a state."""

    result: Result
    state: int


class Strata:
    """A new database, and the commands that the jobs time on it."""

    def __init__(self, binaries: Path, db: Path, url: str = "", segments: str = "") -> None:
        """With a PostgreSQL `url`, the database is there, and `db` only names its files here."""
        self.binaries, self.db, self.address = binaries, db, url or db
        self.created, _ = self.command("init", *(["--segments", segments] if url else []))

    def command(self, *words: str | Path, status: int = 0) -> tuple[Result, dict[str, Any]]:
        result, printed = run(
            [self.binaries / "strata", *words, "--db", self.address, "--json"], status
        )
        return result, json.loads(printed)

    def copy(self, db: Path) -> "Strata":
        """A backup, which is a database of its own."""
        self.command("backup", db)
        other = copy.copy(self)
        other.db = other.address = db
        return other

    def library(self, task: str, **values: int | str) -> tuple[Result, float]:
        """Runs a task of the `bench` example, which reports the seconds that it took."""
        options = [f"--{name}={value}" for name, value in values.items()]
        result, printed = run([self.binaries / "examples/bench", task, self.db, *options])
        return result, float(printed)

    @contextmanager
    def serving(self) -> Iterator[tuple[str, dict[str, str]]]:
        """Serves it on loopback. Gives the address, and the headers that sign an editor in."""
        _, user = self.command("user", "add", "bench", "--role", "editor")
        credentials = base64.b64encode(f"{user['key']}:{user['secret']}".encode()).decode()
        command: list[str | Path] = [
            self.binaries / "strata",
            "serve",
            "--db",
            self.address,
            "--json",
        ]
        with (
            self.db.with_suffix(".log").open("w") as log,
            subprocess.Popen(
                [*command, "--listen", "127.0.0.1:0"], stdout=subprocess.PIPE, stderr=log
            ) as server,
        ):
            try:
                assert server.stdout, "it is a pipe"
                url = json.loads(server.stdout.readline())["url"].rstrip("/")
                yield url, {"Authorization": f"Basic {credentials}"}
            finally:
                server.terminate()

    @contextmanager
    def asking(self) -> Iterator[Callable[[str], list[tuple[object, ...]]]]:
        """Serves it, and gives a function that answers SQL over one open connection."""
        with (
            self.serving() as (url, headers),
            closing(HTTPConnection(urlsplit(url).netloc)) as http,
        ):

            def ask(query: str) -> list[tuple[object, ...]]:
                body = json.dumps({"query": query})
                http.request(
                    "POST", "/api/sql", body, headers | {"Content-Type": "application/json"}
                )
                return [tuple(row.values()) for row in json.load(http.getresponse())["rows"]]

            yield ask

    def import_file(self, path: Path, rows: int, *options: str) -> Written:
        result, report = self.command("import", path, *options)
        _expect_counts(f"import {path.name}", report, rows, 0)
        return Written(result, report["state"])

    def load_edits(self, edits: Edits, *options: str) -> Written:
        """Loads under the default commit type, insert-and-update."""
        result, report = self.command("load", edits.path, *options)
        _expect_counts(f"load {edits.path.name}", report, edits.inserted, edits.updated)
        return Written(result, report["state"])

    def post(self, version: str, edits: Edits) -> Result:
        result, report = self.command("post", version)
        _expect_counts(f"post {version}", report, edits.inserted, edits.updated)
        return result

    def diff(self, before: Written, after: Written, edits: Edits, out: Path) -> Result:
        references = f"default@{before.state}", f"default@{after.state}"
        result, report = self.command("diff", *references, "--out", out)
        _expect_counts("diff", report, edits.inserted, edits.updated)
        expect_rows(out, edits.inserted + edits.updated)
        return result

    def export(
        self, table: str, out: Path, rows: int, at: str = "default", extent: Sequence[float] = ()
    ) -> Result:
        bbox = ["--bbox", ",".join(map(str, extent))] if extent else []
        result, _ = self.command("export", table, out, "--at", at, *bbox)
        expect_rows(out, rows)
        return result


def _expect_counts(what: str, report: dict[str, Any], inserted: int, updated: int) -> None:
    counts = {"inserted": inserted, "updated": updated, "deleted": 0}
    expect(what, {name: report[name] for name in counts}, counts)


def expect_rows(path: Path, rows: int) -> None:
    """Counts a file's rows with another reader, and deletes it."""
    if path.suffix == ".parquet":
        found = pq.read_metadata(path).num_rows
    else:
        with closing(sqlite3.connect(path)) as db:
            tables = db.execute("SELECT table_name FROM gpkg_contents").fetchall()
            found = sum(db.execute(f'SELECT count(*) FROM "{t}"').fetchone()[0] for (t,) in tables)
    expect(f"rows of {path.name}", found, rows)
    path.unlink()
