"""Running `strata` and the other programs, and finding the public files."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parent.parent / "target"))
BINARY = Path(os.environ.get("STRATA_BINARY", TARGET / "debug/strata")).resolve()
PUBLIC = Path(folder).resolve() if (folder := os.environ.get("STRATA_TEST_DATA")) else None
# A database of the first release, whose table `lots` has a polygon with an open ring.
OPEN_RING = Path(__file__).parent.parent / "crates/core/tests/format-1/open-ring"

REFUSED, CONFLICTS = 1, 3


def missing(what):
    """Skips the test, except in CI, where a skipped test would pass unseen."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI needs {what}")
    pytest.skip(f"needs {what}")


def tool(name, *arguments):
    """Runs another program, which must succeed, and returns what it printed."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    program = shutil.which(name, path=path) or missing(name)
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "ERROR" not in done.stderr
    return done.stdout


class Strata:
    """A folder that takes exports, with a new database in it unless `db` names another."""

    def __init__(self, folder, db=None, variables=None):
        self.folder, self.db, self.variables = folder, db or folder / "db", variables
        self.exports = 0
        if db is None:
            self("init")

    def __call__(self, *words, status=0):
        """Runs a command, checks its exit status, and returns its JSON."""
        command = [BINARY, *map(str, words), "--db", self.db, "--json"]
        done = subprocess.run(command, capture_output=True, text=True, env=self.variables)
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout)

    def export(self, table, extension, *options):
        self.exports += 1
        path = self.folder / f"export_{self.exports}.{extension}"
        self("export", table, path, *options)
        return path


def counts(report):
    return report["inserted"], report["updated"], report["deleted"]
