"""The views, and the fields of lines, that the options of `runscore watch` describe."""

from __future__ import annotations

from datetime import timedelta
from typing import Any

import runscore as rs
from runscore.cli import options
from runscore.monitoring.joining.form import MODEL, argument
from runscore.monitoring.service.decoding import Naming
from runscore.sources.columns import Columns
from runscore.wrappers.windows import USUAL_AHEAD


def views(given: dict[str, Any]) -> Any:
    """A lone accumulator; or a dict of some of "now", "history" and "race"."""
    window, every, by = given["window"], given["every"], given["by"]
    _require_sense(**given)
    suite = given["suite"]
    if len(given["y_pred"]) > 1:
        metric = _compared(suite, given["y_pred"])
    else:
        metric = rs.WithInterval(suite) if given["interval"] else suite
    chosen = {}
    if window is not None or not every:
        chosen["now"] = _grouped(_windowed(metric, window, given), by, given)
    if every:
        chosen["history"] = _grouped(rs.Timeline(metric, every, given["tz"] or "UTC"), by, given)
    if given["models"]:
        board = rs.Leaderboard(suite, given["models"])
        chosen["race"] = _windowed(board, window if isinstance(window, timedelta) else None, given)
    return chosen if len(chosen) > 1 else chosen.popitem()[1]


def _require_sense(**given: Any) -> None:
    is_timed, by = isinstance(given["window"], timedelta), given["by"]
    if given["max_ahead"] and not is_timed:
        raise ValueError("--max-ahead needs a --window of time")
    if (given["tz"] or given["retention"]) and not given["every"]:
        raise ValueError("--tz and --retention need --every")
    if given["max_groups"] is not None and not by:
        raise ValueError("--max-groups needs --by")
    if given["forget_after"] is not None and not (by and is_timed):
        raise ValueError("--forget-after needs --by and a --window of time")
    if len(given["y_pred"]) > 1 and (given["models"] or MODEL in by):
        raise ValueError("models come either in several --y-pred fields, or by the field model")


def _compared(suite: Any, fields: tuple[str, ...]) -> Any:
    return rs.Compare(suite, models=fields) if len(fields) == 2 else rs.Leaderboard(suite, fields)


def _windowed(metric: Any, window: int | timedelta | None, given: dict[str, Any]) -> Any:
    if isinstance(window, timedelta):
        return rs.TimeRolling(metric, window, max_ahead=given["max_ahead"] or USUAL_AHEAD)
    return metric if window is None else rs.Rolling(metric, window)


def _grouped(metric: Any, by: tuple[str, ...], given: dict[str, Any]) -> Any:
    periods = given["forget_after"]
    patience = {} if periods is None else {"forget_after": periods or None}
    return rs.GroupBy(metric, by, given["max_groups"], **patience) if by else metric


def naming(given: dict[str, Any]) -> Naming:
    """The fields are named as `score` names columns."""
    named = {role: given[role] for role in ("id", "t", "w", "y_true") if given[role]}
    suite, models = given["suite"], given["y_pred"]
    blueprint = (_compared(suite, models) if len(models) > 1 else suite).blueprint
    schema, inputs = blueprint.schema, options.split_vectors(given["inputs"], suite)
    if unknown := [name for name in inputs if name not in schema.inputs[1:]]:
        raise ValueError(f"the metrics take no {unknown[0]}, but {', '.join(schema.inputs)}")
    inputs = ({"y_pred": models} if models else {}) | inputs
    # What is not named keeps its usual field, so any name that passes will do for it.
    others = {name: f"{{model}} {name}" for name in schema.inputs[1:] if len(models) > 1}
    try:
        roles = Columns.named(blueprint, **others | inputs).roles
    except TypeError as error:
        raise ValueError(str(error)) from None
    fields = {argument(each): roles[each.name] for each in schema.values if each.input in inputs}
    named |= {name: own[0] for name, own in fields.items() if len(own) == 1}
    spread = {name: own for name, own in fields.items() if len(own) > 1}
    return Naming(named, given["by"], given["time_format"], spread)
