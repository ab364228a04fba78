"""QGIS on a version: the requests that it makes, and QGIS itself where it is installed."""

import csv
import json
import os
import shlex
import subprocess
from pathlib import Path
from urllib.parse import urlencode

import pytest

from harness import counts
from server import serve
from test_ogc import RD, ROWS, add_poles, tags

ROOT = "/versions/plan/ogc"
QGIS_PYTHON = os.environ.get("STRATA_TEST_QGIS")


@pytest.fixture
def server(strata):
    add_poles(strata)
    strata("version", "create", "plan")
    with serve(strata) as server:
        yield server


def assert_edited(strata):
    assert counts(strata("diff", "default", "plan")) == (1, 2, 1)
    with strata.export("poles", "csv", "--at", "plan").open() as file:
        rows = {row["tag"]: ",".join(list(row.values())[1:]) for row in csv.DictReader(file)}
    assert rows["N 1"] == ",,2025-02-03,,POINT (150000.25 460800)"
    assert rows["P001"] == "steel & iron,30.0,2024-01-02,,POINT (155100 463000)"
    assert rows["P002"] == "wood,2.5,2024-01-03,,POINT (150000.25 460800)"
    assert "P003" not in rows


def test_the_requests_of_qgis_open_and_edit_a_layer(server):
    ann = server.user("ann")

    def follow(document, rel, media_type):
        (href,) = [
            link["href"]
            for link in document["links"]
            if (link["rel"], link["type"]) == (rel, media_type)
        ]
        return server.get(href, ann, {"Accept": media_type}).json()

    landing = server.get(ROOT, ann).json()
    api = follow(landing, "service-desc", "application/vnd.oai.openapi+json;version=3.0")
    assert api["components"]["parameters"]["limit"]["schema"]["maximum"] >= 1000
    classes = follow(landing, "conformance", "application/json")["conformsTo"]
    needed = ["2/1.0/conf/crs", "3/1.0/conf/filter", "3/1.0/conf/features-filter"]
    needed += ["5/1.0/conf/schemas", "cql2/1.0/conf/cql2-text", "cql2/1.0/conf/basic-cql2"]
    assert all(any(uri.endswith(end) for uri in classes) for end in needed)
    (poles,) = follow(landing, "data", "application/json")["collections"]
    schema = follow(
        poles, "http://www.opengis.net/def/rel/ogc/1.0/schema", "application/schema+json"
    )
    assert (poles["storageCrs"], schema["properties"]["checked"]["format"]) == (RD, "date")

    items = f"{ROOT}/collections/poles/items"
    query = {"limit": 1, "crs": RD, "filter": "(height < 4)", "filter-lang": "cql2-text"}
    assert server.get(f"{items}?{urlencode(query)}", ann).json()["numberMatched"] == 4
    assert "POST" in server.call("OPTIONS", items, ann).headers["Allow"]
    assert "PUT" in server.call("OPTIONS", f"{items}/unknown_id", ann).headers["Allow"]

    def send(method, path, media_type, body):
        headers = {"Content-Type": media_type, "Content-Crs": RD}
        answer = server.call(method, path, ann, body, headers)
        assert answer.status == (201 if method == "POST" else 204), answer.body
        return answer

    point = {"type": "Point", "coordinates": [150_000.25, 460_800]}
    cells = {"tag": "N 1", "kind": None, "checked": "2025-02-03"}
    new = {"type": "Feature", "geometry": point, "properties": cells}
    location = send("POST", items, "application/geo+json", new).headers["Location"]
    assert server.get(f"{items}/{location.partition('/items/')[2]}", ann).json()["id"] == "N 1"
    patch = "application/merge-patch+json"
    send("PATCH", f"{items}/P001", patch, {"properties": {"height": 30}})
    send("PATCH", f"{items}/P002", patch, {"geometry": point})
    assert server.call("DELETE", f"{items}/P003", ann).status == 204
    assert_edited(server.strata)


@pytest.mark.skipif(not QGIS_PYTHON, reason="needs STRATA_TEST_QGIS")
@pytest.mark.parametrize("role", ["editor", "reader"])
def test_qgis_reads_a_version_and_edits_it_if_it_may(server, role, tmp_path):
    user, script = server.user("ann", role), Path(__file__).with_name("qgis_edits.py")
    arguments = [script, server.url.rstrip("/") + ROOT, user.key, user.secret]
    settings = {"QT_QPA_PLATFORM": "offscreen", "QGIS_CUSTOM_CONFIG_PATH": str(tmp_path)}
    done = subprocess.run(
        [*shlex.split(QGIS_PYTHON), *arguments],
        env=os.environ | settings | {"no_proxy": "127.0.0.1"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout.splitlines()[-1])
    assert (found["crs"], found["count"]) == ("EPSG:28992", ROWS)
    assert list(found["fields"]) == ["tag", "kind", "height", "checked", "remark"]
    assert (found["in_box"], found["filtered"]) == (tags([26, 27, 51, 52]), tags([2]))
    assert found["editable"] == (role == "editor")
    if found["editable"]:
        assert_edited(server.strata)
