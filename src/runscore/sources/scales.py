"""Each series' naive errors, which the scaled metrics divide by, and how rows find theirs."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runscore.inputs.keys import key_columns
from runscore.inputs.numbering import number_rows

SCALES = ("naive_mae", "naive_rmse")


@dataclass(frozen=True)
class Scales:
    places: dict[Hashable, int]
    """Each series' row in the tables."""
    tables: dict[str, NDArray[np.float64]]
    """By input, with a column for each output. A last row of NaN is that of unknown series."""
    season: int

    def find(self, series: tuple[Any, ...], rows: int) -> NDArray[np.intc]:
        """The place in the tables of each row, whose series is in these columns."""
        numbers, names = number_series(series, rows)
        places = np.fromiter(map(self.places.get, names, repeat(-1)), np.intc, len(names))
        return places.take(numbers)

    @property
    def lack(self) -> str:
        """Why a series has no scale."""
        return f"the history has no two values of that series {self.season} rows apart"


def number_series(columns: tuple[Any, ...], rows: int) -> tuple[NDArray[np.intc], list[Hashable]]:
    """Each row's number, and each number's series, as text: 7 in Parquet is "7" in CSV."""
    if not columns:
        return np.zeros(rows, np.intc), [()]
    numbers, parts = number_rows(list(key_columns(columns, rows, "series")), rows)  # type: ignore[arg-type]
    texts = [map(str, part) for part in parts]
    return numbers, list(texts[0] if len(texts) == 1 else zip(*texts, strict=True))
