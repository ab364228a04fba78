"""The catalog in PostgreSQL and the segments in S3."""

import csv
import itertools
import json
import random
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPException

import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from pyarrow import fs

from cluster import Cluster, Postgres
from harness import BINARY, REFUSED, Strata
from server import serve

NOTES = "/data/v3/ed-fi/notes"


@pytest.fixture(scope="module")
def postgres():
    with Postgres.running() as server:
        yield server


@pytest.fixture
def cluster(postgres, tmp_path):
    return Cluster(postgres, tmp_path)


@pytest.fixture
def first(cluster):
    machine = cluster.machine()
    machine("init", "--segments", cluster.bucket.url)
    return machine


def load_points(strata, rows, seed=0, table="points", start=0, width=1000):
    """A row takes about `width` bytes, and its key says nothing of its place."""
    rng, path = np.random.default_rng(seed), strata.folder / "points.parquet"
    points = shapely.points(np.random.default_rng(start).uniform(0, 1000, (rows, 2)))
    filler = [rng.bytes(width) for _ in range(rows)]
    shapes = {"geometry": {"encoding": "WKB", "geometry_types": ["Point"], "crs": None}}
    geo = json.dumps({"version": "1.1.0", "primary_column": "geometry", "columns": shapes})
    keys = range(start, start + rows)
    columns = {"id": keys, "filler": filler, "geometry": shapely.to_wkb(points)}
    pq.write_table(pa.table(columns, metadata={"geo": geo}), path)
    how = ("load",) if start else ("import", "--key", "id")
    strata(*how, path, "--table", table)
    return path.stat().st_size


def text(strata, table, *options):
    return strata.export(table, "csv", *options).read_text()


def stored(cluster):
    listed = cluster.bucket.files.get_file_info(
        fs.FileSelector(cluster.bucket.root, recursive=True)
    )
    return {file.base_name: file.path for file in listed if file.extension == "seg"}


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_the_demo_gives_the_same_on_both_forms(cluster, tmp_path):
    def demo(*options):
        machine = cluster.machine()
        command = [BINARY, "demo", machine.folder / "demo", "--json", *options]
        done = subprocess.run(command, capture_output=True, text=True, env=machine.variables)
        assert done.returncode == 0, done.stderr
        assert cluster.password not in done.stdout + done.stderr
        told = ("inserted", "updated", "deleted", "state", "conflicts", "problems")
        steps = json.loads(done.stdout)["steps"]
        return [(step["status"], [step["result"].get(name) for name in told]) for step in steps]

    assert demo("--db", cluster.url, "--segments", cluster.bucket.url) == demo()
    assert cluster.machine()("conflicts", "study")["conflicts"] == 1


def test_a_photo_is_one_object_in_the_bucket_until_it_is_pruned(cluster, first):
    def values():
        selector = fs.FileSelector(cluster.bucket.root, recursive=True)
        return [
            it.size for it in cluster.bucket.files.get_file_info(selector) if it.extension == "val"
        ]

    photo = random.Random(0).randbytes(300_000)
    (first.folder / "a.jpg").write_bytes(photo)
    first("table", "create", "poles", "--column", "tag:text", "--key", "tag")
    first("row", "insert", "poles", "tag=P1")
    first("attachment", "add", "poles", "P1", first.folder / "a.jpg")
    second = cluster.machine()
    second("row", "set", "poles__ATTACH", "1", "ATT_NAME=b.jpg")
    second("compress")
    cluster.machine()("attachment", "get", "poles", "P1", "b.jpg", first.folder / "b.jpg")
    assert (first.folder / "b.jpg").read_bytes() == photo
    assert (values(), second("check")["problems"]) == ([len(photo)], [])

    first("row", "delete", "poles", "P1")
    cluster.sql("UPDATE storage SET grace = 0")
    first("compress", "--prune-before", "2100-01-01")
    assert values() == []


def test_a_backup_moves_all_history_there_and_back(cluster, tmp_path):
    machine = cluster.machine()
    local = Strata(machine.folder, machine.folder / "db", machine.variables)
    local("init")
    load_points(local, 600)
    local("version", "create", "work")
    load_points(local, 500, seed=1)
    local("row", "delete", "points", "7", "--version", "work")
    local("compress")
    local("backup", cluster.url, "--segments", cluster.bucket.url)
    refusal = local("backup", cluster.url, "--segments", cluster.bucket.url, status=REFUSED)
    assert "already" in refusal["error"]["message"]
    shared = cluster.machine()
    shared("backup", tmp_path / "back")
    back = Strata(cluster.machine().folder, tmp_path / "back")
    for copy in shared, back:
        assert copy("log", "work") == local("log", "work")
        assert copy("check") == local("check")
        for at in "default@1", "default", "work":
            assert text(copy, "points", "--at", at) == text(local, "points", "--at", at)


def test_a_cold_machine_fetches_little_for_a_key_or_an_extent(cluster, first):
    size = load_points(first, 30_000)
    for question in ("--where", "id = 12345"), ("--bbox", "500,500,520,520"):
        cold, cluster.s3.received = cluster.machine(), 0
        answer = text(cold, "points", *question)
        assert answer == text(first, "points", *question)
        assert answer.count("\n") > 1
        assert 0 < cluster.s3.received < size / 10
        cluster.s3.received = 0
        assert (text(cold, "points", *question), cluster.s3.received) == (answer, 0)


def test_a_cold_machine_asks_in_few_requests_and_fewer_rounds(cluster, first):
    for start in range(0, 120_000, 40_000):
        load_points(first, 40_000, start=start, width=100)
    files, latency, asked = len(stored(cluster)), 0.15, []
    assert files >= 3

    def slowly(data):
        asked.append(time.monotonic())
        time.sleep(latency)

    def rounds(question):
        """The longest chain of requests that were each sent after the answer to the one before."""
        asked.clear()
        exported = cluster.machine().export("points", "parquet", *question)
        assert pq.read_table(exported) == pq.read_table(
            first.export("points", "parquet", *question)
        )
        count, answered = 0, 0.0
        for moment in sorted(asked):
            if moment > answered:
                count, answered = count + 1, moment + latency
        return count

    cluster.s3.meddle = slowly
    for question, most_requests, most_rounds in (
        (("--where", "id = 54321"), 3 * files + 3, 5),
        (("--bbox", "500,500,520,520"), 8 * files + 60, 6 + files),
        ((), 16 * files, 4 + 6 * files),
    ):
        # A busy machine can make a request late, so that it passes for a round of its own.
        assert any(rounds(question) <= most_rounds for _ in range(5))
        assert 0 < len(asked) <= most_requests


def test_a_request_asks_the_catalog_once_and_sees_what_came_before_it(cluster, first):
    first(
        "table",
        "create",
        "notes",
        "--column",
        "code:text",
        "--column",
        "n:integer",
        "--key",
        "code",
    )
    with serve(first) as one, serve(cluster.machine()) as other:
        user, asked = one.user("writer"), []
        for n in range(20):
            writer, reader = (one, other) if n % 4 < 2 else (other, one)
            assert writer.call("POST", NOTES, user, {"code": "a", "n": n}).status < 300
            assert [reader.get(NOTES, user).json()[0]["n"] for _ in range(2)] == [n, n]
        cluster.catalog.meddle = asked.append
        assert all(reader.get(NOTES, user).status == 200 for _ in range(20))
        assert 20 <= len(asked) < 40
        first("user", "revoke", "writer")
        assert reader.get(NOTES, user).status == 401


def test_a_frozen_catalog_is_given_up_on_and_a_lock_is_waited_for(cluster, first):
    first.db += "&connect_timeout=1"
    with psycopg.connect(cluster.postgres.url) as holder, ThreadPoolExecutor() as pool:
        holder.execute(f"SELECT FROM {cluster.schema}.turn FOR UPDATE")
        created = pool.submit(first, "version", "create", "patient")
        time.sleep(4)
        assert not created.done()
        holder.rollback()
        created.result()
    frozen, thawed = threading.Event(), threading.Event()

    def freeze(data):
        if b"UPDATE turn" in data:
            frozen.set()
        if frozen.is_set():
            thawed.wait(60)

    cluster.catalog.meddle = freeze
    error = first("version", "create", "lost", status=REFUSED)["error"]
    thawed.set()
    assert error["kind"] == "unavailable"
    assert "PostgreSQL does not answer" in json.dumps(error)
    first("version", "create", "lost")


def test_of_two_inits_at_once_one_is_told_that_there_is_a_database(cluster):
    both = threading.Barrier(2)
    cluster.catalog.meddle = lambda data: b"CREATE SCHEMA" in data and both.wait(60) < 0

    def init(machine):
        command = [BINARY, "init", "--db", machine.db, "--segments", cluster.bucket.url]
        return subprocess.run(command, capture_output=True, text=True, env=machine.variables)

    with ThreadPoolExecutor() as pool:
        done = pool.map(init, [cluster.machine(), cluster.machine()])
        won, lost = sorted(done, key=lambda it: it.returncode)
    assert (won.returncode, lost.returncode) == (0, REFUSED)
    assert "there is a database here already" in lost.stderr


def test_the_cache_keeps_to_its_size_and_mends_itself(cluster, first):
    for table in "abcde":
        load_points(first, 1000, ord(table), table)
    small = cluster.machine(STRATA_CACHE_MB="3")
    for table in "abcde":
        assert text(small, table) == text(first, table)
    copies = list((small.folder / "cache").rglob("*.seg"))
    assert 0 < sum(copy.stat().st_blocks * 512 for copy in copies) <= 3_000_000
    for copy in copies:
        copy.write_bytes(copy.read_bytes().replace(b"\x07", b"\x08"))
    assert text(small, "e") == text(first, "e")


def test_damage_in_the_bucket_is_found_even_with_a_good_cache(cluster, first):
    load_points(first, 1000)
    ((name, path),) = stored(cluster).items()
    content = bytearray(cluster.bucket.files.open_input_file(path).read())
    content[50_000] ^= 1
    with cluster.bucket.files.open_output_stream(path) as file:
        file.write(content)
    assert name in first("check", status=REFUSED)["problems"][0]
    out = cluster.folder / "out.csv"
    assert name in cluster.machine()("export", "points", out, status=REFUSED)["error"]["file"]


@pytest.mark.parametrize("cut", ["before", "after"])
def test_a_commit_whose_answer_is_lost_is_neither_dropped_nor_doubled(cluster, first, cut):
    first("table", "create", "counts", "--column", "n:integer")
    cuts = iter([None, cut])  # The first commit draws a key.
    cluster.catalog.meddle = lambda data: next(cuts, None) if b"; COMMIT" in data else None
    answer = first("row", "insert", "counts", "n=1", status=0 if cut == "after" else REFUSED)
    assert next(cuts, "used") == "used"
    if cut == "before":
        assert "PostgreSQL" in answer["error"]["message"]
        assert "nothing was written" in answer["error"]["hint"]
    assert text(first, "counts").count("\n") == (2 if cut == "after" else 1)


def test_a_replaced_file_stays_for_as_long_as_another_machine_reads_it(cluster, first):
    cluster.sql("UPDATE storage SET grace = 3")
    load_points(first, 30_000)
    (old, *_), reader = stored(cluster), cluster.machine()
    with serve(reader) as server:
        user = server.user("reader", "reader")
        # The feed holds its state open while the client takes its time.
        with server.open("/feed?after=0&format=arrow&table=points", user) as feed:
            events = pa.ipc.open_stream(feed)
            load_points(first, 30_000, seed=1)
            for _ in range(4):
                first("compress")
                time.sleep(1.5)
            assert old not in {file for (file,) in cluster.sql("SELECT file FROM segments")}
            assert old in stored(cluster)
            assert events.read_all()["operation"].to_pylist().count("INSERT") == 30_000
    wait_until(lambda: first("compress") and old not in stored(cluster))
    assert set(stored(cluster)) >= {f for (f,) in cluster.sql("SELECT file FROM segments") if f}


def test_a_scheduled_job_runs_on_one_server(cluster, first):
    config = '[[jobs]]\nkind = "compress"\nevery = "1h"\n[log]\nlevel = "debug"'
    with ExitStack() as stack:
        servers = [stack.enter_context(serve(cluster.machine(), config=config)) for _ in range(3)]
        wait_until(lambda: all("job" in server.log.read_text() for server in servers))
        assert sum("job ran" in server.log.read_text() for server in servers) == 1


class Traffic:
    """Clients that take each request to any of the servers."""

    def __init__(self, servers, token):
        self.servers, self.token, self.stop = servers, token, threading.Event()
        self.acknowledged, self.posts, self.refusals = set(), 0, set()
        self.copy, self.position = {}, 0

    def call(self, method, path, body=None):
        """The answer, unless the server or one of its services is away."""
        try:
            answer = random.choice(self.servers).call(method, path, self.token, body)
        except (OSError, HTTPException):
            return None
        if answer.status == 503:
            self.refusals.add(answer.json()["detail"])
            time.sleep(0.1)
            return None
        assert answer.status < 300, answer.body
        return answer

    def write(self, name, root=""):
        # Large enough that merging a few of them makes a file.
        note = {"tag": name, "body": random.randbytes(20_000).hex()}
        return self.call("POST", root + NOTES, note) is not None

    def edit(self, writer):
        for count in itertools.takewhile(lambda _: not self.stop.is_set(), itertools.count()):
            if self.write(name := f"{writer}-{count}"):
                self.acknowledged.add(name)

    def post(self):
        for count in itertools.takewhile(lambda _: not self.stop.is_set(), itertools.count()):
            name = f"posted-{count}"
            if self.write(name, "/versions/crew") and self.call(
                "POST", "/api/versions/crew/post", {}
            ):
                self.acknowledged.add(name)
                self.posts += 1

    def catch_up(self):
        versions = self.call("GET", "/changeQueries/v1/availableChangeVersions")
        newest = versions.json()["newestChangeVersion"] if versions else 0
        window = f"{NOTES}?minChangeVersion={self.position + 1}&maxChangeVersion={newest}"
        page = "&limit=50"
        while newest > self.position:
            # A page token holds on any server, so a failed page is asked for again.
            answers = (self.call("GET", window + page) for _ in range(20))
            if not (answer := next(filter(None, answers), None)):
                return
            self.copy |= {row["tag"]: row["body"] for row in answer.json()}
            if not (token := answer.headers["Next-Page-Token"]):
                self.position = newest
            page = f"&pageToken={token}&pageSize=50"

    def follow(self):
        while not self.stop.wait(0.2):
            self.catch_up()

    def wait_for_progress(self):
        writes, posts, position = len(self.acknowledged), self.posts, self.position
        wait_until(lambda: len(self.acknowledged) > writes + 20 and self.posts > posts)
        wait_until(lambda: self.position > position)


def test_three_servers_lose_nothing_while_they_and_their_services_fail(cluster, first):
    cluster.sql("UPDATE storage SET grace = 20")
    load_points(first, 1000)
    first(
        "table", "create", "notes", "--column", "tag:text", "--column", "body:text", "--key", "tag"
    )
    first("version", "create", "crew")
    config = '[[jobs]]\nkind = "compress"\nevery = "2s"'
    with ExitStack() as stack, ThreadPoolExecutor(5) as pool:
        servers = [stack.enter_context(serve(cluster.machine(), config=config)) for _ in range(3)]
        user = servers[0].user("vendor")
        traffic = Traffic(servers, servers[0].token(user))
        live = stack.enter_context(servers[1].open("/feed/live?start=now&table=notes", user))
        work = [pool.submit(traffic.edit, f"w{n}") for n in range(3)]
        work += [pool.submit(traffic.post), pool.submit(traffic.follow)]
        try:
            assert any(b'"INSERT"' in line for line in itertools.islice(live, 20))
            traffic.wait_for_progress()
            servers[0].process.kill()
            traffic.wait_for_progress()
            cluster.postgres("crash")
            wait_until(lambda: any("PostgreSQL" in refusal for refusal in traffic.refusals))
            cluster.postgres("resume")
            traffic.wait_for_progress()
            cluster.s3.up = False
            cold = cluster.machine()("export", "points", first.folder / "out.csv", status=REFUSED)
            assert (cold["error"]["kind"], "S3 bucket" in cold["error"]["message"]) == (
                "unavailable",
                True,
            )
            cluster.s3.up = True
            traffic.wait_for_progress()
        finally:
            traffic.stop.set()
            for each in work:
                each.result()
        newest = first("log")["states"][0]["id"]
        wait_until(lambda: traffic.catch_up() or traffic.position >= newest)
        assert all(cluster.password not in server.log.read_text() for server in servers)
    last = cluster.machine()
    with last.export("notes", "csv").open(newline="") as file:
        notes = {row["tag"]: row["body"] for row in csv.DictReader(file)}
    assert notes.keys() >= traffic.acknowledged
    assert notes == traffic.copy
    assert last("check")["problems"] == []
    assert cluster.sql("SELECT count(file) > 1 FROM segments") == [(True,)]
