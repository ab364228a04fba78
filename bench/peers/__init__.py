"""Other products that do the same jobs.

Each module has `run(workload, scratch)`, which yields a job's name and its seconds or bytes. Only
the peer's own process imports it.
"""

import os
from dataclasses import dataclass

from file_formats import FORMATS
from questions import JOINS, QUERIES, SCANS

PYGEOAPI = os.environ.get("STRATA_BENCH_PYGEOAPI")
"""The Python environment that pygeoapi is installed in."""


@dataclass(frozen=True)
class Peer:
    module: str
    title: str
    jobs: frozenset[str]


def _peer(module: str, title: str, *jobs: str) -> Peer:
    return Peer(module, title, frozenset(jobs))


_WRITES = "import_parquet", "disk", "load_1pct", "load_20pct", "edit_one"
_EXTRACTS = "extract_whole", "extract_extent", "published_sql"
_FORMATS = [f"{way}_{form.suffix}" for form in FORMATS for way in ("export", "import")]

PEERS = [
    _peer("ducklake", "DuckLake", *_WRITES, "diff_1pct", "past_parquet", "past_extent", *QUERIES),
    _peer("duckdb_table", "DuckDB", "load_csv"),
    _peer("archive", "DuckDB over archive files", "past_parquet", "past_extent", *_EXTRACTS),
    _peer("dolt", "DoltLite", *_WRITES, "diff_1pct", "reconcile_post"),
    _peer("geodiff", "geodiff", "diff_1pct", "reconcile_post"),
    _peer("gdal", "GDAL", "import_gpkg", "past_gpkg", "python_arrow"),
    _peer("gdal_formats", "GDAL", *_FORMATS),
    _peer("duckdb_spatial", "DuckDB", "reproject"),
    _peer("duckdb_storage", "DuckDB", "disk", "scan_arrow", *SCANS, *JOINS),
    _peer("vortex_file", "Vortex", "disk", "scan_arrow"),
    _peer("lance_dataset", "Lance", "disk", "scan_arrow"),
    _peer("sedona", "SedonaDB", *SCANS, *JOINS, "validate", "validate_adjoining"),
    _peer("postgis", "ogr2ogr, or COPY and upsert", "sync_first", "sync_1pct"),
]
if os.environ.get("STRATA_TEST_POSTGRES"):
    _PAGES = "edfi_first_page", "edfi_last_page", "edfi_any_page"
    PEERS.append(_peer("bare_sql", "Bare SQL in PostgreSQL", *_PAGES, "edfi_write"))
if PYGEOAPI:
    PEERS.append(_peer("pygeoapi_server", "pygeoapi on PostGIS", "ogc_extent", "ogc_extent_crs84"))
