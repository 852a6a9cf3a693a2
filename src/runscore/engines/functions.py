"""Terms in the few operations that every engine has, in forms that lose no digits."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from runscore.engines.dialects import CannotLower
from runscore.expressions.language import Expression, exp, expression, log, maximum, where

_LACKING = {
    "term": "the term {} is NumPy code",
    "crps": "{} needs a whole ensemble",
    "erf": "SQL has no erf",
}
_SERIES_REACH, _SERIES_POWERS = 0.05, range(2, 10)


def named(sql: str) -> Expression:
    """A term that the engine has under this name."""
    return Expression("input", value=sql)


def spell_out(node: Expression, known: dict[bytes, Expression]) -> Expression:
    """The term for an engine. `known` has its inputs by their identities, and gains its parts."""
    if node.op in _LACKING:
        raise CannotLower(_LACKING[node.op].format(node))
    if node.identity not in known:
        parts = [spell_out(part, known) for part in node.arguments]
        if node.op == "quantile_score":
            known[node.identity] = parts[0]
        elif node.op == "deviance":
            known[node.identity] = deviance(parts[0], parts[1], parts[0] - parts[1], parts[2].value)
        elif node.op in ("log1p", "expm1"):
            known[node.identity] = (_log1p if node.op == "log1p" else _expm1)(parts[0])
        else:
            known[node.identity] = replace(node, arguments=tuple(parts))
    return known[node.identity]


def _log1p(x: Expression) -> Expression:
    """Kahan's way: the quotient makes up for the rounding of 1 + x."""
    u = 1 + x
    return where(u == 1, x, where(x < 2.0**53, log(u) * (x / (u - 1)), log(u)))


def _expm1(x: Expression) -> Expression:
    u = exp(x)
    return where(u == 1, x, where(abs(x) < 1, (u - 1) * (x / log(u)), u - 1))


def deviance(y: Expression, p: Expression, gap: Expression, power: float) -> Expression:
    """Tweedie's unit deviance, given gap = y − p, which may be known better than they are.

    With a = 2 − power and L = ln(y/p), it is 2pᵃ·Σ (1 + a + … + aᵏ⁻²)·Lᵏ/k! from k = 2. That
    series serves where the closed forms cancel. `kernels/deviance.py` has the edge cases.
    """
    a, t, r = 2 - power, y / p, gap / p
    ln = where(abs(r) < 0.5, _log1p(r), log(t))
    factors = (sum(a**i for i in range(k - 1)) / math.factorial(k) for k in _SERIES_POWERS)
    series = _polynomial(list(map(expression, factors)), ln)
    c = a - 1 if a >= 0.5 else a
    grown = _expm1(c * ln) / c if c else ln
    closed = (t * grown - r) / a if a >= 0.5 else (grown - r) / (a - 1)
    shape = where(abs(ln) < _SERIES_REACH / max(1, abs(a)), ln * ln * series, closed)
    half = where(y == 0, 1 / a if a > 0 else math.inf, shape) * (p if a == 1 else p**a if a else 1)
    if abs(a) > 1:
        far = maximum(y, 0) ** a / (a * (a - 1))
        far += where(p > 0, p ** (a - 1) * (p / a - y / (a - 1)), 0)
        half = where((p < 16 * y) & (y < 16 * p), half, far)
    return where(gap, 2 * half, 0)


def _polynomial(factors: list[Expression], x: Expression) -> Expression:
    """By Estrin's scheme, for 2ⁿ factors. Horner's nests too deeply for engines to plan it."""
    pairs = [low + high * x for low, high in zip(factors[::2], factors[1::2], strict=True)]
    return _polynomial(pairs, x * x) if pairs[1:] else pairs[0]


def evaluate(node: Expression, known: dict[bytes, Any], columns: Mapping[str, Any]) -> Any:
    """A term that is spelled out, for a few rows here. Its operations have NumPy's names."""
    if node.identity not in known:
        parts = [evaluate(part, known, columns) for part in node.arguments]
        if parts:
            with np.errstate(all="ignore"):
                known[node.identity] = getattr(np, node.op)(*parts).astype(float)
        else:
            known[node.identity] = columns[node.value] if node.op == "input" else node.value
    return known[node.identity]
