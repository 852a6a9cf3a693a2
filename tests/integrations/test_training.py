"""scikit-learn, LightGBM and XGBoost select the right model by our metrics."""

import pickle
from datetime import timedelta

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_validate

import runscore as rs

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 3))
Y = 10 + X @ [1, 2, -1] + RNG.normal(size=400)
W = RNG.uniform(0.5, 2, 400)
TRAIN, HELD = slice(250), slice(250, None)


@pytest.mark.parametrize("metric", [rs.MBE(), rs.MAE(), rs.R2(), rs.WithInterval(rs.NMBE())])
def test_a_search_picks_the_unbiased_model(metric):
    scorer = pickle.loads(pickle.dumps(rs.to_sklearn(metric)))
    search = GridSearchCV(DummyRegressor(strategy="constant"), {"constant": [0, 10, 20]})
    assert search.set_params(scoring=scorer).fit(X, Y).best_params_ == {"constant": 10}


def test_a_suite_gives_scikit_learns_own_scores():
    theirs = {"mae": "neg_mean_absolute_error", "r2": "r2"}
    ours = rs.to_sklearn(rs.Suite(rs.MAE(), rs.R2()))
    found, expected = (cross_validate(Ridge(), X, Y, scoring=each) for each in (ours, theirs))
    for name in "test_mae", "test_r2":
        np.testing.assert_allclose(found[name], expected[name], 1e-12)
    model = Ridge().fit(X, Y)
    assert ours["r2"](model, X, Y, sample_weight=W) == pytest.approx(model.score(X, Y, W))


def test_several_outputs_and_undefined_values():
    both = np.c_[Y, -Y + X[:, 0]]
    model = Ridge().fit(X, both)
    scorer = rs.to_sklearn(rs.PerOutput(rs.R2(), "uniform"))
    assert scorer(model, X, both) == pytest.approx(model.score(X, both))
    assert rs.to_sklearn(rs.CalibrationSlope())(DummyRegressor().fit(X, Y), X, Y) < -1e299


@pytest.mark.parametrize("adapt", [rs.to_sklearn, rs.to_lightgbm, rs.to_xgboost])
@pytest.mark.parametrize(
    ("metric", "reason"),
    [
        (rs.GroupBy(rs.MAE()), "no key"),
        (rs.Compare(rs.MAE()), "one model"),
        (rs.PerOutput(rs.MAE()), "an average"),
        (rs.TimeRolling(rs.MAE(), timedelta(hours=1)), "no time"),
        (rs.Count(), "cannot rank"),
        (rs.MASE(), "only a target and a prediction"),
    ],
)
def test_what_cannot_rank_is_refused(adapt, metric, reason):
    with pytest.raises(ValueError, match=reason):
        adapt(metric)


def test_lightgbm():
    lgb = pytest.importorskip("lightgbm")
    ours, log = rs.to_lightgbm(rs.Suite(rs.R2(), rs.MAE(), rs.MBE())), {}
    settings = {"verbose": -1, "learning_rate": 0.5, "num_threads": 1, "metric": "l1"}
    held = lgb.Dataset(X[HELD], Y[HELD], weight=W[HELD])
    lgb.train(
        settings, lgb.Dataset(X[TRAIN], Y[TRAIN]), 30, [held], feval=ours,
        callbacks=[lgb.record_evaluation(log)],
    )  # fmt: skip
    np.testing.assert_allclose(log["valid_0"]["mae"], log["valid_0"]["l1"], 1e-6)
    assert min(log["valid_0"]["mbe"]) >= 0

    model = lgb.LGBMRegressor(**settings | {"metric": "None"}, early_stopping_round=5)
    model.fit(
        X[TRAIN], Y[TRAIN], eval_X=X[HELD], eval_y=Y[HELD], eval_sample_weight=[W[HELD]],
        eval_metric=rs.to_lightgbm(rs.R2()),
    )  # fmt: skip
    scores = model.evals_result_["valid_0"]["r2"]
    assert 1 < model.best_iteration_ == np.argmax(scores) + 1
    assert max(scores) == pytest.approx(model.score(X[HELD], Y[HELD], W[HELD]), rel=1e-6)


@pytest.mark.parametrize(
    ("metric", "name"),
    [(rs.Suite(rs.R2(), rs.MBE()), "neg_r2"), (rs.Suite(precise=rs.MAE()), "loss_precise")],
)
def test_xgboost_stops_at_the_best_round(metric, name):
    xgb = pytest.importorskip("xgboost")
    ours, log = rs.to_xgboost(metric), {}
    booster = xgb.train(
        {"nthread": 1}, xgb.DMatrix(X[TRAIN], Y[TRAIN]), 60, custom_metric=ours, verbose_eval=False,
        evals=[(xgb.DMatrix(X[HELD], Y[HELD]), "held")], early_stopping_rounds=5, evals_result=log,
    )  # fmt: skip
    assert 1 < booster.best_iteration == np.argmin(log["held"][name])

    model = xgb.XGBRegressor(n_jobs=1, eval_metric=ours, early_stopping_rounds=5)
    model.fit(
        X[TRAIN], Y[TRAIN], eval_set=[(X[HELD], Y[HELD])], sample_weight_eval_set=[W[HELD]],
        verbose=False,
    )  # fmt: skip
    first, *_ = metric(Y[HELD], model.predict(X[HELD]), w=W[HELD]).values()
    assert model.best_iteration > 1
    assert abs(model.best_score) == pytest.approx(first, abs=1e-5)


@pytest.mark.parametrize("levels", [[0.9], [0.1, 0.5, 0.9]])
def test_xgboost_with_quantiles(levels):
    xgb, metric = pytest.importorskip("xgboost"), rs.WQL(levels)
    model = xgb.XGBRegressor(objective="reg:quantileerror", quantile_alpha=levels, n_estimators=3)
    model.set_params(n_jobs=1, eval_metric=rs.to_xgboost(metric))
    model.fit(X, Y, eval_set=[(X, Y)], verbose=False)
    expected = metric(Y, quantiles=model.predict(X).reshape(len(X), -1))
    assert model.evals_result()["validation_0"]["wql"][-1] == pytest.approx(expected, abs=1e-6)
    assert rs.to_sklearn(metric)(model, X, Y) == -expected


def test_a_loss_too_small_for_xgboosts_decimals_is_pointed_out():
    with pytest.warns(UserWarning, match="rounds mse to six decimals"):
        rs.to_xgboost(rs.MSE())(Y, Y + 0.001)


def test_xgboost_with_several_outputs():
    xgb = pytest.importorskip("xgboost")
    data, log = xgb.DMatrix(X, np.c_[Y, 3 * X[:, 0]]), {}
    xgb.train(
        {"nthread": 1, "eval_metric": "mae"}, data, 3, evals=[(data, "all")], evals_result=log,
        custom_metric=rs.to_xgboost(rs.PerOutput(rs.Suite(ours=rs.MAE()), "uniform")),
        verbose_eval=False,
    )  # fmt: skip
    np.testing.assert_allclose(log["all"]["ours"], log["all"]["mae"], atol=1e-5)
