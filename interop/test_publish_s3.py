"""Publishing to a real S3 server, which is sometimes slow, failing or shared."""

import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import REFUSED
from publications import Bucket, Place, environment
from readers import assert_same, read


@pytest.fixture
def bucket():
    return Bucket()


@pytest.fixture
def lots(strata):
    (strata.folder / "lots.csv").write_text("id,area,geometry\n1,0,POINT (1 1)\n2,0,POINT (2 2)\n")
    strata("import", strata.folder / "lots.csv", "--key", "id")
    return strata


def assert_current(strata, place, table="lots"):
    place.extract(strata.folder / "out.parquet")
    assert_same(read(strata.folder / "out.parquet"), read(strata.export(table, "parquet")))


def globbed(place):
    """The row states that a reader of the glob finds."""
    files = (pq.read_table(pa.BufferReader(place.read(name))) for name in place.names())
    return sorted((row["id"], row["area"]) for file in files for row in file.to_pylist())


def is_data(request):
    return request.command == "PUT" and ".parquet" in request.path


def test_anybody_reads_a_public_bucket_and_nobody_a_private_one(lots, bucket):
    private = Bucket("private")
    for place in bucket, private:
        place.publish(lots, "lots")
    assert_current(lots, private)
    out = lots.folder / "out.csv"
    assert private.extract(out, "--anonymous", status=REFUSED)["error"]["kind"] == "refused"
    private.variables |= {"AWS_SECRET_ACCESS_KEY": "wrong"}
    assert "AWS_ACCESS_KEY_ID" in private.publish(lots, "lots", status=REFUSED)["error"]["hint"]

    bucket.variables = environment(AWS_ENDPOINT_URL=f"http://{bucket.host}")
    assert_current(lots, bucket)
    assert_current(lots, Place(f"http://{bucket.host}/{bucket.root}"))


def test_requests_that_fail_hang_or_lose_their_answer_are_repeated(lots, bucket):
    seen, released = {}, threading.Event()

    def interfere(request, forward):
        what = request.command, request.path, request.body, request.headers.get("Range")
        seen[what] = seen.get(what, 0) + 1
        if seen[what] == 1 and request.command == "PUT":
            forward()
        if seen[what] == 2 and request.path.endswith(".parquet"):
            return released.wait(5) and None
        return (503, {}, b"") if seen[what] == 1 else forward()

    bucket.variables |= {"AWS_TIMEOUT": "1s"}
    with bucket.behind(interfere):
        assert bucket.publish(lots, "lots")["inserted"] == 2
        assert_current(lots, bucket)
        released.set()
    assert [n for (_, path, *_), n in seen.items() if path.endswith(".parquet")] == [3, 3]
    assert globbed(bucket) == [(1, 0), (2, 0)]


def test_a_server_that_stays_down_is_an_error_that_names_the_file(lots, bucket):
    name = bucket.publish(lots, "lots")["files"][0]

    def interfere(request, forward):
        is_down = request.command == "GET" and name in request.path
        return (500, {}, b"") if is_down else forward()

    with bucket.behind(interfere):
        error = bucket.extract(lots.folder / "out.csv", status=REFUSED)["error"]
    assert (error["kind"], error["file"]) == ("io", f"{bucket.url}/{name}")
    assert not (lots.folder / "out.csv").exists()


@pytest.mark.parametrize("writes", range(4))
def test_a_publisher_that_is_killed_between_any_two_writes(lots, bucket, writes):
    done, reached, killed = [], threading.Event(), threading.Event()

    def interfere(request, forward):
        if request.command == "PUT" and len(done) == writes:
            reached.set()
            return killed.wait(30) and None
        done.extend([request.path] * (request.command == "PUT"))
        return forward()

    with bucket.behind(interfere), bucket.start_publishing(lots, "lots") as publisher:
        assert reached.wait(30)
        publisher.kill()
        killed.set()
    assert globbed(bucket) == ([(1, 0), (2, 0)] if writes > 1 else [])
    lots("row", "set", "lots", 1, "area=5")
    bucket.publish(lots, "lots")
    assert globbed(bucket) == [(1, 0), (1, 5), (2, 0)]
    assert b"With DuckDB" in bucket.read("README.md")
    assert_current(lots, bucket)


@pytest.mark.parametrize("held", ["manifest.json", ".parquet"])
def test_a_publisher_that_stalls_while_another_goes_on_does_no_harm(lots, bucket, held):
    bucket.publish(lots, "lots")
    lots("row", "set", "lots", 1, "area=1")
    direct, reached, overtaken = Place(**vars_of(bucket)), threading.Event(), threading.Event()

    def interfere(request, forward):
        if request.command == "PUT" and request.path.endswith(held):
            reached.set()
            overtaken.wait(30)
        return forward()

    with bucket.behind(interfere), bucket.start_publishing(lots, "lots") as slow:
        assert reached.wait(30)
        lots("row", "set", "lots", 1, "area=2")
        direct.publish(lots, "lots", "--roll-up", "--grace", "0s")
        overtaken.set()
        assert slow.wait(30) == 0, slow.stderr.read()
    assert_current(lots, bucket)
    bucket.publish(lots, "lots", "--grace", "0s")
    assert globbed(bucket) == [(1, 0), (1, 1), (1, 2), (2, 0)]


def vars_of(place):
    return {name: getattr(place, name) for name in ("url", "files", "root", "variables")}


def test_a_large_file_goes_up_in_parts_and_appears_only_whole(strata, bucket):
    rng, parts = random.Random(3), []
    scans = pa.table({"id": range(200), "scan": [rng.randbytes(100_000) for _ in range(200)]})
    pq.write_table(scans, strata.folder / "scans.parquet")
    strata("import", strata.folder / "scans.parquet", "--key", "id")

    def refuse_a_part(request, forward):
        parts.append(request.command)
        return (403, {}, b"") if "partNumber=2" in request.path else forward()

    with bucket.behind(refuse_a_part):
        bucket.publish(strata, "scans", status=REFUSED)
    assert (bucket.names(), parts[-1]) == ([], "DELETE")

    def fail_once(request, forward):
        parts.extend([request.path] * is_data(request))
        return (500, {}, b"") if is_data(request) and len(parts) == 1 else forward()

    parts.clear()
    with bucket.behind(fail_once):
        bucket.publish(strata, "scans")
    assert (len(parts), len(set(parts))) == (4, 3)
    assert_current(strata, bucket, "scans")


def test_listings_of_more_than_a_thousand_objects(lots, bucket):
    data = bucket.read(bucket.publish(lots, "lots")["files"][0])
    lots("row", "set", "lots", 1, "area=5")
    last = bucket.publish(lots, "lots")["files"][0]
    # They are named like what losing publishers leave, and are listed before the newest file.
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: bucket.write(f"0000000001-{n:08x}.parquet", data), range(1050)))
    assert bucket.names().index(last) == 1051

    out, glob = lots.folder / "out.csv", Place(**vars_of(bucket) | {"url": f"{bucket.url}/0*"})
    glob.extract(out, "--columns", "id,area")
    assert out.read_text().split() == ["id,area", "1,5", "2,0"]
    assert bucket.publish(lots, "lots", "--grace", "0s")["removed"] == 1050
    assert globbed(bucket) == [(1, 0), (1, 5), (2, 0)]

    bucket.files.delete_file(f"{bucket.root}/{last}")
    assert bucket.extract(out, status=REFUSED)["error"]["file"] == f"{bucket.url}/{last}"


def test_two_followers_keep_up_until_they_are_stopped(lots, bucket):
    followers = [bucket.start_publishing(lots, "lots", "--follow", "--every", "0s") for _ in "ab"]
    try:
        for follower in followers:
            assert follower.stderr.readline()
        for area in range(1, 6):
            lots("row", "set", "lots", 1, f"area={area}")
        deadline = time.monotonic() + 30
        while (1, 5) not in globbed(bucket):
            assert time.monotonic() < deadline
            time.sleep(0.05)
    finally:
        for follower in followers:
            follower.send_signal(signal.SIGTERM)
        said = [follower.communicate(timeout=30) for follower in followers]
    assert [follower.returncode for follower in followers] == [0, 0], said
    assert globbed(bucket) == [*((1, area) for area in range(6)), (2, 0)]
    assert_current(lots, bucket)
