"""Rows between the Python package and pyarrow, GeoPandas, Polars and DuckDB."""

import datetime as dt
import gc
import json
import uuid
from decimal import Decimal

import duckdb
import geopandas
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pyproj
import pytest
import shapely
from geopandas.testing import assert_geodataframe_equal

from frames import geostrata, heights, poles
from harness import counts

MOMENT = dt.datetime(2024, 5, 31, 12, 30, 1, 250)
TYPES = {
    "flag": (True, pa.bool_()),
    "small": (-3, pa.int16()),
    "medium": (70_000, pa.int32()),
    "large": (2**62 + 1, pa.int64()),
    "single": (1.5, pa.float32()),
    "double": (0.1, pa.float64()),
    "money": (Decimal("12345678901234567890.12"), pa.decimal128(25, 2)),
    "text": ("Zoë\0'; --", pa.string()),
    "bytes": (b"\0\xff", pa.binary()),
    "day": (MOMENT.date(), pa.date32()),
    "time": (MOMENT.time(), pa.time64("us")),
    "local": (MOMENT, pa.timestamp("us")),
    "instant": (MOMENT.replace(tzinfo=dt.UTC), pa.timestamp("us", "UTC")),
}


def every_type():
    columns = {name: pa.array([value, None], ty) for name, (value, ty) in TYPES.items()}
    return pa.table({"id": [1, 2], **columns, "nothing": pa.nulls(2)})


def test_every_type_comes_back_as_it_went_in(db):
    db.import_(every_type(), "all", key="id")
    rows = db.read("all")
    assert rows.to_arrow().equals(every_type())
    assert rows.to_list() == every_type().to_pylist()
    rows.to_arrow().validate(full=True)


@pytest.mark.parametrize("through", ["to_arrow", "to_pandas", "to_polars"])
def test_a_frame_that_is_written_back_changes_nothing(db, through):
    db.import_(every_type(), "all", key="id")
    assert db.import_(getattr(db.read("all"), through)(), "all").state is None
    assert db.import_(getattr(db.read("poles"), through)(), "poles").state is None


def test_python_values_are_cells_and_parameters(db):
    db.import_(every_type(), "all", key="id")
    values = {name: value for name, (value, _) in TYPES.items()}
    with db.edit() as tx:
        assert tx.insert("all", {"id": np.int64(3), **values}) == 3
        tx.update("all", 1, {"flag": np.False_, "small": pd.NA, "local": pd.NaT})
    assert db.get("all", 3) == {"id": 3, **values, "nothing": None}
    assert [db.get("all", 1)[name] for name in ("flag", "small", "local")] == [False, None, None]
    for name, value in values.items():
        query = f'SELECT max(id) AS id FROM "all" WHERE "{name}" = $1'
        assert db.sql(query, [value]).first().id == 3, name
    with pytest.raises(TypeError, match="type object"):
        db.sql("SELECT $1", [object()])


def test_other_layouts_are_read_as_their_values(db):
    name = uuid.UUID(int=7)
    data = pa.table(
        {
            "id": pa.array([0, 1], pa.uint8()),
            "coded": pa.array(["x", "a"]).dictionary_encode(),
            "view": pa.array(["x", "longer than twelve bytes"], pa.string_view()),
            "wide": pa.array(["x", "b"], pa.large_string()),
            "huge": pa.array([0, 2**64 - 1], pa.uint64()),
            "zoned": pa.array([0, 3600], pa.timestamp("s", "Europe/Amsterdam")),
            "nested": [None, {"a": [1, 2]}],
            "uuid": pa.array([None, name.bytes], pa.uuid()),
        }
    )
    db.import_(data.slice(1), "layouts", key="id")
    assert db.read("layouts").to_list() == [
        {
            "id": 1,
            "coded": "a",
            "view": "longer than twelve bytes",
            "wide": "b",
            "huge": 2**64 - 1,
            "zoned": dt.datetime(1970, 1, 1, 1, tzinfo=dt.UTC),
            "nested": '{"a":[1,2]}',
            "uuid": str(name),
        }
    ]
    db.import_(db.read("layouts").to_arrow(), "copy", key="id")
    assert db.table("copy").columns == db.table("layouts").columns


def test_nanoseconds_are_lost_only_when_that_is_accepted(db):
    ticks = np.arange(5001) * 1000
    ticks[-1] += 1
    data = pa.table({"id": range(5001), "seen": pa.array(ticks, pa.timestamp("ns"))})
    with pytest.raises(geostrata.RefusedError) as refused:
        db.import_(data, "times", key="id")
    assert (refused.value.row, refused.value.column) == (5001, "seen")
    assert "accept_loss=True" in refused.value.hint
    assert db.import_(data, "times", key="id", accept_loss=True).inserted == 5001


@pytest.mark.parametrize("encoding", ["WKB", "geoarrow"])
@pytest.mark.parametrize("crs", ["EPSG:28992", "EPSG:4326", "+proj=utm +zone=9 +ellps=GRS80", None])
def test_shapes_and_their_crs_come_back(db, encoding, crs):
    shapes = shapely.from_wkt(["POLYGON Z ((0 0 1, 1 0 2, 1 1 3, 0 0 1))", None])
    frame = geopandas.GeoDataFrame({"id": [1, 2]}, geometry=shapes, crs=crs)
    db.import_(frame.to_arrow(geometry_encoding=encoding), "shapes", key="id")
    assert_geodataframe_equal(geopandas.GeoDataFrame.from_arrow(db.read("shapes")), frame)
    assert db.import_(db.read("shapes").to_geopandas(), "shapes").state is None


def test_the_crs_is_projjson(db):
    field = pa.schema(db.read("poles")).field("geometry")
    assert field.metadata[b"ARROW:extension:name"] == b"geoarrow.wkb"
    about = json.loads(field.metadata[b"ARROW:extension:metadata"])
    assert pyproj.CRS.from_json_dict(about["crs"]).equals("EPSG:28992")


def test_shapes_in_another_crs_are_refused_or_reprojected(db):
    moved = poles().to_crs(4326)
    with pytest.raises(geostrata.InvalidError, match="EPSG:28992"), db.edit() as tx:
        tx.write("poles", moved)
    read = db.read("poles", crs=pyproj.CRS(4326)).to_geopandas()
    assert read.crs.to_epsg() == 4326
    assert read.geom_equals_exact(moved, 1e-5).all()
    with pytest.warns(geostrata.Notice, match="reprojected"):
        db.import_(moved, "back", key="tag", crs=28992)
    assert db.read("back").to_geopandas().distance(poles()).max() < 1


def test_only_a_named_index_is_data(db):
    db.import_(poles().set_index("tag"), "named", key="tag")
    db.import_(poles().iloc[[2, 0]], "unnamed", key="tag")
    for table in "named", "unnamed":
        assert [it.name for it in db.table(table).columns] == list(poles().columns)


def test_the_active_geometry_is_the_tables(db):
    frame = poles().assign(lamp=poles().to_crs(4326).geometry).set_geometry("lamp")
    db.import_(frame, "lamps", key="tag")
    assert db.table("lamps").crs == "EPSG:4326"
    assert_geodataframe_equal(db.read("lamps").to_geopandas(), frame, check_like=True)


def test_duckdb_reads_and_gives_shapes(db):
    with duckdb.connect() as duck:
        duck.register("poles", db.read("poles"))
        query = "SELECT ST_AsText(a.geometry) FROM poles a JOIN poles b USING (tag) ORDER BY tag"
        assert duck.sql(query).fetchone() == ("POINT (155000 463000)",)
        db.import_(duck.sql("FROM poles WHERE height > 10"), "tall", key="tag")
    assert (db.table("tall").rows, db.table("tall").crs) == (1, "EPSG:28992")


def test_many_rows_agree_with_an_export(db, tmp_path):
    ids = np.random.default_rng(1).permutation(150_000)
    db.import_(pl.DataFrame({"id": ids, "name": ids.astype(str)}), "many", key="id")
    db.export("many", tmp_path / "many.parquet")
    rows = db.read("many")
    assert pa.table(rows).equals(pq.read_table(tmp_path / "many.parquet"))
    assert pl.DataFrame(rows)["id"].to_list() == list(range(150_000))
    assert [row.id for row in rows] == list(range(150_000))
    assert len(rows) == 150_000
    abandoned = pa.RecordBatchReader.from_stream(rows)
    first = abandoned.read_next_batch()
    del abandoned, rows
    gc.collect()
    assert first["name"][1].as_py() == "1"


def test_buffers_are_shared(db):
    rows = db.sql("SELECT height FROM poles")
    once, again = (pa.table(rows)["height"].chunk(0).buffers()[1] for _ in range(2))
    assert once.address == again.address


def test_rows_stay_as_they_were_read(db):
    rows = db.read("poles")
    db.execute("DELETE FROM poles")
    db.compress(prune_before=db.log()[0].moment)
    assert (len(rows.to_arrow()), rows.state, heights(db)) == (3, 1, {})
    assert list(db.read("poles").to_geopandas().columns) == list(poles().columns)


def test_reads_are_narrowed(db, tmp_path):
    assert list(heights(db, bbox=poles().iloc[1:].total_bounds, where="kind IS NULL")) == ["P2"]
    assert list(heights(db, keys=["P3", "P9", "P1"], where="tag <> 'P1'")) == ["P3"]
    assert heights(db, keys=[]) == {}
    assert db.read("poles", columns="height").first() == {"height": 9}
    assert db.get("poles", "P9") is None
    db.sql("SELECT tag, geometry FROM poles WHERE height > 10").export(tmp_path / "tall.gpkg")
    tall = pyogrio.read_dataframe(tmp_path / "tall.gpkg")
    assert (list(tall.tag), tall.crs.to_epsg()) == (["P3"], 28992)


def test_sql_reads_frames(db):
    survey = pd.DataFrame({"tag": ["P1", "P9"], "measured": [9.5, 7.0]})
    text = "INSERT INTO poles (tag, height) SELECT * FROM survey WHERE tag = 'P9'"
    assert counts(db.execute(text, tables={"survey": survey})) == (1, 0, 0)
    text = "SELECT sum(measured - height) AS off FROM poles JOIN survey USING (tag)"
    assert db.sql(text, tables={"survey": survey}).first().off == 0.5


def test_bad_data_is_refused(db):
    def broken():
        yield pa.record_batch({"tag": ["P7"]})
        raise OSError("the source went away")

    stream = pa.RecordBatchReader.from_batches(pa.schema({"tag": pa.string()}), broken())
    marked = pa.field("shape", pa.binary(), metadata={"ARROW:extension:name": "geoarrow.wkb"})
    for data, message in [
        (stream, "the source went away"),
        (pa.table([[1], [2]], names=["a", "A"]), "two columns"),
        (pa.table({}), "no columns"),
        (pa.chunked_array([[1]]), "cannot be read"),
        (pa.table([[b"\1\1"]], schema=pa.schema([marked])), "column shape"),
        (pa.table({"a": pa.array([b"\xff"]).view(pa.string())}), "not UTF-8"),
    ]:
        with pytest.raises(geostrata.InvalidError, match=message):
            db.import_(data, "bad")
    with pytest.raises(TypeError, match="not list"):
        db.import_([{"a": 1}], "bad")
    assert len(db.log()) == 1


def test_uuids_are_arrows_own_and_come_back_as_such(db, tmp_path):
    ids = pa.table({"id": pa.array([bytes(range(16)), None], pa.uuid())})
    db.import_(ids, "ids")
    rows = db.sql("SELECT id FROM ids ORDER BY id")
    assert rows.to_arrow()["id"] == ids["id"]
    assert rows.first()["id"] == "00010203-0405-0607-0809-0a0b0c0d0e0f"
    assert sorted(db.export_all(tmp_path / "all.gpkg").tables) == ["ids", "poles"]
