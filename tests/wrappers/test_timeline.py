"""Buckets of time, through calendars and clock changes."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import runscore as rs
from tests.nestings import HOUR, assert_same_results


def counted(every, tz, t):
    timeline = rs.Timeline(rs.Count(), every, tz)
    timeline.update(np.zeros(len(t)), np.zeros(len(t)), t=t)
    return timeline


def moments(start, n, step=HOUR):
    return [datetime.fromisoformat(start).replace(tzinfo=UTC) + i * step for i in range(n)]


def starts(timeline):
    return [start.isoformat() for start in timeline.result()]


def test_the_repeated_hour_is_two_buckets():
    timeline = counted(HOUR, "Europe/Paris", moments("2026-10-25T00:30", 2))
    assert starts(timeline) == ["2026-10-25T02:00:00+02:00", "2026-10-25T02:00:00+01:00"]
    assert list(timeline.result()) == moments("2026-10-25T00:00", 2)
    assert timeline.to_frame()["time"].is_unique


@pytest.mark.parametrize(("day", "hours"), [((2026, 10, 25), 25), ((2026, 3, 29), 23)])
def test_a_day_follows_the_clock(day, hours):
    hourly = counted(HOUR, "Europe/Paris", moments("2026-03-01", 24 * 250))
    midnight = datetime(*day, tzinfo=ZoneInfo("Europe/Paris"))
    assert sum(start.date() == midnight.date() for start in hourly.result()) == hours
    assert hourly.resample("day").result()[midnight] == hours


CALENDAR = {
    "day": lambda wall: wall.date(),
    "week": lambda wall: wall.isocalendar()[:2],
    "month": lambda wall: (wall.year, wall.month),
}


@pytest.mark.parametrize("every", CALENDAR)
@pytest.mark.parametrize(
    ("tz", "start"),
    [
        ("UTC", "2024-02-20"),
        ("UTC", "1678-01-01"),
        ("Pacific/Kiritimati", "2261-12-10"),
        ("Asia/Kathmandu", "1985-12-20"),  # from +05:30 to +05:45
        ("Australia/Lord_Howe", "2024-03-25"),  # a change of half an hour
        ("America/Sao_Paulo", "2017-10-05"),  # a day without midnight
        ("America/Sao_Paulo", "2018-02-10"),  # 23:00 twice
        ("America/Havana", "2026-10-25"),  # midnight twice
        ("Pacific/Apia", "2011-12-20"),  # no 30 December
        ("Europe/Dublin", "2024-10-20"),  # winter is the exception
        ("Africa/Monrovia", "1972-01-01"),  # from −00:44:30
    ],
)
def test_calendar_buckets_hold_the_rows_of_their_local_dates(every, tz, start):
    t, period, zone = moments(start, 2000, HOUR / 4), CALENDAR[every], ZoneInfo(tz)
    timeline = counted(every, tz, t[::-1])
    expected = Counter(period(moment.astimezone(zone)) for moment in t)
    assert [(period(s), n) for s, n in timeline.result().items()] == list(expected.items())
    for first in timeline.result():
        before = first.astimezone(UTC) - timedelta(microseconds=1)
        assert period(before.astimezone(zone)) != period(first)
    assert rs.loads(rs.dumps(timeline)).result() == timeline.result()
    assert counted("day", tz, t).resample(every).result() == timeline.result()


@pytest.mark.parametrize(
    ("every", "tz", "expected"),
    [
        (HOUR, "Asia/Kolkata", "2025-01-15T17:00:00+05:30"),
        (6 * HOUR, "America/New_York", "2025-01-15T06:00:00-05:00"),
        (24 * HOUR, "UTC", "2025-01-15T00:00:00+00:00"),
        (24 * HOUR, "Australia/Sydney", "2025-01-15T01:00:00+11:00"),
        (7 * 24 * HOUR, "UTC", "2025-01-13T00:00:00+00:00"),
    ],
)
def test_a_duration_counts_from_midnight_in_standard_time(every, tz, expected):
    assert starts(counted(every, tz, moments("2025-01-15T12:10", 1))) == [expected]


def test_only_buckets_with_rows_exist_and_they_are_sorted():
    timeline = rs.Timeline(rs.MAE(), HOUR)
    assert (timeline.result(), len(timeline.to_frame())) == ({}, 0)
    timeline.update([1, 2, 3, 4], [0, 0, 0, 0], t=[7200, 0, -1, 3599])
    assert [(start.timestamp(), mae) for start, mae in timeline.result().items()] == [
        (-3600, 3),
        (0, 3),
        (7200, 1),
    ]


@pytest.mark.parametrize("every", [3 * HOUR, "day", "week", "month"])
@pytest.mark.parametrize("template", [rs.Suite(rs.R2(), rs.MedianAE()), rs.PerOutput(rs.MAE())])
def test_resampling_gives_what_the_rows_would(every, template):
    rng = np.random.default_rng(0)
    y, p = rng.normal(size=(2, 500, 1))
    t = rng.uniform(1.71e9, 1.715e9, 500)
    fine, coarse = (rs.Timeline(template, each, "America/New_York") for each in (HOUR, every))
    fine.update(y, p, t=t)
    coarse.update(y, p, t=t)
    before = rs.dumps(fine)
    assert_same_results(fine.resample(every).merge(coarse), rs.merge([coarse, coarse]), rtol=1e-9)
    assert rs.dumps(fine) == before


@pytest.mark.parametrize(
    ("fine", "coarse"), [("week", "month"), ("day", HOUR), (2 * HOUR, 3 * HOUR)]
)
def test_resampling_never_splits_a_bucket(fine, coarse):
    with pytest.raises(ValueError, match="would have to be split"):
        counted(fine, "UTC", moments("2024-01-30", 5)).resample(coarse)


def test_total_pools_the_buckets():
    timeline = rs.Timeline(rs.MAE(), HOUR)
    timeline.update([1, 2, 6], [0, 0, 0], t=[0, 0, 9999])
    assert (type(timeline.total()), timeline.total().result()) == (rs.MAE, 3)


def test_the_frame_has_times_in_the_zone():
    timeline = rs.Timeline(rs.Suite(rs.MAE(), rs.MBE()), "day", "Asia/Tokyo")
    timeline.update([1, 2, 4], [0, 0, 0], t=moments("2024-01-01T14:00", 3))
    frame = timeline.to_frame()
    assert str(frame["time"].dt.tz) == "Asia/Tokyo"
    assert frame.to_dict("list") == {
        "time": list(timeline.result()),
        "count": [1, 2],
        "mae": [1, 3],
        "mbe": [1, 3],
    }


@pytest.mark.parametrize("tz", ["UTC", "America/New_York", "Australia/Sydney"])
@pytest.mark.parametrize(
    ("every", "period"),
    [
        ("quarter", "Q"),
        ("year", "Y"),
        ("week-from-monday", "W-SUN"),
        ("week-from-wednesday", "W-TUE"),
        ("week-from-sunday", "W-SAT"),
    ],
)
def test_longer_units_are_the_periods_of_pandas(every, period, tz):
    pd = pytest.importorskip("pandas")
    t = np.random.default_rng(0).integers(-(10**8), 2 * 10**9, 3000)
    wall = pd.to_datetime(t, unit="s", utc=True).tz_convert(tz).tz_localize(None)
    expected = wall.to_period(period).start_time.value_counts().to_dict()
    days = rs.Timeline(rs.Count(), "day", tz)
    days.update(t, t, t=t)
    for found in rs.Timeline(rs.Count(), every, tz)(t, t, t=t), days.resample(every).result():
        assert {start.replace(tzinfo=None): n for start, n in found.items()} == expected
