"""The PostgreSQL server that the sync jobs and their peers write to."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import psycopg

URL = os.environ.get("STRATA_TEST_POSTGRES")


@contextmanager
def database() -> Iterator[str]:
    """The URL of a new database with PostGIS, which is dropped afterwards."""
    assert URL, "these jobs are listed only when there is a server"
    name = f"strata_bench_{secrets.token_hex(6)}"
    url = urlsplit(URL)._replace(path=name).geturl()
    with psycopg.connect(URL, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
        try:
            with psycopg.connect(url) as db:
                db.execute("CREATE EXTENSION postgis")
            yield url
        finally:
            server.execute(f"DROP DATABASE {name} WITH (FORCE)")


def settle(url: str) -> int:
    """Counts the parcels, and leaves the server no writes to catch up with in the next job."""
    with psycopg.connect(url, autocommit=True) as db:
        db.execute("VACUUM ANALYZE parcels")
        db.execute("CHECKPOINT")
        return int(db.execute("SELECT count(*) FROM parcels").fetchall()[0][0])
