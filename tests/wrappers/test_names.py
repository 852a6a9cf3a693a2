"""Models, outputs and parts of keys that have names are never paired with others by position."""

import pandas as pd
import polars as pl
import pytest

import runscore as rs
from tests.nestings import HOUR, START

ROWS = pd.DataFrame({"y_true": [0.0], "old": [9.0], "new": [1.0], "naive": [5.0], "t": [START]})
ROWS = ROWS.assign(u=0.0, v=0.0)


def test_score_refuses_models_out_of_place():
    board = rs.Leaderboard(rs.MAE(), models=["new", "old", "base"])
    with pytest.raises(ValueError, match="but the models are 'new', 'old', 'base'"):
        rs.score(ROWS, board, y_pred=["old", "new", "naive"])
    filled = rs.score(ROWS, board, y_pred=["new", "old", "naive"])
    assert filled.result().values == {"new": 1, "base": 5, "old": 9}


def test_score_refuses_outputs_out_of_place():
    with pytest.raises(ValueError, match=r"but the outputs are \['u', 'v'\]"):
        rs.score(
            ROWS, rs.PerOutput(rs.MAE(), names=["u", "v"]), y_true=["v", "u"], y_pred=["old", "new"]
        )


@pytest.mark.parametrize("names", [None, ["u", "v"]])
@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, lambda d: pd.DataFrame(d).iloc[0]])
def test_a_table_keeps_the_order_of_the_outputs(names, table):
    outputs = rs.PerOutput(rs.MAE(), names=names)
    outputs.update(table({"u": [1.0], "v": [5.0]}), [0, 0])
    for each in outputs, outputs.copy():
        with pytest.raises(ValueError, match="put the columns in that order"):
            each.update(table({"v": [5.0], "u": [1.0]}), [0, 0])
        assert each.result().tolist() == [1, 5]


@pytest.mark.parametrize("name", ["lower", "upper", "naive_mae"])
def test_every_input_keeps_the_order_of_the_outputs(name):
    table = pd.DataFrame({"u": [1.0], "v": [5.0]})
    given = dict.fromkeys(["lower", "upper", "naive_mae"], table) | {name: table[["v", "u"]]}
    with pytest.raises(ValueError, match="the same columns in different orders"):
        rs.PerOutput(rs.MSIS(0.8))(table, **given)
    given = dict.fromkeys(given, table.to_numpy()) | {name: given[name]}
    with pytest.raises(ValueError, match=rf"{name} has the columns \['v', 'u'\], but the outputs"):
        rs.PerOutput(rs.MSIS(0.8), names=["u", "v"])(table.to_numpy(), **given)


def test_quantiles_keep_the_order_of_their_levels():
    score, table = rs.QuantileScore([0.25, 0.75]), pd.DataFrame({0.75: [2.0], 0.25: [0.0]})
    assert score([4], quantiles=table[[0.25, 0.75]]) == 2.5
    for call in (
        lambda: score([4], quantiles=table),
        lambda: score(4, quantiles=table.iloc[0]),
        lambda: rs.score(table.assign(y_true=4), score, quantiles=[0.75, 0.25]),
    ):
        with pytest.raises(ValueError, match=r"but the levels are \['0.25', '0.75'\]"):
            call()


def scored(kind, order):
    if kind == "models":
        return rs.score(ROWS, rs.Timeline(rs.MAE(), HOUR), y_pred=["old", "new"][::order], t="t")
    if kind == "outputs":
        columns = {"y_true": ["u", "v"][::order], "y_pred": ["old", "new"][::order]}
        return rs.score(ROWS, rs.PerOutput(rs.MAE()), **columns)
    return rs.score(ROWS, rs.GroupBy(rs.MAE()), y_pred="old", key=["old", "new"][::order])


UNNAMED = {
    "models": rs.Timeline(rs.Compare(rs.MAE()), HOUR),
    "outputs": rs.PerOutput(rs.MAE()),
    "keys": rs.GroupBy(rs.MAE()),
}


@pytest.mark.parametrize("kind", UNNAMED)
def test_a_total_without_names_takes_the_first_that_it_meets(kind):
    total = rs.merge([UNNAMED[kind], scored(kind, 1)])
    for each in total, rs.loads(rs.dumps(total)):
        with pytest.raises(ValueError, match="cannot merge"):
            each.merge(scored(kind, -1))
        assert each.merge(scored(kind, 1)).count == 2
        assert list(each.to_columns()) == list(scored(kind, 1).to_columns())


def test_score_keeps_the_settings_of_groups_that_it_names():
    groups = rs.GroupBy(rs.TimeRolling(rs.MAE(), HOUR), forget_after=None)
    assert rs.score(ROWS, groups, y_pred="old", key=["u", "v"], t="t").forget_after is None
