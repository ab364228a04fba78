"""Shapefile, FlatGeobuf and the formats that go through ogr2ogr, against GDAL."""

import json
import os
import socket
import subprocess

import pyogrio
import pytest

from harness import BINARY, REFUSED, counts, tool
from readers import assert_same, read_gdal

# Outer rings run clockwise, so that GDAL reads them from a Shapefile as they are.
SHAPES = {
    "points": ["POINT (1.5 2)", "POINT (0.1 -3)", ""],
    "heights": ["POINT Z (1 2 3)", "POINT Z (4 5 -6)"],
    "measures": [
        "LINESTRING M (0 0 1, 1 1 2)",
        "MULTILINESTRING M ((0 0 1, 1 1 2), (2 2 3, 3 3 4))",
    ],
    "clusters": ["MULTIPOINT ZM ((1 2 3 4), (5 6 7 8))"],
    "areas": [
        "POLYGON ((0 0, 0 9, 9 9, 9 0, 0 0), (1 1, 2 1, 2 2, 1 1))",
        "MULTIPOLYGON (((0 0, 0 9, 9 9, 9 0, 0 0), (1 1, 8 1, 8 8, 1 8, 1 1)),"
        " ((2 2, 2 7, 7 7, 7 2, 2 2), (3 3, 4 3, 4 4, 3 3)))",
    ],
}
RARE = [
    "CIRCULARSTRING (0 0, 1 1, 2 0)",
    "MULTISURFACE (CURVEPOLYGON (COMPOUNDCURVE (CIRCULARSTRING (0 0, 1 1, 2 0), (2 0, 0 0))))",
    "GEOMETRYCOLLECTION (POINT (1 2), MULTIPOINT ((3 4), (5 6)))",
    "TIN (((0 0, 1 0, 0 1, 0 0)), ((1 0, 1 1, 0 1, 1 0)))",
    "POLYHEDRALSURFACE (((0 0, 1 0, 0 1, 0 0)))",
    "",
]


def table(strata, shapes, crs="EPSG:28992"):
    rows = [f'{n},Zoë {n},{n}.25,2024-02-0{n},"{shape}"' for n, shape in enumerate(shapes, 1)]
    path = strata.folder / "t.csv"
    path.write_text("\n".join(["id,name,depth,laid,geometry", *rows, ""]))
    strata("import", path, "--key", "id", "--crs", crs)
    return read_gdal(strata.export("t", "gpkg"), return_fids=True)


def assert_gdal_reads(path, expected):
    if path.suffix != ".fgb":
        return assert_same(read_gdal(path), expected)
    # pyogrio opens no layer of mixed kinds with M, and FlatGeobuf has no type for plain dates.
    copy = path.with_suffix(".gpkg")
    tool("ogr2ogr", "-mapFieldType", "DateTime=Date", "-nlt", "GEOMETRY", copy, path)
    return assert_same(read_gdal(copy), expected)


@pytest.mark.parametrize("extension", ["shp", "shp.zip", "fgb"])
@pytest.mark.parametrize("shapes", SHAPES)
def test_gdal_reads_an_export_and_it_comes_back_unchanged(strata, shapes, extension):
    expected, path = table(strata, SHAPES[shapes]), strata.export("t", extension)
    assert_gdal_reads(path, expected)
    assert counts(strata("import", path, "--table", "t")) == (0, 0, 0)


@pytest.mark.parametrize("extension", ["shp", "fgb"])
@pytest.mark.parametrize("shapes", SHAPES)
def test_what_gdal_writes_is_read_unchanged(strata, shapes, extension):
    table(strata, [shape for shape in SHAPES[shapes] if shape])
    path = strata.folder / f"gdal.{extension}"
    tool("ogr2ogr", path, strata.export("t", "fgb"))
    assert counts(strata("import", path, "--table", "t")) == (0, 0, 0)


def test_gdal_reads_every_kind_of_geometry_in_flatgeobuf(strata):
    expected = table(strata, RARE)
    assert_gdal_reads(strata.export("t", "fgb"), expected)


def test_gdal_finds_features_by_the_flatgeobuf_index(strata):
    path = strata.folder / "t.csv"
    rows = (f"{x * 40 + y},POINT ({x} {y})" for x in range(40) for y in range(40))
    path.write_text("\n".join(["id,geometry", "-1,", *rows]))
    strata("import", path, "--key", "id")
    path = strata.export("t", "fgb")
    assert pyogrio.read_info(path)["capabilities"]["fast_spatial_filter"]
    found = read_gdal(path, bbox=(9.5, 19.5, 11.5, 21.5))
    assert set(found.by("id")) == {420, 421, 460, 461}


@pytest.mark.parametrize("code", [2056, 2154, 2193, 2263, 3035, 3857, 4258, 25832, 28992, 32633])
def test_an_esri_prj_is_matched_to_its_code(strata, code):
    table(strata, SHAPES["points"], f"EPSG:{code}")
    path = strata.folder / "esri.shp"
    tool("ogr2ogr", path, strata.export("t", "gpkg"))
    assert "AUTHORITY" not in path.with_suffix(".prj").read_text()
    strata("import", path)
    assert f'"EPSG:{code}"' in json.dumps(strata("table", "show", "esri"))


@pytest.mark.parametrize("extension", ["gml", "gml.zip"])
def test_gml_comes_back_unchanged(strata, extension):
    table(strata, [*SHAPES["points"], "POINT (155000.12345678901 0.30000000000000004)"])
    report = strata("import", strata.export("t", extension))
    assert (counts(report), report.get("state")) == ((0, 0, 0), None)


@pytest.mark.parametrize("extension", ["gdb", "gdb.zip"])
def test_a_geodatabase_that_would_round_coordinates_needs_confirming(strata, extension):
    table(strata, ["POINT (0.123456789 2)"])
    path = strata.folder / f"t.{extension}"
    error = strata("export", "t", path, status=REFUSED)["error"]
    assert "--accept-loss" in error["hint"]
    assert error["column"] == "geometry"
    assert not path.exists()
    for _ in range(2):
        strata("export", "t", path, "--accept-loss", "--overwrite")
    assert read_gdal(path).rows[0]["name"] == "Zoë 1"
    assert counts(strata("import", path)) == (0, 0, 0)


@pytest.mark.parametrize("name", ["-sql.gml", "a,xsd=b.gml", "WFS:x.gml", "@x.gml"])
def test_a_name_is_only_a_name(strata, name):
    table(strata, SHAPES["points"])
    path = strata.folder / name
    strata("export", "t", path)
    assert counts(strata("import", path, "--layer", "t")) == (0, 0, 0)


def test_no_schema_is_fetched_and_no_other_source_is_opened(strata):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/"
        (strata.folder / "wfs.gml").write_text(
            '<wfs:FeatureCollection xmlns:wfs="http://www.opengis.net/wfs" xmlns:a="urn:a"'
            ' xmlns:gml="http://www.opengis.net/gml"'
            ' xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:schemaLocation="urn:a'
            f" {address}?SERVICE=WFS&amp;VERSION=1.0.0&amp;REQUEST=DescribeFeatureType"
            '&amp;TYPENAME=a:wells"><gml:featureMember><a:wells><a:depth>3</a:depth></a:wells>'
            "</gml:featureMember></wfs:FeatureCollection>"
        )
        (strata.folder / "vrt.gml").write_text(
            f'<OGRVRTDataSource><OGRVRTLayer name="a"><SrcDataSource>/vsicurl/{address}a.gpkg'
            "</SrcDataSource></OGRVRTLayer></OGRVRTDataSource>"
        )
        for name, status in (("wfs.gml", 0), ("vrt.gml", REFUSED)):
            command = [BINARY, "import", name, "--db", "db"]
            plain = {"PATH": os.environ["PATH"]}
            done = subprocess.run(command, cwd=strata.folder, env=plain, timeout=30)
            assert done.returncode == status
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert not list(strata.folder.glob("*.gfs"))


def test_without_gdal_the_error_says_what_to_install(strata):
    (strata.folder / "a.gml").write_text("<a/>")
    command = [BINARY, "import", "a.gml", "--db", "db"]
    done = subprocess.run(
        command, cwd=strata.folder, env={"PATH": "/nowhere"}, capture_output=True, text=True
    )
    assert done.returncode == REFUSED
    assert "ogr2ogr" in done.stderr
    assert "install GDAL" in done.stderr
