"""What intervals, comparisons and leaderboards give."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np

NO_VERDICT = "no verdict: too few rows or blocks"


class Estimate(NamedTuple):
    """A value and its confidence interval. The bounds are NaN where none can be given."""

    value: float
    low: float
    high: float


class Comparison(NamedTuple):
    """Two models on the same rows. `better` is None unless the difference is significant."""

    a: float
    b: float
    difference: Estimate
    better: Literal["a", "b"] | None

    def __repr__(self) -> str:
        return _shown(self, [self.difference])


class Ranking(NamedTuple):
    """Several models on the same rows."""

    values: dict[str, float]
    """Best first."""
    contenders: tuple[str, ...]
    """The models that may still be the best."""
    winner: str | None
    """The only contender, if just one is left."""
    gaps: dict[str, Estimate]
    """Each model's value minus the baseline's or, without one, the leader's."""

    def __repr__(self) -> str:
        return _shown(self, list(self.gaps.values()))


def _shown(result: Any, gaps: list[Estimate]) -> str:
    """Without bounds there is no winner, which must not be taken for a tie."""
    fields = ", ".join(
        f"{name}={value!r}" for name, value in zip(result._fields, result, strict=True)
    )
    is_open = np.isnan(np.array([gap.low for gap in gaps], float)).any(axis=0)
    where = "" if is_open.all() else "where bounds are NaN, "
    note = f" ({where}{NO_VERDICT}, or a metric without bounds)" if is_open.any() else ""
    return f"{type(result).__name__}({fields}){note}"
