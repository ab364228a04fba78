"""DuckDB over append-only Parquet files, in which a key's newest row up to a date wins."""

from pathlib import Path

from data.workload import Workload
from measure import expect
from peers.common import COLUMNS, Figures, seconds
from peers.duck import connect, literal


def run(workload: Workload, scratch: Path) -> Figures:
    db, a = connect(scratch, "spatial"), workload.edits("a")
    for day, source in enumerate([workload.parquet(), a.path, workload.edits("big").path]):
        db.execute(f"""
            COPY (
                SELECT {COLUMNS}, TIMESTAMP '2020-01-01' + INTERVAL {day} DAY AS written,
                    false AS deleted, ST_XMin(geometry) AS x0, ST_YMin(geometry) AS y0,
                    ST_XMax(geometry) AS x1, ST_YMax(geometry) AS y1
                FROM {literal(source)}
            ) TO {literal(scratch / f"day_{day}.parquet")}
        """)
    past = f"""
        SELECT * FROM {literal(scratch / "day_*.parquet")} WHERE written <= TIMESTAMP '2020-01-02'
        QUALIFY row_number() OVER (PARTITION BY parcel_id ORDER BY written DESC) = 1 AND NOT deleted
    """
    out = literal(scratch / "out.parquet")
    took = seconds(db.execute, f"COPY (SELECT {COLUMNS} FROM ({past})) TO {out}")
    yield from dict.fromkeys(["past_parquet", "extract_whole"], took).items()

    west, south, east, north = workload.grid.window
    touches = f"x0 <= {east} AND x1 >= {west} AND y0 <= {north} AND y1 >= {south}"
    window = f"SELECT {COLUMNS} FROM ({past}) WHERE {touches}"
    found: list[object] = []
    took = seconds(lambda: found.extend(db.execute(window).fetchall()))
    expect("the archive's window", len(found), workload.window_rows(workload.rows + a.inserted))
    yield from dict.fromkeys(["past_extent", "extract_extent", "published_sql"], took).items()
