"""Grouping, timelines and batches never change which rows share a block, but within a burst."""

import json
from datetime import timedelta

import numpy as np
import pytest

import runscore as rs
from benchmarks import verdicts
from tests.nestings import START, assert_same_results
from tests.storage.test_stored_files import STORED

ROWS = 5000
RNG = np.random.default_rng(0)
Y, P = RNG.normal(size=(2, ROWS))
KEYS = {
    "mixed": RNG.integers(40, size=ROWS),
    "sorted": np.arange(ROWS) // 700,
    "tiny": RNG.integers(3000, size=ROWS),
}
FEW, MANY = RNG.integers(28, size=ROWS), RNG.integers(900, size=ROWS)
BLOCKS = {"unnamed": None, "few": FEW, "many": MANY, "two ways": (MANY, FEW)}
INTERVAL = rs.WithInterval(rs.Suite(rs.MAE(), rs.R2(), rs.MedianAE()), on_invalid="skip")


def fed(template, step=ROWS, y=Y, **columns):
    """A step of 1 takes the route for rows."""
    accumulator = template.fresh()
    columns = {name: each for name, each in columns.items() if each is not None}
    for start in range(0, ROWS, step):
        rows = start if step == 1 else slice(start, start + step)
        own = {
            name: tuple(part[rows] for part in each) if isinstance(each, tuple) else each[rows]
            for name, each in columns.items()
        }
        accumulator.update(y[rows], P[rows], **own)
    return accumulator


@pytest.mark.parametrize("step", [1, 333, ROWS])
@pytest.mark.parametrize("block", BLOCKS.values(), ids=BLOCKS)
@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
def test_a_total_has_the_bounds_of_the_same_rows_without_groups(key, block, step):
    y = np.where(np.arange(ROWS) % 1700 == 5, np.nan, Y)
    groups = fed(rs.GroupBy(INTERVAL, ["k", "half"]), step, y, key=(key, key % 2), block=block)
    plain = fed(INTERVAL, 777, y, block=block)
    for total in groups.total(), rs.loads(rs.dumps(groups)).rollup("half").total():
        assert_same_results(total, plain, 1e-9)


@pytest.mark.parametrize("step", [1, ROWS])
@pytest.mark.parametrize("tick", [1, 86_400], ids=["seconds", "dates"])
def test_every_way_to_the_total_of_timelines_gives_the_same_bounds(tick, step):
    t = START + RNG.integers(20 * 86_400 // tick, size=ROWS) * tick
    groups = fed(rs.GroupBy(rs.Timeline(INTERVAL, "day")), step, key=KEYS["mixed"], t=t)
    window = fed(rs.TimeRolling(INTERVAL, timedelta(days=60)), t=t)
    for total in groups.pooled(), groups.total(), groups.resample("week").total():
        assert_same_results(total.total(), window, 1e-9)


def test_a_group_or_a_date_that_is_a_small_part_of_the_stream_has_its_own_bounds():
    part = np.arange(ROWS) // 50
    alone = INTERVAL(Y[-50:], P[-50:])["mae"]
    assert fed(rs.GroupBy(INTERVAL), key=part).result()[99]["mae"] == pytest.approx(alone)
    *_, last = fed(rs.Timeline(INTERVAL, "day"), t=part * 86_400).result().values()
    assert last["mae"] == pytest.approx(alone)


def test_shards_follow_one_another():
    """Were they laid over each other, their effects would cancel and the bounds be narrow."""
    shards = [rs.GroupBy(rs.WithInterval(rs.MBE())) for _ in range(50)]
    errors = Y.reshape(50, -1) + 3 * P[:50, None]
    for shard, own in zip(shards, errors, strict=True):
        shard.update(own, 0 * own, key=np.arange(100) % 7)
    _, low, high = rs.merge(shards).total().result()
    assert high - low == pytest.approx(4 * errors.mean(axis=1).std() / 50**0.5, rel=0.35)


@pytest.mark.parametrize("names", [3, 4, 5])
def test_a_few_names_never_share_a_block(names):
    for first in np.arange("2026-01-01", "2026-04-11", dtype="M8[D]"):
        weeks = first + np.timedelta64(7, "D") * (np.arange(200) % names)
        mae = rs.WithInterval(rs.MAE())
        mae.update(Y[:200], P[:200], block=weeks)
        assert json.loads(rs.dumps(mae))["state"]["lengths"] == [names]
        assert np.isfinite(
            [
                *mae.result(),
                *rs.Compare(rs.MAE())(Y[:200], P[:200], P[-200:], block=weeks).difference,
            ]
        ).all()


def test_a_column_of_one_name_adds_nothing():
    assert_same_results(fed(INTERVAL, block=(FEW * 0, FEW)), fed(INTERVAL, block=FEW), 1e-9)


def test_a_trace_and_a_list_of_tuples_take_several_columns():
    mae = rs.WithInterval(rs.MAE())
    expected = mae(Y, P, block=(MANY, FEW))
    assert mae(Y, P, block=list(zip(MANY, FEW, strict=True))) == pytest.approx(expected)
    assert np.ravel(rs.trace(mae, Y, P, ROWS, block=(MANY, FEW))) == pytest.approx(expected)


def test_the_number_of_columns_is_limited_and_stays():
    interval = fed(INTERVAL, block=(MANY, FEW))
    before = rs.dumps(interval)
    for block, message in [(FEW, "had 2"), (None, "or for none"), ((FEW,) * 5, "at most 4")]:
        with pytest.raises(ValueError, match=message):
            interval.update(Y, P, block=block)
    assert rs.dumps(interval) == before


def test_groups_of_format_1_have_their_own_bounds_but_no_total_ones():
    lines = (STORED / "format-1" / "states.jsonl").read_text("utf-8").splitlines()
    document = next(json.loads(line) for line in lines if '"kind":"WithInterval"' in line)
    settings = {"metric": document["accumulator"], "names": None, "max_groups": None}
    document["accumulator"] = {"kind": "GroupBy", "settings": settings | {"on_invalid": "skip"}}
    document["keys"] = ["a", "b"]
    document["state"] |= {"lengths": [10, 10], "rooms": [0, 0]}
    groups = rs.loads(json.dumps(document))
    assert np.isfinite(groups.result()["a"]).all()
    assert np.isnan(groups.total().result().low)
    groups.update(Y, P, key=KEYS["mixed"])
    assert np.isfinite(groups.total().result()).all()


def test_a_quantile_beyond_the_rows_has_no_bounds():
    assert np.isnan(rs.WithInterval(rs.ErrorQuantile(0.99))(Y[:200], P[:200]).low)


def test_a_quantiles_bounds_allow_for_the_sketch():
    errors = np.random.default_rng(0).uniform(size=1_000_000)
    _, low, high = rs.WithInterval(rs.ErrorQuantile(0.6, accuracy=0.1))(errors, 0 * errors)
    assert 0.5 < low < 0.6 < high < 0.7


@pytest.mark.parametrize("feed", verdicts.BURST_FEEDS)
@pytest.mark.parametrize("share", [0.5, 0.8, 0.99])
def test_a_burst_leaves_a_total_nearly_the_bounds_of_its_rows(share, feed):
    rng = np.random.default_rng(0)
    widths = [verdicts.width_with_burst(rng, share, feed) for _ in range(100)]
    assert np.median(widths, axis=0) == pytest.approx(1, abs=0.1)


def test_a_burst_may_share_a_shock():
    rng = np.random.default_rng(0)
    covered = [verdicts.covered_with_burst(rng, 0.5, shock=0.2) for _ in range(200)]
    assert np.mean(covered, axis=0).min() > 0.87  # without times, about half


def test_a_group_that_is_mostly_one_burst_has_bounds_and_its_total_is_exact():
    key = (np.arange(ROWS) < 150) | (np.arange(ROWS) % 130 == 0)
    groups = fed(rs.GroupBy(INTERVAL), key=key)
    _, low, high = groups.result()[True]["mae"]
    alone = INTERVAL(Y[key], P[key])["mae"]
    assert high - low == pytest.approx(alone.high - alone.low, rel=0.25)
    assert_same_results(groups.total(), fed(INTERVAL), 1e-9)


@pytest.mark.parametrize("step", [1, 50, ROWS])
@pytest.mark.parametrize("order", [1, -1, 0], ids=["rising", "falling", "shuffled"])
def test_a_burst_is_bounded_in_size_and_is_copied_and_stored_as_it_is(order, step):
    t = verdicts.times_with_burst(ROWS, 0.9)
    t = t[::order] if order else np.random.default_rng(0).permutation(t)
    timeline = fed(rs.Timeline(INTERVAL, "year"), step, t=t)
    stored = rs.dumps(timeline)
    assert 64 < json.loads(stored)["state"]["inner"]["lengths"][0] <= 128
    (found,) = timeline.result().values()
    assert found["mae"].value == pytest.approx(rs.MAE()(Y, P))
    assert np.isfinite(list(found.values())).all()
    assert rs.dumps(timeline) == rs.dumps(timeline.copy()) == rs.dumps(rs.loads(stored)) == stored


@pytest.mark.parametrize("names", [3, 5])
def test_a_few_names_give_valid_bounds(names):
    assert verdicts.shares(f"covered, block= with {names} names", 500).min() > 0.93
