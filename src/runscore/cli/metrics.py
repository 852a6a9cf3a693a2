"""The catalogue on the command line: the syntax of `--metrics`, and the command that lists it."""

import inspect
import json
import re
from collections import Counter
from difflib import get_close_matches
from typing import Any

import click

from runscore.core.settings import KINDS
from runscore.metrics.catalogue import CATALOGUE, R2
from runscore.metrics.forecasts import FORECASTS
from runscore.metrics.metric import Metric, default_key
from runscore.metrics.suite import Suite

_ITEM = re.compile(r"(?:(?P<key>[^:=]+)=)?(?P<name>[^:]*)(?::(?P<settings>.*))?", re.DOTALL)
_OTHER_NAMES = {"nse": (R2, "The Nash–Sutcliffe efficiency, which is R² by another name.")}


def _kinds() -> dict[str, type[Metric]]:
    """The catalogue, and the metrics that `--import` has defined. Those may replace its names."""
    context = click.get_current_context(silent=True)
    modules = context.find_root().params.get("modules", ()) if context else ()
    own = [k for k in KINDS.values() if issubclass(k, Metric) and k.__module__ in modules]
    kinds = [*CATALOGUE.values(), *FORECASTS.values(), *own]
    return {default_key(kind): kind for kind in kinds if not kind.__name__.startswith("_")}


def parse_metrics(text: str) -> Suite:
    """A suite from a list of `[KEY=]NAME[:SETTING]...`, where a setting is `[NAME=]VALUE`.

    A metric that comes more than once has its settings in its key.

    >>> list(parse_metrics("mae,p99=error_quantile:0.99,adjusted_r2:3,adjusted_r2:4").members)
    ['mae', 'p99', 'adjusted_r2_3', 'adjusted_r2_4']
    """
    items = [_parse_item(item) for item in text.split(",")]
    uses = Counter(type(metric) for key, _, metric in items if not key)
    members: dict[str, Any] = {}
    for key, settings, metric in items:
        suffix = settings if uses[type(metric)] > 1 else []
        key = key or re.sub(r"\W", "_", "_".join([default_key(type(metric)), *suffix]))
        if key in members or key == "on_invalid":
            raise ValueError(f"the key {key!r:.80} is taken: name another, as in other=mae")
        members[key] = metric
    return Suite(**members)


def _parse_item(item: str) -> tuple[str | None, list[str], Metric]:
    parts = _ITEM.fullmatch("".join(item.split()))
    assert parts  # the pattern matches any text
    kind = _kind_called(parts["name"])
    settings = parts["settings"].split(":") if parts["settings"] else []
    pairs = [setting.rpartition("=") for setting in settings]
    by_place = [_value(value) for name, _, value in pairs if not name]
    by_name = {name: _value(value) for name, _, value in pairs if name}
    if len(by_place) + len(by_name) < len(settings):
        raise ValueError(f"{item!r:.80} gives a setting twice")
    if by_place and _takes_levels(kind):
        by_place = [by_place]
    name = parts["name"].lower()
    try:
        key = parts["key"] or (name if name in _OTHER_NAMES else None)
        return key, settings, kind(*by_place, **by_name)
    except TypeError as error:
        raise ValueError(f"{error}; write {usage(kind)}") from None


def _takes_levels(kind: type[Metric]) -> bool:
    return next(iter(inspect.signature(kind).parameters)) == "levels"


def _kind_called(name: str) -> type[Metric]:
    for key, kind in _kinds().items():
        if name.lower() in (key, kind.__name__.lower()):
            return kind
    if name.lower() in _OTHER_NAMES:
        return _OTHER_NAMES[name.lower()][0]
    near = get_close_matches(name[:80].lower(), _kinds())
    advice = f"did you mean {' or '.join(near)}?" if near else "`runscore metrics` lists them"
    raise ValueError(f"there is no metric {name!r:.80}: {advice}")


def _value(text: str) -> Any:
    for convert in (int, float):
        try:
            return convert(text)
        except ValueError:
            continue
    return {"true": True, "false": False, "none": None}.get(text.lower(), text)


def usage(kind: type[Metric]) -> str:
    """How a metric is written, with its settings and their defaults."""
    settings = [
        f":{name.upper()}" if each.default is each.empty else f"[:{name}={each.default}]"
        for name, each in inspect.signature(kind).parameters.items()
        if name != "on_invalid"
    ]
    return default_key(kind) + "".join(settings).replace(":LEVELS", ":LEVEL...")


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def metrics(as_json: bool) -> None:
    """List the metrics that --metrics takes.

    Settings follow the name, by place or by name: pinball:0.9, mape:zeros=skip, wql:0.1:0.5:0.9.
    KEY= before a metric names its result: p99=error_quantile:0.99.
    """
    summaries = {
        usage(kind): " ".join((kind.__doc__ or "").partition("\n\n")[0].split())
        for kind in _kinds().values()
    }
    summaries |= {name: summary for name, (_, summary) in _OTHER_NAMES.items()}
    if as_json:
        click.echo(json.dumps(summaries))
        return
    formatter = click.HelpFormatter(max_width=120)
    formatter.write_dl(list(summaries.items()), col_max=36)
    click.echo(formatter.getvalue(), nl=False)
