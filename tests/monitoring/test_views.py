"""Several views, several models and named inputs."""

import itertools
import pickle
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import runscore as rs
from runscore.expressions import column, e, mean

HOUR = timedelta(hours=1)


class Cost(rs.Metric):
    def formula(self):
        return mean(abs(e) * column("price"))


def three_views(**settings):
    views = {
        "now": rs.GroupBy(rs.TimeRolling(rs.MAE(), HOUR), "city"),
        "models": rs.GroupBy(rs.MAE(), ["model", "city"]),
        "race": rs.Leaderboard(rs.MAE(), models=["v1", "v2"]),
    }
    return rs.Monitor(views, HOUR, clock="event", **settings)


CALLS = [
    lambda m: m.log_prediction(1, 1.0, 0, "Oslo", model="v1"),
    lambda m: m.log_prediction(1, 3.0, 0, "Oslo", model="v2", shadow=True),
    lambda m: m.log_prediction(1, 8.0, 0, "Oslo", model="v3", shadow=True),
    lambda m: m.log_label(1, 5.0, 0),
]


def assert_all_scored(monitor):
    result = monitor.result()
    assert result["now"] == {"Oslo": 4}
    assert result["models"] == {("v1", "Oslo"): 4, ("v2", "Oslo"): 2, ("v3", "Oslo"): 3}
    assert (result["race"].values, monitor.snapshot("race").count) == ({"v2": 2, "v1": 4}, 1)


@pytest.mark.parametrize(
    "restart",
    [lambda m: m, lambda m: rs.loads(rs.dumps(m)), lambda m: pickle.loads(pickle.dumps(m))],
)
def test_a_label_scores_every_model_in_any_order_and_once(restart):
    for order in itertools.permutations(CALLS):
        monitor = three_views()
        for call in order:
            call(monitor)
            call(monitor)
            monitor = restart(monitor)
        assert_all_scored(monitor)
        assert monitor.stats == (8, 1, 0, 0, 0, 4, 0, 2)


def test_an_id_may_be_spread_over_monitors_that_merge():
    for places in itertools.product([0, 1], repeat=4):
        parts = three_views(), three_views()
        for call, place in zip(CALLS, places, strict=True):
            call(parts[place])
        merged = rs.merge(parts)
        assert_all_scored(merged)
        assert merged.stats == (4, 1, 0, 0, 0, 0, 0, 2)


def test_the_race_takes_only_ids_that_all_its_models_predicted():
    monitor = three_views()
    monitor.log_prediction([1, 1, 2], [1, 3, 0], 0, "Oslo", model=["v1", "v2", "v1"])
    monitor.log_prediction([3], {"v1": [1], "v2": [3]}, 0, "Oslo")
    monitor.log_prediction([4, 4], [0, 0], 0, "Oslo", model=["v1", "v2"])
    assert monitor.stats.pending == 6
    monitor.log_label([1, 2, 3], [5, 50, 5], 1)
    assert monitor.result()["race"].values == {"v2": 2, "v1": 4}
    monitor.log_label(9, 0, 4000)
    assert monitor.stats.expired == 2


def test_named_inputs_give_the_batch_answer():
    y, p, price = np.random.default_rng(0).uniform(1, 9, (3, 50))
    monitor = rs.Monitor({"cost": Cost(), "plain": rs.MAE()}, HOUR)
    monitor.log_prediction(range(50), p, price=price)
    monitor = rs.loads(rs.dumps(monitor))
    monitor.log_label(range(50), y)
    assert monitor.result() == pytest.approx(
        {"cost": Cost()(y, p, price=price), "plain": rs.MAE()(y, p)}
    )


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({}, "needs price: its values are y_pred, price"),
        ({"price": 1, "prize": 1}, "takes no prize="),
        ({"price": np.inf}, "price is inf: values must be finite"),
        ({"price": 1, "shadow": True}, "needs the name of its model"),
        ({"price": 1, "model": 3}, "model must be a name"),
    ],
)
def test_a_wrong_input_is_counted_and_named(arguments, reason):
    monitor = rs.Monitor(Cost(), HOUR)
    monitor.log_prediction(1, 1.0, **arguments)
    assert (monitor.stats.invalid, reason in monitor.last_error) == (1, True), monitor.last_error


@pytest.mark.parametrize(
    ("views", "reason"),
    [
        ({}, "one or more"),
        ({"a": rs.MAE(), "b": rs.PerOutput(rs.MAE())}, "several outputs, or none"),
        ({"a": rs.GroupBy(rs.Compare(rs.MAE()), "model")}, "cannot also be grouped"),
    ],
)
def test_views_that_cannot_share_a_join(views, reason):
    with pytest.raises(ValueError, match=reason):
        rs.Monitor(views, HOUR)


def test_a_merge_keeps_the_order_of_categories():
    pandas = pytest.importorskip("pandas")
    sizes = rs.GroupBy(rs.MAE())
    sizes.update([1, 2], [0, 0], key=pandas.Categorical(["L", "S"], ["S", "L"], ordered=True))
    monitor = rs.Monitor(sizes.fresh(), HOUR)
    monitor.absorb(monitor.capture()._replace(views={None: sizes}))
    merged = rs.merge([rs.Monitor(sizes.fresh(), HOUR), rs.loads(rs.dumps(monitor))])
    assert merged.snapshot().to_columns()["key"].tolist() == ["S", "L"]


def test_forecasts_need_no_point_prediction_and_may_be_vectors():
    rng = np.random.default_rng(0)
    y, q = rng.uniform(1, 9, 20), np.sort(rng.uniform(1, 9, (20, 3)))
    inputs = {"quantiles": q, "samples": rng.uniform(1, 9, (20, 5))}
    suite = rs.Suite(rs.WQL([0.1, 0.5, 0.9]), rs.CRPS())
    views = {"used": suite, "race": rs.Leaderboard(suite, models=["a", "b"])}
    monitor = rs.Monitor(views, HOUR)
    for model in "ab":
        monitor.log_prediction(range(20), model=model, shadow=model == "b", **inputs)
    monitor = rs.loads(rs.dumps(monitor))
    monitor.log_label(range(20), y)
    expected, result = suite(y, **inputs), monitor.result()
    assert result["used"] == pytest.approx(expected)
    assert result["race"]["crps"].values["b"] == pytest.approx(expected["crps"])


@pytest.mark.parametrize(
    ("views", "what"),
    [
        ([rs.WQL([0.1, 0.9]), rs.MAE(), rs.WQL([0.25, 0.75])], "levels of quantiles"),
        ([rs.PerOutput(rs.MAE(), names=[*names]) for names in ("uv", "vu")], "names of outputs"),
    ],
)
def test_views_agree_on_what_a_row_holds(views, what):
    with pytest.raises(ValueError, match=f"all need the same {what}"):
        rs.Monitor(dict(zip("abc", views, strict=False)), HOUR)


@pytest.mark.parametrize("names", [None, ["u", "v"]])
def test_tables_keep_the_order_of_the_outputs(names):
    monitor = rs.Monitor(rs.PerOutput(rs.MAE(), names=names), HOUR)
    table = pd.DataFrame({"u": [1.0, 1.0], "v": [5.0, 5.0]})
    monitor.log_prediction([1, 2], table)
    monitor.log_label([1, 2], table[["v", "u"]])
    monitor.log_label(1, table[["v", "u"]].iloc[0])
    assert monitor.stats.invalid == 3
    assert "put the columns in that order" in monitor.last_error
    monitor.log_label([1, 2], table + [1, 2])  # noqa: RUF005
    assert monitor.result().tolist() == [1, 2]


def test_a_dict_by_model_gives_each_model_its_group():
    monitor = three_views()
    monitor.log_prediction(1, {"v1": 1, "v2": 3}, 0, "Oslo")
    monitor.log_label(1, 5, 0)
    assert monitor.result()["models"] == {("v1", "Oslo"): 4, ("v2", "Oslo"): 2}


def test_a_dict_by_model_is_refused_where_two_pairs_would_share_a_side():
    monitor = rs.Monitor(
        {pair: rs.Compare(rs.MAE(), models=[*pair]) for pair in ("xy", "yz")}, HOUR
    )
    monitor.log_prediction(1, {"x": 0, "y": 4, "z": 10})
    assert monitor.stats.invalid == 1
    assert "log each model with model=" in monitor.last_error


@pytest.mark.parametrize(
    ("key", "model", "start"), [([["Oslo"]], "v1", "key"), ("Oslo", {}, "model")]
)
def test_a_list_or_a_dict_in_a_key_is_refused_in_words(key, model, start):
    monitor = three_views()
    monitor.log_prediction(1, 1, 0, key, model=model)
    assert monitor.last_error.startswith(f"{start} must be")
