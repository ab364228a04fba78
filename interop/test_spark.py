"""Spark over a publication gives what `export --at` gives."""

import random
import runpy
import shutil
from pathlib import Path

import pytest
from pyspark.sql import SparkSession

from harness import missing
from publications import Place
from readers import Layer, read

EXAMPLE = Path(__file__).parent.parent / "examples/spark_table_at.py"
MOMENTS = [f"2020-0{month}-01T12:00:00Z" for month in (1, 2, 3)]


@pytest.fixture
def spark(tmp_path, monkeypatch):
    if not shutil.which("java"):
        missing("Java")
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv("SPARK_LOCAL_HOSTNAME", "localhost")
    settings = {
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(tmp_path / "warehouse"),
    }
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    yield session
    session.stop()


def test_the_example_and_the_published_sql_agree_with_export(strata, spark, tmp_path):
    place, rng, path = Place(tmp_path / "public"), random.Random(1), tmp_path / "lots.csv"
    for moment in MOMENTS:
        lots = rng.sample(range(60), 45)
        rows = (f"L{n},{rng.randrange(2)},POINT ({rng.randrange(2) * 50 + n} {n})" for n in lots)
        path.write_text("lot,value,geometry\n" + "\n".join(rows))
        strata("import", path, "--key", "lot", "--crs", "EPSG:26910", "--moment", moment)
        place.publish(strata, "lots")
    # Until the grace period is over, this leaves every row in two files.
    place.publish(strata, "lots", "--roll-up")
    assert len(place.names()) == 4

    def assert_exported(frame, *options):
        found = Layer(frame.columns, frame.toArrow().to_pylist(), None)
        assert found.rows
        assert found.bag() == read(strata.export("lots", "parquet", *options)).bag(frame.columns)

    table_at, queries = runpy.run_path(str(EXAMPLE))["table_at"], place.queries("Spark SQL")
    for statement in queries["settings"].split(";\n"):
        spark.sql(statement)
    spark.sql("SET VARIABLE x1 = 40.5")
    for moment in MOMENTS[1:]:
        at = "--at", f"default@{moment}"
        assert_exported(table_at(spark, place.url, ["lot"], moment), *at)
        spark.sql(f"SET VARIABLE moment = TIMESTAMP '{moment}'")
        assert_exported(spark.sql(queries["The whole table at this moment"]), *at)
        within = spark.sql(queries["This extent at this moment"])
        assert_exported(within, *at, "--bbox", "0,0,40.5,100")
