"""Synthetic parcels: one to a cell of a square grid, under keys that say nothing about place."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]

EPSG = 26910
CORNER = np.array([480_000.0, 5_440_000.0])
CELL_METRES = 30.0
WINDOW_CELLS = 34

LAND_USES = ["agricultural", "commercial", "industrial", "park", "residential", "vacant"]
_STREETS = ["Alder", "Granville", "Mill", "Marine", "Rivière", "Prince Albert", "Knight", "D'Arcy"]


def permute(positions: Integers, size: int, seed: int) -> Integers:
    """Where a random order of `range(size)` puts some positions, without storing that order.

    Each round is one-to-one on the next power of two. A value that lands past `size` goes round
    again until it is back inside.
    """
    bits = max((size - 1).bit_length(), 2)
    rounds = np.random.default_rng(seed).integers(0, 2**63, (4, 2), dtype=np.uint64)
    values = positions.astype(np.uint64)
    outside = np.arange(len(values))
    while len(outside):
        moving = values[outside]
        for factor, offset in rounds:
            moving = (moving * (factor | 1) + offset) & (2**bits - 1)
            moving ^= moving >> (bits // 2)
        values[outside] = moving
        outside = outside[moving >= size]
    return values.astype(np.int64)


@dataclass(frozen=True)
class Grid:
    """Room for the keys from 1 to `capacity`."""

    capacity: int

    @property
    def side(self) -> int:
        return math.isqrt(self.capacity) + 1

    def cells(self, keys: Integers) -> Integers:
        return permute(keys - 1, self.side**2, seed=0)

    def centres(self, keys: Integers) -> Floats:
        cells = self.cells(keys)
        centres: Floats = CORNER + CELL_METRES * np.column_stack(np.divmod(cells, self.side))
        return centres

    @property
    def window(self) -> tuple[float, float, float, float]:
        """A square in the middle whose edges run between cells, and so cut no parcel."""
        x, y = (CORNER + CELL_METRES * ((self.side - WINDOW_CELLS) // 2 - 0.5)).tolist()
        return x, y, x + WINDOW_CELLS * CELL_METRES, y + WINDOW_CELLS * CELL_METRES

    def in_window(self, keys: Integers) -> int:
        centres, window = self.centres(keys), self.window
        return int(((centres > window[:2]) & (centres < window[2:])).all(axis=1).sum())


def polygons(rng: np.random.Generator, centres: Floats, vertices: Integers) -> pa.Array:
    """A ragged ring around each centre that stays inside its cell, to the millimetre, as WKB."""
    ring = np.repeat(np.arange(len(centres)), vertices)
    step = np.arange(len(ring)) - (np.cumsum(vertices) - vertices)[ring]
    spokes = rng.uniform(9, 14.5, len(ring)) * np.exp(2j * np.pi * step / vertices[ring])
    points = (centres[ring] + np.column_stack([spokes.real, spokes.imag])).round(3)
    shapes = shapely.polygons(shapely.linearrings(points, indices=ring))
    return pa.array(shapely.to_wkb(shapes), pa.binary())


def _noise(columns: Integers, rows: Integers, seed: int) -> Floats:
    """A number from 0 to 1 for each node of the grid, which is the same whoever asks."""
    noise: Floats = permute(columns * 2**20 + rows, 2**40, seed) / 2**40
    return noise


def adjoining_polygons(cells: Integers, side: int) -> pa.Array:
    """Some cells of a grid, as polygons that share every edge with a neighbour, as WKB.

    The grid's nodes are moved by up to 6 m, and each side has up to two bends.
    """

    def node(column: Integers, row: Integers) -> Floats:
        shift = np.column_stack([_noise(column, row, seed) for seed in (1, 2)]) * 12 - 6
        place: Floats = CORNER + CELL_METRES * (np.column_stack([column, row]) - 0.5) + shift
        return place

    def bends(column: Integers, row: Integers, north: int) -> list[Floats]:
        """Those of the side that runs east or north from a node; NaN where it has none."""
        start, end = node(column, row), node(column + 1 - north, row + north)
        points = []
        for third in 1, 2:
            draw = _noise(column, row, seed=2 + 2 * north + third)[:, None]
            aside = np.where(draw < 0.575, draw * 4 - 1.15, np.nan) * [north, 1 - north]
            points.append(start + (end - start) * third / 3 + aside)
        return points

    x, y = np.divmod(cells, side)
    around = [node(x, y), *bends(x, y, 0), node(x + 1, y), *bends(x + 1, y, 1)]
    around += [node(x + 1, y + 1), *bends(x, y + 1, 0)[::-1], node(x, y + 1), *bends(x, y, 1)[::-1]]
    points = np.stack(around, axis=1).round(3)
    is_vertex = ~np.isnan(points[:, :, 0])
    rings = shapely.linearrings(points[is_vertex], indices=np.nonzero(is_vertex)[0])
    return pa.array(shapely.to_wkb(shapely.polygons(rings)), pa.binary())


def adjoining_parcels(rng: np.random.Generator, keys: Integers, grid: Grid) -> pa.Table:
    """Parcels that share their edges, as real ones do. They too have 8.6 corners on average."""
    shapes = adjoining_polygons(grid.cells(keys), grid.side)
    return parcels(rng, keys, grid).drop_columns("geometry").append_column("geometry", shapes)


def parcels(rng: np.random.Generator, keys: Integers, grid: Grid) -> pa.Table:
    """Fresh values for these keys. A parcel has 4 to 200 corners, and 8.6 on average."""
    count = len(keys)

    def digits(low: int, high: int) -> pa.Array:
        return pc.cast(rng.integers(low, high, count), pa.string())

    def one_of(words: list[str]) -> pa.Array:
        return pc.take(words, rng.integers(len(words), size=count))

    def joined(separator: str, *parts: pa.Array | str) -> pa.Array:
        return pc.binary_join_element_wise(*parts, separator)

    book = pc.utf8_lpad(digits(0, 1_000), width=3, padding="0")
    years = rng.integers(1890, 2026, count, dtype=np.int32)
    corners = (3 + rng.geometric(0.18, count)).clip(max=200)
    columns = {
        "parcel_id": keys,
        "apn": joined("-", book, digits(100, 1_000), digits(1_000, 10_000)),
        "owner": joined(" ", "Owner", digits(1, 2_000_000)),
        "address": joined(" ", digits(1, 20_000), one_of(_STREETS), one_of(["Ave", "Rd", "St"])),
        "land_use": one_of(LAND_USES),
        "area_m2": rng.integers(25_000, 65_000, count) / 100,
        "assessed_value": rng.integers(50_000, 5_000_000, count),
        "year_built": pa.array(years, mask=rng.integers(5, size=count) == 0),
        "surveyed": pa.array(rng.integers(20_000, size=count, dtype=np.int32), pa.date32()),
        "geometry": polygons(rng, grid.centres(keys), corners),
    }
    return pa.table(columns)
