"""A server under writes, which is killed or backed up."""

import http.client
import json
import shutil
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import count
from random import Random
from urllib.parse import urlsplit

from trials.results import Results, require
from trials.site import PATIENCE, ROWS, Asset, Rows, Site

CLIENTS = 4


class Server:
    """Each request inserts two rows, which must be there together or not at all."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdout, "it is a pipe"
        self.process, self.address = process, urlsplit(json.loads(process.stdout.readline())["url"])
        self.sent: set[int] = set()
        self.acknowledged: set[int] = set()
        self._keys = count(ROWS, 2)

    def connect(self) -> closing[http.client.HTTPConnection]:
        return closing(http.client.HTTPConnection(self.address.netloc, timeout=PATIENCE))

    def write(self, connection: http.client.HTTPConnection) -> None:
        key = next(self._keys)
        edits = [
            {"operation": "insert", "table": "assets", "values": {"id": one, **row._asdict()}}
            for one, row in pairs({key}).items()
        ]
        self.sent.add(key)
        body = json.dumps({"edits": edits}).encode()
        connection.request("POST", "/api/edits", body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        said = response.read()
        require(response.status == 200, f"a write got {response.status}: {said!r}")
        self.acknowledged.add(key)

    def export(self) -> bytes:
        with self.connect() as connection:
            connection.request("GET", "/api/tables/assets/export?format=csv")
            return connection.getresponse().read()

    def write_until_killed(self) -> None:
        with self.connect() as connection, suppress(OSError, http.client.HTTPException):
            while True:
                self.write(connection)

    @contextmanager
    def under_load(self) -> Iterator[None]:
        """Ends with a kill, while the clients are still writing."""
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(self.write_until_killed) for _ in range(CLIENTS)]
            try:
                while not self.acknowledged and not any(client.done() for client in clients):
                    time.sleep(0.001)
                yield
                require(self.process.poll() is None, "the server ended by itself")
            finally:
                self.process.kill()
        for client in clients:
            client.result()


def pairs(keys: set[int]) -> Rows:
    return {one: Asset(key, f"n{one}", "POINT (1 2)") for key in keys for one in (key, key + 1)}


@contextmanager
def serve(site: Site) -> Iterator[Server]:
    """Serves a fresh site on loopback, and ends with a kill."""
    site.reset()
    words = ["serve", "--listen", "127.0.0.1:0", "--anonymous", "editor"]
    with site.start(*words, log=subprocess.DEVNULL) as process:
        try:
            yield Server(process)
        finally:
            process.kill()


def _require_writes(site: Site, least: set[int], most: set[int]) -> None:
    rows = site.read()
    found = most & rows["default"].keys()
    require(least <= found, f"{len(least - found)} acknowledged writes are lost")
    expected = site.tables | {"default": site.tables["default"] | pairs(found)}
    require(rows == expected, "there are rows that no one wrote, or half a request")
    site.run("check")
    site.run("row", "set", "assets", "7", "height=6")


def kills(site: Site, random: Random, rounds: int, results: Results) -> None:
    def attempt(delay: float) -> str:
        with serve(site) as server, server.under_load():
            time.sleep(delay)
        _require_writes(site, server.acknowledged, server.sent)
        return "with every acknowledged write"

    for _ in range(max(1, rounds // 20)):
        delay = random.uniform(0, 0.3)
        results.record("`kill -9` of the server under writes", "serve", partial(attempt, delay))


def backups(site: Site, random: Random, rounds: int, results: Results) -> None:
    def attempt(delay: float) -> str:
        with serve(site) as server, server.under_load(), ThreadPoolExecutor(1) as pool:
            time.sleep(delay)
            earlier = set(server.acknowledged)
            compress = pool.submit(site.run, "compress", "--prune-before", "2999-01-01")
            site.run("backup", "backup")
            compress.result()
        shutil.rmtree(site.db)
        (site.folder / "backup").rename(site.db)
        _require_writes(site, earlier, server.sent)
        return "restored"

    for _ in range(max(1, rounds // 50)):
        delay = random.uniform(0, 0.3)
        results.record("A backup beside writes and a prune", "backup", partial(attempt, delay))


def crash(site: Site) -> Rows:
    """Leaves the site with commits that are only in the log, and returns the rows of `default`."""
    with serve(site) as server, server.connect() as connection:
        site.run("load", site.work / "assets.csv", "--table", "assets", "--version", "idle")
        for _ in range(5):
            server.write(connection)
    return site.tables["default"] | pairs(server.acknowledged)
