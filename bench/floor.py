"""The least that a job could take: being asked, reading its input, and writing its output."""

import math
import os
import time
from dataclasses import dataclass
from pathlib import Path

from measure import Result, best, run

_PIECE = 1 << 20


@dataclass(frozen=True)
class Floor:
    scratch: Path
    idle: float
    """The seconds that the interface takes to do nothing."""

    @staticmethod
    def of_commands(binaries: Path, scratch: Path) -> "Floor":
        starts = [run([binaries / "strata", "--version"])[0] for _ in range(3)]
        return Floor(scratch, best(starts).value)

    def under(self, result: Result, read: float, written: float = 0) -> Result:
        """Gives a result its baseline: one thread reads cached bytes, and durably writes others."""
        source, target = self.scratch / "floor.in", self.scratch / "floor.out"
        source.write_bytes(piece := bytearray(_PIECE))
        view = memoryview(piece)
        with source.open("rb", buffering=0) as file, target.open("wb", buffering=0) as out:
            start = time.perf_counter()
            for left in range(int(read), 0, -_PIECE):
                os.preadv(file.fileno(), [view[:left]], 0)
            for left in range(math.ceil(written), 0, -_PIECE):
                out.write(view[:left])
            if written:
                os.fsync(out.fileno())
            took = time.perf_counter() - start
        target.unlink()
        return result.against(self.idle + took)
