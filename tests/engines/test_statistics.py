"""Each engine gives the statistics that the compiled loops give, on awkward values."""

import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import runscore as rs
from runscore import expressions as x
from runscore.expressions import e, mean, p, y
from tests.engines.conftest import Engine
from tests.metrics.oracles import METRICS, Exact
from tests.metrics.own_metrics import Cauchy, Cost, LogSpread
from tests.metrics.test_accuracy import SIX, assert_within, power_of, samples, suite_of, takes

N = 3000
NAN, INF = math.nan, math.inf


def ordinary(n=N, seed=0):
    rng = np.random.default_rng(seed)
    targets = rng.lognormal(1, 1, n)
    rows = {"y_true": targets, "y_pred": targets * rng.lognormal(0, 0.3, n)}
    return rows | {"w": rng.uniform(-0.1, 2, n).clip(0), "k": rng.integers(4, size=n)}


def formula(expression):
    return type(
        f"Formula{expression.identity.hex()}", (rs.Metric,), {"formula": lambda _: expression}
    )()


@pytest.mark.parametrize("columns", [{}, {"w": "w", "key": "k"}], ids=["plain", "weighted groups"])
def test_the_catalogue(engine, columns):
    rows = ordinary()
    rows["y_pred"][::7] = rows["y_true"][::7]
    rows["y_pred"][1::7] *= 40
    wanted = [m for m in METRICS if engine.name != "spark" or power_of(m) in (0, 1, 2, 2.7)]
    suite = suite_of(*wanted, Cost(), LogSpread())
    engine.check(rows, rs.GroupBy(suite) if columns else suite, **columns)


def test_zero_targets_and_predictions(engine):
    rows = {"y_true": [0.0, -0.0, 0.0, 2.0, 0.0, 0.0], "y_pred": [1.0, 1.0, 0.0, 0.0, 1.0, -1.0]}
    rows["k"] = [0, 1, 2, 3, 4, 4]
    percentages = [rs.MAPE(), rs.MPE(), rs.SMAPE(), rs.WAPE(), rs.ZeroTargets(), rs.R2(True)]
    found = engine.check(rows, rs.GroupBy(rs.Suite(*percentages)), key="k")
    assert found[1].result()["mpe"] == -INF
    counts = rs.Suite(rs.PoissonDeviance(), rs.D2Tweedie(1.5), on_invalid="skip")
    assert engine.check(rows, rs.GroupBy(counts), key="k").skipped == 3


def test_operations_follow_ieee_754(engine):
    odd = y / p  # takes the values NaN, ±inf and ±0 too
    terms = [odd, 1 / odd, x.log(odd), x.sqrt(odd), x.exp(odd), x.log1p(odd), x.expm1(odd)]
    terms += [odd < 1, odd > 1, odd >= odd, odd == odd, x.where(odd, 1, 2), y**p, odd**-1, odd**0.5]
    terms += [x.minimum(odd, 1), x.minimum(1, odd), x.maximum(odd, 1), x.maximum(1, odd)]
    values = [-800.0, -1.0, -0.5, 0.0, 1e-3, 3.0]
    pairs = [(a, b) for a in values for b in (-1.0, 0.0, 0.5, 3.0)] + [(800.0, 1.0)]
    rows = dict(zip(["y_true", "y_pred"], zip(*pairs, strict=True), strict=True))
    rows["k"] = range(len(pairs))
    kinds = [(t == t) + 2 * (t == INF) + 4 * (t == -INF) for t in terms]
    values = [x.where(abs(t) < INF, t, 0) for t in terms]
    summaries = [mean(kind * 1000 + value) for kind, value in zip(kinds, values, strict=True)]
    engine.check(rows, rs.GroupBy(suite_of(*map(formula, summaries))), key="k")
    extremes = suite_of(formula(x.largest(odd)), formula(x.quantile(odd, 0.5)))
    engine.check(rows, rs.GroupBy(extremes, on_invalid="skip"), key="k")


def test_an_overflow_or_underflow_changes_no_result(engine):
    streams = "out of range" if engine.name == "postgres" else ""
    for size in 1e200, 1e-200:
        rows = {"y_true": [size, 3 * size], "y_pred": [0.0, 0.0]}
        found = engine.check(rows, rs.Suite(rs.MAE(), rs.MSE()), streams=streams)
        assert found.result() == {"mae": 2 * size, "mse": size * size}


def test_integers_decimals_and_booleans_are_read_as_doubles(engine):
    rows = {
        "big": pa.array([2**63 - 1, -(2**53) - 1, 7]),
        "small": pa.array([-(2**31), 2**31 - 1, 2], pa.int32()),
        "money": pa.array(map(Decimal, ["0.1", "1234567890123456.789", "7"]), pa.decimal128(38, 9)),
        "single": pa.array([0.1, 3, 1e30], pa.float32()),
        "flag": [True, False, True],
    }
    suite = rs.Suite(rs.Suite(), rs.MAPE())
    engine.check(rows, suite, y_true="big", y_pred="small")
    engine.check(rows, suite, y_true="money", y_pred="single", w="flag")


def test_a_long_sum_does_not_drift(engine):
    n, series = (
        2_000_000,
        {"spark": "range(2000000)"}.get(engine.name, "generate_series(1, 2000000)"),
    )
    double = "double" if engine.name == "spark" else "float8"
    query = f"select cast('0.1' as {double}) as y_true, cast(0 as {double}) as y_pred from {series}"
    found = engine.score(engine.query(query))
    assert found.count == n
    assert found.result()["mae"] == pytest.approx(0.1, rel=4e-15, abs=0)
    assert math.isnan(found.result()["r2"])


@pytest.mark.parametrize("w", [None, "w"])
def test_groups_at_very_different_offsets_and_scales(engine, w):
    rng, n = np.random.default_rng(0), 400
    offsets, scales = [0, 1e15, -1e9, 1e-50, 1e50, 0, 0.1], [1, 1, 1e-3, 1e-60, 1e45, 0, 0]
    keys = [None, *"abcdef"]
    targets, errors = rng.normal(size=(2, len(keys), n)) * np.array(scales)[:, None]
    targets += np.array(offsets)[:, None]
    rows = {"y_true": targets.ravel(), "y_pred": (targets + errors).ravel()}
    weights = 10 ** rng.uniform(-3, 3, targets.shape) if w else np.ones(targets.shape)
    rows |= {"w": weights.ravel(), "k": np.repeat(keys, n).tolist()}
    found = engine.score(engine.load(rows), rs.GroupBy(suite_of(*SIX)), key="k", w=w)
    for key, *columns in zip(keys, targets, targets + errors, weights, strict=True):
        assert_within(1e-13, SIX, Exact(*columns, rounded=False), [found[key].result()])


def test_an_outlier_that_the_first_rows_do_not_foretell(engine):
    targets = np.r_[np.zeros(100), 1e30, np.full(N, 0.1), -1e30, 1e15 + np.arange(N) % 3]
    rows = {"y_true": targets, "y_pred": np.zeros(len(targets))}
    found = engine.check(rows, rs.Suite(rs.MAE(), rs.ResidualStd()))
    exact = sum(map(Fraction, np.abs(targets))) / len(targets)
    assert found.result()["mae"] == pytest.approx(float(exact), rel=1e-15)


@settings(max_examples=25, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(sample=st.booleans().flatmap(lambda s: samples(st.sampled_from([1, 2, 9, 300]), s)))
def test_the_bounds_hold_against_exact_arithmetic(database, sample):
    table = database.load(dict(zip(["y_true", "y_pred", "w"], sample, strict=True)))
    for w, columns in ("w", sample), (None, sample[:2]):
        found = rs.score(table, suite_of(*SIX), w=w).result()
        assert_within(1e-13, SIX, Exact(*columns, rounded=False), [found])


@settings(max_examples=12, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(sample=samples(st.integers(2, 14), False))
def test_the_catalogues_bounds_hold_too(postgres, request, sample):
    metrics = [m for m in METRICS if -1 <= power_of(m) <= 3 and takes(m, *sample[:2])]
    table = Engine("postgres", request).load(
        dict(zip(["y_true", "y_pred", "w"], sample, strict=True))
    )
    found = rs.score(table, suite_of(*metrics), w="w").result()
    assert_within(1e-12, metrics, Exact(*sample), [found])


@pytest.mark.parametrize("accuracy", [0.9, 0.005, 1e-6])
def test_a_sketch_has_the_very_same_bins(engine, accuracy):
    edges = np.ldexp(np.arange(120, 264), np.arange(144) % 5 * 40 - 90)
    sizes = np.r_[edges, np.nextafter(edges, 0), np.nextafter(edges, INF), 0, 5e-324, 1e308]
    values = np.r_[sizes, -sizes, np.random.default_rng(0).normal(size=N)]
    rows, metric = {"y_true": values, "y_pred": 0 * values}, formula(x.quantile(e, 0.3, accuracy))
    found = engine.score(engine.load(rows), metric)
    assert rs.dumps(found) == rs.dumps(rs.score(pa.table(rows), metric))


def test_named_inputs(engine):
    rows, levels = ordinary(), [0.1, 0.5, 0.9]
    rows |= {"lower": rows["y_pred"] * 0.7, "upper": rows["y_pred"] * 1.4, "std": rows["w"]}
    rows |= {"naive_mae": rows["k"], "the price": rows["w"] + 1}
    members = [rs.Coverage(0.8), rs.MSIS(0.8), rs.MASE(), rs.NormalNLL(), rs.WQL(levels)]
    members += [rs.QuantileCalibration(levels), formula(mean(abs(e) * x.column("price")))]
    columns = {"quantiles": ["lower", "y_pred", "upper"], "price": "The Price"}
    assert engine.check(rows, rs.Suite(*members, on_invalid="skip"), **columns).skipped


def test_what_cannot_be_lowered_streams_and_the_log_says_why(engine):
    rows = ordinary(50)
    engine.check(rows, rs.GroupBy(Cauchy()), key="k", streams="is NumPy code")
    engine.check(rows, rs.NormalCRPS(), std="y_pred", streams="no erf")
    engine.check(rows, rs.CRPS(), samples=["y_pred", "w"], streams="whole list")


def test_a_database_gives_its_rows_in_order_to_a_window(database):
    database.check(ordinary(50), rs.Rolling(rs.MAE(), 5), streams="order of rows")
