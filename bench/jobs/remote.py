"""Bulk jobs through a server on loopback, against the same jobs on a folder."""

import base64
import copy
import os
from unittest import mock

from measure import expect
from strata import Strata
from suite import AtMost, Context, Job, Results, Suite

TABLE = "--table", "parcels"
TITLES = {
    "import": "Import GeoParquet",
    "load_1pct": "Load 1% changed rows",
    "diff_1pct": "Their differences, to a file",
    "load_20pct": "Load 20% changed rows",
    "export_parquet": "Export GeoParquet",
    "export_gpkg": "Export GeoPackage",
    "sql_update": "UPDATE of every row",
}


def _jobs(context: Context, strata: Strata) -> Results:
    workload, scratch = context.workload, context.scratch
    imported = strata.import_file(workload.parquet(), workload.rows, *TABLE, "--key", "parcel_id")
    yield "import", imported.result
    edits = workload.edits("a")
    loaded = strata.load_edits(edits, *TABLE)
    yield "load_1pct", loaded.result
    yield "diff_1pct", strata.diff(imported, loaded, edits, scratch / "diff.parquet")
    yield "load_20pct", strata.load_edits(workload.edits("big"), *TABLE).result
    for extension in "parquet", "gpkg":
        out, at = scratch / f"all.{extension}", f"default@{imported.state}"
        yield f"export_{extension}", strata.export("parcels", out, workload.rows, at)
    strata.command("restore", f"default@{imported.state}")
    strata.command("table", "alter", "parcels", "--add-column", "checked:boolean")
    result, report = strata.command("sql", "UPDATE parcels SET checked = true")
    expect("updated rows", report["updated"], workload.rows)
    yield "sql_update", result


def _run(context: Context) -> Results:
    served = context.database("served")
    with served.serving() as (url, headers):
        key, secret = base64.b64decode(headers["Authorization"].split()[1]).decode().split(":")
        client = copy.copy(served)
        client.address = url
        with mock.patch.dict(os.environ, STRATA_KEY=key, STRATA_SECRET=secret):
            local = _jobs(context, context.database("local"))
            for (name, own), (_, remote) in zip(local, _jobs(context, client), strict=True):
                yield f"remote_{name}", remote.against(own.value)


SUITE = Suite(
    "remote",
    [
        Job(f"remote_{name}", f"{title}, through a server", AtMost(1.5, "locally"))
        for name, title in TITLES.items()
    ],
    _run,
)
