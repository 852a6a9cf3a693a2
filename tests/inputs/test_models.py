"""The ways in which several models' values reach an accumulator."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import runscore as rs
from runscore.expressions import column, mean

MODELS = ["ets", "theta", "naive"]
Y = np.arange(5.0)
TABLE = Y[:, None] + [1, 2, 4]
BY_NAME = dict(reversed(list(zip(MODELS, TABLE.T, strict=True))))
ERRORS = {"ets": 1, "theta": 2, "naive": 4}


class Width(rs.Metric):
    better = "lower"

    def formula(self):
        return mean(column("upper") - column("lower"))


@pytest.mark.parametrize(
    "given",
    [
        TABLE,
        TABLE.tolist(),
        BY_NAME,
        pd.DataFrame(TABLE),
        *(kind(BY_NAME) for kind in (pd.DataFrame, pl.DataFrame, pa.table)),
    ],
    ids=type,
)
def test_a_batch_is_a_dict_or_a_table_whose_names_count(given):
    assert rs.Leaderboard(rs.MAE(), MODELS)(Y, given).values == ERRORS


@pytest.mark.parametrize(
    "given", [[1, 2, 4], np.array([1, 2, 4]), ERRORS, pd.Series(ERRORS)[::-1]], ids=type
)
def test_a_row_has_a_number_for_each_model(given):
    assert rs.Leaderboard(rs.MAE(), MODELS)(0, given).values == ERRORS


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (TABLE[:, :2], r"shape \(5, 2\)"),
        (TABLE[0], "has 1 rows"),
        ({"ets": Y, "theta": Y}, "lacks the model 'naive'"),
        (BY_NAME | {"arima": Y}, "unknown model 'arima'"),
        (BY_NAME | {"theta": Y * np.nan}, r"y_pred\['theta'\] is missing"),
        (pd.DataFrame(BY_NAME)[::-1], "different pandas indexes"),
    ],
)
def test_a_bad_argument_is_named_and_changes_nothing(given, message):
    board = rs.Leaderboard(rs.MAE(), MODELS)
    with pytest.raises(ValueError, match=message):
        board.update(pd.Series(Y), given)
    assert board.count == 0


def test_every_input_of_a_model_is_given_alike():
    board = rs.Leaderboard(Width(), MODELS)
    assert board(Y, lower=TABLE - [1, 2, 4], upper=BY_NAME).values == ERRORS
    assert board(0, lower=[0, 0, 0], upper=ERRORS).values == ERRORS
    with pytest.raises(TypeError, match="needs upper="):
        board.update(Y, lower=TABLE)


def test_outputs_follow_the_models_axis():
    board = rs.Leaderboard(rs.PerOutput(rs.MAE()), MODELS)
    values = board(np.zeros((5, 2)), np.tile([[1, 2], [3, 4], [5, 6]], (5, 1, 1))).values
    assert values["theta"].tolist() == [3, 4]


def test_compare_takes_a_dict_but_no_table():
    assert rs.Compare(rs.MAE())(0, {"b": 2, "a": 1})[:2] == (1, 2)
    with pytest.raises(TypeError, match="needs y_pred_b"):
        rs.Compare(rs.MAE()).update([0, 0], [1, 2])


def test_score_finds_each_models_columns():
    frame = pd.DataFrame(BY_NAME | {f"{m}-lo": Y for m in MODELS} | {"y_true": Y, "k": 1})
    bounds = {"lower": "{model}-lo", "upper": "{model}"}
    assert rs.score(frame, y_pred=MODELS).result()["mae"].values == ERRORS
    assert rs.score(frame, Width(), y_pred=MODELS, **bounds).result().values == ERRORS
    assert rs.score(frame, Width(), y_pred=MODELS[:2], **bounds).result()[:2] == (1, 2)
    assert rs.score(frame, Width(), y_pred="naive", **bounds).result() == 4
    groups = rs.score(frame, rs.GroupBy(rs.MAE()), y_pred=MODELS, key="k")
    assert groups.result()[1].values == ERRORS
    for y_pred in (None, MODELS[::-1]):
        board = rs.score(frame, rs.Leaderboard(rs.MAE(), MODELS), y_pred=y_pred)
        assert board.result().values == ERRORS
