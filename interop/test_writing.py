"""Other programs read what Geostrata writes."""

import csv
import json
import math
import random
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pyogrio
import pyproj
import pytest
import shapely

import samples
from harness import REFUSED, tool
from readers import assert_valid_geoparquet, geo_metadata, read, read_gdal, same_crs, wkb
from samples import GEOMETRY, NOT_FINITE, UTM, VALUES

CRS84 = "OGC:CRS84"
CANNOT_HOLD = {
    "parquet": {"m", "curves", "surfaces"},
    "geojson": {"m", "curves", "surfaces"},
    "geojsonl": {"m", "curves", "surfaces"},
    "gpkg": set(),
    "csv": set(),
}


def load(strata, table, crs=UTM):
    source = samples.write_geoparquet(table, strata.folder / "t.parquet", crs)
    return strata("import", source, "--key", "id")


def hexadecimal(value):
    return bytes.fromhex(value.removeprefix("\\x"))


def test_pyarrow_reads_every_type_from_parquet(strata):
    load(strata, VALUES)
    path = strata.export("t", "parquet")
    assert pq.read_table(path).select(VALUES.column_names).sort_by("id").equals(VALUES)
    assert_valid_geoparquet(path)


@pytest.mark.parametrize("extension", ["gpkg", "sqlite", "geojson", "geojsonl"])
def test_gdal_reads_every_type(strata, extension):
    load(strata, VALUES, CRS84)
    name = "t" if extension == "sqlite" else None
    # As strings, since GDAL's Arrow interface labels every time in a GeoPackage as UTC.
    layer = read_gdal(strata.export("t", extension), layer=name, datetime_as_string=True)
    # How to undo the spelling of each type that the format lacks.
    decode = {
        "single": lambda number: pa.scalar(number, pa.float32()).as_py(),
        "money": lambda number: Decimal(str(number)),
        "clock": lambda value: time.fromisoformat(str(value)),
        "local": datetime.fromisoformat,
        "instant": datetime.fromisoformat,
    }
    if extension.startswith("geojson"):
        decode["bytes"] = hexadecimal
    for found, row in zip(layer.rows, VALUES.drop_columns("id").to_pylist(), strict=True):
        for name, expected in row.items():
            value = found[name]
            if value is not None and name in decode:
                value = decode[name](value)
            if value is not None and name == "document":
                value, expected = json.loads(value), json.loads(expected)
            assert value == expected, name


@pytest.mark.parametrize(("extension", "separator"), [("csv", ","), ("tsv", "\t")])
def test_pyarrow_reads_every_type_from_text(strata, extension, separator):
    load(strata, VALUES)
    spelled = {"bytes": hexadecimal, "geometry": wkb, "document": str}
    types = {f.name: pa.string() if f.name in spelled else f.type for f in VALUES.schema}
    table = pyarrow.csv.read_csv(
        strata.export("t", extension),
        parse_options=pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
        convert_options=pyarrow.csv.ConvertOptions(
            column_types=types,
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    rows = [
        row | {name: row[name] and decode(row[name]) for name, decode in spelled.items()}
        for row in table.to_pylist()
    ]
    assert rows == VALUES.to_pylist()


@pytest.mark.parametrize("extension", ["gpkg", "sqlite", "geojson", "geojsonl", "csv"])
def test_ogrinfo_lists_every_row(strata, extension):
    load(strata, VALUES, CRS84)
    listing = tool("ogrinfo", "-ro", "-al", strata.export("t", extension))
    for text in ["Feature Count: 5", "= 0042", "Église 東京 🌍", f"= {2**62 + 1}"]:
        assert text in listing
    assert "POINT (500003.125 5440000.1)" in listing or extension == "sqlite"


def test_infinities_and_nan_are_kept_or_refused(strata):
    pq.write_table(NOT_FINITE, strata.folder / "t.parquet")
    strata("import", strata.folder / "t.parquet", "--key", "id")

    def assert_kept(values):
        high, low, nan = map(float, values)
        assert (high, low, math.isnan(nan)) == (math.inf, -math.inf, True)

    assert_kept(row["double"] for row in read(strata.export("t", "parquet")).rows)
    with strata.export("t", "csv").open() as file:
        assert_kept(row["double"] for row in csv.DictReader(file))
    strict = json.loads(strata.export("t", "geojson").read_text(), parse_constant=pytest.fail)
    assert_kept(feature["properties"]["double"] for feature in strict["features"])
    refusal = strata("export", "t", strata.folder / "t.gpkg", status=REFUSED)
    assert refusal["error"]["column"] == "double"


@pytest.mark.parametrize("kind", GEOMETRY)
@pytest.mark.parametrize("extension", CANNOT_HOLD)
def test_geometry_is_kept_exactly_or_refused(strata, extension, kind):
    source, expected = samples.shapes(kind, strata.folder)
    strata("import", source, "--key", "n", "--crs", CRS84)
    if kind in CANNOT_HOLD[extension]:
        out = strata.folder / f"out.{extension}"
        assert "--accept-loss" in strata("export", "shapes", out, status=REFUSED)["error"]["hint"]
        assert not out.exists()
        path = strata.export("shapes", extension, "--accept-loss")
        assert all(shapely.from_wkb(row["geometry"]) for row in read(path).rows)
    else:
        path = strata.export("shapes", extension)
        if extension.startswith("geojson"):
            # GDAL takes a point without coordinates for no geometry.
            expected = [None if shape == wkb("POINT EMPTY") else shape for shape in expected]
        assert Counter(row["geometry"] for row in read(path).rows) == Counter(expected)
    if extension == "parquet":
        assert_valid_geoparquet(path)


@pytest.mark.parametrize(
    "crs",
    [UTM, CRS84, "EPSG:4326", "EPSG:28992", "EPSG:7415", "+proj=laea +lat_0=12 +lon_0=34", None],
)
@pytest.mark.parametrize("extension", ["parquet", "gpkg"])
def test_the_crs_is_kept(strata, extension, crs):
    load(strata, samples.points(3), crs)
    found = read(strata.export("t", extension)).crs
    assert same_crs(found, crs and pyproj.CRS(crs))


@pytest.mark.parametrize("crs", [UTM, CRS84, "EPSG:28992"])
@pytest.mark.parametrize("extension", ["parquet", "gpkg", "geojson"])
def test_a_crs_named_by_its_code_is_written_in_full(strata, extension, crs):
    source, _ = samples.shapes("flat", strata.folder)
    strata("import", source, "--crs", crs)
    assert same_crs(read(strata.export("shapes", extension)).crs, pyproj.CRS(crs))


@pytest.mark.parametrize("extension", ["parquet", "gpkg", "geojson", "csv"])
def test_an_empty_table_is_a_valid_file(strata, extension):
    load(strata, samples.points(3).slice(0, 0))
    path = strata.export("t", extension)
    assert read(path).rows == []
    if extension == "parquet":
        assert_valid_geoparquet(path)
        assert "bbox" not in geo_metadata(path)["columns"]["geometry"]
    else:
        assert "Feature Count: 0" in tool("ogrinfo", "-ro", "-al", path)


@pytest.mark.parametrize("extension", ["parquet", "gpkg", "geojson", "csv"])
def test_differences_have_operations_and_the_geometry_of_deleted_rows(strata, extension):
    rows = samples.points(6).to_pylist()
    load(strata, pa.Table.from_pylist(rows[:5]))
    load(strata, pa.Table.from_pylist([rows[1] | {"owner": "Port"}, *rows[2:]]))
    path = strata.folder / f"diff.{extension}"
    strata("diff", "default@1", "default", "--out", path)
    found = {r["fme_db_operation"]: (r["owner"], r["geometry"]) for r in read(path).rows}
    assert found == {
        "DELETE": ("City", rows[0]["geometry"]),
        "UPDATE": ("Port", rows[1]["geometry"]),
        "INSERT": ("City", rows[5]["geometry"]),
    }
    if extension == "parquet":
        assert_valid_geoparquet(path)


def test_spatial_indexes_find_what_geos_finds(strata):
    rng = random.Random(1)

    def place():
        return 500_000 + rng.uniform(0, 1_000), 5_440_000 + rng.uniform(0, 1_000)

    # Enough rows for an R-tree of three levels.
    shapes = [shapely.Point(place()).buffer(rng.uniform(1, 9), quad_segs=1) for _ in range(6_000)]
    shapes += [None, shapely.Polygon()]
    load(strata, pa.table({"id": range(len(shapes)), "geometry": list(map(wkb, shapes))}))
    gpkg, parquet = strata.export("t", "gpkg"), strata.export("t", "parquet")
    assert pyogrio.read_info(gpkg)["capabilities"]["fast_spatial_filter"]
    with closing(sqlite3.connect(gpkg)) as db:
        assert db.execute("SELECT rtreecheck('rtree_t_geometry')").fetchall() == [("ok",)]
    boxes = pq.read_table(parquet, columns=["id", "bbox"]).to_pylist()

    for x, y in (place() for _ in range(5)):
        window = x - 60, y - 40, x + 60, y + 40
        hits = shapely.intersects(shapes, shapely.box(*window))
        expected = {key for key, hit in enumerate(hits) if hit}
        assert expected
        assert set(read_gdal(gpkg, bbox=window, return_fids=True).by("id")) >= expected
        listing = tool("ogrinfo", "-ro", "-q", "-spat", *window, gpkg, "t")
        assert listing.count("OGRFeature") == len(expected)
        ours = strata.export("t", "parquet", "--bbox", ",".join(map(str, window)))
        assert set(read(ours).by("id")) == expected

    for row in boxes:
        if shape := shapes[row["id"]]:
            box = shapely.box(*(row["bbox"][side] for side in ("xmin", "ymin", "xmax", "ymax")))
            assert box.covers(shape)
