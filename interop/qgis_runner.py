"""Running the tasks of `qgis_edits.py` in QGIS, which has a Python of its own."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from harness import missing


class Qgis:
    """QGIS from conda-forge, without a display. It keeps its user's files in `home`."""

    def __init__(self, home: Path) -> None:
        prefix = Path(os.environ.get("STRATA_TEST_QGIS") or missing("STRATA_TEST_QGIS")).resolve()
        assert (prefix / "share/qgis/python").is_dir(), "STRATA_TEST_QGIS names no QGIS"
        home.mkdir(mode=0o700)
        self.python = prefix / "bin/python"
        self.variables = {
            "GDAL_DATA": prefix / "share/gdal",
            "HOME": home,
            "PROJ_DATA": prefix / "share/proj",
            "PROJ_NETWORK": "OFF",
            "PYTHONPATH": prefix / "share/qgis/python",
            "QGIS_PREFIX_PATH": prefix,
            "QT_QPA_PLATFORM": "offscreen",
            "XDG_RUNTIME_DIR": home,
        }

    def __call__(
        self,
        task: str,
        source: dict[str, str],
        *arguments: Any,
        zone: str = "America/New_York",
        script: str = "qgis_edits.py",
    ) -> Any:
        """Runs a task on a computer in the time zone `zone`, and returns its result."""
        done = subprocess.run(
            [self.python, Path(__file__).with_name(script), task],
            input=json.dumps([source, *arguments]),
            env={**self.variables, "TZ": zone},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])
