"""Tables that differ from the parcels in one way each."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from data import files
from data.parcels import Grid, Integers, parcels, permute, polygons
from data.workload import Edits, Shape

SMALL_TABLE_ROWS = 1_000


def _text_keys(rng: np.random.Generator, keys: Integers, grid: Grid) -> pa.Table:
    """Keys of 30 characters with a long common prefix, as registers have, in no order."""
    serial = pc.utf8_lpad(pc.cast(permute(keys, 2**40, seed=3), pa.string()), 16, "0")
    text = pc.binary_join_element_wise("CA.BC.Parcel", serial, "::")
    return parcels(rng, keys, grid).set_column(0, "parcel_id", text)


def _composite_keys(rng: np.random.Generator, keys: Integers, grid: Grid) -> pa.Table:
    district = pc.binary_join_element_wise("District", pc.cast(keys % 97, pa.string()), " ")
    table = parcels(rng, keys, grid).set_column(0, "lot", pa.array(keys // 97))
    return table.add_column(0, "district", district)


def _wide(rng: np.random.Generator, keys: Integers, grid: Grid) -> pa.Table:
    table = parcels(rng, keys, grid)
    for index in range(table.num_columns, 200):
        numbers = pa.array(rng.integers(100_000, size=len(keys)), mask=rng.random(len(keys)) < 0.1)
        kind = [pa.int64(), pa.float64(), pa.string()][index % 3]
        table = table.append_column(f"field_{index}", numbers.cast(kind))
    return table


def _with_geometry(table: pa.Table, geometry: pa.Array) -> pa.Table:
    return table.drop_columns("geometry").append_column("geometry", geometry)


def _points(rng: np.random.Generator, keys: Integers, grid: Grid) -> pa.Table:
    places = (grid.centres(keys) + rng.uniform(-14, 14, (len(keys), 2))).round(3)
    wkb = pa.array(shapely.to_wkb(shapely.points(places)), pa.binary())
    return _with_geometry(parcels(rng, keys, grid), wkb)


def _huge_polygons(rng: np.random.Generator, keys: Integers, grid: Grid) -> pa.Table:
    outlines = polygons(rng, grid.centres(keys), np.full(len(keys), 100_000))
    return _with_geometry(parcels(rng, keys, grid), outlines)


SHAPES = {
    "Shuffled input": Shape("shuffled", order="shuffled"),
    "Text keys": Shape("text_keys", _text_keys),
    "Composite keys": Shape("composite_keys", _composite_keys, key="district,lot"),
    "200 columns": Shape("wide", _wide, weight=10),
    "Points": Shape("points", _points, geometry_type="Point"),
    "Polygons of 100,000 vertices": Shape("huge_polygons", _huge_polygons, weight=9_000),
}


def small_tables(cache: Path, count: int) -> tuple[Path, Edits]:
    """A GeoPackage of `count` tables of parcels, and another that changes 1% of each."""
    grid, updated = Grid(SMALL_TABLE_ROWS + 1), SMALL_TABLE_ROWS // 100

    def write_tables(path: Path) -> None:
        rng, keys = np.random.default_rng(1), np.arange(1, SMALL_TABLE_ROWS + 1)
        files.write_layers(path, (parcels(rng, keys, grid) for _ in range(count)))

    def write_edits(path: Path) -> None:
        rng, new = np.random.default_rng(2), SMALL_TABLE_ROWS + 1
        chosen = (1 + rng.choice(SMALL_TABLE_ROWS, updated, replace=False) for _ in range(count))
        files.write_layers(path, (parcels(rng, np.append(old, new), grid) for old in chosen))

    folder = cache / f"tables-{count}"
    edits = Edits(files.cached(folder / "edits.gpkg", write_edits), count, count * updated)
    return files.cached(folder / "tables.gpkg", write_tables), edits
