"""The same four steps on tables of other shapes."""

from collections.abc import Callable
from functools import partial

from data.shapes import SHAPES, SMALL_TABLE_ROWS, small_tables
from data.workload import Shape, Workload
from suite import Context, Job, Results, Suite

STEPS = {"import": "import", "change": "load 1%", "diff": "differences", "export": "export"}


def _one_table(shape: Shape, context: Context) -> Results:
    rows = max(context.workload.rows // shape.weight, 3)
    workload = Workload(context.workload.cache, rows, max(rows // 100, 1), shape)
    strata, edits, out = context.database("db"), workload.edits("a"), context.scratch / "o.parquet"
    imported = strata.import_file(workload.parquet(), rows, "--table", "t", "--key", shape.key)
    size, change = workload.parquet().stat().st_size, edits.path.stat().st_size
    yield f"{shape.name}_import", context.floored(imported.result, size, size)
    loaded = strata.load_edits(edits, "--table", "t")
    yield f"{shape.name}_change", context.floored(loaded.result, change, change)
    compared = strata.diff(imported, loaded, edits, out)
    yield f"{shape.name}_diff", context.floored(compared, 2 * change, change)
    exported = strata.export("t", out, rows + edits.inserted)
    yield f"{shape.name}_export", context.floored(exported, size, size)


def _many_tables(context: Context) -> Results:
    count, strata = context.scaled(500, least=5), context.database("db")
    tables, edits = small_tables(context.workload.cache, count)
    imported = strata.import_file(tables, count * SMALL_TABLE_ROWS, "--key", "parcel_id")
    size = tables.stat().st_size
    yield "tables_import", context.floored(imported.result, size, size)
    loaded = strata.load_edits(edits)
    yield "tables_change", context.floored(loaded.result, edits.path.stat().st_size, size / 100)
    compared = strata.diff(imported, loaded, edits, context.scratch / "diff.gpkg")
    yield "tables_diff", context.floored(compared, size / 50, edits.path.stat().st_size)
    rows = SMALL_TABLE_ROWS + edits.inserted // count
    exported = strata.export("table_0", context.scratch / "one.parquet", rows)
    yield "tables_export", context.floored(exported, size / count, size / count)


def _suite(name: str, title: str, run: Callable[[Context], Results]) -> Suite:
    return Suite(name, [Job(f"{name}_{step}", f"{title}: {STEPS[step]}") for step in STEPS], run)


SUITES = [
    *(_suite(shape.name, title, partial(_one_table, shape)) for title, shape in SHAPES.items()),
    _suite("tables", "500 small tables", _many_tables),
]
