"""Loading under each commit type, and loading text."""

from data.workload import EditSet
from measure import expect
from suite import Context, Faster, Job, Results, Suite

TABLE = "--table", "parcels"
SIZES: dict[int, EditSet] = {1: "a", 20: "big"}
# The default, insert-and-update, is part of the lifecycle.
TYPES = [
    *("insert-only", "merge-only", "update-only", "replace-only"),
    *("insert-and-merge", "insert-and-replace"),
]
ROWS_REJECTED = 4


def _name(percent: int, commit_type: str) -> str:
    return f"load_{percent}pct_{commit_type.replace('-', '_')}"


def _run(context: Context) -> Results:
    workload, key = context.workload, ("--key", "parcel_id")
    result, report = context.database("text").command("load", workload.csv(), *TABLE, *key)
    expect("rows of the CSV", report["inserted"], workload.rows)
    yield "load_csv", result

    strata = context.database("db")
    strata.import_file(workload.parquet(), workload.rows, *TABLE, *key)
    for percent, name in SIZES.items():
        edits = workload.edits(name)
        for commit_type in TYPES:
            # A version of its own gives each load the same rows to meet.
            version = _name(percent, commit_type)
            strata.command("version", "create", version)
            rejects = commit_type == "insert-only"
            options = "--commit-type", commit_type, "--version", version
            status = ROWS_REJECTED if rejects else 0
            result, report = strata.command("load", edits.path, *TABLE, *options, status=status)
            inserts = commit_type.startswith("insert")
            expect(version, report["inserted" if inserts else "skipped"], edits.inserted)
            if "merge" not in commit_type:
                expect(version, report["rejected" if rejects else "updated"], edits.updated)
            yield version, result


SUITE = Suite(
    "loads",
    [
        Job("load_csv", "Load the table's attributes from CSV", Faster(1)),
        *(
            Job(_name(percent, name), f"Load {percent}%, {name}", Faster(2), f"load_{percent}pct")
            for percent in SIZES
            for name in TYPES
        ),
    ],
    _run,
)
