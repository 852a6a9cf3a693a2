"""A relation's rows as an accumulator sees them: their lanes, weights, keys and validity."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from runscore.core.blueprint import Blueprint
from runscore.core.schema import Value
from runscore.engines.dialects import CannotLower, Kind
from runscore.engines.functions import named, spell_out
from runscore.engines.relations import Column, Relation
from runscore.engines.sql import Writer
from runscore.expressions.language import Expression, quantiles

_NUMBERS = Kind.INTEGER, Kind.FLOAT, Kind.DECIMAL, Kind.BOOLEAN


class Lane(NamedTuple):
    """One model and output."""

    inputs: dict[bytes, Expression]
    counts: str
    """The condition that a row is valid and has weight."""

    def spell_out(self, term: Expression) -> Expression:
        return spell_out(term, self.inputs)


class Rows:
    """`roles` names the relation's columns for each argument of `update`."""

    def __init__(
        self,
        relation: Relation,
        blueprint: Blueprint,
        roles: Mapping[str, Sequence[Any]],
        writer: Writer,
        has_valid_time: str | None,
    ) -> None:
        self.relation, self.blueprint, self.writer = relation, blueprint, writer
        self._roles = roles
        self.numbers: dict[str, None] = {}
        """The inputs and the weight, as doubles."""
        self.weight = self._number(roles["w"][0]) if "w" in roles else None
        self.outputs = len(roles["y_true"])
        shared = [has_valid_time] if has_valid_time else []
        if self.weight:
            shared += [f"{self.weight} > 0", writer.is_finite(self.weight)]
        by_output = [self._lanes_of(output, shared) for output in range(self.outputs)]
        self.lanes = [lane for of_model in zip(*by_output, strict=True) for lane in of_model]
        verdicts = [lane.counts for lane in self.lanes[: self.outputs]]
        self.counts = writer.let(" OR ".join(verdicts)) if verdicts[1:] else verdicts[0]
        """The condition that a row counts in any lane."""
        self.has_weight = f"COALESCE({self.weight} <> 0, TRUE)" if self.weight else "TRUE"
        self.is_invalid = f"{self.has_weight} AND NOT COALESCE({' AND '.join(verdicts)}, FALSE)"

    def _lanes_of(self, output: int, shared: list[str]) -> list[Lane]:
        """A row that is invalid for one model is invalid for all."""
        schema, conditions, models = self.blueprint.schema, list(shared), []
        for model in range(len(schema.models) or 1):
            inputs: dict[bytes, Expression] = {}
            for value in schema.values_of(model):
                inputs |= self._inputs_of(value, output)
            conditions += [self.writer.is_finite(each.value) for each in inputs.values()]
            for condition in self.blueprint.plan.conditions:
                conditions.append(self.writer.truth(spell_out(condition.holds, inputs)))
            models.append(inputs)
        counts = self.writer.let(" AND ".join(dict.fromkeys(conditions)))
        return [Lane(inputs, counts) for inputs in models]

    def _inputs_of(self, value: Value, output: int) -> dict[bytes, Expression]:
        names = self._roles[value.name]
        if value.width is None:
            terms, own = [named(value.input)], [names[output % len(names)]]
        elif len(names) == self.outputs * value.width:
            terms, own = quantiles(self.blueprint.plan.levels), list(names[output * value.width :])
        else:
            raise CannotLower(f"{value.input} has a whole list of numbers in each row")
        return {t.identity: named(self._number(name)) for t, name in zip(terms, own, strict=False)}

    def _number(self, name: Any) -> str:
        column = self.relation.columns[name]
        if column.kind not in _NUMBERS:
            raise CannotLower(f"column {name!r} is not of a plain type of numbers")
        double = self.writer.as_double(column.sql, column.kind)
        self.numbers[double] = None
        return double

    def labels(self, role: str) -> list[Column]:
        """The columns of the keys or the blocks, in a form that groups only equal values."""
        exact = self.writer.dialect.exact_text
        return [
            column._replace(sql=exact.format(column.sql)) if column.kind is Kind.TEXT else column
            for column in (self.relation.columns[name] for name in self._roles.get(role, ()))
        ]

    def fetch(
        self, columns: Sequence[Column], source: str = "", limit: int = 0, **clauses: Any
    ) -> list[Any]:
        """From the relation, or from a source that has its columns."""
        sql = self.writer.select([c.sql for c in columns], source or self.relation.sql, **clauses)
        return self.relation.engine.fetch(sql + f" LIMIT {limit}" * bool(limit), columns)
