"""A series of results from one call."""

import numpy as np
import pytest

import runscore as rs
from runscore.core.view import split
from tests.nestings import (
    HOUR,
    NESTINGS,
    assert_same_results,
    feed,
    filled,
    pick,
    rows_for,
    skipping,
)

TRACEABLE = {name: each for name, each in NESTINGS.items() if "timeline" not in name}


def numbers(result):
    if isinstance(result, rs.Ranking):
        result = {name: (result.values[name], result.gaps[name]) for name in sorted(result.values)}
    if isinstance(result, dict | tuple):
        parts = result.values() if isinstance(result, dict) else result[:3]
        return np.concatenate(list(map(numbers, parts)))
    return np.ravel(result)


def trace(accumulator, rows, every):
    return rs.trace(accumulator, every=every, **rows)


@pytest.mark.parametrize("template", TRACEABLE.values(), ids=TRACEABLE)
@pytest.mark.parametrize("every", [1, 4])
def test_a_trace_is_a_loop_of_updates_and_reads(template, every):
    traced, looped = filled(skipping(template), 5), filled(skipping(template), 5)
    rows = rows_for(template, 26, start=1_700_005_000)
    if "key" not in rows:
        rows["y_true"][3], rows["w"][7] = np.nan, 0
    series = split(trace(traced, rows, every))
    assert len(series) == 26 // every
    for i in range(26):
        result = feed(looped, pick(rows, i)).result()
        if (i + 1) % every == 0:
            expected = result[rows["key"][i]] if "key" in rows else result
            np.testing.assert_allclose(numbers(series[i // every]), numbers(expected), 1e-10)
    assert_same_results(traced, looped)
    assert traced.skipped == looped.skipped


def hard_rows(kind, n=700):
    rng = np.random.default_rng(0)
    y, noise, w = rng.normal(size=n), rng.normal(size=n), np.ones(n)
    rare = rng.random(n) < 0.01
    match kind:
        case "offset":
            y = 1e15 + np.round(3 * y)
        case "steps":
            y += 1e12 * np.cumsum(rare)
        case "outliers":
            y[rare] *= 1e9
        case "overflow":
            y[rare] *= 1e200
        case "constant stretches":
            y, noise = 0.1 * np.cumsum(rare), noise * (np.arange(n) % 200 < 90)
        case "gaps":
            y[rare], w = np.nan, rng.random(n) < 0.6
        case "wild weights":
            w = 10 ** rng.uniform(-30, 30, n)
        case "heavy rows":
            y, w = y + 1e6 * rare, 1 + 1e9 * rare
        case "light outliers":
            y, w = y + 1e9 * rare, np.where(rare, 1e-20, 1)
    return y, y + noise, w


@pytest.mark.parametrize(
    "kind",
    [
        *("plain", "offset", "steps", "outliers", "overflow", "constant stretches"),
        *("gaps", "wild weights", "heavy rows", "light outliers"),
    ],
)
@pytest.mark.parametrize(("size", "every"), [(12, 1), (50, 3), (301, 1)])
def test_a_rolling_trace_is_as_accurate_as_a_fresh_accumulator(kind, size, every):
    suite = rs.Suite(rs.Suite(), rs.AdjustedR2(1), rs.Pearson(), on_invalid="skip")
    (y, p, w), window = hard_rows(kind), rs.Rolling(suite, size)
    window.update(y[:5], p[:5], w=w[:5])
    series = rs.trace(window, y[5:], p[5:], every, w=w[5:])
    (valid,) = np.nonzero(np.isfinite(y) & (w > 0))
    windows = (valid[valid < end][-size:] for end in range(5 + every, len(y) + 1, every))
    fresh = [suite(y[rows], p[rows], w=w[rows]) for rows in windows]
    expected = {name: np.array([each[name] for each in fresh]) for name in series}
    for name, values in expected.items():
        scale = expected["mae"] if name == "mbe" else np.maximum(1, 1 - values)
        scale = values if name in ("mae", "mse", "rmse") else scale
        finite = np.isfinite(values)
        np.testing.assert_array_equal(series[name][~finite], values[~finite], name)
        assert (abs(series[name][finite] - values[finite]) <= 1e-13 * scale[finite]).all(), name


def test_trace_takes_an_accumulator():
    with pytest.raises(TypeError, match="accumulator"):
        rs.trace(rs.MAE, [1], [1])


def test_a_row_in_no_group_reads_nan():
    series = rs.trace(rs.GroupBy(rs.MAE()), [1, 2, 3], [0, 0, 0], key="a", w=[1, 0, 1])
    np.testing.assert_array_equal(series, [1, np.nan, 2])


def test_too_few_rows_give_empty_arrays_and_are_still_taken():
    suite = rs.Suite()
    assert rs.trace(suite, [], [])["mae"].shape == (0,)
    assert rs.trace(suite, [1, 2], [0, 0], every=3)["r2"].shape == (0,)
    assert suite.count == 2


@pytest.mark.parametrize(
    ("template", "arguments", "error", "message"),
    [
        (rs.MAE(), {"every": 0}, ValueError, "every must be from 1"),
        (rs.MAE(), {"every": 1.5}, TypeError, "every must be a whole number"),
        (rs.MAE(), {"w": [1, -1]}, ValueError, "w is -1.0 in row 1"),
        (rs.GroupBy(rs.MAE(), max_groups=3), {"key": [0, 9]}, ValueError, "max_groups"),
        (rs.Timeline(rs.MAE(), "day"), {"t": 0}, ValueError, "a series already"),
    ],
)
def test_a_refused_trace_changes_nothing(template, arguments, error, message):
    accumulator = filled(template)
    with pytest.raises(error, match=message):
        rs.trace(accumulator, [1, 2], [0, 0], **arguments)
    assert rs.dumps(accumulator) == rs.dumps(filled(template))


def test_every_may_be_a_narrow_integer():
    found = rs.trace(rs.Rolling(rs.MAE(), 1), np.arange(300), np.zeros(300), every=np.int8(100))
    assert found.tolist() == [99, 199, 299]


def test_a_trace_goes_on_after_groups_are_forgotten():
    groups = rs.GroupBy(rs.TimeRolling(rs.MAE(), HOUR), forget_after=1)
    rows = {"key": [*"abacb"], "t": 3600 * np.array([0, 10, 10, 20, 30])}
    assert rs.trace(groups, [1, 5, 2, 7, 3], [0] * 5, **rows).tolist() == [1, 5, 2, 7, 3]
