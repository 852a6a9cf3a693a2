"""Explanations from states: of two periods, of a timeline, and of two models."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runscore.core.accumulator import Accumulator
from runscore.explaining import noise
from runscore.explaining.accounts import MOST_SEGMENTS, Books, Finding
from runscore.explaining.history import History, Places, Series, strongest_step
from runscore.explaining.measure import Measure
from runscore.explaining.results import Explanation
from runscore.explaining.search import Search
from runscore.explaining.segments import Floats, Mask
from runscore.explaining.traffic import largest_moves

Verdict = tuple[bool | None, datetime | None]
_PRIOR_FREEDOM = 4  # how many cells' worth of the groups' common noise each group is taken to have
_FEWEST_TO_TELL_NOISE = 8


class Case:
    """The parts to explain, and what is searched in them."""

    def __init__(
        self,
        measure: Measure,
        parts: Sequence[tuple[Accumulator, int]],
        features: Sequence[str] | None,
    ) -> None:
        self._measure, self._parts, self._blueprint = measure, parts, parts[0][0].blueprint
        self._history = history = History(measure, parts)
        self._segments = history.segments(self._blueprint.schema.key_names, features)
        self._times, self._slices = np.unique(history.places["time"], return_inverse=True)
        self._least = noise.least_strength(measure.risk, len(self._segments))

    def of_periods(self) -> Explanation:
        """The first part is before, and the second after."""
        return self._at(None)

    def of_models(self) -> Explanation:
        """The parts have the same rows."""

        def test(history: History, chosen: Mask, slices: NDArray[np.intp]) -> noise.Evidence:
            sums = history.weights * np.where(history.is_second, history.scores, -history.scores)
            return noise.level(*Series(history, sums, slices).of(chosen), history.rounding)

        history = self._sliced
        half = history.cells.size // 2
        gaps = np.tile(history.scores[half:] - history.scores[:half], 2)
        return self._explained(self._history.is_second, self._judge_by(test), gaps)

    def of_timeline(self, since: int | None) -> Explanation:
        """`since` is the start of a bucket, in microseconds."""
        if since is not None:
            found = self._at(since)
            return replace(found, since=self._date(since), split=self._date(since))
        history, measure, length = self._history, self._measure, len(self._times)
        series = Series(history, history.departures(), self._slices)
        least = noise.least_strength(measure.risk, (len(self._segments) + 1) * (length - 1))

        def judge(groups: Mask) -> Verdict:
            own = series.of(groups[history.groups])
            strength, start = strongest_step(*own, history.rounding)
            if math.isnan(strength) or not measure.is_smooth:
                return None, None
            return strength > least, self._date(self._times[start]) if strength > least else None

        # The total as it stands also dates a move of traffic, which serves if nothing else does.
        total = Series(history, history.weights * history.scores, self._slices).of(
            np.True_ & (history.weights >= 0)
        )
        start = None
        for each in (series.of_all(self._segments), [total]) if measure.is_smooth else ():
            steps = [strongest_step(*own, history.rounding) for own in each]
            if start is None and (strong := [step for step in steps if step[0] > least]):
                start = max(strong)[1]
        split = self._times[length // 2 if start is None else start]
        self._is_after: Callable[[History], Mask] = lambda each: each.places["time"] >= split
        found = self._explained(history.places["time"] >= split, judge)
        date = self._date(split)
        return replace(found, since=None if start is None else date, split=date)

    @property
    def times(self) -> NDArray[np.int64]:
        """The start of each bucket that has rows."""
        return self._times

    def _date(self, label: Any) -> datetime:
        assert self._blueprint.bucket_start is not None
        return self._blueprint.bucket_start(int(label))

    def _at(self, since: int | None) -> Explanation:
        def is_after(history: History) -> Mask:
            return history.is_second if since is None else history.places["time"] >= since

        def test(history: History, chosen: Mask, slices: NDArray[np.intp]) -> noise.Evidence:
            start = slices.max() + 1
            series = Series(history, history.departures(), slices + start * is_after(history))
            return noise.step(*series.of(chosen), np.array([start]), history.rounding)

        self._is_after = is_after
        return self._explained(is_after(self._history), self._judge_by(test))

    @cached_property
    def _sliced(self) -> History:
        """The cells that tell noise best. Many buckets show what a day's rows share, too."""
        if self._blueprint.schema.has_blocks and len(self._times) < 4 * noise.FEWEST_SLICES:
            return History(self._measure, self._parts, by_block=True)
        return self._history

    def _judge_by(
        self, test: Callable[[History, Mask, NDArray[np.intp]], noise.Evidence]
    ) -> Callable[[Mask], Verdict]:
        def judge(groups: Mask) -> Verdict:
            history, found = self._sliced, []
            chosen = groups[history.groups]
            for way in np.unique(history.places["way"][chosen]):
                own = chosen & (history.places["way"] == way)
                is_bucketed = history is self._history
                slices = self._slices if is_bucketed else _block_numbers(history.places, own)
                found.append(test(history, own, slices))
            # Several columns of blocks add their variances.
            with np.errstate(all="ignore"):
                ratio = sum(each.ratio**-2 for each in found) ** -0.5
            strength = noise.Evidence(ratio, min(each.freedom for each in found)).strength().item()
            is_known = self._measure.is_smooth and not math.isnan(strength)
            return strength > self._least if is_known else None, None

        return judge

    def _explained(
        self, is_after: Mask, judge: Callable[[Mask], Verdict], gaps: Floats | None = None
    ) -> Explanation:
        history, size = self._history, len(self._history.keys)
        cells = history.cells.pooled(history.groups + size * is_after, 2 * size)
        weights, counts = cells.weights().reshape(2, size), cells.counts().reshape(2, size)
        if not weights.any(axis=1).all():
            side = "after" if weights[0].any() else "before"
            raise ValueError(f"there is nothing to explain: there are no rows {side}")
        is_old, is_live = weights > 0
        before, after = weights / weights.sum(axis=1, keepdims=True)
        shares = after * is_old
        changes = shares * (history.means(is_after) - history.means(~is_after))
        changes[np.abs(changes) <= shares * history.rounding] = 0
        variances = shares**2 * self._noise_of_changes(is_after, changes, shares, gaps)
        picks = Search(self._segments, changes, variances, shares).picks(
            MOST_SEGMENTS, lambda groups: judge(groups)[0] is not False
        )
        stands_in = np.concatenate([is_old, ~is_old])
        books = Books(
            self._measure,
            cells,
            np.tile(np.arange(size), 2),
            np.repeat([False, True], size),
            np.tile(weights[1], 2) * stands_in,
            np.tile(counts[1], 2) * stands_in,
        )
        findings = [Finding(pick, *judge(pick.own)) for pick in picks]
        moves = largest_moves(self._segments, before, after, counts.sum(axis=1))
        found = books.explanation(findings, moves, history.keys if self._segments.columns else None)
        new, vanished = (
            tuple(history.keys[i] for i in np.flatnonzero(each).tolist())
            for each in (is_live & ~is_old, is_old & ~is_live)
        )
        if not picks and judge(np.ones(size, bool))[0] is not None:
            found = replace(found, significant=False)
        return replace(found, new=new, vanished=vanished)

    def _noise_of_changes(
        self, is_after: Mask, changes: Floats, shares: Floats, gaps: Floats | None
    ) -> Floats:
        """Roughly the variance of each group's change. It only guides the search."""
        history = self._sliced
        if history is not self._history:
            is_after = history.is_second if gaps is not None else self._is_after(history)
        sides = [is_after] if gaps is not None else [is_after, ~is_after]
        scores = history.scores if gaps is None else gaps
        squares, freedom, lightness = np.zeros((3, len(shares)))
        for side in sides:
            side = side & (history.places["way"] == 0)
            weights = history.by_group(history.weights, side)
            inverse = np.divide(1, weights, out=np.zeros_like(weights), where=weights > 0)
            means = history.by_group(history.weights * scores, side) * inverse
            residuals = scores - means[history.groups]
            squares += history.by_group(history.weights * residuals**2, side)
            freedom += np.maximum(history.by_group(side * 1.0) - 1, 0)
            lightness += inverse
        is_known = shares > 0
        if freedom.sum() >= noise.FEWEST_SLICES:
            common = squares.sum() / freedom.sum()
        elif is_known.sum() >= _FEWEST_TO_TELL_NOISE:  # most groups have then moved by chance alone
            sizes = (changes[is_known] / shares[is_known]) ** 2 / lightness[is_known]
            common = 10 * np.quantile(sizes, 0.25)  # as a squared normal's mean is to its quartile
        else:
            common = 0.0
        spread = (squares + _PRIOR_FREEDOM * common) / (freedom + _PRIOR_FREEDOM)
        floor = (history.rounding**2 or 1e-30) / (lightness[is_known].max(initial=0) or 1)
        return (spread + floor) * lightness  # type: ignore[no-any-return]


def _block_numbers(places: Places, chosen: Mask) -> NDArray[np.intp]:
    """Number the chosen cells' blocks in order, with each as wide as the widest among them."""
    own = places[chosen]
    shift = int(own["shift"].max())
    moments = own["moment"] >> max(shift - 64, 0)
    positions = own["position"] >> shift if shift < 64 else 0 * moments
    numbers = np.zeros(len(places), np.intp)
    spans = np.stack([own["time"], moments, positions], axis=1)
    numbers[chosen] = np.unique(spans, axis=0, return_inverse=True)[1].ravel()
    return numbers
