"""Results of every shape as one list of series, and the words and digits that show them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from numpy.typing import NDArray

from runscore.core.accumulator import Accumulator
from runscore.core.snapshot import Snapshot
from runscore.core.view import Readings
from runscore.inference.intervals import Comparison, Estimate
from runscore.support.text import printable

LONGEST_TEXT = 200


class Series(NamedTuple):
    """One number of a result, for each row of a snapshot."""

    metric: str
    part: str
    """For a comparison, "a", "b" or "difference"; else empty."""
    output: int | None
    values: Readings
    low: Readings | None = None
    high: Readings | None = None
    better: NDArray[Any] | None = None

    @property
    def column(self) -> str:
        """Its name in `to_columns()`."""
        return ".".join(
            str(each) for each in (self.metric, self.part, self.output) if each not in ("", None)
        )

    @property
    def label(self) -> str:
        """What sets it apart from the metric's other series."""
        output = "" if self.output is None else f"output {self.output}"
        return ", ".join(filter(None, [output, self.part.replace("difference", "a − b")]))

    @property
    def heading(self) -> str:
        return f"{text(self.metric)} {self.label}".strip()

    def interval(self, row: int) -> str:
        """Its interval and verdict in words, if it has any."""
        if self.low is None or self.high is None or math.isnan(self.low[row]):
            return ""
        better = None if self.better is None else self.better[row]
        verdict = f", {better} is better" if better else ""
        return f"{number(self.low[row])} to {number(self.high[row])}{verdict}"


def series_of(snapshot: Snapshot, most_outputs: int | None = None) -> list[Series]:
    return [
        each
        for metric, results in snapshot.results.items()
        for by_output in islice(zip(*_parts(metric, results), strict=True), most_outputs)
        for each in by_output
    ]


def _parts(metric: str, results: Any) -> list[Iterator[Series]]:
    if not isinstance(results, Comparison):
        return [_outputs(metric, "", *(results if isinstance(results, Estimate) else [results]))]
    return [
        _outputs(metric, "a", results.a),
        _outputs(metric, "b", results.b),
        _outputs(metric, "difference", *results.difference, results.better),
    ]


def _outputs(metric: str, part: str, *arrays: Any) -> Iterator[Series]:
    if arrays[0].ndim == 1:
        yield Series(metric, part, None, *arrays)
        return
    for output in range(arrays[0].shape[1]):
        yield Series(metric, part, output, *(array[:, output] for array in arrays))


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
