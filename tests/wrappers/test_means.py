"""The mean of groups' results."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import runscore as rs
from runscore.wrappers.means import Means

RNG = np.random.default_rng(0)
KEYS = RNG.integers(40, size=900) ** 2 // 40
Y = RNG.normal(size=900) + RNG.normal(size=40)[KEYS]
A, B, C = Y + RNG.normal(size=(3, 900)) * [[1], [1.01], [2]] + RNG.normal(size=40)[KEYS]
WEIGHTS = dict(enumerate(RNG.uniform(1, 3, 40)))


def grouped(metric, *columns, **named):
    groups = rs.GroupBy(metric)
    groups.update(*columns, key=KEYS, **named)
    return groups


@pytest.mark.parametrize("weights", [None, WEIGHTS, pd.Series(WEIGHTS)[::-1]])
def test_it_is_the_average_of_the_results(weights):
    suite = rs.Suite(rs.RMSE(), rs.MedianAE())
    for metric in suite, rs.Rolling(suite, 5):
        groups = grouped(metric, Y, A)
        frame = groups.to_frame()
        each = None if weights is None else frame.key.map(WEIGHTS)
        expected = {name: np.average(frame[name], weights=each) for name in suite.members}
        assert groups.mean(weights) == pytest.approx(expected, rel=1e-14)
    outputs = grouped(rs.PerOutput(rs.RMSE()), np.c_[Y, Y], np.c_[A, C]).mean(weights)
    assert outputs == pytest.approx([grouped(rs.RMSE(), Y, p).mean(weights) for p in (A, C)])
    bounded = grouped(rs.WithInterval(rs.RMSE()), Y, A).mean(weights)
    assert bounded.low < bounded.value == pytest.approx(outputs[0])


def test_the_groups_are_the_units_of_bounds():
    biases = list(grouped(rs.MBE(), Y, A).result().values())
    expected = stats.ttest_1samp(biases, 0).confidence_interval()
    _, low, high = grouped(rs.WithInterval(rs.MBE()), Y, A).mean()
    assert high - low == pytest.approx(expected.high - expected.low, rel=0.1)
    board = rs.Leaderboard(rs.MAE(), ["c", "a", "b"], looks="one")
    ranking = grouped(board, Y, {"a": A, "b": B, "c": C}).mean()
    assert set(ranking.contenders) == {"a", "b"}
    assert ranking.values["c"] == pytest.approx(grouped(rs.MAE(), Y, C).mean())
    assert grouped(rs.Compare(rs.MAE(), looks="one"), Y, A, C).mean().better == "a"


def by_store(errors, store, metric=None, **named):
    groups = rs.GroupBy(rs.WithInterval(metric or rs.MBE()))
    groups.update(np.zeros_like(errors), errors, key=store, **named)
    return groups


@pytest.mark.parametrize(("days", "kept"), [(28, 1), (300, 0.3)])
def test_bounds_allow_for_shocks_that_the_groups_share(days, kept):
    """With 300 days, small stores have a block for each day, and large ones share blocks."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        store, day = np.nonzero(rng.random((30, days)) < np.linspace(kept / 3, kept, 30)[:, None])
        errors = rng.normal(0, 0.7, days)[day] + rng.normal(size=len(day))
        _, low, high = by_store(errors, store, block=day).mean()
        covered.append(low < 0 < high)
    assert 0.92 <= np.mean(covered) < 1


def test_a_shared_shock_has_the_bounds_of_its_days_whatever_the_weights():
    store, day = np.divmod(np.arange(140), 14)
    shocks = np.r_[A[:7], -A[:7]]
    expected = stats.ttest_1samp(shocks, 0).confidence_interval()
    for block in day, (day, store), (day, day * 0, store * 0, day * 0):
        found = by_store(shocks[day], store, block=block).mean(WEIGHTS)
        assert found[1:] == pytest.approx(tuple(expected))
    # A huge store without shocks hides them from the total, but not from the mean.
    found = by_store(shocks[day] * (store > 0), store, block=day, w=1e6 ** (store == 0)).mean()
    assert found.high > 0.9 * expected.high
    assert np.isnan(by_store(shocks[day], store, block=day % 2).mean().low)
    assert np.isfinite(by_store(shocks[day], store, block=(day,) * 4).mean().low)


def test_blocks_of_whole_groups_count_once():
    for metric in rs.RMSE(), rs.MedianAE():
        plain = by_store(A, KEYS, metric).mean(WEIGHTS)
        for block in KEYS, KEYS * 0:
            assert by_store(A, KEYS, metric, block=block).mean(WEIGHTS) == pytest.approx(plain)
    store = np.arange(40)
    regions = rs.WithInterval(rs.MBE())(np.zeros(40), A[:40], block=store // 5)
    assert by_store(A[:40], store, block=store // 5).mean() == pytest.approx(regions)


def test_blocks_count_in_each_bucket_and_output():
    store, day = np.divmod(np.arange(900), 30)
    errors = np.c_[A + Y[day], C]
    groups = rs.GroupBy(rs.Timeline(rs.WithInterval(rs.PerOutput(rs.MBE())), "year"))
    groups.update(errors * 0, errors, key=store, block=day, t=4e7 * (day % 2))
    for year, found in enumerate(groups.mean().values()):
        rows = day % 2 == year
        each = [by_store(e[rows], store[rows], block=day[rows]).mean() for e in errors.T]
        assert np.transpose(found) == pytest.approx(np.array(each))


def test_windows_and_undefined_groups():
    rows = {"y_true": [1, 3, 8, 6], "y_pred": [0] * 4, "key": list("aaba")}
    rows["t"] = [0, 0, 0, 86_400]
    days, hour = rs.GroupBy(rs.Timeline(rs.MAE(), "day")), timedelta(hours=1)
    latest = rs.GroupBy(rs.TimeRolling(rs.WithInterval(rs.MAE()), hour))
    assert days.mean() == {}
    assert np.isnan(latest.mean()).all()
    days.update(**rows)
    latest.update(**rows)
    assert (list(days.mean().values()), latest.mean().value) == ([5, 6], 6)
    fits = rs.GroupBy(rs.R2())
    fits.update([1, 3, 8], [1, 3, 0], key=["a", "a", "b"])
    assert np.isnan(fits.mean())
    assert fits.mean({"a": 1, "b": 0}) == 1


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({0: 1}, "none for the group"),
        (WEIGHTS | {0: -1}, "not negative"),
        (WEIGHTS | {0: None}, "finite"),
        (pd.Series([1, 1], [0, 0]), "a key twice"),
        ([1, 2], "a dict or a series"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises((TypeError, ValueError), match=message):
        grouped(rs.MAE(), Y, A).mean(weights)


def test_a_table_of_means_follows_the_order_of_categories():
    sizes = pd.Categorical([*"LSML"], [*"SML"], ordered=True)
    groups = rs.GroupBy(rs.MAE(), ["size", "shop"])
    groups.update([1, 2, 3, 7], [0] * 4, key=(sizes, [1, 1, 1, 2]))
    table = Means(groups, ("shop",)).snapshot().table()
    assert (table["size"].tolist(), table["mae"].tolist()) == ([*"SML"], [2, 3, 4])
