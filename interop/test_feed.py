"""The feed, read by pyarrow and compared with what the command line exports."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import pytest
import shapely

from server import serve


@pytest.fixture
def served(strata):
    """Four states of a table, of which the third adds a column."""
    chance = random.Random(6)
    for state in range(4):
        lines = ["id,height,WKT" + (",owner" if state >= 2 else "")]
        for key in sorted(chance.sample(range(1500), 1200)):
            cells = [2**60 + key, chance.randrange(3) + 0.5, f"POINT ({key} {chance.randrange(2)})"]
            lines.append(",".join(map(str, cells + ["city"] * (state >= 2))))
        path = strata.folder / "poles.csv"
        path.write_text("\n".join(lines))
        strata("import", path, "--key", "id", "--crs", "EPSG:28992")
    with serve(strata) as server:
        yield server, server.user("follower", "reader")


def read(served, query):
    server, user = served
    accept = {"Accept": "application/vnd.apache.arrow.stream"}
    events = pa.ipc.open_stream(server.get(f"/feed?{query}", user, accept).body).read_all()
    events.validate(full=True)
    return events


def test_replaying_the_arrow_feed_gives_every_export(strata, served):
    copy, commits, after, more = {}, [], "0", True
    while more:
        for event in read(served, f"table=poles&limit=1100&after={after}").to_pylist():
            after = event["position"]
            if event["type"] == "schema":
                names = [c["name"] for c in json.loads(event["details"])["definition"]["columns"]]
                copy = {key: {name: row.get(name) for name in names} for key, row in copy.items()}
            elif event["type"] == "change":
                assert copy.pop(event["key"], None) == event["old"]
                if event["new"]:
                    copy[event["key"]] = event["new"]
            elif event["type"] == "commit":
                file = strata.export("poles", "parquet", "--at", f"default@{event['state']}")
                rows = pq.read_table(file, columns=names).to_pylist()
                assert copy == {str(row["id"]): row for row in rows}
                commits.append(event["state"])
            else:
                more = json.loads(event["details"])["more"]
    assert commits == [1, 2, 3, 4]


def test_geometry_is_geoarrow_with_its_crs(served):
    events = read(served, "table=poles&start=snapshot&limit=1")
    (field,) = [field for field in events.schema.field("new").type if field.metadata]
    assert field.metadata[b"ARROW:extension:name"] == b"geoarrow.wkb"
    crs = json.loads(field.metadata[b"ARROW:extension:metadata"])["crs"]
    assert pyproj.CRS.from_user_input(crs).to_epsg() == 28992
    row = events["new"][1].as_py()
    assert shapely.from_wkb(row[field.name]).x == row["id"] - 2**60


def test_arrow_for_all_tables_has_the_rows_of_ndjson(served):
    server, user = served
    lines = [json.loads(line) for line in server.get("/feed?after=3", user).body.splitlines()]
    events = read(served, "after=3").to_pylist()
    assert len(lines) > 1000
    assert [(event["position"], json.loads(event["new"] or "null")) for event in events] == [
        (line["position"], line.get("new")) for line in lines
    ]
