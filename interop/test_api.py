"""The JSON API against its own OpenAPI document, with schemathesis, and against GDAL."""

import functools

import pyogrio
import pytest
import schemathesis

from harness import tool
from server import serve

CHECKS = [
    schemathesis.checks.not_a_server_error,
    schemathesis.checks.status_code_conformance,
    schemathesis.checks.content_type_conformance,
    schemathesis.checks.response_schema_conformance,
]
POLES = "tag,height,WKT\nP1,{},POINT (5 52)\nP2,9,POINT (6 53)\n"
# The names of things that exist, without which nearly every request would end as 404.
SETTINGS = """
generation.database = "none"

[parameters]
"path.table" = "poles"
"path.id" = 1
"query.key" = "P1"
"query.from" = "default@1"

[[operations]]
include-path-regex = "^/api/versions/"
exclude-method = ["DELETE", "PATCH"]
parameters = { "path.name" = "work" }

[[operations]]
include-path-regex = "^/api/users/"
parameters = { "path.name" = "spare" }
"""


@pytest.fixture
def served(strata):
    """A table, a batch, a marker, a replica that lags, and a version with a conflict."""
    path = strata.folder / "poles.csv"
    path.write_text(POLES.format(9))
    strata("load", path, "--key", "tag", "--crs", "EPSG:4326")
    strata("marker", "create", "surveyed")
    strata("sync", strata.folder / "replica.gpkg")
    strata("version", "create", "work")
    for version, height in [("work", 10), ("default", 11)]:
        path.write_text(POLES.format(height))
        strata("import", path, "--version", version, "--crs", "EPSG:4326")
    with serve(strata) as server:
        yield server, server.user("root", "admin")


def test_generated_requests_break_nothing(served, tmp_path, monkeypatch):
    server, user = served
    server.user("spare")
    (tmp_path / "schemathesis.toml").write_text(SETTINGS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    options = {
        "--header": f"Authorization: {user.basic}",
        "--checks": ",".join(check.__name__ for check in CHECKS),
        "--phases": "fuzzing",
        "--max-examples": 5,
        "--seed": 6,
        "--suppress-health-check": "all",
        # It never ends.
        "--exclude-path": "/feed/live",
    }
    words = [word for option in options.items() for word in option]
    tool("schemathesis", "run", server.url.rstrip("/") + "/api/openapi.json", *words)
    assert server.get("/api/health", user).status == 200, "the run lost its own account"


def test_every_route_answers_as_it_is_described(served):
    server, user = served
    api = schemathesis.openapi.from_dict(server.get("/api/openapi.json").json())
    api.validate()
    poles, work, ann, first = {"table": "poles"}, {"name": "work"}, {"name": "ann"}, {"id": 1}
    row, since = {"key": "P1", "map": "true"}, {"from": "default@1"}
    package = {"query": {"name": "poles.csv"}, "media_type": "application/octet-stream"}
    pits, note = package | {"query": {"name": "pits.csv"}}, {"name": "note", "type": "text"}
    delete = {"operation": "delete", "table": "poles", "key": "P2"}
    grant = {"table": "poles", "rows": [{"column": "tag", "values": ["P1"]}]}
    owner = {"table": "poles", "key": "P1"}
    emptying = {"name": "model.toml", "force": "true", "dry_run": "true"}

    @functools.cache
    def exception():
        return {"ids": [server.get("/api/violations", user).json()["violation_details"][0]["id"]]}

    requests = {
        "getTable": (poles, {}),
        "listRows": (poles, {"query": {"map": "true", "limit": 1}}),
        "getRow": (poles, {"query": row}),
        "exportTable": (poles, {"query": {"format": "csv"}}),
        "listRowChanges": (poles, {"query": row}),
        "getDifferences": ({}, {"query": {"from": "@0"}}),
        "listDifferences": (poles, {"query": since | row}),
        "exportDifferences": ({}, {"query": since | {"format": "gpkg"}}),
        "listVersions": ({}, {}),
        "getHealth": ({}, {}),
        "reconcile": (work, {"body": {}}),
        "reconcileAll": ({}, {"body": {}}),
        "listConflicts": (work, {"query": {"map": "true"}}),
        "resolve": (work, {"body": {"keep": "edit"}}),
        "post": (work, {"body": {}}),
        "editRows": ({}, {"body": {"edits": [delete]}}),
        "revert": ({}, {"body": {"state": 3}}),
        "restore": ({}, {"body": {"at": "surveyed"}}),
        "exportAll": ({}, {"query": {"format": "gpkg"}}),
        "createDomain": ({}, {"body": {"name": "kinds", "codes": [{"code": "a", "label": "A"}]}}),
        "alterDomain": ({"name": "kinds"}, {"body": {"rename": "sorts"}}),
        "listDomains": ({}, {}),
        "dropDomain": ({"name": "sorts"}, {}),
        "addAttachment": ({}, package | {"query": owner | {"name": "a.txt"}, "body": b"a"}),
        "listAttachments": ({}, {"query": owner}),
        "getAttachment": ({}, {"query": owner | {"attachment": "a.txt"}}),
        "deleteAttachment": ({}, {"query": owner | {"attachment": "a.txt"}}),
        "addRule": ({}, {"body": {"name": "none", "query": "SELECT tag FROM poles"}}),
        "listRules": ({}, {}),
        "exportViolations": ({}, {"query": {"format": "geojson"}}),
        "acceptViolations": ({"name": "none"}, lambda: {"body": exception() | {"reason": "Old"}}),
        "withdrawExceptions": ({"name": "none"}, lambda: {"body": exception()}),
        "dropRule": ({"name": "none"}, {}),
        "applySchema": ({}, package | {"query": emptying, "body": b"# Nothing"}),
        "previewPackage": ({}, package | {"body": b"tag,height\nP1,1\n"}),
        "loadPackage": ({}, package | {"body": b"tag,height\nP1,1\nP1,2\n"}),
        "getBatch": (first, {}),
        "cancelBatch": ({"id": 2}, {"body": {}}),
        "getFormat": ({"name": "wells"}, {}),
        "revertBatch": (first, {"body": {}}),
        "createVersion": ({}, {"body": {"name": "other"}}),
        "getVersion": (work, {}),
        "alterVersion": (work, {"body": {"description": "Repairs"}}),
        "deleteVersion": (work, {}),
        "createMarker": ({}, {"body": {"name": "now"}}),
        "deleteMarker": ({"name": "now"}, {}),
        "signIn": ({}, {"body": {"key": user.key, "secret": user.secret}}),
        "addUser": ({}, {"body": ann | {"role": "reader", "grants": [grant]}}),
        "getUser": (ann, {}),
        "alterUser": (ann, {"body": {"role": "editor"}}),
        "rotateUser": (ann, {}),
        "linkUser": (ann, {}),
        "revokeUser": (ann, {}),
        "createTable": ({}, {"body": {"table": "pits", "columns": [note], "key": ["note"]}}),
        "import": ({}, pits | {"body": b"note\na\n"}),
        "apply": ({}, pits | {"body": b"note,fme_db_operation\nb,INSERT\n"}),
        "execute": ({}, {"body": {"query": "DELETE FROM pits; SELECT count(*) FROM pits"}}),
        "alterTable": ({"table": "pits"}, {"body": {"rename": "holes"}}),
        "dropTable": ({"table": "holes"}, {}),
        "createPin": ({}, {"body": {"name": "now"}}),
        "releasePin": ({"name": "now"}, {}),
        "compress": ({}, {"body": {"prune_before": "2000-01-01"}}),
        "query": ({}, {"query": {"query": "SELECT 1 AS one"}}),
        "queryWithParameters": ({}, {"body": {"query": "SELECT $1 AS one", "parameters": [1]}}),
    }
    described = [it.ok().definition.raw["operationId"] for it in api.get_all_operations()]
    requests |= {name: ({}, {}) for name in described if name not in [*requests, "followFeed"]}
    for name, (path, rest) in requests.items():
        given = rest() if callable(rest) else rest
        case = api.find_operation_by_id(name).Case(path_parameters=path, **given)
        answer = case.call_and_validate(
            base_url=server.url, headers={"Authorization": user.basic}, checks=CHECKS
        )
        assert answer.status_code < 300, (name, answer.text)


@pytest.mark.parametrize("extension", ["gpkg", "geojson", "fgb", "zip"])
def test_gdal_reads_a_download(served, tmp_path, extension):
    server, user = served
    query = f"format={extension}&at=work&where=height%3E9"
    path = tmp_path / f"download.{extension}"
    path.write_bytes(server.get(f"/api/tables/poles/export?{query}", user).body)
    _, table = pyogrio.read_arrow(path)
    assert table.select(["tag", "height"]).to_pylist() == [{"tag": "P1", "height": 10}]


def test_answers_have_the_members_of_the_command_line(strata, served):
    server, user = served
    for path, words in [
        ("/api/log", ["log"]),
        ("/api/tables", ["table", "list"]),
        ("/api/versions", ["version", "list"]),
        ("/api/markers", ["marker", "list"]),
        ("/api/batches/1", ["batch", "show", "1"]),
        ("/api/versions/work/conflicts?geometry=wkt", ["conflicts", "work"]),
    ]:
        assert server.get(path, user).json() == strata(*words)
