"""Running `strata serve`, and calling it."""

import base64
import contextlib
import json
import subprocess
import urllib.error
import urllib.parse
import urllib.request
from dataclasses import dataclass
from email.message import Message

from harness import BINARY

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Answer:
    status: int
    headers: Message
    body: bytes

    def json(self):
        return json.loads(self.body)


@dataclass
class User:
    name: str
    key: str
    secret: str

    @property
    def basic(self):
        """The value of an Authorization header."""
        return "Basic " + base64.b64encode(f"{self.key}:{self.secret}".encode()).decode()


class Server:
    """A running server: `url`, its `process`, the JSON it `started` with, and its `log` file."""

    def __init__(self, strata, process, started, log):
        self.strata, self.process, self.started, self.log = strata, process, started, log
        self.url = started["url"]

    def user(self, name, role="editor", *options):
        """Adds an account. The options are those of `strata user add`."""
        added = self.strata("user", "add", name, "--role", role, *options)
        return User(name, added["key"], added["secret"])

    def token(self, user):
        """A bearer token, by OAuth client credentials."""
        answer = self.call("POST", "/oauth/token", user, b"grant_type=client_credentials")
        assert answer.status == 200, answer.body
        return answer.json()["access_token"]

    def call(self, method, path, user=None, body=None, headers=None):
        """One request, by a `User` or with a token. A body that is not bytes is sent as JSON."""
        sent = {}
        if user is not None:
            sent["Authorization"] = user.basic if isinstance(user, User) else f"Bearer {user}"
        if body is not None and not isinstance(body, bytes):
            body, sent["Content-Type"] = json.dumps(body).encode(), "application/json"
        url = urllib.parse.urljoin(self.url, path)
        request = urllib.request.Request(url, body, sent | (headers or {}), method=method)
        try:
            response = DIRECT.open(request, timeout=120)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            return Answer(response.status, response.headers, response.read())

    def open(self, path, user):
        """An answer to read bit by bit."""
        headers = {"Authorization": user.basic}
        return DIRECT.open(urllib.request.Request(self.url + path, None, headers), timeout=120)

    def get(self, path, user=None, headers=None):
        return self.call("GET", path, user, headers=headers)


@contextlib.contextmanager
def serve(strata, *options, config=None):
    """Serves the database of a `Strata` on a free loopback port. `config` is TOML text."""
    command = [BINARY, "serve", "--db", strata.db, "--listen", "127.0.0.1:0", "--json"]
    if config is not None:
        (strata.folder / "server.toml").write_text(config)
        command += ["--config", strata.folder / "server.toml"]
    log = strata.folder / "server.log"
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [*command, *options], stdout=subprocess.PIPE, stderr=errors, env=strata.variables
        ) as process,
    ):
        try:
            started = json.loads(process.stdout.readline() or "{}")
            assert "url" in started, log.read_text()
            yield Server(strata, process, started, log)
        finally:
            process.terminate()
            try:
                process.wait(timeout=40)
            finally:
                process.kill()
