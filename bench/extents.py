"""Asking an OGC API Features server for box after box of parcels, with `wrk`."""

import json
import urllib.request
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pyproj

import rates
from data.parcels import CELL_METRES, CORNER, EPSG
from data.workload import Workload
from measure import expect

STORED = f"http://www.opengis.net/def/crs/EPSG/0/{EPSG}"
BOXES, BOX_CELLS, CLIENTS = 5_000, 10, 8
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_SCRIPT = """
local paths, turn = {}, 0
init = function(args) for line in io.lines(args[1]) do paths[#paths + 1] = line end end
request = function() turn = turn % #paths + 1; return wrk.format("GET", paths[turn]) end
"""


def _queries(workload: Workload) -> dict[str, list[str]]:
    """The same boxes for each job. As stored, their edges run between cells."""
    cells = np.random.default_rng(3).integers(workload.grid.side - BOX_CELLS, size=(BOXES, 2))
    lower = CORNER + CELL_METRES * (cells - 0.5)
    upper = lower + CELL_METRES * BOX_CELLS
    to_degrees = pyproj.Transformer.from_crs(EPSG, "OGC:CRS84").transform
    degrees = np.column_stack([*to_degrees(*lower.T), *to_degrees(*upper.T)])

    def queries(boxes: list[list[float]], more: str) -> list[str]:
        return [f"f=json&limit=1000&bbox={','.join(map(str, box))}{more}" for box in boxes]

    stored = np.hstack([lower, upper]).tolist()
    return {
        "ogc_extent": queries(stored, f"&bbox-crs={STORED}&crs={STORED}"),
        "ogc_extent_crs84": queries(degrees.tolist(), ""),
    }


def _check(workload: Workload, url: str, headers: Mapping[str, str]) -> None:
    """Asks for the grid's window, whose rows are known."""
    box = ",".join(map(str, workload.grid.window))
    query = f"f=json&limit=10000&bbox={box}&bbox-crs={STORED}"
    with _DIRECT.open(urllib.request.Request(f"{url}?{query}", headers=dict(headers))) as answer:
        found = len(json.load(answer)["features"])
    expect("features in the window", found, workload.window_rows(workload.rows))


def seconds_each(
    workload: Workload, scratch: Path, host: str, root: str, headers: Mapping[str, str]
) -> Iterator[tuple[str, float]]:
    """For each job, the inverse of the rate at which the API at `root` on `host` answers."""
    items = f"{root}/collections/parcels/items"
    _check(workload, host + items, headers)
    script, paths = scratch / "boxes.lua", scratch / "boxes.txt"
    script.write_text(_SCRIPT)
    for job, queries in _queries(workload).items():
        paths.write_text("".join(f"{items}?{query}\n" for query in queries))
        yield job, rates.wrk(workload, host, headers, CLIENTS, f"--script={script}", "--", paths)
