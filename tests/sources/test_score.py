"""Every kind of source gives what `update` gives for the same rows."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import mean_absolute_error, r2_score

import runscore as rs

ROWS = 3000
rng = np.random.default_rng(0)
DATA = {
    "y_true": rng.normal(10, 3, ROWS),
    "y_pred": rng.normal(10, 3, ROWS),
    "other": rng.normal(10, 3, ROWS),
    "w": rng.integers(0, 4, ROWS),
    "store": rng.choice(["007", "b c", "d/é"], ROWS),
    "t": np.datetime64("2026-01-01", "us") + np.arange(ROWS) * np.timedelta64(2, "m"),
}
TABLE = pa.table(DATA)


def written(path, write):
    write(path)
    return path


def in_parts(folder):
    paths = [folder / f"part-{i}.parquet" for i in range(3)]
    for i, path in enumerate(paths):
        pq.write_table(TABLE.slice(1000 * i, 1000), path, row_group_size=300)
    return paths


def hive(folder, format="parquet"):
    ds.write_dataset(
        TABLE, folder, format=format, partitioning=["store"], partitioning_flavor="hive"
    )
    (folder / "_SUCCESS").touch()
    (folder / ".part.crc").write_bytes(b"crc")
    (folder / "empty.csv").touch()
    return folder


SOURCES = {
    "CSV": lambda at: written(at / "a.csv", pl.from_arrow(TABLE).write_csv),
    "quoted CSV": lambda at: written(at / "a", lambda path: pyarrow.csv.write_csv(TABLE, path)),
    "gzipped TSV": lambda at: written(
        at / "a.tsv.gz", lambda p: TABLE.to_pandas().to_csv(p, sep="\t")
    ),
    "JSON Lines": lambda at: str(written(at / "a[1].jsonl", pl.from_arrow(TABLE).write_ndjson)),
    "Parquet": lambda at: written(at / "a.parquet", pl.from_arrow(TABLE).write_parquet),
    "a list": in_parts,
    "an iterator": lambda at: iter(in_parts(at)),
    "a glob": lambda at: in_parts(at) and f"{at}/**/part-*.parquet",
    "Hive Parquet": hive,
    "Hive CSV": lambda at: hive(at, "csv"),
    "pandas": lambda _: TABLE.to_pandas().set_axis(np.arange(ROWS)[::-1]),
    "pandas on Arrow": lambda _: TABLE.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas with text times": lambda _: TABLE.to_pandas().astype({"t": str, "store": "category"}),
    "Polars": lambda _: pl.from_arrow(TABLE),
    "Polars with text times": lambda _: pl.from_arrow(TABLE).cast({"t": pl.String}),
    "lazy Polars": lambda at: pl.scan_parquet(in_parts(at)),
    "Arrow": lambda _: pa.Table.from_batches(TABLE.to_batches(700)),
    "a record batch": lambda _: TABLE.to_batches()[0],
    "a dataset": lambda at: ds.dataset(in_parts(at)),
    "a filtered dataset": lambda _: ds.dataset(TABLE).filter(ds.field("w") > 0),
    "a scanner": lambda _: ds.dataset(TABLE).scanner(filter=ds.field("w") > 0),
    "a stream": lambda _: TABLE.to_reader(500),
    "DuckDB": lambda _: duckdb.from_arrow(TABLE).filter("w > 0"),
}


def assert_same(found, expected):
    found, expected = found.to_frame(), expected.to_frame()
    order = list(found.columns[: list(found.columns).index("count") + 1])
    found, expected = (frame.sort_values(order, ignore_index=True) for frame in (found, expected))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-12)


@pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)
def test_sources(make, tmp_path):
    template = rs.GroupBy(rs.Timeline(rs.Suite(), "day", "Asia/Tokyo"), "store")
    expected = template.fresh()
    expected.update(DATA["y_true"], DATA["y_pred"], w=DATA["w"], t=DATA["t"], key=DATA["store"])
    assert_same(rs.score(make(tmp_path), template, w="w", t="t", key="store"), expected)
    assert template.count == 0


def test_the_default_agrees_with_scikit_learn():
    result = rs.score(TABLE).result()
    assert result["mae"] == pytest.approx(mean_absolute_error(DATA["y_true"], DATA["y_pred"]))
    assert result["r2"] == pytest.approx(r2_score(DATA["y_true"], DATA["y_pred"]))


def test_the_default_follows_the_columns():
    expected = rs.GroupBy(rs.Compare(rs.Suite(), looks="one"), ["store", "w"])
    keys = DATA["store"], DATA["w"]
    expected.update(DATA["y_true"], DATA["y_pred"], DATA["other"], key=keys, block=DATA["t"])
    assert_same(
        rs.score(TABLE, y_pred=["y_pred", "other"], key=["store", "w"], block="t"), expected
    )
    assert isinstance(rs.score(TABLE, block="t"), rs.WithInterval)


def test_several_outputs():
    frame = pd.DataFrame({0: [1, 2], 1: [5, 5], "a": [1, 4], "b": [9, 9], "c": [0, np.nan]})
    per_output = rs.PerOutput(rs.MAE())
    assert list(rs.score(frame, per_output, y_true=[0, 1], y_pred=["a", "b"]).result()) == [1, 4]
    both = rs.score(frame, rs.Compare(per_output), y_true=[0, 1], y_pred=[["a", "b"], [1, 0]])
    assert list(both.result().b) == [3.5, 3.5]
    with pytest.raises(ValueError, match="row 1: column 'c' is nan"):
        rs.score(frame, per_output, y_true=[0, 1], y_pred=["a", "c"])


SALES = pd.DataFrame(
    {"store": ["a", "a", "b"], "h": [1, 2, 1], "y_true": [1, 5, 3], "y_pred": [0, 0, 0]}
)


@pytest.mark.parametrize("index", [None, "h", ["h", "store"], ["y_true", "store"]], ids=str)
def test_key_columns_and_index_levels_name_the_groups(index):
    frame = SALES.set_index(index) if index else SALES
    scored = rs.score(frame, rs.GroupBy(rs.MAE(on_invalid="skip")), key=["store", "h"])
    assert scored.rollup("h").result() == {1: 2, 2: 5}
    assert scored.merge(rs.GroupBy(rs.MAE(on_invalid="skip"), ["store", "h"])).count == 3


def test_a_column_hides_an_index_level_of_its_name():
    frame = SALES.set_axis(pd.Index([7, 8, 9], name="store"))
    assert rs.score(frame, rs.GroupBy(rs.MAE()), key="store").result() == {"a": 3, "b": 3}


def test_key_columns_go_to_the_names_that_they_have():
    scored = rs.score(SALES, rs.GroupBy(rs.MAE(), ["store", "h"]), key=["h", "store"])
    assert scored.rollup("h").result() == {1: 2, 2: 5}


@pytest.mark.parametrize("key", ["store", ["store", "count"]], ids=["one", "a reserved name"])
def test_groups_that_take_no_names_merge_with_their_template(key):
    template = rs.GroupBy(rs.MAE())
    assert template.merge(rs.score(SALES.assign(count=1), template, key=key)).count == 3


def test_files_keep_their_order(tmp_path):
    last = rs.score(in_parts(tmp_path), rs.Rolling(rs.MAE(), 1500)).result()
    assert last == pytest.approx(np.abs(DATA["y_true"] - DATA["y_pred"])[1500:].mean())


def test_arrow_types(tmp_path):
    table = pa.table(
        {
            "y_true": [Decimal("0.1"), Decimal("1234567.891"), None],
            "y_pred": pa.array([0, 0, 0], pa.uint8()).dictionary_encode(),
            "w": [True, None, True],
            "a.b": [datetime(2026, 1, 1).date()] * 3,
        }
    )
    pq.write_table(table, tmp_path / "a")
    template = rs.Timeline(rs.MaxError(on_invalid="skip"), "day")
    for source in table, tmp_path / "a":
        scored = rs.score(source, template, w="w", t="a.b")
        assert (scored.result(), scored.skipped) == ({datetime(2026, 1, 1, tzinfo=UTC): 0.1}, 2)


def test_a_partition_can_be_the_time(tmp_path):
    for day in "2026-01-01", "__HIVE_DEFAULT_PARTITION__":
        (tmp_path / f"Day={day}").mkdir()
        pq.write_table(TABLE, tmp_path / f"Day={day}" / "000000_0")
    scored = rs.score(tmp_path, rs.Timeline(rs.MAE(on_invalid="skip"), "day"), t="day")
    assert (list(scored.result()), scored.skipped) == ([datetime(2026, 1, 1, tzinfo=UTC)], ROWS)


def test_a_key_is_one_group_in_every_format(tmp_path):
    pq.write_table(pa.table({"k": [7, 8], "y_true": [1, 1], "y_pred": [0, 0]}), tmp_path / "a")
    (tmp_path / "b").write_text("k,y_true,y_pred\n7,3,0\n007,5,0\n")
    assert rs.score(tmp_path, rs.GroupBy(rs.MAE()), key="k").result() == {"7": 2, 8: 1, "007": 5}


def test_a_bad_row_is_named_in_a_later_piece(tmp_path):
    values = np.ones(600_000)
    values[-1] = np.inf
    pq.write_table(pa.table({"y_true": values, "y_pred": values}), tmp_path / "a.parquet")
    for source in tmp_path, ds.dataset(tmp_path):
        with pytest.raises(ValueError, match=r"a\.parquet, row 599999: column 'y_true' is inf"):
            rs.score(source)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"y_true": "sold"}, ValueError, "no column 'sold': it has 'y_true', 'y_pred', 'other'"),
        ({"y_true": "store"}, TypeError, "column 'store' must hold real numbers"),
        ({"y_true": DATA["y_true"]}, TypeError, "names of columns"),
        ({"metric": rs.MAE}, TypeError, "must be an accumulator"),
        ({"metric": rs.score(TABLE)}, ValueError, "must be empty"),
        ({"metric": rs.MAE(), "key": "store"}, TypeError, "wrap it in GroupBy"),
        ({"metric": rs.Compare(rs.MAE())}, TypeError, "needs 2 predictions"),
        ({"metric": rs.TimeRolling(rs.MAE(), timedelta(1))}, TypeError, "needs t="),
        ({"w": ["w", "w"]}, TypeError, "w names one column"),
        ({"encoding": "hex"}, ValueError, "no text encoding"),
        ({"thousands": "."}, ValueError, "thousands must be"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        rs.score(TABLE, **arguments)


def one_row_in(folder):
    folder.mkdir(parents=True)
    (folder / "part.csv").write_text("y_true,y_pred\n1,2\n")
    return folder / "part.csv"


@pytest.mark.parametrize("pattern", ["", "**", "**/*.csv", "*/day=1"])
def test_a_glob_leaves_out_drafts(tmp_path, pattern):
    one_row_in(tmp_path / "_lake" / "done" / "day=1")
    one_row_in(tmp_path / "_lake" / "_temporary" / "day=1")
    assert rs.score(tmp_path / "_lake" / pattern).count == 1


@pytest.mark.parametrize("pattern", ["*", "**/*.csv"])
def test_a_glob_that_the_shell_expands_leaves_out_drafts_too(tmp_path, pattern):
    drafts = [one_row_in(tmp_path / "_temporary" / attempt) for attempt in "01"]
    one_row_in(tmp_path / "done")
    (tmp_path / "_SUCCESS").touch()
    assert rs.score(list(tmp_path.glob(pattern))).count == 1
    assert rs.score(drafts).count == 2
    assert rs.score([one_row_in(tmp_path / "_mine"), tmp_path / "done"]).count == 2


def test_hard_links_in_two_partitions_are_two_files(tmp_path):
    first = one_row_in(tmp_path / "day=1")
    (tmp_path / "day=2").mkdir()
    (tmp_path / "day=2" / "part.csv").hardlink_to(first)
    assert rs.score(tmp_path, rs.GroupBy(rs.MAE()), key="day").result() == {"1": 1, "2": 1}
    (tmp_path / "day=latest").symlink_to(tmp_path / "day=2")
    with pytest.raises(ValueError, match="given twice"):
        rs.score(tmp_path)


def test_sparks_times_do_not_wrap_around(tmp_path):
    times = [datetime(2026, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)]
    table = pa.table({"y_true": [1, 1], "y_pred": [2, 9], "t": times})
    pq.write_table(table, tmp_path / "part", use_deprecated_int96_timestamps=True)
    scored = rs.score(tmp_path, rs.Timeline(rs.MAE(on_invalid="skip"), "day"), t="t")
    assert (scored.result(), scored.skipped) == ({times[0]: 1}, 1)


def test_periods_do_not_pass_for_seconds(tmp_path):
    days = pd.period_range("2026-01-01", periods=1)
    pd.DataFrame({"y_true": 1, "y_pred": 2, "t": days}).to_parquet(tmp_path / "part")
    with pytest.raises(ValueError, match="column 't' holds pandas periods"):
        rs.score(tmp_path, rs.Timeline(rs.MAE(), "day"), t="t")


def test_bad_sources(tmp_path):
    first, *_ = in_parts(tmp_path)
    (tmp_path / "none").mkdir()
    (tmp_path / "delta" / "_delta_log").mkdir(parents=True)
    (tmp_path / "delta" / "old.csv").write_text("y_true,y_pred\n1,2\n")
    (tmp_path / "hudi" / ".hoodie").mkdir(parents=True)
    iceberg = [one_row_in(tmp_path / "iceberg" / "data" / day) for day in "12"]
    (tmp_path / "iceberg" / "metadata").mkdir()
    (tmp_path / "iceberg" / "metadata" / "snap-1.avro").touch()
    (tmp_path / "cut").write_bytes(first.read_bytes()[:-100])
    for source, error, message in [
        (tmp_path / "*.csv", FileNotFoundError, "No such file"),
        (tmp_path / "none", FileNotFoundError, "no data files"),
        (tmp_path / "delta", ValueError, "Delta table"),
        (tmp_path / "delta" / "*.csv", ValueError, "Delta table"),
        (tmp_path / "hudi", ValueError, "Hudi table"),
        (tmp_path / "iceberg" / "data", ValueError, "an Iceberg table"),
        (iceberg, ValueError, "an Iceberg table"),
        (tmp_path / "cut", ValueError, "cut cannot be read"),
        ([first, tmp_path / "part-*"], ValueError, "given twice"),
        ([], ValueError, "no file"),
        ([TABLE], TypeError, "list of paths"),
        (DATA, TypeError, "not a dict"),
        (TABLE.to_pandas()["w"], TypeError, "not a Series"),
    ]:
        with pytest.raises(error, match=message):
            rs.score(source)


PEAK = """
import re, sys, runscore as rs
count = rs.score(sys.argv[1]).count
print(count, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def count_and_peak(source, chunks=()):
    command = [sys.executable, "-c", PEAK, source]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdin.writelines(chunks)
        count, kilobytes = map(int, child.communicate()[0].split())
    return count, kilobytes / 1024


needs_proc = pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads /proc")


@needs_proc
def test_standard_input_is_read_whole_in_bounded_memory():
    rows = (b"1.25,2.5," + b"x" * 190 + b"\n") * 30_000
    count, megabytes = count_and_peak("-", [b"y_true,y_pred,note\n", *[rows] * 100])
    assert count == 3_000_000
    assert megabytes < 400  # of 600


@needs_proc
def test_one_large_row_group_is_read_in_bounded_memory(tmp_path):
    column = pa.chunked_array([np.arange(1e6)] * 30)
    table = pa.table({"y_true": column, "y_pred": column})
    pq.write_table(table, tmp_path / "a", row_group_size=len(table), use_dictionary=False)
    count, megabytes = count_and_peak(tmp_path / "a")
    assert count == 30_000_000
    assert megabytes < 300  # of 480


def test_a_lazy_frame_of_a_polars_that_hides_errors_is_refused(monkeypatch):
    frame = pl.LazyFrame({"y_true": [3.0], "y_pred": [1.0]})
    monkeypatch.setattr(pl, "__version__", "1.36.1")
    with pytest.raises(ValueError, match=r"Polars 1\.36\.1 may end early"):
        rs.score(frame, rs.MAE())
    assert rs.score(frame.collect(), rs.MAE()).result() == 2
