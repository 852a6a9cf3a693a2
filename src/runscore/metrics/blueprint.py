"""All that follows from an accumulator's settings. Equal accumulators share one blueprint."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from enum import IntEnum
from functools import cached_property
from typing import Any

from runscore.metrics.settings import Spec
from runscore.metrics.view import View
from runscore.statistics.compiler import Compilation
from runscore.statistics.layout import Layout
from runscore.statistics.store import Table

MOST_OUTPUTS = 10_000
MOST_NODES = 200_000  # of formulas, over all outputs: compiling that many takes about a second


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
    level: Level = Level.METRIC
    is_suite: bool = False
    make_store: Callable[[Any], Any] = Table
    per_output: bool = False
    compares: bool = False
    has_blocks: bool = False
    ordered: bool = False
    """Whether the result depends on the order of rows."""
    timed: bool = False
    grid: Any = None
    bucket_start: Callable[[int], Any] | None = None
    """A timeline's key for a bucket's label."""
    zone: str = "UTC"
    date_zone: tzinfo = UTC
    """Where a date, given as a time, begins."""
    key_names: tuple[str, ...] | None = None
    max_groups: int | None = None
    _layouts: dict[int, Any] = field(default_factory=dict, init=False)

    @cached_property
    def skips(self) -> bool:
        return bool(self.spec.get("on_invalid") == "skip")

    @property
    def grouped(self) -> bool:
        return self.level is Level.GROUPS

    @property
    def takes_runs(self) -> bool:
        """Whether all rows go to one slot, whole."""
        return self.level < Level.WINDOW and not self.per_output

    @cached_property
    def most_outputs(self) -> int:
        formulas = [each for some in self.view.formulas(1).values() for each in some]
        return min(MOST_OUTPUTS, MOST_NODES // sum(len(list(each.walk())) for each in formulas))

    def layout(self, outputs: int) -> Any:
        if outputs not in self._layouts:
            if outputs > 1 and outputs > (limit := self.most_outputs):
                raise ValueError(
                    f"{outputs} outputs are more than the limit of {limit} for these metrics: "
                    "a flat array is one row of outputs, and a batch has the shape (rows, outputs)"
                )
            rules = [rule for member in self.view.members.values() for rule in member.rules]
            read = [each for some in self.view.formulas(outputs).values() for each in some]
            lanes = outputs * (1 + self.compares)
            self._layouts[outputs] = Layout(Compilation(self.view.kept, rules, read), lanes)
        return self._layouts[outputs]

    @cached_property
    def first_layout(self) -> Any:
        """With several outputs, the first row tells how many."""
        return self.layout(0 if self.per_output else 1)

    def empty_store(self) -> Any:
        return self.make_store(self.first_layout)

    @cached_property
    def switches(self) -> tuple[Any, ...]:
        """What the engine needs on its fast paths, in the order in which it unpacks them."""
        compiled = not self.first_layout.compilation.functions
        plain = type(self.view) is View and self.bucket_start is None
        return (
            compiled and not self.per_output,
            self.takes_runs,
            self.compares,
            self.timed,
            self.has_blocks,
            self.skips,
            plain and not self.is_suite,
            dict.fromkeys(self.view.members) if plain and self.is_suite else None,
            self.max_groups or 0,
            len(self.key_names or ()),
            compiled and self.per_output and not self.compares,
        )
