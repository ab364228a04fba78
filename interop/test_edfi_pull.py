"""`strata pull`, from our own server and from one that drifts."""

import csv
import json
import random

import pytest

import edfi_mock
from harness import REFUSED, Strata, counts
from server import serve


def sign_in(monkeypatch, key, secret):
    monkeypatch.setenv("STRATA_EDFI_KEY", key)
    monkeypatch.setenv("STRATA_EDFI_SECRET", secret)


@pytest.fixture
def ods(monkeypatch, strata):
    """Three schools and twelve students, which have been pulled."""
    sign_in(monkeypatch, edfi_mock.KEY, edfi_mock.SECRET)
    with edfi_mock.running() as ods:
        for school in 1, 2, 3:
            ods.put("schools", school, "first")
        for student in range(12):
            ods.put("students", student, "first", 1 + student % 2)
        report = pull(strata, ods)
        assert counts(report) == (15, 0, 0)
        assert "staffs" in json.dumps(report["notices"])
        yield ods


def pull(strata, ods, *options, status=0):
    return strata("pull", ods.url, "--page-size", 4, *options, status=status)


def local(strata, table):
    with strata.export(table, "csv").open(newline="") as file:
        return {int(row[edfi_mock.KEYS[table]]): row for row in csv.DictReader(file)}


def assert_equal(strata, ods):
    for table in "schools", "students":
        assert {
            key: (row["name"], int(row["schoolId"])) for key, row in local(strata, table).items()
        } == {
            key: (row["name"], row.get("schoolReference", row)["schoolId"])
            for key, row in ods.rows[table].items()
        }


def once(ods, when, action):
    """Runs `action` just before the first request that `when` picks."""

    def before(path, query):
        if when(path, query):
            ods.before = lambda path, query: None
            action()

    ods.before = before


def test_key_changes_upserts_and_deletes_land_as_one_state(strata, ods):
    ods.move_school(1, 9)
    ods.delete("students", 3)
    ods.delete("students", 5)
    ods.put("students", 5, "back again", 3)
    assert pull(strata, ods)["state"] == 2
    assert_equal(strata, ods)
    assert pull(strata, ods).get("state") is None


@pytest.mark.parametrize("request_number", range(2, 6))
def test_no_row_slips_between_pages(strata, ods, request_number):
    for student in range(12):
        ods.put("students", student, "second", 1)
    numbers = iter(range(1, 100))
    once(
        ods,
        lambda path, _: path.endswith("students") and next(numbers) == request_number,
        lambda: ods.put("students", 0, "third", 1),
    )
    pull(strata, ods)
    assert ods.rows["students"][0]["name"] == "third"
    assert {row["name"] for key, row in local(strata, "students").items() if key} == {"second"}
    pull(strata, ods)
    assert_equal(strata, ods)


@pytest.mark.parametrize("seed", range(8))
def test_a_whole_read_keeps_every_row_while_others_come_and_go(strata, ods, seed):
    chance, lasting = random.Random(seed), range(100, 130)
    for student in lasting:
        ods.put("students", student, "lasting", 1)

    def churn(path, _):
        for student in chance.sample(range(12), chance.choice([0, 1, 6])):
            if student in ods.rows["students"]:
                ods.delete("students", student)
            else:
                ods.put("students", student, "passing", 2)

    ods.before = churn
    pull(strata, ods, "--full")
    assert local(strata, "students").keys() >= set(lasting)
    ods.before = lambda path, query: None
    pull(strata, ods)
    assert_equal(strata, ods)


@pytest.mark.parametrize(
    ("closed", "status", "reloaded"),
    [
        ("students/deletes", 403, ["students"]),
        ("students/keyChanges", 404, ["students"]),
        ("availableChangeVersions", 404, ["schools", "students"]),
    ],
)
def test_what_has_no_change_queries_is_read_whole(strata, ods, closed, status, reloaded):
    ods.before = lambda path, _: status if path.endswith(closed) else None
    for student in 3, 4:
        ods.delete("students", student)
        ods.move_school(student - 2, student + 5)
        assert pull(strata, ods)["reloaded"] == reloaded
        assert_equal(strata, ods)


def test_change_queries_are_found_under_the_school_year(strata, ods):
    ods.year = "/2024"
    ods.delete("students", 3)
    report = pull(strata, ods)
    assert (counts(report), report["reloaded"]) == ((0, 0, 1), [])


def test_a_row_may_refer_to_one_that_the_client_cannot_read(strata, ods):
    ods.hidden.add(4)
    ods.put("schools", 4, "of another district")
    for student in 20, 21, 22:
        ods.put("students", student, "new", 4)
        report = pull(strata, ods)
        assert counts(report) == (1, 0, 0)
        assert ("no longer checked" in json.dumps(report)) == (student == 20)
    strata("check")


def test_a_parent_that_left_the_window_is_fetched(strata, ods):
    ods.put("schools", 4, "new")
    ods.put("students", 20, "new", 4)
    once(ods, lambda path, _: "/data/" in path, lambda: ods.put("schools", 4, "renamed"))
    assert pull(strata, ods)["fetched"] == 1
    assert_equal(strata, ods)


def test_the_children_of_a_deleted_parent_are_read_again(strata, ods):
    def change_again():
        ods.put("students", 1, "moved on", 3)
        ods.delete("students", 3)

    for student in range(1, 12, 2):
        ods.put("students", student, "moved", 1)
    ods.delete("schools", 2)
    once(ods, lambda path, _: "/data/" in path, change_again)
    pull(strata, ods)
    assert_equal(strata, ods)


def test_an_overlap_catches_a_late_commit(strata, ods):
    ods.rows["schools"][3] |= {"name": "late", "_etag": str(ods.version - 1)}
    assert counts(pull(strata, ods)) == (0, 0, 0)
    assert counts(pull(strata, ods, "--overlap", 5)) == (0, 1, 0)


def test_passing_failures_and_an_expired_token_are_got_over(strata, ods):
    ods.put("schools", 1, "second")
    failures = [503, 429]

    def before(path, _):
        if path.endswith("students") and failures:
            ods.tokens.clear()
            return failures.pop()

    ods.before = before
    assert counts(pull(strata, ods)) == (0, 1, 0)
    assert not failures


@pytest.mark.parametrize("failing", ["students/deletes", "oauth/token"])
def test_a_failed_pull_changes_nothing_and_tells_no_secret(strata, ods, failing):
    ods.put("schools", 1, "second")
    ods.before = lambda path, _: 500 if path.endswith(failing) else None
    error = json.dumps(pull(strata, ods, "--retries", 1, status=REFUSED))
    assert "500" in error
    assert "of-the-mock" not in error
    assert local(strata, "schools")[1]["name"] == "first"
    ods.before = lambda path, query: None
    assert counts(pull(strata, ods)) == (0, 1, 0)


@pytest.mark.parametrize("fault", ["pruned", "restore"])
def test_a_pruned_or_restored_source_needs_a_full_read(strata, ods, fault):
    ods.delete("students", 0)
    ods.deletes["students"].clear()
    if fault == "pruned":
        ods.oldest = ods.version + 1
    else:
        ods.version -= 3
    error = json.dumps(pull(strata, ods, status=REFUSED))
    assert fault in error
    assert "--full" in error
    assert counts(pull(strata, ods, "--full")) == (0, 0, 1)


def test_the_standards_tables_follow_our_server(strata, public, monkeypatch):
    (strata.folder / "copy").mkdir()
    copy, tables = Strata(strata.folder / "copy"), ["localEducationAgencies", "schools"]
    strata("table", "from-openapi", public / "edfi/resources-ds-5.0.yml")
    with serve(strata) as server:
        user = server.user("vendor")
        sign_in(monkeypatch, user.key, user.secret)
        for table in tables:
            for line in (public / f"edfi/lightbeam/{table}.jsonl").read_bytes().splitlines()[:40]:
                assert server.call("POST", f"/data/v3/ed-fi/{table}", user, line).status == 201
        assert counts(copy("pull", server.url)) == (50, 0, 0)
        path = "/data/v3/ed-fi/localEducationAgencies"
        agency = server.get(path, user).json()[0] | {"localEducationAgencyId": 1}
        assert server.call("PUT", f"{path}/{agency['id']}", user, agency).status == 204
        assert copy("pull", server.url)["reloaded"] == []
        for table in tables:
            assert copy.export(table, "csv").read_text() == strata.export(table, "csv").read_text()
        assert len(copy("table", "list")["tables"]) == 143
