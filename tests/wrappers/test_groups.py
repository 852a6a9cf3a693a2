"""GroupBy, and the views made from its state."""

import math
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import runscore as rs
from tests.nestings import HOUR, NESTINGS, assert_same_results, feed, filled, pick, rows_for

UNGROUPED = {name: each for name, each in NESTINGS.items() if not each.blueprint.schema.grouped}
UNORDERED = ["suite", "outputs", "time_rolling", "decayed_time", "timeline"]


@pytest.fixture
def sales():
    groups = rs.GroupBy(rs.Suite(rs.MAE(), rs.MBE(), rs.R2()), ["store", "item"], on_invalid="skip")
    groups.update(
        [1, 3, 2, 4, 0, None],
        [1, 4, 4, 0, 5, 0],
        key=(["n", "n", "s", "s", "n", "x"], [1, 1, 1, 1, 2, 2]),
    )
    return groups


@pytest.mark.parametrize("template", UNGROUPED.values(), ids=UNGROUPED)
def test_each_group_reads_as_it_would_alone(template):
    groups = rs.GroupBy(template)
    rows = rows_for(groups, 60)
    feed(groups, rows)
    keys = rows.pop("key")
    assert list(groups) == list(groups.result()) == list(dict.fromkeys(keys))
    for key in groups:
        alone = feed(template.fresh(), pick(rows, keys == key))
        if isinstance(alone, rs.TimeRolling):
            alone.advance(rows["t"].max())
        assert_same_results(groups[key], alone)
        assert repr(groups.result_of(key)) == repr(groups.result()[key])


def test_a_group_is_a_copy(sales):
    group = sales["n", 1]
    group.update(100, 0)
    assert (group.count, sales["n", 1].count, sales.count, len(sales)) == (3, 2, 5, 3)
    assert ("x", 2) not in sales
    for read in sales.__getitem__, sales.result_of:
        with pytest.raises(KeyError):
            read(("x", 2))


def test_keys_that_look_absent_or_alike_are_groups():
    keys = [0, "", None, "007", "7", 7, (0,)]
    assert rs.GroupBy(rs.MAE())(range(7), [0] * 7, key=keys) == dict(
        zip(keys, range(7), strict=True)
    )


def test_many_groups_in_a_batch_long_enough_for_threads():
    rng = np.random.default_rng(0)
    errors, keys = rng.integers(100, size=1_100_000), rng.integers(3000, size=1_100_000)
    results = rs.GroupBy(rs.MAE())(errors, np.zeros(len(keys)), key=keys * 2**40)
    expected = np.bincount(keys, errors) / np.bincount(keys)
    assert results == {key * 2**40: value for key, value in enumerate(expected)}


def test_all_groups_share_one_clock():
    groups = rs.GroupBy(rs.TimeRolling(rs.MAE(), HOUR))
    groups.update(1, 0, key="quiet", t=0)
    assert groups.result() == {"quiet": 1}
    groups.update(2, 0, key="busy", t=3600)
    groups.update(3, 0, key="quiet", t=0)
    assert math.isnan(groups.result()["quiet"])
    assert (groups["quiet"].count, groups.count, groups.late, groups.total().late) == (0, 1, 1, 1)
    groups.advance(7200)
    assert groups.count == 0


def test_only_a_time_window_has_a_clock(sales):
    assert not hasattr(sales, "late")
    with pytest.raises(AttributeError, match="has no clock"):
        sales.advance(0)


@pytest.mark.parametrize("name", UNORDERED)
def test_total_and_rollup_give_what_the_rows_would(name):
    template = NESTINGS[name]
    rows = rows_for(template, 60)
    store, item = np.arange(60) % 3, np.arange(60) % 4
    groups = feed(rs.GroupBy(template, ["store", "item"]), rows | {"key": (store, item)})
    before = rs.dumps(groups)
    assert_same_results(groups.total(), feed(template.fresh(), rows))
    for rolled, names, key in [
        (groups.rollup("store"), "store", store),
        (groups.rollup("item", "store"), ["item", "store"], (item, store)),
        (groups.rollup(lambda key: key[1] > 1), None, item > 1),
    ]:
        expected = feed(rs.GroupBy(template, names), rows | {"key": key})
        assert_same_results(rolled, expected)
        rolled.merge(expected)
    assert rs.dumps(groups) == before


def test_views_keep_the_count_of_skipped_rows(sales):
    assert sales.total().skipped == sales.rollup("item").skipped == 1
    assert math.isnan(rs.GroupBy(rs.MAE()).total().result())


@pytest.mark.parametrize("template", [rs.Rolling(rs.MAE(), 3), rs.Decayed(rs.MAE(), 3)])
def test_groups_in_row_order_cannot_be_pooled(template):
    groups = filled(rs.GroupBy(template, "store"))
    with pytest.raises(ValueError, match=r"total\(\) has no meaning.*order"):
        groups.total()
    with pytest.raises(ValueError, match=r"rollup\(\) has no meaning.*order"):
        groups.rollup("store")


@pytest.mark.parametrize("names", [(), ("shop",), ("store", len)])
def test_rollup_takes_known_names_or_one_function(sales, names):
    with pytest.raises(ValueError, match="rollup takes a function or some of the names"):
        sales.rollup(*names)


def test_store_days_become_store_weeks_without_the_rows():
    days, weeks = (rs.GroupBy(rs.Timeline(rs.R2(), every), "store") for every in ("day", "week"))
    rows = rows_for(days, 300)
    rows["t"] = np.random.default_rng(0).uniform(0, 30 * 86400, 300)
    assert_same_results(rs.loads(rs.dumps(feed(days, rows))).resample("week"), feed(weeks, rows))
    with pytest.raises(ValueError, match="holds no Timeline"):
        rs.GroupBy(rs.MAE()).resample("week")


def test_pooled_merges_each_groups_buckets():
    days, plain = rs.GroupBy(rs.Timeline(rs.R2(), HOUR), "store"), rs.GroupBy(rs.R2(), "store")
    rows = rows_for(days, 50)
    pooled = feed(days, rows).pooled()
    del rows["t"]
    assert_same_results(pooled, feed(plain, rows))
    assert plain.merge(pooled).count == 100
    with pytest.raises(ValueError, match="holds no Timeline"):
        plain.pooled()


def test_worst_follows_each_metrics_direction(sales):
    assert list(sales.worst()) == [("n", 2), ("s", 1), ("n", 1)]
    assert list(sales.worst(2, by="mbe")) == [("n", 2), ("s", 1)]
    assert list(sales.worst(by="r2")) == [("s", 1), ("n", 1)]
    assert sales.worst(1, min_count=2) == {("s", 1): sales.result()["s", 1]}
    assert sales.worst(0) == sales.fresh().worst() == rs.GroupBy(NESTINGS["outputs"]).worst() == {}


def test_worst_takes_any_column_of_a_metric():
    groups = rs.GroupBy(rs.PerOutput(rs.MAE()))
    groups.update([[1, 4], [2, 3]], np.zeros((2, 2)), key=["a", "b"])
    assert [list(groups.worst(1, by)) for by in ("mae.0", "mae.1")] == [["b"], ["a"]]


def test_worst_refuses_what_it_cannot_rank(sales):
    with pytest.raises(ValueError, match=r"of \['mae', 'mbe', 'r2'\], not 'rmse'"):
        sales.worst(by="rmse")
    with pytest.raises(ValueError, match="with a direction"):
        filled(rs.GroupBy(rs.MeanTarget())).worst()
    with pytest.raises(ValueError, match="a Timeline has many"):
        NESTINGS["group_timeline"].worst()
    with pytest.raises(ValueError, match="n must be from 0"):
        sales.worst(-1)


def test_the_frame_is_tidy(sales):
    frame = sales.to_frame()
    assert list(frame) == ["store", "item", "count", "mae", "mbe", "r2"]
    assert frame.iloc[:2].to_numpy().tolist() == [
        ["n", 1, 2, 0.5, -0.5, 0.5],
        ["s", 1, 2, 3, 1, -9],
    ]
    assert [frame[name].dtype.kind for name in ("item", "count", "mae")] == ["i", "i", "f"]
    assert list(sales.fresh().to_frame()) == list(frame)


def test_the_frame_flattens_nestings():
    groups = rs.GroupBy(rs.Timeline(rs.WithInterval(rs.PerOutput(rs.MAE())), timedelta(days=1)))
    groups.update([[1], [2], [3]], [[0]] * 3, key=(["b", "a", "b"], 0), t=[86400, 0, 0])
    frame = groups.to_frame()
    assert list(frame) == ["key_0", "key_1", "time", "count", "mae.0", "mae.low.0", "mae.high.0"]
    assert frame["key_0"].tolist() == ["b", "b", "a"]
    assert frame["time"].dt.day.tolist() == [1, 2, 1]
    assert frame["mae.0"].tolist() == [3, 1, 2]


@pytest.mark.parametrize(
    "keys",
    [
        [2**62 + 1, None],
        ["7", 7],
        [True, None],
        [date(2024, 1, 1), 0.5],
        [(1, 2), (3,)],
        [2**70, 1],
    ],
    ids=repr,
)
def test_the_frame_keeps_keys_as_they_are(keys):
    groups = rs.GroupBy(rs.MAE())
    groups.update([1, 2], [0, 0], key=keys)
    assert repr(groups.to_frame()["key"].tolist()) == repr(keys)


def test_a_subclass_that_skips_the_constructor_gets_an_error():
    class Unbuilt(rs.GroupBy):
        def __init__(self):
            pass

    with pytest.raises(TypeError, match="__init__ was not called"):
        Unbuilt().result_of("a")


def test_endless_merging_does_not_wrap_the_count_that_sizes_blocks():
    groups = rs.GroupBy(rs.WithInterval(rs.MAE()))
    groups.update(1, 0, key="a")
    for _ in range(70):
        assert groups.merge(groups).count > 0
    groups.update([1] * 1000, [0] * 1000, key="a")
    assert groups["a"].count > 2**53


SPELLINGS = {
    "zeros": np.array([0.0, -0.0, 1.5]),
    "NaNs": np.array([np.nan, -np.nan, 1.5]),
    "missing": [None, float("nan"), 1.5],
    "objects": pd.Series([pd.NaT, None, "a"], dtype=object),
    "arrow": pa.array([None, float("nan"), 1.5]),
    "masked": np.ma.array([np.nan, 2.0, 1.5], mask=[False, True, False]),
}


@pytest.mark.parametrize("spellings", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize("window", [rs.Rolling(rs.MAE(), 500), rs.Decayed(rs.MAE(), 30)], ids=repr)
@pytest.mark.parametrize("has_two_parts", [False, True])
def test_two_spellings_of_a_key_keep_the_order_of_its_rows(spellings, window, has_two_parts):
    places, y = np.arange(900) % 3, np.arange(900.0)
    key = spellings.take(places) if hasattr(spellings, "take") else spellings * 300
    key = (key, np.zeros(900, int)) if has_two_parts else key
    found = rs.GroupBy(window)(y, np.zeros(900), key=key)
    expected = [window(y[rows], 0 * y[rows]) for rows in (places < 2, places == 2)]
    assert list(found.values()) == pytest.approx(expected, rel=1e-13)
