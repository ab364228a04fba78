"""The replicas and the publication, and reading them back with other software."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pyarrow.parquet as pq
import pyogrio
from psycopg.rows import dict_row

from strata import Strata
from utility.network import Row, Tables, expect_rows

PUBLISHED = "poles"


@dataclass(frozen=True)
class Followers:
    strata: Strata
    geopackage: Path
    publication: Path
    postgis: str | None

    def catch_up(self) -> dict[str, float]:
        """Returns the seconds that each took. A day passes in less than the usual grace period."""
        commands: dict[str, list[str | Path]] = {
            "`sync` to GeoPackage": ["sync", self.geopackage],
            "`publish`": ["publish", PUBLISHED, self.publication, "--grace", "1s"],
        }
        if self.postgis:
            commands["`sync` to PostGIS"] = ["sync", self.postgis]
        return {name: self.strata.command(*words)[0].value for name, words in commands.items()}

    def expect_replicas(self, tables: Tables) -> None:
        for name, rows in tables.items():
            _, found = pyogrio.read_arrow(self.geopackage, layer=name, return_fids=True)
            found = found.select(list(next(iter(rows.values()))))
            expect_rows(f"{name} in the GeoPackage", found.to_pylist(), rows)
            if self.postgis:
                expect_rows(f"{name} in PostGIS", _in_postgis(self.postgis, name), rows)

    def expect_extract(self, tables: Tables, *options: str) -> None:
        out = self.publication.with_name("extract.parquet")
        self.strata.command("extract", self.publication, out, "--overwrite", *options)
        rows = tables[PUBLISHED]
        found = pq.read_table(out, columns=list(rows[1]))
        expect_rows(" ".join(["the extract", *options]), found.to_pylist(), rows)


def _in_postgis(url: str, table: str) -> Iterator[Row]:
    with psycopg.connect(url, row_factory=dict_row) as db:
        # Of two columns of one name, the later is kept.
        yield from db.execute(f"SELECT *, ST_AsBinary(geom, 'NDR') AS geom FROM {table}")
