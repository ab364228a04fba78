"""Geostrata reads what GDAL writes."""

import json

import pyarrow as pa
import pyogrio
import pyproj
import pytest

import samples
from harness import counts, tool
from readers import assert_same, read, read_gdal, same_crs
from samples import GEOMETRY, UTM, VALUES


def write_values(path, crs):
    # GDAL writes these as other types, or with fewer digits.
    absent = ["money", "clock", "document"]
    absent += [] if path.suffix == ".gpkg" else ["bytes", "single", "double"]
    absent += ["day"] if path.suffix == ".geojsonl" else []
    table = VALUES.drop_columns(absent).rename_columns({"id": "n"})
    pyogrio.write_arrow(table, path, geometry_name="geometry", geometry_type="Point", crs=crs)
    return table


@pytest.mark.parametrize("extension", ["gpkg", "geojson", "geojsonl"])
def test_values_are_those_that_were_given_to_gdal(strata, extension):
    source = strata.folder / f"t.{extension}"
    # GeoJSON lines name no system, and GDAL would reproject what it does not take for degrees.
    is_named = extension != "geojsonl"
    written = write_values(source, UTM if is_named else "EPSG:4326")
    strata("import", source, "--key", "n", *([] if is_named else ["--crs", UTM]))
    found = read(strata.export("t", "parquet"))
    assert sorted(found.columns) == sorted(written.column_names)
    assert same_crs(found.crs, pyproj.CRS(UTM))
    rows = found.by("n")
    for row in written.to_pylist():
        for name, expected in row.items():
            assert rows[row["n"]][name] == expected, name


@pytest.mark.parametrize("extension", ["gpkg", "sqlite", "geojson", "csv"])
def test_a_copy_by_ogr2ogr_differs_in_nothing(strata, extension):
    source, copy = strata.folder / "t.gpkg", strata.folder / f"copy.{extension}"
    table = samples.points(50).rename_columns({"id": "n"})
    table = table.append_column("day", pa.array(range(50), pa.int32()).cast(pa.date32()))
    pyogrio.write_arrow(table, source, geometry_name="geometry", geometry_type="Point", crs=UTM)
    strata("import", source, "--key", "n")
    tool("ogr2ogr", copy, source, *(["-lco", "GEOMETRY=AS_WKT"] if extension == "csv" else []))
    assert counts(strata("import", copy, "--table", "t")) == (0, 0, 0)


@pytest.mark.parametrize("kind", GEOMETRY)
@pytest.mark.parametrize("extension", ["gpkg", "sqlite"])
def test_every_kind_of_geometry_is_read(strata, extension, kind):
    text, _ = samples.shapes(kind, strata.folder)
    source = strata.folder / f"source.{extension}"
    tool("ogr2ogr", source, text, "-a_srs", UTM, "-oo", "KEEP_GEOM_COLUMNS=NO")
    strata("import", source, "--key", "n")
    assert_same(read_gdal(strata.export("shapes", "gpkg")), read_gdal(source))


def test_json_columns_stay_json(strata):
    source = strata.folder / "t.gpkg"
    pyogrio.write_arrow(VALUES.select(["code", "document"]), source)
    strata("import", source)
    features = json.loads(strata.export("t", "geojson").read_text())["features"]
    expected = [text and json.loads(text) for text in VALUES["document"].to_pylist()]
    assert [feature["properties"]["document"] for feature in features] == expected
