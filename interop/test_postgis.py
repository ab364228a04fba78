"""Replicas in PostGIS, against a real server."""

import json
import random
import shutil
import signal
import subprocess
from pathlib import Path
from urllib.parse import quote, urlsplit

import psycopg
import pytest
import shapely

from harness import BINARY, REFUSED, counts, tool
from postgis import apply, create, eventually, pinned, refusal, synced


@pytest.fixture
def poles(strata):
    columns = {"id": "int32", "tag": "text", "owner": "text", "geom": "geometry"}
    create(strata, "poles", columns, *([n, f"P{n}", "city", f"POINT ({n} {n})"] for n in (1, 2, 3)))
    return strata


def retag(strata, key, tag):
    return strata("row", "set", "poles", key, f"tag={tag}")["state"]


def tags(pg):
    return dict(pg("SELECT id, tag FROM poles"))


@pytest.mark.parametrize("killed", [False, True])
def test_water_mains_through_three_chained_versions(strata, pg, public, killed):
    path = public / "vancouver-water-mains/water_mains_subset.geojson"
    strata("import", path, "--table", "mains", "--key", "pipe_id")
    expected = {}
    for feature in json.loads(path.read_text())["features"]:
        row, shape = feature["properties"], shapely.geometry.shape(feature["geometry"])
        expected[row["pipe_id"]] = row["material"], row["diameter_mm"], shape.wkb

    def replica():
        rows = pg("SELECT pipe_id, material, diameter_mm, ST_AsBinary(geometry) FROM mains")
        return {key: tuple(rest) for key, *rest in rows}

    assert synced(strata, pg, "--child-version", "round1") == (5000, 0, 0)
    assert replica() == expected
    assert pg("SELECT type, srid FROM geometry_columns") == [("LINESTRING", 4326)]
    assert pg.one("SELECT count(*) FROM pg_indexes WHERE indexdef LIKE '%mains USING gist%'") == 1

    for number in (1, 2, 3):
        before, keys, edits = dict(expected), sorted(expected), []
        changes = [("UPDATE", key) for key in keys[number:1000:10]]
        changes += [("INSERT", number * 1_000_000 + n) for n in range(30)]
        for operation, key in changes:
            line = shapely.LineString([(-123, 49 + number / 8), (-123.25, key % 64 / 64 + 49)])
            expected[key] = f"Steel {number}", 100.0 * number, line.wkb
            edits.append([operation, key, *expected[key][:2], line.wkt])
        for key in keys[-20:]:
            del expected[key]
            edits.append(["DELETE", key, "", "", ""])
        header = ["pipe_id", "material", "diameter_mm", "geometry"]
        state = apply(strata, "mains", header, *edits, version=f"round{number}")["state"]

        options = "--version", f"round{number}", "--child-version", f"round{number + 1}"
        if killed:
            with pg.stalled():
                process = pg.start_sync(strata, *options)
                pg.waiting(1)
                process.kill()
                process.wait()
            assert replica() == before
            strata("compress", "--prune-before", "2999-01-01")
        assert synced(strata, pg, *options) == (30, 100, 20)
        assert replica() == expected
        assert pinned(strata) == [state] == [pg.one("SELECT state FROM strata_replica")]


def test_a_first_copy_that_is_killed_leaves_nothing(poles, pg):
    with psycopg.connect(pg.url) as holder:
        holder.execute("CREATE TABLE strata_replica ()")
        process = pg.start_sync(poles)
        pg.waiting(1)
        process.kill()
        holder.rollback()
    assert pg.one("SELECT to_regclass('poles')") is None
    retag(poles, 1, "new")
    assert synced(poles, pg) == (3, 0, 0)
    assert len(pinned(poles)) == 1


def test_two_syncs_at_once_take_turns(poles, pg):
    synced(poles, pg)
    retag(poles, 1, "first")
    with pg.stalled():
        first = pg.start_sync(poles)
        pg.waiting(1)
        second = pg.start_sync(poles)
        pg.waiting(2)
        state = retag(poles, 2, "second")
    first, second = (json.loads(process.communicate()[0]) for process in (first, second))
    assert counts(first) == counts(second) == (0, 1, 0)
    assert (second["from"], second["to"]) == (first["to"], state)
    assert tags(pg) == {1: "first", 2: "second", 3: "P3"}


def test_a_dropped_connection_loses_nothing_and_follow_reconnects(poles, pg):
    synced(poles, pg)
    retag(poles, 1, "first")
    with pg.stalled():
        process = pg.start_sync(poles)
        pg("SELECT pg_terminate_backend(%s, 5000)", *pg.waiting(1))
        assert json.loads(process.communicate()[0])["error"]["kind"] == "io"
        process = pg.start_sync(poles, "--follow")
        pg("SELECT pg_terminate_backend(%s, 5000)", *pg.waiting(1))
        assert tags(pg)[1] == "P1"
    eventually(lambda: tags(pg)[1] == "first")
    retag(poles, 2, "second")
    eventually(lambda: tags(pg)[2] == "second")
    process.send_signal(signal.SIGINT)
    printed, log = process.communicate()
    assert (process.returncode, counts(json.loads(printed))) == (0, (0, 2, 0))
    assert "trying again" in log


def test_nothing_to_send_writes_nothing(poles, pg):
    synced(poles, pg)
    before = pg("SELECT xmin::text, xmax::text FROM strata_replica"), poles("pin", "list")
    assert poles("sync", pg.url)["tables"] == []
    assert (pg("SELECT xmin::text, xmax::text FROM strata_replica"), poles("pin", "list")) == before


def test_drift_is_found_and_repaired(poles, pg):
    synced(poles, pg)
    pg("DELETE FROM poles WHERE id = 1; INSERT INTO poles (id) VALUES (9)")
    pg("UPDATE poles SET geom = ST_Translate(geom, 1e-9, 0) WHERE id = 2")
    report = poles("sync", pg.url, "--verify", status=REFUSED)
    (drift,) = report["tables"]
    assert [report[total] for total in ("inserted", "updated", "deleted")] == [1, 1, 1]
    assert [drift[kind] for kind in ("missing", "different", "extra")] == [1, 1, 1]
    assert drift["keys"] == ["1", "2", "9"]
    assert synced(poles, pg, "--repair") == (1, 1, 1)
    for damage in ("ALTER TABLE poles DROP tag", "DROP TABLE poles"):
        pg(damage)
        assert poles("sync", pg.url, "--verify", status=REFUSED)["tables"][0]["redefined"]
        retag(poles, 1, damage)
        assert "--repair" in refusal(poles, "sync", pg.url)["hint"]
        assert synced(poles, pg, "--repair") == (3, 0, 0)


def test_a_restored_backup_and_pruned_history_have_a_way_out(poles, pg):
    poles("backup", poles.folder / "backup")
    retag(poles, 1, "lost")
    synced(poles, pg)
    shutil.rmtree(poles.folder / "db")
    (poles.folder / "backup").rename(poles.folder / "db")
    retag(poles, 2, "same id, other state")
    assert "backup" in refusal(poles, "sync", pg.url)["message"]
    assert synced(poles, pg, "--repair") == (0, 2, 0)

    poles("pin", "release", poles("pin", "list")["pins"][0]["name"])
    retag(poles, 3, "later")
    poles("compress", "--prune-before", "2999-01-01")
    assert refusal(poles, "sync", pg.url)["kind"] == "pruned"
    assert synced(poles, pg, "--repair") == (0, 1, 0)


def test_tables_are_replaced_or_dropped_only_when_told(poles, pg):
    pg("CREATE TABLE poles AS SELECT 'theirs' AS note")
    assert "--overwrite" in refusal(poles, "sync", pg.url)["hint"]
    assert (pg.one("TABLE poles"), pinned(poles)) == ("theirs", [])
    assert synced(poles, pg, "--overwrite") == (3, 0, 0)
    create(poles, "crews", {"name": "text"}, ["north"])
    assert "--force" in refusal(poles, "sync", pg.url, "--table", "crews")["hint"]
    assert synced(poles, pg, "--table", "crews", "--force") == (1, 0, 0)
    assert pg.one("SELECT to_regclass('poles')") is None


def test_it_can_change_to_a_sibling_version(poles, pg):
    for version, key in (("east", 1), ("west", 2)):
        poles("version", "create", version)
        poles("row", "set", "poles", key, f"tag={version}", "--version", version)
    poles("table", "alter", "poles", "--widen-column", "id:integer", "--version", "east")
    synced(poles, pg, "--version", "east")
    synced(poles, pg, "--version", "west")
    assert tags(pg) == {1: "P1", 2: "west", 3: "P3"}
    assert poles("sync", pg.url, "--repair")["version"] == "west"
    assert poles("sync", pg.url)["version"] == "default"
    assert tags(pg) == {1: "P1", 2: "P2", 3: "P3"}


def test_an_extent_and_columns_are_remembered(poles, pg):
    assert synced(poles, pg, "--bbox", "0,0,2,2", "--columns", "tag") == (2, 0, 0)
    moves = ["UPDATE", 1, "POINT (9 9)"], ["UPDATE", 3, "POINT (0 0)"]
    apply(poles, "poles", ["id", "geom"], *moves)
    poles("row", "set", "poles", 2, "owner=private")
    assert synced(poles, pg) == (1, 0, 1)
    poles("table", "alter", "poles", "--rename-column", "tag:label")
    poles("table", "alter", "poles", "--rename-column", "owner:tag")
    synced(poles, pg)
    assert pg("TABLE poles ORDER BY id") == [(2, "P2"), (3, "P3")]
    assert synced(poles, pg, "--reset") == (1, 2, 0)


def test_schema_changes_keep_the_table_and_its_views(poles, pg):
    create(poles, "crews", {"name": "text", "size": "int16", "since": "instant"})
    poles("row", "insert", "crews", "name=north", "size=4", "since=2020-01-02T03:04:05Z")
    create(poles, "old", {"name": "text"}, ["x"])
    synced(poles, pg)
    pg("CREATE VIEW map AS SELECT geom FROM poles")
    for table, *change in [
        ("poles", "--rename-column", "tag:was"),
        ("poles", "--rename-column", "owner:tag"),
        ("poles", "--rename-column", "was:owner"),
        ("poles", "--widen-column", "id:integer"),
        ("poles", "--add-column", "height:number"),
        ("crews", "--drop-column", "size"),
        ("crews", "--widen-column", "since:text"),
        ("poles", "--rename", "was"),
        ("crews", "--rename", "poles"),
        ("was", "--rename", "crews"),
    ]:
        poles("table", "alter", table, *change)
    poles("table", "drop", "old")
    poles("row", "set", "crews", 1, "height=9.5")
    assert synced(poles, pg) == (1, 1, 0)
    assert pg("SELECT tag, owner, height FROM crews WHERE id = 1") == [("city", "P1", 9.5)]
    assert pg("TABLE poles") == [("north", "2020-01-02T03:04:05Z")]
    assert pg("SELECT count(*), to_regclass('old') FROM map") == [(3, None)]


def test_cycles_and_swapped_unique_values(strata, pg):
    for table in "ab":
        columns = {"id": "integer", "code": "text", "other": "integer"}
        create(strata, table, columns, [1, "x", 1], [2, "y", 2])
    for table, other in ("ab", "ba"):
        rules = "--references", f"other:{other}", "--unique", "code", "--not-null", "code"
        strata("table", "alter", table, *rules)
    synced(strata, pg)
    for table in "ab":
        strata("row", "insert", table, "id=3", "code=z")
    for table in "ab":
        rows = ["UPDATE", 1, "y", 3], ["UPDATE", 2, "x", 1], ["UPDATE", 3, "z", 3]
        apply(strata, table, ["id", "code", "other"], *rows)
    assert synced(strata, pg) == (2, 4, 0)
    strata("row", "delete", "b", 2)
    strata("table", "alter", "a", "--rename-column", "id:key")
    assert synced(strata, pg) == (0, 0, 1)
    for change in ("code = 'x'", "code = NULL", "other = 7"):
        with pytest.raises(psycopg.IntegrityError):
            pg(f"UPDATE b SET {change}")


@pytest.mark.parametrize("seed", range(3))
def test_any_state_can_follow_any_other(strata, pg, seed):
    rng, states = random.Random(seed), []
    create(strata, "kinds", {"id": "int16"}, [1], [2])
    columns = {"id": "int16", "a": "int16", "b": "float32", "kind": "int16", "geom": "geometry"}
    create(strata, "things", columns, *([n, n, n / 2, 1, f"POINT ({n} 1)"] for n in range(8)))
    strata("table", "alter", "things", "--references", "kind:kinds:cascade", "--unique", "a")
    strata("version", "create", "side")
    while len(states) < 30:
        a, b = rng.sample(["a", "b", "c", "kind"], 2)
        key, ty = str(rng.randrange(10)), rng.choice(["int32", "decimal(12,2)", "number", "text"])
        words = rng.choice(
            [
                ["row", "set", "things", key, f"{a}={rng.randrange(3)}"],
                ["row", "set", "things", key, f"geom=POINT Z ({rng.randrange(9)} 1 1)"],
                ["row", "insert", "things", f"id={key}", "geom=POINT (2 1)"],
                ["row", "delete", rng.choice(["things", "kinds"]), key],
                ["table", "alter", "things", "--add-column", f"{a}:{ty}"],
                ["table", "alter", "things", "--drop-column", a],
                ["table", "alter", "things", "--rename-column", f"{a}:{b}"],
                ["table", "alter", "things", "--widen-column", f"{a}:{ty}"],
                ["table", "alter", rng.choice(["things", "kinds"]), "--widen-column", f"id:{ty}"],
                ["table", "alter", "things", "--set-crs", rng.choice(["EPSG:3005", "EPSG:26910"])],
            ]
        )
        command = [BINARY, *words, "--version", rng.choice(["default", "side"]), "--json"]
        done = subprocess.run([*command, "--db", strata.folder / "db"], capture_output=True)
        # Many of these are refused, since they name a column or row that is not there.
        if state := json.loads(done.stdout).get("state"):
            states.append(state)
    for state in rng.sample(states, 15):
        extent = rng.choice([[], [], ["--reset"], ["--bbox", "0,0,4,4"]])
        synced(strata, pg, "--version", state, *extent)


def test_tls_modes(poles, pg):
    certificate = Path(pg.one("SHOW ssl_cert_file"))
    other = poles.folder / "other.crt"
    request = "req", "-x509", "-nodes", "-subj", "/CN=other", "-newkey", "ed25519"
    tool("openssl", *request, "-keyout", poles.folder / "other.key", "-out", other)
    renamed = "host=other.invalid&hostaddr=127.0.0.1"
    for query, works in [
        ("sslmode=require", True),
        (f"sslmode=verify-full&sslrootcert={certificate}", True),
        (f"sslmode=verify-ca&sslrootcert={certificate}&{renamed}", True),
        (f"sslmode=verify-full&sslrootcert={certificate}&{renamed}", False),
        (f"sslmode=verify-full&sslrootcert={other}", False),
        (f"sslmode=require&sslrootcert={other}", False),
        ("sslmode=verify-full", False),
    ]:
        report = poles("sync", f"{pg.url}?{query}", status=0 if works else REFUSED)
        assert works or "certificate" in report["error"]["message"]

    pg("CREATE VIEW link AS SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
    for mode, encrypted in (("disable", "false"), ("prefer", "true")):
        poles("import", f"{pg.url}?sslmode={mode}", "--layer", "link", "--table", mode)
        assert poles.export(mode, "csv").read_text().split()[1].endswith(encrypted)


def test_a_certificate_of_version_1_is_no_reason_for_plain_text(poles, pg):
    path = Path(pg.one("SHOW ssl_cert_file"))
    original, key = path.read_bytes(), pg.one("SHOW ssl_key_file")
    request = poles.folder / "request"
    tool("openssl", "req", "-new", "-key", key, "-subj", "/CN=old", "-out", request)
    pg("CREATE VIEW link AS SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
    try:
        path.write_text(tool("openssl", "x509", "-req", "-in", request, "-signkey", key))
        pg("SELECT pg_reload_conf(), pg_sleep(0.5)")
        poles("import", pg.url, "--layer", "link")
    finally:
        path.write_bytes(original)
        pg("SELECT pg_reload_conf(), pg_sleep(0.5)")
    assert poles.export("link", "csv").read_text().split()[1].endswith("true")


def test_variables_password_files_and_sockets(poles, pg, monkeypatch):
    url = urlsplit(pg.url)
    for name, value in {"HOST": url.hostname, "PORT": url.port, "USER": url.username}.items():
        monkeypatch.setenv(f"PG{name}", str(value))
    monkeypatch.setenv("PGDATABASE", pg.name)
    monkeypatch.setenv("HOME", str(poles.folder))
    assert refusal(poles, "sync", "postgresql://")["kind"] == "refused"
    stored = poles.folder / ".pgpass"
    stored.touch(0o600)
    stored.write_text(f"*:{url.port}:*:{url.username}:{url.password}\n")
    poles("sync", "postgresql://")
    poles("sync", f"postgresql://{quote(pg.one('SHOW unix_socket_directories'), safe='')}")
    monkeypatch.setenv("PGPASSWORD", "mistaken")
    assert "mistaken" not in json.dumps(refusal(poles, "sync", "postgresql://"))

    said = [poles("sync", pg.url), refusal(poles, "import", pg.url, "--table", "none")]
    said += [poles("import", pg.url, "--layer", "poles", "--table", "copy"), poles("log")]
    said += [poles("pin", "list"), pg("SELECT record FROM strata_replica")]
    assert url.password not in json.dumps(said)
    files = [path for path in (poles.folder / "db").rglob("*") if path.is_file()]
    assert not any(url.password.encode() in path.read_bytes() for path in files)
