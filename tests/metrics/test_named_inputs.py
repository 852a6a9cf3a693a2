"""Inputs that a formula names, beyond the target and the prediction."""

import subprocess
import sys
from math import inf, nan

import numpy as np
import pandas as pd
import pytest

import runscore as rs
from runscore.expressions import column, e, mean, y
from runscore.testing import check
from tests.nestings import HOUR, START, assert_same_results, feed, pick, rows_for


class Revenue(rs.Metric):
    bounds = (0, inf)

    def formula(self):
        return mean(abs(e) * column("price"))


class Shortfall(rs.Metric):
    def formula(self):
        return mean(column("lower") - y)


WRAPPERS = {
    "plain": lambda metric: metric,
    "suite": lambda metric: rs.Suite(metric, rs.MaxError()),
    "outputs": rs.PerOutput,
    "interval": rs.WithInterval,
    "compare": rs.Compare,
    "rolling": lambda metric: rs.Rolling(metric, 7),
    "time_rolling": lambda metric: rs.TimeRolling(metric, HOUR, 4),
    "decayed_rows": lambda metric: rs.Decayed(metric, 5),
    "decayed_time": lambda metric: rs.Decayed(metric, HOUR),
    "timeline": lambda metric: rs.Timeline(metric, HOUR),
    "groups": rs.GroupBy,
    "nested": lambda metric: rs.GroupBy(rs.Timeline(rs.Compare(rs.PerOutput(metric)), HOUR)),
}


def named(accumulator, ours):
    columns = accumulator.to_columns()
    return [
        values
        for name, values in columns.items()
        if name.split(".")[0] == ours and values.dtype.kind == "f"
    ]


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize("by_row", [False, True])
def test_a_price_equals_scaling_the_rows_by_it(wrap, by_row):
    priced, scaled, n = wrap(Revenue()), wrap(rs.MAE()), 40
    rows, price = rows_for(priced, n), 2.0 ** (np.arange(n) % 5)
    for which in range(n) if by_row else [slice(None)]:
        feed(priced, pick(rows | {"price": price}, which))
        bigger = {name: (rows[name].T * price).T for name in rows if name.startswith("y_")}
        feed(scaled, pick(rows | bigger, which))
    found, expected = named(rs.loads(rs.dumps(priced)), "revenue"), named(scaled, "mae")
    assert len(found) == len(expected) > 0
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.tolist() == pytest.approx(theirs.tolist(), rel=1e-9, nan_ok=True)


def test_the_laws_hold():
    check(Revenue())


@pytest.mark.parametrize("price", [nan, inf, None])
def test_a_row_without_a_usable_input_is_invalid(price):
    with pytest.raises(rs.InvalidRow, match="price"):
        Revenue().update([1, 2], [0, 0], price=[1, price])
    skipping = Revenue(on_invalid="skip")
    skipping.update([1, 2], [0, 0], price=[3, price])
    skipping.update(1, 0, price=nan)
    assert (skipping.result(), skipping.skipped) == (3, 2)


def test_a_missing_or_unknown_input_lists_the_right_ones():
    with pytest.raises(TypeError, match=r"needs price=: its arguments are y_true, y_pred, price="):
        Revenue().update(1, 0)
    with pytest.raises(TypeError, match=r"cost.*y_true, y_pred, price="):
        Revenue().update(1, 0, price=1, cost=1)


def test_each_model_has_its_own_bound():
    comparison = rs.Compare(Shortfall())([1, 2], lower_a=[2, 3], lower_b=[4, 5])
    assert (comparison.a, comparison.b) == (1, 3)


def test_a_wrapper_takes_the_names_that_its_template_takes():
    by_name, by_place = (rs.GroupBy(rs.Timeline(rs.Compare(rs.MAE()), HOUR)) for _ in range(2))
    by_name.update(y_true=[1, 2], y_pred_a=[0, 0], y_pred_b=[5, 5], key="a", t=START)
    by_place.update([1, 2], [0, 0], [5, 5], key="a", t=START)
    assert_same_results(by_name, by_place)


def test_score_finds_a_column_by_the_inputs_name_or_by_another():
    frame = pd.DataFrame({"y_true": [3, 5], "y_pred": [2, 8], "price": [10, 2], "cost": [2, 2]})
    assert rs.score(frame, Revenue()).result() == 8
    assert rs.score(frame, Revenue(), price="cost").result() == 4


def test_the_command_line_takes_a_users_metric_and_its_column(tmp_path):
    (tmp_path / "sales.csv").write_text("y_true,y_pred,cost\n3,2,10\n5,8,2\n")
    (tmp_path / "costs.py").write_text(
        "import runscore as rs\n"
        "from runscore.expressions import column, e, mean\n"
        "class LostRevenue(rs.Metric):\n"
        "    def formula(self):\n"
        "        return mean(abs(e) * column('price'))\n"
    )
    line = "--import costs score sales.csv --metrics lost_revenue --column price=cost --csv"
    command = [sys.executable, "-c", "from runscore.cli.main import main; main()", *line.split()]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert output.split() == ["count,lost_revenue", "2,8.0"]
