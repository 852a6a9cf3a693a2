"""What every source comes down to: pieces of named columns, fed to an accumulator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from runscore.inputs.numbers import as_numbers, library_of
from runscore.metrics.accumulator import Accumulator
from runscore.metrics.intake import InvalidRow
from runscore.sources.columns import Columns
from runscore.sources.notation import BadCell, Notation
from runscore.support.extras import require_extra

PIECE_ROWS = 1 << 19
SKIP_ADVICE = "--skip-invalid (on_invalid='skip') would count and skip such rows"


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

    def cite(self, row: int, names: Sequence[Any]) -> str:
        """A row's place, and what it holds in these columns."""
        written = self.as_written() if self.as_written else self
        columns = self.columns | written.columns  # a partition's column is in no line
        cells = (f"column {name!r} is {_quote(columns[name], row)}" for name in names)
        return f"{self.place} {written.numbers[row]}: {' and '.join(cells)}"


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

    @property
    def skips(self) -> bool:
        return bool(self.template._blueprint.skips)

    def feed(self, accumulator: Accumulator, piece: Piece) -> None:
        """Update with a piece's rows. An error names the place of its cause in the source."""
        if not piece.numbers:
            return
        given = {role: self._argument(role, piece) for role in self.columns.roles}
        values = [given.pop(role) for role in list(given) if role.startswith("y_")]
        try:
            accumulator.update(*values, **given)
        except InvalidRow as error:
            roles = [self.columns.roles[role] for role in error.arguments]
            cells = piece.cite(error.row, [names[error.output % len(names)] for names in roles])
            raise ValueError(f"{cells}, but {error.reason}. {SKIP_ADVICE}") from None
        except TypeError as error:
            raise TypeError(f"{piece.place}s from {piece.numbers[0]}: {error}") from None

    def _argument(self, role: str, piece: Piece) -> Any:
        columns = [self._column(role, name, piece) for name in self.columns.roles[role]]
        if role.startswith("y_") and self.template._blueprint.per_output:
            return np.stack(columns).T
        return columns[0] if len(columns) == 1 else tuple(columns)

    def _column(self, role: str, name: Any, piece: Piece) -> Any:
        column = piece.columns[name]
        if role in ("key", "block"):
            return _cells().labels(column) if piece.is_text else column
        try:
            if role != "t":
                if piece.is_text or library_of(column) == "pyarrow":
                    column = _cells().numbers(column, self.notation if piece.is_text else None)
                return as_numbers(column, f"column {name!r}")
            if "date" in str(getattr(column, "dtype", "")).lower():
                return column  # a data frame's own times, which need no pyarrow
            times = require_extra("runscore.sources.times", "files").times
            return times(column, self.notation.time_format)
        except BadCell as error:
            raise ValueError(f"{piece.cite(error.row, [name])}, {error.reason}") from None
        except TypeError as error:
            raise TypeError(f"{piece.place}s from {piece.numbers[0]}: {error}") from None


def _cells() -> Any:
    return require_extra("runscore.sources.cells", "files")
