"""Every public file in a format that Geostrata reads imports with the rows that others read."""

import json
import re
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from zipfile import ZipFile

import pyogrio
import pytest
import shapely

from harness import PUBLIC, REFUSED, counts, tool
from readers import read, read_gdal, same_crs, wkb

EXTENSIONS = {".gpkg", ".parquet", ".geojson", ".csv"}
FILES = sorted(
    path.relative_to(PUBLIC).as_posix()
    for path in (PUBLIC.rglob("*") if PUBLIC else [])
    if path.suffix in EXTENSIONS
)


def is_map_file(path):
    if path.suffix == ".dbf":
        return not path.with_suffix(".shp").exists()
    if path.suffix == ".xml":
        return path.parent.name == "gml"
    if path.suffix == ".zip":
        return any(name.endswith((".shp", ".gpkg")) for name in ZipFile(path).namelist())
    return path.suffix in {".shp", ".fgb", ".gml"}


MAP_FILES = sorted(
    path.relative_to(PUBLIC).as_posix()
    for path in (PUBLIC.rglob("*") if PUBLIC else [])
    if is_map_file(path)
)

# Each file that is refused, with what the message says is wrong with it.
REFUSALS = {
    "flatgeobuf/topp_states.fgb": "not FlatGeobuf of version 3",
    "gdal-autotest/gml/empty.gml": "the file has no tables",
    "gdal-autotest/gpkg/domains.gpkg": "the domain glob_domain",
    "gdal-autotest/gml/inspire_cadastralparcel.xml": "a ring is not closed",
    "gdal-autotest/gml/multiple_geometry_fields_srs_detection.gml": "two coordinate systems",
    "gdal-autotest/flatgeobuf/test_ogr_flatgeobuf_coordinate_epoch.fgb": "coordinate epoch",
    "gdal-autotest/csv/csv_with_utf8_bom.csv": "the row has 4 cells, but the header names 3",
    "gdal-autotest/geojson/ogr_geojson_14.geojson": "not valid GeoJSON",
    "gdal-autotest/geojson/srs_name.geojson": "two coordinate systems",
    "gdal-autotest/parquet/test.parquet": "nanoseconds",
    "gdal-autotest/parquet/test_geoparquet_1_1.parquet": "nanoseconds",
    "gdal-autotest/parquet/test_with_fid_and_geometry_bbox.parquet": "nanoseconds",
}

# By default GDAL reads only one geometry of each feature of these files.
SEVERAL_GEOMETRIES = {
    "gdal-autotest/gml/citygml_lod2_713_5322.xml",
    "nl-gml/bgt/bgt_pand.gml",
    "nl-gml/brk/kadastralekaart_openbareruimtelabel.gml",
    "nl-gml/brk/kadastralekaart_pand.gml",
    "nl-gml/brk/kadastralekaart_perceel.gml",
    "nl-gml/top10nl/TOP10NL_1_2_sample.gml",
}


def moment(text):
    return datetime.fromisoformat(text.replace("/", "-"))


def plain(value):
    """A value without its spelling, since readers infer different types from text."""
    if isinstance(value, str):
        for parse in (float, moment, json.loads):
            with suppress(ValueError):
                parsed = parse(value)
                return parsed if isinstance(parsed, str) else plain(parsed)
        return {"": None, "true": True, "false": False}.get(value.lower(), value)
    if isinstance(value, datetime):
        return value.astimezone(UTC) if value.tzinfo else value
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day)
    if isinstance(value, Decimal | int):
        return float(value)
    if isinstance(value, list | tuple):
        return tuple(map(plain_member, value))
    if isinstance(value, dict):
        return plain(list(value.items()))
    return value


def local(value):
    """For a GeoPackage whose times have no zone, which GDAL gives one."""
    value = plain(value)
    return value.replace(tzinfo=None) if isinstance(value, datetime) else value


def plain_member(value):
    """Nested values are stored as JSON, which has bytes as hexadecimal digits."""
    return plain(value.hex() if isinstance(value, bytes) else value)


def table_of(path, folder):
    """What another reader finds in a file of one table, less what Geostrata leaves out."""
    # Through a link, so that GDAL does not take types from a .csvt file beside it.
    link = folder / path.name
    link.symlink_to(path)
    layer = read(link)
    if path.suffix == ".csv":
        layer.rows = [row for row in layer.rows if any(row.values())]
    if "geometry" in layer.columns:
        for row in layer.rows:
            row["geometry"] = wkb(shapely.from_wkb(row["geometry"]))
        if path.suffix == ".geojson" and not any(row["geometry"] for row in layer.rows):
            layer.columns.remove("geometry")
            layer.crs = None
    return layer


def layers(path, folder):
    if path.suffix == ".gpkg":
        return {name: read_gdal(path, layer=name) for name, _ in pyogrio.list_layers(path)}
    return {"t": table_of(path, folder)}


@pytest.mark.parametrize("name", FILES or ["no files"])
def test_a_file_imports_as_others_read_it(strata, public, name):
    path = public / name
    options = [] if path.suffix == ".gpkg" else ["--table", "t"]
    if name in REFUSALS:
        assert REFUSALS[name] in strata("import", path, status=REFUSED)["error"]["message"]
        return
    report, expected_layers = strata("import", path, *options), layers(path, strata.folder)
    assert counts(report) == (sum(len(layer.rows) for layer in expected_layers.values()), 0, 0)
    for table, expected in expected_layers.items():
        found = read(strata.export(table, "gpkg" if path.suffix == ".gpkg" else "parquet"))
        spelling = local if name.startswith("geodiff/datetime/") else plain
        assert found.bag(expected.columns, spelling) == expected.bag(plain=spelling)
        assert same_crs(found.crs, expected.crs)
    assert counts(strata("import", path, *options)) == (0, 0, 0)


def converted(path, *options):
    """A GeoPackage that declares no geometry type, since pyogrio refuses the rarer ones."""
    copy = path.with_suffix(".copy.gpkg")
    if "Geometry: None" not in tool("ogrinfo", "-ro", "-so", "-al", path):
        options = (*options, "-nlt", "GEOMETRY")
    tool("ogr2ogr", "-forceNullable", *options, copy, path)
    return copy


def as_gdal_reads(path, folder):
    """A file's layers. GML is read by the same GDAL that Geostrata runs, in a folder of ours."""
    if path.suffix in (".gml", ".xml"):
        for companion in path.parent.glob(f"{path.stem}.*"):
            (folder / companion.name).symlink_to(companion)
        path = converted(folder / path.name, "-unsetFid", "-lco", "FID=row_number")
    return {name: read_gdal(path, layer=name) for name, _ in pyogrio.list_layers(path)}


@pytest.mark.parametrize("name", MAP_FILES or ["no files"])
def test_a_map_file_imports_as_gdal_reads_it(strata, public, name):
    path = public / name
    if name in REFUSALS:
        assert REFUSALS[name] in strata("import", path, status=REFUSED)["error"]["message"]
        return
    beside = set(path.parent.iterdir())
    report, expected_layers = strata("import", path), as_gdal_reads(path, strata.folder)
    assert set(path.parent.iterdir()) == beside
    assert counts(report) == (sum(len(layer.rows) for layer in expected_layers.values()), 0, 0)
    if name in SEVERAL_GEOMETRIES:
        assert stored_coordinates(strata, expected_layers) == gml_coordinates(path)
    for table, expected in expected_layers.items():
        if name in SEVERAL_GEOMETRIES:
            expected.columns.remove("geometry")
        table = path.stem if table == "unknown" else table
        export = strata.export(table, "gpkg")
        found = read_gdal(converted(export) if path.suffix == ".xml" else export, return_fids=True)
        assert found.bag(expected.columns, trimmed) == expected.bag(expected.columns, trimmed)
        # GDAL misses the system of a GML file that has a schema and no envelope.
        is_missed = expected.crs is None and found.crs and path.suffix in (".gml", ".xml")
        if is_missed:
            assert f'{found.crs.to_epsg()}"' in path.read_text()
        else:
            assert same_crs(found.crs, expected.crs)
    assert counts(strata("import", path)) == (0, 0, 0)


def gml_coordinates(path):
    lists = re.findall(r"<gml:(?:pos|posList)\b[^>]*>([^<]*)", path.read_text())
    return {float(number) for text in lists for number in text.split()}


def stored_coordinates(strata, tables):
    numbers = set()
    for table in tables:
        for column in strata("table", "show", table)["columns"]:
            if column["type"] == "geometry":
                query = f'SELECT ST_AsText("{column["name"]}") AS wkt FROM "{table}"'
                text = " ".join(row["wkt"] or "" for row in strata("sql", query)["rows"])
                numbers.update(map(float, re.findall(r"-?[\d.]+", text)))
    return numbers


def trimmed(value):
    """GDAL drops the spaces that start a dBASE text, and the zone of a FlatGeobuf time."""
    if isinstance(value, str) and value.startswith("[ "):
        # This is how GDAL 3.6 spells a list in a GeoPackage.
        items = [f"{it:.16g}" if isinstance(it, float) else str(it) for it in json.loads(value)]
        # It also takes codes with leading zeros for numbers.
        items = [str(int(it)) if it.isdigit() else it for it in items]
        return f"({len(items)}:{','.join(items)})"
    value = plain(value.strip(" ") if isinstance(value, str) else value)
    return value.replace(tzinfo=None) if isinstance(value, datetime) else value
