"""The Ed-Fi API, as edfi_api_client and lightbeam find it."""

import csv
import json
import random
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import yaml
from edfi_api_client import EdFiClient

from harness import BINARY
from server import serve

POLES = "/data/v3/ed-fi/poles"
WRITERS, TAGS = 8, 400


def exported(strata, table, *options):
    with strata.export(table, "csv", *options).open(newline="") as file:
        return list(csv.DictReader(file))


class Writer:
    """Edits poles through the API, mostly in a version that it reconciles and posts."""

    def __init__(self, strata, server, number):
        self.strata, self.server, self.version = strata, server, f"crew{number}"
        self.random, self.token = random.Random(number), server.token(server.user(self.version))
        self.posts = 0
        strata("version", "create", self.version)

    def call(self, method, path, body=None, expected=(200,)):
        answer = self.server.call(method, path, self.token, body)
        assert answer.status in expected, answer.body
        return answer

    def edit(self, root):
        tag, other = self.random.sample(range(TAGS), 2)
        pole = {"tag": tag, "note": f"{self.version} {self.random.random()}"}
        found = self.call("GET", f"{root}{POLES}?tag={tag}").json()
        choice = self.random.random()
        if not found or choice < 0.6:
            self.call("POST", root + POLES, pole, (200, 201))
        elif choice < 0.8:
            self.call("DELETE", f"{root}{POLES}/{found[0]['id']}", None, (204, 404))
        else:
            moved = pole | {"tag": other}
            self.call("PUT", f"{root}{POLES}/{found[0]['id']}", moved, (204, 404, 409))

    def merge(self, verb, *options):
        """Whether it went through. Another post can bring new conflicts at any time."""
        command = [BINARY, verb, self.version, *options, "--db", self.strata.folder / "db"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode in (0, 3), done.stderr
        return done.returncode == 0

    def run(self, stop):
        while not stop.is_set():
            for _ in range(6):
                self.edit(f"/versions/{self.version}")
            self.edit("")
            self.merge("reconcile", "--favor", self.random.choice(["edit", "target"]))
            self.posts += self.merge("post")


def sync(api, mirror, window):
    """Applies a window as a downstream system does, and counts what it held."""

    def rows(**route):
        return list(api.resource("poles", params=window, **route).get_rows(page_size=7))

    moves, upserts, deletes = rows(get_key_changes=True), rows(), rows(get_deletes=True)
    moved = {m["newKeyValues"]["tag"]: mirror.pop(m["oldKeyValues"]["tag"], None) for m in moves}
    mirror.update(moved)
    mirror.update({row["tag"]: row["note"] for row in upserts})
    for delete in deletes:
        mirror.pop(delete["keyValues"]["tag"], None)
    assert len({row["id"] for row in upserts}) == len(upserts)
    assert api.resource("poles", params=window).get_total_count() == len(upserts)
    return len(moves), len(upserts), len(deletes)


def test_each_window_under_eight_writers_equals_the_export_at_its_change_version(strata):
    first = strata.folder / "poles.csv"
    first.write_text("tag,note\n" + "".join(f"{tag},first\n" for tag in range(0, TAGS, 2)))
    strata("import", first, "--key", "tag")
    with serve(strata) as server, ThreadPoolExecutor(WRITERS) as pool:
        reader = server.user("warehouse", "reader")
        api, stop = EdFiClient(server.url, reader.key, reader.secret), threading.Event()
        writers = [Writer(strata, server, number) for number in range(WRITERS)]
        running = [pool.submit(writer.run, stop) for writer in writers]
        mirror, start, sizes, overtaken = {}, 0, [], 0
        try:
            while len(sizes) < 12 or min(writer.posts for writer in writers) < 2:
                assert not any(run.done() and run.result() is None for run in running)
                end = api.get_newest_change_version()
                sizes.append(
                    sync(api, mirror, {"minChangeVersion": start, "maxChangeVersion": end})
                )
                overtaken += api.get_newest_change_version() > end
                expected = exported(strata, "poles", "--at", f"default@{end}")
                assert mirror == {int(row["tag"]): row["note"] for row in expected}, (start, end)
                start = end + 1
        finally:
            stop.set()
        for run in running:
            run.result()
    assert all(map(sum, zip(*sizes[1:], strict=True))), "some kind of change never happened"
    assert overtaken > len(sizes) / 2, "the writers did not write during the reads"
    assert strata("check")


def test_the_python_client_pages_filters_steps_and_reads_metadata(strata, public):
    students = public / "edfi/ds-5.2.0/students.csv"
    strata("import", public / "edfi/ds-3.1.0/students.csv", "--key", "studentUniqueId")
    second = strata("import", students)["state"]
    with serve(strata) as server, students.open(newline="") as file:
        user, expected = server.user("ann"), list(csv.DictReader(file))
        api = EdFiClient(server.url, user.key, user.secret)
        rows = list(api.resource("students").get_rows(page_size=100))
        assert sorted(str(row["studentUniqueId"]) for row in rows) == sorted(
            row["studentUniqueId"] for row in expected
        )
        surname = expected[0]["lastSurname"]
        namesakes = api.resource("students", params={"last_surname": surname})
        assert namesakes.get_total_count() == sum(r["lastSurname"] == surname for r in expected)
        window = {"minChangeVersion": second, "maxChangeVersion": second}
        gone = api.resource("students", get_deletes=True, params=window)
        assert len(list(gone.get_rows(step_change_version=True, page_size=1))) == 2
        assert api.resources == [("ed-fi", "students")]
        assert api.resource("students").has_deletes


def lightbeam(server, user, data, verb, **settings):
    api = {"base_url": server.url, "version": 3, "mode": "shared_instance"}
    patience = {"timeout": 60, "backoff_factor": 1, "retry_statuses": [], "verify_ssl": True}
    config = {
        "data_dir": str(data),
        "state_dir": tempfile.mkdtemp(dir=server.strata.folder),
        "edfi_api": api | {"client_id": user.key, "client_secret": user.secret},
        "connection": {"pool_size": 8, "num_retries": 1} | patience,
        "validate": {"methods": ["schema", "uniqueness"]},
        "force_delete": True,
    }
    path = server.strata.folder / "lightbeam.yaml"
    path.write_text(yaml.safe_dump(config | settings))
    program = Path(sys.executable).with_name("lightbeam")
    selection = "-s", "schools,localEducationAgencies"
    done = subprocess.run(
        [program, verb, "-c", path, *selection], capture_output=True, text=True, timeout=120
    )
    printed = done.stdout + done.stderr
    assert done.returncode == 0, printed
    assert not any(level in printed for level in ("WARNING", "ERROR", "CRITICAL")), printed


def documents(path):
    """Without what the server adds."""

    def bare(members):
        return {k: v for k, v in members if k not in ("id", "_etag", "_lastModifiedDate", "link")}

    lines = path.read_text().splitlines()
    return sorted(json.dumps(json.loads(x, object_pairs_hook=bare), sort_keys=True) for x in lines)


def test_lightbeam_validates_sends_fetches_and_deletes(strata, public):
    sent, fetched = public / "edfi/lightbeam", strata.folder / "fetched"
    fetched.mkdir()
    strata("table", "from-openapi", public / "edfi/resources-ds-5.0.yml")
    with serve(strata) as server:
        user = server.user("loader")
        lightbeam(server, user, sent, "validate")
        lightbeam(server, user, sent, "send")
        lightbeam(server, user, fetched, "fetch", fetch={"page_size": 50})
        for name in "schools.jsonl", "localEducationAgencies.jsonl":
            assert documents(fetched / name) == documents(sent / name)
        assert len(exported(strata, "schools")) == 294
        lightbeam(server, user, sent, "delete")
        assert exported(strata, "schools") == exported(strata, "localEducationAgencies") == []


def filters(document):
    """For each resource, its filters and whether each is part of its identity."""
    return {
        path: {
            given["name"]: "x-Ed-Fi-isIdentity" in given
            for given in item["get"]["parameters"]
            if given.get("name", "id") != "id"
        }
        for path, item in document["paths"].items()
        if path.count("/") == 2
    }


def test_tables_from_the_standard_are_served_as_the_standard_has_them(strata, public):
    source = public / "edfi/resources-ds-5.0.yml"
    standard = yaml.load(source.read_text(), yaml.CSafeLoader)
    strata("table", "from-openapi", source)
    as_json = strata.folder / "resources.json"
    as_json.write_text(json.dumps(standard))
    assert strata("table", "from-openapi", as_json).get("state") is None
    with serve(strata) as server:
        served = server.get("/metadata/data/v3/resources/swagger.json").json()
        listed = server.get("/metadata/data/v3/dependencies").json()
        graphml = {"Accept": "application/graphml"}
        graph = server.get("/metadata/data/v3/dependencies", headers=graphml).body
    offered = filters(served)
    assert offered.keys() == filters(standard).keys()
    for path, expected in filters(standard).items():
        # The standard has no filters for inherited properties.
        assert dict.fromkeys(offered[path], False) | expected == offered[path], path
    theirs, ours = (document["components"]["schemas"] for document in (standard, served))
    for name in ours.keys() & theirs.keys():
        assert ours[name]["properties"].keys() == theirs[name]["properties"].keys(), name
        assert set(ours[name].get("required", [])) >= set(theirs[name].get("required", [])), name
    assert len(ours.keys() & theirs.keys()) > 0.95 * len(theirs)

    order = {entry["resource"]: entry["order"] for entry in listed}
    edges = ElementTree.fromstring(graph).iter("{http://graphml.graphdrawing.org/xmlns}edge")
    edges = {(edge.get("source"), edge.get("target")) for edge in edges}
    assert all(order[parent] < order[child] for parent, child in edges)
    assert ("/ed-fi/schools", "/ed-fi/studentSchoolAssociations") in edges
    shown = strata("table", "show", "studentSchoolAssociations")
    assert "(nextYearSchoolId) references schools" in json.dumps(shown["constraints"])
