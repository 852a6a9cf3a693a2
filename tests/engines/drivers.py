"""Spark programs that the tests run as processes of their own."""

import os
import signal
import sys
from datetime import timedelta

import runscore as rs
from runscore.sources import streaming
from tests.engines.servers import small_spark_builder

SUITE = rs.GroupBy(rs.Timeline(rs.Suite(rs.Suite(), rs.MaxError()), timedelta(minutes=5)))
FIELDS = {
    "p": "id long, y_pred double, k string, t double",
    "l": "id long, y_true double, t double",
}


def from_kafka(address, jars, state, fatal_save):
    """Scores what two topics hold. It is killed just after a save, before Spark knows of that."""
    spark = small_spark_builder(**{"spark.jars": jars, "spark.sql.shuffle.partitions": "1"})
    spark = spark.master("local[2]").getOrCreate()
    save, saves = streaming.write_atomically, []

    def save_and_die(*arguments):
        saves.append(save(*arguments))
        if len(saves) == int(fatal_save):
            os.killpg(0, signal.SIGKILL)

    def topic(name):
        options = {"kafka.bootstrap.servers": address, "subscribe": name}
        options |= {"startingOffsets": "earliest", "maxOffsetsPerTrigger": "400"}
        events = spark.readStream.format("kafka").options(**options).load()
        return events.selectExpr(f"from_json(string(value), '{FIELDS[name]}') as e").select("e.*")

    streaming.write_atomically = save_and_die
    joining = {"labels": topic("l"), "on": "id", "max_wait": timedelta(minutes=1)}
    query = rs.score(topic("p"), SUITE, key="k", t="t", state=state, **joining)
    query.processAllAvailable()
    query.stop()


def through_connect(folder, port):
    """Saves the states of a batch and of a stream of the same file."""
    from pyspark.sql.connect.session import SparkSession as ConnectSession

    builder = small_spark_builder(**{"spark.connect.grpc.binding.port": port})
    builder.config("spark.connect.grpc.binding.address", "127.0.0.1")
    builder.config("spark.plugins", "org.apache.spark.sql.connect.SparkConnectPlugin")
    server = builder.master("local[2]").getOrCreate()
    os.environ["SPARK_CONNECT_MODE_ENABLED"] = "1"  # as in a client that has no server of its own
    with server, ConnectSession.builder.remote(f"sc://127.0.0.1:{port}").getOrCreate() as spark:
        rows = spark.read.parquet(f"{folder}/rows")
        rs.save(rs.score(rows, SUITE, key="k", t="t", labels=rows, on="id"), f"{folder}/batch.json")
        stream = spark.readStream.schema(rows.schema).parquet(f"{folder}/rows")
        query = rs.score(stream, SUITE, key="k", t="t", state=f"{folder}/stream.json")
        query.processAllAvailable()
        query.stop()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
