"""Times of every type and unit."""

import math
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import runscore as rs

PARIS = ZoneInfo("Europe/Paris")
# Thursdays, so that NumPy's weeks can hold them.
DAYS = [date(1969, 12, 25), date(1970, 1, 1), date(2024, 7, 4)]
NAIVE = [datetime(day.year, day.month, day.day) for day in DAYS]
AWARE = [moment.replace(tzinfo=UTC) for moment in NAIVE]
ZONED = [moment.astimezone(PARIS) for moment in AWARE]
SECONDS = [int(moment.timestamp()) for moment in AWARE]


class Moment(datetime):
    pass


COLUMNS = {
    "dates": DAYS,
    "naive": NAIVE,
    "aware": AWARE,
    "zoned": ZONED,
    "offset": [moment.astimezone(timezone(-timedelta(hours=9.5))) for moment in AWARE],
    "subclass": [Moment.fromtimestamp(second, PARIS) for second in SECONDS],
    "ints": SECONDS,
    "floats": list(map(float, SECONDS)),
    "decimals": list(map(Decimal, SECONDS)),
    "mixed": [DAYS[0], 0, np.datetime64(NAIVE[2], "ns")],
    **{dtype: np.array(SECONDS, dtype) for dtype in ["i8", "i4", "f8", ">f8", "g"]},
    **{
        dtype: np.array(NAIVE, dtype)
        for dtype in [
            *(f"M8[{unit}]" for unit in ["W", "D", "h", "m", "s", "ms", "us", "ns", "10s"]),
            ">M8[ms]",
        ]
    },
    "strided": np.array(NAIVE, "M8[s]").repeat(2)[::2],
    **{f"pandas {unit}": pd.Series(NAIVE).dt.as_unit(unit) for unit in ["s", "ns"]},
    "pandas zoned": pd.Series(ZONED),
    "pandas index": pd.DatetimeIndex(ZONED),
    "pandas array": pd.array(ZONED),
    "pandas categorical": pd.Series(ZONED, dtype="category"),
    "pandas arrow": pd.Series(ZONED, dtype="timestamp[ms, tz=Europe/Paris][pyarrow]"),
    "polars": pl.Series(NAIVE),
    "polars zoned": pl.Series(ZONED),
    "polars dates": pl.Series(DAYS),
    "arrow": pa.array(NAIVE, pa.timestamp("s")),
    "arrow zoned": pa.chunked_array([ZONED[:1], ZONED[1:]]),
    "arrow dates": pa.array(DAYS),
    "arrow date64": pa.array(DAYS, pa.date64()),
}


def microseconds(**settings):
    return rs.Timeline(rs.MAE(), timedelta(microseconds=1), **settings)


def instant(t):
    (start,) = microseconds()(1, 0, t=t)
    return start


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_the_same_instants_in_every_type(column):
    expected = dict(zip(AWARE, [1, 2, 3], strict=True))
    assert microseconds()([1, 2, 3], [0, 0, 0], t=column) == expected
    assert [instant(t) for t in column] == AWARE
    assert [microseconds()([1, 3], [0, 0], t=t) for t in column] == [{t: 2} for t in AWARE]


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_every_unit_gives_the_same_windows(unit):
    t = np.array([100, 104, 105, 114], "M8[s]").astype(f"M8[{unit}]")
    rows = [50, 50, 1, 3], [0, 0, 0, 0]
    assert rs.TimeRolling(rs.MAE(), timedelta(seconds=10), 10)(*rows, t=t) == 2
    decayed = rs.Decayed(rs.MAE(), timedelta(seconds=1))
    assert decayed([9, 3], [0, 0], t=t[1:3]) == 5


def test_a_naive_time_is_utc_in_any_zone():
    (start,) = rs.Timeline(rs.MAE(), "day", "Asia/Tokyo")(1, 0, t=datetime(2024, 1, 1, 20))
    assert start.isoformat() == "2024-01-02T00:00:00+09:00"


@pytest.mark.parametrize(
    ("t", "expected"),
    [
        (np.datetime64("2024"), "2024-01-01"),
        (np.datetime64("2024-03"), "2024-03-01"),
        (np.datetime64(1_500_000, "ps"), "1970-01-01T00:00:00.000001"),
        (np.datetime64(-1, "ns"), "1969-12-31T23:59:59.999999"),
        (pd.Timestamp(-1), "1969-12-31T23:59:59.999999"),
        (-0.25, "1969-12-31T23:59:59.75"),
        (0.3, "1970-01-01T00:00:00.3"),
        (datetime(2026, 10, 25, 2, 30, tzinfo=PARIS), "2026-10-25T00:30"),
        (datetime(2026, 10, 25, 2, 30, tzinfo=PARIS, fold=1), "2026-10-25T01:30"),
        (datetime(1678, 1, 1), "1678-01-01"),
        (datetime(2261, 12, 31, 23, 59, 59, 999_999), "2261-12-31T23:59:59.999999"),
    ],
    ids=str,
)
def test_edges(t, expected):
    assert instant(t) == instant([t]) == datetime.fromisoformat(expected).replace(tzinfo=UTC)


INVALID = [
    1_700_000_000_000,
    1.7e12,
    10**30,
    math.nan,
    math.inf,
    pd.NaT,
    datetime(1677, 12, 31, 23, 59, 59, 999_999),
    datetime(2262, 1, 1),
    datetime.min.replace(tzinfo=PARIS),
    date.max,
    np.datetime64("NaT", "s"),
    np.datetime64("2262", "ns"),
    np.datetime64("2600-01-01", "s"),  # in nanoseconds, this wraps round to 2015
    np.datetime64(2**62, "Y"),
    np.uint64(2**64 - 1),
]


@pytest.mark.parametrize("t", INVALID, ids=repr)
def test_a_time_out_of_range_is_an_invalid_row(t):
    with pytest.raises(ValueError, match=r"t is .* in row 1: .*1678 to 2261"):
        microseconds()([1, 1], [0, 0], t=[0, t])
    timeline = microseconds(on_invalid="skip")
    timeline.update(1.0, 0.0, t=t)
    timeline.update([1, 1], [0, 0], t=np.array([t, t]))
    timeline.update(1.0, 0.0, t=t, w=0)
    assert (timeline.result(), timeline.skipped) == ({}, 3)


@pytest.mark.parametrize(
    "column",
    [
        [NAIVE[2], None],
        np.ma.array(np.array(NAIVE[::-2], "M8[ns]"), mask=[0, 1]),
        pd.Series([ZONED[2], None]),
        pd.array([SECONDS[2], None]),
        pl.Series([DAYS[2], None]),
        pa.array([NAIVE[2], None]),
        pa.chunked_array([pa.array([NAIVE[2], None]).dictionary_encode()]),
    ],
    ids=lambda column: type(column).__name__,
)
def test_a_missing_time_is_an_invalid_row(column):
    assert microseconds(on_invalid="skip")([1, 9], [0, 0], t=column) == {AWARE[2]: 1}
    with pytest.raises(ValueError, match=r"t is .* in row 1"):
        microseconds()([1, 9], [0, 0], t=column)


@pytest.mark.parametrize(
    "t", ["2024-01-01", ["2024"], True, [True], 1j, timedelta(1), np.timedelta64(1, "s")], ids=repr
)
def test_what_is_not_a_time_is_a_type_error(t):
    with pytest.raises(TypeError, match="t must hold datetimes, dates or seconds"):
        microseconds(on_invalid="skip")(1, 0, t=t)


def test_times_do_not_broadcast():
    with pytest.raises(ValueError, match=r"t has 2 rows, but y_true has 3"):
        microseconds()([1, 2, 3], [0, 0, 0], t=[0, 1])
