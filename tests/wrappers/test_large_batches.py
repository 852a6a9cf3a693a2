"""Batches long enough for threads, tallies and growing tables give each cell its exact result."""

from datetime import timedelta
from fractions import Fraction

import numpy as np
import pytest

import runscore as rs
from tests.nestings import HOUR, START

ROWS = 600_000
SUITE = rs.Suite(rs.MAE(), rs.MBE(), rs.R2(), rs.MaxError())


def hard_rows(rng, groups):
    """Each group has its own large offset, and a light outlier comes now and then."""
    y = 1e12 * (1 + groups % 7) + rng.integers(-999, 999, ROWS) / 8
    w = 2.0 ** rng.integers(-3, 3, ROWS)
    outliers = rng.random(ROWS) < 0.01
    y[outliers], w[outliers] = -3e15, 1e-30
    return y, y + rng.integers(-99, 200, ROWS), w


def assert_exact(result, *columns):
    y, p, w = ([Fraction(value) for value in column] for column in columns)

    def mean(term):
        return sum(c * term(a, b) for a, b, c in zip(y, p, w, strict=True)) / sum(w)

    centre, mae = mean(lambda a, _: a), mean(lambda a, b: abs(a - b))
    assert result["mae"] == pytest.approx(mae, rel=1e-13)
    assert result["mbe"] == pytest.approx(mean(lambda a, b: a - b), abs=1e-13 * mae)
    if "max_error" in result:
        assert result["max_error"] == max(abs(a - b) for a, b in zip(y, p, strict=True))
    unexplained = mean(lambda a, b: (a - b) ** 2) / mean(lambda a, _: (a - centre) ** 2)
    assert result["r2"] == pytest.approx(1 - unexplained, abs=1e-13 * max(1, unexplained))


@pytest.mark.parametrize("count", [300, 5000, 40_000])
@pytest.mark.parametrize("form", ["integers", "texts", "pairs", "sorted"])
@pytest.mark.parametrize("suite", [SUITE, rs.Suite()])
def test_groups(count, form, suite):
    rng = np.random.default_rng(count)
    groups, ids = rng.integers(count, size=ROWS), rng.integers(-(2**63), 2**63, count)
    groups = np.sort(groups) if form == "sorted" else groups
    ids[::2] = np.arange(0, count, 2)
    ids = np.char.add("store ", ids.astype(str)) if form == "texts" else ids
    rows = hard_rows(rng, groups)
    key = (ids[groups], groups % 3) if form == "pairs" else ids[groups]
    results = rs.GroupBy(suite)(*rows[:2], w=rows[2], key=key)
    assert len(results) == len(set(groups.tolist()))
    for group in groups[[0, ROWS // 2, -1]]:
        key = (ids[group], group % 3) if form == "pairs" else ids[group]
        assert_exact(results[key], *(column[groups == group] for column in rows))


@pytest.mark.parametrize("in_order", [True, False])
@pytest.mark.parametrize("hours", [250, 9000])
def test_buckets(hours, in_order):
    rng = np.random.default_rng(hours)
    seconds = rng.uniform(0, 3600 * hours, ROWS) + START // 3600 * 3600
    seconds = np.sort(seconds) if in_order else seconds
    buckets = (seconds // 3600).astype(int)
    rows = hard_rows(rng, buckets)
    results = rs.Timeline(SUITE, HOUR)(*rows[:2], w=rows[2], t=seconds)
    assert len(results) == hours
    for start in list(results)[:: hours // 3]:
        inside = buckets == start.timestamp() // 3600
        assert_exact(results[start], *(column[inside] for column in rows))


@pytest.mark.parametrize("half_life", [7, 3000, 10**7])
@pytest.mark.parametrize("by", ["rows", "time", "shuffled time"])
def test_decay(half_life, by):
    rng = np.random.default_rng(half_life)
    y, p = rng.normal(size=(2, ROWS))
    age = rng.permutation(ROWS) if by == "shuffled time" else np.arange(ROWS)[::-1]
    expected = rs.Suite()(y, p, w=np.exp2(-np.minimum(age / half_life, 90)))
    if by == "rows":
        found = rs.Decayed(rs.Suite(), half_life)(y, p)
    else:
        found = rs.Decayed(rs.Suite(), timedelta(seconds=half_life))(y, p, t=START - age)
    assert found == pytest.approx(expected, rel=1e-12, abs=1e-13)


@pytest.mark.parametrize("shape", [(64, 8), (3000, 300), (70, 5000)])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("suite", [SUITE, rs.Suite()])
def test_outputs(shape, order, weighted, suite):
    rng = np.random.default_rng(0)
    y, p = (np.asarray(each, order=order) for each in 1e9 + rng.random((2, *shape)))
    w = rng.integers(3, size=shape[0]) / 2 if weighted else np.ones(shape[0])
    p[rng.integers(shape[0], size=3), shape[1] // 2] = np.nan
    results = rs.PerOutput(suite, on_invalid="skip")(y, p, w=w if weighted else None)
    for output in 0, shape[1] // 2, shape[1] - 1:
        one = {name: values[output] for name, values in results.items()}
        kept = (w > 0) & ~np.isnan(p[:, output])
        assert_exact(one, y[kept, output], p[kept, output], w[kept])


KEYS = {
    "small": lambda codes: codes,
    "negative": lambda codes: -codes,
    "large": lambda codes: (codes + 1) * 10**12,
    "large, then small": lambda codes: np.where(codes < 9, 10**12 + codes, codes),
    "unsigned": lambda codes: codes.astype(np.uint64) + 2**63,
    "floats": lambda codes: codes / 4 - 1,
    "days": lambda codes: np.datetime64("2026-01-01", "us") + codes.astype("m8[D]"),
    "durations": lambda codes: (codes * 3600).astype("m8[s]").astype("m8[ns]"),
    "texts": lambda codes: np.char.add("a long name ", codes.astype(str)),
}


@pytest.mark.parametrize("rows", [100, 140_000])
@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.parametrize("further", ["t", "block", "t and block"])
@pytest.mark.parametrize("form", KEYS)
def test_keys_of_any_type_stay_apart_beside_times_and_blocks(form, further, columns, rows):
    rng, place = np.random.default_rng(rows), np.arange(rows)
    codes = place * 20 // rows + rng.integers(3, size=rows)
    y = np.where(rng.random(rows) < 0.05, np.nan, codes)
    metric, named = rs.MAE(on_invalid="skip"), {}
    if "block" in further:
        metric, named["block"] = rs.WithInterval(metric), place % 5
    if further != "block":
        metric, named["t"] = rs.Timeline(metric, HOUR), START + place % 3 * 3600.0
    groups = rs.GroupBy(metric)
    key = KEYS[form](codes)
    groups.update(y, 0 * y, key=key if columns == 1 else (key, KEYS[form](codes % 2)), **named)
    table = (groups if further == "block" else groups.pooled()).to_columns()
    as_first_seen = list(dict.fromkeys(codes[y == y].tolist()))
    assert table["mae"].tolist() == as_first_seen
    assert table["count"].tolist() == np.bincount(codes[y == y])[as_first_seen].tolist()
