"""Rolling, TimeRolling and Decayed."""

import itertools
import math
from datetime import timedelta
from fractions import Fraction

import numpy as np
import pytest

import runscore as rs

SECOND = timedelta(seconds=1)


@pytest.fixture(params=["as rows", "as a batch"])
def take(request):
    """Feeds errors, and columns to go with them, with a read after each update."""

    def take(accumulator, errors, **columns):
        batches = range(len(errors)) if request.param == "as rows" else [slice(None)]
        for rows in batches:
            more = {name: column[rows] for name, column in columns.items()}
            accumulator.update(errors[rows], np.zeros(len(errors))[rows], **more)
            accumulator.result()
        return accumulator

    return take


def ten_seconds(metric=None, **settings):
    return rs.TimeRolling(metric or rs.MAE(), 10 * SECOND, 10, **settings)


@pytest.mark.parametrize("outlier", [1e9, 1e200])
def test_an_outlier_or_an_overflow_leaves_no_trace(take, outlier):
    errors = [outlier, 1, 2, 3]
    assert take(rs.Rolling(rs.MSE(), 3), errors).result() == 14 / 3
    assert take(ten_seconds(rs.MSE()), errors, t=[0, 5, 9, 10]).result() == 14 / 3
    assert take(rs.Rolling(rs.MaxError(), 3), errors).result() == 3
    assert take(rs.Rolling(rs.MedianAE(), 3), errors).result() == 2


def test_no_residue_is_left(take):
    assert take(rs.Rolling(rs.MSE(), 2), [3, 0.1, 0, 0]).result() == 0


def test_a_large_offset_leaves_no_trace():
    y = np.array([1e15, -1e15, 1, 2, 3, 1e15 + 1, 1e15 + 2, 1e15 + 3, 0.1, 0.1, 0.1])
    series = rs.trace(rs.Rolling(rs.R2(), 3), y, y + np.isin(np.arange(11), [4, 7]))
    assert series[[4, 7]] == pytest.approx([0.5, 0.5], abs=1e-15)
    assert math.isnan(series[-1])


def test_a_window_counts_rows_not_calls():
    window = rs.Rolling(rs.MAE(), 3)
    window.update([9, 9], [0, 0])
    window.update([1, 2, 3], [0, 0, 0])
    assert (window.result(), window.count) == (2, 3)


@pytest.mark.parametrize("size", [1, 2, 5])
def test_a_merge_puts_the_others_rows_last(size):
    for first, second in itertools.product(range(12), repeat=2):
        errors = [2.0**i for i in range(first + second)]
        a, b = rs.Rolling(rs.MAE(), size), rs.Rolling(rs.MAE(), size)
        a.update(errors[:first], np.zeros(first))
        a.result()
        b.update(errors[first:], np.zeros(second))
        a.merge(b).update(-1, 0)
        assert a.result() == np.mean([*errors, 1][-size:])


def test_a_long_window_costs_only_the_rows_that_it_holds():
    assert rs.Rolling(rs.MAE(), 10**9)([1, 3], [0, 0]) == 2


def test_equal_timestamps_all_count(take):
    assert take(ten_seconds(), [1, 3], t=[100, 100]).result() == 2


@pytest.mark.parametrize("start", [0, -10, -5, 1_700_000_000])
def test_the_window_is_the_newest_buckets(take, start):
    t = start + np.array([0.999, 1, 10, 10.999])
    window = take(ten_seconds(), [100, 1, 2, 3], t=t)
    assert (window.result(), window.count, window.late) == (2, 3, 0)


def test_buckets_that_do_not_divide_the_period_are_numbered_exactly():
    period, buckets, first = 10**9, 7, 1_700_000_000 * 7 + 3
    edge = math.ceil(Fraction(first * period, buckets))
    t = np.array([edge - 1, edge, edge + period - 1], "M8[ns]")
    assert rs.TimeRolling(rs.MAE(), SECOND, buckets)([100, 1, 3], [0, 0, 0], t=t) == 2


def test_a_row_older_than_the_window_is_late(take):
    window = take(ten_seconds(), [1, 100, 3, 100], t=[20, 10, 11, 0])
    assert (window.result(), window.count, window.late, window.skipped) == (2, 2, 2, 0)
    assert rs.loads(rs.dumps(window)).late == 2
    assert rs.merge([window, window]).late == 4


def test_advance_moves_the_clock_but_never_back():
    window = ten_seconds()
    window.update([1, 3], [0, 0], t=[0, 5])
    window.advance(np.datetime64(10, "s"))
    window.advance(0)
    assert window.result() == 3
    window.advance(15)
    assert (math.isnan(window.result()), window.count) == (True, 0)
    for bad in math.nan, 1.7e12, [20, 21], None:
        with pytest.raises(ValueError, match="t is"):
            window.advance(bad)


def test_a_merge_takes_the_later_clock_even_without_rows():
    window, idle = ten_seconds(), ten_seconds()
    window.update([1, 3], [0, 0], t=[0, 5])
    idle.advance(10)
    assert rs.merge([window, idle]).result() == rs.merge([idle, window]).result() == 3


@pytest.mark.parametrize(
    "template",
    [ten_seconds(), rs.Decayed(rs.MAE(), 4 * SECOND), rs.Timeline(rs.MAE(), 10 * SECOND)],
    ids=lambda each: type(each).__name__,
)
def test_rows_and_shards_may_come_in_any_order(template):
    rows = [(1, 3), (2, 12), (4, 15), (8, 21)]
    expected = template([e for e, _ in rows], [0] * 4, t=[t for _, t in rows])
    for order in itertools.permutations(rows):
        whole, shards = template.fresh(), [template.fresh() for _ in rows]
        for shard, (error, t) in zip(shards, order, strict=True):
            whole.update(error, 0, t=t)
            shard.update(error, 0, t=t)
        assert whole.result() == pytest.approx(expected, rel=1e-15)
        assert rs.merge(shards).result() == pytest.approx(expected, rel=1e-15)


def test_a_skipped_row_ages_nothing(take):
    assert take(rs.Decayed(rs.MAE(), 1, on_invalid="skip"), [9, math.nan, 3]).result() == 5


def test_decay_by_rows_ages_the_first_by_the_seconds_count():
    a, b = rs.Decayed(rs.MAE(), 2), rs.Decayed(rs.MAE(), 2)
    a.update(9, 0)
    b.update([0, 0, 3], [0, 0, 0], w=[5, 1, 2])
    weights = np.array([1, 5, 1, 2]) * 2 ** (np.arange(4) / 2)
    assert a.merge(b).result() == pytest.approx(np.average([9, 0, 0, 3], weights=weights), 1e-15)


@pytest.mark.parametrize("half_life", [3, 10**9])
def test_decay_is_exact_after_a_trillion_rows(half_life):
    ones, zeros = rs.Decayed(rs.MAE(), half_life), rs.Decayed(rs.MAE(), half_life)
    ones.update(1, 0)
    for _ in range(40):
        ones.merge(ones)
    zeros.update(0, 0)
    while zeros.count < half_life:
        zeros.merge(zeros)
    assert ones.merge(zeros).count == 2**40 + zeros.count
    assert ones.result() == pytest.approx(2 ** (-zeros.count / half_life), rel=1e-13)


@pytest.mark.parametrize("gap", [1000, 1074, 1100, 10**9])
@pytest.mark.parametrize("order", [1, -1])
def test_decay_survives_a_gap_of_any_length(take, gap, order):
    decayed = rs.Decayed(rs.Suite(rs.MAE(), rs.R2(), rs.MedianAE()), SECOND)
    take(decayed, [50, 70, 9, 3][::order], t=[0, 1, gap, gap + 1][::order])
    assert decayed.result() == pytest.approx({"mae": 5, "r2": 1 - 33 / 8, "median_ae": 3}, 1e-15)
    assert rs.loads(rs.dumps(decayed)).result() == decayed.result()


@pytest.mark.parametrize("weight", [1e-30, 1e30])
@pytest.mark.parametrize("error", [1e-100, 1e100])
def test_decay_does_not_overflow(take, weight, error):
    decayed = take(rs.Decayed(rs.RMSE(), 1), [error] * 3000, w=[weight] * 3000)
    assert decayed.result() == pytest.approx(error, rel=1e-14, abs=0)


@pytest.mark.parametrize("size", [1, 7, 300, None])
@pytest.mark.parametrize("weights", [[1], [1, 2, 5], [1] * 400 + [0.1, 1e40, 2.0**60]])
def test_quantiles_that_are_read_often_are_those_of_the_rows(size, weights):
    rng = np.random.default_rng(size)
    quantiles = {f"p{q}": rs.ErrorQuantile(q / 100) for q in (0, 50, 90, 100)}
    metric = rs.PerOutput(rs.Suite(rs.MaxError(), **quantiles, on_invalid="skip"))
    y, w = rng.lognormal(size=(2000, 2)).round(2), rng.choice(weights, 2000)
    y[(rng.random(2000) < 0.3) | (np.arange(2000) // 350 == 2), 1] = np.nan
    live, stop = metric.fresh() if size is None else rs.Rolling(metric, size), 0
    while stop < len(y):
        start, stop = stop, min(len(y), stop + rng.choice([1] * 30 + [2, 5, 12, 200]))
        live.update(y[start:stop], 0 * y[start:stop], w=w[start:stop])
        held = slice(max(0, stop - (size or stop)), stop)
        np.testing.assert_equal(live.result(), metric(y[held], 0 * y[held], w=w[held]))
