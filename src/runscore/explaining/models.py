"""Which of a state's models an explanation is about."""

from __future__ import annotations

import numpy as np

from runscore.core.accumulator import Accumulator
from runscore.explaining.measure import Measure


def choose_models(
    measure: Measure, state: Accumulator, model: str | None, against: str | None, is_over_time: bool
) -> tuple[str | None, str | None]:
    """Unless they are named: the best model, against the baseline or else the next best."""
    schema, compares = state.blueprint.schema, against is not None or not is_over_time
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
        cells.take(measure.tap(state, number))
        values.append(measure.values(cells.pooled(0, 1))[0])
    return [models[i] for i in np.argsort(measure.member.badness(np.array(values)), kind="stable")]
