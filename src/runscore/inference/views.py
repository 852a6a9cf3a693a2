"""The results of intervals, comparisons and leaderboards, for many readings at once."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from runscore.core.view import Column, Member, Readings, Units, View, flatten
from runscore.expressions.language import Expression, count, weight
from runscore.inference.means import records_of_mean
from runscore.inference.referee import Referee
from runscore.inference.results import Comparison, Estimate, Ranking
from runscore.inputs.keys import BLOCKS

Looks: TypeAlias = Literal["any", "one"]
Standings: TypeAlias = NDArray[Any]
"""Of the type `referee.STANDING`, with the axes reading, output and model."""
RANKING_PARTS = ("gap", "gap.low", "gap.high", "skill", "contender", "winner")
_VERDICTS = np.array([None, "b", "a"])


@dataclass(frozen=True, eq=False)
class IntervalView(View):
    inner: View
    level: float
    looks: Looks
    models: tuple[str, ...] = ()
    baseline: str | None = None
    is_pair: ClassVar[bool] = False

    @property
    def kept(self) -> list[Expression]:
        return self.inner.kept

    @cached_property
    def formulas(self) -> list[Expression]:
        return [*self.inner.formulas, weight, count]

    @property
    def is_averaged(self) -> bool:
        return self.inner.is_averaged

    @cached_property
    def referee(self) -> Referee:
        traits = {name: self._traits(member) for name, member in self.members.items()}
        baseline = -1 if self.baseline is None else self.models.index(self.baseline)
        settings = self.level, self.looks == "any", self.is_pair
        return Referee(traits, len(self.formulas), self.models, baseline, *settings)

    def results(self, readings: Readings) -> dict[str, Any]:
        records = readings.reshape(len(readings), BLOCKS + 1, readings.shape[1] // (BLOCKS + 1))
        if self._is_combined:
            records = records.copy()
            lanes = self.by_lane(records)
            with np.errstate(all="ignore"):
                lanes[..., : len(self.members)] = self.inner.combine(lanes[..., :-2])
        return self.results_of_records(records)

    def values(self, totals: Readings) -> Readings:
        return self.inner.combine(self.by_lane(totals)[..., :-2])

    def mean_of(self, units: Units) -> dict[str, Any]:
        return self.results_of_records(records_of_mean(self, units)[None])

    def results_of_records(self, records: Readings) -> dict[str, Any]:
        """For readings of any number of records, whose lanes start with the members' values."""
        standings = self.referee.standings(records)
        return {name: self._result(standings[:, i]) for i, name in enumerate(self.members)}

    def rule_columns(self, name: str, results: Any) -> Iterator[Column]:
        """Columns that rules name besides `columns`, or in their place."""
        return iter(())

    def has_bounds(self, member: Member) -> bool:
        """The jackknife needs a smooth function of means, or a quantile as it stands."""
        if member.formula.op == "quantile":
            return not self._is_combined
        return member.uses("mean", "covariance") and not member.uses("largest", "quantile")

    def lacks_rows(self, name: str, estimates: Any) -> NDArray[np.bool_]:
        """Where one metric's estimates have no bounds for want of rows or blocks."""
        is_missing: NDArray[np.bool_] = np.isfinite(estimates.value) & np.isnan(estimates.low)
        return is_missing & self.has_bounds(self.members[name])

    @property
    def _is_combined(self) -> bool:
        return len(self.inner.formulas) > len(self.members)

    def _traits(self, member: Member) -> list[float]:
        (least, most), better, formula = member.bounds, member.better, member.formula
        is_rate = math.isfinite(most - least) and not member.uses("covariance", "quantile")
        worse = (better == "lower") - (better == "higher")
        target = math.nan if isinstance(better, str | None) else better
        slack = 2.0 ** (formula.value - 53) if formula.op == "quantile" else 0
        return [least, most, is_rate, worse, target, slack if self.has_bounds(member) else math.nan]

    def _field(self, standings: Standings, name: str, model: int) -> Any:
        return self.inner.shape(standings[name][..., model].copy())

    def _gap(self, standings: Standings, model: int) -> Estimate:
        return Estimate(*(self._field(standings, name, model) for name in ("gap", "low", "high")))

    def _result(self, standings: Standings) -> Any:
        return self._gap(standings, 0)


@dataclass(frozen=True, eq=False)
class ComparisonView(IntervalView):
    """The leaderboard of two models, with the second as its baseline."""

    is_pair = True

    def _result(self, standings: Standings) -> Comparison:
        a, b = (self._field(standings, "value", model) for model in (0, 1))
        lead = self._field(standings, "contends", 1) - self._field(standings, "contends", 0)
        return Comparison(a, b, self._gap(standings, 0), _VERDICTS[lead.astype(np.intp)])

    def rule_columns(self, name: str, results: Any) -> Iterator[Column]:
        """By the models' names. Each model's gap is to the other."""
        value, low, high = results.difference
        gaps = Estimate(value, low, high), Estimate(-value, -high, -low)
        # The columns `a` and `b` are sides, so names that would cross them are left out.
        is_crossed = self.models[0] == "b" or self.models[1] == "a"
        models = ("a", "b") if is_crossed else self.models
        for model, side, other, gap in zip(models, "ab", "ba", gaps, strict=True):
            yield from flatten(f"{name}.{model}", getattr(results, side))
            yield from flatten(f"{name}.{model}.gap", gap)
            verdicts = results.better != other, results.better == side
            yield from _verdict_columns(f"{name}.{model}", *verdicts, np.isnan(low))


@dataclass(frozen=True, eq=False)
class RankingView(IntervalView):
    """In a `Ranking` of arrays, the models keep their own order."""

    def _result(self, standings: Standings) -> Ranking:
        order = standings["order"].astype(np.intp)
        left = np.where(np.take_along_axis(standings["contends"], order, -1), order, -1)
        contenders, winner = np.empty((2, math.prod(left.shape[:-1])), object)
        known: dict[tuple[int, ...], tuple[str, ...]] = {}
        for row, models in enumerate(map(tuple, left.reshape(-1, len(self.models)).tolist())):
            if models not in known:
                known[models] = tuple(self.models[model] for model in models if model >= 0)
            contenders[row] = names = known[models]
            winner[row] = names[0] if len(names) == 1 else None
        return Ranking(
            {name: self._field(standings, "value", i) for i, name in enumerate(self.models)},
            self.inner.shape(contenders.reshape(left.shape[:-1])),
            self.inner.shape(winner.reshape(left.shape[:-1])),
            {name: self._gap(standings, i) for i, name in enumerate(self.models)},
        )

    def split(self, results: Any, rows: Any = slice(None)) -> list[Any]:
        if isinstance(results, dict):
            by_member = [self._split(name, each, rows) for name, each in results.items()]
            return [dict(zip(results, row, strict=True)) for row in zip(*by_member, strict=True)]
        return self._split(next(iter(self.members)), results, rows)

    def _split(self, name: str, results: Ranking, rows: Any) -> list[Ranking]:
        rankings = super().split(results, rows)
        for place, order in enumerate(self.best_first({name: results})[rows].tolist()):
            ranking, models = rankings[place], [self.models[model] for model in order]
            rankings[place] = ranking._replace(
                values={model: ranking.values[model] for model in models},
                gaps={model: ranking.gaps[model] for model in models},
            )
        return rankings

    def best_first(self, results: dict[str, Any]) -> NDArray[np.intp]:
        """For each row, the models' places by the first metric. Several outputs give no order."""
        name, ranking = next(iter(results.items()))
        values = np.stack(list(ranking.values.values()), axis=1)
        if values.ndim > 2:
            return np.broadcast_to(np.arange(len(self.models)), values.shape[:2])
        return np.lexsort([self.members[name].badness(values), np.isnan(values)], axis=1)

    def columns(self, name: str, results: Any) -> Iterator[Column]:
        for model in self.models:
            yield from self._columns_of(f"{name}.{model}", self.members[name], results, model)
            yield from flatten(f"{name}.{model}.winner", results.winner == model)

    def rule_columns(self, name: str, results: Any) -> Iterator[Column]:
        is_open = np.isnan([gap.low for gap in results.gaps.values()]).any(axis=0)
        for model in self.models:
            verdicts = self.contends(model, results), results.winner == model
            yield from _verdict_columns(f"{name}.{model}", *verdicts, is_open)

    def by_model(self, results: dict[str, Any]) -> dict[str, NDArray[Any]]:
        """The columns of a table with a row for each model of each result, the best first."""
        order = self.best_first(results)
        table = {"model": np.array(self.models, object)[order].ravel()}
        for name, ranking in results.items():
            each = [
                dict(self._columns_of(name, self.members[name], ranking, m)) for m in self.models
            ]
            for column in each[0] if name != "count" else ():
                stacked = np.stack([own[column] for own in each], axis=1)
                table[column] = np.take_along_axis(stacked, order, 1).ravel()
        return table

    def _columns_of(self, name: str, member: Member, results: Any, model: str) -> Iterator[Column]:
        values = results.values[model]
        skill = np.full_like(values, np.nan)
        if self.baseline is not None:
            with np.errstate(all="ignore"):
                skill = 1 - member.distance(values) / member.distance(results.values[self.baseline])
        yield from flatten(name, values)
        yield from flatten(f"{name}.gap", results.gaps[model])
        yield from flatten(f"{name}.skill", skill)
        yield from flatten(f"{name}.contender", self.contends(model, results))

    def contends(self, model: str, results: Any) -> NDArray[np.bool_]:
        found = [model in names for names in results.contenders.ravel()]
        return np.array(found, bool).reshape(results.contenders.shape)


def _verdict_columns(name: str, contends: Any, wins: Any, is_open: Any) -> Iterator[Column]:
    """Where bounds are missing, a model that has neither won nor lost has no verdict: NaN."""
    is_missing = is_open & contends & ~wins
    yield from flatten(f"{name}.contender", np.where(is_missing, np.nan, contends))
    yield from flatten(f"{name}.winner", np.where(is_missing, np.nan, wins))
