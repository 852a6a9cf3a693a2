"""`runscore watch`: its options, and the monitor that they describe."""

from __future__ import annotations

from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import click

import runscore as rs
from runscore.cli import options
from runscore.cli.durations import parse_duration
from runscore.cli.gates import RULE, exit_if_failed, load_baseline
from runscore.cli.options import DURATION, FILE, Parsed
from runscore.rules.syntax import Rule
from runscore.wrappers.windows import USUAL_AHEAD


def _parse_window(text: str) -> int | timedelta:
    return int(text) if text.isdecimal() else parse_duration(text)


def _option(*names: str, **settings: Any) -> Callable[[Any], Any]:
    return click.option(*names, show_default=True, **settings)


def _choice(name: str, *values: str, help: str) -> Callable[[Any], Any]:
    return _option(name, type=click.Choice(values), default=values[0], help=help)


@click.command()
@options.column("--y-true", default="y_true", help="The targets.")
@options.column("--y-pred", default="y_pred", help="The predictions.")
@_option("--id", metavar="COL", default="id", help="What ties a label to its prediction.")
@_option(
    "--time", "t", metavar="COL", default="t", help="ISO 8601, or seconds since 1970; else now."
)
@_option("--weight", "w", metavar="COL", default="w", help="The predictions' weights; else 1.")
@options.by
@_option(
    "--max-groups", type=int, help="Count further keys' rows as invalid. Default: 4 GB's worth."
)
@options.metrics
@options.interval
@_option("--window", type=Parsed("length", _parse_window), help="Score the last 1h, or 500 rows.")
@options.every
@options.tz
@_option("--max-wait", type=DURATION, default="1d", help="How long a row waits for its other half.")
@_option(
    "--max-ahead",
    type=DURATION,
    help="How far past the real time a replay's --window may go. Default: 1d.",
)
@_option("--max-pending", default=1_000_000, help="How many rows may wait at once.")
@_choice("--clock", "wall", "event", help="Follow the real time, or for a replay the latest row's.")
@_choice("--count-at", "label", "prediction", help="Whose time a pair counts at.")
@_choice("--on-repeat", "first", "last", help="Which of two pending values for an id is kept.")
@_option("--alert", "alerts", type=RULE, multiple=True, help="Such as 'mae>8'. Repeatable.")
@_option("--min-count", default=0, help="With fewer rows, a group's alerts have no data.")
@_option("--hold", type=DURATION, help="How long a rule must be true before its alert fires.")
@_option("--require", type=RULE, multiple=True, help="Exit with 3 unless this holds at the end.")
@_option("--baseline", type=FILE, metavar="STATE", help="For rules such as 'mae>1.2*baseline'.")
@_option("--json", "as_json", is_flag=True, help="Print lines of JSON on a terminal too.")
@_option("--listen", type=FILE, metavar="SOCKET", help="Read this Unix socket, not standard input.")
@_option("--state", type=FILE, help="Resume from this file, and keep it up to date.")
@_option("--checkpoint", type=DURATION, default="5s", help="How often to write --state.")
@_option("--refresh", type=DURATION, default="1s", help="How often to show the results.")
@_option("--port", type=click.IntRange(0, 65535), help="Serve Prometheus metrics on this port.")
@_option("--host", default="127.0.0.1", help="The address that --port listens on.")
def watch(
    require: tuple[Rule, ...],
    baseline: Path | None,
    as_json: bool,
    listen: Path | None,
    state: Path | None,
    checkpoint: timedelta,
    refresh: timedelta,
    port: int | None,
    host: str,
    **given: Any,
) -> None:
    """Score a live stream of JSON Lines, in which labels may come late.

    A line is a complete row, or a prediction or a label with an id:

    \b
        {"y_true": 31, "y_pred": 28.5}
        {"id": "a7", "y_pred": 28.5}
        {"id": "a7", "y_true": 31}

    A terminal gets a live table, and a pipe a line of JSON at each refresh and at the end.
    """
    from runscore.cli.watch_display import Display
    from runscore.monitoring.lines import Schema
    from runscore.monitoring.watcher import Watcher

    names = {role: given[role] for role in ("id", "y_true", "y_pred", "t", "w")}
    if listen and any(role != name for role, name in names.items()):
        raise click.UsageError("--listen reads the fields that clients send, under their own names")
    display, reference = Display(as_json), load_baseline(baseline, require + given["alerts"])
    try:
        schema = Schema(**names, by=given["by"])
        monitor = _monitor(given, display.announce, reference)
        if require:  # a bad rule is refused at the start
            rs.check(monitor.metric, require, baseline=reference)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    watcher = Watcher(monitor, schema, display.complain)
    with watcher, display:
        if state:
            watcher.keep_state(state, checkpoint.total_seconds())
        if port is not None:
            display.say(f"serving metrics at {watcher.serve_metrics(host, port)}")
        if listen:
            watcher.listen(listen)
            display.say(f"listening on {listen}")
        else:
            watcher.read(0)
        watcher.run(lambda: display.show(monitor), refresh.total_seconds())
    if watcher.interrupted:
        raise KeyboardInterrupt
    if require:
        exit_if_failed(rs.check(monitor.snapshot(), require, baseline=reference))


def _monitor(given: dict[str, Any], on_change: Any, baseline: Any) -> rs.Monitor:
    if not given["alerts"] and (given["min_count"] or given["hold"]):
        raise ValueError("--min-count and --hold need --alert")
    settings = given["min_count"], given["hold"] or timedelta(0), on_change
    return rs.Monitor(
        _accumulator(**given),
        given["max_wait"],
        given["max_pending"],
        given["count_at"],
        given["clock"],
        given["on_repeat"],
        alerts=[rs.Alert(rule.text, *settings, baseline=baseline) for rule in given["alerts"]],
    )


def _accumulator(
    suite: Any,
    interval: bool,
    window: Any,
    every: Any,
    tz: str | None,
    by: Any,
    max_groups: int | None,
    max_ahead: timedelta | None,
    **_: Any,
) -> rs.Accumulator:
    if window is not None and every:
        raise ValueError("give either --window or --every")
    if max_ahead and not isinstance(window, timedelta):
        raise ValueError("--max-ahead needs a --window of time")
    if tz and not every:
        raise ValueError("--tz needs --every")
    if max_groups is not None and not by:
        raise ValueError("--max-groups needs --by")
    metric = rs.WithInterval(suite) if interval else suite
    if every:
        metric = rs.Timeline(metric, every, tz or "UTC")
    elif isinstance(window, timedelta):
        metric = rs.TimeRolling(metric, window, max_ahead=max_ahead or USUAL_AHEAD)
    elif window is not None:
        metric = rs.Rolling(metric, window)
    return rs.GroupBy(metric, by, max_groups) if by else metric
