"""Generated statements give the values and the types that PostgreSQL and PostGIS give.

STRATA_SQL_SEEDS=FIRST..END chooses the statements. `pytest -s` shows the totals.
"""

import datetime
import math
import os
from collections import Counter
from decimal import Decimal

import psycopg
import pyarrow as pa

from frames import geostrata
from sql_generator import COLUMNS, TABLES, Generator, rows

# The tables get new rows after this many statements.
ROUND = 250
KINDS = {"int2": "int", "int4": "int", "int8": "int", "numeric": "decimal"}
KINDS |= {"float4": "float", "float8": "float", "text": "text", "bool": "bool", "date": "date"}
PLAIN = ", ".join(["id", *(name for name in COLUMNS if name != "g")])
# What diff() gives: the rows that differ, with a deleted row's last values.
DIFF = """
CREATE FUNCTION side(at text) RETURNS SETOF a LANGUAGE sql STABLE AS $$
    SELECT * FROM a WHERE at = 'default' UNION ALL SELECT * FROM "a@v" WHERE at = 'v' $$;
CREATE FUNCTION diff(name text, one text, other text) RETURNS SETOF a LANGUAGE sql STABLE AS $$
    SELECT * FROM side(other) WHERE id IN (SELECT id FROM changed)
    UNION ALL SELECT * FROM side(one) WHERE id NOT IN (SELECT id FROM side(other)) $$
"""
EDITS = ["DELETE FROM {} WHERE id % 4 = 0", "UPDATE {} SET j = 9 WHERE id % 4 = 1"]


def fill(seed, folder, pg):
    """Gives PostgreSQL and a new database the same tables."""
    db = geostrata.create(folder / f"round-{seed}")
    pg("DROP SCHEMA IF EXISTS generated CASCADE; CREATE SCHEMA generated")
    pg("SET search_path = generated, public; SET jit = off")
    ours = {"id": "integer"} | {name: column[1] for name, column in COLUMNS.items()}
    theirs = ", ".join(f"{name} {column[2]}" for name, column in COLUMNS.items())
    with db.edit() as edit:
        for table, count in TABLES.items():
            edit.create_table(table, ours, key="id")
            pg(f"CREATE TABLE {table} (id bigint, {theirs})")
            if count:
                insert = f"INSERT INTO {table} VALUES {rows(seed, table, count)}"
                edit.execute(insert)
                pg(insert)
    db.create_version("v")
    pg('CREATE TABLE "a@v" AS TABLE a; CREATE TABLE changed AS SELECT id FROM a WHERE id % 4 < 2')
    for change in EDITS:
        db.execute(change.format("a"), version="v")
        pg(change.format('"a@v"'))
    pg(DIFF + "; ANALYZE a, b, c, e")
    return db


def reference(pg, statement):
    """PostgreSQL's kinds of column and its rows."""
    with pg.connection.transaction(force_rollback=True):
        cursor = pg.connection.execute(statement.text)
        if statement.target:
            cursor = pg.connection.execute(f"SELECT {PLAIN} FROM {statement.target}")
        names = [psycopg.postgres.types[column.type_code].name for column in cursor.description]
        return [KINDS[name] for name in names], cursor.fetchall()


def kind(ty):
    tests = {"int": pa.types.is_integer, "decimal": pa.types.is_decimal}
    tests |= {"float": pa.types.is_floating, "bool": pa.types.is_boolean}
    tests |= {"date": pa.types.is_date, "text": pa.types.is_string}
    return next((name for name, test in tests.items() if test(ty)), str(ty))


def answer(db, statement):
    if statement.target:
        with db.edit() as edit:
            edit.execute(statement.text)
            table = pa.table(edit.sql(f"SELECT {PLAIN} FROM {statement.target}"))
            edit.rollback()
    else:
        table = pa.table(db.sql(statement.text))
    columns = [column.to_pylist() for column in table.columns]
    return [kind(field.type) for field in table.schema], list(zip(*columns, strict=True))


def same_value(ours, theirs):
    """Exactly, but for a float's last bits and a quotient's places after the fifteenth."""
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-14)
    if isinstance(ours, Decimal) and isinstance(theirs, Decimal):
        return abs(ours - theirs) <= max(abs(theirs), 1) * Decimal("1e-15")
    return ours == theirs


def same_answer(ours, theirs, is_ordered):
    def place(row):
        return [(value is None, datetime.date.min if value is None else value) for value in row]

    sides = [found if is_ordered else sorted(found, key=place) for _, found in (ours, theirs)]
    return (
        ours[0] == theirs[0]
        and len(sides[0]) == len(sides[1])
        and all(all(map(same_value, *pair)) for pair in zip(*sides, strict=True))
    )


def test_generated_statements_give_the_answers_of_postgresql(tmp_path, pg):
    first, end = map(int, os.environ.get("STRATA_SQL_SEEDS", "0..1500").split(".."))
    totals = Counter()
    for seed in range(first, end):
        if seed == first or seed % ROUND == 0:
            db = fill(seed // ROUND, tmp_path, pg)
        statement = Generator(seed).statement()
        try:
            theirs = reference(pg, statement)
        except (psycopg.DataError, psycopg.NotSupportedError, psycopg.ProgrammingError) as error:
            totals["refused by PostgreSQL"] += 1
            print(f"\nPostgreSQL refuses {seed}: {str(error).splitlines()[0]}")
            continue
        try:
            ours = answer(db, statement)
        except geostrata.Error as error:
            totals["refused"] += 1
            print(f"\nRefused {seed}: {statement.text}\n  {error}", flush=True)
            continue
        if same_answer(ours, theirs, statement.is_ordered):
            totals["same"] += 1
        else:
            totals["different"] += 1
            print(f"\nDifferent {seed}: {statement.text}\n  {ours}\n  {theirs}", flush=True)
    print(f"\nTotals: {dict(totals)}")
    assert totals["different"] == 0
    assert totals["refused"] < 0.01 * (end - first)
    assert totals["same"] > 0.9 * (end - first)
