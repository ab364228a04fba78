"""Change queries and single writes through Ed-Fi. A figure is the inverse of a rate."""

import json
import urllib.request
from collections.abc import Mapping

import rates
from measure import Result, expect
from suite import AtMost, Context, Faster, Job, Results, Suite

TABLE = "--table", "parcels"
PARCELS = "/data/v3/ed-fi/parcels"
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_ANY_PAGE = """
local paths = {}
init = function(args) for line in io.lines(args[1]) do paths[#paths + 1] = line end end
request = function() return wrk.format("GET", paths[math.random(#paths)]) end
"""
_WRITE = """
local rows, rest
init = function(args) rows, rest = tonumber(args[1]), args[2] end
request = function()
  local start = '{"parcel_id":%d,"assessed_value":%d,'
  return wrk.format("POST", nil, nil, start:format(math.random(rows), math.random(1e9)) .. rest)
end
"""


def _get(url: str, headers: Mapping[str, str]) -> tuple[bytes, str | None]:
    with _DIRECT.open(urllib.request.Request(url, headers=dict(headers))) as answer:
        return answer.read(), answer.headers["Next-Page-Token"]


def _pages(host: str, window: str, headers: Mapping[str, str], rows: int) -> list[str]:
    """Reads a window, and returns the paths of its full pages."""
    path, found = f"{PARCELS}?{window}&limit={rates.PAGE_ROWS}", 0
    paths: list[str] = []
    while True:
        body, token = _get(host + path, headers)
        found += (count := body.count(b'"_etag"'))
        if count == rates.PAGE_ROWS or not paths:
            paths.append(path)
        if token is None:
            expect("rows in the window", found, rows)
            return paths
        path = f"{PARCELS}?{window}&pageToken={token}&pageSize={rates.PAGE_ROWS}"


def _run(context: Context) -> Results:
    workload, strata = context.workload, context.database("db")
    strata.import_file(workload.parquet(), workload.rows, *TABLE, "--key", "parcel_id")
    edits = workload.edits("big")
    state = strata.load_edits(edits, *TABLE).state
    script, listed = context.scratch / "requests.lua", context.scratch / "pages.txt"
    with strata.serving() as (host, headers):
        window = f"minChangeVersion={state}&maxChangeVersion={state}"
        paths = _pages(host, window, headers, edits.inserted + edits.updated)
        first, last = (
            rates.wrk(workload, host + paths[index], headers, rates.READERS) for index in (0, -1)
        )
        script.write_text(_ANY_PAGE)
        listed.write_text("".join(f"{path}\n" for path in paths))
        scripted = f"--script={script}", "--"
        any_page = rates.wrk(workload, host, headers, rates.READERS, *scripted, listed)

        row = json.loads(_get(f"{host}{PARCELS}?limit=1", headers)[0])[0]
        varied = "id", "_etag", "_lastModifiedDate", "parcel_id", "assessed_value"
        rest = json.dumps({name: value for name, value in row.items() if name not in varied})[1:]
        script.write_text(_WRITE)
        arguments = *scripted, str(workload.rows), rest
        write = rates.wrk(workload, host + PARCELS, headers, rates.WRITERS, *arguments)
    yield "edfi_first_page", Result(first)
    yield "edfi_last_page", Result(last)
    yield "edfi_any_page", Result(any_page)
    yield "edfi_last_to_first", Result(last, baseline=first)
    yield "edfi_write", Result(write)


SUITE = Suite(
    "edfi",
    [
        Job("edfi_first_page", "Ed-Fi: first page of 500 changed rows, 4 clients", Faster(2)),
        Job("edfi_last_page", "The last page of that window", Faster(2)),
        Job("edfi_any_page", "Any page of that window", Faster(2)),
        Job("edfi_last_to_first", "The last page against the first", AtMost(1.2, "the first")),
        Job("edfi_write", "Ed-Fi: durable write of one row, 32 clients", Faster(1)),
    ],
    _run,
)
