"""A column of times, as nanoseconds since 1970, and the cells that they put their rows in.

The engine never sees a zone: the edges of buckets are worked out here, and sent as numbers.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from datetime import UTC
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from runscore.core.blueprint import Blueprint
from runscore.core.summaries import Integers, window_setting
from runscore.engines.dialects import CHANGED, CannotLower, Kind
from runscore.engines.relations import Column
from runscore.engines.rows import Rows
from runscore.engines.sql import Writer
from runscore.inputs.clock import END_SECOND, FIRST_SECOND, Calendar, Slices
from runscore.inputs.midnights import is_west
from runscore.inputs.times import DAY, NANOSECONDS, as_times, microseconds

ERA = 64
"""The half-lives that share a cell. A weight fades by no more within one."""
MOST_RUNS = 2000
_NAIVE = Kind.NAIVE, Kind.FINE_NAIVE
_SECOND = NANOSECONDS["s"]


class Reading(NamedTuple):
    """How the source means its times."""

    unit: str | None
    """As NumPy names it, if the user has said."""
    sure_seconds: tuple[int, int]
    """Between these, a number without a unit can only be seconds since 1970."""


class Span(NamedTuple):
    first: int
    last: int


class Times:
    def __init__(self, column: Column, reading: Reading, blueprint: Blueprint, writer: Writer):
        self._blueprint, self._writer = blueprint, writer
        schema, end = blueprint.schema, END_SECOND * _SECOND
        if schema.max_ahead is not None:
            end = min(end, time.time_ns() + 1000 * microseconds(schema.max_ahead) + 1)
        self.sql = writer.let(nanoseconds(column, reading.unit, end, writer), is_costly=True)
        """Null for an invalid time."""
        self.fade = schema.grid is None
        """Whether they weigh the rows, instead of sorting them into buckets."""
        is_zoned = schema.date_zone is not UTC
        self._is_local_date = is_zoned and (column.kind is Kind.DATE or reading.unit == "D")
        # Reading the rows here settles or refuses what is in doubt, in the usual words.
        self._doubt = "0"
        if reading.unit is None and column.kind in (Kind.INTEGER, Kind.FLOAT, Kind.DECIMAL):
            low, high = reading.sure_seconds
            seconds = writer.as_double(column.sql, column.kind)
            is_odd = f"{writer.is_finite(seconds)} AND ({seconds} < {low} OR {seconds} >= {high})"
            self._doubt = f"MAX(CASE WHEN {is_odd} THEN 1 END)"
        elif reading.unit is None and column.kind in _NAIVE and is_west(schema.date_zone):
            self._doubt = f"CASE WHEN MAX(ABS(MOD({self.sql}, {DAY}))) = 0 THEN 1 END"

    def survey(self, rows: Rows) -> Span:
        """Ask for the times of the first and last rows that count."""
        counted = f"CASE WHEN {rows.counts} THEN {self.sql} END"
        asked = f"MIN({counted})", f"MAX({counted})", self._doubt
        found = rows.fetch([Column(sql, Kind.INTEGER) for sql in asked])
        first, last, is_in_doubt = (column[0].as_py() or 0 for column in found)
        if is_in_doubt:
            raise CannotLower("the times could be read in more than one way")
        return Span(first, last)

    def slot(self, span: Span) -> str:
        """A number that is the same for the rows of one bucket, or under decay of one era."""
        grid = self._blueprint.schema.grid
        if self._is_local_date:
            return self.sql
        if self.fade:
            length = ERA * window_setting(self._blueprint, "half_life")
            end = self._end_of_eras(span)
            runs = [(end - -(-(end - span.first) // length) * length, length)]
        elif isinstance(grid, Slices):
            period, count = (window_setting(self._blueprint, n) for n in ("period", "buckets"))
            newest = grid.bucket(span.last)
            runs = _runs(-(-i * period // count) for i in range(newest - count + 1, newest + 2))
        elif isinstance(grid, Calendar):
            runs = _runs(_edges(grid, span))
        else:
            runs = _runs(1000 * edge for edge in grid.span(span.first // 1000))
        start = runs[0][0]
        if len(runs) > MOST_RUNS or max(-start, span.last - start, runs[0][1]) >= 2**63:
            raise CannotLower("the times span too many years")
        before = f"CASE WHEN {self.sql} < {start} THEN {start - 1}"  # such rows have expired
        return self._writer.let(f"{before} ELSE {self._start_in(runs)} END")

    def _start_in(self, runs: list[tuple[int, int]]) -> str:
        if not (half := len(runs) // 2):
            start, length = runs[0]
            return f"{self.sql} - MOD({self.sql} - ({start}), {length})"
        earlier, later = self._start_in(runs[:half]), self._start_in(runs[half:])
        return f"CASE WHEN {self.sql} < {runs[half][0]} THEN {earlier} ELSE {later} END"

    def _end_of_eras(self, span: Span) -> int:
        half_life: int = window_setting(self._blueprint, "half_life")
        return (span.last // half_life + 1) * half_life

    def fading(self, slot: str) -> str:
        """What is left of a row's weight at the end of its era."""
        writer, half_life = self._writer, window_setting(self._blueprint, "half_life")
        elapsed = (
            f"CAST({self.sql} - {slot} AS {writer.dialect.double}) / {writer.number(half_life)}"
        )
        return writer.let(f"POWER({writer.number(2)}, {elapsed} - {ERA})")

    def halvings(self, slots: Integers, latest: Integers) -> Integers:
        """By how many half-lives the end of each cell's era lies after that of its own epoch."""
        half_life: int = window_setting(self._blueprint, "half_life")
        return ERA - 1 - (latest - slots) // half_life

    def instants(self, span: Span, latest: Integers) -> Integers:
        """The cells' latest times, as the accumulator takes them."""
        has_start = not isinstance(self._blueprint.schema.grid, Slices)
        if (latest > span.last).any() or (has_start and (latest < span.first).any()):
            raise CannotLower(CHANGED)
        if self._is_local_date:
            return as_times((latest // DAY).view("M8[D]"), self._blueprint.schema.date_zone)
        return np.asarray(latest)


def nanoseconds(column: Column, unit: str | None, end: int, writer: Writer) -> str:
    dialect, first = writer.dialect, FIRST_SECOND * _SECOND
    if column.kind in (Kind.FLOAT, Kind.DECIMAL) and unit in (None, "s"):
        seconds = writer.as_double(column.sql, column.kind)
        rest = (
            f"FLOOR(({seconds} - FLOOR({seconds})) * {writer.number(1e9)} + {writer.number(0.5)})"
        )
        return (
            f"CASE WHEN {seconds} >= {FIRST_SECOND} AND {seconds} < {writer.number(end / 1e9)} "
            f"THEN CAST(FLOOR({seconds}) AS BIGINT) * {_SECOND} + CAST({rest} AS BIGINT) END"
        )
    template, own_unit = {
        Kind.INTEGER: ("{}", unit or "s"),
        Kind.DATE: (dialect.days, "D"),
        Kind.NAIVE: (dialect.naive_microseconds, "us"),
        Kind.INSTANT: (dialect.microseconds, "us"),
        Kind.FINE_NAIVE: (dialect.nanoseconds, "ns"),
        Kind.FINE_INSTANT: (dialect.nanoseconds, "ns"),
    }.get(column.kind, (None, ""))
    if template is None or (unit == "D" and own_unit != "D"):
        raise CannotLower("the times are not timestamps, dates or plain counts")
    ticks, tick = writer.let(template.format(column.sql)), NANOSECONDS[own_unit]
    is_valid = f"{ticks} >= {-(-first // tick)} AND {ticks} < {-(-end // tick)}"
    return f"CASE WHEN {is_valid} THEN CAST({ticks} AS BIGINT) * {tick} END"


def _edges(grid: Calendar, span: Span) -> Iterator[int]:
    start, end = grid.span(span.first // 1000)
    yield from (1000 * start, 1000 * end)
    while 1000 * end <= span.last:
        end = grid.span(end)[1]
        yield 1000 * end


def _runs(edges: Iterable[int]) -> list[tuple[int, int]]:
    """Where each run of equally long buckets starts, and their length."""
    runs: list[tuple[int, int]] = []
    for start, end in pairwise(edges):
        if not runs or runs[-1][1] != end - start:
            runs.append((start, end - start))
    return runs
