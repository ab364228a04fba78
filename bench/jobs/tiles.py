"""Vector tiles, each asked for once, at a state that the server has not read yet."""

import json
import math
import time
import urllib.request
from collections.abc import Mapping

from measure import BenchmarkError, Result
from suite import Context, Job, Results, Suite, Under

TABLE = "--table", "parcels"
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _get(url: str, headers: Mapping[str, str]) -> tuple[Result, bytes]:
    start = time.perf_counter()
    with _DIRECT.open(urllib.request.Request(url, headers=dict(headers))) as answer:
        body = answer.read()
    if not body:
        raise BenchmarkError(f"{url} is empty")
    return Result(time.perf_counter() - start), body


def _middle(bounds: list[float], zoom: int) -> str:
    west, south, east, north = bounds
    y = 0.5 - math.asinh(math.tan(math.radians((south + north) / 2))) / math.tau
    return f"{zoom}/{int(((west + east) / 720 + 0.5) * 2**zoom)}/{int(y * 2**zoom)}.mvt"


def _run(context: Context) -> Results:
    workload, strata = context.workload, context.with_parcels()
    for name in "a", "b", "big":
        strata.load_edits(workload.edits(name), *TABLE)
    with strata.serving() as (host, headers):
        tiles = f"{host}/tiles/parcels"
        described, document = _get(tiles, headers)
        bounds = json.loads(document)["bounds"]
        yield "tile_bounds", described
        for state, (job, zoom) in enumerate([("street", 16), ("district", 13), ("region", 8)], 1):
            yield f"tile_{job}", _get(f"{tiles}/{_middle(bounds, zoom)}?at=@{state}", headers)[0]
        yield "tile_difference", _get(f"{tiles}/diff/{_middle(bounds, 8)}?from=@3", headers)[0]
        page = f"{host}/api/diff/parcels/rows?from=@3&offset={workload.rows // 5 - 100}"
        _get(page, headers)
        yield "difference_page", _get(page, headers)[0]


SUITE = Suite(
    "tiles",
    [
        Job("tile_bounds", "TileJSON with exact bounds, as a server's first request", Under(2)),
        Job("tile_street", "A street-level tile", Under(0.1)),
        Job("tile_district", "A tile of the most shapes that are drawn", Under(0.1)),
        Job("tile_region", "A density tile of the whole table", Under(2)),
        Job("tile_difference", "The first tile of a difference of 20%", Under(2)),
        Job("difference_page", "A page near the end of that difference", Under(0.1)),
    ],
    _run,
)
