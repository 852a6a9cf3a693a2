"""The shapes of the page's charts.

They are paths in a square, which the browser stretches to fit. Labels are the page's own text, so
they keep their size on a phone and on paper.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runscore.core.blueprint import Blueprint
from runscore.core.view import Readings
from runscore.reporting import axes
from runscore.reporting.axes import Axis
from runscore.reporting.distribution import Distribution
from runscore.reporting.series import Series

SIDE = 1000
COLOURS = 6
MOST_COLUMNS = 300
MOST_DOTS = 24


class Shape(NamedTuple):
    kind: Literal["line", "dots", "band", "bars", "guide"]
    colour: int | None
    path: str


class Chart(NamedTuple):
    x: Axis
    y: Axis
    shapes: list[Shape]
    since: float | None = None
    """The share of the x axis from which the chart is shaded."""


class Times(NamedTuple):
    """An axis for a timeline's buckets, whose length is in microseconds."""

    axis: Axis
    length: int

    @classmethod
    def of(cls, blueprint: Blueprint, starts: NDArray[np.int64]) -> Times:
        assert blueprint.bucket_start is not None
        first, last = int(starts.min()), int(starts.max())
        length = blueprint.schema.grid.span(first)[1] - first
        start, end = map(blueprint.bucket_start, (first, last))
        return cls(axes.of_times(start, end, timedelta(microseconds=length)), length)


def over_time(
    times: Times,
    starts: NDArray[np.int64],
    lines: Sequence[Series],
    since: datetime | None = None,
    steps: int = 4,
    from_zero: bool = False,
) -> Chart:
    """A line for each series, with its interval as a band. It is shaded from the bucket `since`."""
    points = [_points(starts, times.length, series) for series in lines[:COLOURS]]
    extents = [_extent(*each[1:]) for each in points]
    y = axes.of_numbers(np.concatenate([*extents, np.zeros(int(from_zero))]), steps)
    shapes: list[Shape] = []
    for colour, (at, *values) in enumerate(points):
        across, (middle, low, high) = times.axis.place(at), map(y.place, values)
        runs = list(_runs(middle))
        dotted = [run for run in runs if len(run) == 1 or len(starts) <= MOST_DOTS]
        shapes += [
            Shape("band", colour, "".join(_band(across[i], low[i], high[i]) for i in _runs(low))),
            Shape("line", colour, "".join(_path(across[i], middle[i]) for i in runs)),
            Shape("dots", colour, "".join(_dots(across[i], middle[i]) for i in dotted)),
        ]
    chart = Chart(times.axis, y, [shape for shape in shapes if shape.path])
    if since is None:
        return chart
    edge = axes.microseconds_of(since) - times.length / 2  # between two points
    return chart._replace(since=float(times.axis.place(edge)))


def histogram(distribution: Distribution) -> Chart:
    edges, curves = distribution.edges, distribution.curves
    x = axes.of_numbers(edges, steps=6)._replace(low=edges[0], high=edges[-1])
    y = axes.of_numbers([0, *(curve.shares.max() for curve in curves)], unit="%")
    across, shapes = x.place(edges), []
    for colour, curve in enumerate(curves):
        heights = y.place(curve.shares)
        if len(curves) == 1:
            gap = 0.07 / len(heights)
            sides = np.c_[across[:-1] + gap, across[1:] - gap]
            bars = map(_band, sides, np.zeros_like(sides), np.c_[heights, heights])
            shapes.append(Shape("bars", colour, "".join(bars)))
        else:
            stairs = _path(across.repeat(2), np.r_[0, heights.repeat(2), 0])
            shapes += [Shape("band", colour, stairs), Shape("line", colour, stairs)]
    return Chart(x, y, shapes)


def calibration(levels: Readings, shares: Readings) -> Chart:
    """A line for each row of shares, against the diagonal on which they would equal the levels."""
    axis, ends = axes.of_numbers([0, 1], unit="%"), np.array([0.0, 1.0])
    shapes = [Shape("guide", None, _path(ends, ends))]
    for colour, own in enumerate(shares):
        for i in _runs(own):
            shapes.append(Shape("line", colour, _path(levels[i], own[i])))
            if len(levels) <= MOST_DOTS:
                shapes.append(Shape("dots", colour, _dots(levels[i], own[i])))
    return Chart(axis, axis, shapes)


def _points(starts: NDArray[np.int64], length: int, series: Series) -> tuple[Readings, ...]:
    """Times, values and bounds, with NaN where the line breaks: where buckets are missing."""
    table = np.full((3, len(starts)), np.nan)
    table[0] = axes.drawable(series.values)
    if series.low is not None and series.high is not None:
        table[1:] = np.where(np.isnan(series.low + 0 * table[0]), np.nan, [series.low, series.high])
    gap = 1.5 * length
    if len(starts) > 2 * MOST_COLUMNS:
        offsets = starts.astype(float) - starts[0]
        column = offsets[-1] / MOST_COLUMNS + 1
        kept = _extremes(offsets // column, table[0])
        starts, table, gap = starts[kept], table[:, kept], max(gap, 2 * column)
    breaks = np.flatnonzero(np.diff(starts) > gap) + 1
    times = np.insert(starts, breaks, starts[breaks]).astype(float)
    return times, *np.insert(table, breaks, np.nan, axis=1)


def _extremes(columns: Readings, values: Readings) -> NDArray[np.intp]:
    """The lowest and the highest point in each column of the picture, so that no spike is lost."""
    firsts = np.unique(columns, return_index=True)[1]
    return np.union1d(*(np.lexsort((sign * values, columns))[firsts] for sign in (1, -1)))


def _extent(values: Readings, low: Readings, high: Readings) -> Readings:
    """What the axis must hold: the values, and the bounds but for those of the thinnest buckets."""
    lows, highs = (np.sort(each[np.abs(each) < axes.LARGEST]) for each in (low, -high))
    return np.concatenate([values, lows[len(lows) // 10 :], -highs[len(highs) // 10 :]])


def _runs(values: Readings) -> Iterator[NDArray[np.intp]]:
    """The places of each stretch without NaN."""
    (places,) = np.nonzero(~np.isnan(values))
    return filter(len, np.split(places, np.flatnonzero(np.diff(places) > 1) + 1))


def _corners(x: Readings, y: Readings) -> list[str]:
    return [f"{SIDE * across:.0f} {SIDE * (1 - up):.0f}" for across, up in zip(x, y, strict=True)]


def _path(x: Readings, y: Readings) -> str:
    return "M" + " ".join(_corners(x, y))


def _band(x: Readings, low: Readings, high: Readings) -> str:
    return _path(np.r_[x, x[::-1]], np.r_[low, high[::-1]]) + "z"


def _dots(x: Readings, y: Readings) -> str:
    """A round stroke of no length stays round however the chart is stretched."""
    return "".join(f"M{corner}h0" for corner in _corners(x, y))
