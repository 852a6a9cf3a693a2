"""The base class of metrics: the catalogue's, and users' own."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from runscore.core.accumulator import Accumulator
from runscore.core.blueprint import Blueprint
from runscore.core.view import Direction, Member, View
from runscore.expressions.language import STATISTICS, Expression, expression, maximum, minimum
from runscore.expressions.plan import Condition

DEEPEST = 100  # compiling an expression recurses
PARTIAL = frozenset({"divide", "power", "sqrt", "log", "log1p", "exp", "expm1", "deviance", "term"})
"""The operations that may give inf or NaN for ordinary numbers."""


class Metric(Accumulator[float]):
    """One number from a formula over running statistics.

    A subclass declares its settings as annotated attributes, and gives a `formula`.
    """

    better: ClassVar[Direction] = "lower"
    """"lower", "higher", the best value, or None."""
    bounds: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    """The range of the result, and of its confidence interval."""

    def formula(self) -> Expression:
        """The result, in the language of `runscore.expressions`. Refuse bad settings here."""
        raise TypeError(f"{type(self).__name__} has no formula()")

    def domain(self) -> Expression | Sequence[Expression]:
        """The conditions that a valid row meets, beyond being finite."""
        return ()

    def _require(self, setting: str, valid: bool, expected: str) -> None:
        if not valid:
            raise ValueError(f"{setting} must be {expected}, not {getattr(self, setting)!r}")

    def _design(self) -> Blueprint:
        formula, (low, high) = expression(self.formula()), self.bounds
        direction = self.better in ("lower", "higher", None) or type(self.better) in (int, float)
        self._require("better", direction, "'lower', 'higher', the best value or None")
        self._require("bounds", low < high, "(lowest, highest)")
        domain = self.domain()
        conditions = [domain] if isinstance(domain, Expression) else list(map(expression, domain))
        if max(each.depth for each in [formula, *conditions]) > DEEPEST:
            raise ValueError(f"an expression may nest at most {DEEPEST} operations: use term()")
        if high < math.inf:  # rounding can take a ratio past its bound, but not a sum past zero
            formula = minimum(formula, high)
        if low not in (0, -math.inf):
            formula = maximum(formula, low)
        if not type(self).formula.__module__.startswith("runscore."):  # ours have their domains
            conditions += _defined_terms(formula)
        needs = tuple(Condition(type(self).__name__, each) for each in conditions)
        member = Member(self._spec, formula, needs, self.better, self.bounds)
        return Blueprint(self._spec, View({default_key(type(self)): member}))

    if not TYPE_CHECKING:

        def __setattr__(self, name: str, value: object) -> None:
            # Equal settings share one compiled formula, which would silently ignore the value.
            raise AttributeError(
                f"cannot set {name!r}: a metric's settings are its class's annotated "
                "attributes, and are given to its constructor"
            )


class Loss(Metric):
    """A metric that is best at 0, and never negative."""

    bounds: ClassVar[tuple[float, float]] = (0, math.inf)


class Skill(Metric):
    """A metric that is best at 1, and has no floor."""

    better = "higher"
    bounds = (-math.inf, 1)


def _defined_terms(formula: Expression) -> list[Expression]:
    """Conditions that keep out a row whose term would spoil a statistic for good."""
    found = {}
    for node in formula.walk():
        for term in node.arguments if node.op in STATISTICS else ():
            if any(part.op in PARTIAL for part in term.walk()):
                is_ranked = node.op in ("largest", "quantile")  # these can hold an infinity
                holds = term == term if is_ranked else 0 * term == 0
                wish = "not to be NaN" if is_ranked else "to be finite"
                found[holds.identity] = holds.named(f"{term} {wish}")
    return list(found.values())


def defined_in(module: dict[str, Any]) -> dict[str, type[Metric]]:
    """A module's public metrics by name, in the order of their definitions."""
    return {name: kind for name, kind in module.items() if name in module["__all__"]}


def default_key(kind: type) -> str:
    """The class's name in snake case."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", kind.__name__).lower()
