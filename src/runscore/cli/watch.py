"""`runscore watch`: its options, and the monitor that they describe."""

from __future__ import annotations

import re
import signal
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import runscore as rs
from runscore.cli import options
from runscore.cli.durations import parse_duration
from runscore.cli.gates import REQUIREMENT_FAILED, RULE, exit_if_failed, load_baseline
from runscore.cli.options import DURATION, FILE, Parsed
from runscore.rules.syntax import Rule
from runscore.support.text import printable

if TYPE_CHECKING:
    from runscore.monitoring.service.inbox import Inbox
    from runscore.monitoring.service.kafka import Subscription
    from runscore.monitoring.service.watcher import Watcher
    from runscore.reporting.live import LivePage


def _parse_shard(text: str) -> tuple[int, int]:
    parts = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
    if not (parts and 1 <= int(parts[1]) <= int(parts[2])):
        raise ValueError(f"write a shard as 2/8, counting from 1, not {text!r:.80}")
    return int(parts[1]), int(parts[2])


def _parse_window(text: str) -> int | timedelta:
    return int(text) if text.isdecimal() else parse_duration(text)


def _option(*names: str, **settings: Any) -> Callable[[Any], Any]:
    return click.option(*names, show_default=True, **settings)


def _choice(name: str, *values: str, help: str) -> Callable[[Any], Any]:
    return _option(name, type=click.Choice(values), default=values[0], help=help)


@click.command()
@options.column("--y-true", help="The targets. Default: y_true.")
@options.column(
    "--y-pred", multiple=True, help="The predictions. Repeat it to compare models. Default: y_pred."
)
@_option(
    "--column",
    "inputs",
    metavar="INPUT=COL",
    multiple=True,
    callback=options.inputs,
    help="The field of a further input, such as lower={model}-lo-80 or "
    "quantiles=q10,q50,q90. Repeatable.",
)
@options.column("--id", help="What ties a label to its prediction. Default: id.")
@options.column("--time", "t", help="ISO 8601, or seconds since 1970. Default: t, or else now.")
@_option("--time-format", metavar="FORMAT", help="For other times, such as ms or %d/%m/%Y.")
@options.column("--weight", "w", help="The predictions' weights. Default: w, or else 1.")
@_option(
    "--model",
    "models",
    metavar="NAME",
    multiple=True,
    help="Rank these values of the field model, in the view race. Repeatable.",
)
@options.by
@_option(
    "--max-groups", type=int, help="Count further keys' rows as invalid. Default: 4 GB's worth."
)
@_option(
    "--forget-after",
    type=click.IntRange(0),
    metavar="N",
    help="Forget a group that has been empty for so many windows; 0 for never. Default: 10.",
)
@options.metrics
@options.interval
@_option("--window", type=Parsed("length", _parse_window), help="Score the last 1h, or 500 rows.")
@options.every
@options.tz
@_option(
    "--retention",
    type=DURATION,
    help="How long --every's buckets are kept. Default: 10,000 of them.",
)
@_option("--max-wait", type=DURATION, default="1d", help="How long a row waits for its other half.")
@_option(
    "--max-ahead",
    type=DURATION,
    help="How far past the real time a replay's --window may go. Default: 1d.",
)
@_option("--max-pending", type=int, help="How many rows may wait at once. Default: 4 GB's worth.")
@_choice("--clock", "wall", "event", help="Follow the real time, or for a replay the latest row's.")
@_choice("--count-at", "label", "prediction", help="Whose time a pair counts at.")
@_choice("--on-repeat", "first", "last", help="Which of two pending values for an id is kept.")
@_option("--alert", "alerts", type=RULE, multiple=True, help="Such as 'mae>8'. Repeatable.")
@_option(
    "--min-count",
    type=click.IntRange(0),
    metavar="N",
    help="With fewer rows, a group's alerts have no data, and the page does not list it.",
)
@_option("--hold", type=DURATION, help="How long a rule must be true before its alert fires.")
@_option(
    "--webhook", metavar="URL", envvar="RUNSCORE_WEBHOOK", help="Post each change of an alert here."
)
@_option("--require", type=RULE, multiple=True, help="Exit with 3 unless this holds at the end.")
@_option("--baseline", type=FILE, metavar="STATE", help="For rules such as 'mae>1.2*baseline'.")
@_option("--json", "as_json", is_flag=True, help="Print lines of JSON on a terminal too.")
@_option(
    "--listen",
    metavar="ADDRESS",
    multiple=True,
    help="Take events at http://127.0.0.1:8125, which also serves a live page, "
    "or at a Unix socket's path. Repeatable.",
)
@_option("--title", help="The live page's title.")
@_option("--token-file", type=FILE, help="Holds the token for HTTP. Default: $RUNSCORE_TOKEN.")
@_option("--kafka", metavar="HOST:PORT", help="Read events from these brokers.")
@_option("--topic", "topics", multiple=True, help="A topic of Kafka's. Repeatable.")
@_option(
    "--kafka-config", type=FILE, help="Lines of NAME=VALUE for Kafka's client, as for TLS or SASL."
)
@_option(
    "--shard", type=Parsed("N/M", _parse_shard), help="Read only this share of the partitions."
)
@_option("--accept-loss", is_flag=True, help="Go on although Kafka has deleted unread events.")
@_option("--state", type=FILE, help="Resume from this file, and keep it up to date.")
@_option("--checkpoint", type=DURATION, default="5s", help="How often to write --state.")
@_option("--refresh", type=DURATION, default="1s", help="How often to show the results.")
@_option(
    "--port", type=click.IntRange(0, 65535), help="Serve only Prometheus metrics, on this port."
)
@_option("--host", default="127.0.0.1", help="The address that --port listens on.")
def watch(**given: Any) -> None:
    """Score a live stream of JSON Lines, in which labels may come late.

    A line is a complete row, or a prediction or a label with an id:

    \b
        {"y_true": 31, "y_pred": 28.5}
        {"id": "a7", "y_pred": 28.5}
        {"id": "a7", "y_true": 31}

    A terminal gets a live table, and a pipe a line of JSON at each refresh and at the end.
    """
    from runscore.cli import watch_views
    from runscore.cli.watch_display import Display
    from runscore.monitoring.service.inbox import Inbox
    from runscore.monitoring.service.watcher import Watcher

    require, display = given["require"], Display(given["as_json"])
    baseline = load_baseline(given["baseline"], require + given["alerts"])
    try:
        monitor = _monitor(watch_views.views(given), given, display.announce, baseline)
        inbox = Inbox(monitor, watch_views.naming(given), display.complain)
        subscription = _subscription(**given)
        if require:  # a bad rule is refused at the start
            rs.check(monitor.snapshot(), require, baseline=baseline)
    except ValueError as error:
        raise click.UsageError(printable(str(error))) from None
    watcher = Watcher(inbox)
    with display.showing(inbox, watcher, given["webhook"]), watcher:
        for message in _start(watcher, subscription, given):
            display.say(message)
        watcher.run(display.refresh, given["refresh"].total_seconds())
    if watcher.signal == signal.SIGINT:
        raise KeyboardInterrupt
    _require_sound(inbox, is_whole=not (watcher.signal or given["state"]))
    if require:
        _gate(monitor, require, baseline)


def _monitor(views: Any, given: dict[str, Any], on_change: Any, baseline: Any) -> rs.Monitor:
    from runscore.monitoring.addresses import as_url

    has_page = any(map(as_url, given["listen"]))
    if not given["alerts"] and (given["hold"] or given["webhook"]):
        raise ValueError("--hold and --webhook need --alert")
    if given["min_count"] and not (given["alerts"] or has_page):
        raise ValueError("--min-count needs --alert, or a URL to --listen at")
    if given["title"] is not None and not has_page:
        raise ValueError("--title is the live page's, which needs a URL to --listen at")
    settings = given["min_count"] or 0, given["hold"] or timedelta(0), on_change
    names = "max_wait", "max_pending", "count_at", "clock", "on_repeat", "retention"
    return rs.Monitor(
        views,
        *(given[name] for name in names),
        alerts=[rs.Alert(rule.text, *settings, baseline=baseline) for rule in given["alerts"]],
    )


def _subscription(
    kafka: str | None,
    topics: tuple[str, ...],
    kafka_config: Path | None,
    shard: tuple[int, int] | None,
    accept_loss: bool,
    **_: Any,
) -> Subscription | None:
    if not (kafka and topics):
        if kafka or topics or kafka_config or shard or accept_loss:
            raise ValueError("--kafka and --topic go together, and Kafka's other options need them")
        return None
    from runscore.monitoring.service.kafka import Subscription

    settings = {}
    lines = kafka_config.read_text("utf-8-sig").splitlines() if kafka_config else []
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith("#"):
            name, sign, value = line.partition("=")
            if not sign:  # the line itself may be a secret
                raise ValueError(f"{kafka_config}, line {number} is not NAME=VALUE")
            settings[name.strip()] = value.strip()
    return Subscription(kafka, tuple(dict.fromkeys(topics)), settings, shard or (1, 1), accept_loss)


def _start(
    watcher: Watcher, subscription: Subscription | None, given: dict[str, Any]
) -> Iterator[str]:
    """Open the state, the servers and the sources, and say where they are."""
    from runscore.monitoring.addresses import as_url, find_token

    token = find_token(given["token_file"] and given["token_file"].read_text("utf-8-sig"))
    if given["state"]:
        watcher.keep_state(given["state"], given["checkpoint"].total_seconds())
    if given["port"] is not None:
        yield f"serving metrics at {watcher.serve_metrics(given['host'], given['port'])}"
    for address in given["listen"]:
        if url := as_url(address):
            yield f"listening on {watcher.serve(url, token, _page(given))}"
        else:
            watcher.listen(Path(address))
            yield f"listening on {address}"
    if subscription:
        watcher.consume(subscription)
    elif not given["listen"]:
        watcher.read(0)


def _page(given: dict[str, Any]) -> LivePage:
    from runscore.reporting.live import LivePage

    usual = f"Live predictions of {given['y_true']}" if given["y_true"] else "Live predictions"
    return LivePage(usual if given["title"] is None else given["title"], given["min_count"])


def _require_sound(inbox: Inbox, is_whole: bool) -> None:
    """A run on the whole of an input must not end well if its options misread that."""
    fault = inbox.diagnosis.missing_fields()
    if fault := fault or (is_whole and inbox.diagnosis.no_matches()) or None:
        raise ValueError(fault)


def _gate(monitor: rs.Monitor, rules: tuple[Rule, ...], baseline: Any) -> None:
    if monitor.lost:
        lost = f"{monitor.lost:,} of {monitor.stats.logged:,} rows were lost to a limit"
        click.echo(f"--require failed: {lost}, such as --max-groups or --max-pending", err=True)
    exit_if_failed(rs.check(monitor.snapshot(), rules, baseline=baseline))
    if monitor.lost:
        raise click.exceptions.Exit(REQUIREMENT_FAILED)
