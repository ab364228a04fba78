"""A database of its own for each test, on the server that STRATA_TEST_POSTGRES names, and
the steps that tests of replicas share."""

import csv
import os
import secrets
import subprocess
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

import psycopg

from harness import BINARY, REFUSED, counts, missing


def eventually(check):
    """Waits until `check` gives something true, and returns that."""
    deadline = time.monotonic() + 60
    while not (found := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


class Server:
    def __init__(self):
        self.url = os.environ.get("STRATA_TEST_POSTGRES") or missing("STRATA_TEST_POSTGRES")
        self.admin = psycopg.connect(self.url, autocommit=True)

    @contextmanager
    def database(self, template="template1"):
        name = f"strata_test_{secrets.token_hex(6)}"
        self.admin.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        database = Database(urlsplit(self.url)._replace(path=name).geturl(), name)
        try:
            yield database
        finally:
            for process in database.processes:
                process.kill()
                process.communicate()
            database.connection.close()
            self.admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


class Database:
    def __init__(self, url, name):
        self.url, self.name, self.processes = url, name, []
        self.connection = psycopg.connect(url, autocommit=True)

    def __call__(self, sql, *parameters):
        """Runs SQL, and returns its rows."""
        cursor = self.connection.execute(sql, parameters or None)
        return cursor.fetchall() if cursor.description else None

    def one(self, sql, *parameters):
        ((value,),) = self(sql, *parameters)
        return value

    def start_sync(self, strata, *options):
        command = [BINARY, "sync", self.url, *options, "--db", strata.folder / "db", "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.processes.append(subprocess.Popen(command, text=True, **pipes))
        return self.processes[-1]

    @contextmanager
    def stalled(self):
        """Makes syncs wait once they have written their rows, and before they commit."""
        with psycopg.connect(self.url) as holder:
            holder.execute("LOCK strata_replica IN SHARE MODE")
            yield

    def waiting(self, count):
        """The server's processes for that many syncs, once they all wait for a lock."""
        sql = """SELECT pid FROM pg_stat_activity WHERE datname = current_database()
                 AND application_name = 'strata' AND wait_event_type = 'Lock'"""
        eventually(lambda: len(self(sql)) == count)
        return [pid for (pid,) in self(sql)]


def write(strata, rows):
    path = strata.folder / "rows.csv"
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def apply(strata, table, header, *rows, version="default"):
    """Each row starts with INSERT, UPDATE or DELETE."""
    path = write(strata, [["fme_db_operation", *header], *rows])
    return strata("apply", path, "--table", table, "--version", version)


def create(strata, table, columns, *rows, crs="EPSG:26910"):
    """A table whose first column is its key."""
    names = list(columns)
    options = [word for name in names for word in ("--column", f"{name}:{columns[name]}")]
    spatial = ["--crs", crs] if crs and "geometry" in columns.values() else []
    strata("table", "create", table, "--key", names[0], *options, *spatial)
    if rows:
        apply(strata, table, names, *(["INSERT", *row] for row in rows))


def refusal(strata, *words):
    return strata(*words, status=REFUSED)["error"]


def synced(strata, pg, *options):
    """Syncs, verifies, and returns what was sent."""
    report = strata("sync", pg.url, *options)
    assert strata("sync", pg.url, "--verify")["ok"]
    return counts(report)


def pinned(strata):
    return [pin["state"] for pin in strata("pin", "list")["pins"]]
