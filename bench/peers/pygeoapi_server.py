"""pygeoapi under gunicorn, a worker for each core and one more, on PostGIS with a GiST index."""

import json
import os
import socket
import subprocess
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psycopg

import extents
import postgres
from data.workload import Workload
from peers import PYGEOAPI
from peers.common import Figures
from peers.postgis import create_parcels


def _fill(url: str, workload: Workload) -> None:
    with psycopg.connect(url) as db:
        create_parcels(db, workload.parquet())
        db.execute("CREATE INDEX ON parcels USING gist (geometry)")
    postgres.settle(url)


def _configuration(database: str, host: str) -> dict[str, Any]:
    url = urlsplit(database)
    connection = {"host": url.hostname, "port": url.port, "dbname": url.path.lstrip("/")}
    provider = {
        "type": "feature",
        "name": "PostgreSQL",
        "data": connection | {"user": url.username, "password": url.password},
        "options": {"sslmode": "disable"},
        "table": "parcels",
        "id_field": "parcel_id",
        "geom_field": "geometry",
        "crs": ["http://www.opengis.net/def/crs/OGC/1.3/CRS84", extents.STORED],
        "storage_crs": extents.STORED,
    }
    about = {"title": "Parcels", "description": "Parcels", "keywords": []}
    extent = {"spatial": {"bbox": [-180, -90, 180, 90]}}
    limits = {"default_items": 100, "max_items": 10_000}
    return {
        "server": {"url": host, "languages": ["en-US"], "encoding": "utf-8", "limits": limits},
        "logging": {"level": "ERROR"},
        "metadata": {"identification": about},
        "resources": {
            "parcels": about | {"type": "collection", "extents": extent, "providers": [provider]}
        },
    }


def run(workload: Workload, scratch: Path) -> Figures:
    with postgres.database() as url, socket.create_server(("127.0.0.1", 0)) as listener:
        _fill(url, workload)
        host = f"http://127.0.0.1:{listener.getsockname()[1]}"
        configuration, document = scratch / "pygeoapi.json", scratch / "openapi.json"
        configuration.write_text(json.dumps(_configuration(url, host)))
        document.write_text("{}")
        names = {"PYGEOAPI_CONFIG": str(configuration), "PYGEOAPI_OPENAPI": str(document)}
        workers = len(os.sched_getaffinity(0)) + 1
        command = [f"{PYGEOAPI}/bin/gunicorn", "pygeoapi.flask_app:APP", "--no-control-socket"]
        command += [f"--workers={workers}", f"--bind=fd://{listener.fileno()}"]
        with subprocess.Popen(
            command, env=os.environ | names, pass_fds=[listener.fileno()]
        ) as server:
            listener.close()
            try:
                figures = list(extents.seconds_each(workload, scratch, host, "", {}))
            finally:
                server.terminate()
    yield from figures
