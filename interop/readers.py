"""Reading files without Geostrata, into plain values that can be compared."""

import json
import math
from collections import Counter
from dataclasses import dataclass

import pyarrow.parquet as pq
import pyogrio
import pyproj
import shapely

from harness import tool


@dataclass
class Layer:
    """Rows as dictionaries. The main geometry is ISO WKB under the name `geometry`."""

    columns: list[str]
    rows: list[dict]
    crs: pyproj.CRS | None

    def by(self, key):
        rows = {row[key]: row for row in self.rows}
        assert len(rows) == len(self.rows), f"{key} repeats"
        return rows

    def bag(self, columns=None, plain=lambda value: value):
        """The rows in no order."""
        names = sorted(columns or self.columns)
        return Counter(tuple((n, hashable(plain(row[n]))) for n in names) for row in self.rows)


def hashable(value):
    if isinstance(value, float) and math.isnan(value):
        return ("NaN",)
    if isinstance(value, dict):
        return tuple(sorted((key, hashable(item)) for key, item in value.items()))
    if isinstance(value, list | tuple):
        return tuple(map(hashable, value))
    return value


def read(path, **options):
    return read_parquet(path) if path.suffix == ".parquet" else read_gdal(path, **options)


def read_gdal(path, **options):
    if path.suffix == ".csv":
        options |= {"GEOM_POSSIBLE_NAMES": "geometry", "KEEP_GEOM_COLUMNS": "NO"}
    meta, table = pyogrio.read_arrow(path, **options)
    geometry = meta["geometry_name"] or "wkb_geometry"
    if geometry in table.column_names:
        table = table.rename_columns({geometry: "geometry"})
    # GeoPackage has two systems that stand for an unknown one.
    crs = pyproj.CRS(meta["crs"]) if meta["crs"] and '["Undefined' not in meta["crs"] else None
    return Layer(table.column_names, table.to_pylist(), crs)


def geo_metadata(path):
    metadata = pq.read_metadata(path).metadata or {}
    return json.loads(metadata[b"geo"]) if b"geo" in metadata else None


def read_parquet(path):
    table, geo = pq.ParquetFile(path).read(), geo_metadata(path)
    if geo is None:
        return _native_parquet(path, table)
    column = geo["columns"][geo["primary_column"]]
    table = table.rename_columns({geo["primary_column"]: "geometry"})
    if "covering" in column:
        table = table.drop_columns(column["covering"]["bbox"]["xmin"][0])
    rows = table.to_pylist()
    if column["encoding"] != "WKB":
        rows = [row | {"geometry": _geoarrow(column["encoding"], row["geometry"])} for row in rows]
    crs = column.get("crs", "OGC:CRS84")
    return Layer(table.column_names, rows, crs and pyproj.CRS.from_user_input(crs))


def _native_parquet(path, table):
    """A file without GeoParquet metadata, which may use Parquet's own geometry types."""
    for column in pq.read_metadata(path).schema:
        logical = json.loads(column.logical_type.to_json())
        if logical["Type"] in ("Geometry", "Geography"):
            crs = logical.get("crs", "OGC:CRS84").replace("srid:", "EPSG:")
            if crs.startswith("projjson:"):
                crs = pq.read_metadata(path).metadata[crs.partition(":")[2].encode()].decode()
            table = table.rename_columns({column.name: "geometry"})
            return Layer(table.column_names, table.to_pylist(), pyproj.CRS(crs))
    return Layer(table.column_names, table.to_pylist(), None)


def _geoarrow(encoding, value):
    def coordinates(part):
        return list(part.values()) if isinstance(part, dict) else list(map(coordinates, part))

    if value is None:
        return None
    if value == [] or (encoding == "point" and math.isnan(value["x"])):
        return wkb(f"{encoding} EMPTY")
    return wkb(shapely.geometry.shape({"type": encoding, "coordinates": coordinates(value)}))


def wkb(shape):
    """Little-endian ISO WKB of a shape or of WKT."""
    shape = shapely.from_wkt(shape) if isinstance(shape, str) else shape
    return shapely.to_wkb(shape, byte_order=1, flavor="iso", output_dimension=4)


def same_crs(one, other):
    if one is None or other is None:
        return one is other
    return one.equals(other, ignore_axis_order=True)


def assert_same(found, expected, columns=None):
    """The same rows in any order, in the same CRS."""
    if columns is None:
        assert sorted(found.columns) == sorted(expected.columns)
    assert found.bag(columns) == expected.bag(columns)
    assert same_crs(found.crs, expected.crs), (found.crs, expected.crs)


def assert_valid_geoparquet(path):
    for rules in ("core", "covering"):
        tool("geoparquet-validator", "check", "--class", rules, path)
