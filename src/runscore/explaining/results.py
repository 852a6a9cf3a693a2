"""What `explain` gives."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple, TypeAlias

from runscore.support.text import printable

Where: TypeAlias = dict[str, Any]
"""A value, or a `Range`, for each of up to two columns. With none, it is all the rows."""


class NothingToExplain(ValueError):
    """One side of the change has no rows."""


class Range(NamedTuple):
    """The numbers from `low` up to, but not including, `high`. Either may be infinite."""

    low: float
    high: float

    def __contains__(self, value: Any) -> bool:
        return bool(self.low <= value < self.high)

    def __str__(self) -> str:
        low, high = (f"{edge:,.15g}" for edge in self)
        if self.low == -float("inf"):
            return f"under {high}"
        return f"{low} or more" if self.high == float("inf") else f"{low} to under {high}"


def describe(where: Where) -> str:
    """As in "city Rome and km 10 or more". It is safe for a terminal, but is not HTML."""
    parts = (
        f"{name} {'missing' if value is None else value!s:.80}" for name, value in where.items()
    )
    return printable(" and ".join(parts)) or "all rows"


@dataclass(frozen=True)
class Segment:
    """Some rows whose own result moved."""

    where: Where
    before: float
    after: float
    effect: float
    """How much of the total would go if these rows went back to how they were."""
    significant: bool | None
    """Whether it is beyond noise; None if the state cannot tell."""
    share: float
    """Of the weight, afterwards."""
    count: int
    """Of its rows, afterwards."""
    since: datetime | None = None
    """When its own change began, if a timeline tells."""
    without: tuple[Where, ...] = ()
    """The other segments that overlap `where`, and keep the rows that they share with it."""
    keys: tuple[Any, ...] = field(default=(), repr=False)
    """The keys of its groups, if it comes from a state."""

    @property
    def label(self) -> str:
        if not self.without:
            return describe(self.where)
        if not self.where:
            return "all other rows"
        others = ", ".join(map(describe, self.without)) if len(self.without) < 3 else "the others"
        return f"{describe(self.where)} (without {others})"


@dataclass(frozen=True)
class Move:
    """Some rows whose share of the traffic moved, from `before` to `after`."""

    where: Where
    before: float
    after: float
    effect: float
    """How far this move alone would have taken the total."""

    @property
    def label(self) -> str:
        return describe(self.where)


@dataclass(frozen=True)
class Explanation:
    """Why a metric differs between two periods, or between two models.

    `change == mix + within`. Between models, `before` is the result of `against`, `after` is
    that of `model`, and there is no mix.
    """

    metric: str
    """Its column, such as "mae"."""
    before: float
    after: float
    change: float
    mix: float
    """From traffic that moved between segments, new and vanished ones included."""
    within: float
    """From segments that themselves moved."""
    segments: tuple[Segment, ...]
    """Those beyond noise come first, and then the largest effects. No row is in two."""
    traffic: tuple[Move, ...]
    """The largest first."""
    significant: bool | None
    """Whether any segment is beyond noise; None if the state cannot tell."""
    since: datetime | None = None
    """When the change began, as given or as found; None if no date stands out."""
    split: datetime | None = None
    """Where a timeline was cut into before and after: at `since`, or else in the middle."""
    new: tuple[Any, ...] = ()
    """The keys of the groups that have rows only afterwards."""
    vanished: tuple[Any, ...] = ()
    model: str | None = None
    against: str | None = None
    """The other model, if two are compared."""
    skipped: int = 0
    """The invalid rows that were left out."""
    sentences: tuple[str, ...] = ()
    """All of it in plain words, the most important first."""

    def __str__(self) -> str:
        return "\n".join(self.sentences)
