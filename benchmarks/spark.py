"""Spark in local mode, against its own SQL. The gain there is the state, and not the time."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet

import runscore as rs
from benchmarks.files import SQL_FIVE, make_table
from benchmarks.harness import note, race

LABEL = "Spark, 10M rows from Parquet, default suite"


def run():
    if not shutil.which("java"):
        note(LABEL, "not run: there is no Java")
        return
    from pyspark.sql import SparkSession

    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    settings = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    settings |= {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
    builder = SparkSession.builder.master("local[*]").config(map=settings)
    with tempfile.TemporaryDirectory() as folder, builder.getOrCreate() as spark:
        path = Path(folder, "rows.parquet")
        pyarrow.parquet.write_table(make_table(), path)
        frame = spark.read.parquet(str(path))
        query = f"select {SQL_FIVE} from (select *, y_true - y_pred as e from {{frame}})"
        race(
            LABEL,
            lambda: rs.score(frame).result(),
            {"Spark SQL": lambda: spark.sql(query, frame=frame).collect()},
            seconds=12,
        )
