"""Several columns of predictions call for an accumulator that compares them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from runscore.core.accumulator import Accumulator
from runscore.core.blueprint import Level
from runscore.inference.intervals import Compare, WithInterval
from runscore.inference.leaderboard import Leaderboard


def comparing(template: Any, models: Sequence[str]) -> Accumulator:
    """The template with `Compare` or `Leaderboard` at its place among the wrappers."""
    blueprint = template.blueprint
    if twice := [model for place, model in enumerate(models) if model in models[:place]]:
        raise ValueError(f"two models are {twice[0]!r}: name different columns")
    if blueprint.level > Level.INTERVAL:
        inner = comparing(template.metric, models).blueprint.spec
        outer: Accumulator = blueprint.spec.having(metric=inner).blank()
        return outer
    settings: dict[str, Any] = {"on_invalid": template.on_invalid, "looks": "one"}
    if isinstance(template, WithInterval):
        settings |= {"level": template.level, "looks": template.looks}
        template = template.metric
    if len(models) == 2:
        return Compare(template, models=tuple(models), **settings)
    return Leaderboard(template, tuple(models), **settings)
