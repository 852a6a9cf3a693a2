"""All the segments of one or two columns, and sums over each of them at once.

An *item* is the least thing that a segment can hold: a group of a state, or a row of a table.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from runscore.explaining.results import Range, Where
from runscore.explaining.tables import cross_table

Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Numbers: TypeAlias = NDArray[np.intp]
Codes: TypeAlias = NDArray[np.intc]
MOST_COLUMNS, MOST_SEGMENTS = 24, 5_000_000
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
    fine: Column | None = None
    """The same numbers in narrower bins."""

    @cached_property
    def spans(self) -> Numbers:
        """The first code, and the one past the last, of each value or range."""
        runs = np.transpose(np.triu_indices(self.ordered + 1, 1))
        singles = np.arange(self.ordered, len(self.levels))[:, None] + [0, 1]
        return np.concatenate([runs[runs[:, 1] - runs[:, 0] < self.ordered], singles])

    @cached_property
    def members(self) -> Floats:
        """For each span, 1 for each code that it holds."""
        codes = np.arange(len(self.levels))
        return ((self.spans[:, :1] <= codes) & (codes < self.spans[:, 1:])).astype(float)

    def holds(self, start: int, stop: int) -> Mask:
        return (start <= self.codes) & (self.codes < stop)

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
    down: Column
    across: Column
    terms: Codes
    """A column or −1, a first code and a stop: for each of two terms, and each segment."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.down.levels), len(self.across.levels)

    def cells(self) -> Numbers:
        return self.down.codes.astype(np.intp) * self.shape[1] + self.across.codes

    def sums(self, values: Floats, codes: Callable[[Column], Codes]) -> Floats:
        """No difference of running sums is taken, so none cancels."""
        table = cross_table(codes(self.down), codes(self.across), self.shape, values)
        table = np.ascontiguousarray(table.transpose(2, 0, 1))
        table = table @ self.across.members.T if self.across.ordered else table
        return (self.down.members @ table if self.down.ordered else table).reshape(3, -1)


class Segments:
    """They are numbered. Number 0 has no terms, and so holds every item."""

    def __init__(self, columns: Sequence[Column], items: int) -> None:
        if len(columns) > MOST_COLUMNS:
            raise ValueError(
                f"{len(columns)} features are more than the limit of {MOST_COLUMNS}: name fewer"
            )
        self.columns, self.items = columns, items
        self._whole = Column("", np.zeros(items, np.intc), [None])
        varying = [i for i, column in enumerate(columns) if len(column.levels) > 1]
        chosen = [(), *combinations(varying, 1), *combinations(varying, 2)]
        self.grids, count = list[Grid](), 0
        for each in chosen:
            self.grids.append(self._grid(each))
            if (count := count + self.grids[-1].terms.shape[2]) > max(MOST_SEGMENTS, 4 * items):
                raise ValueError(
                    f"these features make more segments than the limit of {MOST_SEGMENTS:,}: "
                    "name fewer, or those with fewer values"
                )
        self._terms = np.concatenate([grid.terms for grid in self.grids], axis=2)
        self._columns, self._starts, self._stops = self._terms
        self.lengths = (self._columns >= 0).sum(axis=0)
        """The number of each one's terms."""
        self.reach = math.sqrt(2 * math.log(20 * len(self)))
        """The standard errors that chance seldom gives any of them."""

    def __len__(self) -> int:
        return len(self.lengths)

    def _grid(self, chosen: tuple[int, ...]) -> Grid:
        down, across = [*(self.columns[i] for i in chosen), self._whole, self._whole][:2]
        spans = down.spans, across.spans
        size = len(spans[0]) * len(spans[1])
        if size > _DENSE and chosen[1:] and not (down.ordered or across.ordered):
            cells = down.codes.astype(np.intp) * len(across.levels) + across.codes
            used, codes = np.unique(cells, return_inverse=True)
            pairs: Any = np.divmod(used, len(across.levels))
            down, across = Column("", codes.astype(np.intc), range(len(used))), self._whole
        else:
            pairs = np.divmod(np.arange(size), len(spans[1]))
        terms = np.empty((3, 2, len(pairs[0])), np.intc)
        for i, column in enumerate([*chosen, -1, -1][:2]):
            terms[0, i], terms[1:, i] = column, spans[i].T.take(pairs[i], axis=1)
        return Grid(chosen, down, across, terms)

    def sums(self, values: Floats, items: Numbers | None = None) -> Floats:
        """Three columns of values, summed for each segment over all the items or over some."""
        values = values if items is None else values.take(items, axis=0)
        codes = cache(lambda column: column.codes if items is None else column.codes.take(items))
        return np.hstack([grid.sums(values, codes) for grid in self.grids])

    def grid_of(self, number: int) -> Grid:
        columns = tuple(column for column, _, _ in self.terms(number))
        return next(grid for grid in self.grids if grid.columns == columns)

    def terms(self, number: int) -> list[list[int]]:
        """Each is a column, a first code and a stop."""
        return [term for term in self._terms[:, :, number].T.tolist() if term[0] >= 0]

    def using(self, column: int) -> Mask:
        return (self._columns == column).any(axis=0)  # type: ignore[no-any-return]

    def holds(self, number: int) -> Mask:
        """Which items a segment holds."""
        held = np.ones(self.items, bool)
        for column, start, stop in self.terms(number):
            held &= self.columns[column].holds(start, stop)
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
