"""A database in PostgreSQL and S3, against the same one in a folder."""

import os
import shutil
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import postgres
import rates
from measure import Result, best
from questions import SCANS
from strata import Strata
from suite import AtMost, Context, Job, Results, Suite

S3 = os.environ.get("STRATA_TEST_S3")
TABLE = "--table", "parcels"
FOLDER = AtMost(1.2, "in a folder")
_WRITE = """
request = function()
  local edit = '{"operation":"update","table":"parcels","key":"%d","values":{"assessed_value":%d}}'
  wrk.headers["Content-Type"] = "application/json"
  edit = edit:format(math.random(1000), math.random(1e9))
  return wrk.format("POST", nil, nil, '{"edits":[' .. edit .. ']}')
end
"""


def _allocated(folder: Path) -> int:
    return sum(path.stat().st_blocks * 512 for path in folder.rglob("*.seg"))


def _reads(context: Context, strata: Strata) -> dict[str, Result]:
    workload, out = context.workload, context.scratch / "out.parquet"
    rows, script = workload.window_rows(workload.rows), context.scratch / "write.lua"
    extents = [strata.export("parcels", out, rows, extent=workload.grid.window) for _ in range(5)]
    found = {"whole": strata.export("parcels", out, workload.rows), "extent": best(extents)}
    script.write_text(_WRITE)
    with strata.serving() as (host, headers):
        page = f"{host}/data/v3/ed-fi/parcels?limit={rates.PAGE_ROWS}"
        found["page"] = Result(rates.wrk(workload, page, headers, rates.READERS))
        edits = f"{host}/api/edits"
        found["state"] = Result(rates.wrk(workload, edits, headers, 8, f"--script={script}"))
    return found


def _run(context: Context) -> Results:
    workload, cache, s3 = context.workload, context.scratch / "cache", urlsplit(S3 or "")
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://{s3.hostname}:{s3.port}",
        AWS_ACCESS_KEY_ID=s3.username or "",
        AWS_SECRET_ACCESS_KEY=s3.password or "",
        STRATA_CACHE=str(cache),
    )
    local, url = context.database("db"), f"{postgres.URL}?schema=s{uuid.uuid4().hex}"
    shared = Strata(context.binaries, context.scratch / "shared", url, "s3://private/bench")
    for strata in local, shared:
        made = strata.import_file(workload.parquet(), workload.rows, *TABLE, "--key", "parcel_id")
    yield "shared_import", made.result
    shared.command("compress")
    local.command("compress")
    out, rows = context.scratch / "out.parquet", workload.window_rows(workload.rows)
    shutil.rmtree(cache)
    yield "shared_cold_key", shared.command("row", "get", "parcels", str(workload.rows // 3))[0]
    yield "shared_cold_key_bytes", Result(_allocated(cache), "bytes")
    shutil.rmtree(cache)
    yield "shared_cold_scan", shared.command("sql", SCANS["scan_filter"])[0]
    yield "shared_cold_scan_bytes", Result(_allocated(cache), "bytes")
    shutil.rmtree(cache)
    yield "shared_cold_extent", shared.export("parcels", out, rows, extent=workload.grid.window)
    yield "shared_cold_extent_bytes", Result(_allocated(cache), "bytes")
    yield "shared_cold_whole", shared.export("parcels", out, workload.rows)
    os.sync()
    embedded = _reads(context, local)
    for name, result in _reads(context, shared).items():
        yield f"shared_{name}", result.against(embedded[name].value)


SUITE = Suite(
    "shared",
    [
        Job("shared_import", "Shared: import GeoParquet"),
        Job("shared_cold_key", "Cold cache: one row by key"),
        Job("shared_cold_key_bytes", "What that fetches"),
        Job("shared_cold_scan", "Cold cache: count where two columns match"),
        Job("shared_cold_scan_bytes", "What that fetches"),
        Job("shared_cold_extent", "Cold cache: 1,100 parcels by extent"),
        Job("shared_cold_extent_bytes", "What that fetches"),
        Job("shared_cold_whole", "Cold cache: whole table to GeoParquet"),
        Job("shared_whole", "Warm cache: whole table to GeoParquet", FOLDER),
        Job("shared_extent", "Warm cache: 1,100 parcels by extent, as a command", FOLDER),
        Job("shared_page", "Warm cache: Ed-Fi page of 500 rows, 4 clients", FOLDER),
        Job("shared_state", "Shared: a state of one row, 8 clients"),
    ],
    _run,
)
