"""The process of one peer: `peer.py MODULE CACHE ROWS CHANGED SCRATCH JOB...` prints JSON."""

import importlib
import json
import sys
from pathlib import Path


def main() -> None:
    module, cache, rows, changed, scratch, *jobs = sys.argv[1:]
    # The peer is imported first, since one of them replaces `sqlite3`.
    peer = importlib.import_module(f"peers.{module}")
    from data.workload import Workload

    figures = {}
    for job, value in peer.run(Workload(Path(cache), int(rows), int(changed)), Path(scratch)):
        if job in jobs:
            figures[job] = value
        if len(figures) == len(jobs):
            break
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
