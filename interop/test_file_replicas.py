"""GDAL reads replicas in files, and its own layers in them are left alone."""

import pyogrio
import pytest

import samples
from harness import counts, tool
from readers import read, read_gdal


@pytest.fixture
def source(strata):
    path = samples.write_geoparquet(samples.points(10), strata.folder / "poles.parquet")
    strata("import", path, "--key", "id")


def edit(strata):
    strata("row", "set", "poles", 4, "geometry=POINT (191 0)")
    strata("row", "delete", "poles", 1)


def assert_equal(strata, replica):
    rows = read_gdal(replica, layer="poles", return_fids=True).by("id")
    assert rows == read(strata.export("poles", "parquet")).by("id")
    info = pyogrio.read_info(replica, layer="poles")
    assert (info["features"], info["total_bounds"]) == (9, pytest.approx((20, 0, 191, 0)))
    near = read_gdal(replica, layer="poles", return_fids=True, bbox=(150, -5, 200, 5))
    assert set(near.by("id")) == {4}


@pytest.mark.usefixtures("source")
def test_a_new_geopackage_follows_the_edits(strata):
    replica = strata.folder / "replica.gpkg"
    assert counts(strata("sync", replica)) == (10, 0, 0)
    edit(strata)
    assert counts(strata("sync", replica)) == (0, 1, 1)
    assert [name for name, _ in pyogrio.list_layers(replica)] == ["poles"]
    assert_equal(strata, replica)


@pytest.mark.usefixtures("source")
def test_a_geopackage_from_gdal_keeps_its_own_layer(strata):
    replica = strata.folder / "theirs.gpkg"
    theirs = strata.export("poles", "geojson", "--accept-loss")
    tool("ogr2ogr", replica, theirs, "-nln", "theirs", "-a_srs", "EPSG:2193")
    before = read_gdal(replica, layer="theirs").by("id")
    strata("sync", replica)
    edit(strata)
    strata("sync", replica)
    assert_equal(strata, replica)
    assert read_gdal(replica, layer="theirs").by("id") == before
    exported = strata.export("poles", "gpkg")
    assert pyogrio.read_info(replica, layer="poles")["crs"] == pyogrio.read_info(exported)["crs"]


@pytest.mark.usefixtures("source")
def test_gdal_reads_a_replica_in_plain_sqlite(strata):
    replica = strata.folder / "replica.sqlite"
    strata("sync", replica)
    edit(strata)
    strata("sync", replica)
    assert "Feature Count: 9" in tool("ogrinfo", "-so", replica, "poles")
    strata("sync", replica, "--verify")
