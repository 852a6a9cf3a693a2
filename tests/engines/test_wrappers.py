"""Invalid rows, keys, times, models, blocks and labels, in each engine."""

import math
import time
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

import runscore as rs
from tests.engines.conftest import Engine, assert_same
from tests.engines.test_statistics import N, ordinary
from tests.metrics.own_metrics import Cauchy

NAN, INF = math.nan, math.inf
HOUR = timedelta(hours=1)
SUITE = rs.Suite(rs.MAE(), rs.R2(), rs.MedianAE())
SKIPPING = rs.Suite(SUITE, on_invalid="skip")
SPRING = np.datetime64("2025-03-08T00:00", "us")  # the clocks of New York change on the 9th


def timed(days, kind=None):
    step = np.timedelta64(days * 86_400 * 10**6 // N, "us")
    times = np.random.default_rng(1).permutation(SPRING + step * np.arange(N))
    return ordinary() | {"t": pa.array(times).cast(kind or pa.timestamp("us", "UTC"), safe=False)}


def test_invalid_rows_are_counted(engine):
    rows = {
        "y_true": [1, None, NAN, INF, 2, 3, 4, NAN, 5, -5, 7],
        "y_pred": [2, 1, 1, 1, -INF, 1, 1, 1, 1, 1, 3.0],
        "w": [1, 1, 1, 1, 1, -1, NAN, 0, None, 1, 2],
        "k": [*"abbbbbbcbba"],
    }
    groups = rs.GroupBy(rs.Suite(SUITE, rs.MSLE(), rs.MaxError(), on_invalid="skip"))
    found = engine.check(rows, groups, w="w", key="k")
    assert (list(found), found.skipped) == (["a"], 8)
    assert engine.check(rows, SKIPPING).skipped == 5


def test_an_invalid_row_is_an_error_that_shows_it(engine):
    table = engine.load({"y_true": [1.0, -3.0, 2.0], "y_pred": [1, 1, None], "none": [NAN] * 3})
    with pytest.raises(ValueError, match=r"a row of the .*: column 'y_pred' is missing, but"):
        rs.score(table)
    with pytest.raises(ValueError, match=r"column 'y_true' is -3.0, but MSLE.* needs y_true > -1"):
        rs.score(table.limit(2), rs.MSLE())
    with pytest.raises(
        ValueError, match=r"every row is invalid \(3 skipped\).*'none' is (nan|missing)"
    ):
        rs.score(table, SKIPPING, y_pred="none")


def test_no_rows(engine):
    table = engine.load(timed(1)).limit(0)
    assert engine.score(table, SUITE).count == 0
    for window in rs.Timeline(SUITE, "day"), rs.Decayed(SUITE, HOUR):
        assert not list(engine.score(table, rs.GroupBy(window), key="k", t="t"))


def test_keys_of_each_type(engine):
    rows = ordinary(120)
    choices = {
        "text": ["a", "A", "a ", "", None, "Łódź", "'; --"],
        "whole": [2**62 + 1, 2**62, None],
        "real": [0.5, NAN, None, 2.0],
        "flag": [True, False, None],
        "day": [date(2026, 1, 1), None],
        "moment": [datetime(2025, 11, 2, hour, 30, tzinfo=UTC) for hour in (5, 6)],
    }
    rng = np.random.default_rng(0)
    rows |= {name: [v[i] for i in rng.integers(len(v), size=120)] for name, v in choices.items()}
    engine.check(rows, rs.GroupBy(SUITE), key=list(choices))


def test_a_collation_joins_no_keys(engine):
    collation = {"duckdb": "NOCASE", "postgres": "blind", "spark": "UTF8_LCASE"}[engine.name]
    if engine.name == "postgres":
        engine.session.raw_sql(
            "CREATE COLLATION blind "
            "(provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
        )
    table = engine.query(
        f"select k collate {collation} as k, y_true, 0 as y_pred "
        "from (values ('a', 1), ('A', 3)) as v (k, y_true)"
    )
    assert engine.score(table, rs.GroupBy(rs.MAE()), key="k").result() == {"a": 1, "A": 3}


def test_names_of_columns_stay_names(engine):
    names = ['a"b; DROP TABLE x; --', "v0 `{c}` %s ${x}", "o0.c0"]
    rows = dict(zip(names, ([1.0, 5.0], [2.0, 2.0], ["a", "b"]), strict=True))
    engine.check(rows, rs.GroupBy(rs.R2()), y_true=names[0], y_pred=names[1], key=names[2])


WINDOWS = {
    "days": (rs.Timeline(SUITE, "day", "America/New_York"), 300),
    "months": (rs.Timeline(SUITE, "month", "Australia/Lord_Howe"), 900),
    "hours": (rs.Timeline(SUITE, HOUR, "Asia/Kolkata"), 3),
    "window": (rs.TimeRolling(SUITE, 24 * HOUR, 7), 3),
    "decay": (rs.Decayed(SUITE, HOUR), 100),
}


@pytest.mark.parametrize(("window", "days"), WINDOWS.values(), ids=WINDOWS)
def test_windows_of_time(engine, window, days):
    rows = timed(days)
    rows["k"] = np.where(rows["t"].to_numpy() < SPRING + np.timedelta64(1, "D"), 9, rows["k"])
    found = engine.check(rows, rs.GroupBy(window), key="k", t="t", w="w")
    expected = rs.score(pa.table(rows), rs.GroupBy(window), key="k", t="t", w="w")
    for each in found, expected:  # it goes on as any other
        each.update(3, 5, key=9, t=SPRING + np.timedelta64(days * 24 + 1, "h"))
    assert_same(found, expected)


def test_naive_timestamps_are_in_utc_and_dates_in_the_timelines_zone(engine):
    engine.check(timed(3, pa.timestamp("us")), rs.Timeline(rs.MAE(), HOUR, "Europe/Oslo"), t="t")
    for zone in "UTC", "America/New_York":
        engine.check(timed(90, pa.date32()), rs.Timeline(rs.MAE(), "month", zone), t="t")


def test_counts_since_1970(engine):
    rows = ordinary() | {"s": 1.7e9 + np.arange(N) / 7, "ms": np.arange(N) * 77 - 9000}
    engine.check(rows, rs.Decayed(rs.R2(), timedelta(seconds=9)), t="s")
    engine.check(rows, rs.Timeline(rs.MAE(), timedelta(seconds=7)), t="ms", time_format="ms")
    engine.check(rows, rs.Timeline(rs.MAE(), "year", "Asia/Tokyo"), t="k", time_format="days")


def test_nanoseconds(duckdb, request):
    rows = ordinary() | {"t": pa.array(np.arange(N) * 7 - 999, pa.timestamp("ns"))}
    Engine("duckdb", request).check(rows, rs.Decayed(rs.MAE(), timedelta(microseconds=2)), t="t")


def test_times_in_doubt_are_refused_as_anywhere(engine):
    rows = {"y_true": [1.0], "y_pred": [2.0], "digits": [20260301], "naive": [datetime(2026, 3, 1)]}
    table, timeline = engine.load(rows), rs.Timeline(SKIPPING, "day", "America/New_York")
    for column in "digits", "naive":
        with pytest.raises(ValueError, match="which may be a date"):
            rs.score(table, timeline, t=column)


def test_invalid_times(engine):
    now = datetime.fromtimestamp(int(time.time()), UTC)
    times = [now, None, datetime(9999, 1, 1, tzinfo=UTC), now + 48 * HOUR, None]
    rows = ordinary(5) | {"t": times, "w": [1, 1, 1, 1, 0]}
    assert engine.check(rows, rs.TimeRolling(SKIPPING, HOUR), t="t", w="w").skipped == 3
    with pytest.raises(ValueError, match=r"column 't' is missing, but a time must be given"):
        rs.score(engine.load(rows).limit(2), rs.Timeline(SUITE, "day"), t="t")


def test_outputs_are_valid_one_by_one(engine):
    rows = ordinary() | {name + "2": column for name, column in ordinary(seed=1).items()}
    rows["y_true"][::5], rows["y_pred2"][::3] = NAN, NAN
    rows["y_true2"][rows["k"] == 0] = NAN
    columns = {"y_true": ["y_true", "y_true2"], "y_pred": ["y_pred", "y_pred2"]}
    engine.check(rows, rs.GroupBy(rs.PerOutput(SKIPPING)), key="k", w="w", **columns)


@pytest.mark.parametrize("block", ["day", ["day", "k"]], ids=["one way", "two ways"])
def test_models_compared_by_blocks(engine, block):
    rows = timed(3) | {"b": ordinary(seed=1)["y_pred"], "day": np.arange(N) % 90}
    rows |= {"c": rows["y_true"] + 1}
    rows["b"][::9] = NAN
    board = rs.Leaderboard(rs.Suite(rs.MAE(), rs.R2(), on_invalid="skip"), ["y_pred", "b", "c"])
    engine.check(rows, rs.Timeline(board, "day"), rtol=1e-9, t="t", block=block)


def test_intervals_take_their_blocks_from_the_times(engine):
    rows, timeline = timed(3), rs.Timeline(rs.WithInterval(SUITE), "day")
    rows["k"] %= 2
    found = engine.check(rows, rs.GroupBy(timeline), rtol=1e-9, t="t", key="k")
    expected = rs.score(pa.table(rows), rs.GroupBy(timeline), t="t", key="k")
    assert_same(found.total().total(), expected.total().total(), 1e-9)


def test_without_blocks_or_distinct_times_intervals_follow_the_order_of_rows(engine):
    rows, interval = timed(3, pa.date32()), rs.WithInterval(rs.Suite(rs.MAE(), rs.MedianAE()))
    rows |= {"b": ordinary(seed=1)["y_pred"], "k": np.arange(N) // 200}
    found = engine.check(rows, rs.MAE(), rtol=1e-9, y_pred=["y_pred", "b"])
    assert found.copy().merge(found).result().difference.high < np.inf
    engine.check(rows, rs.GroupBy(interval), rtol=1e-9, key="k")
    engine.check(rows, rs.Timeline(rs.WithInterval(rs.MAE()), "day"), rtol=1e-9, t="t")


def with_labels(engine, ids=(1, 2, 3, None, None)):
    predictions = {"id": [2, 1, 1, 9, None], "price": [19.0, 13, 11, 0, 0], "w": [1, 2, 3, 4, 5]}
    labels = {"id": ids, "price": [10.0, 20, 30, 40, 50], "k": [*"abcde"]}
    columns = {"y_true": "price", "y_pred": "price", "on": "id", "w": "w", "key": "k"}
    here = pa.table(predictions), columns | {"labels": pa.table(labels)}
    return (engine.load(predictions), columns | {"labels": engine.load(labels)}), here


@pytest.mark.parametrize("ids", [[1, 2, 3, None, None], ["1", " 2", "03", "", ""]], ids=str)
def test_labels_are_joined_in_the_engine(engine, ids):
    (table, columns), (rows, local) = with_labels(engine, ids)
    for metric, streams in (SKIPPING, ""), (Cauchy(on_invalid="skip"), "NumPy"):
        found = engine.score(table, rs.GroupBy(metric), streams=streams, **columns)
        assert_same(found, rs.score(rows, rs.GroupBy(metric), **local))
        assert (found.count, found.skipped, found.unpredicted) == (3, 2, 3)
    with pytest.raises(ValueError, match=r"column 'id' is (9|missing), which has no label"):
        rs.score(table, **columns)


def test_two_labels_with_one_id_are_refused(engine):
    (table, columns), _ = with_labels(engine, [1, 2, 2, 2, 3])
    with pytest.raises(ValueError, match="the labels have 3 rows where column 'id' is 2"):
        rs.score(table, **columns)


@pytest.mark.parametrize(
    ("own", "theirs"),
    [
        ([1.0, np.nan, 7.0], [1.0, np.nan, np.nan]),
        ([1, 2**53 + 1, 2], [1.0, 2.0**53, 1.5]),
        ([1.0, np.nan, 1e30], [1, 0, 2**63 - 1]),
    ],
)
def test_nan_is_no_id_and_an_integer_is_not_rounded_to_meet_a_float(engine, own, theirs):
    rows, labels = {"id": own, "y_pred": [1, 2, 3]}, {"id": theirs, "y_true": [5, 50, 500]}
    mae = rs.MAE(on_invalid="skip")
    found = engine.score(engine.load(rows), mae, labels=engine.load(labels), on="id")
    assert (found.result(), found.skipped, found.unpredicted) == (4, 2, 2)
    assert_same(found, rs.score(pa.table(rows), mae, labels=pa.table(labels), on="id"))
