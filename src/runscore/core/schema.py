"""What a row holds. It follows from the formulas and the wrappers, and every way in obeys it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, timedelta, tzinfo
from functools import cached_property
from typing import Any, NamedTuple

from runscore.expressions.plan import MODEL_INPUTS
from runscore.inputs.alignment import require_in_place

MOST_OUTPUTS = 10_000


class Value(NamedTuple):
    """An argument of `update` that holds numbers: an input of the row, or of one model."""

    name: str
    input: str
    model: int | None
    width: int | None = None
    """None for one number. A vector's length, where `ANY_WIDTH` lets each call choose."""


@dataclass(frozen=True)
class Schema:
    inputs: tuple[str, ...] = ()
    """What the formulas name, starting with y_true and, as a rule, y_pred."""
    widths: Mapping[str, int] = field(default_factory=dict)
    """The lengths of those that are vectors."""
    levels: tuple[float, ...] = ()
    """Those of the quantiles, if it has any."""
    models: tuple[str, ...] = ()
    """The models' names, if there are several."""
    is_pair: bool = False
    """Whether its two models also have arguments of their own, such as `y_pred_a`."""
    has_names: bool = False
    """Whether the user named the models. Those of a pair are otherwise a and b."""
    per_output: bool = False
    output_names: tuple[str, ...] = ()
    output_weights: tuple[float, ...] = ()
    timed: bool = False
    grid: Any = None
    """What sorts times into buckets."""
    date_zone: tzinfo = UTC
    """Where a date, given as a time, begins."""
    max_ahead: timedelta | None = None
    """How far past the machine's clock a valid time may lie."""
    grouped: bool = False
    key_names: tuple[str, ...] | None = None
    has_blocks: bool = False
    skips: bool = False

    @property
    def compares(self) -> bool:
        return len(self.models) > 1

    @cached_property
    def values(self) -> tuple[Value, ...]:
        """In the order of the inputs. With several models, such as `y_pred['ets']`."""
        suffixes = ["_a", "_b"] if self.is_pair else [f"[{m!r}]" for m in self.models] or [""]
        return tuple(
            Value(
                name + suffix, name, model if name in MODEL_INPUTS else None, self.widths.get(name)
            )
            for name in self.inputs
            for model, suffix in enumerate(suffixes if name in MODEL_INPUTS else [""])
        )

    @cached_property
    def arguments(self) -> dict[str, str]:
        """The argument in which a user gives each value. One holds those of all the models."""
        return {value.name: value.name if self.is_pair else value.input for value in self.values}

    @cached_property
    def positional(self) -> tuple[str, ...]:
        """The arguments that may be given without their names."""
        leading = [value for value in self.values if value.input in ("y_true", "y_pred")]
        return tuple(dict.fromkeys(self.arguments[value.name] for value in leading))

    @property
    def keywords(self) -> str:
        """The inputs that need their names, as advice."""
        names = [name for name in self.arguments.values() if name not in self.positional]
        return ", ".join(f"{name}=" for name in dict.fromkeys([*names, "w"]))

    def titled(self, column: str) -> str:
        """A column of results, such as `mae.low.0`, with its output's name for the number."""
        start, _, output = column.rpartition(".")
        is_numbered = self.output_names and start and output.isdecimal()
        return f"{start}.{self.output_names[int(output)]}" if is_numbered else column

    def values_of(self, model: int) -> list[Value]:
        """What one model's formulas see, in the order of the inputs."""
        return [value for value in self.values if value.model in (None, model)]

    def require_in_place(self, value: Value, columns: Sequence[str]) -> None:
        """Columns that are named after the levels or the outputs must be in their order."""
        if value.input == "quantiles":
            require_in_place(value.name, columns, "levels", list(map(str, self.levels)))
        elif value.width is None:
            require_in_place(value.name, columns, "outputs", self.output_names)

    def require(self, owner: object, given: Collection[str]) -> None:
        """Refuse arguments that are unknown or missing, and list the right ones."""
        given = [self.arguments.get(name, name) for name in given]
        needed = [*dict.fromkeys(self.arguments.values())]
        needed += ["t"] * self.timed + ["key"] * self.grouped
        optional = ["w"] + ["block"] * self.has_blocks
        faults = [("takes no", name) for name in given if name not in needed + optional]
        faults += [("needs", name) for name in needed if name not in given]
        for verb, name in faults[:1]:
            shown = {each: each + "=" * (each not in self.positional) for each in [name, *needed]}
            advice = f" ({_WRAPPERS[name]})" if verb == "takes no" and name in _WRAPPERS else ""
            raise TypeError(
                f"{owner} {verb} {shown[name]}{advice}: its arguments are "
                f"{', '.join(shown[each] for each in needed)}, "
                f"and perhaps {'= and '.join(optional)}="
            )


_WRAPPERS = {
    "t": "wrap it in Timeline or TimeRolling",
    "key": "wrap it in GroupBy",
    "block": "wrap it in WithInterval, Compare or Leaderboard",
}
