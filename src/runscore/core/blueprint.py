"""All that follows from an accumulator's settings. Equal accumulators share one blueprint."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import IntEnum
from functools import cached_property
from typing import Any

from runscore.core.schema import MOST_OUTPUTS, Schema
from runscore.core.settings import Spec
from runscore.core.view import View
from runscore.expressions.plan import Plan
from runscore.kernels.kernel import Kernel
from runscore.kernels.lowering import Lowering
from runscore.stores.store import Store, new_table


class Level(IntEnum):
    """A wrapper takes only accumulators of a lower level."""

    METRIC = 0
    OUTPUTS = 1
    INTERVAL = 2
    WINDOW = 3
    GROUPS = 4


@dataclass(frozen=True, eq=False)
class Blueprint:
    spec: Spec
    view: View
    axes: Schema = field(default_factory=Schema)
    """What the wrappers add to the schema."""
    level: Level = Level.METRIC
    is_suite: bool = False
    make_store: Callable[[Any], Store] = new_table
    """Makes an empty store, given its scratch space."""
    ordered: bool = False
    """Whether the result depends on the order of rows."""
    bucket_start: Callable[[int], datetime] | None = None
    """A timeline's key for a bucket's label."""
    zone: str = "UTC"
    max_groups: int | None = None
    forget_after: int = 0
    """The periods of a window after which an empty group is forgotten; 0 for never."""
    is_limited: bool = False
    """Whether groups or buckets have no limit but the bytes that they hold."""
    _kernels: dict[int, Kernel] = field(default_factory=dict, init=False)

    @cached_property
    def plan(self) -> Plan:
        conditions = [each for member in self.view.members.values() for each in member.conditions]
        return Plan(self.view.kept, conditions)

    @cached_property
    def schema(self) -> Schema:
        plan, skips = self.plan, self.spec.get("on_invalid") == "skip"
        return replace(
            self.axes, inputs=plan.inputs, widths=plan.widths, levels=plan.levels, skips=skips
        )

    @cached_property
    def _lowering(self) -> Lowering:
        return Lowering(self.plan, self.view.formulas)

    def kernel(self, outputs: int) -> Kernel:
        """For so many outputs, or for 0 until the first row tells."""
        if outputs > MOST_OUTPUTS:
            raise ValueError(
                f"{outputs} outputs are more than the limit of {MOST_OUTPUTS}: "
                "a flat array is one row of outputs, and a batch has the shape (rows, outputs)"
            )
        if outputs not in self._kernels:
            models, weights = len(self.axes.models) or 1, self.axes.output_weights
            if outputs not in (0, expected := len(weights or self.axes.output_names) or outputs):
                raise ValueError(f"{self.spec} has {expected} outputs, but y_true has {outputs}")
            averaged = self.view.is_averaged
            self._kernels[outputs] = Kernel(self._lowering, models, outputs, averaged, weights)
        return self._kernels[outputs]

    def reading_width(self, outputs: int) -> int:
        return int(self.make_store(self.kernel(outputs).scratch()).reading_width)
