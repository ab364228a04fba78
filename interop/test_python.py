"""The Python package's workflows, checked with the command line, and its page and notebook."""

import datetime as dt
import doctest
import json
import os
import pickle
import random
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import matplotlib
import numpy as np
import pyarrow as pa
import pyogrio
import pytest
from geopandas.testing import assert_geodataframe_equal

import edfi_mock
from cluster import Postgres
from frames import geostrata, heights, poles
from harness import BINARY, counts, tool

ROOT = Path(__file__).parent.parent
SURVEYED = {"P1": 9, "P2": 9, "P3": 11}


def command(db, *words):
    return json.loads(tool(str(BINARY), *words, "--db", db.address, "--json"))


def test_the_page_shows_what_happens(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = doctest.testfile(str(ROOT / "docs/python.md"), module_relative=False)
    assert (results.failed, results.attempted > 25) == (0, True)


def test_the_notebook_edits_plots_posts_and_queries_the_past(tmp_path):
    matplotlib.use("agg")
    cells, scope = json.loads((ROOT / "examples/editing.ipynb").read_text())["cells"], {}
    for cell in (cell for cell in cells if cell["cell_type"] == "code"):
        assert cell["outputs"] == []
        exec("".join(cell["source"]), scope)
    scope["figure"].savefig(tmp_path / "difference.png")
    drawn = [len(axes.collections[-1].get_paths()) for axes in scope["sides"]]
    assert (drawn, counts(scope["posted"])) == ([3, 4], (2, 2, 1))
    assert scope["areas"].values.tolist() == [
        ["garden", 2400, 0],
        ["house", 12000, 10800],
        ["school", 0, 1200],
        ["shop", 0, 2400],
    ]
    assert_geodataframe_equal(scope["surveyed"], scope["street"], check_dtype=False)


def test_reports_are_those_of_the_command(db):
    db.create_version("plan", description="Taller", visibility="protected")
    db.execute("UPDATE poles SET height = 12", version="plan")
    db.execute("UPDATE poles SET height = 10 WHERE tag = 'P1'")
    db.create_marker("survey", at=1)
    assert db.versions() == command(db, "version", "list")["versions"]
    assert db.markers() == command(db, "marker", "list")["markers"]
    assert db.tables() == [db.table("poles")] == [command(db, "table", "show", "poles")]
    assert db.conflicts("plan") == command(db, "conflicts", "plan")["conflict_details"]
    assert db.history("poles", "P1") == command(db, "log", "--table=poles", "--key=P1")["states"]
    assert db.diff("default", "plan") == command(db, "diff", "default", "plan") | {"notices": []}
    assert [(it.id, it.author) for it in db.log("plan")] == [(2, "tester"), (1, "tester")]


def test_a_reference_may_be_a_state_or_a_moment(db):
    db.execute("UPDATE poles SET height = 12")
    db.create_version("1")
    then = db.get("poles", "P1", at="default@1").height
    moment = dt.datetime.fromisoformat(str(db.log()[-1].moment))
    assert (
        db.get("poles", "P1", at=1).height == db.get("poles", "P1", at=moment).height == then != 12
    )
    assert db.tables(at=dt.date(2000, 1, 1)) == []
    assert db.diff(1, 2).updated == db.table("poles", at=1).rows
    with pytest.raises(TypeError, match="a reference is"):
        db.read("poles", at=1.5)


def test_a_database_is_found_as_the_command_finds_it(tmp_path, monkeypatch):
    monkeypatch.delenv("STRATA_DB", raising=False)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(geostrata.NotFoundError):
        geostrata.open()
    db = geostrata.create(".strata")
    monkeypatch.chdir(tmp_path / ".strata")
    db.import_(poles(), "poles", key="tag")
    assert heights(geostrata.open()) == heights(geostrata.open(tmp_path)) == SURVEYED
    with pytest.raises(geostrata.RefusedError, match="already"):
        geostrata.create(tmp_path)


def test_a_database_in_postgresql_is_opened_by_its_url(tmp_path, monkeypatch):
    monkeypatch.setenv("STRATA_CACHE", str(tmp_path / "cache"))
    (tmp_path / "segments").mkdir()
    with Postgres.running() as server:
        db = geostrata.create(server.url, segments=str(tmp_path / "segments"))
        db.import_(poles(), "poles", key="tag")
        with geostrata.open(server.url).edit() as tx:
            tx.delete("poles", "P1")
        assert list(heights(db)) == ["P2", "P3"]
        assert urlsplit(server.url).password not in repr(db)


def test_an_exception_rolls_back(db):
    def edit():
        with db.edit() as tx:
            tx.delete("poles", "P1")
            assert "P1" not in heights(tx)
            assert heights(db) == SURVEYED
            raise KeyError

    with pytest.raises(KeyError):
        edit()
    assert (heights(db), len(db.log())) == (SURVEYED, 1)
    with db.edit() as tx:
        tx.delete("poles", "P1")
        assert tx.commit(dry_run=True).deleted == 1
    with pytest.raises(geostrata.InvalidError, match="has ended"):
        tx.delete("poles", "P2")
    assert heights(db) == SURVEYED


def test_a_refused_step_leaves_the_transaction_as_it_was(db):
    with db.edit() as tx:
        tx.update("poles", "P1", {"height": 1})
        with pytest.raises(geostrata.DuplicateKeyError):
            tx.write("poles", pa.table({"tag": ["P2", "P7", "P7"], "height": [2, 2, 3]}))
        with pytest.raises(geostrata.Error, match="P8"):
            tx.write("poles", pa.table({"tag": ["P2", "P8"], "height": [2, 2]}), expect="existing")
        with pytest.raises(geostrata.InvalidError, match="would write"):
            tx.sql("DELETE FROM poles")
        assert tx.sql("SELECT min(height) AS least FROM poles").first().least == 1
    assert heights(db) == SURVEYED | {"P1": 1}


def test_bulk_edits_and_definitions_make_one_state(db):
    with db.edit(message="Rework") as tx:
        tx.replace("poles", poles().iloc[1:2], bbox=(155_030, 0, 156_000, 500_000))
        tx.delete_rows("poles", pa.table({"tag": ["P1", "P9"]}))
        tx.add_column("poles", "checked", "date")
        tx.rename_column("poles", "kind", "material")
        tx.drop_column("poles", "geometry")
        tx.create_table("spans", {"a": "text", "b": "integer"}, key=["a", "b"])
        tx.create_table("notes", {"place": "geometry"}, crs=4326)
        assert tx.insert("spans", {"a": "x,y", "b": 2}) == ("x,y", 2)
        assert tx.insert("notes", {"place": "POINT (5 52)"}) == 1
        tx.rename_table("notes", "remarks")
    assert (tx.outcome.state, db.log()[0].message) == (2, "Rework")
    [row] = db.read("poles")
    assert row == {"tag": "P2", "height": 9, "material": None, "checked": None}
    assert db.get("spans", ("x,y", 2)) == {"a": "x,y", "b": 2}
    assert db.table("remarks").crs == "EPSG:4326"


def test_states_are_reverted_and_restored(db):
    db.execute("UPDATE poles SET height = 1")
    db.execute("UPDATE poles SET height = 2 WHERE tag = 'P1'")
    with db.edit() as tx:
        with pytest.raises(geostrata.ConflictError):
            tx.revert(2)
        tx.revert(2, favor="target")
        assert heights(tx) == SURVEYED | {"P1": 2}
        tx.restore("default@2", table="poles", keys=["P3"])
    assert heights(db) == {"P1": 2, "P2": 9, "P3": 1}


def test_conflicts_stop_a_merge_until_they_are_decided(db):
    db.create_version("plan")
    db.execute("UPDATE poles SET height = 12", version="plan")
    db.execute("UPDATE poles SET height = 10 WHERE tag < 'P3'")
    for merge in db.reconcile, db.post:
        with pytest.raises(geostrata.ConflictError, match="2 conflicts") as stopped:
            merge("plan")
    assert [it.key for it in pickle.loads(pickle.dumps(stopped.value)).conflicts] == ["P1", "P2"]
    assert db.resolve("plan", "ancestor", table="poles", key="P1").conflicts == 1
    db.reconcile("plan", favor="target")
    assert counts(db.post("plan", table="poles", keys=["P3"])) == (0, 1, 0)
    assert heights(db) == {"P1": 10, "P2": 10, "P3": 12}
    with pytest.raises(geostrata.RefusedError, match="force=True"):
        db.delete_version("plan")
    assert db.alter_version("plan", rename="old").name == "old"
    assert db.delete_version("old", force=True) == []


def test_an_import_with_a_base_keeps_later_work(db):
    rows = db.read("poles")
    frame = rows.to_geopandas().assign(note="seen")
    frame.loc[0, "height"] = 1
    db.execute("UPDATE poles SET height = 2 WHERE tag = 'P2'")
    with pytest.warns(geostrata.Notice) as notices:
        db.import_(frame, "poles", base=f"default@{rows.state}")
    assert any("added column note" in str(it.message) for it in notices)
    assert {it.filename for it in notices} == {__file__}
    assert heights(db) == {"P1": 1, "P2": 2, "P3": 11}


def test_differences_go_to_files_and_back(db, tmp_path):
    db.import_(poles(), "other", key="tag")
    db.create_version("plan")
    db.execute("UPDATE poles SET height = 12 WHERE tag = 'P2'", version="plan")
    diff = db.diff("default", "plan", out=tmp_path / "changes.gpkg")
    assert [(it.before_height, it.height) for it in diff.rows(before=True)] == [(9, 12)]
    assert len(diff.rows("other").to_geopandas()) == 0
    assert list(pyogrio.read_dataframe(tmp_path / "changes.gpkg").tag) == ["P2"]
    assert counts(db.apply(tmp_path / "changes.gpkg", "poles")) == (0, 1, 0)
    assert counts(db.diff("default", "plan")) == (0, 0, 0)
    assert db.export("poles", tmp_path / "then.gpkg", at="default@1", where="height < 10").rows == 2
    with pytest.raises(geostrata.RefusedError, match="overwrite=True"):
        db.export("poles", tmp_path / "then.gpkg")
    assert db.import_(tmp_path / "then.gpkg", "short").inserted == 2


def test_loads_report_rejected_rows_and_failed_checks(db, tmp_path):
    db.add_format("wells")
    file = tmp_path / "wells.csv"
    file.write_text("sys_loc_code,total_depth\nMW-01,30\n")
    assert db.load(file, commit_type="insert-only", dry_run=True).batch is None
    assert db.load(file, commit_type="insert-only").inserted == 1
    with pytest.warns(geostrata.Notice) as notices:
        assert db.load(file, commit_type="insert-only").rejected == 1
    assert "rejected" in str(notices[-1].message)
    file.write_text("sys_loc_code,total_depth\nMW-02,deep\n")
    with pytest.raises(geostrata.Error) as failed:
        db.load(file, commit_type="insert-only")
    assert [(it.line, it.value) for it in failed.value.report.errors] == [(2, "deep")]


def test_publications_are_read_back(db, tmp_path):
    url = tmp_path / "public"
    db.execute("DELETE FROM poles WHERE tag = 'P1'")
    assert db.publish("poles", url, columns=["tag", "geometry", "height"]).withheld == ["kind"]
    first = dt.datetime.fromisoformat(geostrata.moments(url)[0].moment)
    then = geostrata.extract(url, at=first).to_geopandas()
    assert_geodataframe_equal(then, poles().drop(columns="kind"), check_like=True)
    assert [it.fme_db_operation for it in geostrata.extract(url, since=first)] == ["DELETE"]
    assert geostrata.extract_to(url, tmp_path / "now.csv").rows == 2


def test_errors_have_a_kind_and_a_place(db):
    with pytest.raises(geostrata.DuplicateKeyError) as repeated:
        db.import_(poles().iloc[[0, 1, 0]], "again", key="tag")
    error = repeated.value
    assert (error.table, error.row, error.key, error.column) == ("again", 3, "P1", "tag")
    command(db, "table", "alter", "poles", "--not-null", "height")
    for kind, call in [
        (geostrata.ConstraintError, lambda: db.execute("UPDATE poles SET height = NULL")),
        (LookupError, lambda: db.read("pole")),
        (geostrata.NotFoundError, lambda: db.edit("plan")),
        (ValueError, lambda: db.read("poles", bbox=(1, 2, 3))),
        (geostrata.InvalidError, lambda: db.sql("DELETE FROM poles")),
        (geostrata.InvalidError, lambda: db.post("default", favor="mine")),
        (geostrata.InvalidError, lambda: db.get("poles", ("P1", 2))),
        (geostrata.InvalidError, lambda: db.history("poles", ())),
        (TypeError, lambda: db.read("poles", keys="P1")),
        (TypeError, lambda: db.read(7)),
    ]:
        with pytest.raises(kind):
            call()
    db.compress(prune_before=db.log()[0].moment)
    with pytest.raises(geostrata.PrunedError):
        db.read("poles", at="default@1")


def test_damage_is_raised_and_never_ends_a_stream_early(db, tmp_path):
    names = [random.Random(each).randbytes(100) for each in range(20_000)]
    db.import_(pa.table({"id": range(20_000), "name": names}), "many", key="id")
    db.backup(tmp_path / "copy")
    segment = max((tmp_path / "copy/segments").iterdir(), key=lambda file: file.stat().st_size)
    content = bytearray(segment.read_bytes())
    content[len(content) // 2] ^= 1
    segment.chmod(0o600)
    segment.write_bytes(content)
    copy = geostrata.open(tmp_path / "copy")
    for call in copy.check, lambda: copy.read("many").to_arrow():
        with pytest.raises(geostrata.DamagedError):
            call()
    with pytest.raises(pa.ArrowInvalid, match=segment.name):
        pa.table(copy.read("many"))
    assert db.check().problems == []


def test_the_command_is_inside(db):
    def run(*words):
        module = [sys.executable, "-m", "geostrata", "--db", db.address]
        return subprocess.run([*module, *words], capture_output=True, text=True)

    assert json.loads(run("log", "--json").stdout) == command(db, "log")
    assert [run(*words).returncode for words in (["-h"], ["log", "x"], ["lgo"])] == [0, 1, 2]
    assert "hunter2" not in run("log", "default", "postgresql://me:hunter2@127.0.0.1/db").stderr


def test_completions_complete_in_bash(tmp_path):
    (tmp_path / "script").write_text(tool(str(BINARY), "completions", "bash"))
    ask = 'COMP_WORDS=(strata post --fa) COMP_CWORD=2; _strata strata --fa post; echo "$COMPREPLY"'
    assert tool("bash", "-c", f'source "$0"; {ask}', tmp_path / "script") == "--favor\n"


def test_an_argument_of_the_wrong_type_is_a_type_error(db):
    for call in [
        lambda: db.execute("DELETE FROM poles", version=None),
        lambda: db.post(None),
        lambda: db.log(limit="2"),
        lambda: db.export("poles", 7),
        lambda: db.read("poles", columns=[1]),
        lambda: db.read("poles", with_batch="yes"),
        lambda: db.delete_version("plan", force=1),
        lambda: db.compress(prune_before=2020),
        lambda: db.reconcile("plan", by=1),
        lambda: geostrata.moments("public", anonymous="no"),
    ]:
        with pytest.raises(TypeError):
            call()
    assert len(db.log(limit=np.int64(1))) == len(db.read("poles", with_batch=np.True_)) - 2 == 1


def test_a_file_may_have_a_name_that_is_not_utf_8(db, tmp_path):
    file = tmp_path / os.fsdecode(b"caf\xe9.csv")
    assert db.export("poles", file).rows == 3
    assert counts(db.import_(file, "poles")) == (0, 0, 0)


def test_hints_name_methods_that_exist():
    source = (ROOT / "crates/model/src/hint.rs").read_text()
    methods = re.findall(r'Some\("db\.(\w+)"\)', source)
    assert len(methods) > 20
    assert [name for name in methods if not hasattr(geostrata.Database, name)] == []


def test_definitions_and_constraints_are_changed(db):
    db.create_table("kinds", {"kind": "text"}, key="kind", not_null="kind")
    db.execute(
        "INSERT INTO kinds SELECT * FROM given",
        tables={"given": pa.table({"kind": ["wood", "steel"]})},
    )
    db.alter_table(
        "poles",
        references={"kind": "kinds"},
        range={"height": (0, None)},
        unique=[("kind", "height")],
    )
    db.alter_table("kinds", valid_values={"kind": ["wood", "steel"]}, add_column={"n": "int16"})
    db.alter_table("kinds", rename_column={"n": "stock"}, widen_column={"stock": "int64"})
    assert db.table("kinds").columns[-1].name == "stock"
    for breach in "kind = 'glass'", "height = -1", "kind = 'wood', height = 9":
        with pytest.raises(geostrata.ConstraintError):
            db.execute(f"UPDATE poles SET {breach}")
    db.alter_table(
        "poles",
        drop_references="kind",
        drop_range="height",
        drop_unique=[("kind", "height")],
        set_crs=3857,
    )
    assert (db.table("poles").constraints, db.table("poles").crs) == ([], "EPSG:3857")
    db.drop_table("kinds")
    assert [table.name for table in db.tables()] == ["poles"]


def test_pins_formats_and_accounts_are_those_of_the_command(db):
    assert db.create_pin("audit", at=1).state == 1
    assert db.pins() == command(db, "pin", "list")["pins"]
    db.release_pin("audit")
    assert db.pins() == []
    assert db.formats() == command(db, "format", "list")["formats"]
    assert "sys_loc_code" in db.format("wells").toml
    assert db.default_commit_type("update-only") == db.default_commit_type() == "update-only"
    first = db.add_user("ann", "reader", grants=["poles"])
    assert db.alter_user("ann", role="editor").grants[0].table == "poles"
    assert db.alter_user("ann", all_tables=True).grants is None
    assert db.rotate_user("ann").secret != first.secret
    assert db.revoke_user("ann").revoked
    assert db.users() == [db.user("ann")] == command(db, "user", "list")["users"]


def test_a_replica_is_synced_and_verified(db, tmp_path):
    file = tmp_path / "replica.gpkg"
    assert counts(db.sync(file, table="poles", where="height < 10")) == (2, 0, 0)
    assert db.sync(file, verify=True).ok
    pyogrio.write_dataframe(poles().iloc[:1], file, layer="poles")
    with pytest.raises(geostrata.RefusedError, match="repair=True") as drifted:
        db.sync(file, verify=True)
    assert not drifted.value.report.ok
    db.sync(file, repair=True)
    assert list(pyogrio.read_dataframe(file).tag) == ["P1", "P2"]


def test_an_edfi_server_is_pulled(db):
    with edfi_mock.running() as ods:
        ods.put("schools", 1, "first")
        login = {"key": edfi_mock.KEY, "secret": edfi_mock.SECRET}
        assert counts(db.pull(ods.url, table="schools", **login)) == (1, 0, 0)
        ods.put("schools", 1, "second")
        assert counts(db.pull(ods.url, table="schools", **login)) == (0, 1, 0)
    assert db.read("schools").first().name == "second"


def test_an_archive_is_replayed(tmp_path):
    (tmp_path / "valves.csv").write_text(
        "OBJECTID,status,GDB_FROM_DATE,GDB_TO_DATE\n"
        "1,open,2020-01-01 00:00:00,2021-01-01 00:00:00\n"
        "1,shut,2021-01-01 00:00:00,9999-12-31 23:59:59\n"
    )
    old = geostrata.create(tmp_path / "old")
    assert old.import_archive(tmp_path / "valves.csv", time_zone="UTC").states == 2
    assert old.get("valves", 1, at=dt.date(2020, 6, 1)).status == "open"


def test_a_rows_history_says_when_its_start_was_pruned(db):
    db.execute("UPDATE poles SET height = 20 WHERE tag = 'P1'")
    db.execute("UPDATE poles SET height = 21 WHERE tag = 'P1'")
    db.compress(prune_before=db.log()[0].moment)
    with pytest.warns(geostrata.Notice, match="pruned"):
        db.history("poles", "P1")
