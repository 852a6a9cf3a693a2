import math
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import runscore as rs
from runscore.rules.syntax import LONGEST_RULE, parse

DAY = 86_400


def filled(accumulator, errors, **arguments):
    accumulator.update(errors, np.zeros_like(errors), **arguments)
    return accumulator


def lines(*arguments, **options):
    return [str(failure) for failure in rs.check(*arguments, **options)]


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("rmse<3", ("rmse", False, "<", None, 3)),
        (" r2 >=\t-.5e1 ", ("r2", False, ">=", None, -5)),
        ("mae.difference.high<0", ("mae.difference.high", False, "<", None, 0)),
        ("abs( mbe )!=1.", ("mbe", True, "!=", None, 1)),
        ("wape<=1.02*baseline", ("wape", False, "<=", 1.02, 0)),
        ("wape <= baseline * 2 + 1", ("wape", False, "<=", 2, 1)),
        ("r2>baseline - 0.01", ("r2", False, ">", 1, -0.01)),
        ("count==0*baseline", ("count", False, "==", 0, 0)),
    ],
)
def test_syntax(text, parts):
    rule = parse(text)
    assert (rule.name, rule.absolute, rule.comparison, rule.factor, rule.offset) == parts


@pytest.mark.parametrize(
    "text",
    [
        *("", "mae", "<3", "mae<", "mae=3", "mae=<3", "1<mae<3", "mae<3 or r2>0", "mae<1 000"),
        *("mae<nan", "mae<inf", "mae<1e999", "mae<1,5", "mae<1_0", "mae<٣", "mae<3%", "mae<rmse"),
        *("mae<2*baseline*2", "mae<2baseline", "mae<print(1)", "\x1b[2Jmae<3"),
        "mae<" + "1" * LONGEST_RULE,
    ],
)
def test_bad_syntax_is_refused(text):
    with pytest.raises(ValueError, match="rule") as error:
        parse(text)
    assert str(error.value).isprintable()


PIECES = ["mae", "count", "abs(", "baseline", "1", "0.5", "e", "9" * 99, *"<>=!*+-.() \n\0"]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.text() | st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_is_a_rule_or_a_value_error(text):
    mae = filled(rs.MAE(), [1.0])
    try:
        failures = rs.check(mae, text, baseline=mae)
    except ValueError:
        return
    assert parse(str(parse(text))) == parse(text)
    assert all(str(failure).isprintable() for failure in failures)


NUMBERS = st.floats(-1e100, 1e100)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(NUMBERS, st.sampled_from(["<", "<=", ">", ">=", "==", "!="]), st.none() | NUMBERS)
def test_a_rule_means_what_it_does_in_python(value, comparison, limit):
    text = f"mbe {comparison} {value if limit is None else limit!r}"
    assert (not rs.check(filled(rs.MBE(), [value]), text)) == eval(text, {"mbe": value})


def test_failures_say_what_was_found():
    suite = filled(rs.Suite(on_invalid="skip"), [-3.0000001, math.nan])
    assert lines(suite, ["mae<3", "abs(mbe)<1", "mbe<1", "r2!=0", "skipped==0", "count>0"]) == [
        "mae<3 failed: mae is 3.0000001 (1 row)",
        "abs(mbe)<1 failed: abs(mbe) is 3 (1 row)",
        "r2!=0 failed: r2 is undefined (1 row)",
        "skipped==0 failed: skipped is 1 (1 row)",
    ]


def test_an_unknown_name_lists_the_known():
    for accumulator in rs.MAE(), rs.GroupBy(rs.MAE()):
        for each in False, True:
            with pytest.raises(ValueError, match=r"no 'rmse'.* count, mae, skipped, unpredicted$"):
                rs.check(accumulator, "rmse<3", each=each)


def test_wrong_arguments_are_refused():
    with pytest.raises(TypeError, match="a rule is text"):
        rs.check(rs.MAE(), b"mae<1")
    with pytest.raises(TypeError, match="accumulator"):
        rs.check({"mae": 1}, "mae<1")
    with pytest.raises(ValueError, match="needs a baseline"):
        rs.check(rs.MAE(), "mae<baseline")
    with pytest.raises(ValueError, match="each=True"):
        rs.check(rs.MAE(), "mae<1", min_count=5)


def by_key_and_day(errors):
    nested = rs.GroupBy(rs.Timeline(rs.MAE(), "day"), on_invalid="skip")
    return filled(nested, errors, key=["a", "a", "a", None, "c"], t=[0, 0, DAY, -DAY, 0])


def test_the_total_spans_groups_and_buckets():
    nested = by_key_and_day([1, 1, 4, 10, math.nan])
    assert not rs.check(nested, ["mae==4", "count==4", "skipped==1"])
    assert not rs.check(nested["a"], "mae==2")


def test_each_group_and_bucket():
    nested = by_key_and_day([1, 1, 4, 10, math.nan])
    assert lines(nested, ["mae<2", "skipped<1"], each=True) == [
        "mae<2 failed for 'a' at 1970-01-02T00:00:00+00:00: mae is 4 (1 row)",
        "mae<2 failed for None at 1969-12-31T00:00:00+00:00: mae is 10 (1 row)",
        "skipped<1 failed: skipped is 1 (4 rows)",
    ]
    (failure,) = rs.check(nested, "mae<1", each=True, min_count=2)
    assert (failure.key, failure.value, failure.count) == ("a", 1, 2)
    assert failure.time == datetime(1970, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize("each", [False, True])
@pytest.mark.parametrize(
    "empty", [rs.MAE(), rs.GroupBy(rs.MAE()), rs.Timeline(rs.MAE(), "day")], ids=repr
)
def test_no_rows_never_pass(empty, each):
    failures = rs.check(empty, ["mae<1", "count>0", "skipped==0"], each=each, min_count=5 * each)
    assert [failure.rule.name for failure in failures] == ["mae", "count"]


def test_a_gate_that_exempts_every_group_fails():
    small = filled(rs.GroupBy(rs.MAE()), [0, 0, 0], key=["a", "a", "b"])
    assert not rs.check(small, "mae<1", each=True, min_count=2)
    assert lines(small, ["mae<1", "skipped==0"], each=True, min_count=3) == [
        "mae<1 failed: nothing was tested, since no group has 3 rows (the largest has 2)"
    ]
    assert lines(small.fresh(), "count<5", each=True) == [
        "count<5 failed: nothing was tested, since there are no rows"
    ]


def test_row_ordered_groups_are_tested_each():
    recent = filled(rs.GroupBy(rs.Rolling(rs.MAE(), 1)), [9, 1], key="a")
    assert not rs.check(recent, ["mae==1", "skipped==0"], each=True)
    with pytest.raises(ValueError, match="order of rows"):
        rs.check(recent, "mae==1")


def test_baselines_are_matched_by_key():
    old = filled(rs.GroupBy(rs.MAE()), [10, 1, 1], key=["b", "a", "gone"])
    new = filled(rs.GroupBy(rs.MAE()), [2, 10, 0], key=["a", "b", "new"])
    assert not rs.check(new, "mae==baseline", baseline=old)
    assert lines(new, "mae<=1.5*baseline", each=True, baseline=old) == [
        "mae<=1.5*baseline failed for 'a': mae is 2, and the baseline's limit is 1.5 (1 row)",
        "mae<=1.5*baseline failed for 'new': mae is 0, and the baseline's limit is undefined"
        " (1 row)",
        "mae<=1.5*baseline failed for 'gone': it has vanished (1 row in the baseline)",
    ]
    (failure,) = rs.check(new, "mae<baseline+1", each=True, baseline=old.total())
    assert (failure.key, failure.limit) == ("b", 5)


def test_a_vanished_group_fails_if_it_had_enough_rows_to_be_tested():
    old = filled(rs.GroupBy(rs.MAE()), [1] * 5, key=["kept", "kept", "gone", "gone", "small"])
    new = filled(old.fresh(), [1, 1], key="kept")
    (failure,) = rs.check(new, ["mae<=2*baseline", "mae<2"], each=True, min_count=2, baseline=old)
    assert (failure.key, failure.count, failure.limit) == ("gone", 0, 2)


def test_a_vanished_bucket_fails():
    old = filled(rs.Timeline(rs.MAE(), "day"), [1, 1], t=[0, DAY])
    (failure,) = rs.check(filled(old.fresh(), [1], t=0), "mae<=baseline", each=True, baseline=old)
    assert failure.time == datetime(1970, 1, 2, tzinfo=UTC)


def test_a_finer_baseline_is_rolled_up():
    fine = rs.GroupBy(rs.Timeline(rs.MAE(), timedelta(hours=1)), ["shop", "city"])
    filled(fine, [1, 3, 8], key=([1, 2, 3], ["Oslo", "Oslo", "Rome"]), t=[0, 7200, DAY])
    coarse = fine.rollup("city").resample("day")
    assert not rs.check(coarse, "mae==baseline", each=True, baseline=fine)
    assert not rs.check(fine.rollup("city", "shop"), "mae==baseline", each=True, baseline=fine)


def test_a_baseline_of_another_period_counts_as_a_whole():
    old = filled(rs.GroupBy(rs.Timeline(rs.MAE(), "day")), [1, 3], key="a", t=[0, DAY])
    new = filled(old.fresh(), [2, 5], key="a", t=[2 * DAY, 3 * DAY])
    (failure,) = rs.check(new, "mae<=baseline", each=True, baseline=old)
    assert (failure.time.day, failure.value, failure.limit) == (4, 5, 2)


def test_skipped_rows_are_compared_with_all_of_the_baselines():
    old, new = by_key_and_day([1, 1, 1, 1, math.nan]), by_key_and_day([1, 1, 1, math.nan, math.nan])
    for each in False, True:
        (failure,) = rs.check(new, "skipped<=baseline", each=each, baseline=old)
        assert (failure.value, failure.limit) == (2, 1)


def test_baselines_are_matched_by_time():
    old, new = by_key_and_day([1, 1, 4, 10, 1]), by_key_and_day([1, 1, 5, 10, 1])
    (failure,) = rs.check(new, "mae<=baseline", each=True, baseline=old)
    assert (failure.key, failure.time.day, failure.limit) == ("a", 2, 4)
    assert not rs.check(old.pooled(), "mae==baseline", each=True, baseline=old)


@pytest.mark.parametrize(
    ("ours", "theirs", "message"),
    [
        (rs.MAE(), rs.MSE(), "the baseline has no 'mae'"),
        (rs.MAE(), rs.Suite(mae=rs.MSE()), r"MSE\(\) in the baseline"),
        (rs.GroupBy(rs.MAE(), "city"), rs.GroupBy(rs.MAE(), "shop"), "grouped by"),
        (rs.GroupBy(rs.MAE(), ["city", "shop"]), rs.GroupBy(rs.MAE(), "shop"), "grouped by"),
        (rs.Timeline(rs.MAE(), "day"), filled(rs.Timeline(rs.MAE(), "week"), [1], t=0), "be split"),
        (rs.Timeline(rs.MAE(), "day"), rs.Timeline(rs.MAE(), "day", "Asia/Tokyo"), "its zone is"),
    ],
)
def test_a_baseline_of_something_else_is_refused(ours, theirs, message):
    with pytest.raises(ValueError, match=message):
        rs.check(ours, "mae<baseline", each=True, baseline=theirs)


def test_bounds_and_outputs():
    noise = np.random.default_rng(0).normal(size=(2, 500))
    compared = rs.Timeline(rs.Compare(rs.MAE()), "day")
    compared.update(np.zeros(500), noise[0], 2 * noise[1], t=np.arange(500) * 1000)
    assert not rs.check(compared, ["mae.difference.high<0", "mae.a<1"])
    assert rs.check(compared, "mae.difference.low>0")
    assert not rs.check(filled(rs.PerOutput(rs.MAE()), [[1, 7]]), ["mae.0==1", "mae.1==7"])
    assert lines(rs.PerOutput(rs.MAE()), "mae.1<1") == [
        "mae.1<1 failed: mae.1 is undefined (0 rows)"
    ]


def test_a_baseline_from_another_format_has_the_same_groups():
    typed, text = rs.GroupBy(rs.MAE()), rs.GroupBy(rs.MAE())
    typed.update([1, 5, 9], [0, 0, 0], key=[7, 8, None])
    text.update([2, 2, 2, 2], [0, 0, 0, 0], key=["7", "8", "007", "None"])
    failures = rs.check(text, "mae<=baseline", each=True, baseline=typed)
    limits = {failure.key: str(failure.limit) for failure in failures}
    assert limits == {"7": "1.0", "007": "nan", "None": "nan", None: "9.0"}


def test_an_output_must_be_named_even_before_the_first_row():
    outputs = rs.PerOutput(rs.MAE())
    assert len(rs.check(outputs, "mae.2<1")) == 1  # undefined, so it fails
    with pytest.raises(ValueError, match=r"no 'mae'.*mae\.0"):
        rs.check(outputs, "mae<1")


@pytest.mark.parametrize(
    ("wrap", "by_place"),
    [
        (lambda names: rs.Compare(rs.MAE(), models=names), "mae.difference"),
        (lambda names: rs.PerOutput(rs.MAE(), names=names), "mae.0"),
    ],
)
def test_a_baseline_with_its_names_in_another_order_is_read_only_by_name(wrap, by_place):
    today, baseline = wrap(["x", "y"]), wrap(["y", "x"])
    for accumulator, errors in (today, [1, 5]), (baseline, [5, 1]):
        accumulator.update(*([0, *errors] if by_place != "mae.0" else [[0, 0], errors]))
    assert rs.check(today, ["mae.x==baseline", "count==baseline"], baseline=baseline) == []
    with pytest.raises(ValueError, match="in the baseline: call them by name"):
        rs.check(today, f"{by_place}==baseline", baseline=baseline)
