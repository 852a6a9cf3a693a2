"""What every accumulator shares: merging, copies, settings, `repr` and help."""

import copy
import inspect
import math
import pickle
import pydoc
from datetime import UTC, timedelta
from importlib.resources import files
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

import runscore as rs
from tests.nestings import HOUR, NESTINGS, assert_same_results, feed, filled, pick, rows_for

every_nesting = pytest.mark.parametrize("template", NESTINGS.values(), ids=NESTINGS)


@every_nesting
def test_rows_batches_and_shards_agree(template):
    rows = rows_for(template, 40)
    whole, by_row = feed(template.fresh(), rows), template.fresh()
    for i in range(40):
        feed(by_row, pick(rows, i))
    assert_same_results(by_row, whole)
    shards = (feed(template.fresh(), pick(rows, slice(i, i + 13))) for i in range(0, 60, 13))
    assert_same_results(rs.merge(shards), whole)


@every_nesting
def test_merge_is_in_place_and_shares_nothing(template):
    first, other = template.fresh(), filled(template)
    before = rs.dumps(other)
    assert first.merge(other) is first
    assert rs.dumps(first) == rs.dumps(first.merge(template)) == before
    feed(first, rows_for(template, 9, seed=1))
    feed(rs.merge([other]), rows_for(template, 9, seed=1))
    assert rs.dumps(other) == before


@every_nesting
def test_merging_with_itself_is_merging_with_a_copy(template):
    accumulator = filled(template)
    expected = rs.merge([accumulator, accumulator])
    assert rs.dumps(accumulator.merge(accumulator)) == rs.dumps(expected)


@every_nesting
@pytest.mark.parametrize("duplicate", [lambda each: each.copy(), copy.copy, copy.deepcopy])
def test_a_copy_is_equal_and_apart(template, duplicate):
    original = filled(template)
    before, twin = rs.dumps(original), duplicate(original)
    assert rs.dumps(twin) == before
    feed(twin, rows_for(template, 9, seed=1))
    assert rs.dumps(original) == before != rs.dumps(twin)


@every_nesting
def test_reading_changes_nothing(template):
    read, unread = template.fresh(), template.fresh()
    for seed in range(6):
        rows = rows_for(template, 4, seed)
        feed(read, rows).result(), repr(read), read.to_frame(), feed(unread, rows)
    assert_same_results(read, unread, rtol=0)
    assert rs.dumps(read) == rs.dumps(unread)


@every_nesting
def test_reset_forgets_all_but_the_settings(template):
    accumulator = filled(template)
    accumulator.reset()
    assert rs.dumps(accumulator) == rs.dumps(template)
    assert (template.count, template.skipped, bool(template)) == (0, 0, True)


def test_calling_scores_those_rows_alone():
    metric = rs.MAE()
    metric.update(100, 0)
    assert metric([2, 6], [0, 0], w=[3, 1]) == metric([2, 6], [0, 0], sample_weight=[3, 1]) == 3
    assert metric.result() == 100


@pytest.mark.parametrize(
    ("first", "second", "difference"),
    [
        (rs.MSE(), rs.RMSE(), "MSE is not RMSE"),
        (rs.MAE(), rs.Suite(rs.MAE()), "MAE is not Suite"),
        (rs.AdjustedR2(1), rs.AdjustedR2(2), "n_features is 1 in one and 2 in the other"),
        (rs.MAE(), rs.MAE(on_invalid="skip"), "on_invalid is 'raise' in one and 'skip'"),
        (rs.Suite(rs.MAE()), rs.Suite(a=rs.MAE()), r"members is \['mae'\] in one and \['a'\]"),
        (rs.Suite(rs.Huber(1)), rs.Suite(rs.Huber(2)), "delta is 1.0 in one and 2.0"),
        (*(rs.GroupBy(rs.Rolling(rs.MAE(), n)) for n in (3, 4)), "size is 3 in one and 4"),
        (*(rs.Timeline(rs.MAE(), "day", tz) for tz in ("UTC", "Asia/Tokyo")), "tz is 'UTC'"),
        (rs.Decayed(rs.MAE(), 1), rs.Decayed(rs.MAE(), HOUR), "half_life is 1 in one"),
    ],
)
def test_a_refused_merge_names_the_difference(first, second, difference):
    with pytest.raises(ValueError, match=difference):
        first.merge(second)


def test_merge_takes_only_accumulators():
    with pytest.raises(TypeError, match="cannot merge float"):
        rs.MAE().merge(1.0)
    with pytest.raises(TypeError, match="merge takes accumulators, not float"):
        rs.merge([1.0])
    with pytest.raises(ValueError, match="at least one"):
        rs.merge([])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (rs.Huber(2), rs.Huber(np.float32(2))),
        (rs.Rolling(rs.MAE(), 3), rs.Rolling(size=np.int8(3), metric=rs.MAE())),
        (rs.Decayed(rs.MAE(), HOUR), rs.Decayed(rs.MAE(), pd.Timedelta("1h"))),
        (rs.Decayed(rs.MAE(), HOUR), rs.Decayed(rs.MAE(), np.timedelta64(60, "m"))),
        (rs.Timeline(rs.MAE(), "day"), rs.Timeline(rs.MAE(), "day", UTC)),
        tuple(rs.Timeline(rs.MAE(), "day", tz) for tz in ("Asia/Tokyo", ZoneInfo("Asia/Tokyo"))),
        (rs.GroupBy(rs.MAE(), "a"), rs.GroupBy(rs.MAE(), ["a"])),
        (rs.GroupBy(rs.MAE(on_invalid="skip")), rs.GroupBy(rs.MAE(), on_invalid="skip")),
        (rs.Suite(), rs.Suite(rs.MAE(), rs.MBE(), rs.MSE(), rs.RMSE(), rs.R2())),
    ],
)
def test_settings_have_one_standard_form(first, second):
    assert rs.dumps(first.merge(second)) == rs.dumps(second)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("AdjustedR2()", TypeError, "AdjustedR2.*n_features"),
        ("AdjustedR2(1.5)", TypeError, "n_features must be a whole number, not 1.5"),
        ("AdjustedR2(True)", TypeError, "n_features must be a whole number"),
        ("R2(force_finite='no')", TypeError, "force_finite must be True or False"),
        ("R2(finite=True)", TypeError, "R2.*finite"),
        ("Huber(float('nan'))", ValueError, "delta must not be NaN"),
        ("MAE(on_invalid='drop')", ValueError, "on_invalid must be 'raise' or 'skip', not 'drop'"),
        ("Suite(on_invalid='')", ValueError, "on_invalid must be"),
        ("Rolling(MAE, 3)", TypeError, r"an instance, such as MAE\(\)"),
        ("Rolling('mae', 3)", TypeError, "metric must be"),
        ("Rolling(MAE(), 0)", ValueError, "size must be from 1"),
        ("Rolling(MAE(), 10**30)", ValueError, "size must be from 1"),
        ("TimeRolling(MAE(), 60)", TypeError, "period must be a timedelta, not 60"),
        ("TimeRolling(MAE(), -HOUR)", ValueError, "period must be from"),
        ("TimeRolling(MAE(), HOUR, 0)", ValueError, "buckets must be from 1"),
        ("TimeRolling(MAE(), np.timedelta64(1, 'M'))", ValueError, "a fixed length"),
        ("Decayed(MAE(), 2.5)", TypeError, "half_life must be a whole number or a timedelta"),
        ("Decayed(MAE(), 0)", ValueError, "half_life must be from 1"),
        ("Decayed(MAE(), 0 * HOUR)", ValueError, "half_life must be from"),
        ("Timeline(MAE(), 'hour')", ValueError, "every must be a timedelta or 'day'"),
        ("Timeline(MAE(), 0 * HOUR)", ValueError, "every must be from"),
        ("Timeline(MAE(), 'day', 'Mars/Olympus')", ValueError, "tz must be a zone"),
        ("Timeline(MAE(), 'day', 'a/' * 2000 + 'b')", ValueError, "tz must be a zone"),
        ("Timeline(MAE(), 'day', max_buckets=0)", ValueError, "max_buckets must be from 1"),
        ("GroupBy(MAE(), max_groups=0)", ValueError, "max_groups must be from 1"),
        ("GroupBy(MAE(), [1])", ValueError, "names must be one or more strings"),
        ("GroupBy(MAE(), ['a', 'a'])", ValueError, "'a' cannot name a key"),
        ("GroupBy(MAE(), 'mae')", ValueError, "'mae' cannot name a key"),
        ("GroupBy(WithInterval(MAE()), 'mae.low')", ValueError, "'mae.low' cannot name a key"),
        ("PerOutput(MAE(), 'mean')", ValueError, "average must be 'uniform' or 'variance'"),
        ("Accumulator()", TypeError, "only a base class"),
    ],
)
def test_a_bad_setting_is_named(call, error, message):
    with pytest.raises(error, match=message):
        eval(call, vars(rs) | {"HOUR": HOUR, "np": np})


def test_settings_are_read_only_attributes():
    window = rs.TimeRolling(rs.AdjustedR2(3), HOUR)
    assert (window.period, window.buckets, window.metric.n_features) == (HOUR, 60, 3)
    for name in "period", "count", "on_invalid":
        with pytest.raises(AttributeError):
            setattr(window, name, 1)


def test_repr_shows_the_settings_and_the_result():
    metric = rs.R2(force_finite=True, on_invalid="skip")
    metric.update([1, 2, 3, None], [1, 2, 4, 0])
    assert repr(metric) == "<R2(force_finite=True, on_invalid='skip'): 0.5, count=3, skipped=1>"
    assert repr(filled(rs.GroupBy(rs.Suite()))) == "<GroupBy(Suite()): groups=3, count=20>"


@every_nesting
def test_repr_starts_with_a_call_that_makes_the_same_accumulator(template):
    call = repr(filled(template))[1:].partition(": ")[0]
    assert rs.dumps(eval(call, vars(rs) | {"timedelta": timedelta})) == rs.dumps(template)


@pytest.mark.parametrize(
    ("function", "parameters"),
    [
        (rs.AdjustedR2, "n_features on_invalid"),
        (rs.Suite, "metrics on_invalid named"),
        (rs.TimeRolling, "metric period buckets on_invalid max_ahead"),
        (rs.MAE().update, "y_true y_pred w t key block inputs"),
        (rs.MAE(), "columns sample_weight arguments"),
        (rs.MAE().result, ""),
        (rs.GroupBy(rs.MAE()).result_of, "key"),
    ],
)
def test_signatures(function, parameters):
    assert list(inspect.signature(function).parameters) == parameters.split()


@every_nesting
def test_help_describes_everything_public(template):
    kind = type(template)
    page = pydoc.render_doc(kind, renderer=pydoc.plaintext)
    assert kind.__doc__.splitlines()[0] in page
    assert "Take one row or a batch" in page
    settings = {"on_invalid", "blueprint", *inspect.signature(kind).parameters}
    for name in set(dir(kind)) - settings:
        assert name.startswith("_") or inspect.getdoc(getattr(kind, name)), name


def test_the_package_is_typed():
    assert files("runscore").joinpath("py.typed").is_file()


class Errors(rs.Suite):
    def __init__(self):
        super().__init__(rs.MAE(), rs.MSE())


def test_a_subclass_with_its_own_constructor_is_stored_and_restored():
    suite = filled(Errors())
    for restored in pickle.loads(pickle.dumps(suite)), rs.loads(rs.dumps(suite)):
        assert (type(restored), restored.result()) == (Errors, suite.result())


def test_undefined_is_nan():
    assert all(map(math.isnan, rs.Suite().result().values()))
