"""`strata serve` as a process: its output, log, signals and metrics, and GDAL with a password."""

import json
import signal
import subprocess
import time

import pyogrio
import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from harness import BINARY, Strata
from server import DIRECT, Server, serve

WELLS = "id,district,x,y\n1,north,5,52\n2,north,6,53\n3,south,5,51\n"


@pytest.fixture
def wells(tmp_path):
    strata = Strata(tmp_path)
    (tmp_path / "wells.csv").write_text(WELLS)
    strata("import", tmp_path / "wells.csv", "--key", "id", "--xy", "x,y", "--crs", "EPSG:4326")
    return strata


def rows(server, user):
    return server.get("/api/tables/wells/rows", user).json()["rows"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_live_feed_and_the_server(wells, stop):
    with serve(wells, "--anonymous", "reader") as server:
        with DIRECT.open(server.url + "/feed/live", timeout=20) as feed:
            server.process.send_signal(stop)
            feed.read()
        assert server.process.wait(timeout=20) == 0
        assert server.process.stdout.read() == b""
    assert json.loads(server.log.read_text().splitlines()[-1])["message"] == "stopped"


def test_the_log_names_users_and_holds_no_secret(wells):
    with serve(wells, config='[log]\nlevel = "debug"') as server:
        link = server.started["sign_in"]
        server.get(link)
        ana = server.user("ana")
        token = server.token(ana)
        rows(server, token)
        server.call("POST", "/api/session", body={"key": ana.key, "secret": ana.secret})
        server.get("/nothing", ana, {"X-Forwarded-For": '"}'})
    log = server.log.read_text()
    for secret in link.split("=")[1], ana.secret, ana.basic.split()[1], token:
        assert secret not in log
    events = {event.get("path"): event for event in map(json.loads, log.splitlines())}
    assert events["/sign-in"]["status"] == 303
    assert events["/api/tables/wells/rows"]["user"] == "ana"


def test_the_command_line_works_on_a_served_database(wells):
    with serve(wells) as server:
        ana = server.user("ana", "reader", "--table", "wells", "--rows", "district=north")
        assert len(rows(server, ana)) == 2
        wells("row", "delete", "wells", "1")
        wells("compress")
        assert len(rows(server, ana)) == 1
        wells("user", "alter", "ana", "--rows", "wells:district=north", "wells:district=south")
        assert len(rows(server, ana)) == 2
        wells("version", "create", "mine", "--visibility", "private")
        assert server.get("/versions/mine/api/tables", ana).status == 404
        wells("version", "alter", "mine", "--visibility", "protected")
        assert server.get("/versions/mine/api/tables", ana).status == 200
        link = wells("user", "link", "ana", "--url", server.url)["link"]
        wells("user", "revoke", "ana")
        assert server.get("/api/tables", ana).status == server.get(link).status == 401
        assert wells("check")["ok"]


def test_gdal_reads_its_rows_with_a_password(wells, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serve(wells) as server:
        ana = server.user("ana", "reader", "--rows", "wells:district=south")
        source = f"OAPIF:{server.url}/ogc"
        with pytest.raises(pyogrio.errors.DataSourceError, match="401"):
            pyogrio.read_arrow(source, layer="wells")
        pyogrio.set_gdal_config_options({"GDAL_HTTP_USERPWD": f"{ana.key}:{ana.secret}"})
        try:
            _, table = pyogrio.read_arrow(source, layer="wells")
        finally:
            pyogrio.set_gdal_config_options({"GDAL_HTTP_USERPWD": None})
        assert table["district"].to_pylist() == ["south"]


def test_prometheus_reads_the_results_of_jobs(wells):
    jobs = """
        metrics = "anyone"
        jobs = [
            {kind = "sync", every = "1h", target = "copy.gpkg"},
            {kind = "sync", every = "1h", name = "wrong", target = "mysql://ana:hush@127.0.0.1/a"},
        ]
    """
    with serve(wells, config=jobs) as server:
        deadline, results = time.monotonic() + 30, {}
        while len(results) < 2 and time.monotonic() < deadline:
            time.sleep(0.05)
            families = text_string_to_metric_families(server.get("/metrics").body.decode())
            samples = [s for it in families if it.name == "strata_job_last_ok" for s in it.samples]
            results = {sample.labels["name"]: sample.value for sample in samples}
    assert results == {"sync": 1, "wrong": 0}
    assert pyogrio.read_info(wells.folder / "copy.gpkg", layer="wells")["features"] == 3
    assert "job failed" in server.log.read_text()
    assert "hush" not in server.log.read_text()


def test_a_log_that_nobody_reads_holds_up_nothing(wells):
    command = [BINARY, "serve", "--db", wells.folder / "db", "--listen", "127.0.0.1:0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            server = Server(wells, process, json.loads(process.stdout.readline()), None)
            assert {server.get("/" + "x" * 4000).status for _ in range(100)} == {404}
            process.terminate()
            assert process.wait(timeout=20) == 0
        finally:
            process.kill()
