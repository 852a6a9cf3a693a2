"""The mean of groups' results."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import runscore as rs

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
