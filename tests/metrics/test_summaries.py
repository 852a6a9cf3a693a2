"""The door from statistics to a state."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

import runscore as rs
from runscore.core.summaries import Bins, Summaries, as_pairs, from_summaries

SUITE = rs.Suite(rs.MAE(), rs.MedianAE())
BY_LABEL = {statistic.label: statistic for statistic in SUITE.blueprint.plan.statistics}
SUM, SKETCH = BY_LABEL["sum(absolute(e))"], BY_LABEL["sketch(absolute(e), 7)"]
ERRORS = np.array([1.0, 5.5, 2.0])


def one_row_each(template, errors=ERRORS, **places):
    own = {statistic.label: statistic for statistic in template.blueprint.plan.statistics}
    ones = np.ones(3, np.int64)
    statistics = {own[SUM.label]: as_pairs(errors[:, None])}
    statistics[own[SKETCH.label]] = Bins(np.arange(3), errors, np.ones(3))
    return Summaries(ones, ones[:, None], np.ones((3, 1)), statistics, **places)


def test_cells_join_the_places_that_their_rows_would():
    template = rs.GroupBy(rs.Timeline(rs.WithInterval(SUITE), timedelta(seconds=10)))
    keys, seconds, blocks = ["a", "a", "b"], np.array([3, 7, 12]), ["x", "y", "x"]
    cells = one_row_each(template, keys=keys, times=seconds * 10**9, blocks=blocks)
    expected = template.fresh()
    expected.update(ERRORS, 0 * ERRORS, key=keys, t=seconds, block=blocks)
    assert rs.dumps(from_summaries(template, cells)) == rs.dumps(expected)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"keys": [1, 2, 3]}, "takes no keys"),
        ({"statistics": {}}, "statistics do not fit"),
        ({"weights": np.zeros((3, 1))}, "rows and weights do not go together"),
        ({"counts": np.full((3, 1), 2)}, "a count exceeds"),
        ({"counts": np.ones((3, 2), np.int64)}, "a lane for each model and output"),
        ({"rows": np.zeros(3, np.int64)}, "a cell has no rows"),
    ],
)
def test_what_no_rows_could_give_is_refused(changes, said):
    with pytest.raises(rs.StateError, match=said):
        from_summaries(SUITE, replace(one_row_each(SUITE), **changes))


def test_a_negative_absolute_error_and_missing_times_are_refused():
    with pytest.raises(rs.StateError, match="is negative"):
        from_summaries(SUITE, one_row_each(SUITE, -ERRORS))
    with pytest.raises(rs.StateError, match="each cell needs its times"):
        from_summaries(timeline := rs.Timeline(SUITE, "day"), one_row_each(timeline))
