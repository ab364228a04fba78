"""A database in PostgreSQL and S3, and ways to make those fail."""

import contextlib
import socket
import subprocess
import tempfile
import threading
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from harness import Strata, missing
from publications import Bucket

POSTGRES = Path(__file__).parent.parent / ".ci/postgres"


class Postgres:
    """A server of its own, since the tests crash it."""

    def __init__(self, folder):
        if not list(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
            missing("PostgreSQL")
        self.folder = folder
        self.url = self("start")

    def __call__(self, action):
        done = subprocess.run([POSTGRES, action, self.folder], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    @classmethod
    @contextlib.contextmanager
    def running(cls):
        with tempfile.TemporaryDirectory() as folder:
            server = cls(folder)
            try:
                yield server
            finally:
                server("stop")


class Relay:
    """Passes TCP connections on to a loopback port, while it is `up`.

    `meddle(data)` may say to hang up "before" or "after" passing on what a client has sent.
    """

    def __init__(self, port):
        self.target, self.up, self.received, self.meddle = port, True, 0, lambda data: None
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=128)
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        while True:
            client, _ = self.listener.accept()
            try:
                server = socket.create_connection(("127.0.0.1", self.target))
            except ConnectionError:
                client.close()
                continue
            for ends in (client, server, True), (server, client, False):
                ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self.pump, args=ends, daemon=True).start()

    def pump(self, source, sink, asks):
        with contextlib.suppress(OSError):
            while (data := source.recv(1 << 20)) and self.up:
                self.received += 0 if asks else len(data)
                if cut := asks and self.meddle(data):
                    source.shutdown(socket.SHUT_RDWR)
                if cut != "before":
                    sink.sendall(data)
        for end in source, sink:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()


class Cluster:
    """A new shared database, whose requests to both services go by way of relays."""

    def __init__(self, postgres, folder):
        self.postgres, self.folder, self.bucket = postgres, folder, Bucket("private")
        parts, self.schema = urlsplit(postgres.url), f"s{uuid.uuid4().hex}"
        self.catalog, self.s3 = Relay(parts.port), Relay(int(self.bucket.host.split(":")[1]))
        self.password, self.machines = parts.password, 0
        self.url = postgres.url.replace(f":{parts.port}/", f":{self.catalog.port}/")
        self.url += f"?sslmode=disable&schema={self.schema}"

    def machine(self, **variables):
        """A machine with an empty cache."""
        self.machines += 1
        folder = self.folder / f"machine{self.machines}"
        folder.mkdir()
        variables |= {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.s3.port}",
            "STRATA_CACHE": str(folder / "cache"),
        }
        return Strata(folder, self.url, self.bucket.variables | variables)

    def sql(self, statement):
        options = f"-c search_path={self.schema}"
        with psycopg.connect(self.postgres.url, options=options) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None
