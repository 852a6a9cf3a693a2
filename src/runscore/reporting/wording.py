"""The words and digits in which people are shown numbers, names and times."""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

from runscore.core.view import Member
from runscore.support.text import printable

LONGEST_TEXT = 200
MOST_LISTED = 3
_UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}

Tone = Literal["plain", "good", "warning", "bad"]


class Finding(NamedTuple):
    """One line of the summary. `section` is the part of the page that has its evidence."""

    topic: str
    section: str
    claim: str
    detail: str = ""
    """It follows the claim directly, so it brings its own punctuation."""
    tone: Tone = "plain"


def number(value: float) -> str:
    """Four significant digits, or more where 0.99999 would read as a perfect 1.

    >>> [number(each) for each in (2 / 3, 0.999991, 123456.7, 3e-9, math.nan)]
    ['0.6667', '0.99999', '123,457', '3.000e-09', 'undefined']
    """
    if math.isnan(value):
        return "undefined"
    if abs(value) < 1e12 and (abs(value) >= 999.95 or value == round(value)):
        return f"{value:z,.0f}"
    shown = (f"{value:#.{digits}g}" for digits in range(4, 18))
    return next(each for each in shown if float(each) != 1)


def figure(value: float, signed: bool = False) -> str:
    """A `number` with a true minus sign, after which a line cannot break."""
    return "+" * bool(signed and value > 0) + number(value).replace("-", "−")


def percent(share: float) -> str:
    """With as many decimals as keep it from reading as none or all.

    >>> [percent(each) for each in (0, 0.0004, 0.034, 0.5, 0.9996, 1, 12.5)]
    ['0%', '0.04%', '3.4%', '50%', '99.96%', '100%', '1,250%']
    """
    margin = 100 * min(abs(share), abs(1 - share))
    if not margin or not 0 < share < 1:
        return f"{share:z,.0%}"
    decimals = 0 if margin >= 10 else min(6, max(1, -math.floor(math.log10(margin))))
    return f"{round(100 * share, decimals):.8g}%"


def text(value: Any) -> str:
    """A key or a name, printable and of bounded length."""
    whole = str(value)
    return printable(whole[:LONGEST_TEXT]) + "…" * (len(whole) > LONGEST_TEXT)


def key_parts(key: Any, names: tuple[str, ...] | None) -> tuple[Any, ...]:
    """A part for each name, or the whole key if there is at most one."""
    return key if names and len(names) > 1 else (key,)


def key_text(key: Any) -> str:
    """A group's key, or a part of one.

    >>> key_text(("Oslo", None, 7))
    'Oslo · (blank) · 7'
    """
    if isinstance(key, tuple):
        return " · ".join(map(key_text, key))
    return "(blank)" if key is None or not str(key).strip() else text(key)


def group_text(key: Any, names: tuple[str, ...] | None) -> str:
    """As in "city Rome"."""
    return f"{text(names[0])} {key_text(key)}" if names and len(names) == 1 else key_text(key)


def metric_text(name: str, member: Member) -> str:
    """A metric that the user has not named goes by its class: MAE, and not mae."""
    kind: str = member.spec.kind.__name__
    return {"R2": "R²"}.get(kind, kind) if kind.lower() == name.replace("_", "") else text(name)


def direction(member: Member) -> str:
    if member.better is None:
        return ""
    if isinstance(member.better, str):
        return f"{member.better} is better"
    return f"best at {member.better:g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Sequence[str]) -> str:
    """The first few.

    >>> listed("a"), listed("abc"), listed("abcde")
    ('a', 'a, b and c', 'a, b, c and 2 others')
    """
    if len(names) > MOST_LISTED + 1:
        names = [*names[:MOST_LISTED], f"{len(names) - MOST_LISTED:,} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def moment(time: datetime) -> str:
    """Without the hour at midnight, and without the seconds at a whole minute."""
    return f"{time:%Y-%m-%d %H:%M:%S}".removesuffix(":00").removesuffix(" 00:00")


def duration(length: timedelta, exactly: bool = True) -> str:
    """In the largest unit that divides it; or else rounded down, to one that it holds twice.

    >>> duration(timedelta(minutes=200)), duration(timedelta(minutes=200), exactly=False)
    ('200 minutes', '3 hours')
    """
    seconds = length.total_seconds()
    for unit, size in _UNITS.items():
        if seconds % size == 0 if exactly else (seconds >= 2 * size or size == 1):
            return counted(int(seconds // size), unit)
    return f"{seconds:g} seconds"
