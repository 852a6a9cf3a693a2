"""What every source comes down to: pieces of named columns, fed to an accumulator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from runscore.edges.scoring.columns import Columns
from runscore.inputs.numbers import as_numbers, library_of
from runscore.metrics.accumulator import Accumulator
from runscore.metrics.intake import InvalidRow
from runscore.support.extras import require_extra

PIECE_ROWS = 1 << 18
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
        if self.as_written is not None:
            written = self.as_written()
            return Piece(self.columns | written.columns, self.place, written.numbers).cite(
                row, names
            )
        cells = (f"column {name!r} is {_quote(self.columns[name], row)}" for name in names)
        return f"{self.place} {self.numbers[row]}: {' and '.join(cells)}"


def _quote(column: Any, row: int) -> str:
    value = getattr(column, "iloc", column)[row]
    value = value.as_py() if library_of(value) == "pyarrow" else value
    if value is None:
        return "missing"
    return f"{value!r:.80}" if isinstance(value, str) else f"{value!s:.80}"


class BadCell(ValueError):
    """A cell that is refused even where invalid rows are skipped, since it may hold a value."""

    def __init__(self, row: int, reason: str) -> None:
        super().__init__(row, reason)
        self.row, self.reason = row, reason


@dataclass(frozen=True)
class Job:
    """What to compute from which columns, and how the source writes its values."""

    template: Accumulator
    columns: Columns
    decimal: str = "."
    encoding: str = "utf-8"
    time_format: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r:.80}")
        try:
            "a".encode(self.encoding)
        except LookupError:
            raise ValueError(f"there is no text encoding {self.encoding!r:.80}") from None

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
            return column
        try:
            if role != "t":
                if piece.is_text or library_of(column) == "pyarrow":
                    column = _cells().numbers(column, self.decimal if piece.is_text else None)
                return as_numbers(column, f"column {name!r}")
            if "date" in str(getattr(column, "dtype", "")).lower():
                return column  # a data frame's own times, which need no pyarrow
            return _cells().times(column, self.time_format)
        except BadCell as error:
            raise ValueError(f"{piece.cite(error.row, [name])}, {error.reason}") from None
        except TypeError as error:
            raise TypeError(f"{piece.place}s from {piece.numbers[0]}: {error}") from None


def _cells() -> Any:
    return require_extra("runscore.edges.scoring.cells", "files")
