"""What is timed on `strata`. Each module defines a `Suite`."""

import postgres
from jobs import (
    aged,
    edfi,
    geopackage,
    lifecycle,
    loads,
    ogc,
    postgis,
    publish,
    shapes,
    small,
    sql,
)

STANDARD = [lifecycle.SUITE, geopackage.SUITE, loads.SUITE, small.SUITE, aged.SUITE, publish.SUITE]
STANDARD += [ogc.SUITE, edfi.SUITE, sql.SUITE]
if postgres.URL:
    STANDARD.append(postgis.SUITE)
SHAPES = shapes.SUITES
