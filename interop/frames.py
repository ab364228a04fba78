"""The Python package, which must be installed, and data for its tests."""

import importlib
import os

import geopandas
import pytest
from shapely import Point

# In CI a skipped test would pass unseen.
require = importlib.import_module if os.environ.get("CI") == "true" else pytest.importorskip
geostrata = require("geostrata")


def poles():
    return geopandas.GeoDataFrame(
        {"tag": ["P1", "P2", "P3"], "height": [9.0, 9.0, 11.0], "kind": ["wood", None, "steel"]},
        geometry=[Point(155_000 + 40 * place, 463_000) for place in range(3)],
        crs="EPSG:28992",
    )


def heights(source, **where):
    return {row.tag: row.height for row in source.read("poles", **where)}
