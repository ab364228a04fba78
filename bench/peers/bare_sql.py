"""What an Ed-Fi server on PostgreSQL cannot beat: its SQL alone, with no HTTP and no permissions.

Pages go by an indexed change version and not by offset, so the last costs what the first does.
"""

from pathlib import Path

import psycopg

import postgres
import rates
from data.workload import Workload
from peers.common import COLUMN_TYPES, COLUMNS, Figures
from peers.postgis import UPDATES, create_parcels

_UPSERT = f"ON CONFLICT (parcel_id) DO UPDATE SET {UPDATES}, change_version = DEFAULT"


def run(workload: Workload, scratch: Path) -> Figures:
    script = scratch / "script.sql"
    with postgres.database() as url:
        with psycopg.connect(url) as db:
            create_parcels(db, workload.parquet())
            create_parcels(db, workload.edits("big").path, "edits")
            db.execute("ALTER TABLE parcels ADD change_version bigserial")
            db.execute(f"INSERT INTO parcels ({COLUMNS}) TABLE edits ORDER BY 1 {_UPSERT}")
            db.execute("CREATE INDEX ON parcels (change_version)")
            span = "SELECT min(change_version), max(change_version) FROM parcels"
            first, last = db.execute(f"{span} JOIN edits USING (parcel_id)").fetchall()[0]
            changed = "SELECT change_version FROM parcels ORDER BY 1 DESC OFFSET %s LIMIT 1"
            latest = max(first, db.execute(changed, [rates.PAGE_ROWS - 1]).fetchall()[0][0])
            quoted = ", ".join(f"quote_nullable({name}::text)" for name in COLUMN_TYPES)
            row = db.execute(f"SELECT {quoted} FROM parcels ORDER BY parcel_id LIMIT 1").fetchall()
        postgres.settle(url)

        starts = {"first": first, "last": latest, "any": f"random({first}, {latest})"}
        for page, start in starts.items():
            script.write_text(f"""\\set start {start}
                SELECT json_agg(page) FROM (
                    SELECT * FROM parcels WHERE change_version BETWEEN :start AND {last}
                    ORDER BY change_version LIMIT {rates.PAGE_ROWS}) page""")
            yield f"edfi_{page}_page", rates.pgbench(workload, url, script, rates.READERS)

        values = dict(zip(COLUMN_TYPES, row[0], strict=True))
        values |= {"parcel_id": ":key", "assessed_value": ":value"}
        script.write_text(f"""\\set key random(1, {workload.rows})
            \\set value random(1, 1000000000)
            INSERT INTO parcels ({COLUMNS}) VALUES ({", ".join(values.values())}) {_UPSERT}""")
        yield "edfi_write", rates.pgbench(workload, url, script, rates.WRITERS)
