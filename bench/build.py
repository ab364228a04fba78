"""The build that is measured."""

import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from measure import BenchmarkError

PROJECT = Path(__file__).resolve().parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target")).resolve()


def build() -> Path:
    command = ["cargo", "build", "--release", "--lib", "--bin", "strata", "--example", "bench"]
    if subprocess.run(command, cwd=PROJECT).returncode:
        raise BenchmarkError("the build failed")
    return TARGET / "release"


def import_package(binaries: Path, folder: Path) -> None:
    """Makes `import geostrata` find the package of this build. Only the first call counts."""
    if "geostrata" not in sys.modules:
        sys.path.insert(0, str(python_package(binaries, folder)))
        importlib.import_module("geostrata")


def python_package(binaries: Path, folder: Path) -> Path:
    """Puts the package of this very build in a folder for `sys.path`, whatever is installed."""
    package = shutil.copytree(PROJECT / "crates/python/geostrata", folder / "geostrata")
    (package / "_native.abi3.so").symlink_to(binaries / "libgeostrata_python.so")
    return folder
