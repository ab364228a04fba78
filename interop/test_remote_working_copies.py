"""A crew that has only a server's address and a key checks out, edits with GDAL, and checks in."""

import contextlib
import json
import os
import socket
import sqlite3
import subprocess
import threading

import pytest

from harness import BINARY, CONFLICTS, REFUSED, Strata, counts, tool
from server import serve

POLES = 20_000


class Proxy:
    """Passes connections on to a server on this machine, and counts the bytes each way.

    With `cut` set to `(request, direction, size)`, it closes the connection after passing on so
    many bytes of the request with that number ("up"), or of its answer ("down"). If the cut
    `lasts`, it passes on no later request either.
    """

    def __init__(self, url):
        self.port = int(url.rsplit(":", 1)[1].strip("/"))
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.reset()
        threading.Thread(target=self.accept, daemon=True).start()

    def reset(self, cut=None, lasts=False):
        self.cut = cut
        self.lasts = lasts
        self.has_cut = False
        self.requests = 0
        self.seen = {"up": bytearray(), "down": bytearray()}

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                server = socket.create_connection(("127.0.0.1", self.port))
                for route in [(client, server, "up"), (server, client, "down")]:
                    threading.Thread(target=self.relay, args=route, daemon=True).start()

    def relay(self, source, target, direction):
        passed = 0
        request = None
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if direction == "up" and data.startswith(b"POST "):
                    self.requests += 1
                if request != self.requests:
                    request, passed = self.requests, 0
                if self.has_cut and self.lasts:
                    break
                if self.cut and self.cut[:2] == (request, direction):
                    room = self.cut[2] - passed
                    if len(data) > room:
                        self.has_cut = True
                        target.sendall(data[:room])
                        break
                passed += len(data)
                self.seen[direction] += data
                target.sendall(data)
        for end in source, target:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()

    def close(self):
        with contextlib.suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


@pytest.fixture
def server(strata):
    """Each pole stands at x = its id. The even ones are in the north, the odd in the south."""
    poles = strata.folder / "poles.csv"
    lines = [f"{n},{'south' if n % 2 else 'north'},9,{n},0\n" for n in range(1, POLES + 1)]
    poles.write_text("id,district,height,x,y\n" + "".join(lines))
    strata("import", poles, "--key", "id", "--xy", "x,y", "--crs", "EPSG:28992")
    salaries = strata.folder / "salaries.csv"
    salaries.write_text("name,pay\nboss,100\n")
    strata("import", salaries, "--key", "name")
    with serve(strata) as running:
        yield running


@pytest.fixture
def proxy(server):
    with contextlib.closing(Proxy(server.url)) as running:
        yield running


def client(server, url, name, role="editor", *grants):
    """The command line of a new account, in a folder that has no database."""
    user = server.user(name, role, *grants)
    folder = server.strata.folder / name
    folder.mkdir()
    account = {"STRATA_KEY": user.key, "STRATA_SECRET": user.secret, "HOME": str(folder)}
    return Strata(folder, url, os.environ | account)


@pytest.fixture
def crew(server, proxy):
    return client(
        server, proxy.url, "crew", "editor", "--table", "poles", "--rows", "district=north"
    )


def edit(gpkg, *statements):
    for statement in statements:
        tool("ogrinfo", "-q", gpkg, "-sql", statement)


def add_pole(gpkg, number, x):
    """The key of `poles` is the layer's feature id."""
    feature = {
        "type": "Feature",
        "id": number,
        "properties": {"district": "north", "height": 7},
        "geometry": {"type": "Point", "coordinates": [x, 0]},
    }
    source = gpkg.with_suffix(".geojson")
    source.write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}))
    options = ["-append", "-preserve_fid", "-nln", "poles", "-a_srs", "EPSG:28992"]
    tool("ogr2ogr", *options, gpkg, source)


def heights(gpkg):
    """The height of each pole by its id, as GDAL reads the file."""
    text = tool("ogr2ogr", "-preserve_fid", "-f", "GeoJSON", "/vsistdout/", gpkg, "poles")
    return {it["id"]: it["properties"]["height"] for it in json.loads(text)["features"]}


def stored(strata, condition, version="default"):
    rows = strata("sql", f"SELECT id, height FROM poles WHERE {condition}", "--version", version)
    return {row["id"]: row["height"] for row in rows["rows"]}


def test_a_crew_edits_an_extent_offline_while_a_colleague_works(strata, server, proxy, crew):
    copy = crew.folder / "field.gpkg"
    done = crew("checkout", copy, "--bbox", "0,-1,10,1", "--expires", "30d")
    assert done["tables"] == [{"table": "poles", "rows": 5}]
    assert heights(copy) == {2: 9, 4: 9, 6: 9, 8: 9, 10: 9}

    edit(copy, "UPDATE poles SET height = 12 WHERE id = 2", "DELETE FROM poles WHERE id = 4")
    add_pole(copy, 30_000, 5)
    colleague = client(server, server.url, "colleague")
    colleague("sql", "UPDATE poles SET height = 20 WHERE id IN (3, 6, 100)")
    colleague("sql", "UPDATE poles SET district = 'south' WHERE id = 8")

    shown = crew("checkin", copy, "--dry-run")
    done = crew("checkin", copy, "--expect", shown["seen"])
    assert counts(done) == counts(shown) == (1, 1, 1)
    assert heights(copy) == {2: 12, 6: 20, 10: 9, 30_000: 7}
    assert stored(strata, "height != 9") == {2: 12, 3: 20, 6: 20, 100: 20, 30_000: 7}
    assert strata("log")["states"][0]["author"] == "crew"
    assert b"south" not in proxy.seen["down"]
    assert b"salaries" not in proxy.seen["down"]
    [pin] = strata("pin", "list")["pins"]
    assert (pin["account"], pin["state"]) == ("crew", done["state"])
    assert "expires" in pin


def test_a_conflict_stops_a_checkin_until_it_is_settled(strata, crew):
    copy = crew.folder / "field.gpkg"
    crew("checkout", copy, "--within", "POLYGON ((0 -1, 5 -1, 5 1, 0 1, 0 -1))")
    edit(copy, "UPDATE poles SET height = 12 WHERE id = 2")
    strata("row", "set", "poles", "2", "height=15")
    [conflict] = crew("checkin", copy, status=CONFLICTS)["conflict_details"]
    assert (conflict["key"], conflict["columns"]) == ("2", ["height"])
    crew("checkin", copy, "--favor", "edit")
    assert heights(copy) == stored(strata, "id IN (2, 4)") == {2: 12, 4: 9}


def test_a_crew_cannot_get_past_a_protected_version(strata, crew):
    copy = crew.folder / "field.gpkg"
    crew("checkout", copy, "--where", "id < 5")
    strata("version", "alter", "default", "--visibility", "protected")
    edit(copy, "UPDATE poles SET height = 12 WHERE id = 2")
    for options in [], ["--force", "--favor", "edit"], ["--compare-all"], ["--base", "default"]:
        error = crew("checkin", copy, *options, status=REFUSED)["error"]
        assert error["kind"] == "forbidden"
        assert "--version" in error["hint"]

    crew("version", "create", "survey")
    assert counts(crew("checkin", copy, "--version", "survey")) == (0, 1, 0)
    assert crew("post", "survey", status=REFUSED)["error"]["kind"] == "forbidden"
    assert stored(strata, "height != 9") == {}
    strata("post", "survey")
    assert stored(strata, "height != 9") == {2: 12}


def test_edits_beyond_the_grants_are_refused_and_stay_in_the_file(strata, crew):
    copy = crew.folder / "field.gpkg"
    crew("checkout", copy, "--where", "id < 5")
    edit(copy, "UPDATE poles SET height = 1, district = 'west' WHERE id = 4")
    error = crew("checkin", copy, status=REFUSED)["error"]
    assert (error["kind"], error["file"], error["key"]) == ("forbidden", str(copy), "4")
    edit(copy, "UPDATE poles SET district = 'north'")
    add_pole(copy, 3, 3)
    assert crew("checkin", copy, status=REFUSED)["error"]["kind"] == "duplicate-key"
    edit(copy, "DELETE FROM poles WHERE id = 3")
    crew("checkin", copy)
    assert stored(strata, "id < 5") == {1: 9, 2: 9, 3: 9, 4: 1}


def test_a_reader_refreshes_a_copy_and_a_stranger_gets_none(strata, server):
    reader = client(server, server.url, "reader", "reader")
    copy = reader.folder / "view.gpkg"
    assert reader("checkout", copy, "--bbox", "0,-1,2,1")["pin"] is None
    strata("row", "set", "poles", "2", "height=15")
    reader("checkin", copy)
    assert heights(copy) == {1: 9, 2: 15}
    edit(copy, "DELETE FROM poles")
    assert reader("checkin", copy, status=REFUSED)["error"]["kind"] == "forbidden"

    reader.variables["STRATA_SECRET"] = "wrong"
    other = reader.folder / "other.gpkg"
    assert reader("checkout", other, status=REFUSED)["error"]["kind"] == "forbidden"
    assert not other.exists()


@pytest.mark.parametrize("name", ["checkout", "checkin"])
def test_a_server_opens_no_file_of_its_own_as_a_working_copy(server, name):
    path = server.strata.folder / "on-the-server.gpkg"
    head = {"request": {"file": str(path)}, "wording": "http", "places": [], "files": []}
    headers = {"Content-Type": "application/vnd.geostrata.bundle"}
    body = json.dumps(head).encode() + b"\n\n"
    answer = server.call(
        "POST", f"/api/operations/{name}", server.user("boss", "admin"), body, headers
    )
    assert "where it lies" in answer.json()["detail"]
    assert not path.exists()


def through_a_cut(crew, proxy, cut, lasts, *words):
    """Runs a command over a connection that is cut. The command may try again by itself."""
    proxy.reset(cut, lasts)
    command = [BINARY, *words, "--db", crew.db]
    done = subprocess.run(command, capture_output=True, text=True, env=crew.variables)
    assert proxy.has_cut, cut
    assert done.returncode in ([REFUSED] if lasts else [0, REFUSED]), done.stderr
    proxy.reset()


def test_a_transfer_that_is_cut_anywhere_is_safe_to_run_again(strata, proxy, crew):
    copy = crew.folder / "field.gpkg"
    checkout = ["checkout", copy, "--bbox", "0,-1,100,1", "--overwrite"]
    through_a_cut(crew, proxy, (1, "down", 2000), True, *checkout)
    assert not copy.exists()
    places = [("up", 400), ("down", 0), ("down", 150)]
    for cut in [(request, *place) for request in (1, 2) for place in places]:
        through_a_cut(crew, proxy, cut, False, *checkout)
    crew(*checkout)

    expected = heights(copy)
    brief = [((request, *place), False) for request in (1, 2, 3) for place in places]
    # The second request has the edits, and its answer the refresh.
    lasting = [((2, "up", 3500), True), ((2, "down", 3000), True)]
    for turn, (cut, lasts) in enumerate(brief + lasting):
        add_pole(copy, 30_000 + turn, 50)
        strata("row", "set", "poles", "4", f"height={turn}")
        through_a_cut(crew, proxy, cut, lasts, "checkin", copy)
        edit(copy, f"UPDATE poles SET height = {100 + turn} WHERE id = {30_000 + turn}")
        crew("checkin", copy)
        expected |= {4: turn, 30_000 + turn: 100 + turn}
        assert heights(copy) == expected, cut
    assert stored(strata, "district = 'north' AND (id <= 100 OR id >= 30000)") == expected
    [pin] = strata("pin", "list")["pins"]
    assert pin["keeps"] == "state"


def test_the_bytes_of_a_checkin_follow_its_edits(proxy, crew):
    copy = crew.folder / "field.gpkg"
    assert crew("checkout", copy)["rows"] == POLES // 2
    whole = len(proxy.seen["down"])
    sizes = {}
    for edits in 0, 100, 1000:
        edit(copy, f"UPDATE poles SET height = {edits} WHERE id <= {2 * edits}")
        proxy.reset()
        assert counts(crew("checkin", copy)) == (0, edits, 0)
        sizes[edits] = len(proxy.seen["up"]) + len(proxy.seen["down"])
    assert sizes[0] < 20_000 < whole / 20
    assert sizes[1000] - sizes[100] < 900 * 4 * whole / (POLES // 2)


def test_a_layer_that_has_lost_its_triggers_deletes_no_row_of_others(strata, crew):
    copy = crew.folder / "field.gpkg"
    crew("checkout", copy)
    with contextlib.closing(sqlite3.connect(copy)) as file:
        file.execute("DROP TRIGGER gpkgext_geostrata_0_delete")
    edit(copy, "DELETE FROM poles WHERE id = 2")
    strata("user", "alter", "crew", "--all-tables")
    assert counts(crew("checkin", copy)) == (0, 0, 1)
    assert heights(copy) == stored(strata, "true")
    assert len(heights(copy)) == POLES - 1
