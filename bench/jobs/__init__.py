"""What is timed on `strata`. Each module defines a `Suite`."""

import postgres
from jobs import aged, geopackage, lifecycle, loads, ogc, postgis, publish, shapes, small

STANDARD = [lifecycle.SUITE, geopackage.SUITE, loads.SUITE, small.SUITE, aged.SUITE, publish.SUITE]
STANDARD.append(ogc.SUITE)
if postgres.URL:
    STANDARD.append(postgis.SUITE)
SHAPES = shapes.SUITES
