"""Every metric, found by reflection, and every nesting of wrappers obeys the laws."""

from datetime import timedelta
from itertools import product

import numpy as np
import pytest

import runscore as rs
from runscore.expressions import e, mean, term, y
from runscore.testing import check
from tests.metrics.oracles import EVERY_KIND, METRICS, name_of
from tests.metrics.own_metrics import OWN

HOUR = timedelta(hours=1)
UNFADING = (rs.AdjustedR2, rs.MaxError, rs.Count)
FADING = [metric for metric in EVERY_KIND + OWN if not isinstance(metric, UNFADING)]
WINDOWS = [
    lambda inner: inner,
    lambda inner: rs.Rolling(inner, 17),
    lambda inner: rs.TimeRolling(inner, HOUR, 7),
    lambda inner: rs.Timeline(inner, "month", "Europe/Paris"),
    lambda inner: rs.Decayed(inner, 9),
    lambda inner: rs.Decayed(inner, 1000 * HOUR),
]
INTERVALS = [lambda inner: inner, rs.WithInterval, rs.Compare]
OUTPUTS = [lambda inner: inner, rs.PerOutput, lambda inner: rs.PerOutput(inner, "variance")]


def nestings():
    """One metric for each kind of statistic, in every legal nesting."""
    suite = rs.Suite(rs.R2(), rs.MedianAE(), rs.D2Tweedie(1.3), OWN[-1])
    for group, window, interval, outputs in product([0, 1], WINDOWS, INTERVALS, OUTPUTS):
        if interval is INTERVALS[0] or not isinstance(window(suite), rs.Rolling | rs.Decayed):
            nested = window(interval(outputs(suite)))
            yield rs.GroupBy(nested) if group else nested


@pytest.mark.parametrize("metric", METRICS + OWN, ids=name_of)
def test_each_metric(metric):
    check(metric)


@pytest.mark.parametrize("on_invalid", ["raise", "skip"])
@pytest.mark.parametrize("wrap", [*WINDOWS, *INTERVALS[1:], *OUTPUTS[1:], rs.GroupBy])
def test_every_metric_in_each_wrapper(wrap, on_invalid):
    members = FADING if isinstance(wrap(rs.MAE()), rs.Decayed) else EVERY_KIND + OWN
    check(wrap(rs.Suite(*members, on_invalid=on_invalid)))
    check(wrap(rs.Suite(on_invalid=on_invalid)), seed=1)


@pytest.mark.parametrize("nested", list(nestings()), ids=name_of)
def test_each_nesting(nested):
    check(nested)


def test_keys_of_several_parts():
    check(rs.GroupBy(rs.MAE(), names=["shop", "day"]))


@pytest.mark.parametrize("metric", METRICS, ids=name_of)
def test_only_extremes_and_counts_are_refused_decay(metric):
    if isinstance(metric, UNFADING) or metric.blueprint.spec in (
        rs.NRMSE(by="range").blueprint.spec,
        rs.ResidualStd(ddof=1).blueprint.spec,
    ):
        with pytest.raises(ValueError, match="Decayed cannot hold"):
            rs.Decayed(metric, 2)
    else:
        y, p, w = np.array([[3.0, 1, 8, 2], [2, 2, 5, 2.5], [1 / 8, 1 / 4, 1 / 2, 1]])
        assert rs.Decayed(metric, 1)(y, p) == pytest.approx(metric(y, p, w=w), rel=1e-12)


class PeeksAtOtherRows(rs.Metric):
    def formula(self):
        return mean(term(lambda y, p: np.abs(y - p) / np.abs(y).max()))


class OutOfBounds(rs.Metric):
    bounds = (0, np.inf)

    def formula(self):
        return -mean(abs(e))


class MergesTwice(rs.MAE):
    def merge(self, other):
        super().merge(other)
        return super().merge(other)


class EmptiesTheOther(rs.MAE):
    def merge(self, other):
        super().merge(other)
        other.reset()
        return self


class NeverResets(rs.MAE):
    def reset(self):
        pass


class ForgetsInAPickle(rs.MAE):
    def __reduce__(self):
        return type(self), ()


class CountsWeightlessRows(rs.MAE):
    def update(self, y_true, y_pred, w):
        super().update(np.nan_to_num(y_true), y_pred, w=np.where(w == 0, 1e-300, w))


class CommitsRowByRow(rs.MAE):
    def update(self, y_true, y_pred, w):
        for row in np.broadcast(y_true, y_pred, w):
            super().update(*row[:2], w=row[2])


@pytest.mark.parametrize(
    ("broken", "law"),
    [
        (PeeksAtOtherRows, "any split"),
        (MergesTwice, "any tree of merges"),
        (NeverResets, "identity"),
        (EmptiesTheOther, "leave an accumulator as it is"),
        (ForgetsInAPickle, "bit for bit"),
        (CountsWeightlessRows, "weight 0"),
        (CommitsRowByRow, "nothing changed"),
        (OutOfBounds, "bounds"),
    ],
)
def test_each_law_catches_a_broken_metric(broken, law):
    with pytest.raises(AssertionError, match=f"{broken.__name__}.* breaks the law .*{law}"):
        check(broken())


def test_a_class_that_cannot_be_pickled_is_caught():
    class Local(rs.MAE):
        pass

    with pytest.raises(AssertionError, match="pickled"):
        check(Local())


class OnlyLarge(rs.MAE):
    def domain(self):
        return [y > 1e6]


def test_a_narrow_domain_needs_rows():
    with pytest.raises(ValueError, match="pass y_true and y_pred"):
        check(OnlyLarge())
    check(OnlyLarge(), 2e6 + np.arange(20), np.arange(20))
    with pytest.raises(ValueError, match="10 rows or more"):
        check(OnlyLarge(), [2e6], [1])


def test_check_leaves_its_argument_alone():
    metric = rs.MAE()
    metric.update(3, 1)
    check(metric)
    assert (metric.count, metric.result()) == (1, 2)
    with pytest.raises(TypeError, match="takes an accumulator"):
        check(rs.MAE)
