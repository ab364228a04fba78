"""Esri archive classes, as GDAL and DuckDB export them, against a plain model of their history."""

import csv
import random
from datetime import datetime, timedelta

import duckdb
import pyarrow as pa
import pyogrio
import pytest
import shapely

from harness import counts

NO_END = datetime(9999, 12, 31, 23, 59, 59)


def history():
    """Each moment with all the rows after it, as {OBJECTID: (status, point)}."""
    chance, rows = random.Random(7), {}
    for day in range(6):
        for key in chance.sample(range(1, 13), 5):
            if key in rows and chance.random() < 0.4:
                del rows[key]
            else:
                rows[key] = (f"day {day}", shapely.Point(key, day))
        yield datetime(2020, 1, 1, 9, 30, 0, 123000) + timedelta(days=day), dict(rows)


def archive(kind):
    """The rows of the archive class, shuffled."""
    rows, current, before = [], {}, {}
    for moment, after in history():
        for key in sorted(before.keys() | after.keys()):
            if before.get(key) == after.get(key):
                continue
            status, point = after.get(key) or before[key]
            row = {"OBJECTID": key, "status": status, "Shape": point.wkb, "GDB_FROM_DATE": moment}
            if kind == "branch":
                rows.append(row | {"GDB_IS_DELETE": int(key not in after), "GDB_BRANCH_ID": 0})
                rows.append(row | {"status": "draft", "GDB_IS_DELETE": 0, "GDB_BRANCH_ID": 3})
                continue
            if key in before:
                current[key]["GDB_TO_DATE"] = moment
            if key in after:
                current[key] = row | {"GDB_TO_DATE": NO_END}
                rows.append(current[key])
        before = after
    random.Random(7).shuffle(rows)
    return pa.Table.from_pylist(rows)


@pytest.mark.parametrize("kind", ["branch", "traditional"])
@pytest.mark.parametrize("name", ["valves.gpkg", "valves.parquet"])
def test_every_moment_equals_the_model(strata, name, kind):
    rows, path = archive(kind), str(strata.folder / name)
    if name.endswith(".gpkg"):
        pyogrio.write_arrow(
            rows,
            path,
            geometry_name="Shape",
            geometry_type="Point",
            crs="EPSG:4326",
            GEOMETRY_NAME="Shape",
        )
    else:
        shapes = "* REPLACE (ST_GeomFromWKB(Shape) AS Shape)"
        duckdb.from_arrow(rows).select(shapes).write_parquet(path)
    words = ["import", "--archive", path, "--time-zone", "UTC"]
    strata(*words)
    assert counts(strata(*words)) == (0, 0, 0)

    for moment, expected in history():
        with strata.export(
            "valves", "csv", "--at", f"default@{moment.isoformat()}Z"
        ).open() as file:
            found = {
                int(row["OBJECTID"]): (row["status"], shapely.from_wkt(row["Shape"]))
                for row in csv.DictReader(file)
            }
        assert found == expected
