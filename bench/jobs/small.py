"""How long everyday commands take on a database of 1,000 rows."""

from data.workload import Workload
from suite import Context, Job, Results, Suite, Under

COMMANDS = [
    *("init", "import", "version create", "load", "diff", "reconcile", "post", "export"),
    *("version list", "table list", "log", "compress", "check"),
]


def _name(command: str) -> str:
    return "small_" + command.replace(" ", "_")


def _run(context: Context) -> Results:
    workload = Workload(context.workload.cache, rows=1_000, changed=10)
    a, b, table = workload.edits("a"), workload.edits("b"), ("--table", "parcels")
    strata = context.database("db")
    yield "small_init", strata.created
    imported = strata.import_file(workload.parquet(), workload.rows, *table, "--key", "parcel_id")
    yield "small_import", imported.result
    yield "small_version_create", strata.command("version", "create", "b")[0]
    loaded = strata.load_edits(a, *table)
    yield "small_load", loaded.result
    yield "small_diff", strata.diff(imported, loaded, a, context.scratch / "diff.parquet")
    strata.load_edits(b, *table, "--version", "b")
    yield "small_reconcile", strata.command("reconcile", "b")[0]
    yield "small_post", strata.post("b", b)
    rows = workload.rows + a.inserted + b.inserted
    yield "small_export", strata.export("parcels", context.scratch / "all.parquet", rows)
    for command in COMMANDS[COMMANDS.index("export") + 1 :]:
        yield _name(command), strata.command(*command.split())[0]


SUITE = Suite(
    "small", [Job(_name(c), f"Small database: `{c}`", Under(0.02)) for c in COMMANDS], _run
)
