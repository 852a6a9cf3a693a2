"""`rs.to_river` inside river's own evaluation loops, forests and selectors."""

import copy
import math
import pickle
from datetime import timedelta

import pytest
from river import (
    bandit,
    base,
    datasets,
    evaluate,
    forest,
    linear_model,
    metrics,
    model_selection,
    preprocessing,
    time_series,
    utils,
)

import runscore as rs
from runscore.integrations.river import RiverMetric

POLLS = list(datasets.TrumpApproval().take(300))
ADAPTABLE = [
    rs.MAE(),
    rs.MBE(),
    rs.R2(),
    rs.AdjustedR2(n_features=1),
    rs.ErrorQuantile(0.9),
    rs.Suite(),
    rs.Rolling(rs.RMSE(), 20),
    rs.Rolling(rs.Suite(), 20),
    rs.Decayed(rs.MAE(), 20),
    rs.WithInterval(rs.MAE()),
    rs.WithInterval(rs.Suite()),
]


@pytest.fixture(params=ADAPTABLE, ids=lambda each: str(each.blueprint.spec))
def metric(request):
    return rs.to_river(request.param.fresh())


def linear():
    return preprocessing.StandardScaler() | linear_model.LinearRegression(intercept_lr=0.1)


class Offset(base.Regressor):
    def __init__(self, offset):
        self.offset = offset

    def learn_one(self, x, y):
        pass

    def predict_one(self, x):
        return x["y"] + self.offset


def chosen(selector):
    for i in range(200):
        selector.learn_one({"y": i % 7}, i % 7)
    return selector.best_model.offset


SELECTORS = {
    "bandit": lambda models, metric: model_selection.BanditRegressor(
        models, metric, bandit.EpsilonGreedy(0.1, burn_in=5, seed=1)
    ),
    "greedy": model_selection.GreedyRegressor,
    "halving": lambda models, metric: model_selection.SuccessiveHalvingRegressor(
        models, metric, budget=100
    ),
}


@pytest.mark.parametrize("delay", [None, 10])
@pytest.mark.parametrize("name", ["MAE", "MSE", "RMSE", "R2"])
def test_progressive_validation_agrees_with_river(name, delay):
    ours, theirs = getattr(rs, name)(), getattr(metrics, name)()
    both = evaluate.progressive_val_score(POLLS, linear(), rs.to_river(ours) + theirs, delay=delay)
    assert both.get() == pytest.approx([theirs.get()] * 2, rel=1e-10)
    assert ours.count == len(POLLS)


def test_a_window_agrees_with_rivers():
    ours = rs.to_river(rs.Rolling(rs.MAE(), 50))
    theirs = utils.Rolling(metrics.MAE, window_size=50)
    for each in (ours, theirs):
        evaluate.progressive_val_score(POLLS, linear(), each)
    assert ours.get() == pytest.approx(theirs.get(), rel=1e-10)


def test_forecasts_are_scored_at_each_step_ahead():
    ours, theirs = (
        evaluate.evaluate(datasets.AirlinePassengers(), time_series.HoltWinters(0.3), each, 3)
        for each in (rs.to_river(rs.MAE()), metrics.MAE())
    )
    assert ours.get() == pytest.approx(theirs.get(), rel=1e-10)


def test_checkpoints_keep_each_metric_apart():
    several = metrics.MSE() + rs.to_river(rs.MAE()) + rs.to_river(rs.Rolling(rs.MAE(), 5))
    several = several + rs.to_river(rs.Suite()) + rs.to_river(rs.ErrorQuantile(0.9), "p90")
    *_, last = evaluate.iter_progressive_val_score(POLLS, linear(), several, step=100)
    assert list(last) == ["MSE", "MAE", "RollingMAE", "Suite", "p90", "Step"]
    assert last["Suite"].result()["mae"] == last["MAE"].get() == last["Suite"].get()


def test_an_empty_metric_suits_river(metric):
    assert isinstance(metric, metrics.base.RegressionMetric)
    assert metric
    assert metric.get() == 0
    assert metric.works_with_weights
    assert metric.works_with(linear())
    assert not metric.works_with(linear_model.LogisticRegression())


def test_weights_by_position_and_keyword():
    mae = rs.to_river(rs.MAE())
    mae.update(2, 0, 3)
    mae.update(y_true=6, y_pred=0, w=1)
    mae.update(100, 0, 0)
    assert mae.get() == 3


def test_a_window_of_time_takes_times():
    recent = rs.to_river(rs.TimeRolling(rs.MAE(), timedelta(seconds=10)))
    recent.update(9, 0, t=0)
    recent.update(1, 0, t=100)
    assert recent.get() == 1
    with pytest.raises(TypeError, match=r"\bt\b"):
        recent.update(1, 0)


def test_copies_keep_the_rows_and_clones_do_not(metric):
    for row in [(1, 1), (2, 2), (3, 4)]:
        metric.update(*row)
    before = repr(metric)
    copies = [
        copy.deepcopy(metric),
        pickle.loads(pickle.dumps(metric)),
        metric.clone(include_attributes=True),
    ]
    for each in copies:
        assert (type(each), repr(each)) == (type(metric), before)
        each.update(9, 0)
    clone = metric.clone()
    assert repr(metric) == before
    assert type(clone) is type(metric)
    assert rs.dumps(clone.accumulator) == rs.dumps(metric.accumulator.fresh())


def test_a_cloned_model_starts_empty_with_the_same_settings(metric):
    metric.update(1, 2)
    clone = forest.ARFRegressor(metric=metric).clone()
    assert isinstance(clone.metric, RiverMetric)
    assert rs.dumps(clone.metric.accumulator) == rs.dumps(metric.accumulator.fresh())


def weighted_forest(metric, rows=60):
    model = forest.ARFRegressor(
        n_models=3, metric=metric, aggregation_method="mean", disable_weighted_vote=False, seed=1
    )
    return evaluate.progressive_val_score(POLLS[:rows], model, rs.to_river(rs.MAE())).get()


def test_a_weighted_forest_never_predicts_nan(metric):
    assert math.isfinite(weighted_forest(metric))


def test_a_weighted_forest_outlasts_a_metric_that_starts_undefined():
    assert math.isfinite(weighted_forest(rs.to_river(rs.ResidualStd(ddof=1))))


def test_a_weighted_forest_predicts_as_with_rivers_metric():
    ours, theirs = (weighted_forest(each, 300) for each in (rs.to_river(rs.MAE()), metrics.MAE()))
    assert ours == pytest.approx(theirs, rel=1e-10)


@pytest.mark.parametrize("selector", SELECTORS)
def test_selectors_choose_the_best_model(selector, metric):
    assert chosen(SELECTORS[selector]([Offset(-3), Offset(0.5), Offset(5)], metric)) == 0.5


@pytest.mark.parametrize("selector", SELECTORS)
@pytest.mark.parametrize("kind", [rs.MAE, rs.MBE, rs.R2])
def test_a_model_that_predicts_nothing_valid_never_wins(selector, kind):
    metric = rs.to_river(kind(on_invalid="skip"))
    assert chosen(SELECTORS[selector]([Offset(math.nan), Offset(50)], metric)) == 50


def test_a_bias_keeps_its_sign_in_the_result():
    high, low = rs.to_river(rs.MBE()), rs.to_river(rs.MBE())
    high.update(1, 3)
    low.update(1, 0)
    assert (high.result(), high.get(), str(high)) == (-2, 2, "MBE: -2")
    assert low.is_better_than(high)


def test_a_metric_without_a_direction_ranks_nothing():
    level = rs.to_river(rs.MeanTarget())
    level.update(-4, 0)
    assert level.get() == -4
    with pytest.raises(ValueError, match="cannot rank"):
        chosen(SELECTORS["bandit"]([Offset(0), Offset(1)], level))


def test_revert_points_to_rolling_and_changes_nothing():
    mae = rs.to_river(rs.MAE())
    mae.update(3, 1)
    with pytest.raises(NotImplementedError, match=r"rs\.Rolling"):
        mae.revert(y_true=3, y_pred=1, w=1.0)
    assert mae.get() == 2


@pytest.mark.parametrize(
    ("given", "error", "reason"),
    [
        (rs.GroupBy(rs.MAE()), ValueError, "no key"),
        (rs.Timeline(rs.MAE(), "day"), ValueError, "each bucket"),
        (rs.Compare(rs.MAE()), ValueError, "one model"),
        (rs.PerOutput(rs.MAE()), ValueError, "one output"),
        (rs.MAE, TypeError, r"such as rs\.MAE\(\)"),
        (metrics.MAE(), TypeError, r"such as rs\.MAE\(\)"),
    ],
)
def test_refusals_give_the_reason(given, error, reason):
    with pytest.raises(error, match=reason):
        rs.to_river(given)
