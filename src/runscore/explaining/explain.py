"""`explain`: from what the user gives to the question that it asks."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any, Literal

from runscore.core.accumulator import Accumulator
from runscore.core.blueprint import Level
from runscore.core.settings import checked, template_spec
from runscore.explaining.history import Part
from runscore.explaining.measure import Measure
from runscore.explaining.models import choose_models
from runscore.explaining.onsets import Onset
from runscore.explaining.reading import Reader
from runscore.explaining.results import Explanation, NothingToExplain
from runscore.explaining.rows import RowsOfModels, RowsOfPeriods, Sides
from runscore.explaining.sentences import sentences
from runscore.explaining.states import Models, Periods
from runscore.metrics.catalogue import MAE
from runscore.sources.columns import names_in
from runscore.sources.models import comparing
from runscore.sources.notation import Notation
from runscore.sources.running import Sources
from runscore.wrappers.groups import GroupBy
from runscore.wrappers.outputs import naming_outputs
from runscore.wrappers.timeline import bucket_edge


def explain(
    before: Any,
    after: Any = None,
    *,
    metric: Any = None,
    features: Hashable | Sequence[Hashable] = None,
    since: Any = None,
    model: str | None = None,
    against: str | None = None,
    looks: Literal["one", "any"] = "one",
    **reading: Any,
) -> Explanation:
    """Why a metric changed: when, where, and how much of it is only a move of traffic.

    Give two states with the same keys; or one with a `Timeline`, which is cut where the change
    began unless `since` says; or one with several models, to learn where `model` and `against`
    differ. With a timeline, `model` or `since` alone asks instead how one model has changed.
    A monitor stands for its first view that can answer, and each of two for its first view.

    `metric` chooses one of a suite, by default the first. `features` chooses among the keys' names.
    `looks="any"` is stricter about noise, for a timeline that is explained again as it grows.

    Or give sources of rows, with a `metric` (by default MAE) and the columns to search. Numeric
    `features` are cut into ranges, and a `key` never is. The other arguments are `score`'s.

    >>> from runscore import MAE, GroupBy
    >>> old, new = GroupBy(MAE(), "city"), GroupBy(MAE(), "city")
    >>> old.update([1, 3], [0, 0], key=["Oslo", "Rome"])
    >>> new.update([1, 5, 5, 5], [0, 0, 0, 0], key=["Oslo", "Rome", "Rome", "Rome"])
    >>> why = explain(old, new)
    >>> why.change, why.mix, why.within, why.segments[0].where
    (2.0, 0.5, 1.5, {'city': 'Rome'})
    """
    if after is None and _is_monitor(before):
        before = view_to_explain(before, since is not None, not (model is against is None))
    before, after = (each.snapshot() if _is_monitor(each) else each for each in (before, after))
    given = [before] if after is None else [before, after]
    if len({isinstance(each, Accumulator) for each in given}) > 1:
        raise TypeError("explain takes two states or two sources of rows, not one of each")
    is_history = after is None and _is_timeline(before)
    if since is not None and not is_history:
        raise TypeError("since= (--since) is for one state with a timeline")
    if checked("looks", looks, Literal["one", "any"]) == "any" and not is_history:
        raise TypeError("looks='any' is for one state with a timeline")
    if against is not None and not (after is since is None):
        raise TypeError("against= (--against) compares two models on the same rows, at no date")
    if not isinstance(before, Accumulator):
        return _of_rows(given, metric, names_in(features), model, against, reading)
    for name in reading:
        raise TypeError(f"explain takes no {name}= with states: that is for sources of rows")
    states = [_searchable(state, names_in(features)) for state in given]
    return _of_states(states, Measure(states, metric, looks), since, model, against)


def _is_monitor(given: Any) -> bool:
    return hasattr(type(given), "set_alerts")  # monitors are in a later layer


def view_to_explain(monitor: Any, needs_times: bool, needs_models: bool) -> Accumulator:
    """The first view that has what the question needs; or else the first, which is then refused."""

    def can_answer(name: str) -> bool:
        view = monitor.metric[name]
        has_times, has_models = _is_timeline(view), view.blueprint.schema.compares
        return (has_times or has_models) and has_times >= needs_times and has_models >= needs_models

    chosen: Accumulator = monitor.snapshot(next(filter(can_answer, monitor.views), None))
    return chosen


def _is_timeline(state: Any) -> bool:
    return isinstance(state, Accumulator) and state.blueprint.bucket_start is not None


def _searchable(state: Accumulator, features: tuple[Any, ...]) -> Accumulator:
    blueprint = state.blueprint
    if blueprint.ordered and blueprint.schema.grouped:
        raise ValueError(
            f"{blueprint.spec} has no total to explain, since each group has a window of its own "
            "rows: use a window of time"
        )
    if not state.count:
        raise NothingToExplain(f"there is nothing to explain: {blueprint.spec} has no rows")
    known = blueprint.schema.key_names or ()
    for name in (name for name in features if name not in known):
        raise ValueError(f"{name!r:.80} is not among the keys' names: {', '.join(known) or 'none'}")
    return state.rollup(*features) if isinstance(state, GroupBy) and features else state


def _of_states(
    states: list[Accumulator], measure: Measure, since: Any, model: str | None, against: str | None
) -> Explanation:
    first, *others = states
    racing = max(reversed(states), key=lambda state: state.blueprint.schema.compares)
    is_over_time = bool(others) or (_is_timeline(first) and not (model is since is None))
    model, against = choose_models(measure, racing, model, against, is_over_time)
    is_by_group = first.blueprint.schema.grouped and against is None
    searches = measure.searches() if is_by_group else [measure]
    case: Callable[[Measure], Periods]
    if against is not None:
        frozen = _frozen(first)
        case = partial(Models, parts=[Part(frozen, _place(first, it)) for it in (against, model)])
    elif others:
        states = [first, _keyed_like(first, others[0])]
        case = partial(Periods, parts=[Part(state, _place(state, model)) for state in states])
    elif _is_timeline(first):
        edge = None if since is None else bucket_edge(first, since, "since")
        case = partial(Onset, part=Part(first, _place(first, model)), since=edge)
    else:
        raise TypeError(
            f"explain needs a second state to compare {first.blueprint.spec} with, "
            "since it has neither a timeline nor several models"
        )
    why, *closer = (case(search).explanation() for search in searches)
    why = next((other for other in closer if _confirms(other, why)), why)
    why = replace(why, skipped=sum(state.skipped for state in states))
    return _worded(why, measure, model, against, first.blueprint.schema.grouped)


def _confirms(closer: Explanation, first: Explanation) -> bool:
    """Whether a closer search finds something, and all that the first did. Its dates are better."""
    found = [segment.where for segment in closer.segments if segment.significant]
    return bool(found) and all(each.where in found for each in first.segments if each.significant)


def _keyed_like(before: Accumulator, after: Accumulator) -> Accumulator:
    """The later state, with the parts of its keys in the order of the earlier's."""
    old, new = (state.blueprint.schema for state in (before, after))
    names, others = old.key_names or new.key_names or (), new.key_names or old.key_names or ()
    if old.grouped != new.grouped or {*names} != {*others}:
        raise ValueError(
            f"cannot compare {before.blueprint.spec} with {after.blueprint.spec}: their keys "
            "differ. Name those that both have with features= (--by)"
        )
    return after if names == others else _searchable(after, names)


def _frozen(state: Any) -> Any:
    """A copy, which can be read twice. Its buckets are pooled, as they are for its own bounds."""
    if not _is_timeline(state):
        return state.copy()
    return state.pooled() if isinstance(state, GroupBy) else state.total()


def _of_rows(
    given: list[Any],
    metric: Any,
    features: tuple[Any, ...],
    model: str | None,
    against: str | None,
    roles: dict[str, Any],
) -> Explanation:
    keys, blocks = (names_in(roles.pop(role, None)) for role in ("key", "block"))
    notation = Notation(**{f.name: roles.pop(f.name) for f in fields(Notation) if f.name in roles})
    others = {f.name: roles.pop(f.name) for f in fields(Sources)[1:] if f.name in roles}
    names = list(dict.fromkeys([*keys, *features]))
    if not names:
        raise TypeError("name the columns to search with features= (--feature) or key= (--by)")
    reader = Reader(_template(metric, roles), [*names, *blocks])
    batches = [reader.read(Sources(source, **others), roles, notation) for source in given]
    measure = Measure([reader.total])
    model, against = choose_models(measure, reader.total, model, against, len(given) > 1)
    if against is None and len(given) < 2:
        raise TypeError("explain needs a second source of rows, or several models in y_pred")
    models = [_place(reader.total, each) for each in (against or model, model)]
    sides = Sides(measure, [(batches[0], models[0]), (batches[-1], models[1])])
    columns = [reader.column(i, name in keys, min(sides.sizes)) for i, name in enumerate(names)]
    ways = [reader.labels(len(names) + i) for i in range(len(blocks))]
    why = (RowsOfPeriods if against is None else RowsOfModels)(sides, columns, ways).explanation()
    return _worded(replace(why, skipped=reader.total.skipped), measure, model, against, True)


def _template(metric: Any, roles: dict[str, Any]) -> Accumulator:
    template = MAE() if metric is None else metric
    if not isinstance(template, Accumulator) or template.blueprint.level > Level.INTERVAL:
        raise TypeError(
            f"metric must be one such as MAE(), without groups or windows, not {metric!r:.200}"
        )
    template_spec(template)  # refuses one that holds rows
    schema, models = template.blueprint.schema, list(map(str, names_in(roles.get("y_pred"))))
    if len(models) > 1 and not (schema.compares or schema.per_output):
        template = comparing(template, models)
    named: Accumulator = naming_outputs(template, names_in(roles.get("y_true")))
    return named


def _place(state: Accumulator, model: str | None) -> int:
    """A state with one model stands for any."""
    models = state.blueprint.schema.models
    if models and model not in models:
        raise ValueError(f"{model!r:.80} is not among the models of {state.blueprint.spec}")
    return models.index(model) if models else 0


def _worded(
    why: Explanation, measure: Measure, model: str | None, against: str | None, has_groups: bool
) -> Explanation:
    why = replace(why, model=model, against=against)
    return replace(why, sentences=sentences(why, measure, has_groups))
