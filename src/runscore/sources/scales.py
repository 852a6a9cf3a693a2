"""Each series' naive errors, which the scaled metrics divide by, and how rows find theirs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC
from functools import reduce
from itertools import repeat
from operator import or_
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from runscore.inputs.keys import key_columns
from runscore.inputs.numbering import number_rows
from runscore.inputs.numbers import library_of
from runscore.inputs.times import as_time_array, as_times
from runscore.sources.notation import BadCell
from runscore.sources.times import is_written, times
from runscore.support.extras import require_extra

SCALES = ("naive_mae", "naive_rmse")
_QUOTED_ROWS, _FEWEST_DISTINCT = 7, 5  # too many to recur in the history by chance
_LEAK = "so the scales would rest on the values that are being forecast"


class Runs(NamedTuple):
    """Consecutive rows of one series: its place, and their number."""

    places: NDArray[np.intc]
    lengths: NDArray[np.integer]


@dataclass(frozen=True)
class Scales:
    """Each series' errors over its whole history, which must end before the forecasts."""

    places: dict[Hashable, int]
    """Each series' row in the tables."""
    tables: dict[str, NDArray[np.float64]]
    """By input, with a column for each output. A last row of NaN is that of unknown series."""
    season: int
    ends: NDArray[Any] | None = None
    """Each series' last time, if the history has times."""
    samples: tuple[tuple[int, NDArray[Any]], ...] = ()
    """If it has none, the places and values of a few series."""

    def find(self, series: tuple[Any, ...], rows: int) -> Runs:
        """The places in the tables of rows whose series are in these columns."""
        return find_series(series, rows, lambda names: map(self.places.get, names, repeat(-1)))

    def as_of(self, series: Runs, moments: NDArray[Any]) -> Runs:
        """The places in the tables of forecasts for these times."""
        assert self.ends is not None
        _require_alike(self.ends, moments)
        is_known = self.ends.take(series.places).repeat(series.lengths) >= moments
        if is_known.any():
            raise BadCell(
                int(is_known.argmax()),
                f"but the history of its series reaches that time, {_LEAK}. Give only the training "
                "rows, or name the column of each forecast's origin with cutoff= (--cutoff)",
            )
        return series

    def refuse_leak(self, series: Runs, targets: NDArray[Any]) -> None:
        """Without times, the only sign of a leak is that the history holds the targets."""
        stops, found = series.lengths.cumsum(dtype=np.intp), []
        for place, values in self.samples:
            runs = np.flatnonzero(series.places == place)[-_QUOTED_ROWS:]
            parts = [targets[stops[run] - series.lengths[run] : stops[run]] for run in runs]
            last = np.concatenate([targets[:0], *parts])[-_QUOTED_ROWS:]
            if len(set(last.tolist())) >= _FEWEST_DISTINCT and len(values) >= len(last):
                found.append((sliding_window_view(values, len(last)) == last).all(axis=1).any())
        if found and all(found):
            raise ValueError(
                f"the history holds the targets of the forecasts, {_LEAK}. Give only the training "
                "rows, or name the columns of the times with t= (--time) and cutoff= (--cutoff)"
            )

    @property
    def lack(self) -> str:
        """Why a series has no scale."""
        first = next(iter(self.places))  # shows if the two sources spell their series differently
        example = "" if first == () else f", whose first series is {first!r:.80},"
        return f"the history{example} has no two values of that series {self.season} rows apart"


@dataclass(frozen=True, kw_only=True)
class ScalesByCutoff(Scales):
    """Its tables have the errors up to each row of the history, which may run past a forecast."""

    moments: NDArray[Any]
    """Those rows' times."""
    starts: NDArray[np.intp]
    """Where each series' rows start, and where the last one's stop."""

    def as_of(self, series: Runs, moments: NDArray[Any]) -> Runs:
        """The places in the tables of forecasts that were made at these times."""
        _require_alike(self.moments, moments)
        places = series.places.repeat(series.lengths)
        changes = (places[1:] != places[:-1]) | (moments[1:] != moments[:-1])
        firsts = np.flatnonzero(np.append(True, changes))
        places, cutoffs = places[firsts], moments[firsts]
        starts = self.starts[:-1].take(places)
        low, high = starts, self.starts[1:].take(places)
        while (is_open := low < high).any():  # a binary search in all the series at once
            middle = (low + high) // 2
            is_seen = is_open & (self.moments.take(middle, mode="clip") <= cutoffs)
            low, high = np.where(is_seen, middle + 1, low), np.where(is_seen, high, middle)
        return Runs(np.where(low > starts, low - 1, -1), np.diff(firsts, append=len(moments)))

    @property
    def lack(self) -> str:
        return f"{super().lack} up to the row's cutoff"


def in_order(column: Any, time_format: str | None) -> NDArray[Any]:
    """Times only have to sort, so numbers may count anything, such as steps."""
    if time_format is None:
        order = _parsed(column) if is_written(column, None) else as_time_array(column)
        if order.dtype.kind in "iufM":
            return order
    return as_times(times(column, time_format, UTC)).view("M8[ns]")


def _parsed(column: Any) -> NDArray[Any]:
    order = as_time_array(
        require_extra("runscore.sources.time_text", "files").parse(column, None, False)
    )
    if order.dtype.kind == "f" and (abs(order) >= 2**53).any():  # floats would join close steps
        with suppress(ValueError, TypeError, OverflowError):
            return np.asarray(column, object).astype(np.int64)
    return order


def _require_alike(history: NDArray[Any], moments: NDArray[Any]) -> None:
    if (history.dtype.kind == "M") != (moments.dtype.kind == "M"):
        kind = "dates" if history.dtype.kind == "M" else "numbers"
        raise BadCell(0, f"but the history's times are {kind}")


def find_series(
    columns: tuple[Any, ...], rows: int, place_of: Callable[[list[Hashable]], Iterable[int]]
) -> Runs:
    """`place_of` gives the places of some series. These go by their text: 7 is "7"."""
    if not columns:
        return Runs(np.fromiter(place_of([()]), np.intc), np.array([rows]))
    starts = _run_starts(columns, rows)
    if starts is not None:
        columns = tuple(column[starts] for column in columns)
    keys = key_columns(columns, len(columns[0]), "series")
    numbers, parts = number_rows(list(keys), len(columns[0]))  # type: ignore[arg-type]
    texts = [map(str, part) for part in parts]
    names: list[Hashable] = list(texts[0] if len(texts) == 1 else zip(*texts, strict=True))
    places = np.fromiter(place_of(names), np.intc, len(names)).take(numbers)
    return Runs(places, np.ones(rows, np.int8) if starts is None else np.diff(starts, append=rows))


def _run_starts(columns: tuple[Any, ...], rows: int) -> NDArray[np.intp] | None:
    """A series' rows mostly come together, and Polars compares neighbours faster than we hash."""
    if not all(library_of(each) == "polars" and not each.dtype.is_object() for each in columns):
        return None
    changes = reduce(or_, (column[1:].ne_missing(column[:-1]) for column in columns))
    if 4 * changes.sum() > rows:
        return None
    return np.append(0, changes.arg_true().to_numpy().astype(np.intp) + 1)
