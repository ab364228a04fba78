"""The Python package among threads, processes and signals."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import pyarrow as pa
import pytest

from frames import geostrata, heights

ENDLESS = "SELECT sum(a.id * b.id % 7) AS n FROM many a, many b"


def many(rows):
    ids = np.random.default_rng(1).permutation(rows)
    return pa.table({"id": ids, "name": pa.array(ids).cast(pa.string())})


@contextmanager
def interrupted(after=0.1):
    """Another thread presses Ctrl-C, which it can only do while the GIL is free."""
    timer = threading.Timer(after, os.kill, [os.getpid(), signal.SIGINT])
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    start = time.monotonic()
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, usual)
    assert time.monotonic() - start < after + 10


def test_ctrl_c_stops_a_query_and_ends_its_transaction(db):
    db.import_(many(200_000), "many", key="id")
    with interrupted():
        db.sql(ENDLESS)
    tx = db.edit()
    tx.delete("poles", "P1")
    with interrupted(1):
        tx.sql(ENDLESS)
    with pytest.raises(geostrata.InvalidError, match="has ended"):
        tx.commit()
    assert db.execute("DELETE FROM poles").deleted == 3


def test_ctrl_c_leaves_no_part_of_an_import_or_an_export(db, tmp_path):
    data = many(3_000_000)
    with interrupted():
        db.import_(data, "many", key="id")
    assert [table.name for table in db.tables()] == ["poles"]
    db.import_(data.slice(0, 300_000), "many", key="id")
    (tmp_path / "out").mkdir()
    with interrupted():
        db.export("many", tmp_path / "out/many.xlsx")
    assert list((tmp_path / "out").iterdir()) == []
    endless = db.read("many", where="length(replace(repeat(name, 300), 'e', 'ee')) % 7 = 1")
    with interrupted():
        with suppress(pa.ArrowInvalid):
            pa.table(endless)
        time.sleep(0.01)
    assert db.check().problems == []


def test_ctrl_c_stops_a_wait_for_another_writer(db):
    with ThreadPoolExecutor(1) as other:
        held = other.submit(db.edit).result()
        with interrupted():
            db.execute("DELETE FROM poles")
        held.rollback()
    assert len(heights(db)) == 3


def test_a_wait_for_another_writer_has_a_deadline(db):
    hasty = geostrata.open(db.address, lock_timeout=0.1)
    with ThreadPoolExecutor(1) as other:
        held = other.submit(db.edit).result()
        with pytest.raises(geostrata.BusyError, match="version default is locked"):
            hasty.execute("DELETE FROM poles")
        held.rollback()
    assert len(heights(db)) == 3
    with pytest.raises(geostrata.InvalidError, match="lock_timeout"):
        geostrata.open(db.address, lock_timeout=-1)


def test_an_idle_transaction_fails_only_if_someone_else_has_written(db):
    forgetful = geostrata.open(db.address, idle_timeout=0.1)
    with ThreadPoolExecutor(1) as other:
        with forgetful.edit() as tx:
            tx.delete("poles", "P1")
            other.submit(lambda: db.edit().rollback()).result()
        tx = forgetful.edit()
        tx.delete("poles", "P2")
        other.submit(db.execute, "DELETE FROM poles WHERE tag = 'P3'").result()
        with pytest.raises(geostrata.BusyError, match="idle for more than 100ms"):
            tx.commit()
    assert list(heights(db)) == ["P2"]


def test_a_thread_does_not_wait_for_itself(db):
    db.create_version("plan")
    again = geostrata.open(db.address)
    with db.edit("sde.DEFAULT"):
        for call in again.edit, lambda: db.post("plan"), lambda: db.execute("DELETE FROM poles"):
            with pytest.raises(geostrata.BusyError, match="open on default"):
                call()
        assert db.execute("DELETE FROM poles", version="plan").deleted == 3
    db.edit()
    assert db.post("plan").deleted == 3


def test_threads_lose_no_update(db):
    def add(_):
        with db.edit() as tx:
            tx.update("poles", "P1", {"height": tx.get("poles", "P1").height + 1})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(20)))
    assert heights(db)["P1"] == 29


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_is_refused_instead_of_hanging(db):
    def child():
        with pytest.raises(geostrata.RefusedError, match="spawn"):
            db.read("poles")

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(30)
    assert process.exitcode == 0
