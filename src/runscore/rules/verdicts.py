"""What a rule says about each row of a table, in numbers and in words."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runscore.rules.baselines import Baseline
from runscore.rules.syntax import COMPARISONS, Rule
from runscore.rules.tables import Table


class Verdicts(NamedTuple):
    """A rule on each row of a table. Where it is not `defined`, it is not `met`."""

    values: NDArray[Any]
    limits: NDArray[np.float64]
    defined: NDArray[np.bool_]
    met: NDArray[np.bool_]


def judge(rule: Rule, table: Table, baseline: Baseline | None = None) -> Verdicts:
    values = _subject(rule, table)
    limits = np.full(len(values), rule.offset)
    if rule.uses_baseline:
        if baseline is None:
            raise ValueError(f"the rule {rule.text!r} needs a baseline, and none was given")
        limits = np.append(baseline_limits(rule, baseline), np.nan)[baseline.rows]
    defined = ~(np.isnan(values) | np.isnan(limits))
    met = defined & COMPARISONS[rule.comparison](values, limits)
    return Verdicts(values, limits, defined, met)


def baseline_limits(rule: Rule, baseline: Baseline) -> NDArray[np.float64]:
    """The limit that each of the baseline's own rows sets."""
    with np.errstate(all="ignore"):
        limits: NDArray[np.float64] = _subject(rule, baseline) * rule.factor + rule.offset
    return limits


def _subject(rule: Rule, source: Table | Baseline) -> NDArray[Any]:
    column = source.column(rule.name)
    return np.abs(column) if rule.absolute else column


def describe(rule: Rule, value: float, limit: float) -> str:
    """Such as `mae is 3.2`, with as many digits as tell the value from its limit."""
    close = value != limit and f"{value:.6g}" == f"{limit:.6g}"

    def show(number: float) -> str:
        exact = close or isinstance(number, int)
        return "undefined" if math.isnan(number) else repr(number) if exact else f"{number:.6g}"

    against = f", and the baseline's limit is {show(limit)}" if rule.uses_baseline else ""
    return f"{rule.subject} is {show(value)}{against}"
