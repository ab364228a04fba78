"""`in_python.py FOLDER REF X0 Y0 X1 Y1 JOB` prints a job's seconds, and the rows that it read.

FOLDER holds the database, `db`, and the package.
"""

import json
import sys
import time
from collections.abc import Callable

import pyarrow as pa

LOOKUPS = 200
SIDE = 300


def main() -> None:
    folder, at, *window, job = sys.argv[1:]
    sys.path.insert(0, folder)
    import geostrata

    db = geostrata.open(f"{folder}/db")
    west, south, east, _ = map(float, window)
    rows = db.table("parcels", at=at).rows if job == "python_key" else 0

    def whole(_: int) -> int:
        return len(pa.table(db.read("parcels", at=at)))

    def by_key(turn: int) -> int:
        return db.get("parcels", turn * 2_654_435_761 % rows + 1, at=at) is not None

    def by_extent(turn: int) -> int:
        x = west + (east - west) * turn / LOOKUPS
        return len(db.read("parcels", at=at, bbox=(x, south, x + SIDE, south + SIDE)).to_arrow())

    jobs: dict[str, tuple[Callable[[int], int], int]] = {
        "python_arrow": (whole, 1),
        "python_key": (by_key, LOOKUPS),
        "python_extent": (by_extent, LOOKUPS),
    }
    read, turns = jobs[job]
    # The first table that pyarrow makes loads more of its modules.
    pa.table({"warm": [1]})
    start = time.perf_counter()
    found = sum(map(read, range(turns)))
    print(json.dumps([(time.perf_counter() - start) / turns, found]))


if __name__ == "__main__":
    main()
