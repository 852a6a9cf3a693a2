"""The stated error bounds hold against exact arithmetic, by every route that rows can take."""

import math
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import runscore as rs
from tests.metrics.oracles import (
    CORE,
    EVERY_KIND,
    METRICS,
    ORACLES,
    POWERS,
    Exact,
    error_of,
    name_of,
    unit_deviance,
)

SIX = [metric for metric in EVERY_KIND if isinstance(metric, CORE)]


def sizes(reach):
    return st.builds(lambda m, k: m * 10.0**k, st.floats(1, 9.99), st.integers(-reach, reach - 1))


@st.composite
def samples(draw, lengths, signed, reach=99):
    """Hypothesis picks the kind of trouble and its scale; NumPy fills in the rows."""
    n, rng = draw(lengths), np.random.default_rng(draw(st.integers(0, 2**32)))
    size = draw(sizes(reach))

    def wide(reach):
        return 10 ** rng.uniform(-reach, reach, n)

    def near(values):
        return values * (1 + 2.0 ** draw(st.integers(-53, -1)) * rng.uniform(-1, 1, n))

    def pick(*makers):
        return np.array(draw(st.sampled_from(makers))(), float)

    y = pick(
        lambda: near(size),
        lambda: 1e15 + rng.integers(-8, 9, n) / 8,
        lambda: size * rng.uniform(0.2, 1, n),
        lambda: wide(reach),
        lambda: np.full(n, size),
    )
    w = pick(lambda: np.ones(n), lambda: wide(30), lambda: wide(0.5) * draw(sizes(29)))
    if draw(st.booleans()):  # a light outlier, where a block might take its centre
        at = draw(st.sampled_from([0, n // 2, -1]))
        y[at], w[at] = draw(sizes(reach)), 1e-30
    p = pick(
        lambda: near(y), lambda: rng.permutation(y), lambda: y * wide(0.7), lambda: wide(reach)
    )
    if signed:
        y *= pick(lambda: np.ones(n), lambda: -np.ones(n), lambda: rng.choice([-1, 0, 1], n))
        p *= pick(lambda: np.ones(n), lambda: np.sign(y))
    elif draw(st.integers(0, 3)) == 3:
        y *= rng.choice([0, 1], n)
    return y, p, w


def routes(template, y, p, w):
    """The result of one batch, of single rows, of a tree of merges, and of a group among others."""
    n, rng = len(y), np.random.default_rng(len(y))
    yield template(y, p, w=w)

    rows = template.fresh()
    for row in zip(y, p, w, strict=True):
        rows.update(*row[:2], w=row[2])
    yield rows.result()

    parts = []
    for piece in np.split(rng.permutation(n), np.sort(rng.integers(n, size=5))):
        parts.append(template.fresh())
        parts[-1].update(y[piece], p[piece], w=w[piece])
    while len(parts) > 1:
        taken = parts.pop(rng.integers(len(parts)))
        parts[rng.integers(len(parts))].merge(taken)
    yield parts[0].result()

    groups = rs.GroupBy(template)
    groups.update(y, p, w=w, key=rng.integers(3, size=n))
    yield groups.total().result()


@cache
def suite_of(*metrics):
    return rs.Suite(**{f"m{i}": metric for i, metric in enumerate(metrics)})


def assert_within(bound, metrics, exact, results):
    expected = [ORACLES[type(metric)](metric, exact) for metric in metrics]
    for route, result in enumerate(results):
        for metric, found, (value, scale) in zip(metrics, result.values(), expected, strict=True):
            assert error_of(found, value, scale) <= bound, (metric, route, found, float(value))
            assert math.isnan(found) or metric.bounds[0] <= found <= metric.bounds[1]


def takes(metric, y, p):
    try:
        metric(y, p)
    except ValueError:
        return False
    return True


def power_of(metric):
    return getattr(metric, "power", 0)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(samples(st.integers(1, 20) | st.sampled_from([100, 513, 1100]), signed=True))
def test_the_core_metrics(sample):
    assert_within(1e-13, SIX, Exact(*sample, rounded=False), routes(suite_of(*SIX), *sample))


@settings(max_examples=120, deadline=None, derandomize=True)
@given(st.booleans().flatmap(lambda signed: samples(st.integers(1, 14), signed)))
def test_the_catalogue(sample):
    metrics = [m for m in METRICS if -1 <= power_of(m) <= 3 and takes(m, *sample[:2])]
    assert_within(1e-12, metrics, Exact(*sample), routes(suite_of(*metrics), *sample))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.booleans().flatmap(lambda signed: samples(st.integers(1, 14), signed, reach=40)))
def test_powers_that_would_overflow_on_the_widest_values(sample):
    metrics = [m for m in METRICS if not -1 <= power_of(m) <= 3 and takes(m, *sample[:2])]
    if metrics:
        assert_within(1e-12, metrics, Exact(*sample), routes(suite_of(*metrics), *sample))


@pytest.mark.parametrize(("offset", "spread"), [(1e15, 1), (1e9, 1), (5, 2), (1e-100, 1e-110)])
def test_a_long_stream(offset, spread):
    """Few distinct rows, each repeated, so that the exact answer is that of weighted rows."""
    rng = np.random.default_rng(0)
    y, p = offset + spread * rng.uniform(-1, 1, (2, 12))
    w = rng.lognormal(0, 3, 12)
    picks = np.sort(rng.integers(12, size=400_000))  # sorted, so that the mean keeps drifting
    exact = Exact(y, p, w)
    exact.w = [each * int(times) for each, times in zip(exact.w, np.bincount(picks), strict=True)]
    exact.n, exact.weight = len(picks), sum(exact.w)
    for metrics, bound in (SIX, 1e-13), ([*EVERY_KIND, rs.D2Tweedie(1), rs.D2Tweedie(2.3)], 1e-12):
        suite = suite_of(*metrics).fresh()
        suite.update(y[picks], p[picks], w=w[picks])
        assert_within(bound, metrics, exact, [suite.result()])
        for _ in range(20):  # 400 billion rows
            suite.merge(suite)
        longer = Exact(y, p)
        longer.w, longer.weight, longer.n = exact.w, exact.weight, exact.n * 2**20
        assert_within(bound, metrics, longer, [suite.result()])


def test_many_single_rows_do_not_drift():
    suite = suite_of(*SIX).fresh()
    y, p = [1e15 + 0.125, 1e15 - 1, 1e15 + 0.875], [1e15, 1e15 - 0.25, 0.1 + 1e15]
    for row in list(zip(y, p, strict=True)) * 300_000:
        suite.update(*row, w=0.1)
    exact = Exact(y, p)
    exact.n = 900_000
    assert_within(1e-13, SIX, exact, [suite.result()])


@pytest.mark.parametrize("power", POWERS)
def test_a_deviance_at_every_ratio(power):
    """Row by row, where an error cannot hide behind a larger term."""
    steps = 2.0 ** np.arange(-52, 0, 1.3)
    ratios = [*(1 + steps), *(1 - steps), *2.0 ** np.arange(-5, 5, 0.13), 1e-40, 1e40]
    y = 3.7 * np.array(ratios)
    found = rs.GroupBy(rs.TweedieDeviance(power))(y, np.full_like(y, 3.7), key=np.arange(len(y)))
    for target, value in zip(y, found.values(), strict=True):
        exact = unit_deviance(Fraction(target), Fraction(3.7), power)
        assert error_of(value, exact, exact) <= (1e-14 if 0.03 < target < 300 else 2e-13)


@pytest.mark.parametrize("metric", [rs.MSLE(), rs.LogCosh()], ids=name_of)
def test_logarithms_at_every_distance(metric):
    for p in -1 + 2**-53, -0.5, 0.0, 1e-100, 7.0, 1e15:
        for gap in 10.0 ** np.arange(-100, 100, 3.7):
            exact = Exact([p + gap], [p])
            assert error_of(metric(p + gap, p), *ORACLES[type(metric)](metric, exact)) <= 1e-14


@pytest.mark.parametrize("metric", [m for m in METRICS if m.bounds[0] == 0], ids=name_of)
def test_an_overflow_is_not_nan(metric):
    assert not math.isnan(metric([1e-300, 1e150, 1, 2], [1e300, 1e-300, 2, 1]))
