"""Turns formulas into the programs and the list of statistics that the compiled loops run."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from runscore.statistics.definitions import code
from runscore.statistics.expressions import STATISTICS, Expression, e, y

MOST_CENTRES = 64
LANE_HEADER = 3  # the count, and the weight's pair
_WIDTHS = {"sum": 2, "centre": 2, "comoment": 2, "null_deviance": 4, "largest": 1, "sketch": 1}


class Rule(NamedTuple):
    """A condition that a valid row meets, and the metric that asks for it."""

    metric: str
    condition: Expression


@dataclass
class Statistic:
    label: str
    kind: str
    at: int
    term: int = 0
    first: int = 0
    second: int = 0
    signless: bool = False  # known never to be negative

    @property
    def width(self) -> int:
        return _WIDTHS[self.kind]


_HEADER = {"count": Statistic("count", "tally", 0), "weight": Statistic("weight", "tally", 1)}


class Program:
    """Steps over registers, with each distinct computation done once.

    Constants have negative numbers until `encode` moves them behind the other registers.
    """

    def __init__(self, inputs: int, leaf: Callable[[Expression, int], int]) -> None:
        self.size = inputs
        self.steps: list[tuple[str, int, list[int]]] = []
        self.constants: list[float] = []
        self._leaf = leaf
        self._known: dict[object, int] = {}
        self._visited: dict[tuple[int, int], tuple[int, Expression]] = {}

    def allocate(self, identity: object) -> tuple[int, bool]:
        """The register of a computation, and whether it is new."""
        new = identity not in self._known
        if new:
            self._known[identity] = self.size
            self.size += 1
        return self._known[identity], new

    def register(self, node: Expression, lane: int = 0) -> int:
        if (id(node), lane) not in self._visited:
            # The node is kept so that no other can take its id.
            self._visited[id(node), lane] = self._compile(node, lane), node
        return self._visited[id(node), lane][0]

    def _compile(self, node: Expression, lane: int) -> int:
        if node.op == "constant":
            if node.value.hex() not in self._known:
                self.constants.append(node.value)
                self._known[node.value.hex()] = -len(self.constants)
            return self._known[node.value.hex()]
        if node.op == "lane":
            return self.register(node.arguments[0], lane + node.value)
        if node.op in STATISTICS or not node.arguments:
            return self._leaf(node, lane)
        operands = [self.register(argument, lane) for argument in node.arguments]
        out, new = self.allocate((node.op, *operands))
        if new:
            self.steps.append((node.op, out, operands))
        return out

    def place(self, register: int) -> int:
        return register if register >= 0 else self.size - register - 1

    def encode(self) -> tuple[list[list[int]], list[float]]:
        """The steps as rows of C's `Step`, and the registers' first values."""
        steps = [
            [code("Op", op), out, *map(self.place, [*operands, 0, 0][:3])]
            for op, out, operands in self.steps
        ]
        return steps, [math.nan] * self.size + self.constants


class Compilation:
    """What some formulas need of each row, and how they read the statistics kept."""

    def __init__(
        self, formulas: Sequence[Expression], rules: Iterable[Rule], outputs: Sequence[Expression]
    ) -> None:
        """`formulas` settle what each lane keeps; `outputs` are read, and may span lanes."""
        self.rules = list(rules)
        roots = [*formulas, *(rule.condition for rule in self.rules)]
        own = {id(n.value): n for root in roots for n in root.walk() if n.op == "term"}
        self.functions: list[Any] = [node.value for node in own.values()]
        self.rules += [
            Rule("the metric", (n == n).named(f"its {n} not to be NaN")) for n in own.values()
        ]
        self.inputs = 2 + len(self.functions)
        self.lane_width = LANE_HEADER
        self.statistics: dict[tuple[object, ...], Statistic] = {}
        self.centres = 0

        self.terms = Program(self.inputs, self._input)
        # Nearly every metric wants some of these, so the path for one row has them built in.
        self.common = [self.terms.register(term) for term in (e, abs(e), e**2)]
        self.rule_registers = [self.terms.register(rule.condition) for rule in self.rules]
        conditions = [rule.condition for rule in self.rules]
        self.domain = self.terms.register(_all(conditions)) if conditions else None
        self.domain_steps = len(self.terms.steps)

        self.loads: list[tuple[str, int, int, int, int, int]] = []
        self.formulas = Program(0, self._load)
        for formula in formulas:
            for node in formula.walk():
                if node.op in STATISTICS and node.arguments:
                    self._statistic_of(node)
        self.outputs = [self.formulas.register(output) for output in outputs]
        self._drop_unused_common_steps()

    def _drop_unused_common_steps(self) -> None:
        used = {*self.rule_registers, *(kept.term for kept in self.statistics.values())}
        steps, self.common_steps = self.terms.steps, len(self.common)
        for i in reversed(range(len(steps))):
            _, out, operands = steps[i]
            if out in self.common and out not in used:
                del steps[i]
                self.common_steps -= 1
                self.domain_steps -= 1
            else:
                used.update(operands)

    def _input(self, node: Expression, lane: int) -> int:
        if node.op in STATISTICS:
            raise TypeError(f"{node} is a statistic, and cannot be part of a term for each row")
        return node.value if node.op == "input" else 2 + self.functions.index(node.value)

    def _keep(
        self, label: str, kind: str, term: int = 0, first: int = 0, second: int = 0
    ) -> Statistic:
        identity = (kind, term) if kind == "centre" else (kind, term, first, second)
        if identity not in self.statistics:
            taken = {statistic.label for statistic in self.statistics.values()}
            while label in taken:
                label += "'"
            self.statistics[identity] = Statistic(label, kind, self.lane_width, term, first, second)
            self.lane_width += _WIDTHS[kind]
            self.centres += kind == "centre"
        if self.centres > MOST_CENTRES:
            raise ValueError(f"variances and covariances can be of at most {MOST_CENTRES} terms")
        return self.statistics[identity]

    def _statistic_of(self, node: Expression) -> Statistic:
        x = node.arguments[0]
        if node.op == "covariance":
            first, second = sorted(
                self._keep(
                    f"centre({part})", "centre", self.terms.register(part), self.centres
                ).first
                for part in node.arguments
            )
            kept = self._keep(f"comoment({x}, {node.arguments[1]})", "comoment", 0, first, second)
            kept.signless = first == second
            return kept
        term = self.terms.register(x)
        if node.op == "null_deviance":
            kept = self._keep(repr(node), node.op, term, 0, self.terms.register(node.arguments[1]))
            kept.signless = True
            return kept
        if node.op == "quantile":
            kept = self._keep(f"sketch({x}, {52 - node.value})", "sketch", term, node.value)
        else:
            kind = "sum" if node.op == "mean" else "largest"
            kept = self._keep(f"{kind}({x})", kind, term)
        kept.signless = x.op == "absolute" or (
            x.op == "multiply" and x.arguments[0] is x.arguments[1]
        )
        return kept

    def _load(self, node: Expression, lane: int) -> int:
        if node.op not in STATISTICS:
            raise TypeError(f"{node} is a value for each row: sum it up, as in mean({node})")
        kept = self._statistic_of(node) if node.arguments else _HEADER[node.op]
        q = self.formulas.register(node.arguments[1]) if node.op == "quantile" else 0
        out, new = self.formulas.allocate((kept.at, lane, q))
        if new:
            self.loads.append((kept.kind, out, lane, kept.at, kept.first, q))
        return out

    def fused_offsets(self) -> list[int] | None:
        """Where the default suite's loop leaves its sums, if it covers all that is kept."""
        wanted: list[tuple[object, ...]] = [
            *(("sum", register, 0, 0) for register in self.common),
            ("centre", y.value),
            ("comoment", 0, 0, 0),
        ]
        if self.rules or not self.statistics.keys() <= set(wanted):
            return None
        # A sum that no metric wants goes to the spare pair behind the lane.
        return [self.statistics[w].at if w in self.statistics else self.lane_width for w in wanted]


def _all(conditions: Sequence[Expression]) -> Expression:
    return _all(conditions[::2]) & _all(conditions[1::2]) if conditions[1:] else conditions[0]
