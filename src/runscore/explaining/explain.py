"""`explain`: from what the user gives to the question that it asks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from runscore.core.accumulator import Accumulator
from runscore.core.engine import state_of
from runscore.explaining.measure import Measure
from runscore.explaining.results import Explanation
from runscore.explaining.sentences import sentences
from runscore.explaining.states import Case
from runscore.wrappers.timeline import bucket_edge


def explain(
    before: Any,
    after: Any = None,
    *,
    metric: Any = None,
    features: str | Sequence[str] | None = None,
    since: Any = None,
    model: str | None = None,
    against: str | None = None,
) -> Explanation:
    """Why a metric changed: when, where, and how much of it is only a move of traffic.

    Give two states with the same settings; or one with a `Timeline`, which is cut where the change
    began unless `since` says; or one with several models, to learn where `model` and `against`
    differ. With a timeline, `model` or `since` alone asks instead how one model has changed.

    `metric` chooses one of a suite, by default the first. `features` chooses among the keys' names.

    >>> from runscore import MAE, GroupBy
    >>> old, new = GroupBy(MAE(), "city"), GroupBy(MAE(), "city")
    >>> old.update([1, 3], [0, 0], key=["Oslo", "Rome"])
    >>> new.update([1, 5, 5, 5], [0, 0, 0, 0], key=["Oslo", "Rome", "Rome", "Rome"])
    >>> why = explain(old, new)
    >>> why.change, why.mix, why.within, why.segments[0].where
    (2.0, 0.5, 1.5, {'city': 'Rome'})
    """
    names = [features] if isinstance(features, str) else features
    states = [before] if after is None else [before, after]
    for state in states:
        _require_explainable(state)
    measure, blueprint = Measure(before, metric), before.blueprint
    is_timeline = after is None and blueprint.bucket_start is not None
    if since is not None and not is_timeline:
        raise TypeError("since= is for one state with a Timeline")
    is_over_time = after is not None or (is_timeline and not (model is since is None))
    compares = against is not None or (blueprint.schema.compares and not is_over_time)
    if compares and (after is not None or since is not None):
        raise TypeError("against= compares two models within one state: cut that with between()")
    model, against = _models(measure, states[-1], model, against, compares)
    number = 0 if model is None else blueprint.schema.models.index(model)
    if against is not None:
        frozen = before.copy()
        parts = [(frozen, blueprint.schema.models.index(against)), (frozen, number)]
        why = Case(measure, parts, names).of_models()
    elif after is not None:
        before.fresh().merge(after.fresh())  # refuses other settings, and says which
        why = Case(measure, [(before, number), (after, number)], names).of_periods()
    elif is_timeline:
        case = Case(measure, [(before, number)], names)
        if len(case.times) < 2:
            raise ValueError("there is nothing to explain: the timeline has only one bucket")
        why = case.of_timeline(None if since is None else bucket_edge(before, since, "since"))
    else:
        raise TypeError(
            f"explain needs a second state to compare {blueprint.spec} with, "
            "since it has neither a Timeline nor several models"
        )
    why = replace(why, model=model, against=against)
    return replace(why, sentences=sentences(why, measure))


def _require_explainable(state: Any) -> None:
    if not isinstance(state, Accumulator):
        raise TypeError(f"explain takes accumulators, not {type(state).__name__}")
    blueprint = state.blueprint
    if blueprint.ordered and blueprint.schema.grouped:
        raise ValueError(
            f"{blueprint.spec} has no total to explain, since each group has a window of its own "
            "rows: use a window of time"
        )
    if not state.count:
        raise ValueError(f"there is nothing to explain: {blueprint.spec} has no rows")


def _models(
    measure: Measure, state: Accumulator, model: str | None, against: str | None, compares: bool
) -> tuple[str | None, str | None]:
    """Unless they are named: the best model, against the baseline or else the next best."""
    schema = state.blueprint.schema
    for name in (name for name in (model, against) if name not in (None, *schema.models)):
        known = ", ".join(schema.models) or "it has only one"
        raise ValueError(f"{name!r:.80} is not among the state's models: {known:.200}")
    if model is not None and model == against:
        raise ValueError(f"model and against are both {model!r:.80}")
    if not schema.compares or (model and (against or not compares)):
        return model, against
    ranked = list(schema.models) if schema.is_pair else _best_first(measure, state)
    if compares and against is None:
        baseline = getattr(state.blueprint.view, "baseline", None)
        others = [name for name in ranked if name != (model or ranked[0])]
        against = baseline if baseline not in (None, model) else others[0]
    return model or next(name for name in ranked if name != against), against


def _best_first(measure: Measure, state: Accumulator) -> list[str]:
    models, values = state.blueprint.schema.models, []
    for number in range(len(models)):
        cells = measure.no_cells()
        cells.take(state_of(state), measure.first_lane(number))
        values.append(measure.values(cells.pooled(0, 1))[0])
    return [models[i] for i in np.argsort(measure.member.badness(np.array(values)), kind="stable")]
