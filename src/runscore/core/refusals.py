"""Says why a row is invalid, once the compiled loops have found that it is."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from runscore.core.blueprint import Blueprint
from runscore.expressions.language import REDUCTIONS
from runscore.inputs.clock import INVALID
from runscore.inputs.times import EXPECTED, as_times

BAD_VALUE = "values must be finite numbers"
BAD_WEIGHT = "a weight must be finite and not negative"
TOO_FAR_AHEAD = (
    "a time may lie at most {} ahead of this machine's clock, or it would hide all the rows that "
    "follow (for a simulation, set max_ahead or --max-ahead)"
)


class InvalidRow(ValueError):
    """A call was refused for a row of it. The attributes say what the message says."""

    __module__ = "runscore"

    def __init__(
        self,
        row: int,
        output: int | None,
        shown: Mapping[str, str],
        reason: str,
        component: int | None = None,
    ) -> None:
        super().__init__(row, output, shown, reason, component)
        self.component = component
        """The place of the bad number in a vector."""
        self.row, self.output, self.arguments, self.reason = row, output or 0, tuple(shown), reason

    def __str__(self) -> str:
        row, output, shown, reason, component = self.args
        index = "" if component is None else f"[{component}]"
        found = " and ".join(f"{name}{index} is {value}" for name, value in shown.items())
        place = f"row {row}" if output is None else f"row {row}, output {output}"
        return f"{found} in {place}: {reason}. on_invalid='skip' would count and skip such rows"

    def shifted(self, rows: int) -> InvalidRow:
        """The same refusal, for a batch that has so many rows in front."""
        return InvalidRow(self.row + rows, *self.args[1:])


def refusal(blueprint: Blueprint, batch: Any, t: Any) -> InvalidRow:
    """For a batch's first invalid row. `t` is its times as the user gave them."""
    schema = blueprint.schema
    row, output = divmod(batch.first_invalid, batch.kernel.outputs)
    # The batch holds the values, then what was computed for each model, and then the weights.
    cell = [_item(array, row, output) for array in batch.held]
    values = dict(zip((value.name for value in schema.values), cell, strict=False))

    def refuse(shown: Mapping[str, object], reason: str, at: int | None = None) -> InvalidRow:
        texts = {name: show(value) for name, value in shown.items()}
        return InvalidRow(row, output if schema.per_output else None, texts, reason, at)

    plan, models = blueprint.plan, len(schema.models) or 1
    computed = [column for column in plan.columns if column.op in REDUCTIONS] + plan.functions
    terms, weights = np.split(cell[len(values) :], [len(computed) * models])
    if len(weights) and not 0 <= weights[0] < math.inf:
        return refuse({"w": cell[-1]}, BAD_WEIGHT)
    for name, value in values.items():
        for at in np.flatnonzero(~np.isfinite(value))[:1].tolist():
            return refuse({name: value.flat[at]}, BAD_VALUE, at if value.ndim else None)
    if t is not None and not batch.has_valid_time(row):
        given = t if isinstance(t, list | tuple) else np.ma.asarray(t).ravel()
        is_time = _item(as_times(t), row, 0) != INVALID
        reason = TOO_FAR_AHEAD.format(schema.max_ahead) if is_time else EXPECTED
        return refuse({"t": str(given[min(row, len(given) - 1)])}, reason)
    for model, own_terms in enumerate(map(iter, np.split(terms, models))):
        names = {value.input: value.name for value in schema.values_of(model)}
        own = []
        for column in plan.columns:
            value = values[names[str(column.input)]]
            if column.op in REDUCTIONS and not math.isfinite(value := next(own_terms)):
                return refuse({"y_true": values["y_true"]}, f"its {column} overflows")
            own.append(value[column.value[1]] if column.op == "component" else value)
        for metric, condition in batch.kernel.broken_conditions([*own, *own_terms]):
            used = {part.input for part in condition.walk() if part.input}
            shown = [
                name for input, name in names.items() if input in (used or {"y_true", "y_pred"})
            ]
            return refuse({name: values[name] for name in shown}, f"{metric} needs {condition}")
    return refuse(values, "a term must depend on its own row alone")


def _item(array: Any, row: int, output: int) -> Any:
    """An axis that is absent or of length 1 repeats."""
    return array[tuple(min(at, n - 1) for at, n in zip((row, output), array.shape, strict=False))]


def show(value: Any) -> str:
    is_missing = isinstance(value, Real) and math.isnan(value)
    return "missing (nan, None, null or masked)" if is_missing else f"{value!s:.200}"
