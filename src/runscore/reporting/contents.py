"""Gathers all that the page shows. Each section takes the first view that has what it needs."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from runscore.core.accumulator import Accumulator
from runscore.inputs.calendars import find_zone
from runscore.monitoring.monitor import Monitor
from runscore.reporting import charts
from runscore.reporting.distribution import PERCENTILES, distribution_of
from runscore.reporting.sections import (
    alerts,
    calibration,
    changes,
    duel,
    groups,
    headline,
    history,
    join,
    leaderboard,
)
from runscore.reporting.sections.alerts import Standing
from runscore.reporting.sections.join import Join
from runscore.reporting.series import frozen
from runscore.reporting.views import ShownView
from runscore.reporting.wording import counted, listed, moment, text
from runscore.sources.keys import join_spellings


class _Monitored(NamedTuple):
    """What only a monitor has."""

    clock: str = ""
    alerts: Sequence[Standing] = ()
    join: Join | None = None


def contents(
    source: Accumulator | Monitor,
    title: str | None,
    by: str | None,
    min_count: int | None,
    faults: Sequence[str] = (),
    is_live: bool = False,
) -> dict[str, Any]:
    """A page that `is_live` is read again and again, so it asks more of a change."""
    views = _views(source)
    first = views[0]
    timed = next((view for view in views if view.is_timeline), None)
    raced = next((view for view in views if view.schema.compares), None)
    grouped = next((view for view in views if view.schema.grouped), None)
    boards = leaderboard.boards(raced) if raced else []
    monitored = _of_monitor(source, views, faults) if isinstance(source, Monitor) else _Monitored()
    alarm = alerts.alarm(monitored.alerts)
    least = partial(_least_rows, min_count)
    changed = changes.changes(timed, least(timed), alarm, is_live) if timed else None
    fought = duel.duel(raced, least(raced)) if raced and raced.schema.grouped else None
    quantiles, intervals = calibration.of_quantiles(first), calibration.of_intervals(first)
    distribution = distribution_of(first.total, first.best_models) if first.can_merge else None
    findings = [
        *alerts.findings(monitored.alerts),
        *(monitored.join.findings if monitored.join else []),
        *headline.findings(first),
        *map(leaderboard.finding, boards),
        *(each.finding for each in (fought, changed) if each),
        *calibration.findings(quantiles, intervals),
    ]
    headlined = [view for view in views if view is first or view not in (timed, raced)]
    if raced is first and boards and len(first.members) == 1 and not first.schema.per_output:
        headlined.remove(first)  # the leaderboard has all of it
    return {
        "title": _usual_title(first) if title is None else title,
        "facts": _facts(first, timed, grouped, monitored.clock),
        "warnings": _warnings(first.whole),
        "findings": findings,
        "views": views,
        "headlines": [(view, headline.tiles(view)) for view in headlined],
        "raced": raced,
        "boards": boards,
        "quantiles": quantiles,
        "intervals": intervals,
        "uncalibrated": "" if quantiles or intervals else calibration.missing_metric(first),
        "duel": fought,
        "changes": changed,
        "timed": timed,
        "history": timed and history.history(timed, changed.why.since if changed else None),
        "grouped": grouped,
        "weakest": grouped and groups.weakest(grouped, by, least(grouped)),
        "by": by,
        "distribution": distribution,
        "histogram": distribution and charts.histogram(distribution),
        "percentiles": PERCENTILES,
        "alarm": alarm,
        **monitored._asdict(),
    }


def _views(source: Accumulator | Monitor) -> list[ShownView]:
    if not isinstance(source, Monitor):
        return [ShownView(frozen(source)[0])]
    names = source.views or [None]
    return [ShownView(join_spellings(source.snapshot(name)), name) for name in names]


def _least_rows(min_count: int | None, view: ShownView) -> int:
    if min_count is None and view.schema.grouped:
        return groups.usual_min_count(view.by_group.counts)
    return min_count or 0


def _of_monitor(monitor: Monitor, views: list[ShownView], faults: Sequence[str]) -> _Monitored:
    zone = next((view.blueprint.zone for view in views if view.is_timeline), "UTC")
    seconds, named = monitor.now, {view.name: view for view in views}
    now = datetime.fromtimestamp(seconds or 0, find_zone(zone))
    return _Monitored(
        "" if seconds is None else f"{moment(now.replace(microsecond=0))} ({zone})",
        [alerts.standing(alert, named.get(alert.view, views[0]), now) for alert in monitor.alerts],
        join.join(monitor, faults),
    )


def _usual_title(view: ShownView) -> str:
    models, keys = view.schema.models, [text(name) for name in view.schema.key_names or ()]
    subject = f"{len(models)} models compared" if models else "Prediction accuracy"
    if len(models) == 2 and view.schema.has_names:
        subject = " against ".join(map(text, models))
    return f"{subject} by {listed(keys)}" if keys else subject


def _facts(
    first: ShownView, timed: ShownView | None, grouped: ShownView | None, clock: str
) -> list[str]:
    facts = [f"As of {clock}"] if clock else []
    facts += [counted((timed or first).whole.count, "row")]
    facts += [counted(len(grouped.whole), "group")] if grouped else []
    facts += [timed.span] if timed and timed.span and not clock else []
    return facts + ([f"{first.confidence} intervals"] if first.schema.has_blocks else [])


def _warnings(whole: Any) -> list[str]:
    counts = [
        (whole.skipped, "invalid row", "skipped"),
        (whole.unpredicted, "label", "without a prediction"),
        (getattr(whole, "late", 0), "row", "too late for the window"),
    ]
    return [f"{counted(count, noun)} {fate}" for count, noun, fate in counts if count]
