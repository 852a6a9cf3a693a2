"""Exposes an accumulator or a monitor to Prometheus, through `prometheus_client`."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from runscore.core.engine import state_of
from runscore.core.settings import checked
from runscore.core.snapshot import Snapshot
from runscore.inference.views import RankingView
from runscore.monitoring.alerts import STATES, Alert
from runscore.reporting.series import frozen, series_of
from runscore.reporting.wording import LONGEST_TEXT, key_parts
from runscore.support.extras import require_extra
from runscore.wrappers.wrapper import require_within

if TYPE_CHECKING:
    from prometheus_client.core import Metric

    from runscore.core.accumulator import Accumulator
    from runscore.monitoring.monitor import Monitor

__all__ = ["Collector"]

REMAINDER = "(other)"
MOST_FIRING = 1000  # groups that are named for one alert
Labels = dict[str, str]

_core = require_extra("prometheus_client.core", "prometheus")
_MONITOR_HELP = {
    "logged": "Predictions and labels logged.",
    "matched": "Pairs of a prediction and its label.",
    "pending": "Predictions and labels that wait for their other half.",
    "expired": "Predictions and labels that waited longer than max_wait.",
    "evicted": "Predictions and labels that were left out under overload.",
    "duplicate": "Predictions and labels that repeated an id.",
    "invalid": "Predictions and labels with a bad value.",
    "further": "Predictions scored against a label that had met another model's.",
}


class Collector:
    """Reads `source` at each scrape. Its series are named `namespace_...`.

    `max_groups` groups get labels of their own: those with rows at present, and among them the
    first seen. The rest are merged under the label value "(other)". A monitor's views after the
    first have their names added to the namespace.

    >>> from prometheus_client import CollectorRegistry
    >>> from runscore import MAE
    >>> mae, registry = MAE(), CollectorRegistry()
    >>> registry.register(Collector(mae))
    >>> mae.update(3, 2.5)
    >>> registry.get_sample_value("runscore_mae")
    0.5
    """

    def __init__(
        self, source: Accumulator | Monitor, namespace: str = "runscore", max_groups: int = 100
    ) -> None:
        self.source = source
        self.namespace = _identifier(checked("namespace", namespace, str))
        self.max_groups = checked("max_groups", max_groups, int)
        require_within("max_groups", max_groups, 0, 1_000_000)
        blueprint = frozen(source)[0].blueprint
        self._key_names = blueprint.schema.key_names
        self._label_names = [_identifier(name) for name in self._key_names or ["key"]]
        schema, self.is_grouped = blueprint.schema, blueprint.schema.grouped
        own_labels = ["output"] * schema.per_output + ["side"] * schema.is_pair
        # Two models are told apart by their sides, so a key may keep the label "model".
        self._names_models = schema.has_names and not (
            schema.is_pair and "model" in self._label_names
        )
        own_labels += ["model"] * self._names_models
        _require_distinct("labels", self._label_names + own_labels)
        # Series of several outputs appear only with the first row, so their names are checked too.
        _require_distinct("metrics", [self._name(key) for key in blueprint.view.members])
        self._views = {
            name: Collector(source.metric[name], f"{self.namespace}_{name}", max_groups)  # type: ignore[union-attr]
            for name in getattr(source, "views", ())[1:]
        }
        families = list(self.describe())
        totals = [f"{each.name}_total" for each in families if each.type == "counter"]
        _require_distinct("metrics", [each.name for each in families] + totals)

    def describe(self) -> Iterator[Metric]:
        """Lets a registry refuse a second collector with the same namespace."""
        return self.collect()

    def collect(self) -> Iterator[Metric]:
        source: Any = self.source
        accumulator, monitor_counts = frozen(source)
        yield from self.families(accumulator, _clock_of(source))
        for name, collector in self._views.items():
            yield from collector.families(source.snapshot(name), _clock_of(source))
        for name, count in monitor_counts.items():
            family = self._gauge if name == "pending" else self._counter
            yield family(f"monitor_{name}", _MONITOR_HELP[name], count)
        if monitor_counts:
            about = "The share of ids that are scored, which is below 1 under overload."
            yield self._gauge("monitor_sampled_ratio", about, source.sampled)
        if alerts := getattr(source, "alerts", ()):
            yield self._alert_states(alerts)
            yield self._firing(alerts)

    def families(self, accumulator: Any, until: float) -> Iterator[Metric]:
        """The series of a copy of the source, or of its first view, without later buckets."""
        if accumulator.blueprint.schema.grouped:
            seen = len(accumulator)
            yield self._gauge("groups", "Groups seen.", seen)
            about = f"Groups past the cap, shown as {REMAINDER}."
            yield self._gauge("other_groups", about, max(0, seen - self.max_groups))
            _forget_past(accumulator, until)
            yield from self._groups(accumulator, until)
        else:
            yield from self._results(Snapshot.of(accumulator), [{}], until)
        yield self._counter("skipped_rows", "Invalid rows skipped.", accumulator.skipped)
        if hasattr(accumulator, "late"):
            yield self._counter("late_rows", "Rows older than the window.", accumulator.late)

    def _firing(self, alerts: Iterable[Alert]) -> Metric:
        family = self._gauge("alert_firing", "1 for each group for which an alert's rule fires.")
        samples: dict[frozenset[tuple[str, str]], Labels] = {}  # two alerts may share a rule
        for alert in alerts:
            view = self._views.get(alert.view or "", self)
            keys = [key for key, state in alert.states.items() if state == "firing"]
            own = {"rule": str(alert.rule)} | ({"view": alert.view} if alert.view else {})
            is_whole = alert.is_on_count or not view.is_grouped
            for labels in [{}] * len(keys) if is_whole else view.labels(keys[:MOST_FIRING]):
                named = {name + "_" * (name in own): value for name, value in labels.items()} | own
                samples[frozenset(named.items())] = named
        for labels in samples.values():
            family.add_sample(family.name, labels, 1)
        return family

    def _alert_states(self, alerts: Iterable[Alert]) -> Metric:
        family = self._gauge("alert_groups", "Groups in each state of an alert's rule.")
        tally = Counter(
            (str(each.rule), state) for each in alerts for state in each.states.values()
        )
        for rule in dict.fromkeys(str(each.rule) for each in alerts):
            for state in STATES:
                family.add_sample(family.name, {"rule": rule, "state": state}, tally[rule, state])
        return family

    def _groups(self, groups: Any, until: float) -> Iterator[Metric]:
        keys = list(groups)
        if len(keys) > self.max_groups and not groups.blueprint.ordered:
            keys = _live_first(Snapshot.of(groups), until)
        own, others = keys[: self.max_groups], max(0, len(keys) - self.max_groups)
        labels = [*self.labels(own), dict.fromkeys(self._label_names, REMAINDER)]
        if groups.blueprint.ordered:  # they cannot merge, so the remainder has only its rows
            snapshot = Snapshot.of(groups)
            rows, *metrics = self._results(snapshot, labels[:-1], until)
            if others:
                rows.add_sample(
                    rows.name, labels[-1], int(snapshot.counts[snapshot.groups >= len(own)].sum())
                )
            yield from (rows, *metrics)
            return
        if others:
            places = {key: place for place, key in enumerate(own)}
            groups = groups.rollup(lambda key: places.get(key, len(own)))
            labels = [labels[place] for place in groups]
        yield from self._results(Snapshot.of(groups), labels, until)
        yield from self._results(Snapshot.of(groups.total()), [{}], until, "overall_")

    def labels(self, keys: list[Any]) -> Iterator[Labels]:
        """Keys that read alike, as 1 and "1" do, are numbered: Prometheus would drop a repeat."""
        taken = {(REMAINDER,) * len(self._label_names)}
        repeats: Counter[tuple[str, ...]] = Counter()
        for key in keys:
            values = plain = tuple(map(_label_value, key_parts(key, self._key_names)))
            while values in taken:
                repeats[plain] += 1
                values = (*plain[:-1], f"{plain[-1]} #{repeats[plain] + 1}")
            taken.add(values)
            yield dict(zip(self._label_names, values, strict=True))

    def _results(
        self, snapshot: Snapshot, labels: list[Labels], until: float, prefix: str = ""
    ) -> Iterable[Metric]:
        """A gauge for each measure, with a sample for each group that has labels."""
        shown = (snapshot.groups < len(labels)) & _is_current(snapshot, until)
        row_labels = [labels[group] for group in snapshot.groups[shown]]
        families: dict[tuple[str, ...], Metric] = {}
        for words, about, more, values in _measures(snapshot, self._names_models):
            if words not in families:
                families[words] = self._gauge(prefix + "_".join(words), about)
            family = families[words]
            for each, value in zip(row_labels, values[shown].tolist(), strict=True):
                family.add_sample(family.name, each | more, value)
        return families.values()

    def _name(self, name: str) -> str:
        return f"{self.namespace}_{_identifier(name)}"

    def _gauge(self, name: str, about: str, value: float | None = None) -> Metric:
        return _core.GaugeMetricFamily(self._name(name), about, value)  # type: ignore[no-any-return]

    def _counter(self, name: str, about: str, value: float) -> Metric:
        return _core.CounterMetricFamily(self._name(name), about, value)  # type: ignore[no-any-return]


def _clock_of(source: Any) -> float:
    """In microseconds. A monitor whose clock has gone back may have buckets beyond it."""
    now = getattr(source, "now", None)
    return math.inf if now is None else round(now * 10**6)


def _forget_past(copy: Any, until: float) -> None:
    """Only a timeline's newest bucket is exposed, so the others need not be merged or read."""
    if copy.blueprint.bucket_start:
        starts = Snapshot.latest(copy, copy.blueprint.view, int(min(until, 2**62))).starts
        if starts is not None and len(starts):
            state_of(copy).forget_before(int(starts.max()))


def _is_current(snapshot: Snapshot, until: float) -> Any:
    """Which rows to expose: of a timeline, only those of the newest bucket that has begun."""
    starts = snapshot.starts
    return True if starts is None else starts == starts[starts <= until].max(initial=-(2**62))


def _live_first(snapshot: Snapshot, until: float) -> list[Any]:
    """The keys. Those with rows in the window, or in a timeline's newest bucket, come first."""
    is_live = (snapshot.counts > 0) & _is_current(snapshot, until)
    live, keys = set(snapshot.groups[is_live].tolist()), snapshot.keys or []
    return [keys[slot] for slot in sorted(range(len(keys)), key=lambda slot: slot not in live)]


def _measures(
    snapshot: Snapshot, names_models: bool
) -> Iterator[tuple[tuple[str, ...], str, Labels, Any]]:
    """The words of each name, its help, its labels beside the group's, and each row's value."""
    yield ("rows",), "Rows behind the metrics.", {}, snapshot.counts
    if snapshot.starts is not None:
        about = "Start of the newest bucket, which the metrics describe."
        yield ("bucket_start_timestamp_seconds",), about, {}, snapshot.starts / 1e6
    view, outputs = snapshot.blueprint.view, _output_labels(snapshot.blueprint.schema.output_names)
    for series in series_of(snapshot):
        spec, part = view.members[series.metric].spec, series.part
        labels = {} if series.output is None else {"output": outputs(series.output)}
        if part in ("a", "b"):
            labels["side"], part = part, ""
        if series.model and names_models:
            labels["model"] = _label_value(series.model)
        for bound, values in [("", series.values), ("low", series.low), ("high", series.high)]:
            if values is not None and series.metric != "count":
                about = ", ".join(filter(None, [str(spec), part, bound and f"{bound} bound"]))
                yield (series.metric, part, bound), f"{about}; NaN if undefined.", labels, values
        if isinstance(view, RankingView) and not part and series.metric != "count":
            contends = view.contends(series.model, snapshot.results[series.metric])
            contends = contends if series.output is None else contends[:, series.output]
            about = f"1 while the model may be the best by {spec}."
            yield (series.metric, "contender"), about, labels, contends.astype(int)


def _output_labels(names: tuple[str, ...]) -> Callable[[int], str]:
    """Outputs go by their names, unless they have none or two would read alike."""
    labels = list(map(_label_value, names))
    return labels.__getitem__ if names and len(set(labels)) == len(names) else str


def _identifier(name: str) -> str:
    """A name that every version of Prometheus takes, and none reserves."""
    plain = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")
    if not plain:
        raise ValueError(f"{name!r:.80} has no ASCII letter or digit to make a Prometheus name of")
    return f"_{plain}" if plain[0].isdigit() else plain


def _label_value(part: Any) -> str:
    """`prometheus_client` escapes the text, but cannot encode a lone surrogate."""
    return str(part)[:LONGEST_TEXT].encode(errors="backslashreplace").decode()


def _require_distinct(what: str, names: Iterable[str]) -> None:
    for name, times in Counter(names).items():
        if times > 1:
            raise ValueError(f"two {what} would be {name!r} in Prometheus: give one another name")
