"""Each metric's edge cases, settings and description."""

import math
import re
from math import inf, nan
from pathlib import Path

import numpy as np
import pytest
import river.metrics
import sklearn.metrics

import runscore as rs
from runscore.metrics import catalogue
from tests.metrics.oracles import EVERY_KIND, METRICS, ORACLES, name_of

LINE = np.array([1.0, 2, 3])
ZEROS = [0, 0, 0, 0]
CASES = {
    "cancellation": (rs.R2(), 1e9 + LINE, 1e9 + np.array([1, 2, 4]), None, 0.5),
    "no absolute tolerance": (rs.R2(), LINE / 2**20, LINE[::-1] / 2**20, None, -3),
    "float32": (rs.MSE(), np.float32([4096, 1, 1, 1, 1]), np.zeros(5, "f4"), None, 3355444),
    "uint8 MSE": (rs.MSE(), np.uint8([3, 200]), np.uint8([35, 8]), None, 18944),
    "uint8 MAE": (rs.MAE(), np.uint8([3, 200]), np.uint8([35, 8]), None, 112),
    "uint8 MBE": (rs.MBE(), np.uint8([3, 200]), np.uint8([35, 8]), None, 80),
    "overflow inside a term": (rs.LogCosh(), [0], [1000], None, 999.3068528194401),
    "sign of the bias": (rs.MBE(), LINE, [1, 2, 4], None, -1 / 3),
    "small weights": (rs.R2(), LINE, [1, 2, 4], [0.25] * 3, 0.5),
    "zero weight MAE": (rs.MAE(), [1, 5, 9], [2, 0, 0], [1, 0, 0], 1),
    "zero weight maximum": (rs.MaxError(), [1, 5, 9], [2, 0, 0], [1, 0, 0], 1),
    "zero weight count": (rs.Count(), [1, 5, 9], [2, 0, 0], [1, 0, 0], 1),
    "zero weight R2": (rs.R2(), [1, 5, 9], [2, 0, 0], [1, 0, 0], nan),
    "no degrees of freedom": (rs.AdjustedR2(2), LINE, [1, 2, 4], None, nan),
    "ddof of all the rows": (rs.ResidualStd(3), LINE, [1, 2, 4], None, nan),
    "zero target MAPE": (rs.MAPE(), [0, 4], [1, 5], None, inf),
    "zero target MPE": (rs.MPE(), [0, 4], [1, 5], None, -inf),
    "negative zero target": (rs.MPE(), [-0.0, 4], [1, 5], None, -inf),
    "zero target skipped": (rs.MAPE(zeros="skip"), [0, 4], [1, 5], None, 0.25),
    "zero target WAPE": (rs.WAPE(), [0, 4], [1, 5], None, 0.5),
    "only zero targets": (rs.WAPE(), [0, 0], [0, 1], None, inf),
    "only zero targets, hit": (rs.WAPE(), [0, 0], [0, 0], None, 0),
    "only zero targets, skipped": (rs.MAPE(zeros="skip"), [0, 0], [0, 1], None, nan),
    "0/0 SMAPE": (rs.SMAPE(), [0, 4], [0, 5], None, 1 / 9),
    "0/0 MAPE": (rs.MAPE(), [0, 4], [0, 5], None, 0.125),
    "0/0 skipped": (rs.MAPE(zeros="skip"), [0, 4], [0, 5], None, 0.25),
    "negative target": (rs.MAPE(), [-4, 2], [-5, 3], None, 0.375),
    "negative mean": (rs.NRMSE(), [-4, -4], [-5, -3], None, 0.25),
    "zero mean NRMSE": (rs.NRMSE(), [-1, 1], [0, 0], None, nan),
    "zero mean NMBE": (rs.NMBE(), [-1, 1], [1, 1], None, nan),
    "zero mean KGE": (rs.KGE(), [-1, 1], [1, 2], None, nan),
    "negative mean D2": (rs.D2Tweedie(-1), [-3, 1], [1, 2], None, nan),
    "edge of a domain": (rs.MSLE(), [-0.5], [0], None, math.log(2) ** 2),
    "even median": (rs.MedianAE(), [1, 2, 6, 9], ZEROS, None, 4),
    "even median, unit weights": (rs.MedianAE(), [1, 2, 6, 9], ZEROS, [1] * 4, 4),
    "edge of a tolerance": (rs.WithinTolerance(abs=1), LINE, [2, 2, 5], None, 2 / 3),
}


@pytest.mark.parametrize(("metric", "y", "p", "w", "expected"), CASES.values(), ids=CASES)
def test_cases_that_trip_other_libraries(metric, y, p, w, expected):
    rows = metric.fresh()
    for i in range(len(y)):
        rows.update(y[i], p[i], w=w and w[i])
    for found in metric(y, p, w=w), rows.result():
        assert found == pytest.approx(expected, rel=1e-15, abs=0, nan_ok=True)


def test_the_merge_formula():
    a, b = (rs.Suite(rs.R2(), rs.MSE(), rs.Pearson()) for _ in "ab")
    a.update([0, 2], [1, 2])
    b.update([10, 11, 15], [9, 14, 12])
    expected = {"r2": 353 / 403, "mse": 4, "pearson": 0.9360082159845133}
    assert a.merge(b).result() == pytest.approx(expected, rel=1e-15, abs=0)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        *((kind(), nan) for kind in (rs.R2, rs.ExplainedVariance, rs.Pearson, rs.KGE)),
        *((rs.D2Tweedie(power), nan) for power in (-1, 0, 1, 1.5, 2)),
        (rs.NRMSE("std"), nan),
        (rs.NRMSE("range"), nan),
        (rs.CalibrationSlope(), nan),
        (rs.R2(force_finite=True), 0),
        (rs.ResidualStd(), 0),
    ],
)
def test_a_constant_target_in_shards(metric, expected):
    shards = [metric.fresh() for _ in range(4)]
    for shard, w in zip(shards, [0.1, 0.2, 0.3, 0.7], strict=True):
        shard.update([0.1] * 9, [0.2] * 9, w=w)
    np.testing.assert_equal(rs.merge(shards).result(), expected)


def test_skipping_zero_targets_leaves_other_members_their_rows():
    suite = rs.Suite(rs.MAPE(zeros="skip"), rs.MAE())
    suite.update([0, 4], [3, 5])
    assert (suite.result(), suite.count, suite.skipped) == ({"mape": 0.25, "mae": 2}, 2, 0)


@pytest.mark.parametrize("metric", METRICS, ids=name_of)
def test_no_rows_read_nan(metric):
    np.testing.assert_equal(metric.result(), 0 if isinstance(metric, rs.Count) else nan)


@pytest.mark.parametrize("metric", [m for m in METRICS if m.better is not None], ids=name_of)
def test_a_perfect_model_gets_exactly_the_best_value(metric):
    y = np.random.default_rng(0).lognormal(0, 2, 700)
    best = {"lower": metric.bounds[0], "higher": metric.bounds[1]}.get(metric.better, metric.better)
    assert metric(y, y, w=y[::-1]) == best


@pytest.mark.parametrize(
    "metric",
    [rs.Pearson(), rs.Concordance(), rs.KGE(), rs.SMAPE(), rs.WithinTolerance(rel=1e3)],
    ids=name_of,
)
def test_rounding_takes_no_result_out_of_its_range(metric):
    rng = np.random.default_rng(0)
    y, w, keys = rng.normal(size=6000), rng.uniform(size=6000), np.arange(6000) % 2000
    for factor in 1 + 1e-15, 3, -1, -0.7:
        values = rs.GroupBy(metric)(y, factor * y, w=w, key=keys).values()
        assert metric.bounds[0] <= min(values) <= max(values) <= metric.bounds[1]


@pytest.mark.parametrize(
    ("metric", "y", "p", "message"),
    [
        (rs.MSLE(), -1, 0, "y_true is -1.* row 1: MSLE needs y_true > -1"),
        (rs.RMSLE(), 0, -2, "y_pred is -2.* row 1: RMSLE needs y_pred > -1"),
        (rs.PoissonDeviance(), -1, 1, "needs y_true >= 0"),
        (rs.PoissonDeviance(), 0, 0, "needs y_pred > 0"),
        (rs.GammaDeviance(), 0, 1, "needs y_true > 0"),
        (rs.D2Tweedie(-1), -1, 0, "needs y_pred > 0"),
    ],
)
def test_rows_outside_the_domain(metric, y, p, message):
    with pytest.raises(ValueError, match=message):
        metric([1, y], [1, p])
    suite = rs.Suite(metric, rs.MAE(), on_invalid="skip")
    suite.update([1, y], [3, p])
    assert (suite.result()["mae"], suite.skipped) == (2, 1)


@pytest.mark.parametrize(
    ("kind", "setting", "values"),
    [
        (rs.AdjustedR2, "n_features", [-1, 1.5, True]),
        (rs.ResidualStd, "ddof", [-1, 0.5]),
        (rs.Huber, "delta", [0, -1, inf, nan, "1"]),
        (rs.Pinball, "alpha", [-0.1, 90]),
        (rs.WithinTolerance, "abs", [-1, inf]),
        (rs.WithinTolerance, "rel", [-1, inf]),
        (rs.MAPE, "zeros", ["drop", None]),
        (rs.NRMSE, "by", ["iqr"]),
        (rs.MASE, "scale", [0, -1, inf]),
        (rs.RMSSE, "scale", [0, [1, 2]]),
        (rs.TweedieDeviance, "power", [0.5, inf, -inf]),
        (rs.D2Tweedie, "power", [0.999, nan]),
        (rs.ErrorQuantile, "q", [-0.1, 99]),
        (rs.MedianAE, "accuracy", [0, 1e-7, 1]),
    ],
)
def test_bad_settings_are_refused_by_name(kind, setting, values):
    for value in values:
        with pytest.raises((TypeError, ValueError), match=f"^{setting} must"):
            kind(**{setting: value})


def test_a_metric_reads_the_same_alone_as_among_all_the_others():
    y, p, w = np.random.default_rng(0).lognormal(0, 1, (3, 600))
    suite = rs.Suite(**{f"m{i}": metric for i, metric in enumerate(METRICS)})
    alone = [metric(y, p, w=w) for metric in METRICS]
    assert list(suite(y, p, w=w).values()) == pytest.approx(alone, rel=1e-13)
    assert "'\"" not in rs.dumps(suite), "two statistics have one name"


def test_the_largest_suite_may_have_a_domain_for_each_member():
    suite = rs.Suite(**{f"m{i}": rs.TweedieDeviance(1 + i / 1000) for i in range(1000)})
    assert suite([0, 4], [1, 4])["m500"] == 2


def test_every_metric_is_exported_and_has_an_oracle_and_an_example():
    assert sorted(catalogue.__all__) == sorted(catalogue.CATALOGUE)
    for name, kind in catalogue.CATALOGUE.items():
        assert getattr(rs, name) is kind
        assert kind in ORACLES
        assert f"{name}(" in kind.__doc__.partition(">>>")[2]


def test_the_table_in_the_docs():
    text = (Path(__file__).parents[2] / "docs" / "metrics.md").read_text("utf-8")
    rows = {
        match[1]: [cell.strip() for cell in re.split(r"(?<!\\)\|", match[0])[1:-1]]
        for match in re.finditer(r"^\| `(\w+).*", text, re.MULTILINE)
    }
    assert sorted(rows) == sorted(catalogue.CATALOGUE)
    for metric in EVERY_KIND:
        name = type(metric).__name__
        call, _, domain, better, accuracy, in_sklearn, in_river = rows[name]
        settings = [key for key, _ in metric.blueprint.spec.settings if key != "on_invalid"]
        assert re.findall(r"[( ](\w+)", call) == settings
        words = {None: "", "lower": "lower", "higher": "higher", 0: "near 0", 1: "near 1"}
        assert better == words[metric.better]
        assert bool(domain) == (type(metric).domain is not rs.Metric.domain)
        assert ("`accuracy`" in accuracy) == ("accuracy" in settings)
        assert not in_sklearn or hasattr(sklearn.metrics, in_sklearn.strip("`"))
        assert (f"`{name}`" in in_river) == hasattr(river.metrics, name)
