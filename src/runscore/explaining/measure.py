"""The one number that is explained: a metric, of one model and perhaps of one output."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runscore.core.accumulator import Accumulator
from runscore.core.engine import state_of
from runscore.explaining.cells import NUDGE, Cells, kernel_for
from runscore.inference.views import IntervalView
from runscore.kernels.lowering import Lowering
from runscore.metrics.metric import Metric, default_key

Floats = NDArray[np.float64]
_ROUNDING = 1e-8
_SMOOTH = "mean", "covariance", "null_deviance", "quantile"


class Scores(NamedTuple):
    values: Floats
    rounding: float
    """How far apart equal ones may lie."""


class Measure:
    """`choice` is a column such as "mae" or "mae.0", or a metric. Else the first that can win."""

    def __init__(self, like: Accumulator, choice: str | Metric | None = None) -> None:
        blueprint = like.blueprint
        view, schema = blueprint.view, blueprint.schema
        self.risk = 1 - view.level if isinstance(view, IntervalView) else 0.05
        view = view.inner if isinstance(view, IntervalView) else view
        self._outputs = max(1, state_of(like).store.scratch.kernel.outputs)
        has_columns = schema.per_output and not view.is_averaged
        columns = {
            schema.titled(f"{name}.{output}") if has_columns else name: (name, output)
            for name in sorted(view.members, key=lambda name: view.members[name].better is None)
            for output in range(self._outputs if has_columns else 1)
        }
        self.name = _column_for(choice, columns, view.members)
        key, self._output = columns[self.name]
        self.member = member = view.members[key]
        is_renamed = key != default_key(member.spec.kind)
        title = key if is_renamed else member.spec.kind.__name__.replace("R2", "R²")
        self.title = title + self.name.removeprefix(key).replace(".", " of output ", 1)
        self.is_smooth = not member.uses("largest") and member.uses(*_SMOOTH)
        """Whether a little more of some rows moves it a little, so that its noise can be told."""
        self._view = replace(view, members={key: member})
        lanes = self._outputs if view.is_averaged else 1
        self._shares = np.array(schema.output_weights or [1.0] * lanes)
        self._kernel = kernel_for(Lowering(blueprint.plan, self._view.formulas), lanes)

    def no_cells(self) -> Cells:
        return Cells(self._kernel)

    def first_lane(self, model: int) -> int:
        return model * self._outputs + self._output

    def values(self, cells: Cells) -> Floats:
        return self._combined(cells.read())

    def scores(self, cells: Cells) -> Scores:
        """How fast each cell's rows pull the metric of all the cells, for their weight.

        This is the influence function. Any smooth metric moves as the mean of these scores does,
        so the search and the tests of noise need to know only means.
        """
        whole = cells.pooled(0, 1)
        level = self.values(whole)
        with np.errstate(all="ignore"):
            if self.is_smooth:
                scores = (self._combined(cells.read_nudged(whole)) - level) / NUDGE
            else:
                scores = self.values(cells)
        scores[~np.isfinite(scores)] = level[~np.isfinite(level)] = 0
        sizes, size = np.abs(scores), abs(level.item())
        unit = max(sizes.max(initial=0), size) or 1.0  # in which no square overflows or vanishes
        return Scores(scores / unit, _ROUNDING * (size / unit + float(sizes.mean()) / unit))

    def _combined(self, formulas: Floats) -> Floats:
        if len(self._shares) > 1:
            used = self._shares > 0  # an output of weight 0 may be undefined
            formulas = np.average(formulas[:, used], 1, self._shares[used], keepdims=True)
        return self._view.combine(formulas)[:, 0, 0]


def _column_for(choice: Any, columns: dict[str, tuple[str, int]], members: Any) -> str:
    for column, (key, _) in columns.items():
        if isinstance(choice, Metric):
            if members[key].spec == choice.blueprint.spec.having(on_invalid="raise"):
                return column
        elif choice in (None, column, key):
            return column
    raise ValueError(f"metric must be one of {', '.join(columns):.200}, not {choice!r:.80}")
