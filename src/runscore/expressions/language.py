"""The language in which metrics are written.

A *term* is a value for each row, built from `y`, `p` and `e`. A *statistic*, such as `mean`,
sums a term up over the rows. A *formula* combines statistics into a result:

    1 - mean(e**2) / variance(y)

Nothing is computed here. The expression is compiled once, and statistics that several metrics
share are kept once. Comparisons give 1 or 0, and dividing by zero gives inf or NaN.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from keyword import iskeyword
from numbers import Real
from typing import Any, NoReturn, TypeAlias
from zlib import crc32

_SYMBOLS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "power": "**",
    "less": "<",
    "less_equal": "<=",
    "equal": "==",
}
STATISTICS = frozenset(
    {"mean", "covariance", "null_deviance", "largest", "quantile", "count", "rows", "weight"}
)
FINEST_ACCURACY = 1e-6
MOST_LEVELS = 200
_LONGEST_TEXT = 500
# The residual, and the arguments that `update`, `trace` and `score` have already.
_TAKEN = re.compile(
    "e|w|t|key|block|sample_weight|every|source|metric|history|series|season|labels|on|"
    "cutoff|state|checkpoint|max_wait|y_(true|pred).*"
)
REDUCTIONS = {"crps": "samples", "quantile_score": "quantiles"}
"""The terms that are worked out from a whole vector, and the input that each reads."""
_VECTORS = REDUCTIONS | {"component": "quantiles"}


@dataclass(frozen=True, eq=False)
class Expression:
    """A term or a formula. Combine them with numbers, operators and this module's functions."""

    op: str
    arguments: tuple[Expression, ...] = ()
    value: Any = None
    label: str | None = None
    depth: int = 0

    __array_priority__ = 1000  # makes NumPy's scalars defer to the operators below

    def named(self, label: str) -> Expression:
        """The same expression, shown as `label` in stored state and messages."""
        return replace(self, label=label)

    def walk(self) -> Iterator[Expression]:
        """Each distinct part, this one included, down to the terms that are read from inputs."""
        seen, waiting = set(), [self]
        while waiting:
            part = waiting.pop()
            if id(part) not in seen:
                seen.add(id(part))
                waiting += () if part.input else part.arguments
                yield part

    @property
    def input(self) -> str | None:
        """The argument of `update` that this term is read from, if it is not computed."""
        return self.value if self.op == "input" else _VECTORS.get(self.op)

    @cached_property
    def identity(self) -> bytes:
        """Equal for expressions that compute the same thing, whatever their labels."""
        value = id(self.value) if self.op == "term" else self.value
        parts = self.op, value, *(part.identity for part in self.arguments)
        return blake2b(repr(parts).encode(), digest_size=16).digest()

    def __repr__(self) -> str:
        return self._text if self.label is None else self.label

    @cached_property
    def _text(self) -> str:
        if self.op == "constant":
            return repr(self.value).removesuffix(".0")
        if self.op in _SYMBOLS:
            text = f" {_SYMBOLS[self.op]} ".join(
                f"({part})" if part.op in _SYMBOLS and part.label is None else repr(part)
                for part in self.arguments
            )
        else:
            text = f"{self.op}({', '.join(map(repr, self.arguments))})"
        # A part that is used twice is written twice, so the text could grow exponentially.
        return text if len(text) <= _LONGEST_TEXT else f"{self.op}#{crc32(text.encode()):08x}"

    def __bool__(self) -> NoReturn:
        raise TypeError("an expression has no truth value: use where(), & and |")

    def __iter__(self) -> NoReturn:
        raise TypeError("an expression is no list: for a sum over the rows, use mean(x) * count")

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("an expression is no array: put NumPy code in term(lambda y, p: ...)")

    def __add__(self, other: Operand) -> Expression:
        return _call("add", self, other)

    def __radd__(self, other: Operand) -> Expression:
        return _call("add", other, self)

    def __sub__(self, other: Operand) -> Expression:
        return _call("subtract", self, other)

    def __rsub__(self, other: Operand) -> Expression:
        return _call("subtract", other, self)

    def __mul__(self, other: Operand) -> Expression:
        return _call("multiply", self, other)

    def __rmul__(self, other: Operand) -> Expression:
        return _call("multiply", other, self)

    def __truediv__(self, other: Operand) -> Expression:
        return _call("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Expression:
        return _call("divide", other, self)

    def __pow__(self, other: Operand) -> Expression:
        if isinstance(other, Real) and other == 2:
            return self * self
        return _call("power", self, other)

    def __rpow__(self, other: Operand) -> Expression:
        return _call("power", other, self)

    def __neg__(self) -> Expression:
        return _call("negative", self)

    def __abs__(self) -> Expression:
        return _call("absolute", self)

    def __lt__(self, other: Operand) -> Expression:
        return _call("less", self, other)

    def __le__(self, other: Operand) -> Expression:
        return _call("less_equal", self, other)

    def __gt__(self, other: Operand) -> Expression:
        return _call("less", other, self)

    def __ge__(self, other: Operand) -> Expression:
        return _call("less_equal", other, self)

    def __eq__(self, other: Operand) -> Expression:  # type: ignore[override]
        return _call("equal", self, other)

    def __ne__(self, other: Operand) -> Expression:  # type: ignore[override]
        return ~(self == other)

    def __invert__(self) -> Expression:
        return self == 0

    def __and__(self, other: Operand) -> Expression:
        return self * other

    def __or__(self, other: Operand) -> Expression:
        return maximum(self, other)


Operand: TypeAlias = Expression | float


def expression(operand: Operand) -> Expression:
    if isinstance(operand, Expression):
        return operand
    if isinstance(operand, Real):
        return Expression("constant", value=float(operand))
    raise TypeError(f"expected a number or an expression, not {operand!r}")


def _call(op: str, *operands: Operand, value: object = None) -> Expression:
    arguments = tuple(map(expression, operands))
    return Expression(op, arguments, value, depth=1 + max(part.depth for part in arguments))


y = Expression("input", value="y_true", label="y_true")
p = Expression("input", value="y_pred", label="y_pred")
e = (y - p).named("e")
count = Expression("count", label="count")
"""The number of rows, whatever their weights."""
rows = Expression("rows", label="count")
"""`count`, for telling one row from several, which stays right under decay."""
weight = Expression("weight", label="weight")
"""Σw, for the library's own use: decay leaves it on an arbitrary scale."""


def column(name: str) -> Expression:
    """A further input of each row, which `update` then takes by this name."""
    if not isinstance(name, str) or not name.isidentifier() or iskeyword(name):
        raise ValueError(f"an input's name must be a Python identifier, not {name!r:.80}")
    if _TAKEN.fullmatch(name):
        raise ValueError(f"{name!r} cannot name an input, since it has another meaning")
    if name in _VECTORS.values():
        raise ValueError(f"{name} has several numbers a row: use quantiles() or ensemble_crps()")
    return Expression("input", value=name, label=name)


def quantiles(levels: Sequence[float]) -> list[Expression]:
    """A term for each level: that column of the input `quantiles`."""
    is_valid = all(isinstance(level, Real) and 0 < level < 1 for level in levels)
    if not (is_valid and 1 <= len(set(levels)) == len(levels) <= MOST_LEVELS):
        raise ValueError(
            f"levels must be 1 to {MOST_LEVELS} different numbers between 0 and 1, "
            f"not {levels!r:.200}"
        )
    levels = tuple(map(float, levels))
    return [
        Expression("component", value=(levels, place), label=f"quantiles({level})")
        for place, level in enumerate(levels)
    ]


def pinball(error: Expression, level: Operand) -> Expression:
    return maximum(level * error, (level - 1) * error)


def quantile_score(levels: Sequence[float]) -> Expression:
    """A term: twice the mean pinball loss of the row's `quantiles`.

    It stands for its one argument, which spells it out. Our loops have a faster way to it.
    """
    forecasts = quantiles(levels)
    losses = [pinball(y - each, level) for each, level in zip(forecasts, levels, strict=True)]
    spelled = total(losses) / (len(losses) / 2)
    return _call("quantile_score", spelled, value=tuple(map(float, levels))).named("quantile_score")


def ensemble_crps(fair: bool = False) -> Expression:
    """A term: the CRPS of the row's `samples`."""
    return Expression("crps", value=bool(fair), label="fair_crps" if fair else "crps")


def total(parts: Sequence[Expression]) -> Expression:
    """The sum of one or more, by halves, so that it nests shallowly however many they are."""
    half = len(list(parts)) // 2
    return total(parts[:half]) + total(parts[half:]) if half else parts[0]


def term(function: Callable[[Any, Any], Any]) -> Expression:
    """A term computed by any vectorised `function(y_true, y_pred)` of two float64 arrays.

    Each row's value must depend on that row alone. A row for which it is NaN is invalid.
    """
    if not callable(function):
        raise TypeError(f"term takes a function of y_true and y_pred, not {function!r:.80}")
    name = getattr(function, "__name__", "<lambda>")
    return Expression("term", value=function, label="term" if name == "<lambda>" else name)


def where(condition: Operand, chosen: Operand, otherwise: Operand) -> Expression:
    """`chosen` where the condition is not 0. Both are computed, so the other may be inf or NaN."""
    return _call("where", condition, chosen, otherwise)


def minimum(a: Operand, b: Operand) -> Expression:
    """The lesser of two; NaN if either is."""
    return _call("minimum", a, b)


def maximum(a: Operand, b: Operand) -> Expression:
    """The greater of two; NaN if either is."""
    return _call("maximum", a, b)


def sqrt(x: Operand) -> Expression:
    """√x."""
    return _call("sqrt", x)


def log(x: Operand) -> Expression:
    """ln x."""
    return _call("log", x)


def log1p(x: Operand) -> Expression:
    """ln(1 + x), without the rounding of 1 + x."""
    return _call("log1p", x)


def exp(x: Operand) -> Expression:
    """eˣ."""
    return _call("exp", x)


def expm1(x: Operand) -> Expression:
    """eˣ − 1, without the rounding of eˣ."""
    return _call("expm1", x)


def erf(x: Operand) -> Expression:
    """The error function."""
    return _call("erf", x)


def deviance(target: Operand, prediction: Operand, power: float) -> Expression:
    """The Tweedie unit deviance, for arguments in its domain and a power that is not 0."""
    return _call("deviance", target, prediction, power)


def mean(x: Operand) -> Expression:
    """Σw·x / Σw."""
    return _call("mean", x)


def covariance(a: Operand, b: Operand) -> Expression:
    """Σw·(a − ā)(b − b̄) / Σw."""
    return _call("covariance", a, b)


def variance(x: Operand) -> Expression:
    """Σw·(x − x̄)² / Σw: exactly 0 for a constant."""
    return covariance(x, x)


def null_deviance(x: Operand, power: float) -> Expression:
    """The mean `deviance` of x from x̄: exactly 0 for a constant."""
    return _call("null_deviance", x, power)


def largest(x: Operand) -> Expression:
    """The largest x of any row, whatever the weights."""
    return _call("largest", x)


def smallest(x: Operand) -> Expression:
    """The smallest x of any row, whatever the weights."""
    return -largest(-expression(x))


def quantile(x: Operand, q: float, accuracy: float = 0.005) -> Expression:
    """The weighted q-quantile, within a relative error of `accuracy`."""
    if not 0 <= q <= 1:
        raise ValueError(f"q must be from 0 to 1, not {q!r}")
    if not FINEST_ACCURACY <= accuracy < 1:
        raise ValueError(f"accuracy must be from {FINEST_ACCURACY} to below 1, not {accuracy!r}")
    kept_bits = max(0, math.ceil(-math.log2(accuracy)) - 1)
    return _call("quantile", x, q, value=52 - kept_bits)
