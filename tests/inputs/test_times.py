"""Times of every type and unit."""

import json
import math
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import dateutil.tz
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import pytz

import runscore as rs
from runscore.monitoring.service.decoding import Naming
from runscore.monitoring.service.inbox import Inbox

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
    "t", ["01/02/2024", ["2024"], True, [True], 1j, timedelta(1), np.timedelta64(1, "s")], ids=repr
)
def test_what_is_not_a_time_is_a_type_error(t):
    with pytest.raises(TypeError, match="t must hold datetimes, dates or seconds"):
        microseconds(on_invalid="skip")(1, 0, t=t)


def test_times_do_not_broadcast():
    with pytest.raises(ValueError, match=r"t has 2 rows, but y_true has 3"):
        microseconds()([1, 2, 3], [0, 0, 0], t=[0, 1])


DAY = timedelta(days=1)
FIRSTS = [date(2026, 3, 1), date(2026, 7, 1)]
DATES = {
    "objects": FIRSTS,
    "text": list(map(str, FIRSTS)),
    "numpy days": np.array(FIRSTS, "M8[D]"),
    "numpy months": np.array(FIRSTS, "M8[M]"),
    "pandas objects": pd.Series(FIRSTS),
    "pandas categorical": pd.Series(FIRSTS, dtype="category"),
    "pandas arrow": pd.Series(FIRSTS, dtype="date64[pyarrow]"),
    "pandas days": pd.Series(FIRSTS, dtype="period[D]"),
    "pandas months": pd.PeriodIndex(FIRSTS, freq="M"),
    "polars": pl.Series(FIRSTS),
    "polars categorical": pl.Series(list(map(str, FIRSTS)), dtype=pl.Categorical),
    "arrow": pa.array(FIRSTS),
    "arrow date64": pa.chunked_array([FIRSTS], pa.date64()),
    "arrow dictionary": pa.chunked_array([pa.array(FIRSTS, pa.date64()).dictionary_encode()]),
}


def days_of(result):
    return [start.date() for start in result]


@pytest.mark.parametrize("every", ["month", "day", DAY, DAY / 4, DAY / 24], ids=str)
@pytest.mark.parametrize("tz", ["America/New_York", "Europe/Dublin", "Pacific/Kiritimati"])
@pytest.mark.parametrize("column", DATES.values(), ids=DATES)
def test_a_date_is_that_day_in_the_timelines_zone(column, tz, every):
    timeline = rs.Timeline(rs.MAE(), every, tz)
    by_batch = timeline([1, 2], [0, 0], t=column)
    assert days_of(by_batch) == FIRSTS
    for y, t in zip([1.0, 2.0], column, strict=True):
        timeline.update(y, 0.0, t=t)
    assert timeline.result() == by_batch


@pytest.mark.parametrize("column", DATES.values(), ids=DATES)
def test_dates_in_groups_and_monitors(column):
    template = rs.GroupBy(rs.Timeline(rs.MAE(), "month", "America/New_York"))
    assert days_of(template([1, 2], [0, 0], t=column, key="a")["a"]) == FIRSTS
    monitor = rs.Monitor(template, 365 * DAY, clock="event")
    monitor.log_prediction([1, 2], [0, 0], t=column, key="a")
    monitor.log_label([1], [5], t=column[:1])
    monitor.log_label(2, 5, t=column[1])
    assert days_of(monitor.result()["a"]) == FIRSTS


def test_a_date_in_a_watched_line():
    monitor = rs.Monitor(rs.Timeline(rs.MAE(), "month", "America/New_York"), DAY, clock="event")
    inbox = Inbox(monitor, Naming({}, (), None), pytest.fail)
    inbox.take(b'{"y_true": 1, "y_pred": 0, "t": "2026-03-01"}\n', "input", 0)
    assert days_of(monitor.result()) == FIRSTS[:1]


def test_a_day_without_a_midnight():
    timeline = rs.Timeline(rs.MAE(), "day", "America/Santiago")
    (start,) = timeline(1, 0, t=np.array(["2026-09-06"], "M8[D]"))
    assert start.isoformat() == "2026-09-06T01:00:00-03:00"


def test_missing_and_far_dates_in_a_zone():
    timeline = rs.Timeline(rs.MAE(), "day", "America/New_York", on_invalid="skip")
    days = [None, date.max, FIRSTS[0]]
    for column in days, pa.array(days), pd.PeriodIndex(days, freq="D"):
        assert days_of(timeline([9, 9, 1], [0, 0, 0], t=column)) == FIRSTS[:1]
    assert timeline([9], [0], t=pa.array([None], pa.date32())) == {}


def test_a_naive_midnight_among_times_of_day_is_utc_however_rows_are_split():
    hours = pd.Series(pd.date_range("2026-03-01", periods=49, freq="h"))
    whole, split = (rs.Timeline(rs.MAE(), "day", "America/New_York") for _ in range(2))
    whole.update(np.ones(49), np.zeros(49), t=hours)
    for hour in hours[[1, 0, *range(2, 49)]]:
        split = split.copy()
        split.update(1, 0, t=hour)
    assert list(whole.to_columns()["count"]) == list(split.to_columns()["count"]) == [5, 24, 20]


MIDNIGHT = datetime(2026, 3, 1)
MIDNIGHTS = {
    "datetime": MIDNIGHT,
    "timestamp": pd.Timestamp(MIDNIGHT),
    "numpy": np.datetime64(MIDNIGHT),
    "text": "2026-03-01T00:00",
    "list": [MIDNIGHT, None],
    "list of numpy": [np.datetime64(MIDNIGHT)] * 2,
    "array": np.array([MIDNIGHT] * 2, "M8[s]"),
    "pandas": pd.Series(pd.to_datetime(["2026-03-01", None])),
    "index": pd.DatetimeIndex([MIDNIGHT] * 2),
    "polars": pl.Series([MIDNIGHT] * 2),
    "arrow": pa.array([MIDNIGHT] * 2),
}


@pytest.mark.parametrize("t", MIDNIGHTS.values(), ids=MIDNIGHTS)
def test_naive_midnights_are_refused_only_where_they_would_change_their_day(t):
    west = rs.Timeline(rs.MAE(), "day", "America/New_York", on_invalid="skip")
    west.update(1, 0, t=date(2026, 2, 1))
    rows = [(1, 0)] * (np.ndim(t) == 0) + [([1, 1], [0, 0])]
    for y, p in rows:
        with pytest.raises(ValueError, match=r"2026-03-01T00:00, which may be a date.*to_period"):
            west.update(y, p, t=t)
        for zone in "UTC", "Europe/London", "Asia/Tokyo":
            east = rs.Timeline(rs.MAE(), "day", zone, on_invalid="skip")
            assert days_of(east(y, p, t=t)) == [date(2026, 3, 1)]
    assert (west.count, west.skipped) == (1, 0)


def test_the_advice_on_naive_midnights_works():
    west, t = rs.Timeline(rs.MAE(), "day", "America/New_York"), pd.Series([MIDNIGHT])
    assert days_of(west([1], [0], t=t.dt.to_period("D"))) == [date(2026, 3, 1)]
    assert days_of(west([1], [0], t=t.dt.tz_localize("UTC"))) == [date(2026, 2, 28)]
    assert days_of(west(1, 0, t=t[0].tz_localize("UTC"))) == [date(2026, 2, 28)]


def test_a_period_shorter_than_a_day_is_a_naive_time():
    hours = pd.period_range("2026-03-01 04:00", periods=2, freq="h")
    for column in hours, list(hours), pa.array(pd.Series(hours)):
        result = rs.Timeline(rs.MAE(), "day", "America/New_York")([1, 2], [0, 0], t=column)
        assert days_of(result) == [date(2026, 2, 28), date(2026, 3, 1)]


@pytest.mark.parametrize(
    ("tz", "name"),
    [
        (PARIS, "Europe/Paris"),
        (pytz.timezone("Europe/Paris"), "Europe/Paris"),
        (dateutil.tz.gettz("Europe/Paris"), "Europe/Paris"),
        (pytz.UTC, "UTC"),
        (dateutil.tz.UTC, "UTC"),
        (timezone(timedelta(hours=-5)), "Etc/GMT+5"),
    ],
    ids=repr,
)
def test_a_zone_from_any_library(tz, name):
    timeline = rs.Timeline(rs.MAE(), "day", tz)
    assert timeline.tz == name
    (start,) = timeline(1, 0, t=FIRSTS[1])
    assert start.astimezone(tz).replace(tzinfo=None) == datetime(2026, 7, 1)


@pytest.mark.parametrize("tz", ["Europe/Dublin", "Africa/Casablanca", "Asia/Almaty"])
def test_days_of_a_fixed_length_start_at_midnight_in_winter(tz):
    (start,) = rs.Timeline(rs.MAE(), DAY, tz)(1, 0, t=datetime(2026, 1, 15, 12))
    assert start.replace(tzinfo=None) == datetime(2026, 1, 15)


def format_1(timeline):
    document = json.loads(rs.dumps(timeline)) | {"version": 1}
    del document["accumulator"]["settings"]["utc_offset"]
    return json.dumps(document)


def test_stored_buckets_keep_their_edges():
    old = rs.Timeline(rs.MAE(), DAY, "Europe/Dublin", utc_offset=timedelta(hours=1))
    old.update(1, 0, t=datetime(2026, 1, 15, 12))
    loaded = rs.loads(rs.dumps(rs.loads(format_1(old))))
    loaded.update(3, 0, t=datetime(2026, 1, 14, 23, 30))
    assert loaded.result() == {datetime(2026, 1, 14, 23, tzinfo=UTC): 2}
    assert loaded.resample(7 * DAY).result() == {datetime(2026, 1, 11, 23, tzinfo=UTC): 2}
    with pytest.raises(ValueError, match="utc_offset is"):
        loaded.merge(rs.Timeline(rs.MAE(), DAY, "Europe/Dublin"))


@pytest.mark.parametrize(("every", "tz"), [(DAY / 24, "Europe/Dublin"), (DAY, "Australia/Sydney")])
def test_stored_buckets_whose_edges_stay_merge_with_new_ones(every, tz):
    timeline = rs.Timeline(rs.MAE(), every, tz)
    timeline.update(1, 0, t=0)
    assert rs.loads(format_1(timeline)).merge(timeline).count == 2


def test_a_calendar_takes_no_offset():
    with pytest.raises(ValueError, match="utc_offset is for a timedelta"):
        rs.Timeline(rs.MAE(), "day", utc_offset=timedelta(hours=1))
