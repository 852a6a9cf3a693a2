"""Turns a plan and its formulas into the programs and offsets that the compiled loops run on."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from operator import mul
from typing import NamedTuple

from runscore.expressions import plan as kinds
from runscore.expressions.language import STATISTICS, Expression, expression, sqrt, where, y
from runscore.expressions.plan import Plan, Statistic

MOST_CENTRES = 64
LANE_HEADER = 3  # the count, and the weight's pair
DEFAULT_OFFSETS = [5, 3, 7, 9, 11]
"""The `fused_offsets` of the default suite, whose sums are of |e|, e and e² in that order."""
KINDS = kinds.Sum, kinds.Centre, kinds.Comoment, kinds.NullDeviance, kinds.Largest, kinds.Sketch
"""In the order in which a lane holds them."""


class Load(NamedTuple):
    access: str
    out: int
    at: int
    dropped_bits: int = 0
    quantile: int = 0


class Program:
    """Steps over registers, with each distinct computation done once.

    Constants have negative numbers until `place` moves them behind the other registers.
    """

    def __init__(self, given: Sequence[Expression], leaf: Callable[[Expression, int], None]):
        self.size = len(given)
        self.steps: list[tuple[str, int, list[int]]] = []
        self.constants: list[float] = []
        self.lasting = set(range(self.size))
        """The registers that are filled or read from outside."""
        self._leaf = leaf
        self._registers = {node.identity: register for register, node in enumerate(given)}

    def register(self, node: Expression) -> int:
        if node.identity not in self._registers:
            self._registers[node.identity] = self._compile(node)
        return self._registers[node.identity]

    def _compile(self, node: Expression) -> int:
        if node.op == "constant":
            self.constants.append(node.value)
            return -len(self.constants)
        if node.op == "power" and (product := _as_product(*node.arguments)) is not None:
            return self.register(product)
        is_leaf = node.op in STATISTICS or not node.arguments
        operands = [] if is_leaf else list(map(self.register, node.arguments))
        out, self.size = self.size, self.size + 1
        if is_leaf:
            self._leaf(node, out)
        else:
            self.steps.append((node.op, out, operands))
        return out

    def place(self, register: int) -> int:
        return register if register >= 0 else self.size - register - 1


class Lowering:
    """How a lane keeps a plan's statistics, fills them from a row, and reads `formulas`."""

    def __init__(self, plan: Plan, formulas: Sequence[Expression]) -> None:
        self.plan = plan
        self.by_kind = [[each for each in plan.statistics if type(each) is kind] for kind in KINDS]
        if len(self.by_kind[1]) > MOST_CENTRES:
            raise ValueError(f"variances and covariances can be of at most {MOST_CENTRES} terms")
        self.offsets: dict[Statistic, int] = {}
        self.lane_width = LANE_HEADER
        for statistic in (each for kind in self.by_kind for each in kind):
            self.offsets[statistic] = self.lane_width
            self.lane_width += statistic.width
        self.fields = [("weight", 1, 2, True, None)] + [
            (s.label, self.offsets[s], s.width, s.is_signless, getattr(s, "dropped_bits", None))
            for s in plan.statistics
        ]
        """What stored state needs to know of the weight and each statistic."""
        self._lower_terms()
        self.loads: list[Load] = []
        self.formulas = Program([], self._load)
        self.results = list(map(self.formulas.register, formulas))
        self.formulas.lasting.update(self.results, (load.out for load in self.loads))

    def _lower_terms(self) -> None:
        inputs = self.plan.columns
        self.terms = terms = Program([*inputs, *self.plan.functions], _refuse_statistic)
        self.columns = terms.size
        # Nearly every metric wants some of these, so the route for one row has them built in.
        error = y - inputs[1]
        self._common = [terms.register(term) for term in (error, abs(error), error**2)]
        self.conditions = [terms.register(each.holds) for each in self.plan.conditions]
        # The loops themselves see to it that the first two inputs are finite.
        needed = [each.holds for each in self.plan.conditions]
        if inputs[2:]:
            zero = expression(0)
            for column in inputs[2:]:  # 0·x is 0 only for a finite x
                terms.register(zero := zero * column)
            needed.append(zero == 0)
        self.domain = terms.register(_all(needed)) if needed else None
        self.domain_steps, self.common_steps = len(terms.steps), len(self._common)
        centres = [each.term.identity for each in self.by_kind[1]]
        self.statistics = [self._describe(each, centres) for each in self.offsets]
        used = {*self.conditions, *(terms.register(each.term) for each in self.offsets)}
        terms.lasting |= used if self.domain is None else used | {self.domain}
        for i, (_, out, operands) in reversed(list(enumerate(terms.steps))):
            if out in self._common and out not in used:
                del terms.steps[i]
                self.common_steps, self.domain_steps = self.common_steps - 1, self.domain_steps - 1
            else:
                used.update(operands)

    def _describe(self, statistic: Statistic, centres: list[bytes]) -> list[int]:
        """The fields of C's `Statistic`."""
        pair, setting = [0, 0], 0
        match statistic:
            case kinds.Comoment(term=a, other=b):
                pair = sorted([centres.index(a.identity), centres.index(b.identity)])
            case kinds.NullDeviance(power=power):
                setting = -self.terms.register(power) - 1
            case kinds.Sketch(dropped_bits=setting):
                pass
        return [self.offsets[statistic], self.terms.register(statistic.term), *pair, setting]

    def _load(self, node: Expression, out: int) -> None:
        if node.op not in STATISTICS:
            raise TypeError(f"{node} is a value for each row: sum it up, as in mean({node})")
        at = self.offsets[self.plan.statistic_of(node)] if node.arguments else node.op == "weight"
        if node.op == "quantile":
            level = self.formulas.register(node.arguments[1])
            self.loads.append(Load("QUANTILE", out, at, node.value, level))
        else:
            access = "IF_ANY_ROW" if node.op == "largest" else "PER_WEIGHT"
            self.loads.append(Load(access if node.arguments else "AS_KEPT", out, at))

    def fused_offsets(self) -> list[int] | None:
        """Where the default suite's loop leaves its sums, if it covers all that is kept."""
        wanted = [(kinds.Sum, term) for term in self._common] + [(kind, 0) for kind in KINDS[1:3]]
        kept = {
            (type(each), self.terms.register(each.term)): at for each, at in self.offsets.items()
        }
        if self.domain is not None or not kept.keys() <= set(wanted):
            return None
        # A sum that no metric wants goes to the spare pair behind the lane.
        return [kept.get(each, self.lane_width) for each in wanted]


def _as_product(x: Expression, exponent: Expression) -> Expression | None:
    """A small power in whole or half steps, which is many times faster than `pow`."""
    if exponent.op != "constant" or 2 * exponent.value not in range(1, 17):
        return None
    if exponent.value % 1:
        x = where(x == -math.inf, math.inf, x + 0)  # to `pow`, −inf and −0 have no sign here
        return reduce(mul, [x] * int(exponent.value), sqrt(x))
    return reduce(mul, [x] * int(exponent.value))


def _refuse_statistic(node: Expression, out: int) -> None:
    raise TypeError(f"{node} is a statistic, and cannot be part of a term for each row")


def _all(conditions: Sequence[Expression]) -> Expression:
    return _all(conditions[::2]) & _all(conditions[1::2]) if conditions[1:] else conditions[0]
