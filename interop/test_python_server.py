"""What only Python does through a server: rows as Arrow, credentials and Ctrl-C."""

import datetime as dt
import math
import signal
import socket
import subprocess
import time
from decimal import Decimal

import pyarrow as pa
import pytest
from geopandas.testing import assert_geodataframe_equal

from frames import geostrata, heights, poles
from harness import BINARY, Strata, counts
from server import serve
from test_python_threads import ENDLESS, interrupted, many


@pytest.fixture
def server(db, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    for name in "STRATA_KEY", "STRATA_SECRET":
        monkeypatch.delenv(name, raising=False)
    with serve(Strata(tmp_path, db.address)) as running:
        yield running


def signed_in(server, account):
    return geostrata.open(server.url, key=account.key, secret=account.secret)


@pytest.fixture
def remote(db, server):
    return signed_in(server, db.add_user("ann", "editor"))


def test_rows_are_those_of_the_database_itself(db, remote):
    db.execute("CREATE VIEW short AS SELECT tag, geometry FROM poles WHERE height < 10")
    db.execute("UPDATE poles SET height = 12 WHERE tag = 'P2'")
    db.import_(many(50_000), "many", key="id")
    for read in [
        lambda it: it.read("poles"),
        lambda it: it.read("poles", at=1, columns=["height"], where="height < 10", keys=["P2"]),
        lambda it: it.read("poles", bbox=(155_030, 0, 156_000, 500_000), with_batch=True),
        lambda it: it.read("poles", where="false"),
        lambda it: it.read("poles", crs=4326),
        lambda it: it.read("short", crs=4326),
        lambda it: it.read("short", columns="tag"),
        lambda it: it.read("many"),
        lambda it: it.sql("SELECT NULL AS nothing, geometry FROM poles ORDER BY tag"),
        lambda it: it.diff(1, 3).rows("poles", before=True),
        lambda it: it.diff(1, 2).rows("poles"),
    ]:
        here, there = read(db), read(remote)
        assert pa.table(there).equals(pa.table(here), check_metadata=True)
        assert (there.state, there.columns, len(there)) == (here.state, here.columns, len(here))
    assert remote.get("poles", "P2").height == 12
    assert remote.get("poles", "P9") is None


def test_parameters_and_keys_arrive_exactly(db, remote):
    values = [b"\0\xff", 0.1 + 0.2, 5e-324, 2**63 - 1, "a,b", True]
    for each in db, remote:
        row = each.sql("SELECT ? AS a, ? AS b, ? AS c, ? AS d, ? AS e, ? AS f", values).first()
        assert list(row.values()) == values
        assert math.isnan(each.sql("SELECT ? AS a", [math.nan]).first().a)
    key = ('x,"y"', dt.date(2020, 2, 29), b"\0\1", Decimal("1.50"))
    remote.import_(
        pa.table({name: [cell] for name, cell in zip("abcd", key, strict=True)}),
        "odd",
        key=list("abcd"),
    )
    assert tuple(remote.get("odd", key).values()) == key
    assert [it.operation for it in remote.history("odd", key)] == ["INSERT"]


def test_a_frame_is_imported_with_its_types_and_errors(db, remote):
    frame = poles().astype({"kind": "category"})
    assert counts(remote.import_(frame, "again", key="tag")) == (3, 0, 0)
    assert_geodataframe_equal(db.read("again").to_geopandas(), db.read("poles").to_geopandas())
    assert counts(remote.import_(frame.iloc[:0], "none", key="tag")) == (0, 0, 0)
    seen = remote.import_(frame.assign(height=1.0), "poles", dry_run=True).seen
    with pytest.raises(geostrata.StaleError):
        remote.import_(frame.assign(height=2.0), "poles", expect=seen)
    assert remote.import_(frame.assign(height=1.0), "poles", expect=seen).updated == 3
    messages = []
    for each in db, remote:
        with pytest.raises(geostrata.DuplicateKeyError) as repeated:
            each.import_(poles().iloc[[0, 1, 0]], "twice", key="tag")
        messages.append(str(repeated.value))
    assert messages[0] == messages[1]


def test_grants_hold_for_rows_as_arrow(db, server):
    db.import_(poles(), "hidden", key="tag")
    db.execute("UPDATE poles SET height = 1")
    grant = {"table": "poles", "rows": [{"column": "kind", "values": ["wood"]}]}
    reader = signed_in(server, db.add_user("rita", "reader", grants=[grant]))
    assert heights(reader) == {"P1": 1}
    assert [it.tag for it in reader.sql("SELECT tag FROM poles")] == ["P1"]
    assert [it.tag for it in reader.diff(1, 3).rows()] == ["P1"]
    for call in lambda: reader.read("hidden"), lambda: reader.diff(1, 3).rows("hidden"):
        with pytest.raises(geostrata.NotFoundError):
            call()
    with pytest.raises(geostrata.ForbiddenError):
        reader.import_(poles(), "poles")


def test_the_account_is_given_or_in_the_environment_or_stored(db, server, monkeypatch):
    ann, bob, cy = (db.add_user(name, "reader") for name in ("ann", "bob", "cy"))
    with pytest.raises(geostrata.ForbiddenError):
        geostrata.open(server.url).tables()
    with monkeypatch.context() as environment:
        environment.setenv("STRATA_KEY", ann.key)
        environment.setenv("STRATA_SECRET", ann.secret)
        environment.setenv("STRATA_DB", server.url)
        assert geostrata.open().whoami().name == "ann"
        assert signed_in(server, bob).whoami().name == "bob"
    typed = f"{cy.key}\n{cy.secret}\n"
    subprocess.run([BINARY, "login", server.url], input=typed, text=True, check=True)
    assert geostrata.open(server.url).whoami().name == "cy"
    with pytest.raises(geostrata.InvalidError, match="go together"):
        geostrata.open(server.url, key=ann.key)


def test_what_a_server_does_not_offer_is_refused_before_anything_is_sent(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        remote = geostrata.open(address, key="key", secret="secret")
        for call in [
            remote.edit,
            lambda: remote.sql("SELECT * FROM given", tables={"given": poles()}),
            lambda: remote.execute("DELETE FROM poles", tables={"given": poles()}),
            lambda: remote.backup(tmp_path / "copy"),
            lambda: remote.publish("poles", tmp_path / "public"),
            lambda: remote.sync(tmp_path / "replica.gpkg"),
            lambda: remote.sync(tmp_path / "replica.gpkg", verify=True),
            lambda: remote.pull(address),
            lambda: geostrata.create(address),
        ]:
            with pytest.raises(geostrata.RefusedError, match="server"):
                call()
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_ctrl_c_ends_a_call_and_its_work_on_the_server(db, remote):
    db.import_(many(200_000), "many", key="id")
    with interrupted(1):
        remote.execute(f"DELETE FROM poles; INSERT INTO many (id) SELECT -n FROM ({ENDLESS})")
    # The statement held the version's lock.
    assert geostrata.open(db.address, lock_timeout=20).execute("DELETE FROM poles").deleted == 3


def test_ctrl_c_does_not_wait_for_a_server_that_has_stopped(remote, server):
    data = many(2_000_000)
    server.process.send_signal(signal.SIGSTOP)
    try:
        for call in remote.tables, lambda: remote.import_(data, "many", key="id"):
            start = time.monotonic()
            with interrupted(2):
                call()
            assert time.monotonic() - start < 6
    finally:
        server.process.send_signal(signal.SIGCONT)
    assert [table.name for table in remote.tables()] == ["poles"]
