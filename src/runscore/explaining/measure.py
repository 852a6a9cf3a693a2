"""The one number that is explained: a metric, of one model and perhaps of one output."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from runscore.core.accumulator import Accumulator
from runscore.core.engine import state_of
from runscore.core.settings import Spec
from runscore.core.view import View
from runscore.explaining.cells import NUDGE, Cells, Tap
from runscore.explaining.segments import Floats, Numbers
from runscore.expressions.plan import Plan, Statistic
from runscore.inference.views import IntervalView
from runscore.kernels.kernel import Kernel
from runscore.kernels.lowering import LANE_HEADER, Lowering
from runscore.metrics.metric import Metric, default_key

_ROUNDING = 1e-8
_MANY_LOOKS = 10  # a timeline that is read without end gives chance about this many tries
_SPREADS = "covariance", "null_deviance"
_SMOOTH = "mean", "quantile", *_SPREADS


class Scores(NamedTuple):
    values: Floats
    rounding: float
    """How far apart equal ones may lie."""


class Measure:
    """`choice` is a column such as "mae" or "mae.0", or a metric, that all the states have.

    Without one it is the first that has a direction.
    """

    def __init__(
        self, states: Sequence[Accumulator], choice: str | Metric | None = None, looks: str = "one"
    ) -> None:
        first, *others = states
        view, schema = _plain_view(first), first.blueprint.schema
        for other in (each for each in others if _outputs_of(each) != _outputs_of(first)):
            raise ValueError(
                f"cannot compare {first.blueprint.spec} with {other.blueprint.spec}: "
                "their outputs differ"
            )
        self.risk = 1 - getattr(first.blueprint.view, "level", 0.95)
        self.risk /= _MANY_LOOKS if looks == "any" else 1
        self.shortest = 2 if looks == "any" else 1
        """The fewest buckets on each side of a step. Each outlier is once in the newest bucket."""
        self._outputs = _outputs_of(first).number
        has_columns = schema.per_output and not view.is_averaged
        columns = {
            schema.titled(f"{name}.{output}") if has_columns else name: (name, output)
            for name, member in sorted(view.members.items(), key=lambda it: it[1].better is None)
            if all(_view_of(other, member.spec) for other in others)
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
        self.is_local = False
        """Whether a cell is scored by its pull on its own group, and not on the total."""
        self._view = replace(view, members={key: member})
        lanes = self._outputs if view.is_averaged else 1
        self._shares = np.array(schema.output_weights or [1.0] * lanes)
        self._kernel = Kernel(_lowered(self._view), 1, lanes, False)

    def searches(self) -> list[Measure]:
        """The ways to search groups for a change, the overall one first. They share the risk.

        An easy group pulls the total R² mostly by the chance spread of its targets, which hides
        even a doubling of its errors. Its own R² shows that.
        """
        if not (self.is_smooth and self.member.uses(*_SPREADS)):
            return [self]
        overall, local = copy(self), copy(self)
        overall.risk = local.risk = self.risk / 2
        local.is_local = True
        return [overall, local]

    def no_cells(self) -> Cells:
        return Cells(self._kernel)

    def tap(self, state: Accumulator, model: int = 0) -> Tap:
        """A state may keep the metric among any others, and under any wrappers."""
        view, held = _view_of(state, self.member.spec), state_of(state)
        assert view is not None
        theirs = held.store.scratch.kernel.lowering.offsets
        places = {_identity(statistic): at for statistic, at in theirs.items()}
        own = _lowered(view).offsets
        words = [places[_identity(each)] + i for each in own for i in range(each.width)]
        return Tap(held, model * self._outputs + self._output, [*range(LANE_HEADER), *words])

    def values(self, cells: Cells) -> Floats:
        return self._combined(cells.read())

    def scores(self, cells: Cells, groups: Numbers | None = None) -> Scores:
        """How fast each cell's rows pull the metric of all the cells, for their weight.

        This is the influence function. Any smooth metric moves as the mean of these scores does,
        so the search and the tests of noise need to know only means.
        """
        whole = cells.pooled(0, 1)
        level = self.values(whole)
        with np.errstate(all="ignore"):
            if self.is_local and groups is not None:
                scores = self._pulls(cells, cells.pooled(groups, groups.max() + 1), groups)
            elif self.is_smooth:
                scores = self._pulls(cells, whole, 0)
            else:
                scores = self.values(cells)
        scores[~np.isfinite(scores)] = level[~np.isfinite(level)] = 0
        sizes, size = np.abs(scores), abs(level.item())
        unit = max(sizes.max(initial=0), size) or 1.0  # in which no square overflows or vanishes
        return Scores(scores / unit, _ROUNDING * (size / unit + float(sizes.mean()) / unit))

    def _pulls(self, cells: Cells, pools: Cells, targets: Numbers | int) -> Floats:
        nudged = self._combined(cells.read_nudged(pools, targets))
        return np.asarray((nudged - self.values(pools)[targets]) / NUDGE)

    def _combined(self, formulas: Floats) -> Floats:
        if len(self._shares) > 1:
            used = self._shares > 0  # an output of weight 0 may be undefined
            formulas = np.average(formulas[:, used], 1, self._shares[used], keepdims=True)
        return self._view.combine(formulas)[:, 0, 0]


class _Outputs(NamedTuple):
    number: int
    names: tuple[str, ...]
    weights: tuple[float, ...]
    average: str | None


def _outputs_of(state: Accumulator) -> _Outputs:
    schema, count = state.blueprint.schema, max(1, state_of(state).store.scratch.kernel.outputs)
    average = getattr(_plain_view(state), "average", None)
    return _Outputs(count, schema.output_names, schema.output_weights, average)


def _plain_view(state: Accumulator) -> View:
    view = state.blueprint.view
    return view.inner if isinstance(view, IntervalView) else view


def _view_of(state: Accumulator, metric: Spec) -> View | None:
    """Of one metric alone, if the state has it."""
    view = _plain_view(state)
    own = (replace(view, members={k: m}) for k, m in view.members.items() if _same(m.spec, metric))
    return next(own, None)


def _same(first: Spec, second: Spec) -> bool:
    return first.having(on_invalid="raise") == second.having(on_invalid="raise")


def _lowered(view: View) -> Lowering:
    return Lowering(Plan(view.kept, ()), view.formulas)


def _identity(statistic: Statistic) -> object:
    """What it sums up, whatever its label. The terms of a co-moment have no order."""
    settings = (value for name, value in vars(statistic).items() if name != "label")
    return type(statistic), frozenset(getattr(each, "identity", each) for each in settings)


def _column_for(choice: Any, columns: dict[str, tuple[str, int]], members: Any) -> str:
    for column, (key, _) in columns.items():
        if isinstance(choice, Metric):
            if _same(members[key].spec, choice.blueprint.spec):
                return column
        elif choice in (None, column, key):
            return column
    if not columns:
        raise ValueError("cannot compare the two states: they have no metric in common")
    raise ValueError(f"metric must be one of {', '.join(columns):.200}, not {choice!r:.80}")
