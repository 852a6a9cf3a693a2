"""All the segments of one or two columns, and sums over each of them at once.

An *item* is the least thing that a segment can hold: a group of a state, or a row of a table.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from runscore.explaining.results import Range, Where
from runscore.explaining.tables import cross_table

Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Codes: TypeAlias = NDArray[np.intc]
MOST_COLUMNS = 24
_DENSE = 1 << 12  # a table of so many cells costs little, however empty


@dataclass(frozen=True, eq=False)
class Column:
    """Each item's code, and what each code stands for. The first `ordered` codes form ranges."""

    name: str
    codes: Codes
    levels: Sequence[Any]
    ordered: int = 0
    edges: Sequence[float] = ()
    """The lower edge of each ordered level, and then infinity."""

    def spans(self) -> NDArray[np.intp]:
        """The first code, and the one past the last, of each value or range."""
        runs = np.transpose(np.triu_indices(self.ordered + 1, 1))
        singles = np.arange(self.ordered, len(self.levels))[:, None] + [0, 1]
        return np.concatenate([runs[runs[:, 1] - runs[:, 0] < self.ordered], singles])

    def value(self, start: int, stop: int) -> Any:
        is_single = stop == start + 1
        return self.levels[start] if is_single else Range(self.edges[start], self.edges[stop])


def sums_by(numbers: NDArray[np.integer], values: Floats, size: int) -> Floats:
    return np.asarray(np.bincount(numbers, values, size), float)


def column_of(name: str, values: Sequence[Any]) -> Column:
    levels: dict[Any, int] = {}
    codes = [levels.setdefault(value, len(levels)) for value in values]
    return Column(name, np.array(codes, np.intc), list(levels))


class Grid(NamedTuple):
    """The cross table of up to two columns. Its segments are rectangles of it."""

    columns: tuple[int, ...]
    codes: tuple[Codes, Codes]
    shape: tuple[int, int]
    spans: tuple[NDArray[np.intp], NDArray[np.intp]]
    terms: NDArray[np.intp]
    """For each segment and each of two terms: a column or −1, a first code and a stop."""

    def cells(self) -> NDArray[np.intp]:
        return self.codes[0].astype(np.intp) * self.shape[1] + self.codes[1]

    def sums(self, values: Floats, items: Any = slice(None)) -> Floats:
        table = cross_table(self.codes[0][items], self.codes[1][items], self.shape, values)
        for spans in self.spans:
            table = _over_spans(table, spans).swapaxes(0, 1)
        return table.reshape(-1, 3)  # type: ignore[no-any-return]


def _over_spans(table: Floats, spans: NDArray[np.intp]) -> Floats:
    """Sums along the first axis. No difference of running sums is taken, so none cancels."""
    if (spans[:, 1] - spans[:, 0]).max(initial=1) == 1:
        return table[spans[:, 0]]
    codes = np.arange(len(table))
    members = (spans[:, :1] <= codes) & (codes < spans[:, 1:])
    return np.tensordot(members.astype(float), table, 1)


class Segments:
    """They are numbered. Number 0 has no terms, and so holds every item."""

    def __init__(self, columns: Sequence[Column], items: int) -> None:
        if len(columns) > MOST_COLUMNS:
            raise ValueError(
                f"{len(columns)} features are more than the limit of {MOST_COLUMNS}: "
                "name fewer with features= (--by)"
            )
        self.columns, self.items = columns, items
        self._zeros = np.zeros(items, np.intc)
        varying = [i for i, column in enumerate(columns) if len(column.levels) > 1]
        chosen = [(), *combinations(varying, 1), *combinations(varying, 2)]
        self.grids = [self._grid(each) for each in chosen]
        terms = np.concatenate([grid.terms for grid in self.grids])
        self._columns, self._starts, self._stops = np.ascontiguousarray(terms.T, np.intc)
        self.lengths = (self._columns >= 0).sum(axis=0)
        """The number of each one's terms."""
        self.reach = math.sqrt(2 * math.log(20 * len(self)))
        """The standard errors that chance seldom gives any of them."""

    def __len__(self) -> int:
        return len(self.lengths)

    def _grid(self, chosen: tuple[int, ...]) -> Grid:
        columns, lacking = [self.columns[i] for i in chosen], 2 - len(chosen)
        down, across = [column.codes for column in columns] + [self._zeros] * lacking
        height, width = [len(column.levels) for column in columns] + [1] * lacking
        spans = [column.spans() for column in columns] + [np.array([[0, 1]])] * lacking
        numbers = [*chosen, -1, -1][:2]
        if height * width > _DENSE and not lacking and not any(c.ordered for c in columns):
            used, codes = np.unique(down.astype(np.intp) * width + across, return_inverse=True)
            pairs: Any = np.divmod(used, width)
            down, across, height, width = codes.astype(np.intc), self._zeros, len(used), 1
            kept: Any = np.arange(height)[:, None] + [0, 1], np.array([[0, 1]])
        else:
            pairs = np.indices(list(map(len, spans))).reshape(2, -1)
            kept = spans[0], spans[1]
        terms = np.empty((len(pairs[0]), 2, 3), np.intp)
        for i in range(2):
            terms[:, i, 0], terms[:, i, 1:] = numbers[i], spans[i][pairs[i]]
        return Grid(chosen, (down, across), (height, width), kept, terms)

    def sums(self, values: Floats, items: Any = slice(None)) -> Floats:
        """Three columns of values, given for all the items or for some, summed for each segment."""
        return np.concatenate([grid.sums(values, items) for grid in self.grids]).T.copy()

    def terms(self, number: int) -> Iterator[tuple[int, int, int]]:
        for term in zip(*(each[:, number].tolist() for each in self._all_terms), strict=True):
            if term[0] >= 0:
                yield term

    @property
    def _all_terms(self) -> tuple[Codes, Codes, Codes]:
        return self._columns, self._starts, self._stops

    def holds(self, number: int) -> Mask:
        """Which items a segment holds."""
        held = np.ones(self.items, bool)
        for column, start, stop in self.terms(number):
            codes = self.columns[column].codes
            held &= (start <= codes) & (codes < stop)
        return held

    def where(self, number: int) -> Where:
        return {
            self.columns[column].name: self.columns[column].value(start, stop)
            for column, start, stop in self.terms(number)
        }

    def within(self, number: int) -> Mask:
        """The other segments whose terms say all that this one's do."""
        found = np.ones(len(self), bool)
        for column, start, stop in self.terms(number):
            fits = (self._columns == column) & (start <= self._starts) & (self._stops <= stop)
            found &= fits[0] | fits[1]
        found[number] = False
        return found

    def around(self, number: int) -> Mask:
        """The other segments that this one is `within`."""
        fits = self._columns < 0
        for column, start, stop in self.terms(number):
            fits |= (self._columns == column) & (self._starts <= start) & (stop <= self._stops)
        found: Mask = fits[0] & fits[1]
        found[number] = False
        return found
