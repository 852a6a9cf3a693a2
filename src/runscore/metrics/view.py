"""Which formulas an accumulator reads, and the shape that its results take."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from runscore.statistics.compiler import Rule
from runscore.statistics.expressions import Expression

Direction: TypeAlias = Literal["lower", "higher"] | float | None
Readings: TypeAlias = NDArray[np.float64]


class Member(NamedTuple):
    """One metric, as the rest of the machinery needs it."""

    spec: Any
    formula: Expression
    rules: tuple[Rule, ...]
    better: Direction
    bounds: tuple[float, float]

    def uses(self, *ops: str) -> bool:
        return any(part.op in ops for part in self.formula.walk())

    def badness(self, values: Readings) -> Readings:
        """Larger for worse values; NaN for a metric with no direction."""
        if self.better is None:
            return np.full_like(values, np.nan)
        if isinstance(self.better, str):
            return values if self.better == "lower" else -values
        return np.abs(values - self.better)


@dataclass(frozen=True, eq=False)
class View:
    """One number for each metric. Wrappers derive views with more to them."""

    members: Mapping[str, Member]

    @property
    def kept(self) -> list[Expression]:
        """The formulas whose statistics each lane keeps."""
        return [member.formula for member in self.members.values()]

    def formulas(self, outputs: int) -> dict[str, list[Expression]]:
        """What is read for each metric; equally many for each."""
        return {name: [member.formula] for name, member in self.members.items()}

    def shape(self, values: Readings) -> Any:
        """One metric's values, a row for each reading, as the user gets them."""
        return values[:, 0]

    def results(self, readings: Readings) -> dict[str, Any]:
        """Each metric's results, with an array in place of each number."""
        parts = np.split(readings[:, 1:], len(self.members), axis=1)
        return dict(zip(self.members, map(self.shape, parts), strict=True))


def split(results: Any, rows: Any = slice(None)) -> list[Any]:
    """From one result made of arrays, to a result for each of their rows."""
    if isinstance(results, dict):
        values = zip(*(split(part, rows) for part in results.values()), strict=True)
        return [dict(zip(results, each, strict=True)) for each in values]
    if isinstance(results, tuple):
        return list(map(type(results), *(split(part, rows) for part in results)))
    return list(results[rows].copy() if results.ndim > 1 else results[rows].tolist())


def flatten(name: str, results: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    """A result made of arrays as flat columns, such as `mae`, `mae.low` and `mae.0`."""
    if isinstance(results, tuple):
        for field, part in zip(results._fields, results, strict=True):  # type: ignore[attr-defined]
            yield from flatten(name if field == "value" else f"{name}.{field}", part)
    elif results.ndim > 1:
        yield from ((f"{name}.{i}", column) for i, column in enumerate(results.T))
    else:
        yield name, results
