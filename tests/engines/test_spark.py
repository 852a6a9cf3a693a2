"""Spark's streams, fed by files and by a real Kafka broker, and Spark Connect."""

import json
import shutil
import signal
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from click.testing import CliRunner

import runscore as rs
from runscore.cli.main import main
from runscore.engines.spark import Spark
from tests.engines import drivers
from tests.engines.conftest import assert_same
from tests.monitoring import broker

START = 1_700_000_000
MINUTE = timedelta(minutes=1)


def rows_of(ids):
    ids = np.array(ids)
    columns = {"id": ids, "y_true": ids % 7 / 3, "y_pred": ids % 5 / 2, "t": START + ids * 1.0}
    return pa.table(columns | {"k": np.array(["a", "b"])[ids % 2]})


def drive(*arguments):
    command = [sys.executable, "-m", "tests.engines.drivers", *map(str, arguments)]
    root = Path(__file__).parents[2]
    return subprocess.run(command, cwd=root, capture_output=True, text=True, start_new_session=True)


class Folder:
    """A stream of Parquet files."""

    def __init__(self, spark, path, rows):
        self._path = path
        path.mkdir()
        self.add(rows)
        self.stream = spark.readStream.schema(spark.read.parquet(str(path)).schema).parquet(
            str(path)
        )

    def add(self, rows):
        pyarrow.parquet.write_table(rows, draft := self._path / "_draft")
        draft.rename(self._path / f"{time.time_ns()}.parquet")


def catch_up(query):
    try:
        query.processAllAvailable()
    finally:
        query.stop()


def test_a_cached_frame_stays_cached(spark):
    frame = spark.createDataFrame(rows_of(range(9))).select("y_true", "y_pred").cache()
    rs.score(frame)
    assert frame.storageLevel.useMemory
    assert not spark.catalog.listTables()


def test_rows_that_outgrow_the_partitions_that_were_counted_get_no_number(spark):
    engine = Spark(frame := spark.range(4, numPartitions=2))
    number = engine.row_number(engine.open(frame, ["id"], "c").sql)
    for parts, wanted in (2, [0, 1, 2, 3]), (1, [0, 1, None, None]), (4, [0, 2, None, None]):
        found = spark.range(4, numPartitions=parts).selectExpr(number).collect()
        assert [row[0] for row in found] == wanted


def test_a_stream_goes_on_from_a_backfill_and_after_a_restart(spark, tmp_path):
    state, rows = tmp_path / "the state.json", Folder(spark, tmp_path / "rows", rows_of([3, 4]))
    rs.save(rs.score(rows_of([1, 2]), key="k"), state)
    catch_up(rs.score(rows.stream, key="k", state=state))
    earlier = rs.load(state)
    rows.add(rows_of([5, 6]))
    catch_up(rs.score(rows.stream, key="k", state=state))
    assert_same(rs.load(state), rs.score(rows_of(range(1, 7)), key="k"))
    with pytest.raises(ValueError, match="count twice"):
        earlier.merge(rs.load(state))
    assert CliRunner().invoke(main, ["show", str(state), "--require", "mae<0"]).exit_code == 3

    with pytest.raises(ValueError, match="cannot go on from"):
        rs.score(rows.stream, rs.MAE(), state=state)
    state.unlink()
    rows.add(rows_of([7]))
    with pytest.raises(Exception, match="needs micro-batch 0 next, but Spark has 2"):
        catch_up(rs.score(rows.stream, key="k", state=state))
    rs.save(earlier, state)
    shutil.rmtree(f"{state}.checkpoint")
    with pytest.raises(ValueError, match="its checkpoint is gone"):
        rs.score(rows.stream, key="k", state=state)


def test_an_invalid_row_stops_a_stream_until_it_may_be_skipped(spark, tmp_path):
    bad = pa.table({"y_true": [1.0], "y_pred": [np.nan]})
    rows = Folder(spark, tmp_path / "rows", bad)
    files = {"state": tmp_path / "state.json", "checkpoint": tmp_path / "elsewhere"}
    with pytest.raises(Exception, match="a row of the stream: column 'y_pred' is nan"):
        catch_up(rs.score(rows.stream, rs.GroupBy(rs.MAE()), key="y_true", **files))
    catch_up(rs.score(rows.stream, rs.GroupBy(rs.MAE(on_invalid="skip")), key="y_true", **files))
    assert rs.load(files["state"]).skipped == 1


def test_both_streams_need_times(spark, tmp_path):
    predictions = Folder(spark, tmp_path / "p", rows_of([1, 2]).select(["id", "y_pred", "t"]))
    labels = Folder(spark, tmp_path / "l", rows_of([2, 2]).select(["id", "y_true", "t"]))
    joining = {"labels": labels.stream, "on": "id", "max_wait": 60 * MINUTE, "t": "t"}
    with pytest.raises(TypeError, match="needs t="):
        rs.score(predictions.stream, state=tmp_path / "state.json", **joining | {"t": None})
    with pytest.raises(ValueError, match="stream of labels has no column 't'"):
        rs.score(
            predictions.stream,
            state=tmp_path / "state.json",
            **joining | {"labels": labels.stream.drop("t")},
        )


def test_rows_that_come_too_late_to_join_are_counted(spark, tmp_path):
    predictions = Folder(spark, tmp_path / "p", rows_of([1000]).drop_columns("y_true"))
    labels = Folder(spark, tmp_path / "l", rows_of([1000]).drop_columns("y_pred"))
    joining = {"labels": labels.stream, "on": "id", "max_wait": MINUTE, "t": "t"}
    query = rs.score(predictions.stream, state=tmp_path / "state.json", **joining)
    query.processAllAvailable()
    predictions.add(rows_of([1, 2, 2, 990]).drop_columns("y_true"))
    labels.add(rows_of([1, 3, 990]).drop_columns("y_pred"))
    catch_up(query)
    found = rs.load(tmp_path / "state.json")
    assert (found.count, found.skipped, found.unpredicted) == (2, 3, 2)


def test_a_streams_arguments_are_checked(spark, tmp_path):
    stream, state = Folder(spark, tmp_path / "rows", rows_of([1])).stream, tmp_path / "state.json"
    for source, arguments, said in [
        (stream, {}, "state= go together"),
        (rows_of([1]), {"state": state}, "state= go together"),
        (rows_of([1]), {"max_wait": MINUTE}, "are for a stream"),
        (stream, {"state": "s3://bucket/state"}, "not a URL"),
        (stream, {"state": state, "labels": stream, "on": "id"}, "goes with max_wait"),
        (stream, {"state": state, "y_true": "sold"}, "has no column 'sold'"),
        (stream, {"state": state, "metric": rs.Rolling(rs.MAE(), 3)}, "order of rows"),
    ]:
        with pytest.raises((TypeError, ValueError), match=said):
            rs.score(source, **arguments)
    assert not state.exists()


def test_kafka_with_late_labels_and_a_driver_that_is_killed(ibis, tmp_path):
    if not broker.is_available():
        pytest.skip("needs Java and Maven, for Kafka")
    rows, state = rows_of(range(1000)), tmp_path / "state.json"
    events = []
    for row in rows.to_pylist():
        label = {"id": row["id"], "y_true": row.pop("y_true"), "t": row["t"] + 30}
        events += [("p", row)] * (row["id"] != 7) + [("l", label)] * {8: 0, 9: 2}.get(row["id"], 1)
        if row["id"] == 10:  # rows that must not move the clock
            events += [("p", {"id": -1, "t": 4e9}), ("l", {"id": -2, "t": 4e9}), ("p", {"id": -3})]
    with broker.Broker(tmp_path) as kafka:
        kafka.create("p", "l", partitions=2)
        kafka.send((topic, event["id"] % 2, json.dumps(event)) for topic, event in events)
        arguments = "from_kafka", kafka.address, kafka_connector(tmp_path / "connector"), state
        killed = drive(*arguments, 3)
        assert killed.returncode == -signal.SIGKILL, killed.stderr
        assert 400 < rs.load(state).count < 900
        finished = drive(*arguments, 0)
        assert not finished.returncode, finished.stderr
    found, paired = rs.load(state), rows_of([id for id in range(1000) if id not in (7, 8)])
    assert (found.skipped, found.unpredicted) == (3, 2)
    expected = rs.score(paired, drivers.SUITE, key="k", t="t")
    assert_same(found, expected, counts=False)


def kafka_connector(folder):
    """The jars that Spark needs to read Kafka."""
    import pyspark

    folder.mkdir()
    wanted = f"""<groupId>org.apache.spark</groupId>
    <artifactId>spark-sql-kafka-0-10_2.13</artifactId><version>{pyspark.__version__}</version>"""
    jars = broker.fetch_jars(folder, wanted).split(":")
    return ",".join(jar for jar in jars if "kafka" in jar or "commons-pool2" in jar)


def test_spark_connect(ibis, tmp_path):
    if not shutil.which("java"):
        pytest.skip("Spark needs Java, and there is none")
    (tmp_path / "rows").mkdir()
    pyarrow.parquet.write_table(rows := rows_of(range(999)), tmp_path / "rows" / "0.parquet")
    done = drive("through_connect", tmp_path, broker.free_port())
    assert not done.returncode, done.stderr
    assert "passes through Python" not in done.stderr
    for name in "batch.json", "stream.json":
        assert_same(rs.load(tmp_path / name), rs.score(rows, drivers.SUITE, key="k", t="t"))
