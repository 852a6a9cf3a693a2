"""Writes terms as SQL that computes what the compiled loops would, on any engine.

Engines fail, or give null, where IEEE 754 gives inf or NaN, and most take NaN for the largest
number. Each operation is guarded against both. No text of a user's ever enters this SQL.
"""

from __future__ import annotations

import math
import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence

from runscore.engines.dialects import Dialect, Kind
from runscore.expressions.language import Expression

_NAME = re.compile(r"\bv\d+\b")
_CHEAP = 12  # so many pieces are sooner computed again than passed on by a subquery
_PLAIN = {
    "add": "{a} + {b}",
    "subtract": "{a} - {b}",
    "multiply": "{a} * {b}",
    "negative": "-{a}",
    "absolute": "ABS({a})",
}
# Dividing by zero gives an infinity, and only the text of a zero tells its sign everywhere.
_OVER_ZERO = "CASE WHEN CAST({zero} AS {string}) LIKE '-%' THEN -{inf} ELSE {inf} END"
_GUARDED = {
    "divide": "CASE WHEN {b} = 0 THEN {a} * " + _OVER_ZERO.replace("zero", "b") + " "
    "ELSE {a} / {b} END",
    "sqrt": "CASE WHEN {a} < 0 THEN {nan} ELSE SQRT({a}) END",
    "log": "CASE WHEN {a} < 0 THEN {nan} WHEN {a} = 0 THEN -{inf} ELSE LN({a}) END",
    "exp": "CASE WHEN {a} < -745 THEN 0 WHEN {a} > 709.78 THEN {a} * {inf} ELSE EXP({a}) END",
    "power": "CASE WHEN {a} < 0 AND {b} <> ROUND({b}) THEN "
    "CASE WHEN {a} > -{inf} THEN {nan} WHEN {b} > 0 THEN {inf} ELSE 0 END "
    "WHEN {a} = 0 AND {b} < 0 THEN " + _OVER_ZERO.replace("{zero}", "POWER({a}, -{b})") + " "
    "ELSE POWER({a}, {b}) END",
}
_COMPARISONS = {"less": "<", "less_equal": "<=", "equal": "="}


class Writer:
    """Gives names to pieces of SQL, and then writes queries that compute each piece once."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self._names: dict[str, str] = {}
        self._terms: dict[bytes, str] = {}
        self._costly: set[str] = set()

    def let(self, sql: str, is_costly: bool = False) -> str:
        """A name for a piece of SQL. A costly one is computed once a row, however often used."""
        name = self._names.setdefault(sql, f"v{len(self._names)}")
        if is_costly or " ELSE " in sql:
            self._costly.add(name)
        return name

    def number(self, value: float) -> str:
        return f"CAST('{float(value)!r}' AS {self.dialect.double})"

    def as_double(self, column: str, kind: Kind) -> str:
        if kind is Kind.BOOLEAN:
            column = f"CASE WHEN {column} THEN 1 WHEN NOT {column} THEN 0 END"
        if kind is Kind.DECIMAL:
            column = f"CAST({column} AS {self.dialect.decimal or self.dialect.string})"
        return self.let(f"CAST({column} AS {self.dialect.double})", kind is Kind.DECIMAL)

    def is_finite(self, sql: str) -> str:
        return f"ABS({sql}) <= {self.number(sys.float_info.max)}"

    def term(self, node: Expression) -> str:
        if node.op == "input":
            return str(node.value)
        if node.op == "constant":
            return self.number(node.value)
        if node.identity not in self._terms:
            self._terms[node.identity] = self.let(self._write(node))
        return self._terms[node.identity]

    def truth(self, node: Expression) -> str:
        """The condition that a term is not 0."""
        if node.op == "multiply" and _is_truth(node):
            return self.let(" AND ".join(map(self.truth, node.arguments)))
        if node.op not in _COMPARISONS:
            return f"{self.term(node)} <> 0"
        a, b = map(self.term, node.arguments)
        guard = "" if _is_never_nan(node.arguments[1]) else f" AND {b} <= {self.number(math.inf)}"
        return f"{a} {_COMPARISONS[node.op]} {b}{guard}"

    def _write(self, node: Expression) -> str:
        if node.op in _COMPARISONS:
            return f"CASE WHEN {self.truth(node)} THEN {self.number(1)} ELSE {self.number(0)} END"
        first, *others = node.arguments
        if node.op == "where":
            chosen, otherwise = map(self.term, others)
            return f"CASE WHEN {self.truth(first)} THEN {chosen} ELSE {otherwise} END"
        a, b = self.term(first), self.term(node.arguments[-1])
        inf, nan = self.number(math.inf), self.number(math.nan)
        if node.op in ("minimum", "maximum"):  # NaN if either is
            wins = self.truth(first < others[0] if node.op == "minimum" else others[0] < first)
            is_nan = "" if _is_never_nan(first) else f" OR NOT {a} <= {inf}"
            return f"CASE WHEN {wins}{is_nan} THEN {a} ELSE {b} END"
        if node.op == "divide" and others[0].op == "constant" and others[0].value:
            return f"{a} / {b}"
        template = _PLAIN.get(node.op) or _GUARDED[node.op]
        return template.format(a=a, b=b, inf=inf, nan=nan, string=self.dialect.string)

    def select(
        self,
        outputs: Sequence[str],
        source: str,
        *,
        where: str = "",
        groups: int = 0,
        given: Mapping[str, str] | None = None,
    ) -> str:
        """A query with the columns o0, o1 and so on, grouped by the first few.

        `given` replaces the SQL behind some names.
        """
        texts = {name: sql for sql, name in self._names.items()} | dict(given or {})
        uses = Counter(_NAME.findall(" ".join([*outputs, where])))
        for name in reversed(texts):  # a piece only uses earlier ones
            uses.update(_NAME.findall(texts[name]) if uses[name] else ())
        layers: list[list[str]] = []
        depths: dict[str, int] = {}
        costs: Counter[str] = Counter()

        def fill(sql: str) -> str:
            return _NAME.sub(lambda found: texts[found[0]], sql)

        for name in filter(uses.get, texts):
            sql, cost = fill(texts[name]), _CHEAP + 1 if name in self._costly else 1
            cost += sum(costs[used] for used in _NAME.findall(texts[name]))
            if uses[name] == 1 or cost <= _CHEAP:
                texts[name], costs[name] = f"({sql})", cost
                continue
            depth = max((depths[used] + 1 for used in _NAME.findall(sql)), default=0)
            layers += [[]] * (depth == len(layers))
            layers[depth].append(f"{sql} AS {name}")
            texts[name], depths[name] = name, depth
        for layer in layers:
            source = f"SELECT *, {', '.join(layer)} FROM ({source}) AS s{self.dialect.fence}"
        columns = ", ".join(f"{fill(sql)} AS o{i}" for i, sql in enumerate(outputs))
        query = f"SELECT {columns} FROM ({source}) AS s"
        query += f" WHERE {fill(where)}" if where else ""
        return query + (f" GROUP BY {', '.join(map(str, range(1, groups + 1)))}" if groups else "")


def _is_truth(node: Expression) -> bool:
    """Whether it can only be 0 or 1."""
    is_product = node.op == "multiply" and node.depth < 8
    return node.op in _COMPARISONS or (is_product and all(map(_is_truth, node.arguments)))


def _is_never_nan(node: Expression) -> bool:
    """In a valid row, where inputs are finite."""
    if node.op in ("absolute", "negative"):
        return _is_never_nan(node.arguments[0])
    parts = node.arguments if node.op in _PLAIN else [node]
    return all(
        part.op == "input" or (part.op == "constant" and math.isfinite(part.value))
        for part in parts
    )
