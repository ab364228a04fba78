"""What is timed on `strata`. Each module defines a `Suite`."""

from jobs import aged, geopackage, lifecycle, loads, shapes, small

STANDARD = [lifecycle.SUITE, geopackage.SUITE, loads.SUITE, small.SUITE, aged.SUITE]
SHAPES = shapes.SUITES
