"""A table and three sets of edits to it. Each file is generated when it is first needed."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import duckdb
import numpy as np
import pyarrow as pa
import shapely

from data import files
from data.parcels import CELL_METRES, CORNER, Grid, Integers, adjoining_parcels, parcels, permute

FULL_ROWS = 2_700_000
FULL_METERS = 200_000
EditSet = Literal["a", "b", "big"]


@dataclass(frozen=True)
class Shape:
    """A kind of table."""

    name: str = "parcels"
    make: Callable[[np.random.Generator, Integers, Grid], pa.Table] = parcels
    key: str = "parcel_id"
    geometry_type: str = "Polygon"
    weight: int = 1
    """How many parcels one row stands for. The table has that many times fewer rows."""
    order: Literal["key", "shuffled"] = "key"


@dataclass(frozen=True)
class Edits:
    """A file of whole rows, some with new keys."""

    path: Path
    inserted: int
    updated: int

    def row_bytes(self) -> int:
        """The size of the rows' values in Arrow's layout."""
        return sum(batch.nbytes for batch in files.stream(self.path))


@dataclass(frozen=True)
class Workload:
    """Sets `a` and `b` update `changed` rows each, and `big` a fifth of the table.

    Each also inserts a tenth as many rows as it updates. No two sets share a key.
    """

    cache: Path
    rows: int
    changed: int
    shape: Shape = Shape()

    @property
    def folder(self) -> Path:
        return self.cache / f"{self.shape.name}-{self.rows}-{self.changed}"

    @property
    def grid(self) -> Grid:
        return Grid(self.rows + sum(self._updates().values()) // 10)

    def small(self) -> "Workload":
        return Workload(self.cache, rows=1_000, changed=10)

    def adjoining(self) -> "Workload":
        """The same table, with parcels that share their edges."""
        return Workload(self.cache, self.rows, self.changed, Shape("adjoining", adjoining_parcels))

    def part(self, divisor: int) -> "Workload":
        """A share of the usual table, for slow jobs. It does not grow with a larger one."""
        rows = max(min(self.rows, FULL_ROWS) // divisor, 1_000)
        return Workload(self.cache, rows, rows // 100)

    def prepare(self) -> None:
        """Generates the Parquet files now, for a process that can only read them."""
        self.parquet()
        for name in self._updates():
            self.edits(name)

    def parquet(self) -> Path:
        def keys() -> Iterator[Integers]:
            for positions in self._pieces(0, self.rows):
                shuffled = self.shape.order == "shuffled"
                yield 1 + (permute(positions, self.rows, seed=2) if shuffled else positions)

        rng = np.random.default_rng(1)
        return self._write("table", (self.shape.make(rng, piece, self.grid) for piece in keys()))

    def geopackage(self) -> Path:
        return files.cached(
            self.folder / "table.gpkg",
            lambda path: files.write_geopackage(path, "parcels", files.stream(self.parquet())),
        )

    def csv(self) -> Path:
        """The table without its geometry."""
        return files.cached(
            self.folder / "table.csv", lambda path: files.write_csv(path, self.parquet())
        )

    @property
    def meter_count(self) -> int:
        return self.rows * FULL_METERS // FULL_ROWS

    def meters(self) -> Path:
        """Points scattered over the parcels."""

        def write(path: Path) -> None:
            side, rng = CELL_METRES * self.grid.side, np.random.default_rng(7)
            places = (CORNER + rng.uniform(0, side, (self.meter_count, 2))).round(3)
            shapes = pa.array(shapely.to_wkb(shapely.points(places)), pa.binary())
            table = pa.table({"meter_id": np.arange(len(places)), "geometry": shapes})
            files.write_geoparquet(path, iter([table]), "Point")

        return files.cached(self.folder / "meters.parquet", write)

    def answer(self, query: str) -> list[tuple[object, ...]]:
        """What DuckDB answers from the generated file itself, which the query calls `parcels`."""
        with duckdb.connect() as db:
            db.register("parcels", db.read_parquet(str(self.parquet())))
            return db.execute(query).fetchall()

    def pairs(self) -> dict[str, int]:
        """How many pairs each spatial join has, according to GEOS."""

        def shapes(path: Path) -> Iterator[Any]:
            for batch in files.stream(path):
                yield shapely.from_wkb(batch["geometry"].to_numpy(zero_copy_only=False))

        def write(path: Path) -> None:
            meters = np.concatenate(list(shapes(self.meters())))
            tree = shapely.STRtree(meters)
            inside = sum(tree.query(it, "intersects").shape[1] for it in shapes(self.parquet()))
            near = tree.query(meters, "dwithin", distance=50).shape[1]
            path.write_text(json.dumps({"join_points": inside, "join_near": near}))

        pairs: dict[str, int] = json.loads(
            files.cached(self.folder / "pairs.json", write).read_text()
        )
        return pairs

    def edits(self, name: EditSet) -> Edits:
        updates = self._updates()
        earlier = list(updates.values())[: list(updates).index(name)]
        skipped, first_new = sum(earlier), self.rows + 1 + sum(n // 10 for n in earlier)
        updated, inserted = updates[name], updates[name] // 10
        rng = np.random.default_rng([2, len(earlier)])

        def pieces() -> Iterator[pa.Table]:
            for positions in self._pieces(skipped, updated):
                keys = 1 + permute(positions, self.rows, seed=1)
                yield self.shape.make(rng, keys, self.grid)
            for keys in self._pieces(first_new, inserted):
                yield self.shape.make(rng, keys, self.grid)

        return Edits(self._write(f"edits_{name}", pieces()), inserted, updated)

    def window_rows(self, last_key: int) -> int:
        """How many of the keys from 1 to `last_key` lie in the grid's window."""
        return sum(self.grid.in_window(keys) for keys in self._pieces(1, last_key))

    def _updates(self) -> dict[EditSet, int]:
        return {"a": self.changed, "b": self.changed, "big": self.rows // 5}

    def _pieces(self, first: int, count: int) -> Iterator[Integers]:
        step = max(122_880 // self.shape.weight, 1)
        for start in range(first, first + count, step):
            yield np.arange(start, min(start + step, first + count), dtype=np.int64)

    def _write(self, name: str, pieces: Iterator[pa.Table]) -> Path:
        return files.cached(
            self.folder / f"{name}.parquet",
            lambda path: files.write_geoparquet(path, pieces, self.shape.geometry_type),
        )
