"""The three-way cases from geodiff's test data: A is posted, and B is reconciled against it."""

from datetime import datetime

import pyogrio
import pytest

from harness import CONFLICTS, REFUSED, counts
from readers import assert_same, read_gdal


@pytest.fixture
def cases(public):
    return public / "geodiff"


def diverge(strata, base, a, b):
    strata("import", base)
    for version, path in [("a", a), ("b", b)]:
        strata("version", "create", version)
        strata("import", path, "--version", version, "--force")
    strata("post", "a")


def diverge_case(strata, cases, case):
    [a], [b] = ([*(cases / case).glob(f"[diu]*_{side}.gpkg")] for side in "AB")
    diverge(strata, cases / "base.gpkg", a, b)
    return a, b


def features(path, layer="simple"):
    found = read_gdal(path, layer=layer, return_fids=True)
    # These times have no zone. GDAL takes them for UTC, and an export has them as text.
    for row in found.rows:
        for name in {"captured_datetime", "created"} & row.keys():
            row[name] = row[name] and datetime.fromisoformat(str(row[name])).replace(tzinfo=None)
    return found


def assert_default_equals(strata, path):
    for layer, _ in pyogrio.list_layers(path):
        assert_same(features(strata.export(layer, "gpkg"), layer), features(path, layer))


@pytest.mark.parametrize("case", ["2_inserts", "2_updates_2", "2_deletes"])
def test_separate_edits_merge_as_in_geodiff(strata, cases, case):
    diverge_case(strata, cases, case)
    assert strata("reconcile", "b")["conflicts"] == 0
    strata("post", "b")
    assert_default_equals(strata, next((cases / case).glob("merged_*")))


def test_two_updates_of_a_cell_conflict_and_keeping_the_edit_merges_as_in_geodiff(strata, cases):
    diverge_case(strata, cases, "2_updates")
    assert strata("reconcile", "b", status=CONFLICTS)["conflicts"] == 1
    strata("resolve", "b", "--keep", "edit")
    strata("post", "b")
    assert_default_equals(strata, cases / "2_updates/merged_1_A_1_B.gpkg")


@pytest.mark.parametrize("keep", ["edit", "target"])
@pytest.mark.parametrize("case", ["delete_update", "update_delete"])
def test_an_update_and_a_delete_conflict_and_either_can_be_kept(strata, cases, case, keep):
    a, b = diverge_case(strata, cases, case)
    assert strata("post", "b", status=CONFLICTS)["conflicts"] == 1
    assert_default_equals(strata, a)
    strata("resolve", "b", "--keep", keep)
    strata("post", "b")
    assert_default_equals(strata, b if keep == "edit" else a)


def test_the_old_file_of_a_renumbered_row_does_not_overwrite_the_other_row(strata, cases):
    _, b = diverge_case(strata, cases, "2_inserts")
    strata("reconcile", "b")
    assert counts(strata("import", b, "--version", "b")) == (0, 0, 0)


@pytest.mark.parametrize(
    "files",
    [
        ["3d/db3d-base", "3d/db3d-modified"],
        ["datetime/datetime1-ms", "datetime/datetime2-ms"],
        ["empty_geom/db-empty"],
        ["base", "modified_scheme/added_attribute", "modified_scheme/added_table"],
    ],
    ids=lambda files: files[-1],
)
def test_each_revision_comes_back(strata, cases, files):
    for name in files:
        strata("import", cases / f"{name}.gpkg", "--force")
        assert_default_equals(strata, cases / f"{name}.gpkg")


def test_two_spellings_of_an_instant_are_no_difference(strata, cases):
    strata("import", cases / "datetime/datetime1a.gpkg")
    assert counts(strata("import", cases / "datetime/datetime1.gpkg")) == (0, 0, 0)


def test_times_in_utc_do_not_go_into_a_column_of_local_times(strata, cases):
    strata("import", cases / "datetime/datetime1.gpkg")
    for name in "datetime1a", "datetime2":
        refusal = strata("import", cases / f"datetime/{name}.gpkg", status=REFUSED)
        assert "local times" in refusal["error"]["message"]


@pytest.mark.parametrize("change", ["added_attribute", "added_table"])
def test_a_schema_change_merges_with_an_edit(strata, cases, change):
    altered, edited = cases / f"modified_scheme/{change}.gpkg", cases / "2_updates/updated_A.gpkg"
    diverge(strata, cases / "base.gpkg", altered, edited)
    strata("post", "b")
    for layer, _ in pyogrio.list_layers(altered):
        found, expected = features(strata.export(layer, "gpkg"), layer), features(altered, layer)
        if layer == "simple":
            edits = features(edited).by("fid")
            expected.rows = [row | edits[row["fid"]] for row in expected.rows]
        assert_same(found, expected)


def test_a_file_in_another_crs_is_refused(strata, cases):
    strata("import", cases / "base.gpkg")
    refusal = strata("import", cases / "modified_scheme/reprojected.gpkg", status=REFUSED)
    assert "4326" in refusal["error"]["message"] or "CRS84" in refusal["error"]["message"]
    assert_default_equals(strata, cases / "base.gpkg")
