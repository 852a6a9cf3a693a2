"""The expression language, and users' own metrics written in it."""

import operator
import pickle
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

import runscore as rs
from runscore import expressions as x
from runscore.expressions import e, mean, p, term, y
from tests.metrics.own_metrics import OWN, Cauchy, Cost, LogSpread

VALUES = [-1e300, -2.5, -1, -0.999, -0.3, -1e-200, 0, 5e-324, 1e-17, 0.4, 0.42, 1, 2, 800, 1e308]
A, B = (grid.ravel() for grid in np.meshgrid(VALUES, VALUES))
rng = np.random.default_rng(0)
Y, P, W = rng.lognormal(0, 1, (3, 700))


def metric_of(formula, domain=(), **settings):
    methods = {"formula": lambda _: formula, "domain": lambda _: domain}
    return type("Own", (rs.Metric,), methods)(**settings)


BINARY = ["add", "sub", "mul", "truediv", "pow", "lt", "le", "gt", "ge", "eq", "ne"]
OPERATIONS = {
    **{name: lambda m, a, b, name=name: getattr(operator, name)(a, b) for name in BINARY},
    **{
        f"number {name}": lambda m, a, b, name=name: getattr(operator, name)(np.float64(2), b)
        for name in BINARY
    },
    **{
        name: lambda m, a, b, name=name: getattr(m, name)(a)
        for name in ("sqrt", "log", "log1p", "exp", "expm1")
    },
    "square": lambda m, a, b: a**2,
    **{f"power {n}": lambda m, a, b, n=n: a**n for n in (0.5, 1, 1.5, 3, 4, 7.5, 8, 8.5, -3)},
    "half powers of inf and −0": lambda m, a, b: 1 / (a / b) ** 1.5,
    "negative": lambda m, a, b: -a,
    "abs": lambda m, a, b: abs(a),
    "minimum": lambda m, a, b: m.minimum(a, m.sqrt(b)),
    "maximum": lambda m, a, b: m.maximum(m.sqrt(a), b),
    "log1p of inf and NaN": lambda m, a, b: m.log1p(a / b),
    "where": lambda m, a, b: m.where(a, b, 7),
    "and": lambda m, a, b: (a > 0) & (b > 0),
    "or": lambda m, a, b: (a > 0) | (b > 0),
    "not": lambda m, a, b: ~(a > b),
}


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_each_operation_against_numpy(operation):
    with np.errstate(all="ignore"):
        expected = operation(np, A, B).astype(float)
    as_term = metric_of(x.largest(operation(x, y, p)), on_invalid="skip")
    as_formula = metric_of(operation(x, x.largest(y), x.largest(p)))
    for found in (
        [as_term(a, b) for a, b in zip(A, B, strict=True)],
        [as_term(np.full(19, a), np.full(19, b)) for a, b in zip(A, B, strict=True)],
        [as_formula(a, b) for a, b in zip(A, B, strict=True)],
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-15)


@pytest.mark.parametrize("name", ["log", "log1p", "exp", "expm1"])
def test_elementary_functions_over_their_whole_range(name):
    near = np.linspace(-3, 3, 3001)
    values = np.r_[near, near * 248, 709.5, -708.5, np.exp(near * 236), 1 + near * 1e-9, 1e-310]
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(values.astype(np.longdouble)).astype(float)
    values, expected = values[np.isfinite(expected)], expected[np.isfinite(expected)]
    each_row = rs.GroupBy(metric_of(x.largest(getattr(x, name)(y))))
    found = each_row(values, values, key=np.arange(len(values)))
    np.testing.assert_allclose(list(found.values()), expected, rtol=1e-15)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (mean(y * p), np.average(Y * P, weights=W)),
        (mean(3), 3),
        (x.variance(e), np.cov(Y - P, aweights=W, ddof=0)),
        (x.covariance(p, e), np.cov(P, Y - P, aweights=W, ddof=0)[0, 1]),
        (x.largest(-y), -Y.min()),
        (x.smallest(e), (Y - P).min()),
        (x.count, len(Y)),
        (x.quantile(e, 0.1, 1e-6), np.quantile(Y - P, 0.1, weights=W, method="inverted_cdf")),
    ],
    ids=repr,
)
def test_each_statistic_against_numpy(formula, expected):
    tolerance = 1e-6 if formula.op == "quantile" else 1e-13
    assert metric_of(formula)(Y, P, w=W) == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: abs(e), "sum it up"),
        (lambda: mean(y - mean(y)), "cannot be part of a term"),
        (lambda: mean(e if e > 0 else 0), "no truth value"),
        (lambda: mean(0 < e < 1), "no truth value"),
        (lambda: mean(np.clip(e, 0, 1)), "term"),
        (lambda: mean(np.abs(e)), "term"),
        (lambda: mean(e + "1"), "a number or an expression"),
        (lambda: mean(term(e)), "a function"),
        (lambda: None, "a number or an expression"),
    ],
)
def test_mistakes_in_a_formula_are_explained(build, message):
    with pytest.raises(TypeError, match=message):
        metric_of(build())


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"better": "max"}, "better must be"),
        ({"better": True}, "better must be"),
        ({"bounds": (1, 0)}, "bounds must be"),
    ],
)
def test_a_bad_direction_or_range_is_refused(attributes, message):
    with pytest.raises(ValueError, match=message):
        type("Own", (rs.MAE,), attributes)()


def test_a_domain_may_be_one_condition():
    with pytest.raises(ValueError, match="Own needs 0 < y_true"):
        metric_of(mean(e), y > 0)(0, 1)


def test_a_long_formula():
    total = sum(abs(e - k) for k in range(90))
    expected = np.abs((Y - P)[:, None] - np.arange(90)).sum(axis=1).mean()
    assert metric_of(mean(total))(Y, P) == pytest.approx(expected, rel=1e-13)
    with pytest.raises(ValueError, match="at most 100 operations"):
        metric_of(mean(sum(abs(e - k) for k in range(5000))))


def test_a_part_that_is_used_again_and_again():
    root = y
    for _ in range(30):  # written out, the text would have 2³⁰ parts
        root = (root + y / root) / 2
    metric = metric_of(mean(root))
    assert metric(Y, P) == pytest.approx(np.sqrt(Y).mean(), rel=1e-13)
    assert len(rs.dumps(metric)) < 1000


BY_HAND = [
    lambda y, p, w: np.average(np.where(y > p, 2 * (y - p), p - y), weights=w),
    lambda y, p, w: np.cov(np.log(y / p), aweights=w, ddof=0) ** 0.5,
    lambda y, p, w: np.average(np.log1p((y - p) ** 2 / 4), weights=w),
]


@pytest.mark.parametrize(("metric", "by_hand"), list(zip(OWN, BY_HAND, strict=True)))
def test_an_own_metric_in_every_wrapper(metric, by_hand):
    def expected(rows=slice(None), w=W):
        return pytest.approx(by_hand(Y[rows], P[rows], w[rows]), rel=1e-12)

    t, minute = np.arange(700), timedelta(minutes=1)
    assert metric(Y, P, w=W) == expected()
    assert rs.Rolling(metric, 50)(Y, P, w=W) == expected(t >= 650)
    assert rs.TimeRolling(metric, minute)(Y, P, w=W, t=t) == expected(t >= 640)
    assert rs.Decayed(metric, 30)(Y, P, w=W) == expected(w=W * 2 ** (t / 30))
    assert next(iter(rs.Timeline(metric, minute)(Y, P, w=W, t=t).values())) == expected(t < 60)
    assert rs.GroupBy(metric)(Y, P, w=W, key=t % 3)[1] == expected(t % 3 == 1)
    assert rs.PerOutput(metric)(np.c_[P, Y], np.c_[Y, P], w=W)[1] == expected()
    assert rs.Compare(metric)(Y, Y, P, w=W).b == expected()
    value, low, high = rs.WithInterval(metric)(Y, P, w=W)
    assert low < value < high
    assert value == expected()


def test_terms_with_different_settings_stay_apart():
    found = rs.Suite(a=Cauchy(1), b=Cauchy(2), c=Cost(1), d=Cost(5))(3, 1)
    assert found == pytest.approx({"a": np.log(5), "b": np.log(2), "c": 2, "d": 10})


def test_a_row_whose_term_is_nan_is_invalid():
    metric = metric_of(mean(term(lambda y, p: np.sqrt(y - p))))
    with pytest.raises(ValueError, match=r"row 1.* needs term to be finite"):
        metric([5, 0], [1, 1])
    assert rs.Suite(metric, on_invalid="skip")([5, 0], [1, 1]) == {"own": 2}


@pytest.mark.parametrize(
    ("formula", "bad", "needs"),
    [
        (mean(x.log(y)), -1, "to be finite"),
        (mean(x.log(y)), 0, "to be finite"),
        (mean(e / y), 0, "to be finite"),
        (x.variance(x.sqrt(y)), -1, "to be finite"),
        (x.covariance(p, y**0.5), -1, "to be finite"),
        (mean(x.exp(y)), 1000, "to be finite"),
        (x.smallest(x.sqrt(y)), -1, "not to be NaN"),
        (x.quantile(x.log(y), 0.5), -1, "not to be NaN"),
    ],
    ids=str,
)
def test_an_undefined_term_cannot_spoil_a_result(formula, bad, needs):
    spoiled, keys = np.r_[Y[:5], bad, Y[5:]], np.arange(701) % 2
    with pytest.raises(rs.InvalidRow, match=f"y_true is {bad}.* row 5: Own needs .* {needs}"):
        metric_of(formula)(spoiled, np.r_[P[:5], 1, P[5:]])
    skipping = metric_of(formula, on_invalid="skip")
    groups = rs.GroupBy(skipping, on_invalid="skip")
    groups.update(spoiled, np.r_[P[:5], 1, P[5:]], key=keys)
    skipping.update(bad, 1)
    skipping.update(Y, P)
    assert groups.skipped == skipping.skipped == 1
    assert groups.total().result() == pytest.approx(metric_of(formula)(Y, P), rel=1e-12)
    assert skipping.result() == metric_of(formula)(Y, P)


def test_a_term_that_is_guarded_or_only_ranked_keeps_its_rows():
    assert metric_of(mean(x.where(y == 0, 0, e / y)))([0, 2], [1, 1]) == 0.25
    assert metric_of(x.quantile(abs(e / y), 0.5))([0, 2, 2], [1, 1, 1]) == pytest.approx(0.5, 0.005)


def test_a_term_cannot_change_the_callers_arrays():
    with pytest.raises(ValueError, match="read-only"):
        metric_of(mean(term(lambda y, p: np.abs(y, out=y))))(Y, P)


def test_own_metrics_load_in_another_process():
    suite = rs.Suite(Cost(2), LogSpread(), Cauchy(3))
    suite.update(Y, P)
    script = """
import pickle, sys, runscore as rs
text, pickled = pickle.load(sys.stdin.buffer)
try:
    rs.loads(text)
except rs.StateError as error:
    print(error)
print(pickle.loads(pickled).result())  # which imports the module
print(rs.loads(text).result())
"""
    output = subprocess.check_output(
        [sys.executable, "-c", script],
        input=pickle.dumps((rs.dumps(suite), pickle.dumps(suite))),
        cwd=Path(__file__).parents[2],
    )
    refusal, *results = output.decode().splitlines()
    assert "import the module that defines it" in refusal
    assert results == [str(suite.result())] * 2


def test_a_term_that_sums_the_batch_up_is_refused():
    with pytest.raises(ValueError, match="must give a value for each row"):
        metric_of(mean(term(lambda y, p: np.sqrt(np.mean((y - p) ** 2)))))(Y, P)


def test_a_subclass_may_change_an_inherited_default():
    class Lenient(rs.Huber):
        delta = 2
        on_invalid = "skip"

    assert Lenient()([10, None], [0, 0]) == 18
    assert (Lenient(delta=5).delta, Lenient(delta=5)(10, 0)) == (5, 37.5)


def test_an_attribute_that_the_formula_would_not_see_is_refused():
    class Scaled(rs.Metric):
        factor = 1

        def formula(self):
            return self.factor * mean(e)

    with pytest.raises(AttributeError, match="cannot set 'factor'"):
        Scaled().factor = 5
