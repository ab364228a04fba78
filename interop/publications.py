"""Places to publish to, servers that misbehave, and the SQL of a publication's README."""

import http.client
import json
import os
import re
import subprocess
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import duckdb
import duckdb_extensions
from pyarrow import fs

from harness import BINARY, missing

S3 = urlsplit(url) if (url := os.environ.get("STRATA_TEST_S3")) else None


def environment(**variables):
    """Without the caller's own settings, so that no request can leave this machine."""
    own = ("AWS_", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
    return {k: v for k, v in os.environ.items() if not k.upper().startswith(own)} | variables


def run(*words, status=0, variables=None):
    command = [BINARY, *map(str, words), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, env=variables or environment())
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


class Place:
    """A folder, and what reads and writes it."""

    def __init__(self, url, files=None, root=None, variables=None):
        self.url, self.root = str(url), root or str(url)
        self.files, self.variables = files or fs.LocalFileSystem(), variables or environment()

    def publish(self, strata, table, *options, status=0):
        words = "publish", table, self.url, *options, "--db", strata.folder / "db"
        return run(*words, status=status, variables=self.variables)

    def start_publishing(self, strata, table, *options):
        command = [BINARY, "publish", table, self.url, *options, "--db", strata.folder / "db"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, env=self.variables, **pipes)

    def extract(self, *words, status=0):
        return run(
            "extract", self.url, *words, "--overwrite", status=status, variables=self.variables
        )

    def names(self):
        listed = self.files.get_file_info(fs.FileSelector(self.root, allow_not_found=True))
        return sorted(each.base_name for each in listed if each.extension == "parquet")

    def read(self, name):
        with self.files.open_input_file(f"{self.root}/{name}") as file:
            return file.read()

    def write(self, name, data):
        with self.files.open_output_stream(f"{self.root}/{name}") as file:
            file.write(data)

    def queries(self, section="DuckDB"):
        """The blocks of SQL in a section of the README, each under its heading."""
        text = self.read("README.md").decode().split(f"\n## With {section}")[1].split("\n## ")[0]
        found = re.findall(r"(?:### ([^\n]+).*?)?\n(```+)sql\n(.*?)\n\2\n", text, re.S)
        return {heading or "settings": sql for heading, _, sql in found}

    def duckdb(self, scratch, *extensions):
        return connect(scratch, *extensions)


class Bucket(Place):
    """A new prefix of a bucket of the server that `.ci/s3` starts."""

    def __init__(self, bucket="public"):
        if S3 is None:
            missing("STRATA_TEST_S3")
        self.host, root = f"{S3.hostname}:{S3.port}", f"{bucket}/{uuid.uuid4().hex}/lots"
        keys = {"access_key": S3.username, "secret_key": S3.password, "region": "us-east-1"}
        files = fs.S3FileSystem(endpoint_override=self.host, scheme="http", **keys)
        variables = environment(
            AWS_ENDPOINT_URL=f"http://{self.host}",
            AWS_ACCESS_KEY_ID=S3.username,
            AWS_SECRET_ACCESS_KEY=S3.password,
        )
        super().__init__(f"s3://{root}", files, root, variables)

    def duckdb(self, scratch, *extensions):
        db = connect(scratch, "httpfs", *extensions)
        db.execute(f"""
            CREATE SECRET (TYPE s3, ENDPOINT '{self.host}', URL_STYLE path, USE_SSL false,
                KEY_ID '{S3.username}', SECRET '{S3.password}')
        """)
        return db

    @contextmanager
    def behind(self, interfere):
        """Sends requests by way of a proxy. `interfere(request, forward)` gives the response."""

        def answer(request):
            def forward():
                server = http.client.HTTPConnection(self.host, timeout=30)
                server.request(request.command, request.path, request.body, dict(request.headers))
                response = server.getresponse()
                return response.status, dict(response.getheaders()), response.read()

            return interfere(request, forward)

        with serving(answer) as url:
            direct, self.variables = self.variables, self.variables | {"AWS_ENDPOINT_URL": url}
            try:
                yield
            finally:
                self.variables = direct


def connect(scratch, *extensions):
    """DuckDB, with extensions taken from their Python packages so that nothing is downloaded."""
    settings = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    db = duckdb.connect(config=settings | {"extension_directory": str(scratch / "extensions")})
    for extension in extensions:
        duckdb_extensions.import_extension(extension, con=db)
        db.load_extension(extension)
    return db


@contextmanager
def serving(answer):
    """A web server on loopback. `answer(request)` gives status, headers and body, or hangs up."""

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if (response := answer(self)) is None:
                return
            status, headers, body = response
            self.send_response_only(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                if name != "Transfer-Encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = handle_any

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
    server.request_queue_size = 128
    server.server_bind()
    server.server_activate()
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


def static(folder: Path, sent: list[int]):
    """Answers like a web server that lists nothing, and notes the size of each response."""

    def answer(request):
        path = folder / unquote(request.path).lstrip("/")
        if not path.is_file():
            return 404, {}, b""
        status, headers, body = 200, {}, path.read_bytes()
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", "")):
            start, end = int(wanted[1]), min(int(wanted[2]), len(body) - 1)
            if start > end:
                return 416, {}, b""
            headers = {"Content-Range": f"bytes {start}-{end}/{len(body)}"}
            status, body = 206, body[start : end + 1]
        sent.append(len(body))
        return status, headers, body

    return answer
