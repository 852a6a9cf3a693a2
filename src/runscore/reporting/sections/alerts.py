"""A monitor's alerts: which groups they fire for, and since when."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from runscore.monitoring.alerts import Alert, State
from runscore.monitoring.held import Stats
from runscore.monitoring.looks import latest_table
from runscore.reporting.axes import microseconds_of
from runscore.reporting.views import ShownView
from runscore.reporting.wording import (
    Finding,
    Tone,
    counted,
    duration,
    figure,
    group_text,
    listed,
    moment,
    text,
)

MOST_GROUPS = 6
_URGENCY: tuple[State, ...] = ("firing", "pending", "ok", "no data")


class Breach(NamedTuple):
    """A group for which the rule is met."""

    group: str
    state: State
    value: str
    since: datetime
    lasted: str


class Standing(NamedTuple):
    rule: str
    quantity: str
    state: State
    """The most urgent of its groups'."""
    tally: dict[State, int]
    """The groups in each state; nothing if there are no groups."""
    breaches: list[Breach]
    hidden: int


class Alarm(NamedTuple):
    """What an explanation should answer."""

    metric: str
    since: datetime


def standing(alert: Alert, view: ShownView, now: datetime) -> Standing:
    states, since = alert.states, alert.since
    tally, is_grouped = Counter(states.values()), view.schema.grouped and not alert.is_on_count
    keys = sorted(since, key=lambda key: (states.get(key) != "firing", since[key]))
    values = _values(alert, view, now) if keys and not alert.is_on_count else {}
    breaches = [
        Breach(
            group_text(key, view.schema.key_names) * is_grouped,
            states.get(key, "pending"),
            "" if math.isnan(value := values.get(key, math.nan)) else figure(value),
            datetime.fromtimestamp(math.floor(since[key]), now.tzinfo),
            duration(timedelta(seconds=max(0, now.timestamp() - since[key])), exactly=False),
        )
        for key in keys[:MOST_GROUPS]
    ]
    found = {state: tally[state] for state in _URGENCY if tally[state]}
    return Standing(
        text(alert.rule),
        alert.rule.name,
        next(iter(found), "no data"),
        found if is_grouped else {},
        breaches,
        len(keys[MOST_GROUPS:]),
    )


def _values(alert: Alert, view: ShownView, now: datetime) -> dict[Any, float]:
    table = latest_table(view.whole, microseconds_of(now) * 1000)
    return {table.key(row): value for row, value in enumerate(table.column(alert.rule.name))}


def alarm(standings: Sequence[Standing]) -> Alarm | None:
    """The latest to have begun, of the alerts on a metric that fire."""
    alarms = [
        Alarm(each.quantity.partition(".")[0], each.breaches[0].since)
        for each in standings
        if each.state == "firing" and each.breaches and each.quantity not in Stats._fields
    ]
    return max(alarms, key=lambda each: each.since, default=None)


def findings(standings: Sequence[Standing]) -> list[Finding]:
    """A line for each of the first few alerts that fire, or else one for them all."""
    if firing := [each for each in standings if each.state == "firing" and each.breaches]:
        return list(map(_firing, firing[:3]))
    if not standings:
        return []
    tally = Counter(each.state for each in standings)
    detail = f", but {counted(tally['pending'], 'rule')} may soon" * bool(tally["pending"])
    detail += f"; there is no data for {counted(tally['no data'], 'rule')}" * bool(tally["no data"])
    tone: Tone = "good" if tally["ok"] == len(standings) else "warning"
    return [Finding("Alerts", "alerts", "No alert is firing", f"{detail}.", tone)]


def _firing(standing: Standing) -> Finding:
    first, count = standing.breaches[0], standing.tally.get("firing", 0)
    names = [each.group for each in standing.breaches if each.state == "firing"]
    where = f" for {counted(count, 'group') if count > 4 else listed(names)}" * bool(count)
    detail = f", {'the first of them ' * (count > 1)}since {moment(first.since)}."
    return Finding("Alert", "alerts", f"{standing.rule} is firing{where}", detail, "bad")
