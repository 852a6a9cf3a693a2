"""The compiled base of `Monitor`: pairs predictions with labels, and accounts for every row.

A row is checked first, and then booked without running Python code, so logging takes no lock.
"""

from __future__ import annotations

import threading
import time as _time
from inspect import isbuiltin
from typing import Any
from uuid import UUID

import cython
import numpy as np
from cython import Py_ssize_t, bint, pointer
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.cpython.time import time_ns
from cython.cimports.libc.stdint import INT64_MAX, INT64_MIN, int64_t, uint64_t
from cython.cimports.runscore.monitoring.halves import (
    Half,
    Reader,
    is_plain,
    nanoseconds,
    to_seconds,
)
from cython.cimports.runscore.monitoring.ledger import (
    LABEL,
    MATCHED,
    PREDICTION,
    Counts,
    Ledger,
)

from runscore.core.engine import Engine, state_of, update_method
from runscore.core.refusals import InvalidRow
from runscore.inputs.clock import FIRST_SECOND
from runscore.monitoring import events

SIDES = {"matched": MATCHED, "predictions": PREDICTION, "labels": LABEL}

_FIRST_TIME = cython.declare(int64_t, FIRST_SECOND * 10**9)
_ID_TYPES = cython.declare(dict, dict.fromkeys(events.INTEGERS, int) | {UUID: str, np.str_: str})
_STRETCH = cython.declare(Py_ssize_t, 1024)  # rows of a batch, whose bins fit the cache
_update = cython.declare(object, update_method(Engine))
_update_weighted = cython.declare(object, Engine.update_weighted)


@cython.cclass
class Join:
    on_match = cython.declare(object, visibility="public")
    last_error = cython.declare(object, visibility="readonly")
    _accumulator = cython.declare(object, visibility="readonly")
    _ledger = cython.declare(Ledger, visibility="readonly")
    _counts = cython.declare(Counts, visibility="readonly")
    _now = cython.declare(int64_t, visibility="public")
    _next_tick = cython.declare(int64_t, visibility="public")
    _gate = cython.declare(object, visibility="public")
    _paused_by = cython.declare(object, visibility="public")  # the thread that holds the gate
    _in_flight = cython.declare(Py_ssize_t, visibility="public")  # pairs booked, not yet added
    _mock_clock: Any  # time.time_ns, if a test has replaced it
    _reader: Reader
    _zone: Any  # where a date begins
    _max_wait: uint64_t
    _max_pending: Py_ssize_t
    _timed_by: cython.int
    _on_wall_clock: bint
    _replaces: bint
    _grouped: bint
    _timed: bint
    _follows_rows: bint  # whether a row from the future would drag the window along

    def _configure(self, accumulator: Any, max_wait: int, settings: Any) -> None:
        """Called once, so the reader outlives every call. `max_wait` is in nanoseconds."""
        blueprint = accumulator.blueprint
        self._max_wait, self._max_pending = max_wait, settings.max_pending
        self._timed_by = LABEL if settings.time == "label" else PREDICTION
        self._on_wall_clock = settings.clock == "wall"
        self._mock_clock = None if isbuiltin(_time.time_ns) else _time.time_ns
        self._replaces = settings.on_repeat == "last"
        self._grouped, self._reader = blueprint.schema.grouped, Reader(blueprint.schema)
        self._timed, self._follows_rows = blueprint.schema.timed, blueprint.bucket_start is None
        self._zone = blueprint.schema.date_zone
        self._start(accumulator)

    def _start(self, accumulator: Any) -> None:
        """Start afresh, perhaps while other threads log.

        Cython only borrows an attribute for a call. So a call on the ledger or the accumulator
        that may run Python code holds it in a local variable, lest it be freed meanwhile.
        """
        self._ledger, self._accumulator, self.last_error = Ledger(), accumulator, None
        self._counts = Counts(logged=0, matched=0, expired=0, evicted=0, duplicate=0, invalid=0)
        self._now = _FIRST_TIME
        self._read_clock()  # for a row under way, which read the clock before this

    def log_prediction(
        self,
        id: Any,
        y_pred: Any,
        t: Any = None,
        key: Any = None,
        w: Any = None,
        *,
        y_pred_b: Any = None,
    ) -> None:
        """Log one prediction, or a batch. A bad value is counted as invalid, and never raises.

        `t` defaults to now. `key` is the group, for `GroupBy`; `w` is the weight; `y_pred_b` is
        the second model's prediction, for `Compare`.
        """
        self._read_clock()
        if is_plain(id):
            self._log(PREDICTION, id, y_pred, nanoseconds(t, self._zone), key, w, y_pred_b)
        else:
            self._log_any(PREDICTION, id, y_pred, t, key, w, y_pred_b)

    def log_label(self, id: Any, y_true: Any, t: Any = None) -> None:
        """Log one label, or a batch, before or after its prediction. `t` defaults to now."""
        self._read_clock()
        if is_plain(id):
            self._log(LABEL, id, y_true, nanoseconds(t, self._zone), None, None, None)
        else:
            self._log_any(LABEL, id, y_true, t, None, None, None)

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _log_any(
        self, side: cython.int, id: Any, value: Any, t: Any, key: Any, w: Any, second: Any
    ) -> cython.int:
        if type(id) in _ID_TYPES:
            return self._log(
                side, _ID_TYPES[type(id)](id), value, nanoseconds(t, self._zone), key, w, second
            )
        rows = 1
        try:
            rows = events.count_rows(id) or 1  # values without ids are a fault too
            named = {"y_true" if side == LABEL else "y_pred": value, "y_pred_b": second}
            ids, times, keys, weights, values, seconds = events.split(
                id, t, key, w, self._zone, **named
            )
        except Exception as error:
            return self.refuse(rows, error)
        for i in range(len(ids)):
            if not i % _STRETCH:
                PyErr_CheckSignals()
                self._ledger.warm(ids[i : i + _STRETCH])
            self._log(side, ids[i], values[i], times[i], keys[i], weights[i], seconds[i])
        return 0

    def log_lines(self, lines: list[Any], key_of: Any) -> list[tuple[int, str]]:
        """Log decoded JSON lines. Returns the place of each invalid one, with the reason."""
        faults, ids = [], [line.id for line in lines]
        self._ledger.warm(ids)
        self._read_clock()
        for i in range(len(lines)):
            line = lines[i]
            id, y_true, y_pred, t = ids[i], line.y_true, line.y_pred, line.t
            time = nanoseconds(events.read_time(t) if type(t) is str else t, self._zone)
            if y_pred is not None:
                key = key_of(line) if self._grouped else None
                if y_true is not None:
                    refused = self._log_pair(id, y_true, y_pred, time, key, line.w)
                else:
                    refused = self._log(PREDICTION, id, y_pred, time, key, line.w, None)
            elif y_true is not None:
                refused = self._log(LABEL, id, y_true, time, None, None, None)
            else:
                refused = self.refuse(1, line.refused or "it has no target and no prediction")
            if refused:
                faults.append((i, self.last_error))
        return faults

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _log_pair(
        self, id: Any, y_true: Any, y_pred: Any, time: int64_t, key: Any, w: Any
    ) -> cython.int:
        """A prediction that comes with its label has nothing to wait for, and needs no id."""
        label = cython.declare(Half, Half(LABEL, 0, 0.0, 1.0))
        guess = cython.declare(Half, Half(PREDICTION, 0, 0.0, 1.0))
        try:
            self._reader.read(cython.address(label), y_true, None, None)
            self._reader.read(cython.address(guess), y_pred, w, None)
            key = self._reader.share(key) if self._grouped else None
            label.time = guess.time = self._settle(time)
        except Exception as error:
            return self.refuse(2, error)
        ticks: bint = self._arrive(label.time)
        self._counts.logged += 2
        refused = self._pair(id, cython.address(label), cython.address(guess), None, None, key)
        if ticks:
            self._tick(True)
        return refused

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _log(
        self, side: cython.int, id: Any, value: Any, time: int64_t, key: Any, w: Any, second: Any
    ) -> cython.int:
        """Check one row and book it. Nonzero if it, or the pair that it made, was invalid."""
        half = cython.declare(Half, Half(side, 0, 0.0, 1.0))
        try:
            if not is_plain(id):
                id = events.as_id(id)
            vector = self._reader.read(cython.address(half), value, w, second)
            key = self._reader.share(key) if self._grouped and side == PREDICTION else None
            half.time = self._settle(time)
        except Exception as error:
            return self.refuse(1, error)
        ticks: bint = self._arrive(half.time)
        self._counts.logged += 1
        refused = self._book(cython.address(half), id, key, vector, False)
        if max(self._ledger.pending.size, self._ledger.matched.size) > self._max_pending:
            self._trim()
        if ticks:
            self._tick(True)
        return refused

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _read_clock(self) -> cython.int:
        if self._on_wall_clock and self._mock_clock is None:
            self._now = time_ns()
        elif self._on_wall_clock:
            self._now = self._mock_clock()
        elif self._ledger is None:
            raise TypeError("Monitor.__init__ has not been called")
        return 0

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=True)
    def _settle(self, time: int64_t) -> int64_t:
        """Check a row's time, or fill it in."""
        if time == INT64_MIN:
            raise ValueError(events.BAD_TIME)
        if self._on_wall_clock:
            if time != INT64_MAX and self._is_long(self._now, time):
                raise ValueError("t is more than max_wait ahead of the wall clock")
        elif time == INT64_MAX and self._timed and self._now == _FIRST_TIME:
            raise ValueError("t is missing, and the event clock has no time yet")
        return self._now if time == INT64_MAX else time

    @cython.final
    @cython.cfunc
    @cython.exceptval(check=False)
    def _is_long(self, start: int64_t, end: int64_t) -> bint:
        span = cython.cast(uint64_t, end) - cython.cast(uint64_t, start)  # may pass 2**63
        return end > start and span > self._max_wait

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _arrive(self, time: int64_t) -> bint:
        """Move the clock for a valid row. True if that passed `_next_tick`."""
        ticks: bint = time >= self._next_tick
        if ticks:
            self._tick(False)
        self._wait_turn()
        if not self._on_wall_clock and time > self._now:
            self._now = time
        self._trim()
        return ticks

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _wait_turn(self) -> cython.int:
        """Return once a row can be booked in one go."""
        while True:
            if self._ledger.is_crowded():
                ledger = self._ledger
                ledger.widen()
            elif self._paused_by is None or self._paused_by == threading.get_ident():
                return 0
            else:
                with self._gate:
                    pass

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _trim(self) -> cython.int:
        """Let go of what is too old, and then of the oldest of too many."""
        ledger = self._ledger
        while slot := ledger.pending.first():
            if self._is_long(ledger.entry(slot).time, self._now):
                self._counts.expired += 1
            elif ledger.pending.size > self._max_pending:
                self._counts.evicted += 1
            else:
                break
            ledger.drop_first(ledger.pending)
        while (slot := ledger.matched.first()) and (
            ledger.matched.size > self._max_pending
            or self._is_long(ledger.entry(slot).time, self._now)
        ):
            ledger.drop_first(ledger.matched)
        return 0

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _book(self, half: pointer[Half], id: Any, key: Any, vector: Any, merging: bint) -> bint:
        """Let a row wait, or pair it, or count it as a repeat. True if its pair was refused."""
        ledger = self._ledger
        tag = ledger.tag(id)
        slot = ledger.find(id, tag)
        if not slot:
            slot = ledger.add(id, tag, half.side, half.time)
        else:
            entry = ledger.entry(slot)
            held = cython.declare(Half, Half(entry.side, entry.time, entry.value, entry.weight))
            stays: bint  # whether the row held keeps its place
            if held.side == MATCHED or half.side == MATCHED:
                self._counts.duplicate += held.side != half.side
                stays = held.side == MATCHED and (half.side != MATCHED or held.time >= half.time)
            elif self._is_long(min(held.time, half.time), max(held.time, half.time)):
                self._counts.expired += 1
                stays = held.time > half.time
            elif held.side == half.side:
                self._counts.duplicate += 1
                stays = (merging and half.time < held.time) == self._replaces
            else:
                held_key, held_vector = ledger.keys[slot], ledger.vectors[slot]
                ledger.move(slot, MATCHED, self._now)
                if half.side == LABEL:
                    return self._pair(id, half, cython.address(held), vector, held_vector, held_key)
                return self._pair(id, cython.address(held), half, held_vector, vector, key)
            if stays:
                return False
            ledger.move(slot, half.side, half.time)
        ledger.entry(slot).value, ledger.entry(slot).weight = half.value, half.weight
        if key is not None or vector is not None:
            ledger.keys[slot], ledger.vectors[slot] = key, vector
        return False

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _pair(
        self,
        id: Any,
        label: pointer[Half],
        guess: pointer[Half],
        truths: Any,
        guesses: Any,
        key: Any,
    ) -> bint:
        """Add a pair to the accumulator. True if that refused it."""
        time = label.time if self._timed_by == LABEL else guess.time
        if self._follows_rows:
            time = min(time, self._now)
        y_true = label.value if truths is None else truths[0]
        y_pred = guess.value if guesses is None else guesses[0]
        y_pred_b = guesses[1] if self._reader.compares else None
        w = None if guess.weight == 1.0 else cython.cast(object, guess.weight)
        accumulator = self._accumulator
        self._counts.matched += 1
        self._in_flight += 1
        try:
            t = self._reader.stamp(time) if self._timed else None
            if y_pred_b is not None:
                group = {"key": key} if self._grouped else {}
                _update(accumulator, y_true, y_pred, y_pred_b, w=w, t=t, **group)
            elif self._grouped:
                _update(accumulator, y_true, y_pred, w=w, t=t, key=key)
            else:  # without keywords, which take time to parse
                _update_weighted(accumulator, y_true, y_pred, w, t)
        except BaseException as error:
            self._counts.matched -= 1
            self._counts.logged -= 2
            # Such a row is counted and skipped as it is, so the advice on how to do that goes.
            self.refuse(2, error.reason if isinstance(error, InvalidRow) else error)
            if not isinstance(error, Exception):
                raise
            return True
        finally:
            self._in_flight -= 1
        if self.on_match is not None:
            self._announce(id, y_true, y_pred, to_seconds(time), key, guess.weight)
        return False

    @cython.ccall
    def refuse(self, rows: int64_t, reason: Any) -> cython.int:
        self._counts.logged += rows
        self._counts.invalid += rows
        self.last_error = str(reason)
        return 1

    def _take_in(self, accumulator: Any, now: int64_t, counts: Counts, sides: list[Any]) -> None:
        """Merge in what another monitor held, in one call so that Ctrl-C does not split it.

        Each side comes with its rows, as (id, time, value, weight, key, vector).
        """
        state_of(self._accumulator).merge(state_of(accumulator))
        self._now = max(self._now, now)
        self._counts.logged += counts.logged
        self._counts.matched += counts.matched
        self._counts.expired += counts.expired
        self._counts.evicted += counts.evicted
        self._counts.duplicate += counts.duplicate
        self._counts.invalid += counts.invalid
        half = cython.declare(Half)
        for half.side, rows in sides:
            for id, half.time, half.value, half.weight, key, vector in rows:
                key = self._reader.share(key) if self._grouped and half.side == PREDICTION else None
                self._wait_turn()
                self._book(cython.address(half), id, key, vector, True)
        self._catch_up()  # only now, or a row could leave just before its other half comes

    def _catch_up(self) -> tuple[dict[str, int], int]:
        """Bring the ledger up to the present. Returns the counts and the number pending."""
        self._read_clock()
        self._wait_turn()
        self._trim()
        counts, pending = self._counts, self._ledger.pending.size
        return counts, pending

    def _tick(self, after: bool) -> None:
        """Called before and after a row whose time is at or past `_next_tick`."""
        raise NotImplementedError

    def _announce(self, *pair: Any) -> None:
        raise NotImplementedError
