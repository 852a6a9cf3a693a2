"""Invalid and weightless rows, and calls that are refused, in every kind of accumulator."""

import math

import numpy as np
import pytest

import runscore as rs
from tests.nestings import (
    HOUR,
    NESTINGS,
    START,
    assert_same_results,
    feed,
    filled,
    pick,
    rows_for,
    skipping,
)

every_nesting = pytest.mark.parametrize("template", NESTINGS.values(), ids=NESTINGS)
FAULTS = [("y_true", math.nan), ("y_true", -math.inf), ("w", -1), ("w", math.inf), ("w", math.nan)]


def tempting_rows(template, n):
    """Rows that would make new groups and move the clock."""
    return rows_for(template, n, seed=50, start=START + 10**6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y_true": [1, 2, math.inf]}, "y_true is inf in row 2: values must be finite"),
        ({"y_pred": [1, -math.inf, math.nan]}, "y_pred is -inf in row 1"),
        ({"y_true": [1, 2, None], "y_pred": [None, 2, 3]}, "y_pred is missing .* in row 0"),
        ({"w": [1, 1, -0.5]}, "w is -0.5 in row 2: a weight must be finite and not negative"),
        ({"w": math.inf}, "w is inf in row 0"),
        ({"y_true": [None, 2, math.inf], "w": [0, 1, 1]}, "y_true is inf in row 2"),
        ({"y_pred": [1, -1.5, 3]}, "y_pred is -1.5 in row 1: MSLE needs"),
    ],
)
def test_the_error_names_the_argument_the_first_bad_row_and_its_value(arguments, message):
    with pytest.raises(ValueError, match=message):
        rs.MSLE().update(**{"y_true": [1, 2, 3], "y_pred": [1, 2, 3]} | arguments)


@every_nesting
def test_a_refused_call_changes_nothing(template):
    for accumulator in template.fresh(), filled(template):
        before = rs.dumps(accumulator)
        for name, value in FAULTS:
            rows = tempting_rows(template, 600)
            rows[name][-1] = value
            for refused in rows, pick(rows, -1):
                with pytest.raises(ValueError, match=f"{name} is"):
                    feed(accumulator, refused)
        for name in rows:
            rows = tempting_rows(template, 3)
            with pytest.raises(ValueError, match="rows"):
                feed(accumulator, rows | {name: rows[name][:2]})
            with pytest.raises(TypeError):
                feed(accumulator, rows | {name: rows[name] * 1j})
        assert rs.dumps(accumulator) == before


@pytest.mark.parametrize(
    ("template", "arguments"),
    [(rs.Suite(), {}), (rs.GroupBy(rs.TimeRolling(rs.MAE(), HOUR)), {"key": "new", "t": 1.75e9})],
    ids=["flat", "wrapped"],
)
def test_the_last_of_ten_million_rows_is_refused_in_time(template, arguments):
    accumulator, y = filled(template), np.zeros(10**7, np.float32)
    before, y[-1] = rs.dumps(accumulator), np.nan
    with pytest.raises(ValueError, match="row 9999999"):
        accumulator.update(y, y, **arguments)
    assert rs.dumps(accumulator) == before


@every_nesting
def test_ignored_and_skipped_rows_take_no_slot_make_no_group_and_move_no_clock(template):
    accumulator = filled(skipping(template))
    expected = accumulator.copy()
    for name, value in [*FAULTS, ("w", 0)]:
        rows = tempting_rows(template, 3)
        rows[name][:] = value
        feed(feed(accumulator, rows), pick(rows, 0))
    outputs = np.size(rows["y_true"][0])
    assert accumulator.skipped == 4 * len(FAULTS) * outputs
    later = rows_for(template, 2, start=START + 3000)
    assert_same_results(feed(accumulator, later), feed(expected, later), rtol=0)


@every_nesting
@pytest.mark.parametrize("skips", [False, True])
def test_a_boolean_weight_is_a_mask_whatever_the_rows_hold(template, skips):
    template = skipping(template) if skips else template
    rows = rows_for(template, 30)
    rows["w"] = mask = np.arange(30) % 3 == 1
    rows["y_true"][::3] = np.nan
    if "t" in rows:
        rows["t"][2::3] = 1e13
    accumulator = feed(template.fresh(), rows)
    assert_same_results(accumulator, feed(template.fresh(), pick(rows, mask)))
    assert accumulator.skipped == 0


@every_nesting
def test_skipping_keeps_the_rows_around(template):
    rows, valid = rows_for(template, 30), np.arange(30) % 4 != 0
    rows["y_true"][~valid] = np.inf
    accumulator = feed(skipping(template), rows)
    assert_same_results(accumulator, feed(template.fresh(), pick(rows, valid)))


def test_skipped_is_for_life_and_on_the_outermost_accumulator():
    groups = rs.GroupBy(rs.Rolling(rs.MAE(on_invalid="skip"), 1))
    groups.update([None, 1, 2], [0, 0, 0], key="a")
    assert (groups.on_invalid, groups.count, groups.skipped) == ("skip", 1, 1)
    assert groups["a"].skipped == 0
    assert rs.merge([groups, groups, groups]).skipped == 3
    groups.reset()
    assert (groups.skipped, groups.result()) == (0, {})


@pytest.mark.parametrize(
    ("template", "arguments", "message"),
    [
        (rs.MAE(), {"t": 0}, "takes no t="),
        (rs.MAE(), {"key": None}, "takes no key="),
        (rs.MAE(), {"block": 1}, "takes no block="),
        (
            rs.MAE(),
            {"y_pred_b": 1},
            "takes no y_pred_b=: its arguments are y_true, y_pred, and perhaps w=",
        ),
        (rs.Decayed(rs.MAE(), 5), {"t": 0}, "takes no t="),
        (rs.Decayed(rs.MAE(), HOUR), {}, "needs t="),
        (rs.GroupBy(rs.MAE()), {}, "needs key="),
        (rs.GroupBy(rs.Compare(rs.MAE())), {"key": 1}, "needs y_pred_b"),
    ],
)
@pytest.mark.parametrize("y", [1.0, np.ones(2), []], ids=["row", "batch", "empty"])
def test_arguments_are_neither_ignored_nor_guessed(template, arguments, message, y):
    with pytest.raises(TypeError, match=message):
        template(y, y, **arguments)


LIMITED = {
    "groups": (rs.GroupBy(rs.TimeRolling(rs.MAE(), HOUR), max_groups=3), "max_groups=3"),
    "buckets": (rs.Timeline(rs.MAE(), HOUR, max_buckets=3), "max_buckets=3"),
    "both": (rs.GroupBy(rs.Timeline(rs.MAE(), "day", max_buckets=7)), "max_buckets=7"),
}


@pytest.mark.parametrize(("template", "message"), LIMITED.values(), ids=LIMITED)
def test_a_call_past_a_limit_changes_nothing(template, message):
    accumulator, expected = filled(skipping(template)), filled(skipping(template))
    rows = tempting_rows(template, 20)
    rows["y_true"][0] = np.nan
    other = feed(skipping(template), rows)
    with pytest.raises(ValueError, match=message):
        feed(accumulator, rows)
    with pytest.raises(ValueError, match=message):
        accumulator.merge(other)
    assert rs.dumps(accumulator) == rs.dumps(expected)
    known = rows_for(template, 20)
    assert rs.dumps(feed(accumulator, known)) == rs.dumps(feed(expected, known))


def test_one_row_past_a_limit_changes_nothing():
    groups = rs.GroupBy(rs.Timeline(rs.MAE(), "day", max_buckets=2), max_groups=2)
    groups.update([1, 1], [0, 0], key="a", t=[0, 10**6])
    before = rs.dumps(groups)
    with pytest.raises(ValueError, match="max_buckets=2"):
        groups.update(1.0, 0.0, key="b", t=0)
    assert rs.dumps(groups) == before
    groups = rs.GroupBy(rs.TimeRolling(rs.MAE(), HOUR), max_groups=1)
    groups.update(1.0, 0.0, key="a", t=0)
    with pytest.raises(ValueError, match=r"the key 'b' .* max_groups=1"):
        groups.update(1.0, 0.0, key="b", t=10**6)
    groups.update([1, 5], [0, 0], key=["a", "c"], t=0, w=[1, 0])
    assert groups.result() == {"a": 1}


@pytest.mark.parametrize(
    "name", [n for n, each in NESTINGS.items() if each.blueprint.schema.per_output]
)
def test_another_number_of_outputs_changes_nothing(name):
    accumulator, rows = filled(NESTINGS[name]), tempting_rows(NESTINGS[name], 3)
    rows |= {name: np.ones((3, 4)) for name in rows if name.startswith("y_")}
    before = rs.dumps(accumulator)
    with pytest.raises(ValueError, match="expected 2 outputs, as before, but got 4"):
        feed(accumulator, rows)
    with pytest.raises(ValueError, match="expected 2 outputs, as before, but got 4"):
        accumulator.merge(feed(accumulator.fresh(), rows))
    assert rs.dumps(accumulator) == before
