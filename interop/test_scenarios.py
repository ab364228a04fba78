"""The same work through the command line and Python, on a database and through a server.

Each scenario asserts what should happen, and runs in all four ways. What it was told and the files
that it got must then be equal in all four.
"""

import csv
import json
import os
import re
import subprocess
import warnings
from contextlib import ExitStack
from pathlib import Path

import geopandas
import pyogrio
import pytest

from frames import geostrata, poles
from harness import BINARY, Strata, counts, tool
from server import serve

WAYS = [(front, place) for front in ("command", "python") for place in ("local", "server")]
KINDS = {
    geostrata.ConflictError: "conflicts",
    geostrata.ConstraintError: "constraint",
    geostrata.DuplicateKeyError: "duplicate-key",
    geostrata.ForbiddenError: "forbidden",
    geostrata.InvalidError: "invalid",
    geostrata.NotFoundError: "not-found",
    geostrata.RefusedError: "refused",
    geostrata.StaleError: "stale",
}
PLACE = ("file", "table", "row", "line", "key", "column")
# A Python method's command, and the member of its JSON that the method returns.
COMMANDS = {
    "import_": ("import", None),
    "execute": ("sql", None),
    "create_version": ("version create", "version"),
    "delete_version": ("version delete", "moved_up"),
    "versions": ("version list", "versions"),
    "conflicts": ("conflicts", "conflict_details"),
    "reconcile_all": ("reconcile --all", None),
    "log": ("log", "states"),
    "table": ("table show", None),
    "alter_table": ("table alter", None),
    "drop_table": ("table drop", None),
    "batches": ("batch list", "batches"),
    "revert_batch": ("batch revert", None),
    "create_marker": ("marker create", "marker"),
}
# What depends on the clock, on random ids, on the front end's words, or on the account's role.
UNEQUAL = {"created", "moment", "started", "seen", "pin", "hint", "may_alter"}


class Stopped(Exception):
    """A failure as both front ends know it."""

    def __init__(self, kind, text, hint, place, report):
        super().__init__(text)
        self.kind, self.hint, self.place, self.report = kind, hint or "", place, report


def comparable(report):
    if isinstance(report, list):
        return [comparable(each) for each in report]
    if not isinstance(report, dict):
        return report
    return {
        name: comparable(value)
        for name, value in report.items()
        if name not in UNEQUAL
        and value not in (None, [])
        and not (name == "id" and isinstance(value, str))
    }


def names_no_flag(text):
    assert not re.search(r"--[a-z]|`strata ", text)


class User:
    """Someone who works in one of the four ways. Methods have Python's names and keywords."""

    def __init__(self, front, address, name, account, transcript):
        self.front, self.transcript = front, transcript
        self.options = ["--db", address, "--author", name, "--json"]
        self.variables = os.environ | {f"STRATA_{it.upper()}": account[it] for it in account}
        self.db = geostrata.open(address, author=name, **account)

    def __getattr__(self, method):
        def call(*operands, **keywords):
            run = self.by_command if self.front == "command" else self.in_python
            try:
                report = run(method, operands, keywords)
            except Stopped as stopped:
                self.transcript.append((method, stopped.kind, stopped.place))
                raise
            self.transcript.append((method, comparable(report)))
            return report

        return call

    def in_python(self, method, operands, keywords):
        try:
            with warnings.catch_warnings(action="ignore", category=geostrata.Notice):
                report = getattr(self.db, method)(*operands, **keywords)
        except geostrata.Error as error:
            names_no_flag(f"{error} {error.report}")
            place = {name: getattr(error, name) for name in PLACE}
            raise Stopped(KINDS[type(error)], error, error.hint, place, error.report) from error
        names_no_flag(str(report))
        return report

    def by_command(self, method, operands, keywords):
        command, member = COMMANDS.get(method, (method, None))
        words = [*command.split(), *map(str, operands)]
        for name, value in keywords.items():
            flag = "--" + {"keys": "key", "params": "param"}.get(name, name).replace("_", "-")
            if isinstance(value, dict):
                value = [f"{left}:{right}" for left, right in value.items()]
            elif isinstance(value, tuple):
                value = ",".join(map(str, value))
            for each in value if isinstance(value, list) else [value]:
                words.append(flag if each is True else f"{flag}={each}")
        done = subprocess.run(
            [BINARY, *words, *self.options], capture_output=True, text=True, env=self.variables
        )
        assert done.returncode != 2, done.stderr
        report = json.loads(done.stdout)
        if done.returncode in (1, 3):
            error = report.get("error", {"kind": "conflicts"})
            place = {name: error.get(name) for name in PLACE}
            raise Stopped(error["kind"], done.stderr, error.get("hint"), place, report)
        return report[member] if member and not report.get("dry_run") else report

    def rows(self, table, **keywords):
        """A table's rows, from an export."""
        self.export(table, "rows.csv", overwrite=True, **keywords)
        return self.file("rows.csv")

    def heights(self, **keywords):
        return {row["tag"]: float(row["height"]) for row in self.rows("poles", **keywords)}

    def file(self, name):
        with Path(name).open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
        self.transcript.append((name, rows))
        return rows

    def is_told(self, stopped, keyword, flag):
        """Whether a hint names an option in the words of this front end."""
        return (keyword if self.front == "python" else flag) in stopped.hint


def stop(kind, call, *operands, **keywords):
    with pytest.raises(Stopped) as raised:
        call(*operands, **keywords)
    assert raised.value.kind == kind, raised.value
    return raised.value


SURVEYED = {"P1": 9, "P2": 9, "P3": 11}
SCENARIOS = []


def scenario(function):
    SCENARIOS.append(function)
    return function


def set_height(user, tag, height, **keywords):
    return user.execute(f"UPDATE poles SET height = {height} WHERE tag = '{tag}'", **keywords)


@scenario
def exports_come_back_unchanged(ann, _bob):
    for extension in "gpkg", "parquet", "csv", "fgb", "shp", "zip", "xlsx":
        assert ann.export("poles", f"out.{extension}")["rows"] == 3
        assert counts(ann.import_(f"out.{extension}", table="poles")) == (0, 0, 0)
    assert list(pyogrio.read_dataframe("out.shp").geometry) == list(poles().geometry)
    assert len(ann.log()) == 1


@scenario
def a_shapefile_with_its_sidecar_brings_only_its_edits(ann, bob):
    ann.export("poles", "short.shp", where="height < 10")
    assert Path("short.shp.strata").exists()
    frame = geopandas.read_file("short.shp")
    frame.loc[frame.tag == "P1", "height"] = 7
    frame.to_file("short.shp")
    set_height(bob, "P2", 20)
    assert counts(ann.import_("short.shp")) == (0, 1, 0)
    assert ann.heights() == {"P1": 7, "P2": 20, "P3": 11}


@scenario
def a_working_copy_is_checked_out_and_in(ann, bob):
    assert ann.checkout("crew.gpkg", table="poles", where="height < 10")["rows"] == 2
    tool("ogrinfo", "crew.gpkg", "-sql", "UPDATE poles SET height = 7")
    set_height(bob, "P2", 20)
    stop("conflicts", ann.checkin, "crew.gpkg")
    assert counts(ann.checkin("crew.gpkg", favor="target")) == (0, 1, 0)
    assert ann.heights() == {"P1": 7, "P2": 20, "P3": 11}


@scenario
def sql_writes_one_state_or_none(ann, _bob):
    done = ann.execute(
        "INSERT INTO poles (tag, height) VALUES ('P4', 4); DELETE FROM poles WHERE tag = $1",
        params=["P1"],
        message="Replace a pole",
    )
    assert (counts(done), done["state"]) == ((1, 0, 1), 2)
    failed = stop("invalid", ann.execute, "DELETE FROM poles;\nUPDATE poles SET heigth = 1 +")
    assert failed.place["table"] is None
    assert ann.heights() == {"P2": 9, "P3": 11, "P4": 4}
    assert [(it["author"], it["message"]) for it in ann.log(limit=1)] == [("ann", "Replace a pole")]


@scenario
def a_load_writes_its_errors_and_is_reverted(ann, _bob):
    Path("poles.csv").write_text("tag,height\nP8,tall\nP9,8\n")
    failed = stop("invalid", ann.load, "poles.csv", commit_type="insert-only", errors="errors.csv")
    assert [(it["line"], it["value"]) for it in failed.report["errors"]] == [(2, "tall")]
    assert "tall" in ann.file("errors.csv")[0].values()
    Path("poles.csv").write_text("tag,height\nP1,1\nP9,8\n")
    done = ann.load("poles.csv", commit_type="insert-only", rejected="rejected.csv")
    assert (done["batch"], done["inserted"], done["rejected"]) == (2, 1, 1)
    assert [row["tag"] for row in ann.file("rejected.csv")] == ["P1"]
    assert [it["outcome"] for it in ann.batches()] == ["committed", "rejected"]
    assert counts(ann.revert_batch(2)) == (0, 0, 1)
    assert ann.heights() == SURVEYED


@scenario
def conflicts_are_resolved_and_posted_in_parts(ann, bob):
    assert ann.create_version("plan", description="Taller")["owner"] == "ann"
    ann.execute("UPDATE poles SET height = 12", version="plan")
    bob.execute("UPDATE poles SET height = 10 WHERE tag < 'P3'")
    assert stop("conflicts", ann.post, "plan").report["conflicts"] == 2
    assert stop("conflicts", ann.reconcile_all).report["conflicted"] == ["plan"]
    sides = [
        (it["key"], it["edit"]["height"], it["target"]["height"]) for it in ann.conflicts("plan")
    ]
    assert sides == [("P1", 12, 10), ("P2", 12, 10)]
    assert ann.resolve("plan", keep="edit", table="poles", key="P1")["conflicts"] == 1
    ann.reconcile("plan", favor="target")
    assert counts(ann.post("plan", table="poles", keys=["P3"])) == (0, 1, 0)
    assert ann.heights() == {"P1": 10, "P2": 10, "P3": 12}
    assert counts(ann.diff("default", "plan", out="rest.csv")) == (0, 1, 0)
    assert [row["tag"] for row in ann.file("rest.csv")] == ["P1"]
    assert ann.versions()[1]["ahead"]["updated"] == 1
    assert ann.is_told(stop("refused", ann.delete_version, "plan"), "force=True", "--force")
    assert ann.delete_version("plan", force=True) == []


@scenario
def states_are_reverted_and_restored(ann, bob):
    ann.create_marker("survey")
    ann.execute("UPDATE poles SET height = 1")
    set_height(bob, "P1", 2)
    stop("conflicts", ann.revert, 2)
    assert counts(ann.revert(2, favor="target")) == (0, 2, 0)
    assert counts(ann.restore("default@2", table="poles", keys=["P3"])) == (0, 1, 0)
    assert ann.heights() == {"P1": 2, "P2": 9, "P3": 1}
    ann.drop_table("poles")
    ann.restore("default@survey")
    assert ann.heights() == SURVEYED


@scenario
def a_decision_does_what_its_dry_run_showed_or_nothing(ann, bob):
    def decide(method, *operands, meanwhile="default", **keywords):
        before = ann.heights()
        seen = method(*operands, **keywords, dry_run=True)["seen"]
        assert ann.heights() == before
        bob.execute("UPDATE poles SET height = height + 100", version=meanwhile)
        before = ann.heights()
        stop("stale", method, *operands, **keywords, expect=seen)
        assert ann.heights() == before
        shown = method(*operands, **keywords, dry_run=True)
        done = method(*operands, **keywords, expect=shown["seen"])
        assert done == [] or counts(done) == counts(shown)

    ann.create_version("plan")
    set_height(ann, "P1", 12, version="plan")
    decide(ann.post, "plan", meanwhile="plan")
    assert ann.heights() == {"P1": 112, "P2": 109, "P3": 111}
    decide(ann.execute, "DELETE FROM poles WHERE tag = 'P1'")
    decide(ann.restore, "default@1")
    decide(ann.import_, "poles.gpkg", table="poles")
    Path("poles.csv").write_text("tag,height\nP1,1\n")
    decide(ann.load, "poles.csv", commit_type="insert-and-update")
    decide(ann.reconcile, "plan")
    decide(ann.delete_version, "plan", force=True, meanwhile="plan")
    assert ann.heights() == {"P1": 101, "P2": 209, "P3": 211}


@scenario
def errors_have_their_places_and_hints(ann, _bob):
    Path("twice.csv").write_text("tag,height\nA,1\nB,2\nA,3\n")
    place = stop("duplicate-key", ann.import_, "twice.csv", key="tag").place
    assert (place["file"], place["line"], place["key"]) == ("twice.csv", 4, "A")
    place = stop("invalid", ann.execute, "INSERT INTO poles (tag, height) VALUES ('P5', 'x')").place
    assert (place["table"], place["column"]) == ("poles", "height")
    ann.alter_table("poles", not_null="height", add_column={"checked": "date"})
    assert ann.table("poles")["columns"][-1]["type"] == "date"
    assert stop("constraint", set_height, ann, "P2", "NULL").place["key"] == "P2"
    missing = stop("not-found", ann.post, "nothing")
    assert ann.is_told(missing, "db.versions()", "strata version list")
    ann.export("poles", "out.csv")
    taken = stop("refused", ann.export, "poles", "out.csv")
    assert ann.is_told(taken, "overwrite=True", "--overwrite")
    Path("few.csv").write_text("tag,height\nP1,9\n")
    assert ann.is_told(
        stop("refused", ann.import_, "few.csv", table="poles"), "force=True", "--force"
    )
    stop("not-found", ann.import_, "absent.csv")


@pytest.mark.parametrize("play", SCENARIOS)
def test_every_way_gives_the_same(play, tmp_path, monkeypatch):
    transcripts = {}
    for front, place in WAYS:
        folder = tmp_path / f"{front}-{place}"
        folder.mkdir()
        monkeypatch.chdir(folder)
        strata, transcript = Strata(folder), []
        with ExitStack() as running:
            server = running.enter_context(serve(strata)) if place == "server" else None
            users = []
            for name in "ann", "bob":
                account = server and server.user(name)
                login = {"key": account.key, "secret": account.secret} if account else {}
                address = server.url if server else str(strata.db)
                users.append(User(front, address, name, login, transcript))
            poles().to_file("poles.gpkg")
            users[0].import_("poles.gpkg", key="tag")
            play(*users)
        assert strata("check")["ok"]
        transcripts[front, place] = transcript
    first = transcripts[WAYS[0]]
    for way, transcript in transcripts.items():
        for step, expected in zip(transcript, first, strict=True):
            assert step == expected, way
