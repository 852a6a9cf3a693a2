"""Each series' naive errors, which the scaled metrics divide by, and how rows find theirs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import repeat
from operator import or_
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runscore.inputs.keys import key_columns
from runscore.inputs.numbering import number_rows
from runscore.inputs.numbers import library_of

SCALES = ("naive_mae", "naive_rmse")


class Runs(NamedTuple):
    """Consecutive rows of one series: its place, and their number."""

    places: NDArray[np.intc]
    lengths: NDArray[np.integer]


@dataclass(frozen=True)
class Scales:
    places: dict[Hashable, int]
    """Each series' row in the tables."""
    tables: dict[str, NDArray[np.float64]]
    """By input, with a column for each output. A last row of NaN is that of unknown series."""
    season: int

    def find(self, series: tuple[Any, ...], rows: int) -> Runs:
        """The places in the tables of rows whose series are in these columns."""
        return find_series(series, rows, lambda names: map(self.places.get, names, repeat(-1)))

    @property
    def lack(self) -> str:
        """Why a series has no scale."""
        return f"the history has no two values of that series {self.season} rows apart"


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
