"""Targets with several outputs."""

import math

import numpy as np
import pytest
from sklearn.metrics import r2_score

import runscore as rs

RNG = np.random.default_rng(0)
Y = RNG.normal(size=(700, 3)) * [1, 10, 100]
P, W = Y + RNG.normal(size=Y.shape), RNG.uniform(size=len(Y))


@pytest.mark.parametrize("order", ["C", "F"])
def test_each_output_reads_as_it_would_alone(order):
    suite = rs.Suite(rs.Suite(), rs.MaxError(), rs.MedianAE())
    results = rs.PerOutput(suite)(Y.copy(order), P.copy(order), w=W)
    for i in range(3):
        alone = suite(Y[:, i], P[:, i], w=W)
        assert {name: each[i] for name, each in results.items()} == pytest.approx(alone, rel=1e-13)


@pytest.mark.parametrize(
    ("average", "theirs"),
    [(None, "raw_values"), ("uniform", "uniform_average"), ("variance", "variance_weighted")],
)
def test_averages_agree_with_scikit_learn(average, theirs):
    result = rs.PerOutput(rs.R2(), average)(Y, P, w=W)
    assert type(result) is (float if average else np.ndarray)
    assert result == pytest.approx(r2_score(Y, P, sample_weight=W, multioutput=theirs), rel=1e-13)


def test_a_constant_output_has_no_weight_by_variance():
    y, p = [[1, 5], [2, 5], [3, 5]], [[1, 0], [2, 0], [4, 0]]
    assert rs.PerOutput(rs.R2(), "variance")(y, p) == 0.5
    assert math.isnan(rs.PerOutput(rs.R2(), "uniform")(y, p))


def test_rows_are_counted_not_cells():
    outputs = rs.PerOutput(rs.AdjustedR2(1))
    outputs.update(np.transpose([[1, 2, 3, 4]] * 2), np.transpose([[1, 2, 3, 5]] * 2))
    assert outputs.result() == pytest.approx([0.7, 0.7], rel=1e-15)
    assert outputs.count == 4


def test_a_flat_array_is_one_row_and_the_root_comes_before_the_mean():
    assert rs.PerOutput(rs.RMSE())([1, 7], [0, 0]).tolist() == [1, 7]
    assert rs.PerOutput(rs.RMSE(), "uniform")([1, 7], [0, 0]) == 4


@pytest.mark.parametrize(
    "wrap",
    [lambda each: each, lambda each: rs.Rolling(each, 3), lambda each: rs.Decayed(each, 2**53)],
)
def test_skipping_is_by_cell(wrap):
    outputs = wrap(rs.PerOutput(rs.MAE(), on_invalid="skip"))
    outputs.update([[1, None], [3, 4], [None, None]], [[0, 0], [0, 0], [0, 0]])
    outputs.update([9, 8], [math.inf, 0])
    assert outputs.result() == pytest.approx([2, 6], rel=1e-15)
    assert (outputs.count, outputs.skipped) == (3, 4)
    assert rs.loads(rs.dumps(outputs)).result().tolist() == outputs.result().tolist()


def test_an_error_names_the_output():
    with pytest.raises(ValueError, match="y_pred is inf in row 1, output 0"):
        rs.PerOutput(rs.MAE())([[1, 2], [3, 4]], [[1, 2], [math.inf, 4]])


@pytest.mark.parametrize(
    ("y", "p", "message"),
    [
        (np.ones((2, 3)), np.ones((2, 1)), "y_pred has 1 outputs?, but y_true has 3"),
        (np.ones((3, 3)), np.ones(3), "y_pred has 1 rows?, but y_true has 3"),
        (np.ones((2, 2, 2)), np.ones((2, 2, 2)), r"must be \(rows, outputs\)"),
        (np.ones(10_001), np.ones(10_001), "more than the limit of 10000"),
    ],
)
def test_shapes(y, p, message):
    with pytest.raises(ValueError, match=message):
        rs.PerOutput(rs.MAE())(y, p)


def test_any_suite_takes_ten_thousand_outputs():
    result = rs.PerOutput(rs.Suite())(np.arange(10_000), np.zeros(10_000))
    assert result["mae"].tolist() == list(range(10_000))


def test_the_first_row_settles_the_number_of_outputs_until_a_reset():
    outputs = rs.PerOutput(rs.MAE())
    assert outputs.result().shape == (0,)
    assert math.isnan(rs.PerOutput(rs.MAE(), "uniform").result())
    outputs.update([1, 2], [0, 0])
    outputs.result()[:] = 9
    assert outputs.to_frame().to_dict("list") == {"count": [1], "mae.0": [1], "mae.1": [2]}
    outputs.reset()
    outputs.update([1, 2, 3], [0, 0, 0])
    assert outputs.result().tolist() == [1, 2, 3]


def test_an_average_with_weights():
    weighted = rs.PerOutput(rs.R2(), np.array([1, 0, 3]))
    expected = r2_score(Y, P, sample_weight=W, multioutput=[1, 0, 3])
    constant = Y * [1, 0, 1]  # an output of weight 0 may be undefined
    assert weighted(constant, P, w=W) == pytest.approx(expected, rel=1e-14)
    value, low, high = rs.WithInterval(rs.loads(rs.dumps(weighted)))(Y, P, w=W)
    assert low < value == pytest.approx(expected, rel=1e-14) != high
    with pytest.raises(ValueError, match="has 3 outputs, but y_true has 2"):
        weighted(Y[:, :2], P[:, :2])
    for bad in [], [0, 0], [1, -1], [1, math.inf], ["a"]:
        with pytest.raises(ValueError, match="weight for each output"):
            rs.PerOutput(rs.R2(), bad)


def test_outputs_with_names():
    named = rs.GroupBy(rs.PerOutput(rs.MAE(), names=["high", "low"]))
    named.update([[1, 5], [2, 3]], [[0, 0], [0, 0]], key=["a", "b"])
    assert list(named.to_frame()) == ["key", "count", "mae.high", "mae.low"]
    assert list(named.worst(1, "mae.low")) == ["a"]
    assert not rs.check(named, ["mae.high==1.5", "mae.1==4"])
    assert named.merge(rs.GroupBy(rs.PerOutput(rs.MAE()))).count == 2
    with pytest.raises(ValueError, match=r"cannot merge .*: names is"):
        named.merge(rs.GroupBy(rs.PerOutput(rs.MAE(), names=["low", "high"])))
    for bad in ["a", "a"], ["a", "low.a"], [1]:
        with pytest.raises(ValueError, match="names must be"):
            rs.PerOutput(rs.MAE(), names=bad)
