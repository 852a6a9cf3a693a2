"""Several models on the same rows, and which of them may still be the best."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from runscore.core.blueprint import Blueprint, Level
from runscore.core.view import Readings
from runscore.inference.intervals import ComparisonView, Estimate
from runscore.stores.blocks import Blocks
from runscore.wrappers.wrapper import Wrapper

MOST_MODELS = 100


class Ranking(NamedTuple):
    """Models on the same rows. The `contenders` may still be the best."""

    values: dict[str, float]
    contenders: tuple[str, ...]
    winner: str | None
    gaps: dict[str, Estimate]


class Leaderboard(Wrapper[Any]):
    """Several models on the same rows: `update(y_true, {model: y_pred})` gives a `Ranking`."""

    models: tuple[str, ...]
    baseline: str | None = None
    _: KW_ONLY
    level: float = 0.95
    looks: Literal["any", "one"] = "any"
    lenient_settings = ("level", "looks", "baseline")
    _level = Level.INTERVAL

    def _changes(self, inner: Blueprint) -> dict[str, Any]:
        models = self.models
        if not all(isinstance(model, str) and model for model in models):
            raise TypeError(f"models must be names, not {models!r:.80}")
        if not 2 <= len(set(models)) == len(models) <= MOST_MODELS:
            raise ValueError(f"models must be 2 to {MOST_MODELS} different names: {models!r:.200}")
        if self.baseline not in (None, *models):
            raise ValueError(f"the baseline {self.baseline!r} is not among {models!r:.200}")
        level = 1 - (1 - self.level) / (len(models) - 1)
        view = RankingView(inner.view.members, inner.view, level, models, self.baseline)
        return {"view": view, "make_store": Blocks, "has_blocks": True, "models": models}


@dataclass(frozen=True, eq=False)
class RankingView(ComparisonView):
    names: tuple[str, ...]
    baseline: str | None

    @property
    def models(self) -> int:  # type: ignore[override]
        return len(self.names)

    def results(self, readings: Readings) -> dict[str, Any]:
        with np.errstate(all="ignore"):
            records, partition = self._records(readings)
            own = np.split(records, self.models, axis=2)
            pairs = np.array(
                [[self._fields(np.concatenate([a, b], 2), partition) for b in own] for a in own]
            )
        results = {}
        for i, (name, member) in enumerate(self.members.items()):
            values = pairs[:, 0, 0, :, i].astype(float)
            leader = np.nan_to_num(member.badness(values), nan=np.inf).argmin(axis=0)
            if self.baseline is not None:
                leader[:] = self.names.index(self.baseline)
            gaps = np.take_along_axis(pairs[:, :, 2:5, :, i], leader[None, None, None], 1)[:, 0]
            is_beaten = (pairs[:, :, 5, :, i] == "b").any(axis=1)
            contenders, winner = np.empty((2, *leader.shape), object)
            for at in np.ndindex(leader.shape):
                left = tuple(m for m, out in zip(self.names, is_beaten, strict=True) if not out[at])
                contenders[at], winner[at] = left, left[0] if len(left) == 1 else None
            shape = self.inner.shape
            results[name] = Ranking(
                dict(zip(self.names, map(shape, values), strict=True)),
                shape(contenders),
                shape(winner),
                {
                    model: Estimate(*map(shape, gap))
                    for model, gap in zip(self.names, gaps.astype(float), strict=True)
                },
            )
        return results
