"""DuckLake: Parquet files under a DuckDB catalog. It builds no key and no spatial index."""

from pathlib import Path

from data.workload import EditSet, Workload
from measure import disk, expect
from peers.common import COLUMNS, Figures, seconds
from peers.duck import connect, literal
from questions import QUERIES

SINGLE_EDITS = 20


def run(workload: Workload, scratch: Path) -> Figures:
    db, lake = connect(scratch, "ducklake", "spatial"), scratch / "lake"
    lake.mkdir()
    catalog = literal(Path(f"ducklake:{lake}/catalog.db"))
    db.execute(f"ATTACH {catalog} AS lake (DATA_PATH {literal(lake / 'data')})")
    db.execute("USE lake")

    def merge(name: EditSet) -> float:
        source = f"(SELECT {COLUMNS} FROM {literal(workload.edits(name).path)})"
        actions = "WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT"
        return seconds(db.execute, f"MERGE INTO parcels USING {source} USING (parcel_id) {actions}")

    def copy(query: str) -> float:
        return seconds(db.execute, f"COPY ({query}) TO {literal(scratch / 'out.parquet')}")

    create = f"CREATE TABLE parcels AS SELECT * FROM {literal(workload.parquet())}"
    yield "import_parquet", seconds(db.execute, create)
    yield "disk", disk(lake)
    yield "load_1pct", merge("a")
    [(snapshot,)] = db.execute("SELECT max(snapshot_id) FROM lake.snapshots()").fetchall()
    yield "load_20pct", merge("big")
    for job, query in QUERIES.items():
        query = query.format(table=f"parcels AT (VERSION => {snapshot})")
        yield job, seconds(lambda text: db.execute(text).fetchall(), query)
    yield "diff_1pct", copy(f"SELECT * FROM lake.table_changes('parcels', {snapshot}, {snapshot})")

    past = f"SELECT * FROM parcels AT (VERSION => {snapshot})"
    yield "past_parquet", copy(past)
    window = f"{past} WHERE ST_Intersects_Extent(geometry, ST_MakeEnvelope{workload.grid.window})"
    found: list[object] = []
    took = seconds(lambda: found.extend(db.execute(window).fetchall()))
    last_key = workload.rows + workload.edits("a").inserted
    expect("DuckLake's window", len(found), workload.window_rows(last_key))
    yield "past_extent", took

    keys = range(1, workload.rows, workload.rows // SINGLE_EDITS)
    updates = [f"UPDATE parcels SET owner = 'Buyer' WHERE parcel_id = {key}" for key in keys]
    yield "edit_one", sum(seconds(db.execute, update) for update in updates) / len(updates)
