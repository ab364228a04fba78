"""The same tables in Geostrata and in PostGIS, and comparing their answers to a query."""

import operator

import pyarrow as pa
import pyarrow.parquet as pq
import shapely

from harness import Strata


class Twins:
    def __init__(self, folder, pg):
        self.strata, self.pg = Strata(folder), pg

    def create(self, table, shapes, srid):
        """A table of `id`, from 0, and the geometry `g`. A shape is WKT, WKB in hex, or None."""
        path = self.strata.folder / f"{table}.csv"
        rows = (f'{n},"{shape}"\n' if shape else f"{n},\n" for n, shape in enumerate(shapes))
        path.write_text("id,g\n" + "".join(rows))
        columns = "--column", "id:int64", "--column", "g:geometry"
        self.strata("table", "create", table, "--key", "id", *columns, "--crs", f"EPSG:{srid}")
        self.strata("import", path, "--table", table)
        self.pg(f"CREATE TABLE {table} (id bigint PRIMARY KEY, g geometry)")
        with self.pg.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in enumerate(shapes):
                copy.write_row(row)
        self.pg(f"UPDATE {table} SET g = ST_SetSRID(g, {srid})")
        self.pg(f"CREATE INDEX ON {table} USING gist (g); ANALYZE {table}")

    def ours(self, query):
        """The rows, and which columns are geometry."""
        path = self.strata.folder / "answer.parquet"
        columns = self.strata("sql", query, "--limit", 1)["columns"]
        is_shape = [column["type"] == "geometry" for column in columns]
        # GeoParquet holds no measures, so geometry goes out as plain bytes.
        names = [column["name"] for column in columns]
        plain = [
            f"ST_AsBinary({n}) AS {n}" if s else n for n, s in zip(names, is_shape, strict=True)
        ]
        query = f"SELECT {', '.join(plain)} FROM ({query} LIMIT 100000000) answer"
        self.strata("sql", query, "--out", path, "--overwrite")
        table: pa.Table = pq.read_table(path)
        return list(zip(*(column.to_pylist() for column in table.columns), strict=True)), is_shape

    def compare(self, query, agree=operator.eq, theirs=None):
        """The last column must `agree`, and the others be equal unless they are geometry."""
        ours, is_shape = self.ours(query)
        theirs = self.pg(theirs or query)
        assert len(ours) == len(theirs), query
        assert any(row[-1] is not None for row in theirs), f"{query} tests nothing"

        def read(row):
            cells = zip(row, is_shape, strict=True)
            return [shapely.from_wkb(cell) if shape else cell for cell, shape in cells]

        def is_right(a, b):
            keys = zip(a[:-1], b, is_shape, strict=False)
            same_keys = all(shape or x == y for x, y, shape in keys)
            return same_keys and (a[-1] is b[-1] if None in (a[-1], b[-1]) else agree(a[-1], b[-1]))

        pairs = (
            zip(map(read, ours), map(read, theirs), strict=True)
            if any(is_shape)
            else zip(ours, theirs, strict=True)
        )
        wrong = [(a, b) for a, b in pairs if not is_right(a, b)]
        shown = [f"{[str(c)[:300] for c in a]} is not {str(b[-1])[:300]}" for a, b in wrong[:4]]
        assert not wrong, "\n".join([f"{len(wrong)} of {len(ours)} differ", *shown])
