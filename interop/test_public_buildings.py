"""Four snapshots of the building register of Doesburg, in the Netherlands."""

import itertools

import pytest

from harness import counts
from readers import assert_same, read_gdal

# Inserted, updated and deleted since the snapshot before, as the data's SOURCES.md gives them.
SNAPSHOTS = {
    "2012-01-01": (7218, 0, 0),
    "2015-01-01": (135, 36, 100),
    "2018-01-01": (131, 714, 100),
    "2020-09-15": (284, 149, 173),
}
DAYS = list(SNAPSHOTS)


@pytest.fixture
def snapshots(public):
    return {day: public / f"nl-bag-buildings/pand_{day}.gpkg" for day in DAYS}


def take(strata, snapshots, day, *options):
    report = strata("import", snapshots[day], "--key", "identificatie", "--moment", day, *options)
    assert counts(report) == SNAPSHOTS[day]


def assert_shows(strata, reference, snapshot):
    assert_same(read_gdal(strata.export("pand", "gpkg", "--at", reference)), read_gdal(snapshot))


def test_each_snapshot_comes_back_by_moment_before_and_after_compress(strata, snapshots):
    for day in DAYS:
        take(strata, snapshots, day)
    for command in ("check", "compress"):
        strata(command)
        for day in DAYS:
            assert_shows(strata, f"default@{day}", snapshots[day])
    assert_shows(strata, "default@2017-12-31", snapshots["2015-01-01"])
    strata("check")


def test_snapshots_come_back_from_a_chain_of_versions_that_is_then_posted(strata, snapshots):
    versions = dict(zip(DAYS, ["default", "first", "second", "third"], strict=True))
    take(strata, snapshots, DAYS[0])
    for earlier, day in itertools.pairwise(DAYS):
        strata("version", "create", versions[day], "--from", versions[earlier])
        take(strata, snapshots, day, "--version", versions[day])
        assert counts(strata("diff", versions[earlier], versions[day])) == SNAPSHOTS[day]

    def assert_history():
        for day, version in versions.items():
            assert_shows(strata, f"{version}@{day}", snapshots[day])

    assert_history()
    for version in ("third", "second", "first"):
        assert strata("post", version)["conflicts"] == 0
    for command in ("check", "compress"):
        strata(command)
        assert_history()
        assert_shows(strata, "default", snapshots[DAYS[-1]])
    strata("check")


@pytest.mark.parametrize("extension", ["gpkg", "parquet", "geojson", "csv"])
def test_a_file_of_differences_leads_from_the_last_snapshot_to_the_first(
    strata, snapshots, extension
):
    for day in DAYS:
        take(strata, snapshots, day)
    path = strata.folder / f"back.{extension}"
    differences = strata("diff", "default", f"default@{DAYS[0]}", "--out", path)
    assert counts(strata("apply", path, "--table", "pand")) == counts(differences)
    assert_shows(strata, "default", snapshots[DAYS[0]])
