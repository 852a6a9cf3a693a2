"""Keys of every type, from every library."""

import enum
import pickle
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import runscore as rs

NOON = datetime(2024, 7, 4, 12)
PAIRS = {
    "integers": (0, -5),
    "large integers": (2**62 + 1, 2**62),
    "strings": ("007", "7"),
    "odd strings": ("", "é\n\N{PILE OF POO}"),
    "booleans": (True, False),
    "floats": (0.5, -np.inf),
    "dates": (date(2024, 7, 4), date(1900, 1, 1)),
    "datetimes": (NOON, NOON.replace(microsecond=1)),
    "aware datetimes": (NOON.replace(tzinfo=UTC), NOON.replace(hour=1, tzinfo=UTC)),
}
NULLABLE = {
    "list": list,
    "objects": lambda keys: np.array(keys, object),
    "pandas": lambda keys: pd.Series(pd.array(keys)),
    "pandas categorical": lambda keys: pd.Series(pd.array(keys), dtype="category"),
    "pandas arrow": lambda keys: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(keys))),
    "polars": pl.Series,
    "arrow": pa.array,
    "arrow slice": lambda keys: pa.array([keys[1], *keys])[1:],
    "arrow chunks": lambda keys: pa.chunked_array([keys[:1], keys[1:]]),
    "arrow dictionaries": lambda keys: pa.chunked_array(
        [pa.array(part).dictionary_encode() for part in (keys[:1], keys[1:])]
    ),
}
LIBRARIES = NULLABLE | {"numpy": np.array, "pandas plain": pd.Series, "pandas index": pd.Index}


def groups_of(key, **settings):
    groups = rs.GroupBy(rs.MAE(), **settings)
    groups.update([1, 8, 3], [0, 0, 0], key=key)
    return groups


def assert_keys(groups, first, second):
    """By `repr`, since keys of different types can be equal."""
    assert repr(groups.result()) == repr({first: 2.0, second: 8.0})


@pytest.mark.parametrize("make", LIBRARIES.values(), ids=LIBRARIES)
def test_a_key_is_the_same_from_every_library(make):
    for first, second in PAIRS.values():
        column = make([first, second, first])
        assert_keys(groups_of(column), first, second)
        by_row = rs.GroupBy(rs.MAE())
        for error, key in zip([1, 8, 3], column, strict=True):
            by_row.update(error, 0, key=key)
            assert key in by_row
        assert_keys(by_row, first, second)


@pytest.mark.parametrize("make", NULLABLE.values(), ids=NULLABLE)
def test_a_missing_key_is_the_group_none(make):
    for key, _ in PAIRS.values():
        assert_keys(groups_of(make([key, None, key])), key, None)


@pytest.mark.parametrize(("first", "second"), [*PAIRS.values(), ("7", 7), ((1, "a"), (None, NOON))])
def test_keys_keep_their_type_through_stored_state(first, second):
    groups = groups_of([first, second, first])
    assert_keys(rs.loads(rs.dumps(groups)), first, second)
    assert_keys(pickle.loads(pickle.dumps(groups)), first, second)


class Colour(enum.StrEnum):
    RED = "red"


ABA, DATES = ["a", "b", "a"], ["2024-07-04", "NaT", "2024-07-04"]


@pytest.mark.parametrize(
    ("column", "first", "second"),
    [
        (np.array([-1, 1, -1], ">i2"), -1, 1),
        (np.array([2**64 - 1, 1, 2**64 - 1], "u8"), 2**64 - 1, 1),
        (np.array([[1], [2], [1]]), 1, 2),
        (np.array([0.0, np.nan, -0.0]), 0, None),
        (np.array(ABA, np.dtypes.StringDType()), "a", "b"),
        (np.array(DATES, "M8[D]"), date(2024, 7, 4), None),
        (np.array(DATES, "M8[ns]"), datetime(2024, 7, 4), None),
        (np.ma.array([1, 1, 1], mask=[0, 1, 0]), 1, None),
        (np.ma.array(np.array([NOON] * 3, "M8[ns]"), mask=[0, 1, 0]), NOON, None),
        (pd.Series([7, None, 7]), 7, None),
        (pd.Series(["a", None, "a"]), "a", None),
        ([float("nan"), 1, pd.NA], None, 1),
        ([Decimal(7), 10**30, 7.0], 7, 10**30),
        ([Colour.RED, "\udc80", np.str_("red")], "red", "\udc80"),
        (pd.Categorical(ABA, ["unused", "b", "a"]), "a", "b"),
        (pl.Series(ABA, dtype=pl.Categorical), "a", "b"),
        (pl.Series(ABA, dtype=pl.Enum(["unused", "b", "a"])), "a", "b"),
        (pa.array(ABA, pa.large_string()), "a", "b"),
        (pa.array(ABA, pa.string_view()), "a", "b"),
        (pa.DictionaryArray.from_arrays([0, 1, 2], ABA), "a", "b"),
        (
            [NOON.replace(tzinfo=ZoneInfo("Europe/Paris")), 0, NOON.replace(hour=10, tzinfo=UTC)],
            NOON.replace(hour=10, tzinfo=UTC),
            0,
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_equal_keys_take_one_plain_type(column, first, second):
    assert_keys(groups_of(column), first, second)


def test_times_a_nanosecond_apart_are_never_one_key():
    with pytest.raises((TypeError, ValueError), match="key"):
        groups_of(np.array([1, 2, 3], "M8[ns]"))


@pytest.mark.parametrize(
    "key",
    [
        (ABA, [1, 2, 1]),
        (pl.Series(ABA), np.array([1, 2, 1])),
        [("a", 1), ("b", 2), (np.str_("a"), np.int8(1))],
        pd.MultiIndex.from_arrays([ABA, [1, 2, 1]]),
        *(frame({"s": ABA, "n": [1, 2, 1]}) for frame in (pd.DataFrame, pl.DataFrame, pa.table)),
    ],
    ids=lambda key: type(key).__name__,
)
def test_several_columns_make_a_tuple(key):
    assert_keys(groups_of(key), ("a", 1), ("b", 2))
    assert_keys(groups_of(key, names=["s", "n"]), ("a", 1), ("b", 2))


def test_a_frame_of_keys_follows_the_names():
    key = pd.DataFrame({"s": ABA, "n": [1, 2, 1]})
    assert_keys(groups_of(key, names=["n", "s"]), (1, "a"), (2, "b"))


def test_one_key_or_part_serves_the_whole_batch():
    assert groups_of("abc").result() == {"abc": 4}
    assert groups_of(None).result() == {None: 4}
    assert groups_of((1, 2, 3)).result() == {(1, 2, 3): 4}
    assert_keys(groups_of((ABA, 0)), ("a", 0), ("b", 0))


def test_one_name_takes_a_bare_key_or_a_tuple_of_one():
    groups = groups_of((ABA,), names="store")
    assert_keys(groups, "a", "b")
    groups.update(8, 0, key=("b",))
    assert groups["b"].count == groups["b",].count == 2


@pytest.mark.parametrize("key", ["a", ("a",), ("a", 1, 2), ABA], ids=repr)
def test_a_key_needs_a_part_for_each_name(key):
    with pytest.raises(ValueError, match="does not have a part for each of"):
        groups_of(key, names=["s", "n"])


@pytest.mark.parametrize(
    "key",
    [
        object(),
        b"a",
        1j,
        (),
        [((1, 2), 3)] * 3,
        [[1]] * 3,
        pl.Series([[1]] * 3),
        pa.array([[1]] * 3),
    ],
    ids=lambda key: type(key).__name__,
)
def test_what_cannot_be_a_key_is_a_type_error(key):
    with pytest.raises(TypeError, match="key must be a number, string"):
        groups_of(key)


@pytest.mark.parametrize("key", [["a"], (ABA, [1, 2]), np.ones((3, 2))], ids=repr)
def test_keys_do_not_broadcast(key):
    with pytest.raises(ValueError, match=r"key (has . rows?, but|must be one column)"):
        groups_of(key)


def test_pandas_intervals_and_periods_are_keys_by_their_text():
    assert_keys(groups_of(pd.cut(pd.Series([1, 7, 2]), [0, 5, 10])), "(0, 5]", "(5, 10]")
    days = pd.Series(pd.to_datetime(["2024-01-05", "2024-02-01", "2024-01-31"]))
    months = groups_of(days.dt.to_period("M"))
    assert_keys(months, "2024-01", "2024-02")
    assert months.result_of(pd.Period("2024-02")) == 8


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("names", [None, "store"])
def test_a_frame_of_one_column_gives_bare_keys(make, names):
    assert_keys(groups_of(make({"store": ["a", "b", "a"]}), names=names), "a", "b")


@pytest.mark.parametrize(
    ("columns", "message"),
    [(["item", "item"], "distinct names"), ([], "distinct names"), (["item", "shop"], "not match")],
)
def test_a_frame_whose_columns_would_be_mistaken_is_refused(columns, message):
    with pytest.raises(ValueError, match=message):
        groups_of(pd.DataFrame(1, range(3), columns), names=["store", "item"])


def test_the_hour_that_a_clock_change_repeats_is_two_keys_in_a_list():
    summer = datetime(2026, 10, 25, 2, tzinfo=ZoneInfo("Europe/Paris"))
    hours = [summer, summer.replace(fold=1), summer]
    first, second = (datetime(2026, 10, 25, hour, tzinfo=UTC) for hour in (0, 1))
    assert_keys(groups_of(hours), first, second)
    assert_keys(groups_of([("a", hour) for hour in hours]), ("a", first), ("a", second))


def test_decimals_that_a_float_would_make_one_key_are_refused():
    assert_keys(groups_of([Decimal("1.10"), Decimal("0.3"), Decimal("1.1")]), 1.1, 0.3)
    with pytest.raises(ValueError, match="which a float cannot hold"):
        groups_of([Decimal(f"12345678901234567890.{digit}") for digit in "121"])


@pytest.mark.parametrize("dtype", [pl.Int128, pl.Object])
def test_polars_types_that_arrow_lacks_are_keys(dtype):
    assert_keys(groups_of(pl.Series([2**100, 1, 2**100], dtype=dtype)), 2**100, 1)


def test_a_uuid_and_a_duration_are_keys_from_any_source(tmp_path):
    uuid, lead = UUID(int=7), timedelta(hours=6)
    table = pa.table({"y_true": [3], "y_pred": [1], "lead": [lead]})
    table = table.append_column("id", pa.array([uuid.bytes], pa.uuid()))
    pq.write_table(table, tmp_path / "rows.parquet")
    groups = rs.score(tmp_path / "rows.parquet", rs.GroupBy(rs.MAE()), key=["id", "lead"])
    groups.update(4, 0, key=(uuid, lead))
    groups.update([6], [0], key=([uuid], pd.to_timedelta(["6h"])))
    assert rs.loads(rs.dumps(groups)).result() == {(str(uuid), lead): 4.0}


@pytest.mark.parametrize("route", ["update", "score", "merge"])
def test_tables_follow_the_order_of_categories(route):
    frame = pd.DataFrame({"y_true": [25, 8, 12], "y_pred": 0})
    frame["band"] = pd.cut(frame.y_true, [6.9, 10.6, 20.7, np.inf])
    groups = rs.GroupBy(rs.MAE(), "band")
    if route == "score":
        groups = rs.score(frame, groups, key="band")
    else:
        groups.update(frame.y_true, frame.y_pred, key=frame.band)
    if route == "merge":
        groups = groups.fresh().merge(rs.loads(rs.dumps(groups)))
    assert groups.to_columns()["band"].tolist() == ["(6.9, 10.6]", "(10.6, 20.7]", "(20.7, inf]"]
    assert groups.to_frame().sort_values("band")["mae"].tolist() == [8, 12, 25]


def test_groups_that_score_named_merge_with_unnamed_ones():
    frame = pd.DataFrame({"y_true": [3], "y_pred": [1], "store": ["a"], "h": [1]})
    unnamed = rs.GroupBy(rs.MAE())
    unnamed.update(4, 0, key=("a", 1))
    named = rs.score(frame, unnamed.fresh(), key=["store", "h"])
    assert rs.merge([named, unnamed]).rollup("h").result() == {1: 3.0}
    assert rs.merge([unnamed, named]).rollup("store").result() == {"a": 3.0}
