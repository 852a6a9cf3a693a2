"""The report's charts, as SVG. No text of the user's enters them: the page holds all names."""

from __future__ import annotations

import io
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import tzinfo
from typing import Any

import numpy as np
from matplotlib import dates, style, ticker
from matplotlib.figure import Figure
from numpy.typing import NDArray

from runscore.core.view import Readings
from runscore.reporting.distribution import Distribution
from runscore.reporting.series import Series

# Told apart by colour-blind eyes too, on a light page and on a dark one.
COLOURS = ("#3b74e0", "#e8822a", "#1fa386", "#b362c9", "#d6546c", "#8a94a6")
LARGEST = 1e300  # an axis cannot span much more
MOST_COLUMNS = 300

_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "runscore",
    "font.size": 8.5,
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.edgecolor": "#8a94a680",
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.xmargin": 0.01,
    "axes.formatter.useoffset": False,
    "grid.color": "#8a94a6",
    "grid.alpha": 0.22,
    "xtick.color": "#8a94a680",
    "ytick.left": False,
    "lines.markersize": 3,
}
# For ticks a year, month, day, hour, minute and second apart; then for each larger unit's first.
_DATES = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%S.%f"]
_FIRST_DATES = ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"]
_style_lock = threading.Lock()  # Matplotlib's settings belong to the whole process


def over_time(
    starts: NDArray[np.int64], length: int, zone: tzinfo | None, lines: Sequence[Series], wide: bool
) -> str:
    """A line for each series, with its interval as a band. Times are in microseconds."""
    with _axes(wide) as axes:
        for series, colour in zip(lines, COLOURS, strict=False):
            times, values, low, high = _points(starts, length, series)
            alone = ~np.isnan(values) & np.isnan(np.r_[np.nan, values[:-1]])
            alone &= np.isnan(np.r_[values[1:], np.nan])
            marked = (alone | (len(starts) <= 40)).tolist()
            width = 1.4 if len(starts) < MOST_COLUMNS else 0.7
            axes.plot(times, values, color=colour, linewidth=width, marker="o", markevery=marked)
            if series.low is not None:
                axes.fill_between(times, low, high, color=colour, alpha=0.18, linewidth=0)
                axes.vlines(times[alone], low[alone], high[alone], color=colour, alpha=0.4)
        margin = max(length // 2, (starts[-1] - starts[0]) // 100, 1000)
        axes.set_xlim(np.array([starts[0] - margin, starts[-1] + margin]).astype("M8[us]"))
        if axes.dataLim.y0 >= 0 and axes.dataLim.y0 < axes.dataLim.y1 * 0.75:
            axes.set_ylim(0, axes.dataLim.y1 * 1.06)
        locator = dates.AutoDateLocator(zone, minticks=3, maxticks=12 if wide else 7)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        labels = dates.ConciseDateFormatter(locator, zone, _DATES, None, _FIRST_DATES, False)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_formatter(labels)
        return _svg(axes)


def histogram(distribution: Distribution) -> str:
    with _axes(wide=False) as axes:
        edges, curves = distribution.edges, distribution.curves
        if len(curves) == 1:
            width = edges[1] - edges[0]
            axes.bar(edges[:-1] + width / 2, curves[0].shares, 0.86 * width, color=COLOURS[0])
        else:
            for curve, colour in zip(curves, COLOURS, strict=False):
                axes.stairs(curve.shares, edges, color=colour, linewidth=1.4)
                axes.stairs(curve.shares, edges, color=colour, alpha=0.1, fill=True)
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        return _svg(axes)


def _points(starts: NDArray[np.int64], length: int, series: Series) -> tuple[Any, ...]:
    """Times, values and bounds, with NaN where the line breaks: where buckets are missing."""
    table = np.array(
        [
            series.values if each is None else each
            for each in (series.values, series.low, series.high)
        ]
    )
    table[~(np.abs(table) < LARGEST)] = np.nan
    gap = 1.5 * length
    if len(starts) > 2 * MOST_COLUMNS:
        column = (starts[-1] - starts[0]) // MOST_COLUMNS + 1
        kept = _extremes((starts - starts[0]) // column, table[0])
        starts, table, gap = starts[kept], table[:, kept], max(gap, 2 * column)
    breaks = np.flatnonzero(np.diff(starts) > gap) + 1
    times = np.insert(starts, breaks, starts[breaks]).astype("M8[us]")
    return times, *np.insert(table, breaks, np.nan, axis=1)


def _extremes(columns: NDArray[np.int64], values: Readings) -> NDArray[np.intp]:
    """The lowest and the highest point in each column of the picture, so that no spike is lost."""
    firsts = np.unique(columns, return_index=True)[1]
    return np.union1d(*(np.lexsort((sign * values, columns))[firsts] for sign in (1, -1)))


@contextmanager
def _axes(wide: bool) -> Iterator[Any]:
    with _style_lock, style.context(["default", _STYLE]):
        axes = Figure((11.2, 2.2) if wide else (5.3, 1.9), layout="constrained").subplots()
        axes.yaxis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
        yield axes


def _svg(axes: Any) -> str:
    file = io.StringIO()
    nothing = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    axes.figure.savefig(file, format="svg", transparent=True, metadata=nothing)
    return "<svg" + file.getvalue().partition("<svg")[2]
