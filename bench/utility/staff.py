"""A day's work, done to the database through the Python package, and to the model beside it."""

import csv
from pathlib import Path
from typing import TYPE_CHECKING

from measure import expect
from utility.network import Changes, Network, apply

if TYPE_CHECKING:
    import geostrata

STALE = "stale"
ORDERS_EDITED, ORDERS_POSTED, CORRECTIONS = 10, 5, 3
"""Each day."""
INSPECTIONS_A_YEAR = 1.5
"""Of each pole, on average."""


class Staff:
    """Work orders are versions. No two hold the same row, but deliveries change any pole."""

    def __init__(self, db: "geostrata.Database", network: Network, versions: int) -> None:
        self.db, self.network, self.rng = db, network, network.rng
        self.orders: dict[str, Changes] = {}
        self.held: set[tuple[str, int]] = set()
        self.opened = self.rows_written = 0
        for _ in range(versions - 1):
            self._edit(self._open())

        db.create_version(STALE)
        self.disputed = self._free_row("poles")
        ours: Changes = {self.disputed: {"kind": "disputed"}}
        ours |= network.extension()
        self._write(STALE, ours)
        self.stale = apply(network.copy(), ours)
        """What the version that nobody reconciles has to show."""
        self._correct({self.disputed: {"kind": "condemned"}})

    def work(self, day: int, delivery: Path) -> None:
        for _ in range(ORDERS_EDITED):
            self._edit(self.rng.choice(list(self.orders)))
        for _ in range(CORRECTIONS):
            self._correct({self._free_row("meters"): self.network.new_cells("meters")})
        self._deliver(day, delivery)
        for _ in range(ORDERS_POSTED):
            self._post(self.rng.choice(list(self.orders)))
            self._edit(self._open())

    def reconciled(self) -> None:
        """Rows that were posted or corrected are free again, now that every order has them."""
        self.held = {self.disputed}.union(*self.orders.values())

    def _open(self) -> str:
        self.opened += 1
        name = f"order/{self.opened}"
        self.db.create_version(name)
        self.orders[name] = {}
        return name

    def _free_row(self, table: str) -> tuple[str, int]:
        """Takes a row of `default` that no order holds."""
        while True:
            row = table, self.rng.randint(1, self.network.last_key[table])
            if row not in self.held and row[1] in self.network.tables[table]:
                self.held.add(row)
                return row

    def _edit(self, order: str) -> None:
        network = self.network
        changes: Changes = {
            self._free_row("poles"): {**network.new_cells("poles"), **network.new_place()},
            self._free_row("spans"): network.new_cells("spans"),
        }
        if self.rng.random() < 0.3:
            changes |= network.extension()
        if self.rng.random() < 0.3:
            changes[self._free_row(self.rng.choice(["spans", "meters"]))] = None
        self._write(order, changes)
        self.orders[order] |= changes

    def _write(self, version: str, changes: Changes) -> None:
        with self.db.edit(version) as transaction:
            for (table, key), cells in changes.items():
                if cells is None:
                    transaction.delete(table, key)
                elif "id" in cells:
                    transaction.insert(table, cells)
                else:
                    transaction.update(table, key, cells)
        self.rows_written += len(changes)

    def _correct(self, changes: Changes) -> None:
        self._write("default", changes)
        apply(self.network.tables, changes)

    def _deliver(self, day: int, path: Path) -> None:
        poles = self.network.first_poles
        keys = self.rng.sample(range(1, poles + 1), int(poles * INSPECTIONS_A_YEAR / 365) + 1)
        found = {key: self.network.inspection(day) for key in keys}
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, ["id", "inspected", "strength"])
            writer.writeheader()
            writer.writerows({"id": key, **cells} for key, cells in found.items())
        loaded = self.db.load(path, table="poles", commit_type="update-only")
        expect(f"the delivery of day {day}", loaded.updated, len(keys))
        apply(self.network.tables, {("poles", key): cells for key, cells in found.items()})
        self.rows_written += len(keys)

    def _post(self, order: str) -> None:
        changes, posted = self.orders.pop(order), self.db.post(order)
        expect(f"rows of {order}", posted.inserted + posted.updated + posted.deleted, len(changes))
        self.db.delete_version(order)
        apply(self.network.tables, changes)
        self.held |= changes.keys()
        self.rows_written += len(changes)
