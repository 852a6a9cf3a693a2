"""Which wrappers hold which, and what passes through them all."""

import itertools
from functools import partial

import numpy as np
import pytest

import runscore as rs
from tests.nestings import HOUR, filled

LEVELS = [
    [rs.GroupBy],
    [
        partial(rs.Rolling, size=5),
        partial(rs.TimeRolling, period=HOUR),
        partial(rs.Decayed, half_life=HOUR),
        partial(rs.Timeline, every="day"),
    ],
    [rs.WithInterval, rs.Compare],
    [rs.PerOutput],
]
WRAPPERS = [(depth, wrap) for depth, level in enumerate(LEVELS) for wrap in level]


def has_meaning(window, interval):
    return not (interval and window and window.func in (rs.Rolling, rs.Decayed))


def test_weights_pass_through_every_nesting():
    for wrappers in itertools.product(*([None, *level] for level in LEVELS)):
        if not has_meaning(*wrappers[1:3]):
            continue
        accumulator = rs.MAE()
        for wrap in filter(None, reversed(wrappers)):
            accumulator = wrap(accumulator)
        blueprint = accumulator.blueprint
        more = {"t": 0} if blueprint.schema.timed else {}
        more |= {"key": 0} if blueprint.schema.grouped else {}
        models, by_row = 1 + blueprint.schema.compares, accumulator.fresh()
        accumulator.update([[2], [6]], *[[[0], [0]]] * models, w=[3, 1], **more)
        by_row.update(2.0, *[0.0] * models, w=3.0, **more)
        by_row.update(6.0, *[0.0] * models, w=1.0, **more)
        name = "mae" + ".a" * blueprint.schema.compares + ".0" * blueprint.schema.per_output
        for each in accumulator, by_row:
            assert (each.to_columns()[name].tolist(), each.count) == ([3], 2), each


def test_any_other_order_is_refused_with_the_right_one():
    for (outer_depth, outer), (inner_depth, inner) in itertools.product(WRAPPERS, repeat=2):
        if outer_depth >= inner_depth:
            with pytest.raises(ValueError, match=r"cannot hold .* wrappers nest as GroupBy"):
                outer(inner(rs.MAE()))


@pytest.mark.parametrize(
    ("wrapper", "inner", "reason"),
    [
        (rs.Decayed, rs.MaxError(), "an extreme value"),
        (rs.Decayed, rs.NRMSE(by="range"), "an extreme value"),
        (rs.Decayed, rs.AdjustedR2(1), "the number of rows"),
        (rs.Decayed, rs.PerOutput(rs.Suite(rs.MAE(), rs.MaxError())), r"MaxError\(\): it needs"),
        (rs.Decayed, rs.WithInterval(rs.MAE()), "cannot fade"),
        (rs.Decayed, rs.Compare(rs.MAE()), "cannot fade"),
        (rs.Rolling, rs.WithInterval(rs.MAE()), "one row at a time"),
        (rs.Rolling, rs.Compare(rs.MAE()), "one row at a time"),
    ],
)
def test_a_pairing_with_no_meaning_is_refused_with_the_reason(wrapper, inner, reason):
    with pytest.raises(ValueError, match=reason):
        wrapper(inner, 5)


@pytest.mark.parametrize("wrap", [wrap for _, wrap in WRAPPERS])
def test_a_template_is_never_updated_and_must_be_empty(wrap):
    template = rs.MAE()
    wrapper = filled(wrap(template))
    assert template.count == wrapper.metric.count == 0
    before = rs.dumps(wrapper)
    template.update(np.ones(2), np.ones(2))
    assert rs.dumps(wrapper) == before
    with pytest.raises(ValueError, match="must be empty"):
        wrap(template)
