"""What some formulas need, as plain data: their inputs, conditions and statistics.

The compiled loops are one way to compute a plan. Any engine that can sum a column is another.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

from runscore.expressions.language import REDUCTIONS, STATISTICS, Expression, quantiles

MODEL_INPUTS = frozenset({"y_pred", "lower", "upper", "quantiles", "samples", "std"})
"""Each model has its own of these. All other inputs belong to the row."""
ANY_WIDTH = 0


class Condition(NamedTuple):
    """What a valid row meets, and the metric that asks for it."""

    metric: str
    holds: Expression


@dataclass(frozen=True, eq=False)
class Statistic:
    """A summary of a term over the rows. `label` is its name in stored state."""

    label: str
    term: Expression

    width: ClassVar[int] = 2
    """The doubles that it takes. A sum takes two: its rounded value and what rounding lost."""

    @property
    def is_signless(self) -> bool:
        """Whether it is known never to be negative."""
        op, parts = self.term.op, self.term.arguments
        return op == "absolute" or (op == "multiply" and parts[0] is parts[1])


class Sum(Statistic):
    """Σw·x."""


class Centre(Statistic):
    """The weighted mean x̄, from which co-moments take their deviations."""

    is_signless = False


@dataclass(frozen=True, eq=False)
class Comoment(Statistic):
    """Σw·(x − x̄)(z − z̄), where z is the `other` term."""

    other: Expression

    @property
    def is_signless(self) -> bool:
        return self.term.identity == self.other.identity


@dataclass(frozen=True, eq=False)
class NullDeviance(Statistic):
    """Σw·d(x, x̄) for the Tweedie deviance d of this `power`, and then x̄."""

    power: Expression

    width = 4
    is_signless = True


class Largest(Statistic):
    """The largest x, whatever the weights."""

    width = 1


@dataclass(frozen=True, eq=False)
class Sketch(Statistic):
    """The weight in each bin of x. A bin's values differ only in their last `dropped_bits`."""

    dropped_bits: int

    width = 1


class Plan:
    """The statistics of some formulas, each kept once however many of them use it."""

    def __init__(self, formulas: Sequence[Expression], conditions: Iterable[Condition]) -> None:
        self.conditions = list(conditions)
        roots = [*formulas, *(condition.holds for condition in self.conditions)]
        nodes = [node for root in roots for node in root.walk()]
        self.functions = list({n.identity: n for n in nodes if n.op == "term"}.values())
        """The users' own NumPy terms."""
        self.conditions += [
            Condition("the metric", (n == n).named(f"its {n} not to be NaN"))
            for n in self.functions
        ]
        named = {node.input for node in nodes if node.input}
        if self.functions or not named & MODEL_INPUTS:
            named.add("y_pred")
        first = ["y_true", *named & {"y_pred"}]
        self.inputs: tuple[str, ...] = (*first, *sorted(named - set(first)))
        self.levels = _levels_in(nodes)
        """Those of the input `quantiles`."""
        self.columns = [column for name in self.inputs for column in self._columns_of(name, nodes)]
        """The numbers that the terms take from the inputs, in their order."""
        widths = {"quantiles": len(self.levels), "samples": ANY_WIDTH}
        self.widths = {name: width for name, width in widths.items() if name in named}
        """The inputs that have several numbers for each row, and how many."""
        self._kept: dict[object, Statistic] = {}
        self._labels: set[str] = set()
        for node in nodes:
            if node.op in STATISTICS and node.arguments:
                self.statistic_of(node)

    def _columns_of(self, name: str, nodes: list[Expression]) -> list[Expression]:
        """Of the quantiles, all or none: a row is invalid if any of them is."""
        used = [node for node in nodes if node.input == name]
        if name not in REDUCTIONS.values():
            return [Expression("input", value=name)]
        components = quantiles(self.levels) if any(n.op == "component" for n in used) else []
        reductions = {node.value: node for node in used if node.op in REDUCTIONS}
        return components + [reductions[setting] for setting in sorted(reductions)]

    @property
    def statistics(self) -> list[Statistic]:
        return list(self._kept.values())

    def statistic_of(self, node: Expression) -> Statistic:
        """The statistic that a `mean`, `covariance` or other such node reads."""
        x, other = node.arguments[0], node.arguments[-1]
        if node.op == "covariance":
            for part in x, other:
                self._keep(Centre(f"centre({part})", part), part.identity)
            both = frozenset([x.identity, other.identity])
            return self._keep(Comoment(f"comoment({x}, {other})", x, other), both)
        if node.op == "null_deviance":
            return self._keep(NullDeviance(repr(node), x, other), node.identity)
        if node.op == "quantile":
            sketch = Sketch(f"sketch({x}, {52 - node.value})", x, node.value)
            return self._keep(sketch, (x.identity, node.value))
        kept = Sum(f"sum({x})", x) if node.op == "mean" else Largest(f"largest({x})", x)
        return self._keep(kept, x.identity)

    def _keep(self, statistic: Statistic, identity: object) -> Statistic:
        key = type(statistic), identity
        if key not in self._kept:
            while statistic.label in self._labels:  # a user gave two terms one name
                statistic = replace(statistic, label=statistic.label + "'")
            self._labels.add(statistic.label)
            self._kept[key] = statistic
        return self._kept[key]


def _levels_in(nodes: list[Expression]) -> tuple[float, ...]:
    used = (node for node in nodes if node.input == "quantiles")
    found = list(dict.fromkeys(n.value[0] if n.op == "component" else n.value for n in used))
    if len(found) > 1:
        raise ValueError(
            "a row has one set of quantiles, so all metrics need the same levels, "
            f"not {found[0]!r:.200} and {found[1]!r:.200}"
        )
    return found[0] if found else ()
