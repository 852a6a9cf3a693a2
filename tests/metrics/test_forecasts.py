"""Probabilistic and scaled metrics, against exact arithmetic, real peers and the laws."""

import re
from datetime import timedelta
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import runscore as rs
from runscore.expressions import column, language, mean, quantiles, y
from runscore.metrics.forecasts import FORECASTS
from runscore.testing import check
from tests.metrics.oracles import mp, name_of, real

LEVELS = [0.1, 0.5, 0.75]
VECTORS = ("quantiles", "samples")


def draw(n, seed=0, offset=0.0, members=7):
    rng = np.random.default_rng(seed)
    centre = offset + rng.normal(0, 3, n)
    return {
        "y_true": centre + rng.normal(size=n),
        "y_pred": centre,
        "lower": centre - rng.uniform(0, 2, n),
        "upper": centre + rng.uniform(0, 2, n),
        "quantiles": centre[:, None] + rng.normal(size=(n, 3)),  # often crossed
        "samples": centre[:, None] + rng.normal(size=(n, members)),
        "alpha": rng.uniform(size=n),
        **{name: rng.uniform(0.2, 3, n) for name in ("std", "naive_mae", "naive_rmse")},
    }


def wanted(metric, rows, which=slice(None)):
    return {name: rows[name][which] for name in metric.blueprint.schema.inputs}


class Row:
    def __init__(self, rows, i):
        for name, values in rows.items():
            exact = list(map(mp.mpf, values[i])) if name in VECTORS else mp.mpf(values[i])
            setattr(self, name, exact)
        self.y, self.e = self.y_true, self.y_true - self.y_pred


def pinball(error, level):
    return error * (mp.mpf(level) - (error < 0))


def winkler(r, level=0.8):
    miss = (r.lower - r.y) * (r.y < r.lower) + (r.y - r.upper) * (r.y > r.upper)
    return r.upper - r.lower + 2 / (1 - mp.mpf(level)) * miss


def quantile_score(r):
    return 2 * sum(pinball(r.y - q, a) for q, a in zip(r.quantiles, LEVELS, strict=True)) / 3


def crps(target, members, fair=False):
    m, spread = len(members), sum(abs(a - b) for a in members for b in members)
    return sum(abs(x - target) for x in members) / m - spread / (2 * m * (m - fair))


def normal_crps(r):
    z = r.e / r.std
    return r.std * (z * (2 * mp.ncdf(z) - 1) + 2 * mp.npdf(z) - 1 / mp.sqrt(mp.pi))


def calibration(mean):
    shares = [mean(lambda r, i=i: r.y <= r.quantiles[i]) for i in range(3)]
    return sum(abs(share - level) for share, level in zip(shares, LEVELS, strict=True)) / 3


ORACLES = [
    (rs.Coverage(0.8), lambda mean: mean(lambda r: r.lower <= r.y <= r.upper)),
    (rs.IntervalWidth(), lambda mean: mean(lambda r: r.upper - r.lower)),
    (rs.IntervalScore(0.8), lambda mean: mean(winkler)),
    (rs.MSIS(0.8), lambda mean: mean(lambda r: winkler(r) / r.naive_mae)),
    (rs.QuantileScore(LEVELS), lambda mean: mean(quantile_score)),
    (rs.WQL(LEVELS), lambda mean: mean(quantile_score) / mean(lambda r: abs(r.y))),
    (rs.ScaledQuantileScore(LEVELS), lambda mean: mean(lambda r: quantile_score(r) / r.naive_mae)),
    (rs.QuantileCalibration(LEVELS), calibration),
    (rs.CRPS(), lambda mean: mean(lambda r: crps(r.y, r.samples))),
    (rs.CRPS(fair=True), lambda mean: mean(lambda r: crps(r.y, r.samples, True))),
    (rs.NormalCRPS(), lambda mean: mean(normal_crps)),
    (rs.NormalNLL(), lambda mean: mean(lambda r: -mp.log(mp.npdf(r.y, r.y_pred, r.std)))),
    (rs.MASE(), lambda mean: mean(lambda r: abs(r.e) / r.naive_mae)),
    (rs.RMSSE(), lambda mean: mp.sqrt(mean(lambda r: (r.e / r.naive_rmse) ** 2))),
    (rs.Pinball(None), lambda mean: mean(lambda r: pinball(r.e, r.alpha))),
]
METRICS = [metric for metric, _ in ORACLES]
ALL = rs.Suite(**{f"m{i}": metric for i, metric in enumerate(METRICS)})


@pytest.mark.parametrize("offset", [0, 1e12])
@pytest.mark.parametrize(("metric", "oracle"), ORACLES, ids=map(name_of, METRICS))
def test_exact_arithmetic(metric, oracle, offset):
    rows, w = draw(70, offset=offset), np.random.default_rng(1).lognormal(0, 2, 70)
    exact = [(mp.mpf(w[i]), Row(rows, i)) for i in range(70)]
    expected = oracle(lambda f: sum(w * f(row) for w, row in exact) / sum(w for w, _ in exact))
    by_row = metric.fresh()
    for i in range(70):
        by_row.update(**wanted(metric, rows, i), w=w[i])
    for found in metric(**wanted(metric, rows), w=w), by_row.result():
        assert found == pytest.approx(float(expected), rel=1e-13, abs=0)


@pytest.mark.parametrize("metric", METRICS, ids=name_of)
def test_the_laws(metric):
    check(metric)


@pytest.mark.parametrize("on_invalid", ["raise", "skip"])
@pytest.mark.parametrize(
    "wrap",
    [
        rs.PerOutput,
        rs.Compare,
        lambda inner: rs.Rolling(rs.PerOutput(inner, [1, 3]), 9),
        lambda inner: rs.Decayed(inner, 9),
        lambda inner: rs.TimeRolling(rs.WithInterval(inner), timedelta(hours=1)),
        lambda inner: rs.GroupBy(rs.Timeline(rs.Compare(rs.PerOutput(inner)), "quarter")),
    ],
)
def test_all_of_them_in_each_wrapper(wrap, on_invalid):
    check(wrap(rs.Suite(ALL, on_invalid=on_invalid)), **draw(80))


def test_each_model_and_output_gets_its_own_vectors():
    suite, names = rs.Suite(rs.WQL(LEVELS), rs.CRPS()), ["a", "b", "c"]
    parts = [[draw(40, 2 * model + output) for output in range(2)] for model in range(3)]
    target = np.stack([part["y_true"] for part in parts[0]], 1)
    given = {
        name: np.array([[part[name] for part in own] for own in parts]).transpose(2, 0, 1, 3)
        for name in VECTORS
    }
    found = rs.Leaderboard(rs.PerOutput(suite), names)(target, **given)
    by_row = rs.Leaderboard(suite, names)
    for i in range(40):
        by_row.update(target[i, 0], **{name: given[name][i, :, 0] for name in VECTORS})
    for model, output in np.ndindex(3, 2):
        alone = suite(target[:, output], **{name: parts[model][output][name] for name in VECTORS})
        for key, value in alone.items():
            assert found[key].values[names[model]][output] == pytest.approx(value, rel=1e-14)
            assert output or by_row.result()[key].values[names[model]] == pytest.approx(value)


def test_a_trace_of_a_window():
    rows = draw(50)
    found = rs.trace(rs.Rolling(ALL, 8), **rows)
    for key, value in ALL(**wanted(ALL, rows, slice(22, 30))).items():
        assert found[key][29] == pytest.approx(value, rel=1e-12)


@pytest.mark.parametrize("m", [*range(1, 36), 50, 64, 65, 1000, 1025, 2048, 2049, 5000])
def test_ensembles_of_every_size_and_layout(m):
    rng = np.random.default_rng(m)
    samples, target = rng.integers(-50, 50, (35, m)), rng.integers(-60, 60, 35)
    # Σ|x − x′| from the sorted members, in whole numbers.
    spread = 2 * int((np.sort(samples) * (2 * np.arange(m) - m + 1)).sum())
    distance = Fraction(int(abs(samples - target[:, None]).sum()), m)
    expected = float(real((distance - Fraction(spread, 2 * m * m)) / 35))
    by_row = rs.CRPS()
    for row in zip(target.tolist(), samples.tolist(), strict=True):
        by_row.update(row[0], samples=row[1])
    layouts = samples, np.asfortranarray(samples, "f4"), samples.astype(float)[:, ::-1]
    for found in by_row.result(), *(rs.CRPS()(target, samples=each) for each in layouts):
        assert found == pytest.approx(expected, rel=1e-14)


def test_a_long_batch_on_several_threads():
    rows = draw(150_001, members=5)
    samples, target = rows["samples"], rows["y_true"]
    spread = abs(samples[:, None] - samples[:, :, None]).mean()
    expected = abs(samples - target[:, None]).mean() - spread / 2
    assert rs.CRPS()(target, samples=samples) == pytest.approx(expected, rel=1e-12)
    samples[-1, 3] = np.inf
    with pytest.raises(rs.InvalidRow, match=r"samples\[3\] is inf in row 150000"):
        rs.CRPS()(target, samples=np.ma.asarray(samples))


@pytest.mark.parametrize(
    ("name", "at", "value", "message"),
    [
        ("lower", 3, 99, "lower is 99.0 and upper is .* row 3: Coverage needs lower <= upper"),
        ("quantiles", (3, 2), np.nan, r"quantiles\[2\] is missing"),
        ("samples", (3, 0), np.nan, r"samples\[0\] is missing"),
        ("samples", (3, 6), -np.inf, r"samples\[6\] is -inf"),
        ("samples", 3, 1.7e308, "overflows"),
        ("std", 3, 0, "needs std > 0"),
        ("naive_mae", 3, 0, "naive_mae is 0.0 .* a scale of zero"),
        ("naive_rmse", 3, -1, "RMSSE needs naive_rmse > 0"),
        ("alpha", 3, 90, "alpha from 0 to 1"),
    ],
)
def test_invalid_rows(name, at, value, message):
    rows = draw(9)
    rows[name][at] = value
    with pytest.raises(rs.InvalidRow, match=message):
        ALL(**rows)
    skipping = rs.Suite(ALL, on_invalid="skip")
    skipping.update(**rows)
    skipping.update(**wanted(ALL, rows, 3))
    assert skipping.skipped == 2
    assert skipping.result() == pytest.approx(ALL(**wanted(ALL, rows, np.arange(9) != 3)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rs.WQL(LEVELS)([1, 2, 3], quantiles=[1, 2, 3]), r"calls for \(3, 3\)"),
        (lambda: rs.WQL(LEVELS)(1, quantiles=[1, 2]), r"calls for \(1, 3\)"),
        (lambda: rs.CRPS()([1, 2], samples=[1, 2]), r"calls for \(2, members\)"),
        (lambda: rs.CRPS()(1, samples=[]), "members"),
        (lambda: rs.CRPS()(1, samples=1), "members"),
        (lambda: rs.CRPS(True)(1, samples=[1]), "at least 2 members"),
        (lambda: rs.Suite(rs.WQL([0.1, 0.9]), rs.QuantileScore([0.2, 0.8])), "the same levels"),
        (lambda: rs.WQL([10, 90]), "between 0 and 1"),
        (lambda: rs.WQL([0.5, 0.5]), "different numbers"),
        (lambda: rs.WQL(np.linspace(0.1, 0.9, 201)), "1 to 200"),
        (lambda: rs.Coverage(80), "level must be"),
        (lambda: rs.Suite(rs.Coverage(0.8), rs.MSIS(0.95)), "each level on its own"),
        (lambda: column("samples"), "several numbers a row"),
    ],
)
def test_bad_shapes_and_settings(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_edges():
    assert rs.Coverage(0.5)([1, 2], lower=[1, 0], upper=[1, 2]) == 1
    assert rs.Coverage(0.9).better == 0.9
    assert rs.QuantileScore([0.5])([1, 2], quantiles=[2, 4]) == 1.5
    assert np.isnan(rs.Suite(rs.CRPS(True), rs.WQL(LEVELS))([], samples=[], quantiles=[])["wql"])
    assert rs.QuantileScore(np.arange(1, 201) / 201)(1, quantiles=np.zeros(200)) == pytest.approx(1)


class Crossed(rs.Metric):
    def formula(self):
        low, middle, _ = quantiles(LEVELS)
        return mean((low > middle) * y)


class SpelledOut(rs.Metric):
    def formula(self):
        return mean(*language.quantile_score(LEVELS).arguments)


def test_the_quantile_score_is_what_its_formula_spells_out():
    rows = wanted(SpelledOut(), draw(99))
    assert SpelledOut()(**rows) == pytest.approx(rs.QuantileScore(LEVELS)(**rows), rel=1e-14)


def test_a_users_formula_of_quantiles():
    assert Crossed()([4, 6], quantiles=[[2, 1, 0], [1, 2, 0]]) == 2


def test_scoringrules():
    sr, rows = pytest.importorskip("scoringrules"), draw(300)
    target, normal = rows["y_true"], (rows["y_pred"], rows["std"])
    for metric, scores in [
        (rs.CRPS(), sr.crps_ensemble(target, rows["samples"], estimator="nrg")),
        (rs.CRPS(True), sr.crps_ensemble(target, rows["samples"], estimator="fair")),
        (rs.QuantileScore(LEVELS), sr.crps_quantile(target, rows["quantiles"], np.array(LEVELS))),
        (rs.IntervalScore(0.8), sr.interval_score(target, rows["lower"], rows["upper"], 0.2)),
        (rs.NormalCRPS(), sr.crps_normal(target, *normal)),
        (rs.NormalNLL(), sr.logs_normal(target, *normal)),
    ]:
        assert metric(**wanted(metric, rows)) == pytest.approx(scores.mean(), rel=1e-12)


def test_gluonts():
    ev, rows = pytest.importorskip("gluonts.ev.metrics"), draw(300)
    data = dict(zip(map(str, LEVELS), rows["quantiles"].T, strict=True))
    data |= {"0.025": rows["lower"], "0.975": rows["upper"], "0.5": rows["y_pred"]}
    data |= {"label": rows["y_true"], "seasonal_error": rows["naive_mae"]}
    rows["quantiles"][:, 1] = rows["y_pred"]
    for metric, definition in [
        (rs.WQL(LEVELS), ev.MeanWeightedSumQuantileLoss(LEVELS)),
        (rs.ScaledQuantileScore(LEVELS), ev.AverageMeanScaledQuantileLoss(LEVELS)),
        (rs.QuantileCalibration(LEVELS), ev.MAECoverage(LEVELS)),
        (rs.MSIS(0.95), ev.MSIS()),
        (rs.MASE(), ev.MASE()),
    ]:
        expected = definition(axis=None).update(data).get()
        assert metric(**wanted(metric, rows)) == pytest.approx(expected, rel=1e-12)


def test_each_is_exported_tested_and_documented():
    text = (Path(__file__).parents[2] / "docs" / "forecasts.md").read_text("utf-8")
    for name, kind in FORECASTS.items():
        assert getattr(rs, name) is kind
        assert kind in map(type, METRICS)
        assert re.search(rf"^\| `{name}\(", text, re.MULTILINE)


def test_a_stored_suite_of_two_levels_still_opens():
    text = rs.dumps(rs.Suite(a=rs.Coverage(0.75), b=rs.Coverage(0.75)))
    assert rs.loads(text.replace("0.75", "0.5", 1)).members["a"].level == 0.5
