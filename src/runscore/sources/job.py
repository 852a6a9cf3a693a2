"""What every source comes down to: pieces of named columns, fed to an accumulator."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runscore.core.accumulator import Accumulator
from runscore.core.refusals import BAD_VALUE, InvalidRow
from runscore.inputs.keys import BLOCKS
from runscore.inputs.numbers import as_numbers, library_of
from runscore.sources.columns import LABEL_ROLES, Columns, listed
from runscore.sources.notation import PLAIN, BadCell, Notation
from runscore.sources.scales import Scales, in_order
from runscore.sources.times import times
from runscore.support.extras import require_extra

PIECE_ROWS = 1 << 19
SKIP_ADVICE = "--skip-invalid (on_invalid='skip') would count and skip such rows"
NO_LABEL = "has no label"

OnProgress = Callable[[int, float | None], None]
"""Is told the number of rows read, and their share of the whole where that is known."""


@dataclass(frozen=True)
class Piece:
    """Some rows of a source."""

    columns: dict[Any, Any]
    place: str
    """What a row's number follows in a message, such as "sales.csv, line"."""
    numbers: Sequence[int]
    is_text: bool = False
    """Whether the source has no types, so that text may stand for a number."""
    as_written: Callable[[], Piece] | None = None
    """Reads the same rows again without converting them, to quote a bad one."""
    flaws: Mapping[int, str] = field(default_factory=dict)
    """The rows that are invalid whatever their values are, each with what is wrong with it."""
    text_of: Callable[[int], str] | None = None
    """The text on the line with a number, to quote a row with a flaw."""
    partitions: Collection[Any] = ()
    """The columns that come from the names of folders."""
    absent: Collection[Any] = ()
    """The columns that these rows all leave out, as rows of JSON may."""
    fields: Collection[str] = ()
    """The names that such rows do have."""
    is_numbered: bool = True
    """The rows of a query have no numbers that would help to find them."""

    def cite(self, row: int, names: Sequence[Any]) -> str:
        """A row's place, and what it holds in these columns."""
        written = self.as_written() if self.as_written else self
        columns = self.columns | written.columns  # a partition's column is in no line
        cells = (f"column {name!r} is {_quote(columns[name], row)}" for name in names)
        instead = f" (the fields are {listed(self.fields)})" if {*names} & {*self.absent} else ""
        place = f"{self.place} {written.numbers[row]}" if self.is_numbered else self.place
        return f"{place}: {' and '.join(cells)}{instead}"

    def cite_flaw(self, row: int) -> str:
        number = self.numbers[row]
        text = f"{self.text_of(number)!r:.80}" if self.text_of else "the row"
        return f"{self.place} {number}: {text} {self.flaws[row]}"


def _quote(column: Any, row: int) -> str:
    value = getattr(column, "iloc", column)[row]
    value = value.as_py() if library_of(value) == "pyarrow" else value
    if value is None:
        return "missing"
    return f"{value!r:.80}" if isinstance(value, str) else f"{value!s:.80}"


@dataclass(frozen=True)
class Job:
    """What to compute from which columns, and how the source writes its values."""

    template: Accumulator
    columns: Columns
    notation: Notation
    scales: Scales | None = None
    blocks_by_series: bool = False
    on_piece: Callable[[Job, Piece, dict[str, Any]], None] | None = None
    """Is shown each piece that was taken, with its arguments of `update`."""

    def feed(self, accumulator: Accumulator, piece: Piece) -> None:
        """Update with a piece's rows. An error names the place of its cause in the source."""
        if not piece.numbers:
            return
        arguments = self.arguments(piece)
        try:
            with converting(piece, *self.columns.labels):
                accumulator.update(**arguments)
        except InvalidRow as error:
            raise ValueError(f"{self.explain(piece, error.row, error)}. {SKIP_ADVICE}") from None
        if self.on_piece:
            self.on_piece(self, piece, arguments)

    def arguments(self, piece: Piece) -> dict[str, Any]:
        """What `update` takes, by role. A row with a flaw has no target, and so is invalid."""
        arguments = {role: self._argument(role, piece) for role in self.columns.arguments}
        if self.scales:
            arguments |= self._from_history(self.scales, piece, arguments["y_true"])
        if piece.flaws:
            arguments["y_true"] = targets = arguments["y_true"].astype(float)
            targets[list(piece.flaws)] = np.nan
        return arguments

    def _from_history(self, scales: Scales, piece: Piece, y_true: Any) -> dict[str, Any]:
        with converting(piece, *self.columns.of("series")):
            rows = series = scales.find(self.columns_of("series", piece), len(piece.numbers))
        scales.refuse_leak(series, y_true.reshape(len(y_true), -1)[:, 0])
        for name in self.columns.of("as_of"):
            moments = self.in_order(name, piece)
            with converting(piece, name):
                rows = scales.as_of(series, moments)
        found: dict[str, Any] = {
            name: table.take(rows.places, 0).repeat(rows.lengths, 0)
            for name, table in scales.tables.items()
        }
        if self.blocks_by_series:
            found["block"] = (series.places % BLOCKS).repeat(series.lengths)
        return found

    def in_order(self, name: Any, piece: Piece) -> NDArray[Any]:
        with converting(piece, name):
            return in_order(piece.columns[name], self.notation.time_format)

    def culprits(self, error: InvalidRow) -> list[Any]:
        """The columns that made a row invalid."""
        return [name for role in error.arguments for name in self._culprits_in(role, error)]

    def _culprits_in(self, role: str, error: InvalidRow) -> tuple[Any, ...]:
        if self.scales and role in self.scales.tables:
            return self.columns.roles["series"]
        names = self.columns.roles[role]
        each = len(names) // len(self.columns.roles["y_true"]) if role in self._widths else 1
        own = names[error.output * each % len(names) :][:each]
        return own if error.component is None else (own[error.component % each],)

    def explain(self, piece: Piece, row: int, error: InvalidRow) -> str:
        if piece.flaws.get(row) == NO_LABEL:
            return f"{piece.cite(row, self.columns.of('on'))}, which {NO_LABEL}"
        if row in piece.flaws:
            return piece.cite_flaw(row)
        reason, culprits = error.reason, self.culprits(error)
        if self.scales and reason == BAD_VALUE and error.arguments[0] in self.scales.tables:
            reason = self.scales.lack
        return f"{piece.cite(row, culprits)}, but {reason}" if culprits else reason

    def numbers(self, name: Any, piece: Piece) -> NDArray[Any]:
        column = piece.columns[name]
        notation = PLAIN if name in piece.partitions else self.notation if piece.is_text else None
        with converting(piece, name):
            if notation or library_of(column) == "pyarrow":
                column = _cells().numbers(column, notation)
            return as_numbers(column, f"column {name!r}")

    def columns_of(self, role: str, piece: Piece) -> tuple[Any, ...]:
        return tuple(self.column(role, name, piece) for name in self.columns.roles[role])

    def column(self, role: str, name: Any, piece: Piece) -> Any:
        """One of a piece's columns, converted for its role."""
        if role not in (*LABEL_ROLES, "t"):
            return self.numbers(name, piece)
        column = piece.columns[name]
        with converting(piece, name):
            if role != "t":
                return _labels(column, piece.is_text)
            return times(
                column, self.notation.time_format, self.template.blueprint.schema.date_zone
            )

    @cached_property
    def _widths(self) -> dict[str, int]:
        values = self.template.blueprint.schema.values
        return {value.name: value.width for value in values if value.width is not None}

    def _argument(self, role: str, piece: Piece) -> Any:
        if role in self._widths:
            parts = [self._vectors(role, name, piece) for name in self.columns.roles[role]]
            if len({part.shape for part in parts}) > 1:
                raise ValueError(f"the columns of {role} hold lists of different lengths")
            table = np.concatenate([part.T for part in parts]).T if parts[1:] else parts[0]
            return table.reshape(len(table), len(self.columns.roles["y_true"]), -1)
        columns = self.columns_of(role, piece)
        if role not in ("w", "t", "key", "block") and self.template.blueprint.schema.per_output:
            return np.stack(columns).T
        return columns[0] if len(columns) == 1 else columns

    def _vectors(self, role: str, name: Any, piece: Piece) -> NDArray[Any]:
        """A table of the one number, or of the list of them, that each row has in a column."""
        is_alone = len(self.columns.roles[role]) == len(self.columns.roles["y_true"])
        if is_alone and (self._widths[role] > 1 or _may_hold_lists(piece.columns[name])):
            with converting(piece, name):
                table: NDArray[Any] = _cells().vectors(piece.columns[name], self._widths[role])
                return table
        return self.numbers(name, piece)[:, None]


def _may_hold_lists(column: Any) -> bool:
    """One column of plain numbers is one level, or an ensemble of one member."""
    kind = str(getattr(column, "type", None) or getattr(column, "dtype", "object")).lower()
    if isinstance(column, list):  # values from JSON
        return not any(isinstance(value, int | float) for value in column)
    return not kind.startswith(("int", "uint", "float", "double"))


def _labels(column: Any, is_text: bool) -> Any:
    if is_text:
        return _cells().labels(column)
    return _cells().unwrapped(column) if library_of(column) == "pyarrow" else column


class converting:  # a class costs a small table much less than a generator would
    """Names the place and the columns of a value that we, or its library, cannot convert."""

    def __init__(self, piece: Piece, *names: Any) -> None:
        self._piece, self._names = piece, names

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None or isinstance(error, MemoryError):
            return
        piece, names = self._piece, self._names
        if isinstance(error, BadCell):
            raise ValueError(f"{piece.cite(error.row, names)}, {error.reason}") from None
        is_foreign = isinstance(error, UnicodeError) or library_of(error)
        if is_foreign or isinstance(error, TypeError):
            place = f"{piece.place}s from {piece.numbers[0]}"
            if names and not str(error).startswith("column"):
                place += f": column {' or '.join(map(repr, names))} cannot be used"
            raise TypeError(f"{place}: {error}") from (error if is_foreign else None)


@cache
def _cells() -> Any:
    return require_extra("runscore.sources.cells", "files")
