"""The compiled base of `Monitor`: pairs predictions with labels, and accounts for every row.

A row is checked first, and then booked without running Python code, so logging takes no lock.
"""

from __future__ import annotations

import threading
from typing import Any
from uuid import UUID

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, pointer
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.libc.stdint import INT64_MAX, INT64_MIN, int64_t, uint64_t
from cython.cimports.runscore.monitoring.joining.clocks import Clock, gap
from cython.cimports.runscore.monitoring.joining.halves import (
    Half,
    Reader,
    is_plain,
    nanoseconds,
    to_seconds,
)
from cython.cimports.runscore.monitoring.joining.ledger import (
    LABEL,
    MATCHED,
    PREDICTION,
    Counts,
    Guess,
    Ledger,
    new_guess,
)
from cython.cimports.runscore.monitoring.joining.sampling import Sampler, rank
from cython.cimports.runscore.monitoring.joining.views import View

from runscore.core.refusals import InvalidRow
from runscore.monitoring.joining import events
from runscore.monitoring.joining.clocks import NO_TIME
from runscore.stores.groups import LimitReached
from runscore.stores.state import memory_limit

SIDES = {"matched": MATCHED, "predictions": PREDICTION, "labels": LABEL}
MOST_MODELS = 1000  # for one id
LEAP = "t is far ahead of the rows before and after it"

_NO_TIME = cython.declare(int64_t, NO_TIME)
_ID_TYPES = cython.declare(dict, dict.fromkeys(events.INTEGERS, int) | {UUID: str, np.str_: str})
_STRETCH = cython.declare(Py_ssize_t, 1024)  # rows of a batch, whose bins fit the cache
_YOUNG = cython.declare(int64_t, 20)  # rows, before which a stream has no habits to go by
_MAJORITY = cython.declare(int64_t, 10)  # the lead in rows that settles whether a leap is real
_YOUNG_MAJORITY = cython.declare(int64_t, 2)  # the lead that makes a young stream's leap real
_FAR = cython.declare(uint64_t, 30 * 86_400 * 10**9)  # a step that even a young stream doubts
_MOST_AHEAD = cython.declare(Py_ssize_t, 1000)


@cython.cclass
class Join:
    on_match = cython.declare(object, visibility="public")
    last_error = cython.declare(object, visibility="readonly")
    _views = cython.declare(list, visibility="public")
    _reader = cython.declare(Reader, visibility="readonly")
    _ledger = cython.declare(Ledger, visibility="readonly")
    _clock = cython.declare(Clock, visibility="readonly")
    _sampler = cython.declare(Sampler, visibility="readonly")
    _counts = cython.declare(Counts, visibility="public")
    # Rows far ahead of the event clock, as (id, time, y_true, guess), and their lead over others.
    _ahead = cython.declare(list, visibility="public")
    _lead = cython.declare(int64_t, visibility="public")
    _next_tick = cython.declare(int64_t, visibility="public")
    _gate = cython.declare(object, visibility="public")
    _paused_by = cython.declare(object, visibility="public")  # the thread that holds the gate
    _in_flight = cython.declare(Py_ssize_t, visibility="public")  # pairs booked, not yet added
    _zone: Any  # where a date begins
    _most_rows: Py_ssize_t
    _most_bytes: Py_ssize_t  # of pending rows; matched ids may take a third as much
    _timed_by: cython.int
    _replaces: bint
    _timed: bint

    def _configure(self, form: Any, settings: Any) -> None:
        """Called once, so the reader outlives every call."""
        self._reader, self._zone = Reader(form), form.zone
        self._most_rows = settings.max_pending or INT64_MAX
        self._most_bytes = INT64_MAX if settings.max_pending else int(0.75 * memory_limit())
        self._timed_by = LABEL if settings.time == "label" else PREDICTION
        self._replaces = settings.on_repeat == "last"
        self._timed = any(schema.timed for schema in form.schemas)

    def _start(self, views: list[Any], clock: Clock) -> None:
        """Start afresh, perhaps while other threads log.

        Cython only borrows an attribute for a call. So a call on the ledger or a view that may
        run Python code holds it in a local variable, lest it be freed meanwhile.
        """
        self._ledger, self._sampler, self._views, self._clock = Ledger(), Sampler(), views, clock
        self._counts = Counts(0, 0, 0, 0, 0, 0, 0, 0)
        self._ahead, self._lead, self.last_error = [], 0, None

    def log_prediction(
        self,
        id: Any,
        y_pred: Any = None,
        t: Any = None,
        key: Any = None,
        w: Any = None,
        *,
        model: Any = None,
        shadow: Any = False,
        **inputs: Any,
    ) -> None:
        """Log one prediction, or a batch. A bad value is counted as invalid, and never raises.

        `t` defaults to now. `key` is the group, for `GroupBy`; `w` is the weight. `model` names
        the model, and a `shadow` is one whose prediction is not used. `inputs` are what else the
        metrics name.
        """
        if self._begin_call(id):
            self._log(id, y_pred, nanoseconds(t, self._zone), key, w, model, shadow, inputs)
        else:
            self._log_any(id, t, key, w, model, shadow, {"y_pred": y_pred, **inputs})

    def log_label(self, id: Any, y_true: Any, t: Any = None) -> None:
        """Log one label, or a batch, before or after its predictions. `t` defaults to now."""
        if self._begin_call(id):
            self._log_label(id, y_true, nanoseconds(t, self._zone))
        else:
            self._log_any(id, t, None, None, None, None, {"y_true": y_true})

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _begin_call(self, id: Any) -> bint:
        """Read the clock, and tell whether the id is one plain id."""
        is_one: bint = is_plain(id)
        if is_one and self._ledger is not None:
            self._ledger.expect(id)
        self._read_clock()
        return is_one

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _log_any(
        self, id: Any, t: Any, key: Any, w: Any, model: Any, shadow: Any, values: dict[str, Any]
    ) -> cython.int:
        rows = 1
        try:
            if type(id) in _ID_TYPES:
                id = _ID_TYPES[type(id)](id)
            else:
                rows = events.count_rows(id) or 1  # values without ids are a fault too
            ids, times, keys, weights, models, firsts, *others = events.split(
                id, t, key, w, model, values, self._zone
            )
        except Exception as error:
            return self.refuse(rows, error)
        first, *names = values
        is_label: bint = first == "y_true"
        inputs = None
        for i in range(len(ids)):
            if not i % _STRETCH:
                PyErr_CheckSignals()
                self._ledger.warm(ids[i : i + _STRETCH])
            if names:
                inputs = dict(zip(names, [column[i] for column in others], strict=True))
            if is_label:
                self._log_label(ids[i], firsts[i], times[i])
            else:
                self._log(
                    ids[i], firsts[i], times[i], keys[i], weights[i], models[i], shadow, inputs
                )
        return 0

    def log_lines(self, lines: list[Any], key_of: Any, inputs_of: Any) -> list[tuple[int, str]]:
        """Log decoded lines, or None for a blank. Returns each invalid one's place and reason."""
        faults, ids = [], [None if line is None else line.id for line in lines]
        self._ledger.warm(ids)
        self._read_clock()
        for i in range(len(lines)):
            line = lines[i]
            if line is None:
                continue
            id, y_true, y_pred, t = ids[i], line.y_true, line.y_pred, line.t
            time = line.t_ns
            time = nanoseconds(t, self._zone) if time is None else time
            inputs = None
            if inputs_of is not None:
                y_pred, inputs = inputs_of(line)
            if y_pred is not None or inputs is not None:
                key = None if key_of is None else key_of(line)
                refused = self._log(
                    id, y_pred, time, key, line.w, line.model, line.shadow, inputs, y_true
                )
            elif y_true is not None:
                refused = self._log_label(id, y_true, time)
            else:
                refused = self.refuse(1, line.refused or "it has no target and no prediction")
            if refused:
                faults.append((i, self.last_error))
        return faults

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _log(
        self,
        id: Any,
        y_pred: Any,
        time: int64_t,
        key: Any,
        w: Any,
        model: Any,
        shadow: Any,
        inputs: dict[str, Any] | None,
        y_true: Any = None,
    ) -> cython.int:
        """Check a prediction and enter it. Nonzero if it, or the pair that it made, was invalid.

        One that comes with its `y_true` has nothing to wait for, and needs no id.
        """
        half = cython.declare(Half, Half(PREDICTION, 0, 0.0, 1.0))
        try:
            if y_true is not None:
                outputs = self._reader.label(cython.address(half), y_true)
                y_true = half.value if outputs is None else outputs
            elif not is_plain(id):
                id = events.as_id(id)
            half.time = self._settle(time)
            key = self._reader.share(key, model)
            guess = self._reader.prediction(
                cython.address(half), y_pred, w, key, model, shadow, inputs
            )
        except Exception as error:
            return self.refuse(1 + (y_true is not None), error)
        return self._enter(cython.address(half), id, key, y_true, guess)

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _log_label(self, id: Any, y_true: Any, time: int64_t) -> cython.int:
        half = cython.declare(Half, Half(LABEL, 0, 0.0, 1.0))
        try:
            if not is_plain(id):
                id = events.as_id(id)
            outputs = self._reader.label(cython.address(half), y_true)
            half.time = self._settle(time)
        except Exception as error:
            return self.refuse(1, error)
        return self._enter(cython.address(half), id, None, outputs, None)

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _read_clock(self) -> cython.int:
        clock = self._clock
        if clock is None:
            raise TypeError("Monitor.__init__ has not been called")
        if clock.read():
            self._rewind()
        return 0

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=True)
    def _settle(self, time: int64_t) -> int64_t:
        """Check a row's time, or fill it in."""
        now = self._clock.now
        if time == INT64_MIN:
            raise ValueError(events.BAD_TIME)
        if self._clock.is_wall:
            if time != INT64_MAX and self._clock.is_long(now, time):
                raise ValueError("t is more than max_wait ahead of the wall clock")
        elif time == INT64_MAX and self._timed and now == _NO_TIME:
            raise ValueError("t is missing, and the event clock has no time yet")
        return now if time == INT64_MAX else time

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _enter(
        self,
        half: pointer[Half],
        id: Any,
        key: Any,
        y_true: Any,
        guess: Guess | None,
        is_vetted: bint = False,
        moves_clock: bint = True,
    ) -> cython.int:
        """Take a valid row. What is not in `half` is in `y_true`, in `guess`, or in both."""
        is_whole: bint = half.side == PREDICTION and y_true is not None
        moves_clock &= not self._clock.is_wall
        if moves_clock and not is_vetted:
            if (
                self._clock.is_leap(half.time)
                and (self._counts.logged >= _YOUNG or self._is_far(self._clock.now, half.time))
                and self._clock.now != _NO_TIME
            ):
                return self._hold_back(half, id, key, y_true, guess)
            if self._clock.support == 1 and self._is_far(half.time, self._clock.now):
                self._doubt_first(half.time)
            if self._ahead:
                self._vote(-1)
        ticks: bint = (half.time if moves_clock else self._clock.now) >= self._next_tick
        if ticks:
            self._tick(False)
        self._wait_turn()
        if moves_clock and self._clock.follow(half.time):
            self._rewind()
            self._wait_turn()
        self._expire()
        self._counts.logged += 1 + is_whole
        if not is_whole:
            refused = self._book(half, id, key, y_true, guess, False)
        elif guess is None:
            refused = self._pair(id, y_true, half.value, half.weight, half.time, key)
        else:
            refused = self._score(id, y_true, half.time, (guess,), 0)
        self._shed()
        if ticks:
            self._tick(True)
        return refused

    @cython.final
    @cython.cfunc
    @cython.exceptval(check=False)
    def _is_far(self, start: int64_t, end: int64_t) -> bint:
        return gap(start, end) > _FAR and self._clock.is_long(start, end)

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _doubt_first(self, time: int64_t) -> cython.int:
        """Hold a stream's first row back after all, since the second is far behind it."""
        self._wait_turn()
        ledger = self._ledger
        if ledger.pending.rows != 1 or self._counts.logged - self._counts.invalid != 1:
            return 0
        slot = ledger.pending.first()
        entry, y_true, guess = ledger.entry(slot), None, None
        if entry.side == LABEL:
            y_true = ledger.details[slot] or entry.value
        else:
            (guess,) = self._guesses_in(slot)
        self._ahead, self._lead = [(ledger.ids[slot], entry.time, y_true, guess)], 1
        ledger.drop(slot)
        self._clock.now, self._clock.support = time, 0
        self._rewind()
        return 0

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _hold_back(
        self, half: pointer[Half], id: Any, key: Any, y_true: Any, guess: Guess | None
    ) -> cython.int:
        """Keep a row that would make the clock leap, until the next rows show if it is right."""
        if half.side == LABEL and y_true is None:
            y_true = half.value
        if half.side == PREDICTION and guess is None:
            guess = new_guess(half.value, half.time, half.weight, key)
        is_whole: bint = y_true is not None and guess is not None
        self._wait_turn()
        self._ahead.append((id if not is_whole or is_plain(id) else None, half.time, y_true, guess))
        self._counts.logged += 1 + is_whole
        return self._vote(1)

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _vote(self, vote: cython.int) -> cython.int:
        self._lead += vote
        enough = _MAJORITY if self._counts.logged >= _YOUNG else _YOUNG_MAJORITY
        if not -_MAJORITY < self._lead < enough or len(self._ahead) >= _MOST_AHEAD:
            self._decide(self._lead > 0)
        return 0

    def finish(self) -> None:
        """Say that no rows follow, to settle those that wait for a leap to be confirmed."""
        self._decide(self._lead > 0 and (len(self._ahead) > 1 or self._counts.logged < _YOUNG))

    def _decide(self, is_real: bool) -> None:
        """Cross the gap to the rows held back; or take them without moving the clock, if near."""
        self._wait_turn()
        rows, self._ahead, self._lead = self._ahead, [], 0
        nearest = min([row[1] for row in rows], default=0)
        half = cython.declare(Half, Half(LABEL, 0, 0.0, 1.0))
        guess: Guess | None
        for id, half.time, y_true, guess in rows:
            size = (y_true is not None) + (guess is not None)
            self._counts.logged -= size
            half.side, half.value = LABEL if guess is None else PREDICTION, 0.0
            if guess is None and type(y_true) is float:
                half.value, y_true = y_true, None
            if is_real or not self._clock.is_long(self._clock.now, half.time):
                is_vetted: bint = not self._clock.is_long(nearest, half.time)
                self._enter(cython.address(half), id, None, y_true, guess, is_vetted, is_real)
            else:
                self.refuse(size, LEAP)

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
    def _expire(self) -> cython.int:
        ledger, clock = self._ledger, self._clock
        now = clock.for_expiry()
        while (slot := ledger.pending.first()) and clock.is_long(ledger.entry(slot).time, now):
            self._counts.expired += ledger.rows_in(slot)
            ledger.drop_first(ledger.pending)
        while (slot := ledger.matched.first()) and clock.is_long(ledger.entry(slot).time, now):
            ledger.drop_first(ledger.matched)
        if self._sampler.scored < 1 and clock.now >= self._sampler.next_review:
            by_rows: double = ledger.pending.rows / cython.cast(double, self._most_rows)
            by_bytes: double = ledger.pending.bytes / cython.cast(double, self._most_bytes)
            self._sampler.review(max(by_rows, by_bytes), clock.now, clock.max_wait)
        return 0

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _shed(self) -> cython.int:
        """Get back within the limits."""
        ledger = self._ledger
        while ledger.matched.size > self._most_rows or 3 * ledger.matched.bytes > self._most_bytes:
            ledger.drop_first(ledger.matched)
        if ledger.pending.rows <= self._most_rows and ledger.pending.bytes <= self._most_bytes:
            return 0
        is_news: bint = self._sampler.scored == 1
        while ledger.pending.rows > self._most_rows or ledger.pending.bytes > self._most_bytes:
            slot = self._sampler.victim(ledger)
            self._counts.evicted += ledger.rows_in(slot)
            ledger.drop(slot)
        if is_news:
            self._overloaded()
        return 0

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _book(
        self,
        half: pointer[Half],
        id: Any,
        key: Any,
        outputs: Any,
        guess: Guess | None,
        merging: bint,
    ) -> cython.int:
        """Let a row wait, or pair it, or count it as a repeat. Nonzero if its pair was refused."""
        ledger = self._ledger
        tag = ledger.tag(id)
        slot = ledger.find(id, tag)
        if not slot:
            if self._sampler.admitted < 1 and not merging and rank(id) >= self._sampler.admitted:
                self._counts.evicted += 1
                return 0
            return self._hold(ledger.add(id, tag, half.side, half.time), half, key, outputs, guess)
        held = ledger.entry(slot)
        if held.side == MATCHED:
            if half.side == LABEL or (guess is None and ledger.details[slot] is None):
                self._counts.duplicate += 1
                return 0
            return self._follow_up(slot, id, _as_guess(half, key, guess))
        if self._clock.is_long(held.time, half.time):
            self._counts.expired += ledger.rows_in(slot)
        elif self._clock.is_long(half.time, held.time):
            self._counts.expired += 1
            return 0
        elif held.side != half.side:
            return self._match(slot, half, id, key, outputs, guess)
        elif half.side == PREDICTION and (guess is not None or ledger.details[slot] is not None):
            return self._wait_beside(slot, _as_guess(half, key, guess), merging)
        else:
            self._counts.duplicate += 1
            if (merging and half.time < held.time) == self._replaces:
                return 0
        ledger.move(slot, half.side, half.time)
        return self._hold(slot, half, key, outputs, guess)

    @cython.final
    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def _hold(
        self, slot: cython.int, half: pointer[Half], key: Any, outputs: Any, guess: Guess | None
    ) -> cython.int:
        entry = self._ledger.entry(slot)
        entry.value, entry.weight = half.value, half.weight
        if guess is not None:
            self._ledger.fill(slot, None, (guess,))
        elif key is not None or outputs is not None:
            self._ledger.fill(slot, key, outputs)
        return 0

    @cython.final
    @cython.cfunc
    def _guesses_in(self, slot: cython.int) -> tuple:  # type: ignore[type-arg]
        entry, guesses = self._ledger.entry(slot), self._ledger.details[slot]
        return guesses or (
            new_guess(entry.value, entry.time, entry.weight, self._ledger.keys[slot]),
        )

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _wait_beside(self, slot: cython.int, guess: Guess, merging: bint) -> cython.int:
        """Add a guess to those of an id. They wait from the time of the earliest."""
        guesses = self._guesses_in(slot)
        place = _place_of(guess, guesses)
        if place < len(guesses):
            self._counts.duplicate += 1
            if (merging and guess.time < cython.cast(Guess, guesses[place]).time) == self._replaces:
                return 0
        elif place >= MOST_MODELS:
            return self._take_back(1, f"an id has at most {MOST_MODELS} models")
        guesses = (*guesses[:place], guess, *guesses[place + 1 :])
        earliest: int64_t = min([cython.cast(Guess, each).time for each in guesses])
        if earliest != self._ledger.entry(slot).time:
            self._ledger.move(slot, PREDICTION, earliest)
        return self._ledger.fill(slot, None, guesses)

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _match(
        self,
        slot: cython.int,
        half: pointer[Half],
        id: Any,
        key: Any,
        outputs: Any,
        guess: Guess | None,
    ) -> cython.int:
        ledger = self._ledger
        if self._sampler.scored < 1 and rank(id) >= self._sampler.scored:
            self._counts.evicted += 1 + ledger.rows_in(slot)
            return ledger.drop(slot)
        entry, details = ledger.entry(slot), ledger.details[slot]
        held = cython.declare(Half, Half(entry.side, entry.time, entry.value, entry.weight))
        label, prediction = cython.address(held), half
        if half.side == LABEL:
            label, prediction = half, cython.address(held)
            key, guesses = ledger.keys[slot], details
        else:
            outputs, guesses = details, None if guess is None else (guess,)
        ledger.move(slot, MATCHED, self._clock.now)
        entry.value = label.value
        if guesses is None:
            time = label.time if self._timed_by == LABEL else prediction.time
            return self._pair(id, label.value, prediction.value, prediction.weight, time, key)
        y_true = label.value if outputs is None else outputs
        ledger.fill(slot, None, (y_true, label.time, *guesses))
        return self._score(id, y_true, label.time, guesses, 0)

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _follow_up(self, slot: cython.int, id: Any, guess: Guess) -> cython.int:
        """Score a prediction whose label has already met another."""
        entry, known = self._ledger.entry(slot), self._ledger.details[slot]
        if known is None and entry.value == entry.value:  # format 1 kept no labels
            known = entry.value, entry.time, new_guess(None, entry.time, 1.0, None)
        if known is None or _place_of(guess, known[2:]) < len(known) - 2:
            self._counts.duplicate += 1
            return 0
        if len(known) - 2 >= MOST_MODELS:
            return self._take_back(1, f"an id has at most {MOST_MODELS} models")
        self._ledger.fill(slot, None, (*known, guess))
        return self._score(id, known[0], known[1], (*known[2:], guess), len(known) - 2)

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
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

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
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

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _take_back(self, rows: int64_t, fault: Any) -> cython.int:
        """Count rows that were logged already as invalid."""
        self._counts.logged -= rows
        self._counts.limited += rows * isinstance(fault, LimitReached)
        # Such a row is counted and skipped as it is, so the advice on how to do that goes.
        self.refuse(rows, fault.reason if isinstance(fault, InvalidRow) else fault)
        if not isinstance(fault, Exception | str):
            raise fault
        return 1

    @cython.ccall
    def refuse(self, rows: int64_t, reason: Any) -> cython.int:
        self._counts.logged += rows
        self._counts.invalid += rows
        self.last_error = str(reason)
        return 1

    def _take_in(self, counts: dict[str, int], sides: list[Any]) -> None:
        """Merge in another monitor's counts and rows, in one call that Ctrl-C does not split.

        Each side comes with its rows, as (id, time, value, weight, key, details).
        """
        own: dict[str, int] = self._counts
        self._counts = {name: own[name] + counts[name] for name in own}
        half = cython.declare(Half)
        for half.side, rows in sides:
            for id, half.time, half.value, half.weight, key, details in rows:
                self._wait_turn()
                if half.side == MATCHED:
                    self._remember(cython.address(half), id, details)
                elif half.side == LABEL or details is None:
                    self._book(cython.address(half), id, key, details, None, True)
                else:
                    for guess in details:
                        half.time = guess.time
                        self._book(cython.address(half), id, None, None, guess, True)
        self._catch_up()  # only now, or a row could leave just before its other half comes

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _remember(self, half: pointer[Half], id: Any, details: Any) -> cython.int:
        """Take over an id that another monitor has matched. What waits for it here meets it."""
        ledger = self._ledger
        waiting: tuple[Any, ...] = ()
        tag = ledger.tag(id)
        slot = ledger.find(id, tag)
        if not slot:
            slot = ledger.add(id, tag, MATCHED, half.time)
        elif ledger.entry(slot).side == MATCHED and ledger.entry(slot).time >= half.time:
            return 0
        else:
            self._counts.duplicate += ledger.entry(slot).side == LABEL
            waiting = self._guesses_in(slot) if ledger.entry(slot).side == PREDICTION else ()
            ledger.move(slot, MATCHED, half.time)
        self._hold(slot, half, None, details, None)
        for guess in waiting:
            self._follow_up(slot, id, guess)
        return 0

    def _catch_up(self) -> tuple[dict[str, int], int]:
        """Bring the ledger up to the present. Returns the counts and the number pending."""
        self._read_clock()
        self._wait_turn()
        self._expire()
        self._shed()
        ahead = sum([(row[2] is not None) + (row[3] is not None) for row in self._ahead])
        counts, pending = self._counts, self._ledger.pending.rows + ahead
        return counts, pending

    def _tick(self, after: bool) -> None:
        """Called before and after a row that takes the clock to `_next_tick` or past it."""
        raise NotImplementedError

    def _rewind(self) -> None:
        """Called when the clock has gone back."""
        raise NotImplementedError

    def _overloaded(self) -> None:
        raise NotImplementedError

    def _announce(self, *pair: Any) -> None:
        raise NotImplementedError


@cython.cfunc
def _as_guess(half: pointer[Half], key: Any, guess: Guess | None) -> Guess:
    return new_guess(half.value, half.time, half.weight, key) if guess is None else guess


@cython.cfunc
def _place_of(guess: Guess, guesses: tuple) -> Py_ssize_t:  # type: ignore[type-arg]
    """Where the same model's guess is; else the end."""
    for place in range(len(guesses)):
        if cython.cast(Guess, guesses[place]).model == guess.model:
            return place
    return len(guesses)


@cython.cfunc
def _graver(known: Any, new: Any) -> object:
    """Of two views' refusals, an interrupt or a limit must not be hidden by a bad value."""
    return new if known is None or isinstance(known, InvalidRow) else known
