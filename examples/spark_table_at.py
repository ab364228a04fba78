"""A published table at a moment, as a Spark DataFrame.

`spark-submit spark_table_at.py PUBLICATION KEY_COLUMNS MOMENT OUT` writes it as Parquet.
"""

import sys

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql.functions import col, lit, row_number


def table_at(spark: SparkSession, publication: str, key: list[str], moment: str) -> DataFrame:
    """The newest state of each feature up to `moment`, unless that is its deletion."""
    states = spark.read.option("mergeSchema", "true").parquet(f"{publication}/*.parquet")
    newest_first = Window.partitionBy(*key).orderBy(col("GDB_FROM_DATE").desc())
    return (
        states.where(col("GDB_FROM_DATE") <= lit(moment).cast("timestamp"))
        .withColumn("GDB_RANK", row_number().over(newest_first))
        .where("GDB_RANK = 1 AND GDB_IS_DELETE = 0")
        .drop("GDB_RANK", "GDB_FROM_DATE", "GDB_IS_DELETE", "GDB_BRANCH_ID", "bbox")
    )


if __name__ == "__main__":
    publication, key, moment, out = sys.argv[1:]
    session = SparkSession.builder.getOrCreate()
    table_at(session, publication, key.split(","), moment).write.parquet(out)
