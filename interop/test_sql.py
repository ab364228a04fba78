"""SQL gives the same answers as DuckDB on the same rows, now and in the past."""

import datetime
import decimal
import math
import os
import pty
import random
import select
import subprocess

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import BINARY, REFUSED, Strata, counts

ROWS = 20_000
EDITS = [
    """UPDATE parts SET price = price + 0.25, kind = upper(kind)
       WHERE id % 7 = 0 AND made > '2010-01-01'""",
    "DELETE FROM parts WHERE maker IN (SELECT code FROM makers WHERE code LIKE 'é%') AND id < 0",
    """INSERT INTO parts (id, kind, stock)
       SELECT id + 100000, kind, stock * 2 FROM parts WHERE weight > 0.9""",
    "UPDATE parts SET stock = m.founded FROM makers m WHERE m.code = parts.maker AND stock IS NULL",
]  # fmt: skip
QUERIES = [
    "SELECT * FROM parts ORDER BY id",
    "SELECT * FROM makers ORDER BY code",
    "SELECT code FROM makers WHERE code > 'a' AND code <= 'é1' ORDER BY code",
    "SELECT code FROM makers WHERE code LIKE 'a_' OR code LIKE 'Z%' ORDER BY code",
    "SELECT id FROM parts WHERE id BETWEEN -20 AND 35 AND kind <> 'nut' ORDER BY id",
    "SELECT id, price FROM parts WHERE id IN (-3, 7, 14, 999999, 21, 7) ORDER BY id",
    "SELECT count(*), count(kind), sum(price), min(made), max(seen), avg(weight) FROM parts",
    "SELECT kind, count(DISTINCT maker), sum(stock) FROM parts GROUP BY kind ORDER BY kind",
    "SELECT id FROM parts WHERE price = 12.5 OR NOT (stock > 3) ORDER BY id",
    "SELECT id FROM parts WHERE seen >= '2020-06-01T12:00:00' AND stock IN (1, NULL) ORDER BY id",
    "SELECT extract(year FROM made) AS y, median(weight) FROM parts GROUP BY y ORDER BY y",
    """SELECT code, count(id) FROM makers LEFT JOIN parts ON maker = code AND weight < 0.01
       GROUP BY code HAVING count(id) <> 2 ORDER BY code""",
    """SELECT id, sum(stock) OVER (PARTITION BY kind ORDER BY id ROWS 2 PRECEDING)
       FROM parts ORDER BY weight DESC NULLS LAST, id LIMIT 50""",
    "SELECT kind, maker, count(*) FROM parts GROUP BY ROLLUP (kind, maker) ORDER BY 1, 2, 3",
    "SELECT code FROM makers EXCEPT SELECT maker FROM parts WHERE id > 109900 OR id = 1 ORDER BY 1",
]  # fmt: skip


def tables():
    rng = random.Random(8)
    codes = [f"{letter}{n}" for letter in "aZé" for n in range(12)]

    def column(make, ty=None):
        return pa.array([None if rng.random() < 0.1 else make() for _ in range(ROWS)], ty)

    start = datetime.datetime(2000, 1, 1)
    parts = {
        "id": range(-ROWS // 2, ROWS // 2),
        "kind": column(lambda: rng.choice(["bolt", "nut", "Wäsher", ""])),
        "maker": column(lambda: rng.choice(codes)),
        "stock": column(lambda: rng.randrange(50), pa.int32()),
        "weight": column(rng.random),
        "price": column(lambda: decimal.Decimal(rng.randrange(2000)) / 100, pa.decimal128(9, 2)),
        "made": column(lambda: start.date() + datetime.timedelta(rng.randrange(9000))),
        "seen": column(lambda: start + datetime.timedelta(seconds=rng.randrange(10**9))),
    }
    makers = {"code": codes, "founded": [1900 + n for n in range(len(codes))]}
    return {"parts": pa.table(parts), "makers": pa.table(makers)}


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """A database, and DuckDB's copies of its state 2 and of its present."""
    strata = Strata(tmp_path_factory.mktemp("sql"))
    past, present = duckdb.connect(), duckdb.connect()
    for name, table in tables().items():
        path = strata.folder / f"{name}.parquet"
        pq.write_table(table, path)
        strata("import", path, "--key", table.column_names[0])
        for duck in past, present:
            duck.execute(f"CREATE TABLE {name} AS FROM read_parquet(?)", [str(path)])
    assert strata("sql", ";".join(EDITS))["state"] == 3
    present.execute(";".join(EDITS))
    return strata, {"default@2": past, "default": present}


def rows(strata, query, *options):
    path = strata.folder / "answer.parquet"
    strata("sql", query, "--out", path, "--overwrite", *options)
    return list(zip(*(column.to_pylist() for column in pq.read_table(path).columns), strict=True))


def same(ours, theirs):
    if isinstance(ours, float) and theirs is not None:
        return math.isclose(ours, theirs, rel_tol=1e-12)
    return ours == theirs


@pytest.mark.parametrize("query", QUERIES)
def test_a_query_gives_what_duckdb_gives(both, query):
    strata, ducks = both
    for at, duck in ducks.items():
        ours, theirs = rows(strata, query, "--at", at), duck.execute(query).fetchall()
        assert len(ours) == len(theirs) > 0
        for our_row, their_row in zip(ours, theirs, strict=True):
            assert all(map(same, our_row, their_row)), (at, our_row, their_row)


def test_differences_under_a_condition_are_those_of_the_rows_that_meet_it(both):
    strata, ducks = both
    condition = "stock > 40 AND kind ILIKE 'b%'"
    query = f"SELECT * FROM parts WHERE {condition}"
    old, new = ({row[0]: row for row in duck.execute(query).fetchall()} for duck in ducks.values())
    updated = sum(old[key] != new[key] for key in old.keys() & new.keys())
    report = strata("diff", "default@2", "default", "--table", "parts", "--where", condition)
    assert counts(report) == (len(new.keys() - old.keys()), updated, len(old.keys() - new.keys()))
    exported = pq.read_table(strata.export("parts", "parquet", "--where", condition))
    assert exported["id"].to_pylist() == sorted(new)


def few(strata):
    path = strata.folder / "t.csv"
    path.write_text("id,n\n1,10\n2,20\n3,30\n4,40\n")
    strata("import", path, "--key", "id")


def test_importing_a_filtered_export_deletes_nothing(strata):
    few(strata)
    path = strata.export("t", "gpkg", "--where", "n > 10")
    assert counts(strata("import", path, "--table", "t")) == (0, 0, 0)
    assert counts(strata("import", path, "--table", "t", "--whole")) == (0, 0, 1)


def test_a_replica_whose_condition_loses_its_column_stops(strata):
    few(strata)
    replica = strata.folder / "replica.sqlite"
    assert counts(strata("sync", replica, "--where", "n > 20")) == (2, 0, 0)
    strata("table", "alter", "t", "--rename-column", "n:m")
    assert "n > 20" in strata("sync", replica, status=REFUSED)["error"]["hint"]
    assert counts(strata("sync", replica, "--where", "m > 30")) == (0, 0, 1)
    assert counts(strata("sync", replica, "--reset")) == (3, 0, 0)


def test_standard_input_is_one_state_or_none(strata):
    few(strata)
    command = [BINARY, "sql", "--db", strata.folder / "db"]
    for script, status, left in [("DELETE FROM t; SELECT x", 1, 4), ("DELETE FROM t;\n", 0, 0)]:
        done = subprocess.run(command, input=script, text=True, capture_output=True)
        assert done.returncode == status
        assert strata("sql", "SELECT count(*) AS n FROM t")["rows"] == [{"n": left}]


def test_the_prompt_outlasts_mistakes_and_keeps_only_what_is_committed(strata):
    few(strata)
    ours, theirs = pty.openpty()
    command = [BINARY, "sql", "--db", strata.folder / "db"]
    environment = os.environ | {"TERM": "dumb"}
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)

    def say(line, expected):
        os.write(ours, line.encode())
        shown = b""
        while expected.encode() not in shown:
            assert select.select([ours], [], [], 30)[0], shown
            shown += os.read(ours, 4096)

    try:
        say("", "default>")
        say("SELECT sum(n)\nFROM t;\n", "100")
        say("BEGIN;\nDELETE FROM t WHERE id = 1;\n", "1 deleted")
        say("SELECT nothing;\n", "there is no column")
        say("COMMIT;\n", "state 2")
        say("BEGIN;\nDELETE FROM t;\n", "3 deleted")
        say("quit\n", "no COMMIT")
        assert process.wait(30) == 0
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)
    assert rows(strata, "SELECT id FROM t") == [(2,), (3,), (4,)]
