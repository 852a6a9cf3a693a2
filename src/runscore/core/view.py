"""Which formulas an accumulator reads, and the shape that its results take."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from runscore.expressions.language import Expression
from runscore.expressions.plan import Condition

Direction: TypeAlias = Literal["lower", "higher"] | float | None
Readings: TypeAlias = NDArray[np.float64]
Column: TypeAlias = tuple[str, NDArray[Any]]


class Member(NamedTuple):
    """One metric, as the rest of the machinery needs it."""

    spec: Any
    formula: Expression
    conditions: tuple[Condition, ...]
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

    def distance(self, values: Readings) -> Readings:
        """From the best possible value; NaN if the metric does not say what that is."""
        best = self.bounds[self.better == "higher"] if isinstance(self.better, str) else self.better
        return np.abs(values - (np.nan if best is None or np.isinf(best) else best))


class Units(NamedTuple):
    """The groups of a mean. `blocks` has the records of their named blocks, each with its owner."""

    totals: Readings
    weights: Readings
    blocks: Readings
    owners: NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class View:
    """One number for each metric. Wrappers derive views with more to them."""

    members: Mapping[str, Member]

    @property
    def kept(self) -> list[Expression]:
        """The formulas whose statistics each lane keeps."""
        return [member.formula for member in self.members.values()]

    @property
    def formulas(self) -> list[Expression]:
        """What is read from each lane."""
        return self.kept

    @property
    def is_averaged(self) -> bool:
        """Whether a reading has each formula's mean over the outputs, in place of each output's."""
        return False

    def combine(self, formulas: Readings) -> Readings:
        """On the last axis: from the formulas' values to the members'."""
        return formulas

    def shape(self, values: Readings) -> Any:
        """One metric's values, by reading and output, as the user gets them."""
        return values[:, 0]

    def results(self, readings: Readings) -> dict[str, Any]:
        """Each metric's results, with an array in place of each number."""
        return self._by_name(self.values(readings))

    def values(self, totals: Readings) -> Readings:
        """By reading, lane and member, from readings that have no records of blocks."""
        return self.combine(self.by_lane(totals))

    def mean_of(self, units: Units) -> dict[str, Any]:
        """`results` with one reading: the mean of the units' values."""
        return self._by_name(weighted_mean(self.values(units.totals), units.weights)[None])

    def _by_name(self, values: Readings) -> dict[str, Any]:
        return {name: self.shape(values[:, :, i]) for i, name in enumerate(self.members)}

    def split(self, results: Any, rows: Any = slice(None)) -> list[Any]:
        """From a suite's or a metric's results, to those of each of their rows."""
        return split(results, rows)

    def columns(self, name: str, results: Any) -> Iterator[Column]:
        """One metric's results as the flat columns that rules name."""
        return flatten(name, results)

    def by_model(self, results: dict[str, Any]) -> dict[str, NDArray[Any]] | None:
        """The columns of a table with a row for each model of each result, if that suits."""
        return None

    def by_lane(self, readings: Readings) -> Readings:
        """The last axis without its count, and split into lanes and formulas."""
        *outer, width = readings.shape
        formulas = len(self.formulas)
        return readings[..., 1:].reshape(*outer, (width - 1) // formulas, formulas)


def weighted_mean(values: Readings, weights: Readings) -> Readings:
    """Over the first axis; NaN if that is empty. NumPy sums pairwise only along contiguous ones."""
    with np.errstate(all="ignore"):
        terms = np.multiply(np.moveaxis(values, 0, -1), weights, order="C")
        mean: Readings = terms.sum(axis=-1) / weights.sum()
    return mean


def split(results: Any, rows: Any = slice(None)) -> list[Any]:
    """From one result made of arrays, to a result for each of their rows."""
    if isinstance(results, dict):
        values = zip(*(split(part, rows) for part in results.values()), strict=True)
        return [dict(zip(results, each, strict=True)) for each in values]
    if isinstance(results, tuple):
        return list(map(type(results), *(split(part, rows) for part in results)))
    return list(results[rows].copy() if results.ndim > 1 else results[rows].tolist())


def flatten(name: str, results: Any) -> Iterator[Column]:
    """A result made of arrays as flat columns, such as `mae`, `mae.low` and `mae.0`."""
    if isinstance(results, tuple):
        for field, part in zip(results._fields, results, strict=True):  # type: ignore[attr-defined]
            yield from flatten(name if field == "value" else f"{name}.{field}", part)
    elif results.ndim > 1:
        yield from ((f"{name}.{i}", column) for i, column in enumerate(results.T))
    else:
        yield name, results
