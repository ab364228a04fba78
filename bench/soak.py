"""Posts and reads on one server beside `compress`, at a fixed rate, and samples its memory.

It fails if an answer or the final data differs from a model, or if memory passes `--most`.
"""

import argparse
import csv
import http.client
import io
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any
from urllib.parse import urlsplit

from build import TARGET, build
from measure import BenchmarkError, disk, expect

MB = 1_000_000
VERSIONS = 8
"""Each edits rows of its own, so none conflicts. One is replaced by a new version at every turn."""
PERIODS = 6
"""The rows of the report."""


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--duration", type=float, default=3600, help="in seconds (%(default)s)")
    add("--rate", type=float, default=2, help="posts a second, each with its reads (%(default)s)")
    add("--edits", type=int, default=20, help="rows that a post changes (%(default)s)")
    add("--rows", type=int, default=250_000, help="of the table (%(default)s)")
    add("--compress-every", type=float, default=30, metavar="SECONDS", help="(%(default)s)")
    add("--most", type=int, default=400, metavar="MB", help="of resident memory (%(default)s)")
    add("--seed", type=int, default=1, help="of the data and the edits (%(default)s)")
    add("--work", type=Path, default=TARGET / "soak", help="for scratch files (target/soak)")
    add("--binaries", type=Path, metavar="DIR", help="use this build, such as target/debug")
    args = parser.parse_args()
    if min(args.duration, args.rate, args.edits, args.compress_every) <= 0:
        parser.error("--duration, --rate, --edits and --compress-every must be above 0")
    if args.rows < VERSIONS * args.edits:
        parser.error(f"--rows is at least {VERSIONS} times --edits")
    return args


@dataclass(frozen=True)
class Sample:
    """The server at one moment. Sizes are in bytes."""

    seconds: float
    posts: int
    resident: int
    heap: int
    deleted_files: int
    """The size of the files that it keeps mapped although they have been deleted."""
    cpu_seconds: float


def sample(pid: int, seconds: float, posts: int) -> Sample:
    process = Path(f"/proc/{pid}")
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    resident, heap = (int(status[name].split()[0]) * 1024 for name in ("VmRSS", "RssAnon"))
    maps = (process / "maps").read_text().splitlines()
    spans = [line.split()[0].split("-") for line in maps if line.endswith(".seg (deleted)")]
    deleted = sum(int(end, 16) - int(start, 16) for start, end in spans)
    user, system = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
    cpu = (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
    return Sample(seconds, posts, resident, heap, deleted, cpu)


class Client:
    """Edits and reads through the server, and keeps a model of what `default` must hold."""

    def __init__(self, url: str, args: argparse.Namespace) -> None:
        self.connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=600)
        self.random, self.edits = Random(args.seed), args.edits
        self.readings = [0] * args.rows
        self.posts = 0
        for index in range(VERSIONS):
            self.ask("POST", "/api/versions", {"name": f"job{index}"})

    def fetch(self, method: str, path: str, body: object = None) -> bytes:
        content = None if body is None else json.dumps(body)
        self.connection.request(method, path, content, {"Content-Type": "application/json"})
        response = self.connection.getresponse()
        answer = response.read()
        if response.status >= 300:
            raise BenchmarkError(f"{method} {path} got {response.status}: {answer!r}")
        return answer

    def ask(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        answer: dict[str, Any] = json.loads(self.fetch(method, path, body))
        return answer

    def edit_and_post(self) -> None:
        self.posts += 1
        index = self.posts % VERSIONS
        version = f"job{index}"
        keys = self.random.sample(range(index, len(self.readings), VERSIONS), self.edits)
        change = {"operation": "update", "table": "meters", "values": {"reading": self.posts}}
        edits = [change | {"key": str(key)} for key in keys]
        self.ask("POST", "/api/edits", {"version": version, "edits": edits})
        posted = self.ask("POST", f"/api/versions/{version}/post", {})
        expect("posted rows", posted["updated"], self.edits)
        for key in keys:
            self.readings[key] = self.posts
        if index == 0:
            self.ask("DELETE", f"/api/versions/{version}")
            self.ask("POST", "/api/versions", {"name": version})

    def read(self) -> None:
        """Asks for what a server remembers between requests: pages, collections and the log."""
        offset = self.random.randrange(len(self.readings))
        page = self.ask("GET", f"/api/tables/meters/rows?limit=20&offset={offset}")
        found = [row["values"]["reading"] for row in page["rows"]]
        expect("a page", found, self.readings[offset : offset + 20])
        feature = self.ask("GET", f"/ogc/collections/meters/items/{offset}")
        expect("a feature", feature["properties"]["reading"], self.readings[offset])
        expect("the log", self.ask("GET", "/api/log?limit=5")["total"], self.posts + 1)

    def require_final_data(self) -> None:
        text = self.fetch("GET", "/api/tables/meters/export?format=csv").decode("utf-8-sig")
        found = [(int(row["id"]), int(row["reading"])) for row in csv.DictReader(io.StringIO(text))]
        if sorted(found) != list(enumerate(self.readings)):
            raise BenchmarkError("the final table differs from the model")


class Site:
    """A database with one table of points."""

    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.db = folder / "db"
        self.words: list[str | Path] = [args.binaries / "strata", "--db", self.db, "--json"]
        random = Random(args.seed)
        with (folder / "meters.csv").open("w") as file:
            file.write("id,reading,note,geometry\n")
            for key in range(args.rows):
                point = f"POINT ({random.uniform(5, 6):.6f} {random.uniform(52, 53):.6f})"
                file.write(f"{key},0,n{random.randbytes(60).hex()},{point}\n")
        self.run("init")
        self.run("import", folder / "meters.csv", "--key", "id", "--crs", "EPSG:4326")

    def run(self, *words: str | Path) -> None:
        done = subprocess.run([*self.words, *words], capture_output=True, text=True, check=False)
        if done.returncode:
            raise BenchmarkError(f"strata {words[0]} ended with {done.returncode}\n{done.stderr}")

    def compress_until(self, stop: threading.Event, pause: float) -> int:
        """Returns how often it ran."""
        runs = 0
        while not stop.wait(pause):
            self.run("compress")
            runs += 1
        return runs


def work(client: Client, pid: int, args: argparse.Namespace) -> list[Sample]:
    start, samples = time.monotonic(), list[Sample]()
    while (seconds := time.monotonic() - start) < args.duration:
        client.edit_and_post()
        client.read()
        if not samples or seconds - samples[-1].seconds >= 1:
            samples.append(sample(pid, seconds, client.posts))
        time.sleep(max(0, start + client.posts / args.rate - time.monotonic()))
    return samples


def report(samples: list[Sample], duration: float) -> str:
    """The peaks of each period."""
    lines = [
        "| Until | Posts | Resident | Heap | Deleted files | Server's CPU |",
        "|---|---|---|---|---|---|",
    ]
    for period in range(PERIODS):
        if some := [it for it in samples if int(it.seconds * PERIODS / duration) == period]:
            sizes = zip(*((it.resident, it.heap, it.deleted_files) for it in some), strict=True)
            peaks = " | ".join(f"{max(column) / MB:.0f} MB" for column in sizes)
            until, last = duration * (period + 1) / PERIODS, some[-1]
            lines.append(f"| {until:.0f} s | {last.posts:,} | {peaks} | {last.cpu_seconds:.0f} s |")
    return "\n".join(lines)


def soak(site: Site, args: argparse.Namespace) -> None:
    serve = [*site.words, "serve", "--listen", "127.0.0.1:0", "--anonymous", "editor"]
    first_size, stop = disk(site.db), threading.Event()
    with (
        subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server,
        ThreadPoolExecutor(1) as pool,
    ):
        try:
            assert server.stdout, "it is a pipe"
            client = Client(json.loads(server.stdout.readline())["url"], args)
            compresses = pool.submit(site.compress_until, stop, args.compress_every)
            samples = work(client, server.pid, args)
            print(report(samples, args.duration))
            client.require_final_data()
        finally:
            stop.set()
            server.terminate()
    runs = compresses.result()
    site.run("check")
    print(
        f"\n{client.posts:,} posts beside {runs:,} runs of compress. The database went from "
        f"{first_size / MB:.0f} to {disk(site.db) / MB:.0f} MB, equals the model, and passes check."
    )
    if (peak := max(it.resident for it in samples) / MB) > args.most:
        raise BenchmarkError(f"the server took {peak:.0f} MB, which is more than {args.most}")


def main() -> None:
    args = arguments()
    args.binaries = (args.binaries or build()).resolve()
    args.work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=args.work) as folder:
        soak(Site(args, Path(folder)), args)


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(f"error: {error}")
