"""On ordinary data the metrics agree with scikit-learn, river, SciPy, NumPy and NIST."""

import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import river.metrics
from scipy import special, stats
from sklearn import metrics as sk
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score

import runscore as rs
from tests.metrics.oracles import ORACLES, Exact, name_of

rng = np.random.default_rng(0)
Y = rng.lognormal(1, 0.7, 1500)
P = Y * rng.lognormal(0.05, 0.3, 1500)
W = rng.uniform(0.1, 3, 1500)
NIST = Path(__file__).parents[3] / "shared" / "nist"

SCIKIT_LEARN = [
    (rs.MAE(), sk.mean_absolute_error, {}),
    (rs.MSE(), sk.mean_squared_error, {}),
    (rs.RMSE(), sk.root_mean_squared_error, {}),
    (rs.R2(), sk.r2_score, {}),
    (rs.ExplainedVariance(), sk.explained_variance_score, {}),
    (rs.MSLE(), sk.mean_squared_log_error, {}),
    (rs.RMSLE(), sk.root_mean_squared_log_error, {}),
    (rs.MAPE(), sk.mean_absolute_percentage_error, {}),
    (rs.Pinball(), sk.mean_pinball_loss, {}),
    (rs.Pinball(0.9), sk.mean_pinball_loss, {"alpha": 0.9}),
    (rs.PoissonDeviance(), sk.mean_poisson_deviance, {}),
    (rs.GammaDeviance(), sk.mean_gamma_deviance, {}),
    *(
        (kind(power), peer, {"power": power})
        for kind, peer in [
            (rs.TweedieDeviance, sk.mean_tweedie_deviance),
            (rs.D2Tweedie, sk.d2_tweedie_score),
        ]
        for power in (-1.5, 0, 1, 1.2, 1.5, 2, 3)
    ),
]


@pytest.mark.parametrize("w", [None, W], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("metric", "peer", "options"), SCIKIT_LEARN, ids=[name_of(each[0]) for each in SCIKIT_LEARN]
)
def test_scikit_learn(metric, peer, options, w):
    expected = peer(Y, P, sample_weight=w, **options)
    assert metric(Y, P, sample_weight=w) == pytest.approx(expected, rel=1e-12)


def test_scikit_learn_on_extremes_and_medians():
    assert rs.MaxError()(Y, P) == sk.max_error(Y, P)
    for w in None, W:
        expected = sk.median_absolute_error(Y, P, sample_weight=w)
        assert rs.MedianAE()(Y, P, w=w) == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize("power", [-1, 0, 1, 1.5, 2, 3])
@pytest.mark.parametrize("y", [-1, 0, 1])
@pytest.mark.parametrize("p", [-1, 0, 2])
def test_tweedie_has_the_domain_of_scikit_learn(power, y, p):
    try:
        expected = sk.mean_tweedie_deviance([y], [p], power=power)
    except ValueError:
        with pytest.raises(ValueError, match="TweedieDeviance needs y_"):
            rs.TweedieDeviance(power)(y, p)
    else:
        assert rs.TweedieDeviance(power)(y, p) == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize(
    ("kind", "peer"), [(rs.R2, sk.r2_score), (rs.ExplainedVariance, sk.explained_variance_score)]
)
@pytest.mark.parametrize("p", [[2, 2], [3, 3], [1, 4]])
def test_force_finite_is_that_of_scikit_learn(kind, peer, p):
    assert kind(force_finite=True)([2, 2], p) == peer([2, 2], p)


@pytest.mark.parametrize("name", ["MAE", "MSE", "RMSE", "R2", "RMSLE", "MAPE", "SMAPE"])
def test_river(name):
    ours, theirs = getattr(rs, name)(), getattr(river.metrics, name)()
    for y, p, w in zip(Y, P, W, strict=True):
        ours.update(y, p, w=w)
        theirs.update(y, p, w=w)
    assert ours.result() * (100 if "APE" in name else 1) == pytest.approx(theirs.get(), rel=1e-11)


def test_scipy_and_numpy():
    assert rs.Pearson()(Y, P) == pytest.approx(stats.pearsonr(Y, P).statistic, rel=1e-13)
    assert rs.CalibrationSlope()(Y, P) == pytest.approx(stats.linregress(P, Y).slope, rel=1e-13)
    assert rs.Huber(0.7)(Y, P) == pytest.approx(special.huber(0.7, Y - P).mean(), rel=1e-13)
    assert rs.ResidualStd(ddof=3)(Y, P) == pytest.approx(np.std(Y - P, ddof=3), rel=1e-13)
    assert rs.WithinTolerance(0.2, 0.1)(Y, P) == np.isclose(P, Y, atol=0.2, rtol=0.1).mean()


def test_make_scorer():
    features = np.c_[P, W]
    ours = sk.make_scorer(rs.RMSE(), greater_is_better=False)
    assert "RMSE" in repr(ours)
    np.testing.assert_allclose(
        cross_val_score(Ridge(), features, Y, scoring=ours),
        cross_val_score(Ridge(), features, Y, scoring="neg_root_mean_squared_error"),
        rtol=1e-13,
    )
    found, expected = (
        GridSearchCV(Ridge(), {"alpha": [1, 1e4]}, scoring=scoring)
        .fit(features, Y, sample_weight=W)
        .best_score_
        for scoring in (sk.make_scorer(rs.R2()), "r2")
    )
    assert found == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize("accuracy", [0.3, 0.005, 1e-6])
@pytest.mark.parametrize("n", [1, 2, 10, 100, 4000])
@pytest.mark.parametrize("shape", ["heavy tails", "ties and zeros", "weighted"])
def test_sketches_against_numpy(accuracy, n, shape):
    rng = np.random.default_rng(n)
    errors = rng.integers(-3, 4, n) / 3 if "ties" in shape else rng.standard_cauchy(n) ** 9
    w = rng.integers(1, 5, n) if shape == "weighted" else np.ones(n, int)
    levels = [0, 0.01, 0.1, 0.25, 0.29, 0.5, 0.7, 0.9, 0.99, 1]
    suite = rs.Suite(**{f"q{i}": rs.ErrorQuantile(q, accuracy) for i, q in enumerate(levels)})
    parts = [suite.fresh() for _ in range(5)]
    for i, part in enumerate(parts):
        part.update(errors[i::5], 0 * errors[i::5], w=w[i::5])
    found = rs.merge(parts).result()
    assert found == rs.merge(parts[::-1]).result() == suite(errors, 0 * errors, w=w)
    expected = np.quantile(np.repeat(abs(errors), w), levels, method="averaged_inverted_cdf")
    np.testing.assert_allclose(list(found.values()), expected, rtol=accuracy)


@pytest.mark.parametrize("w", [0.1, 1 / 3, 1e-30, 7e29])
@pytest.mark.parametrize("n", [4, 10, 30, 1000])
def test_equal_weights_leave_a_median_as_it_is(w, n):
    errors = np.repeat([1, 9], n // 2)
    assert rs.MedianAE()(errors, 0 * errors, w=w) == 5


def nist(name):
    if not NIST.is_dir():
        pytest.skip("needs NIST's reference data in ../shared/nist")
    header, _, data = (NIST / f"{name}.dat").read_text().rpartition("\nData:")
    rows = [line.split() for line in data.splitlines()[1:] if re.search(r"\d", line)]
    return header, [list(map(Fraction, row)) for row in rows]


def certified(header, label):
    return float(re.search(label + r"[ \t]*(-?[\d.]+(E[-+]?\d+)?)", header)[1])


@pytest.mark.parametrize(
    "name", ["Norris", "Pontius", "Filip", "Longley", *(f"Wampler{i}" for i in range(1, 6))]
)
def test_nist_regressions(name):
    header, rows = nist(name)
    b = list(map(Fraction, re.findall(r"^\s+B\d+\s+(\S+)", header, re.MULTILINE)))
    terms = [[1, *x] if len(x) > 1 else [x[0] ** k for k in range(len(b))] for _, *x in rows]
    p = [float(sum(c * x for c, x in zip(b, row, strict=True))) for row in terms]
    y = [float(row[0]) for row in rows]
    # The certified coefficients have 15 digits, which adds 4e-15 to what Filip leaves unexplained.
    assert rs.R2()(y, p) == pytest.approx(certified(header, "R-Squared"), abs=1e-14)
    assert rs.R2()(y, p) == pytest.approx(float(ORACLES[rs.R2](rs.R2(), Exact(y, p))[0]), abs=1e-15)
    spread = certified(header, r"Residual\s+Standard Deviation")
    assert rs.ResidualStd(ddof=len(b))(y, p) == pytest.approx(spread, rel=1e-12)


@pytest.mark.parametrize(
    ("name", "digits"),
    [
        ("Lew", 14.5),
        ("Lottery", 14.5),
        ("NumAcc1", 15),
        ("NumAcc2", 14.5),
        # The rest are limited by rounding their decimal inputs to float64.
        ("Michelso", 13.8),
        ("Mavro", 13.1),
        ("NumAcc3", 9.4),
        ("NumAcc4", 8.2),
    ],
)
def test_nist_means_and_deviations(name, digits):
    header, rows = nist(name)
    y = np.array([float(row[0]) for row in rows])
    assert rs.MeanTarget()(y, 0 * y) == pytest.approx(
        certified(header, "Sample Mean[^:]*:"), rel=3e-15
    )
    spread = certified(header, "Sample Standard Deviation[^:]*:")
    assert rs.ResidualStd(ddof=1)(y, 0 * y) == pytest.approx(spread, rel=10**-digits, abs=0)
