"""Tables with every type of value and every kind of geometry."""

import csv
import json
import math
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pyproj

from readers import read_gdal, wkb

UTM = "EPSG:26910"

# Each column has an ordinary value, awkward ones, and a null.
VALUES = pa.table(
    {
        "id": pa.array([1, 2, 3, 4, 5], pa.int64()),
        "flag": [True, False, True, False, None],
        "small": pa.array([7, -(2**15), 2**15 - 1, 0, None], pa.int16()),
        "medium": pa.array([7, -(2**31), 2**31 - 1, 0, None], pa.int32()),
        "large": [7, -(2**53) - 1, 2**62 + 1, 2**53 + 1, None],
        "single": pa.array([1.5, -0.25, 2.0**100, 0, None], pa.float32()),
        "double": [0.1, 1 / 3, 1.7e300, -2.5e-300, None],
        "money": pa.array(
            [*map(Decimal, ["12.50", "-0.01", "9999999999.99", "0.00"]), None], pa.decimal128(12, 2)
        ),
        "code": ["0042", "42", "NA", "", None],
        'a "name", ü': ["Église 東京 🌍", 'say "a,b"', "two\nlines", " O'Brien\t\\", None],
        "day": [date(2024, 2, 29), date(1, 1, 1), date(9999, 12, 31), date(1969, 12, 31), None],
        "clock": [time(12, 30), time(0), time(23, 59, 59, 999_000), time(1, 2, 3), None],
        "local": [datetime(year, 3, 31, 2, 30, 5, 250_000) for year in (2024, 1971, 2100, 2000)]
        + [None],
        "instant": [datetime(year, 12, 31, 23, 59, 59, 500_000, UTC) for year in range(2020, 2024)]
        + [None],
        "bytes": [b"abc", b"\x00\xff", b"GP", b"\n", None],
        "document": pa.array(['{"a":[1,null]}', "[]", '{"b":"é"}', "[1.5]", None], pa.json_()),
        "geometry": [wkb(f"POINT ({500_000.125 + n} 5440000.1)") for n in range(4)] + [None],
    }
)
NOT_FINITE = pa.table({"id": [1, 2, 3], "double": [math.inf, -math.inf, math.nan]})

FLAT = [
    "POINT (0.1 -2.5)",
    "LINESTRING (0 0,1 1,2 0)",
    "POLYGON ((0 0,9 0,9 9,0 9,0 0),(1 1,1 2,2 2,1 1))",
    "MULTIPOINT ((0 0),(1 1))",
    "MULTILINESTRING ((0 0,1 1),(2 2,3 3))",
    "MULTIPOLYGON (((0 0,1 0,1 1,0 0)),((5 5,6 5,6 6,5 5)))",
    "GEOMETRYCOLLECTION (POINT (1 2),LINESTRING (0 0,1 1))",
]
GEOMETRY = {
    "flat": FLAT,
    "empty": [text.split()[0] + " EMPTY" for text in FLAT],
    "z": [
        "POINT Z (1 2 3)",
        "LINESTRING Z (0 0 1,1 1 2)",
        "MULTIPOLYGON Z (((0 0 1,1 0 2,1 1 3,0 0 1)))",
    ],
    "m": ["POINT M (1 2 3)", "LINESTRING M (0 0 1,1 1 2)", "LINESTRING ZM (0 0 1 5,1 1 2 6)"],
    "curves": [
        "CIRCULARSTRING (0 0,1 1,2 0)",
        "COMPOUNDCURVE (CIRCULARSTRING (0 0,1 1,2 0),(2 0,3 0))",
        "CURVEPOLYGON (CIRCULARSTRING (0 0,2 0,0 0))",
        "MULTICURVE ((0 0,1 1),CIRCULARSTRING (0 0,1 1,2 0))",
        "MULTISURFACE (CURVEPOLYGON (CIRCULARSTRING (0 0,2 0,0 0)),((5 5,6 5,6 6,5 5)))",
    ],
    "surfaces": [
        "TRIANGLE Z ((0 0 0,1 0 0,0 1 1,0 0 0))",
        "TIN Z (((0 0 0,1 0 0,0 1 1,0 0 0)))",
        "POLYHEDRALSURFACE Z (((0 0 0,1 0 0,1 1 0,0 1 0,0 0 0)))",
    ],
}


def write_geoparquet(table, path, crs=UTM):
    column = {
        "encoding": "WKB",
        "geometry_types": [],
        "crs": crs and pyproj.CRS(crs).to_json_dict(),
    }
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
    pq.write_table(table.replace_schema_metadata({"geo": json.dumps(geo)}), path)
    return path


def shapes(kind, folder):
    """A CSV file of one kind of geometry, and the WKB that GDAL makes of each row."""
    path = folder / "shapes.csv"
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("n", "WKT"), *enumerate(GEOMETRY[kind], 1)])
    expected = [row["geometry"] for row in read_gdal(path).rows]
    assert all(expected)
    return path, expected


def points(count):
    """A row of points, 10 m apart, with two columns to edit."""
    return pa.table(
        {
            "id": range(1, count + 1),
            "owner": ["City"] * count,
            "height": [9.0] * count,
            "geometry": [wkb(f"POINT ({10 * n} 0)") for n in range(1, count + 1)],
        }
    )
