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
    python,
    shapes,
    shared,
    small,
    sql,
    tiles,
)

STANDARD = [lifecycle.SUITE, geopackage.SUITE, loads.SUITE, small.SUITE, aged.SUITE, publish.SUITE]
STANDARD += [ogc.SUITE, edfi.SUITE, tiles.SUITE, sql.SUITE, python.SUITE]
if postgres.URL:
    STANDARD.append(postgis.SUITE)
if postgres.URL and shared.S3:
    STANDARD.append(shared.SUITE)
SHAPES = shapes.SUITES
