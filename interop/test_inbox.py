"""The inbox against a real mail server (aiosmtpd) and a webhook, both on loopback."""

import csv
import email
import email.policy
import hashlib
import hmac
import io
import json
import random
import signal
import socket
import ssl
import subprocess
import threading
import time
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from harness import BINARY, tool

HOST = "127.0.0.1"
LAB, SUBSCRIBER, ADMIN = "lab@example.org", "manager@example.org", "admin@example.org"
GOOD = "sys_loc_code,total_depth\nMW-01,30\nMW-02,25\n"
BAD = "sys_loc_code,total_depth\nMW-01,très profond\nMW-02,-1\n"
PASSWORD, KEY = "open sesame", "signing key"


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def reserved_port():
    """A socket that holds a port and refuses connections to it."""
    held = socket.socket()
    held.bind((HOST, 0))
    return held


class Mail:
    """A mail server that is down until it is started."""

    def __init__(self):
        self.held = reserved_port()
        self.port = self.held.getsockname()[1]
        self.messages, self.answers, self.controller = [], {}, None

    def start(self, **options):
        self.held.close()
        self.controller = Controller(self, HOST, self.port, server_hostname=HOST, **options)
        self.controller.start()

    def stop(self):
        self.held.close()
        if self.controller:
            self.controller.stop()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address not in self.answers:
            envelope.rcpt_tos.append(address)
        return self.answers.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        assert envelope.rcpt_tos == [message["To"]]
        assert session.host_name == socket.gethostname()
        self.messages.append(message)
        return "250 OK"

    def subjects(self):
        return sorted((message["To"], message["Subject"]) for message in self.messages)


class Hook(HTTPServer):
    """A webhook that is down until it is started."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            length = int(self.headers["Content-Length"])
            if len(body := self.rfile.read(length)) == length:
                self.server.requests.append((self.headers, body))
            self.send_response(204)
            self.end_headers()

    def __init__(self):
        super().__init__((HOST, 0), self.Handler, bind_and_activate=False)
        self.server_bind()
        self.requests, self.started = [], False

    def start(self, tls=None):
        self.server_activate()
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.01]).start()
        self.started = True

    def stop(self):
        if self.started:
            self.shutdown()
        self.server_close()


class Site:
    """An inbox with a submitter, a subscriber by mail and by webhook, and an administrator."""

    def __init__(self, strata):
        self.strata, self.mail, self.hook, self.processes = strata, Mail(), Hook(), []
        self.folder, self.config = strata.folder / "inbox", strata.folder / "inbox.toml"
        self.log = strata.folder / "log"
        (self.folder / "from/lab").mkdir(parents=True)
        (strata.folder / "key").write_text(KEY + "\n")
        strata("format", "add", "wells")
        self.configure()

    def configure(self, top="", smtp="", scheme="http", hook=""):
        self.config.write_text(f"""
            folder = "inbox"
            format = "wells"
            poll = "20ms"
            settle = "50ms"
            administrator = ["{ADMIN}"]
            {top}
            retry = {{ first = "50ms", longest = "200ms" }}
            submitters.lab.notify = ["{LAB}"]
            subscribers = [{{ notify = ["{SUBSCRIBER}", "webhook:tracker"] }}]
            [smtp]
            host = "{HOST}"
            port = {self.mail.port}
            from = "Inbox <inbox@example.org>"
            {smtp}
            [webhooks.tracker]
            url = "{scheme}://{HOST}:{self.hook.server_port}/token-in-path"
            secret_file = "key"
            {hook}
        """)

    def deliver(self, name, wells):
        part = self.folder / "from/lab/upload.part"
        with zipfile.ZipFile(part, "w") as package:
            package.writestr("wells.csv", wells)
            package.writestr("someone.usr", "someone\nscrambled-password\n")
        part.rename(part.with_name(name))

    def once(self):
        return self.strata("inbox", self.config, "--once")

    def watch(self):
        command = [BINARY, "inbox", self.config, "--db", self.strata.folder / "db"]
        with self.log.open("a") as log:
            self.processes.append(subprocess.Popen(command, stdout=log, stderr=log))
        return self.processes[-1]

    def outbox(self):
        return self.strata("inbox", "--outbox")["outbox"]

    def filed(self, verdict):
        return sorted(path.name for path in self.folder.glob(f"{verdict}/*/*"))

    def batches(self, outcome):
        batches = self.strata("batch", "list", "--limit", 1000)["batches"]
        return [batch for batch in batches if batch["outcome"] == outcome]

    def kept(self):
        """Every byte of the database and of the log."""
        files = [self.log, *(self.strata.folder / "db").rglob("*")]
        return b"".join(path.read_bytes() for path in files if path.is_file())


@pytest.fixture
def site(strata):
    site = Site(strata)
    yield site
    for process in site.processes:
        process.kill()
        process.wait()
    site.mail.stop()
    site.hook.stop()


@pytest.fixture
def tls(tmp_path):
    """A server's context, with a certificate for loopback that is also in `ca.pem`."""
    key, certificate = tmp_path / "key.pem", tmp_path / "ca.pem"
    options = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=loopback "
        f"-addext subjectAltName=IP:{HOST} -addext basicConstraints=critical,CA:FALSE"
    )
    tool("openssl", *options.split(), "-keyout", key, "-out", certificate)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context


def test_notices_outlast_an_outage_and_a_kill(site):
    site.deliver("good.zip", GOOD)
    site.deliver("bad.zip", BAD)
    inbox = site.watch()
    until(lambda: sum(entry["failures"] > 0 for entry in site.outbox()) == 6)
    inbox.kill()
    inbox.wait()

    site.mail.start()
    site.hook.start()
    inbox = site.watch()
    until(lambda: not site.outbox())
    inbox.send_signal(signal.SIGINT)
    assert inbox.wait(30) == 0

    subjects = ["Accepted: good.zip", "Rejected: bad.zip"]
    assert site.mail.subjects() == [(to, text) for to in (LAB, SUBSCRIBER) for text in subjects]
    rejection = next(m for m in site.mail.messages if m["Subject"].startswith("Rejected"))
    assert "line 2, column total_depth" in rejection.get_body().get_content()
    (attachment,) = rejection.iter_attachments()
    errors = csv.DictReader(io.StringIO(attachment.get_content()))
    assert [(e["value"], e["check"]) for e in errors] == [("très profond", "type"), ("-1", "range")]
    assert site.filed("rejected") == ["bad.zip", "errors.csv"]

    events = sorted(json.loads(body)["event"] for _, body in site.hook.requests)
    assert events == ["accepted", "rejected"]
    for headers, body in site.hook.requests:
        signed = f"{headers['Strata-Timestamp']}.{headers['Idempotency-Key']}.".encode() + body
        digest = hmac.new(KEY.encode(), signed, hashlib.sha256).hexdigest()
        assert headers["Strata-Signature"] == f"sha256={digest}"
    for secret in (KEY, "token-in-path", "scrambled-password"):
        assert secret.encode() not in site.kept()


def test_two_inboxes_that_are_killed_at_random_load_each_package_once(site):
    site.configure(top="attempts = 1000")
    site.mail.start()
    site.hook.start()
    chance, names = random.Random(1), [f"{number:02}.zip" for number in range(40)]
    inboxes = [site.watch(), site.watch()]
    for number, name in enumerate(names):
        rows = "".join(f"MW-{number}-{row},1\n" for row in range(500))
        site.deliver(name, "sys_loc_code,total_depth\n" + rows)
        until(lambda name=name: not (site.folder / "from/lab" / name).exists())
        time.sleep(chance.uniform(0, 0.06))
        for inbox in inboxes:
            inbox.kill()
        inboxes = [site.watch(), site.watch()]
    until(lambda: site.filed("accepted") == names and not site.outbox())

    assert len(site.batches("committed")) == len(names)
    assert site.batches("cancelled"), "no kill struck a load"
    assert len(site.strata.export("wells", "csv").read_text().splitlines()) == 1 + 500 * len(names)
    site.strata("check")
    # A notice that was in flight comes twice, under the same identifier.
    sent = {message["Message-ID"]: message for message in site.mail.messages}.values()
    expected = [(to, f"Accepted: {name}") for to in (LAB, SUBSCRIBER) for name in names]
    assert sorted((message["To"], message["Subject"]) for message in sent) == expected
    assert len({headers["Idempotency-Key"] for headers, _ in site.hook.requests}) == len(names)


def test_a_failure_that_is_not_in_the_data_goes_to_the_administrator_alone(site):
    site.strata("version", "create", "review")
    site.configure(top='version = "review"')
    site.mail.start()
    site.hook.start()
    site.watch()
    until(lambda: "watching" in site.log.read_text())
    site.strata("version", "delete", "review")
    site.deliver("good.zip", GOOD)
    until(lambda: site.filed("failed") and not site.outbox())
    assert site.mail.subjects() == [(ADMIN, "Failed: good.zip")]
    assert not site.hook.requests


def test_a_refused_address_is_reported_and_a_deferred_one_is_tried_again(site):
    site.mail.answers = {LAB: "550 No such user", SUBSCRIBER: "451 Try later"}
    site.mail.start()
    site.hook.start()
    site.deliver("good.zip", GOOD)
    site.once()
    (message,) = site.mail.messages
    assert (message["To"], message["Subject"]) == (ADMIN, "Notice not delivered: good.zip")
    assert LAB in message.get_content()
    assert "No such user" in message.get_content()
    standings = [(entry["to"], entry["standing"]) for entry in site.outbox()]
    assert standings == [(LAB, "given-up"), (SUBSCRIBER, "pending")]

    site.mail.answers = {}
    assert site.strata("inbox", site.config, "--resend")["due"] == 2
    assert site.once()["sent"] == 2
    assert not site.outbox()


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("a\r\nBcc: x@example.org\n.\nb.zip", r"a\r\nBcc: x@example.org\n.\nb.zip"),
        ("Gewässer 水 \u202egpj.zip", r"Gewässer 水 \u{202e}gpj.zip"),
        ("=?utf-8?q?a=0Ab?=.zip", "= ?utf-8?q?a=0Ab?=.zip"),
        ("caf\udce9.zip", "caf\ufffd.zip"),
    ],
)
def test_a_file_name_stays_text(site, name, shown):
    site.mail.start()
    site.deliver(name, GOOD)
    assert site.once()["accepted"] == 1
    assert site.mail.subjects() == [(to, f"Accepted: {shown}") for to in (LAB, SUBSCRIBER)]
    assert "Bcc" not in site.mail.messages[0]
    assert "\nBcc" not in site.mail.messages[0].get_content()
    assert site.filed("accepted") == [name]


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_tls_checks_the_certificate_and_logs_in(site, tls, security, monkeypatch):
    def authenticator(server, session, envelope, mechanism, login):
        right = (login.login, login.password) == (b"inbox", PASSWORD.encode())
        return AuthResult(success=right, handled=False)

    starttls = {"tls_context": tls, "require_starttls": True}
    options = (
        starttls if security == "starttls" else {"ssl_context": tls, "auth_require_tls": False}
    )
    site.mail.start(authenticator=authenticator, auth_required=True, **options)
    site.hook.start(tls)
    site.deliver("good.zip", GOOD)
    login = f'security = "{security}"\nusername = "inbox"\npassword_env = "MAIL_PASSWORD"\n'
    trust = 'ca_file = "ca.pem"'

    monkeypatch.setenv("MAIL_PASSWORD", PASSWORD)
    site.configure(smtp=login, scheme="https")
    assert site.once()["sent"] == 0
    assert "certificate" in site.outbox()[0]["error"]

    site.configure(smtp=login + trust, scheme="https", hook=trust)
    for password, sent in [("wrong", 1), (PASSWORD, 2)]:
        monkeypatch.setenv("MAIL_PASSWORD", password)
        site.strata("inbox", site.config, "--resend")
        assert site.once()["sent"] == sent
    assert (len(site.mail.messages), len(site.hook.requests)) == (2, 1)
    assert PASSWORD.encode() not in site.kept()


def test_nothing_is_sent_in_the_clear_to_a_server_without_starttls(site):
    site.configure(smtp='security = "starttls"')
    site.mail.start()
    site.deliver("good.zip", GOOD)
    site.once()
    assert not site.mail.messages
    assert "STARTTLS" in site.outbox()[0]["error"]


def test_a_folder_needs_no_configuration(site):
    (site.folder / "wells.csv").write_text(GOOD)
    report = site.strata("inbox", site.folder, "--once", "--format", "wells", "--settle", "0.1s")
    assert [(p["package"], p["outcome"]) for p in report["packages"]] == [("wells.csv", "accepted")]
