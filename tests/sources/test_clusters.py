"""Scoring on a real Dask cluster of processes, and on real Spark."""

import os
import re
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import cloudpickle
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client

import runscore as rs
from runscore.expressions import e, mean, term

ROWS = 4000
rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "y_true": rng.normal(10, 3, ROWS),
        "y_pred": rng.normal(10, 3, ROWS),
        "model.b": rng.normal(10, 3, ROWS),
        "store": rng.choice(["007", "b", "c"], ROWS),
        "t": pd.date_range("2026-01-01", periods=ROWS, freq="2min", tz="UTC"),
        "n": np.arange(ROWS),
    }
)


def local_class():
    class Cubic(rs.Metric):
        def formula(self):
            return mean(abs(e) ** 3)

    return Cubic


# As if defined in a notebook, so that workers cannot import it.
Cubic = type("Cubic", (rs.Metric,), {"__module__": "__main__", "formula": local_class().formula})
Cauchy = type(
    "Cauchy",
    (rs.Metric,),
    {
        "__module__": "__main__",
        "formula": lambda _: mean(term(lambda y, p: np.log1p((y - p) ** 2))),
    },
)
SUITE = rs.Suite(rs.Suite(), rs.ErrorQuantile(0.9), Cubic())
JOBS = {
    "groups in time": (rs.GroupBy(rs.Timeline(SUITE, "day"), "store"), {"key": "store", "t": "t"}),
    "comparison": (rs.Compare(rs.MAE()), {"y_pred": ["y_pred", "model.b"], "block": "t"}),
    "in Python": (rs.GroupBy(Cauchy()), {"key": "store"}),
    "decay": (rs.Decayed(rs.MAE(), timedelta(hours=9)), {"t": "t", "w": "n"}),
}


def assert_same(found, expected):
    assert found.count == expected.count
    found, expected = (each.to_frame() for each in (found, expected))
    order = [name for name in ("store", "time", "count") if name in found]
    found, expected = (frame.sort_values(order, ignore_index=True) for frame in (found, expected))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-10)


@pytest.fixture(scope="module")
def client():
    with Client(
        n_workers=2, threads_per_worker=1, processes=True, dashboard_address=None
    ) as client:
        yield client


@pytest.fixture(scope="module")
def spark():
    if not shutil.which("java"):
        pytest.skip("Spark needs Java, and there is none")
    from pyspark.sql import SparkSession

    settings = {"spark.ui.enabled": "false", "spark.sql.session.timeZone": "Asia/Tokyo"}
    settings |= {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
    settings |= {"spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
    settings |= {"spark.sql.execution.arrow.maxRecordsPerBatch": "300"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        # Two cores, and two attempts at each task.
        with SparkSession.builder.master("local[2,2]").config(map=settings).getOrCreate() as spark:
            yield spark


@pytest.fixture(params=["dask", "spark"])
def spread(request):
    """Makes a distributed frame of a pandas one, with some empty partitions."""
    if request.param == "dask":
        request.getfixturevalue("client")
        return lambda frame: dd.from_pandas(frame, npartitions=20).query("n >= 1000")
    spark = request.getfixturevalue("spark")
    return lambda frame: spark.createDataFrame(frame).where("n >= 1000").repartition(4, "store")


@pytest.mark.parametrize(("template", "columns"), JOBS.values(), ids=JOBS)
def test_gives_the_result_of_one_machine(spread, template, columns):
    expected = rs.score(FRAME[1000:], template, **columns)
    assert_same(rs.score(spread(FRAME), template, **columns), expected)
    assert template.count == 0


def test_a_local_class_survives_cloudpickle():
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer)(2, 0))"
    sent = cloudpickle.dumps(local_class()())
    assert float(subprocess.check_output([sys.executable, "-c", code], input=sent)) == 8


def test_no_rows(spread):
    assert rs.score(spread(FRAME[:40])).count == 0


def test_invalid_rows(spread):
    frame = spread(FRAME.assign(y_pred=FRAME.y_pred.where(FRAME.n % 1000 != 7)))
    with pytest.raises(
        ValueError, match=r"(partition \d+, row \d+|a row of .*): column 'y_pred' is"
    ):
        rs.score(frame)
    assert rs.score(frame, rs.MAE(on_invalid="skip")).skipped == 3


def test_every_row_skipped(spread):
    frame = FRAME.assign(y_pred=np.inf, y_true=FRAME.y_true.where(FRAME.n > 1100, np.inf))
    with pytest.raises(ValueError, match=r"3,000 skipped.* column 'y_pred' is inf"):
        rs.score(spread(frame), rs.MAE(on_invalid="skip"))
    frame.loc[2000, "y_pred"] = 1
    assert rs.score(spread(frame), rs.MAE(on_invalid="skip")).count == 1


def test_key_columns_name_the_groups(spread):
    scored = rs.score(spread(FRAME), rs.GroupBy(rs.MAE()), key=["store", "n"])
    expected = rs.score(FRAME[1000:], rs.GroupBy(rs.MAE(), "store"), key="store")
    assert_same(scored.rollup("store"), expected)


def test_dasks_index_is_a_column():
    frame = dd.from_pandas(FRAME.set_index("store"), npartitions=3)
    assert_same(rs.score(frame, key="store"), rs.score(FRAME, key="store"))


def test_pandas_on_spark(spark):
    pandas_on_spark = pytest.importorskip("pyspark.pandas", exc_type=ImportError)
    frame = pandas_on_spark.from_pandas(FRAME[["y_true", "y_pred", "store"]]).set_index("store")
    assert_same(rs.score(frame, key="store"), rs.score(FRAME, key="store"))


def test_sparks_error_names_the_source(spark):
    frame = spark.sql("select raise_error('no such day')::double as y_true, 1 as y_pred")
    with pytest.raises(ValueError, match=r"the data frame cannot be read: .*no such day"):
        rs.score(frame)


def test_refusals_come_before_any_work(spread):
    frame = spread(FRAME)
    for ordered in rs.Rolling(rs.MAE(), 5), rs.Decayed(rs.MAE(), 5):
        with pytest.raises(ValueError, match="order of rows"):
            rs.score(frame, rs.GroupBy(ordered), key="store")
    with pytest.raises(ValueError, match="no column 'sold'"):
        rs.score(frame, y_true="sold")


def test_dask_survives_the_death_of_a_worker(client, tmp_path):
    marker = tmp_path / "died"

    def die_once(partition):
        if ROWS // 2 in partition.index and not marker.exists():
            marker.touch()
            os._exit(1)
        return partition

    frame = dd.from_pandas(FRAME, npartitions=40).map_partitions(die_once, meta=FRAME[:0])
    assert_same(rs.score(frame, key="store"), rs.score(FRAME, key="store"))
    assert marker.exists()


def test_spark_counts_a_retried_task_once(spark, tmp_path):
    marker = tmp_path / "failed"

    def fail_once(batches):
        for number, batch in enumerate(batches):
            if number == 4 and not marker.exists():
                marker.touch()
                raise RuntimeError("midway")
            yield batch

    frame = spark.createDataFrame(FRAME[["y_true", "y_pred"]]).coalesce(1)
    assert_same(rs.score(frame.mapInArrow(fail_once, frame.schema)), rs.score(FRAME))
    assert marker.exists()


def test_the_manuals_example_for_torch(tmp_path):
    pytest.importorskip("torch")
    page = (Path(__file__).parents[2] / "docs" / "map-reduce.md").read_text("utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    meeting = (tmp_path / "meeting").as_uri()
    start = f"""
import sys, torch, torch.distributed
rank = int(sys.argv[1])
torch.distributed.init_process_group("gloo", {meeting!r}, rank=rank, world_size=2)
model, loader = torch.neg, [(torch.ones(1 + 2 * rank), torch.ones(1 + 2 * rank) * rank)]
"""
    ranks = [
        subprocess.Popen([sys.executable, "-c", start + example, rank], stdout=subprocess.PIPE)
        for rank in "01"
    ]
    assert all(b"'mae': 1.75," in rank.communicate()[0] for rank in ranks)
