"""Several models on the same rows, and which of them may still be the best."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any

from runscore.core.blueprint import Blueprint
from runscore.inference.intervals import Inferring, require_names
from runscore.inference.results import Ranking as Ranking
from runscore.inference.views import RANKING_PARTS, Looks, RankingView

MOST_MODELS = 100


class Leaderboard(Inferring):
    """Several models on the same rows: `update(y_true, {model: y_pred})` gives a `Ranking`.

    A model's inputs may also be the columns of a table. The result may be read at every row:
    `level` is the chance that no best model ever leaves the contenders. `looks="one"` is narrower,
    for data that is complete. A row that is invalid for one model is invalid for all.

    >>> from runscore import MAE
    >>> board = Leaderboard(MAE(), models=["naive", "ets", "theta"])
    >>> board.update(10, {"naive": 14, "ets": 9, "theta": 12})
    >>> board.result().values
    {'ets': 1.0, 'theta': 2.0, 'naive': 4.0}
    """

    models: tuple[str, ...] | list[str]
    baseline: str | None = None
    _: KW_ONLY
    level: float = 0.95
    looks: Looks = "any"
    lenient_settings = (*Inferring.lenient_settings, "baseline")

    def _changes(self, inner: Blueprint) -> dict[str, Any]:
        models = tuple(self.models)
        require_names(models, MOST_MODELS)
        if self.baseline not in (None, *models):
            raise ValueError(f"the baseline {self.baseline!r} is not among {models!r:.200}")
        if taken := {f"{model}.{part}" for model in models for part in RANKING_PARTS} & {*models}:
            raise ValueError(f"{taken.pop()!r} cannot name a model: rules use it for another's")
        settings = self.level, self.looks, models, self.baseline
        view = RankingView(inner.view.members, inner.view, *settings)
        return self._with_blocks(view) | {"has_names": True}
