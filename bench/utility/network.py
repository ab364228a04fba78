"""A power network in plain dictionaries, which is what the database has to equal."""

import math
import random
import struct
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from measure import BenchmarkError

Row = Mapping[str, Any]
Tables = dict[str, dict[int, Row]]
Changes = dict[tuple[str, int], Row | None]
"""By table and key: the cells that are set, or None for a row that is deleted."""

CRS = "EPSG:26910"
WEST, SOUTH, SPACING = 480_000.0, 5_440_000.0, 40.0
SHARES = {"poles": 0.45, "spans": 0.4, "meters": 0.15}
"""Spans and meters refer to poles. Every table's key is `id`."""


def _point(x: float, y: float) -> bytes:
    return struct.pack("<BI2d", 1, 1, x, y)


class Network:
    """The rows of `default`. A row is replaced and never changed, so copies can share it."""

    def __init__(self, rng: random.Random, rows: int) -> None:
        self.rng, self.side = rng, SPACING * math.sqrt(rows * SHARES["poles"])
        self.tables: Tables = {name: {} for name in SHARES}
        self.last_key = {name: int(rows * share) for name, share in SHARES.items()}
        self.first_poles = self.last_key["poles"]
        for name, table in self.tables.items():
            for key in range(1, self.last_key[name] + 1):
                table[key] = self._row(name, key, rng.randint(1, self.first_poles))

    def _row(self, table: str, key: int, pole: int) -> Row:
        if table == "poles":
            return {"id": key, **self.new_cells(table), **self.inspection(0), **self.new_place()}
        x, y = struct.unpack("<2d", self.tables["poles"][min(pole, self.first_poles)]["geom"][5:])
        end = x + self.rng.randint(-40, 40), y + self.rng.randint(1, 40)
        shape = struct.pack("<BII4d", 1, 2, 2, x, y, *end) if table == "spans" else _point(*end)
        return {"id": key, "pole": pole, **self.new_cells(table), "geom": shape}

    def new_cells(self, table: str) -> Row:
        """Values for the columns that work orders change."""
        kind = self.rng.choice(["standard", "heavy duty", "coastal", "composite", "temporary"])
        return {"serial": f"{table[0].upper()}-{self.rng.getrandbits(40):010X}", "kind": kind}

    def new_place(self) -> Row:
        x, y = (round(self.rng.uniform(0, self.side), 2) for _ in "xy")
        return {"geom": _point(WEST + x, SOUTH + y)}

    def inspection(self, day: int) -> Row:
        """Values for the columns of a pole that deliveries change."""
        return {"inspected": day, "strength": self.rng.randint(40, 100)}

    def extension(self) -> Changes:
        """A new pole, with a span and a meter that refer to it."""
        self.last_key = {name: key + 1 for name, key in self.last_key.items()}
        pole = self.last_key["poles"]
        return {(name, key): self._row(name, key, pole) for name, key in self.last_key.items()}

    @property
    def extent(self) -> tuple[float, float, float, float]:
        """Room for about a thousand poles."""
        return WEST, SOUTH, WEST + 32 * SPACING, SOUTH + 32 * SPACING

    def copy(self) -> Tables:
        return {name: dict(rows) for name, rows in self.tables.items()}


def apply(tables: Tables, changes: Changes) -> Tables:
    for (table, key), cells in changes.items():
        if cells is None:
            del tables[table][key]
        else:
            tables[table][key] = {**tables[table].get(key, {}), **cells}
    return tables


def arrow(rows: Iterable[Row]) -> pa.Table:
    table = pa.Table.from_pylist(list(rows))
    marked = pa.field("geom", pa.binary(), metadata={"ARROW:extension:name": "geoarrow.wkb"})
    return table.cast(table.schema.set(table.schema.get_field_index("geom"), marked))


def expect_rows(what: str, found: Iterable[Row], expected: Mapping[int, Row]) -> None:
    missing = dict(expected)
    for row in found:
        if row != (wanted := missing.pop(row["id"], None)):
            raise BenchmarkError(f"{what}: expected {wanted}, found {row}")
    if missing:
        raise BenchmarkError(f"{what}: {len(missing)} rows are missing, such as {min(missing)}")
