"""The SQL that `strata` and its peers are asked. `{table}` is the parcels at a past state."""

import time
from collections.abc import Callable, Sequence

from measure import expect

QUERIES = {
    "sql_filter": """SELECT count(*), sum(assessed_value) FROM {table}
        WHERE land_use = 'park' AND year_built < 1950""",
    "sql_rare": """SELECT parcel_id, apn, address, assessed_value FROM {table}
        WHERE owner LIKE 'Owner 12345%' ORDER BY parcel_id""",
    "sql_group": """SELECT land_use, count(*), sum(assessed_value), max(area_m2) FROM {table}
        GROUP BY land_use ORDER BY land_use""",
    "sql_area": """SELECT land_use, CAST(round(sum(ST_Area(geometry)) / 1000) AS BIGINT)
        FROM {table} GROUP BY land_use ORDER BY land_use""",
}

SCANS = {
    "scan_filter": "SELECT count(*) FROM parcels WHERE land_use = 'park' AND year_built < 1950",
    "scan_group": """SELECT land_use, count(*), sum(assessed_value), max(area_m2) FROM parcels
        GROUP BY 1 ORDER BY 1""",
    "scan_value": "SELECT count(*) FROM parcels WHERE owner = 'Owner 1234567'",
}
"""What analytical engines are asked of the table as it was imported."""

JOINS = {
    "join_points": """SELECT count(*) AS pairs
        FROM meters m JOIN parcels p ON ST_Intersects(p.geometry, m.geometry)""",
    "join_near": """SELECT count(*) AS pairs
        FROM meters a JOIN meters b ON ST_DWithin(a.geometry, b.geometry, 50)""",
}
"""What SedonaDB and DuckDB are asked too."""
JOIN_ROUNDS = 3

OVERLAPS = """SELECT count(*) AS pairs FROM parcels a JOIN parcels b
    ON ST_Intersects(a.geometry, b.geometry)
    WHERE a.parcel_id < b.parcel_id AND NOT ST_Touches(a.geometry, b.geometry)"""
"""The self-join that finds what `strata validate` does under a rule against overlaps."""

Answer = Sequence[Sequence[object]]


def best_of(job: str, ask: Callable[[], Answer], expected: Answer) -> float:
    """Checks the answer to a query, and gives the seconds of the quickest of several more."""
    expect(job, [tuple(row) for row in ask()], expected)
    times = []
    for _ in range(JOIN_ROUNDS):
        start = time.perf_counter()
        ask()
        times.append(time.perf_counter() - start)
    return min(times)
