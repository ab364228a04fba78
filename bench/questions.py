"""The SQL that `strata` and its peers are asked. `{table}` is the parcels at a past state."""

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

JOINS = {
    "join_points": """SELECT count(*) AS pairs
        FROM meters m JOIN parcels p ON ST_Intersects(p.geometry, m.geometry)""",
    "join_near": """SELECT count(*) AS pairs
        FROM meters a JOIN meters b ON ST_DWithin(a.geometry, b.geometry, 50)""",
}
"""What SedonaDB and DuckDB are asked too. Each is asked several times, and the best counts."""
JOIN_ROUNDS = 3

OVERLAPS = """SELECT count(*) AS pairs FROM parcels a JOIN parcels b
    ON ST_Intersects(a.geometry, b.geometry)
    WHERE a.parcel_id < b.parcel_id AND NOT ST_Touches(a.geometry, b.geometry)"""
"""The self-join that finds what `strata validate` does under a rule against overlaps."""
