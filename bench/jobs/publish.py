"""Publishing a table and its edits to a folder, and reading them back without the database."""

import re
from pathlib import Path

import pyarrow.parquet as pq

from measure import Result, disk, expect
from peers.common import seconds
from peers.duck import connect
from suite import AtMost, Context, Faster, Job, Results, Suite, Under

TABLE = "--table", "parcels"


def _published_sql(context: Context, folder: Path, moment: str, rows: int) -> Result:
    """The README's query for an extent, in a DuckDB that has not seen the files."""
    settings, query = re.findall(r"```sql\n(.*?)```", (folder / "README.md").read_text(), re.S)[:2]
    db = connect(context.scratch)
    db.execute(f"{settings} SET VARIABLE moment = TIMESTAMPTZ '{moment}'")
    for name, edge in zip(["x0", "y0", "x1", "y1"], context.workload.grid.window, strict=True):
        db.execute(f"SET VARIABLE {name} = {edge}")
    found: list[object] = []
    took = seconds(lambda: found.extend(db.execute(query).fetchall()))
    expect("the published query", len(found), rows)
    return Result(took)


def _run(context: Context) -> Results:
    workload, strata, folder = context.workload, context.database("db"), context.scratch / "public"

    def publish(rows: int) -> tuple[Result, str]:
        result, report = strata.command("publish", "parcels", folder)
        expect("published rows", report["rows"], rows)
        return result, report["newest"]

    def extract(rows: int, *options: str) -> tuple[Result, Result]:
        out = context.scratch / "out.parquet"
        result, report = strata.command("extract", folder, out, *options)
        expect("extracted rows", pq.read_metadata(out).num_rows, rows)
        out.unlink()
        return result, Result(report["bytes_read"], "bytes", baseline=report["bytes_published"])

    strata.import_file(workload.parquet(), workload.rows, *TABLE, "--key", "parcel_id")
    yield "publish_first", context.floored(publish(workload.rows)[0], disk(strata.db), disk(folder))
    a, big = workload.edits("a"), workload.edits("big")
    strata.load_edits(a, *TABLE)
    delta, past = publish(a.inserted + a.updated)
    yield "publish_1pct", delta
    strata.load_edits(big, *TABLE)
    size = big.path.stat().st_size
    yield "publish_20pct", context.floored(publish(big.inserted + big.updated)[0], size, size)

    rows, bbox = workload.rows + a.inserted, ",".join(map(str, workload.grid.window))
    inside = workload.window_rows(rows)
    yield "extract_whole", extract(rows, "--at", past)[0]
    took, read = extract(inside, "--at", past, "--bbox", bbox)
    yield "extract_extent", took
    yield "extract_bytes", read
    yield "published_sql", _published_sql(context, folder, past, inside)


SUITE = Suite(
    "publish",
    [
        Job("publish_first", "Publish the whole table to a folder"),
        Job("publish_1pct", "Publish 1% changed rows", Under(0.3)),
        Job("publish_20pct", "Publish 20% changed rows"),
        Job("extract_whole", "Extract a past state to GeoParquet", Faster(3, 1.8)),
        Job("extract_extent", "Extract 1,100 parcels by extent at a past state", Faster(75, 50)),
        Job("extract_bytes", "Bytes read for that extent", AtMost(0.02, "publication")),
        Job("published_sql", "That extent by the published SQL, in DuckDB", Faster(5)),
    ],
    _run,
)
