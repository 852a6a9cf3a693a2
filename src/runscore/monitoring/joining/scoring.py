"""Gives a monitor's pairs to its views, and counts the rows that are refused."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import cython
from cython import Py_ssize_t, double
from cython.cimports.libc.stdint import int64_t
from cython.cimports.runscore.monitoring.joining.halves import to_seconds
from cython.cimports.runscore.monitoring.joining.ledger import LABEL, Guess
from cython.cimports.runscore.monitoring.joining.views import View

from runscore.core.refusals import InvalidRow
from runscore.stores.groups import LimitReached


@cython.cclass
class Scorer:
    if TYPE_CHECKING:  # declared in the .pxd
        on_match: Any
        last_error: str | None
        _views: list[Any]
        _clock: Any
        _counts: Any
        _in_flight: int
        _timed_by: int

    def _pair(
        self, id: Any, y_true: Any, y_pred: Any, weight: double, time: int64_t, key: Any
    ) -> cython.int:
        """Add a plain pair to the views. A time in the future would drag them along."""
        time, views, fault = min(time, self._clock.now), self._views, None
        self._counts.matched += 1
        self._in_flight += 1
        for view in views:
            if cython.cast(View, view).models is None:
                try:
                    cython.cast(View, view).add(y_true, y_pred, None, weight, time, key)
                except BaseException as error:
                    fault = _graver(fault, error)
        self._in_flight -= 1
        if fault is not None:
            self._counts.matched -= 1
            return self._take_back(2, fault)
        if self.on_match is not None:
            self._announce(id, y_true, y_pred, to_seconds(time), key, weight)
        return 0

    def _score(
        self, id: Any, y_true: Any, labelled: int64_t, guesses: tuple[Any, ...], first: Py_ssize_t
    ) -> cython.int:
        """Offer the views each guess from the `first` on. An id's very first makes the pair."""
        views, outcomes = self._views, []
        self._counts.matched += not first
        self._counts.further += len(guesses) - max(first, 1)
        self._in_flight += 1
        for place in range(first, len(guesses)):
            guess, fault = cython.cast(Guess, guesses[place]), None
            time = min(labelled if self._timed_by == LABEL else guess.time, self._clock.now)
            for view in views:
                try:
                    cython.cast(View, view).offer(y_true, guesses[: place + 1], time)
                except BaseException as error:
                    fault = _graver(fault, error)
            if fault is not None or self.on_match is not None:
                outcomes.append((place, time, fault))
        self._in_flight -= 1
        refused = 0
        for place, _, fault in outcomes:
            if fault is not None:
                self._counts.matched -= not place
                self._counts.further -= place > 0
                refused = self._take_back(1 if place else 2, fault)
        for place, time, fault in outcomes:
            guess = guesses[place]
            if fault is None and not guess.is_shadow:
                self._announce(id, y_true, guess.y_pred, to_seconds(time), guess.key, guess.weight)
        return refused

    def _take_back(self, rows: int64_t, fault: Any) -> cython.int:
        """Count rows that were logged already as invalid."""
        self._counts.logged -= rows
        self._counts.limited += rows * isinstance(fault, LimitReached)
        # Such a row is counted and skipped as it is, so the advice on how to do that goes.
        self.refuse(rows, fault.reason if isinstance(fault, InvalidRow) else fault)
        if not isinstance(fault, Exception | str):
            raise fault
        return 1

    def refuse(self, rows: int64_t, reason: Any) -> cython.int:
        self._counts.logged += rows
        self._counts.invalid += rows
        self.last_error = str(reason)
        return 1

    def _announce(self, *pair: Any) -> None:
        raise NotImplementedError


@cython.cfunc
def _graver(known: Any, new: Any) -> object:
    """Of two views' refusals, an interrupt or a limit must not be hidden by a bad value."""
    return new if known is None or isinstance(known, InvalidRow) else known
