"""The life of one table: import, edit on two versions, post, read the past, compress."""

from dataclasses import replace

from measure import Result, disk
from suite import AtMost, Context, Faster, Job, Results, Suite

TABLE = "--table", "parcels"
SINGLE_EDITS = 200


def _run(context: Context) -> Results:
    workload, scratch, strata = context.workload, context.scratch, context.database("db")
    imported = strata.import_file(workload.parquet(), workload.rows, *TABLE, "--key", "parcel_id")
    yield "import_parquet", imported.result
    first_size = disk(strata.db)

    a, b = workload.edits("a"), workload.edits("b")
    strata.command("version", "create", "b")
    loaded = strata.load_edits(a, *TABLE)
    yield "load_1pct", loaded.result
    yield "diff_1pct", strata.diff(imported, loaded, a, scratch / "diff.parquet")
    strata.load_edits(b, *TABLE, "--version", "b")
    yield "reconcile_post", strata.post("b", b)
    big = workload.edits("big")
    yield "load_20pct", strata.load_edits(big, *TABLE).result

    past, rows = f"default@{loaded.state}", workload.rows + a.inserted
    for name, file in [("past_parquet", "past.parquet"), ("past_gpkg", "past.gpkg")]:
        if name in context.wanted:
            yield name, strata.export("parcels", scratch / file, rows, past)
    out, inside = scratch / "window.parquet", workload.window_rows(rows)
    yield "past_extent", strata.export("parcels", out, inside, past, workload.grid.window)

    process, seconds = strata.library("edit", rows=workload.rows, states=SINGLE_EDITS)
    yield "edit_one", replace(process, value=seconds / SINGLE_EDITS, cpu_seconds=None)

    changed = sum(edits.row_bytes() for edits in (a, b, big))
    yield "compress", context.floored(strata.command("compress")[0], 2 * changed, 2 * changed)
    yield "disk_growth", Result(disk(strata.db) - first_size, "bytes", baseline=changed)


SUITE = Suite(
    "lifecycle",
    [
        Job("import_parquet", "Import GeoParquet, with key and spatial index", Faster(2.5, 2)),
        Job("load_1pct", "Load 1% changed rows", Faster(3, 2)),
        Job("load_20pct", "Load 20% changed rows", Faster(3, 1.3)),
        Job("diff_1pct", "Differences of that 1%, to a file", Faster(20, 10)),
        Job("reconcile_post", "Reconcile and post, 1% on each side", Faster(75, 40)),
        Job("past_parquet", "Past state to GeoParquet", Faster(2, 1.1)),
        Job("past_gpkg", "Past state to GeoPackage, with R-tree", Faster(12, 6)),
        Job("past_extent", "1,100 parcels by extent at a past state", Faster(50, 25)),
        Job("edit_one", "One durable edit, through the library", Faster(2)),
        Job("compress", "Compress after all those edits"),
        Job("disk_growth", "Disk added by edits, once compressed", AtMost(1.2, "changed rows")),
    ],
    _run,
)
