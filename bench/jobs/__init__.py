"""What is timed on `strata`. Each module defines a `Suite`."""

import postgres
from jobs import (
    aged,
    edfi,
    exchange,
    formats,
    geopackage,
    growth,
    interfaces,
    joins,
    lifecycle,
    loads,
    ogc,
    postgis,
    publish,
    python,
    remote,
    rules,
    scans,
    shapes,
    shared,
    sql,
    tiles,
)

STANDARD = [lifecycle.SUITE, geopackage.SUITE, loads.SUITE, aged.SUITE, publish.SUITE]
STANDARD += [ogc.SUITE, edfi.SUITE, tiles.SUITE, sql.SUITE, scans.SUITE, joins.SUITE, python.SUITE]
STANDARD += [*formats.SUITES, *exchange.SUITES, *interfaces.SUITES, remote.SUITE, rules.SUITE]
STANDARD.append(growth.SUITE)
if postgres.URL:
    STANDARD.append(postgis.SUITE)
if postgres.URL and shared.S3:
    STANDARD.append(shared.SUITE)
SHAPES = shapes.SUITES

LARGE = [job for suite in (lifecycle.SUITE, publish.SUITE, sql.SUITE) for job in suite.jobs]
"""What runs by default on more than the usual rows. The others keep further copies of the table."""
