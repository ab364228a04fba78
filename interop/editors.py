"""Other programs' ways to edit an export and save it again.

An edit is `(action, name, cells)`: it inserts, deletes or updates the row that has this `name`.
A geometry is given as WKT, in the column `geom`.
"""

import csv
import datetime
import json
import shutil
import subprocess
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import shapely

from harness import missing


def apply(rows, edits, spell=lambda column, value: value):
    """Edits rows that are dictionaries. `spell` gives a value as the format has it."""
    for action, name, cells in edits:
        spelled = {column: spell(column, value) for column, value in cells.items()}
        if action == "insert":
            rows.append({column: spelled.get(column) for column in rows[0]})
            continue
        (row,) = [row for row in rows if row["name"] == name]
        if action == "delete":
            rows.remove(row)
        else:
            row.update(spelled)


def with_gdal(path, edits):
    python = Path(shutil.which("ogrinfo") or missing("ogrinfo")).with_name("python3")
    command = [python, "-I", Path(__file__).with_name("ogr_edits.py"), path]
    done = subprocess.run(command, input=json.dumps(edits), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def as_text(path, edits):
    delimiter = "\t" if path.suffix == ".tsv" else ","
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file, delimiter=delimiter))
    apply(rows, edits)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)


def as_workbook(path, edits):
    """Like Excel, it keeps 15 digits of every number."""
    book = openpyxl.load_workbook(path)
    sheet = book.active
    header, *cells = sheet.values
    rows = [dict(zip(header, row, strict=True)) for row in cells]
    apply(rows, edits)
    sheet.delete_rows(2, sheet.max_row)
    for number, row in enumerate(rows, start=2):
        for column, value in enumerate(row.values(), start=1):
            sheet.cell(
                number, column, float(f"{value:.15g}") if isinstance(value, float) else value
            )
    book.save(path)


def as_parquet(path, edits):
    def spell(column, value):
        if column == "geom":
            return shapely.from_wkt(value).wkb
        return datetime.date.fromisoformat(value) if column == "laid" and value else value

    table = pq.read_table(path)
    rows = table.to_pylist()
    apply(rows, edits, spell)
    schema = pa.schema([field.with_nullable(True) for field in table.schema], table.schema.metadata)
    pq.write_table(pa.Table.from_pylist(rows, schema), path)


def as_geojson(path, edits):
    def spell(column, value):
        return shapely.geometry.mapping(shapely.from_wkt(value)) if column == "geom" else value

    collection = json.loads(path.read_text())
    rows = [it["properties"] | {"geom": it["geometry"]} for it in collection["features"]]
    apply(rows, edits, spell)
    collection["features"] = [
        {"type": "Feature", "geometry": row.pop("geom"), "properties": row} for row in rows
    ]
    path.write_text(json.dumps(collection, indent=1))


#: The editor for each extension.
EDITORS = {
    "gpkg": with_gdal,
    "shp": with_gdal,
    "gdb": with_gdal,
    "csv": as_text,
    "tsv": as_text,
    "xlsx": as_workbook,
    "parquet": as_parquet,
    "geojson": as_geojson,
}
