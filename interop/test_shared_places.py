"""A machine of a shared database whose address for the segments leads somewhere else."""

import random

import pytest

from cluster import Cluster, Postgres
from harness import REFUSED


@pytest.fixture
def cluster(tmp_path):
    with Postgres.running() as postgres:
        yield Cluster(postgres, tmp_path)


def test_a_folder_that_is_not_mounted_is_neither_written_nor_called_damaged(cluster, tmp_path):
    mount, away, rows = tmp_path / "mount", tmp_path / "away", tmp_path / "rows.csv"
    rng, writer = random.Random(0), cluster.machine()
    rows.write_text("id,x\n" + "".join(f"{n},{rng.randbytes(500).hex()}\n" for n in range(1000)))
    writer("init", "--segments", mount)
    writer("import", rows, "--table", "a", "--key", "id")

    mount.rename(away)
    for words in ("import", rows, "--table", "b"), ("export", "a", tmp_path / "a.csv"):
        error = cluster.machine()(*words, status=REFUSED)["error"]
        assert error["kind"] == "unavailable"
        assert "mounted" in error["hint"]
    assert not mount.exists()

    away.rename(mount)
    assert writer("import", rows, "--table", "b")["state"] == 2
    assert writer("check")["problems"] == []
