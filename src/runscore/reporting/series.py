"""Results of every shape as one list of series, and the words and digits that show them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runscore.core.accumulator import Accumulator
from runscore.core.snapshot import Snapshot
from runscore.core.view import Readings
from runscore.inference.results import NO_VERDICT, Comparison, Estimate, Ranking
from runscore.support.text import printable

LONGEST_TEXT = 200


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
        output = "" if self.output is None else f"output {self.output}"
        return ", ".join(filter(None, [output, text(self.subject)]))

    @property
    def heading(self) -> str:
        return f"{text(self.metric)} {self.label}".strip()

    def interval(self, row: int) -> str:
        """Its interval and verdict in words, if it has any."""
        words = (
            [] if self.verdicts is None or not self.verdicts[row] else [text(self.verdicts[row])]
        )
        if self.low is not None and self.high is not None and not math.isnan(self.low[row]):
            words.insert(0, f"{number(self.low[row])} to {number(self.high[row])}")
        return ", ".join(words)


def series_of(snapshot: Snapshot, most_outputs: int | None = None) -> list[Series]:
    view = snapshot.blueprint.view
    return [
        each
        for metric, results in snapshot.results.items()
        for by_output in islice(zip(*_parts(view, metric, results), strict=True), most_outputs)
        for each in by_output
    ]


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


def key_parts(key: Any, names: tuple[str, ...] | None) -> tuple[Any, ...]:
    """A part for each name, or the whole key if there is at most one."""
    return key if names and len(names) > 1 else (key,)


def number(value: float) -> str:
    """Four significant digits, or more where 0.99999 would read as a perfect 1.

    >>> [number(each) for each in (2 / 3, 0.999991, 123456.7, 3e-9, math.nan)]
    ['0.6667', '0.99999', '123,457', '3.000e-09', 'undefined']
    """
    if math.isnan(value):
        return "undefined"
    if abs(value) < 1e12 and (abs(value) >= 999.95 or value == round(value)):
        return f"{value:z,.0f}"
    shown = (f"{value:#.{digits}g}" for digits in range(4, 18))
    return next(each for each in shown if float(each) != 1)


def text(value: Any) -> str:
    """A key or a name, printable and of bounded length."""
    whole = str(value)
    return printable(whole[:LONGEST_TEXT]) + "…" * (len(whole) > LONGEST_TEXT)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
