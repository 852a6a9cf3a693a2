"""Results of every shape as one list of series."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import chain, groupby, islice
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runscore.core.accumulator import Accumulator
from runscore.core.snapshot import Snapshot
from runscore.core.view import Readings
from runscore.inference.results import NO_VERDICT, Comparison, Estimate, Ranking
from runscore.reporting.wording import figure, text


class Series(NamedTuple):
    """One number of a result, for each row of a snapshot."""

    metric: str
    part: str
    """For a comparison, "a", "b" or "difference". For a leaderboard, empty or "gap"."""
    output: int | None
    values: Readings
    low: Readings | None = None
    high: Readings | None = None
    verdicts: NDArray[Any] | None = None
    """What each row says of the models, in words, or None."""
    model: str = ""
    subject: str = ""
    """The model or the difference that it is about, by the user's names."""
    output_name: str = ""

    @property
    def is_contrast(self) -> bool:
        return self.part in ("difference", "gap")

    @property
    def column(self) -> str:
        """Its name in a rule."""
        model = "" if self.part in ("a", "b") else self.model
        parts = self.metric, model, self.part, self.output
        return ".".join(str(each) for each in parts if each not in ("", None))

    @property
    def label(self) -> str:
        """What sets it apart from the metric's other series."""
        output = output_text(self.output, self.output_name)
        return ", ".join(filter(None, [output, text(self.subject)]))

    @property
    def heading(self) -> str:
        return f"{text(self.metric)} {self.label}".strip()

    def of(self, rows: NDArray[np.bool_] | slice) -> Series:
        """The values and bounds of some rows."""
        low, high = (None if each is None else each[rows] for each in (self.low, self.high))
        return self._replace(values=self.values[rows], low=low, high=high, verdicts=None)

    def interval(self, row: int, digits: Callable[[float], str] = figure) -> str:
        """Its interval and verdict in words, if it has any."""
        words = (
            [] if self.verdicts is None or not self.verdicts[row] else [text(self.verdicts[row])]
        )
        if self.low is not None and self.high is not None and not math.isnan(self.low[row]):
            words.insert(0, f"{digits(self.low[row])} to {digits(self.high[row])}")
        return ", ".join(words)


def series_of(snapshot: Snapshot, most_outputs: int | None = None) -> list[Series]:
    view, names = snapshot.blueprint.view, dict(enumerate(snapshot.blueprint.schema.output_names))
    return [
        each if each.output is None else each._replace(output_name=names.get(each.output, ""))
        for metric, results in snapshot.results.items()
        for by_output in islice(zip(*_parts(view, metric, results), strict=True), most_outputs)
        for each in by_output
    ]


def by_metric(series: list[Series]) -> dict[str, list[Series]]:
    return {metric: list(some) for metric, some in groupby(series, attrgetter("metric"))}


def lead_metric(snapshot: Snapshot) -> str | None:
    """What results are judged by: the first metric that has a direction and is mostly finite."""
    members, has_rows = snapshot.blueprint.view.members, snapshot.counts > 0
    shown = by_metric(series_of(snapshot, 10))
    directed = [metric for metric in shown if members[metric].better is not None]
    finite = {
        metric: max(np.isfinite(each.values[has_rows]).sum() for each in shown[metric])
        for metric in directed
    }
    most = max(finite.values(), default=0)
    usable = (metric for metric in directed if 2 * finite[metric] > most)
    infinite = (metric for metric in directed if np.isinf(shown[metric][0].values).any())
    return next(chain(usable, infinite), None)


def output_text(output: int | None, name: str) -> str:
    return "" if output is None else text(name) or f"output {output}"


def _parts(view: Any, metric: str, results: Any) -> list[Iterator[Series]]:
    if isinstance(results, Ranking):
        return _parts_of_ranking(view, metric, results)
    if not isinstance(results, Comparison):
        return [_outputs(metric, "", *(results if isinstance(results, Estimate) else [results]))]
    (a, b), difference = view.models, results.difference
    verdicts = np.where(view.lacks_rows(metric, difference), NO_VERDICT, "").astype(object)
    verdicts[results.better == "a"] = f"{a} is better"
    verdicts[results.better == "b"] = f"{b} is better"
    return [
        _outputs(metric, "a", results.a, model=a, subject=a),
        _outputs(metric, "b", results.b, model=b, subject=b),
        _outputs(metric, "difference", *difference, verdicts, subject=f"{a} − {b}"),
    ]


def _parts_of_ranking(view: Any, metric: str, results: Any) -> list[Iterator[Series]]:
    """Each model's value, and then each one's gap."""
    is_open = np.any([view.lacks_rows(metric, gap) for gap in results.gaps.values()], axis=0)
    values, gaps = [], []
    for model in view.models:
        cases = [results.winner == model, is_open, view.contends(model, results)]
        verdicts = np.select(cases, ["the winner", NO_VERDICT, "a contender"], "beaten")
        has_bounds = view.has_bounds(view.members[metric])
        own = results.values[model], None, None, verdicts if has_bounds else None
        values.append(_outputs(metric, "", *own, model=model, subject=model))
        subject = f"{model} − {view.baseline or 'leader'}"
        gaps.append(_outputs(metric, "gap", *results.gaps[model], model=model, subject=subject))
    return values + gaps


def _outputs(metric: str, part: str, *arrays: Any, **names: Any) -> Iterator[Series]:
    if arrays[0].ndim == 1:
        yield Series(metric, part, None, *arrays, **names)
        return
    for output in range(arrays[0].shape[1]):
        columns: list[Any] = [None if array is None else array[:, output] for array in arrays]
        yield Series(metric, part, output, *columns, **names)


def frozen(source: Any) -> tuple[Any, dict[str, int]]:
    """A copy of an accumulator, or of a monitor's as of now, with the monitor's counts."""
    if isinstance(source, Accumulator):
        return source.copy(), {}
    from runscore.monitoring.monitor import Monitor

    if not isinstance(source, Monitor):
        raise TypeError(f"expected an accumulator or a Monitor, not {source!r:.80}")
    return source.snapshot(), source.stats._asdict()
