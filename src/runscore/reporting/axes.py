"""Where numbers and times lie on a chart, and the round ones that label it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import count, dropwhile, takewhile
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from runscore.core.view import Readings

LARGEST = 1e300  # an axis cannot span much more
MOST_TIMES = 6
_SUFFIXES = {12: "T", 9: "B", 6: "M", 3: "k"}
_MONDAY = datetime(2024, 1, 1)
_MONTH = timedelta(days=365.2425 / 12)
_STEPS = [
    *(timedelta(milliseconds=n) for n in (1, 5, 10, 50, 100, 500)),
    *(timedelta(seconds=n * unit) for unit in (1, 60) for n in (1, 2, 5, 10, 15, 30)),
    *(timedelta(hours=n) for n in (1, 2, 3, 6, 12)),
    *(timedelta(days=n) for n in (1, 2, 4, 7, 14)),
    *(n * _MONTH for n in (1, 2, 3, 6)),
    *(12 * n * _MONTH for n in (1, 2, 5, 10, 20, 50, 100, 2000)),
]


class Tick(NamedTuple):
    at: float
    """As a share of the axis."""
    label: str


class Axis(NamedTuple):
    low: float
    high: float
    marks: dict[float, str]

    def place(self, values: ArrayLike) -> Readings:
        """As shares of the axis. What lies past an end is put there."""
        held = np.clip(np.asarray(values, float), self.low, self.high)
        return np.asarray((held - self.low) / (self.high - self.low))

    @property
    def ticks(self) -> list[Tick]:
        return [
            Tick(float(self.place(value)), label)
            for value, label in self.marks.items()
            if self.low <= value <= self.high
        ]


def drawable(values: ArrayLike) -> Readings:
    """With NaN for what no axis can show."""
    numbers = np.asarray(values, float)
    return np.where(np.abs(numbers) < LARGEST, numbers, np.nan)


def of_numbers(values: ArrayLike, steps: int = 4, unit: str = "") -> Axis:
    """An axis that holds the values and ends on round numbers. With the unit %, 1 is 100%.

    >>> list(of_numbers([12_000, 57_000]).marks.values())
    ['0', '20k', '40k', '60k']
    """
    numbers = drawable(values)
    numbers = numbers[~np.isnan(numbers)]
    low, high = (float(numbers.min()), float(numbers.max())) if numbers.size else (0.0, 0.0)
    # Start at 0 unless that would flatten the line, or the values differ only by rounding.
    if 0 < low < 0.75 * high or high - low <= 1e-9 * abs(high):
        low, high = min(low, 0), max(high, 0)
    if high - low < 1 / LARGEST:
        low, high = 0, 1
    least = Decimal(f"{(high - low) / steps:.6g}")
    rounds = (Decimal(digit).scaleb(least.adjusted()) for digit in ("1", "2", "2.5", "5", "10"))
    step = next(each for each in rounds if each >= least)
    first, last = math.floor(low / float(step) + 1e-9), math.ceil(high / float(step) - 1e-9)
    marks = [n * step for n in range(first, last + 1)]
    scale, power = 100 if unit == "%" else 1, max(map(abs, marks)).adjusted()
    labels = {float(mark): _short(mark * scale, power) + unit for mark in marks}
    return Axis(float(marks[0]), float(marks[-1]), labels)


def _short(mark: Decimal, power: int) -> str:
    if not mark:
        return "0"
    if not -5 <= power < 15:
        return f"{mark.normalize():e}".replace("-", "−").replace("+", "")
    shift = next((each for each in _SUFFIXES if power >= max(each, 4)), 0)
    return f"{mark.scaleb(-shift).normalize():,f}{_SUFFIXES.get(shift, '')}".replace("-", "−")


def microseconds_of(time: datetime) -> int:
    return round(time.timestamp() * 1e6)


def of_times(first: datetime, last: datetime, bucket: timedelta) -> Axis:
    """In microseconds, from the start of the first bucket to that of the last."""
    low, high = map(microseconds_of, (first, last))
    least = max(timedelta(microseconds=(high - low) / MOST_TIMES), 0.9 * bucket)
    step = next((each for each in _STEPS if each >= least), _STEPS[-1])
    times = dropwhile(lambda time: time < first, _round_times(first, step))
    shown = list(takewhile(lambda time: time <= last, times)) or [first]
    marks = {float(microseconds_of(time)): _time_label(time, step) for time in shown}
    margin = 0 if high > low else 10**6
    return Axis(low - margin, high + margin, marks)


def _round_times(first: datetime, step: timedelta) -> Iterator[datetime]:
    """On the clock of the first one's zone, from just before it."""
    if step < _MONTH:
        origin = _MONDAY.replace(tzinfo=first.tzinfo)
        return (origin + n * step for n in count((first - origin) // step))
    months = round(step / _MONTH)
    numbers = range(-(-12 * first.year // months) * months, 12 * 10_000, months)
    return (datetime(n // 12, n % 12 + 1, 1, tzinfo=first.tzinfo) for n in numbers)


def _time_label(time: datetime, step: timedelta) -> str:
    if step >= _MONTH:
        return f"{time:%Y}" if time.month == 1 else f"{time:%b}"
    if step >= timedelta(days=1) or time.time() == datetime.min.time():
        return f"{time.day} {time:%b}"
    if step >= timedelta(seconds=1):
        return f"{time:%H:%M}" if step >= timedelta(minutes=1) else f"{time:%H:%M:%S}"
    return f"{time:%S.%f}"[:-3]
