"""Confidence intervals, and the comparison of models, from mergeable state."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any, ClassVar

from runscore.core.blueprint import Blueprint, Level
from runscore.core.engine import state_of
from runscore.inference.results import Comparison as Comparison
from runscore.inference.results import Estimate as Estimate
from runscore.inference.views import ComparisonView, IntervalView, Looks
from runscore.stores.blocks import Blocks
from runscore.wrappers.wrapper import Wrapper


class Inferring(Wrapper[Any]):
    """A wrapper that keeps its rows in blocks. `level` and `looks` only say how to read them."""

    lenient_settings: ClassVar[tuple[str, ...]] = ("level", "looks")
    _level = Level.INTERVAL

    def _with_blocks(self, view: IntervalView) -> dict[str, Any]:
        if not 0 < view.level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {view.level}")
        return {"view": view, "make_store": Blocks, "has_blocks": True, "models": view.models}

    def _result(self) -> Any:
        blueprint: Any = self.blueprint
        if blueprint.axes.per_output:
            return super()._result()
        return blueprint.view.referee.read(state_of(self), blueprint.is_suite)


class WithInterval(Inferring):
    """The metric with a confidence interval: `Estimate(value, low, high)`.

    Rows that move together but lie apart in the stream are named with `block=`.
    With `looks="any"` the level holds however often the result is read.
    """

    level: float = 0.95
    _: KW_ONLY
    looks: Looks = "one"

    def _changes(self, inner: Blueprint) -> dict[str, Any]:
        return self._with_blocks(
            IntervalView(inner.view.members, inner.view, self.level, self.looks)
        )


class Compare(Inferring):
    """Two models on the same rows: `update(y_true, y_pred_a, y_pred_b)` gives a `Comparison`.

    It may be read at every row. `looks="one"` is narrower, for data that is complete. `models`
    names the two in tables and reports. A row that is invalid for one model is invalid for both.
    """

    level: float = 0.95
    _: KW_ONLY
    looks: Looks = "any"
    models: tuple[str, ...] | list[str] | None = None

    def _changes(self, inner: Blueprint) -> dict[str, Any]:
        models = ("a", "b") if self.models is None else tuple(self.models)
        require_names(models, 2)
        settings = self.level, self.looks, models, models[1]
        view = ComparisonView(inner.view.members, inner.view, *settings)
        return self._with_blocks(view) | {"is_pair": True, "has_names": self.models is not None}


def require_names(models: tuple[Any, ...], most: int) -> None:
    if not all(isinstance(model, str) and model for model in models):
        raise TypeError(f"models must be names, such as ['old', 'new'], not {models!r:.80}")
    if not 2 <= len(set(models)) == len(models) <= most:
        wanted = f"2 to {most}" if most > 2 else "two"
        raise ValueError(
            f"models must be {wanted} different names, not {len(models)}: {models!r:.200}"
        )
