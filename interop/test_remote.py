"""The command line through a server: accounts, TLS, and connections that break."""

import contextlib
import os
import signal
import socket
import ssl
import stat
import subprocess
import threading
import time

import pytest

from harness import BINARY, REFUSED, Strata, counts, tool
from server import serve

RAISE = "UPDATE poles SET height = height + 1"
# More bytes than any connection here carries.
WHOLE = 1 << 40


@pytest.fixture
def server(strata, tmp_path):
    (tmp_path / "poles.csv").write_text("tag,district,height\nP1,north,9\nP2,south,9\n")
    strata("import", tmp_path / "poles.csv", "--key", "tag")
    with serve(strata) as running:
        yield running


def client(server, url=None, user=None, **more):
    """A machine of its own, with no login stored."""
    folder = server.strata.folder / "laptop"
    folder.mkdir(exist_ok=True)
    variables = {name: it for name, it in os.environ.items() if not name.startswith("STRATA_")}
    variables |= {"XDG_CONFIG_HOME": str(folder), **more}
    if user:
        variables |= {"STRATA_KEY": user.key, "STRATA_SECRET": user.secret}
    return Strata(folder, url or server.url, variables)


def height(strata):
    return strata("row", "get", "poles", "P1")["row"]["height"]


@contextlib.contextmanager
def proxy(server, cuts=(), tls=None):
    """Passes connections on, and gives its port.

    Each of the first connections is cut once so many bytes have gone to the server and back.
    """
    cuts = list(cuts)

    def pump(source, sink, left):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data[:left])
                if (left := left - len(data)) < 0:
                    break
        for end in source, sink:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()

    def accept(listener):
        while True:
            try:
                near, _ = listener.accept()
                near = tls.wrap_socket(near, server_side=True) if tls else near
            except (ssl.SSLError, ConnectionError):
                continue
            except OSError:
                return
            far = socket.create_connection(("127.0.0.1", int(server.url.rsplit(":", 1)[1])))
            up, down = cuts.pop(0) if cuts else (WHOLE, WHOLE)
            for ends in (near, far, up), (far, near, down):
                threading.Thread(target=pump, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, args=[listener], daemon=True).start()
        yield listener.getsockname()[1]


def test_a_login_is_checked_kept_private_and_used_only_for_its_server(server):
    crew, laptop = server.user("crew"), client(server)

    def log_in(secret):
        typed = f"{crew.key}\n{secret}\n"
        command = [BINARY, "login", server.url + "/"]
        return subprocess.run(
            command, input=typed, text=True, capture_output=True, env=laptop.variables
        )

    stored = laptop.folder / "geostrata/logins.json"
    assert "strata login" in laptop("table", "list", status=REFUSED)["error"]["hint"]
    assert log_in("wrong").returncode == REFUSED
    assert not stored.exists()
    done = log_in(crew.secret)
    assert done.returncode == 0
    assert crew.secret not in done.stdout + done.stderr
    assert stat.S_IMODE(stored.stat().st_mode) == 0o600

    laptop("sql", RAISE, "--author", "someone else")
    assert laptop("log")["states"][0]["author"] == "crew"
    with proxy(server) as port:
        client(server, f"http://127.0.0.1:{port}")("table", "list", status=REFUSED)
    assert laptop("logout", server.url)["logged_out"]
    laptop("table", "list", status=REFUSED)


def test_grants_and_protection_bind_the_command_line(server):
    server.strata("version", "alter", "default", "--visibility", "protected")
    north = server.user("north", "editor", "--rows", "poles:district=north")
    laptop = client(server, user=north)
    assert laptop.export("poles", "csv").read_text().count("south") == 0
    assert laptop("sql", RAISE, status=REFUSED)["error"]["kind"] == "forbidden"
    laptop("version", "create", "mine")
    assert counts(laptop("sql", RAISE, "--version", "mine")) == (0, 1, 0)
    for words in ["post", "mine"], ["compress"], ["user", "list"], ["pin", "list"]:
        assert laptop(*words, status=REFUSED)["error"]["kind"] == "forbidden"
    assert height(server.strata) == 9


def test_https_needs_a_certificate_that_is_trusted(server, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    tool(
        *["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"],
        *["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"],
        *["-addext", "basicConstraints=critical,CA:FALSE", "-keyout", key, "-out", certificate],
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    crew = server.user("crew")
    with proxy(server, tls=tls) as port:
        url = f"https://127.0.0.1:{port}"
        error = client(server, url, crew)("sql", RAISE, status=REFUSED)["error"]
        assert "certificate" in error["message"]
        assert "may have taken effect" not in error["hint"]
        client(server, url, crew, SSL_CERT_FILE=str(certificate))("sql", RAISE)
    assert height(server.strata) == 10


def test_a_write_whose_answer_is_lost_takes_effect_once(server):
    with proxy(server, [(WHOLE, 0), (WHOLE, 200)]) as port:
        done = client(server, f"http://127.0.0.1:{port}", server.user("crew"))("sql", RAISE)
    assert (done["state"], done["updated"], height(server.strata)) == (2, 2, 10)


def test_an_upload_and_a_download_that_are_cut_are_sent_again_whole(server):
    big = server.strata.folder / "big.csv"
    big.write_text("id,note\n" + "".join(f"{n},row {n}\n" for n in range(30_000)))
    crew = server.user("crew")
    with proxy(server, [(100_000, WHOLE)]) as port:
        done = client(server, f"http://127.0.0.1:{port}", crew)("import", big, "--key", "id")
    assert (done["state"], done["inserted"]) == (2, 30_000)
    with proxy(server, [(WHOLE, 100_000)]) as port:
        laptop = client(server, f"http://127.0.0.1:{port}", crew)
        assert laptop.export("big", "csv").read_text() == big.read_text()


def test_a_file_that_never_arrives_leaves_neither_a_part_of_it_nor_a_child_version(server):
    with proxy(server, [(WHOLE, 2000)] * 9) as port:
        laptop = client(server, f"http://127.0.0.1:{port}", server.user("crew"))
        out = ["--out", laptop.folder / "changes.gpkg", "--child-version", "next"]
        error = laptop("diff", "default@0", "default", *out, status=REFUSED)["error"]
    assert error["kind"] == "unavailable"
    assert not list(laptop.folder.iterdir())
    assert len(server.strata("version", "list")["versions"]) == 1


def test_a_write_that_is_interrupted_while_it_waits_never_commits(server):
    slow = "SELECT sum(a.value % 7 + b.value) FROM generate_series(1, 1000000) a, range(1000000) b"
    holding = [BINARY, "sql", f"{RAISE}; {slow}", "--db", server.strata.db]
    laptop = client(server, user=server.user("crew"))
    with subprocess.Popen(holding) as holder:
        try:
            probe = [BINARY, "sql", f"BEGIN; {RAISE}; ROLLBACK", "--db", server.strata.db]
            while subprocess.run([*probe, "--lock-timeout", "0s"]).returncode == 0:
                assert holder.poll() is None
            waiting = [BINARY, "sql", RAISE, "--db", server.url]
            with subprocess.Popen(waiting, env=laptop.variables) as process:
                time.sleep(2)
                process.send_signal(signal.SIGINT)
            time.sleep(2)
        finally:
            holder.kill()
    laptop("row", "set", "poles", "P2", "height=1")
    assert height(server.strata) == 9


def test_what_is_wrong_with_an_address_is_said_without_its_secret(server):
    crew = server.user("crew")
    with_login = server.url.replace("//", f"//{crew.key}:{crew.secret}@")
    assert crew.secret not in str(client(server, with_login)("log", status=REFUSED))
    elsewhere = client(server, server.url + "/elsewhere", crew)("log", status=REFUSED)
    assert "check the address" in elsewhere["error"]["hint"]


def test_files_that_are_in_the_way_of_a_load_stop_it_before_it_commits(server):
    laptop = client(server, user=server.user("crew"))
    package = laptop.folder / "poles.csv"
    package.write_text("tag,district,height\nP1,north,12\n")
    (laptop.folder / "rejected.Sample.csv").write_text("to be repaired")
    (laptop.folder / "errors.csv").mkdir()
    load = ["load", package, "--commit-type", "insert-and-update"]
    laptop(*load, "--rejected", laptop.folder / "rejected.csv", status=REFUSED)
    laptop(*load, "--errors", laptop.folder / "errors.csv", "--overwrite", status=REFUSED)
    assert height(server.strata) == 9
    laptop(*load, "--rejected", laptop.folder / "other.csv")
    assert height(server.strata) == 12
