"""The compiled base of `Monitor`: its logging calls, which check each row and pass it on.

Its own bases do the rest: `Pacer` moves the clock, `Booker` pairs rows, and `Scorer` adds pairs.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from uuid import UUID

import cython
import numpy as np
from cython import Py_ssize_t, bint
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.libc.stdint import INT64_MAX, INT64_MIN, int64_t
from cython.cimports.runscore.inputs.clock import may_be_naive
from cython.cimports.runscore.monitoring.joining import decoded
from cython.cimports.runscore.monitoring.joining.clocks import Clock
from cython.cimports.runscore.monitoring.joining.decoded import LineReader, field
from cython.cimports.runscore.monitoring.joining.halves import Half, Reader, is_plain, nanoseconds
from cython.cimports.runscore.monitoring.joining.ledger import LABEL, PREDICTION, Counts, Ledger
from cython.cimports.runscore.monitoring.joining.pacing import Pacer
from cython.cimports.runscore.monitoring.joining.sampling import Sampler

from runscore.inputs import midnights
from runscore.monitoring.joining import events
from runscore.monitoring.joining.clocks import NO_TIME
from runscore.stores.state import memory_limit

_NO_TIME = cython.declare(int64_t, NO_TIME)
_ID_TYPES = cython.declare(dict, dict.fromkeys(events.INTEGERS, int) | {UUID: str, np.str_: str})
_STRETCH = cython.declare(Py_ssize_t, 1024)  # rows of a batch, whose bins fit the cache


@cython.cclass
class Join(Pacer):  # type: ignore[misc]
    if TYPE_CHECKING:  # declared in a base's .pxd
        last_error: Any
        _counts: Any
        _ahead: list[Any]

    _reader = cython.declare(Reader, visibility="readonly")
    _zone: Any  # where a date begins
    _doubts_midnights: bint  # west of Greenwich, until a naive time of day has come
    _timed: bint

    def _configure(self, form: Any, settings: Any) -> None:
        """Called once, so the reader outlives every call."""
        self._reader, self._zone = Reader(form), form.zone
        self._doubts_midnights = midnights.is_west(form.zone)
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
        if self._begin_call(id, t):
            self._log(id, y_pred, nanoseconds(t, self._zone), key, w, model, shadow, inputs)
        else:
            self._log_any(id, t, key, w, model, shadow, {"y_pred": y_pred, **inputs})

    def log_label(self, id: Any, y_true: Any, t: Any = None) -> None:
        """Log one label, or a batch, before or after its predictions. `t` defaults to now."""
        if self._begin_call(id, t):
            self._log_label(id, y_true, nanoseconds(t, self._zone))
        else:
            self._log_any(id, t, None, None, None, None, {"y_true": y_true})

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _begin_call(self, id: Any, t: Any) -> bint:
        """Read the clock, and tell whether this is one plain id with a time that is clear."""
        is_one: bint = is_plain(id) and not self._doubts(t)
        if is_one and self._ledger is not None:
            self._ledger.expect(id)
        self._read_clock()
        return is_one

    @cython.final
    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def _doubts(self, t: Any) -> bint:
        return self._doubts_midnights and may_be_naive(t)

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
            for name, value in values.items() if self._reader.form.vectors else ():
                self._reader.form.require_in_place(name, value, False)
            if self._doubts(t) and midnights.shows_instants(t):
                self._doubts_midnights = False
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
                for each in ids[i : i + _STRETCH]:
                    self._ledger.expect(each)
            if names:
                inputs = dict(zip(names, [column[i] for column in others], strict=True))
            if is_label:
                self._log_label(ids[i], firsts[i], times[i])
            else:
                self._log(
                    ids[i], firsts[i], times[i], keys[i], weights[i], models[i], shadow, inputs
                )
        return 0

    def log_lines(self, lines: list[Any], reader: LineReader) -> list[tuple[int, str]]:
        """Log decoded lines, or None for a blank. Returns each invalid one's place and reason."""
        faults, inputs_of = [], reader.inputs_of
        for line in lines:
            if line is not None:
                reader.look_at(line)
                self._ledger.expect(field(reader, line, decoded.ID))
        self._read_clock()
        for i in range(len(lines)):
            line = lines[i]
            if line is None:
                continue
            reader.look_at(line)
            id, t = field(reader, line, decoded.ID), field(reader, line, decoded.T)
            y_true = field(reader, line, decoded.Y_TRUE)
            y_pred = field(reader, line, decoded.Y_PRED)
            try:
                if self._doubts(t) and midnights.shows_instants(t):
                    self._doubts_midnights = False
            except ValueError as error:
                self.refuse(1 + (y_true is not None and y_pred is not None), error)
                faults.append((i, self.last_error))
                continue
            time = field(reader, line, decoded.T_NS)
            time = nanoseconds(t, self._zone) if time is None else time
            inputs = None
            if inputs_of is not None:
                y_pred, inputs = inputs_of(line)
            if y_pred is not None or inputs is not None:
                key, w = reader.key_of(line), field(reader, line, decoded.W)
                model = field(reader, line, decoded.MODEL)
                shadow = field(reader, line, decoded.SHADOW)
                refused = self._log(id, y_pred, time, key, w, model, shadow, inputs, y_true)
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

    def _catch_up(self) -> tuple[dict[str, int], int]:
        """Bring the ledger up to the present. Returns the counts and the number pending."""
        self._read_clock()
        self._wait_turn()
        self._expire()
        self._forget()
        self._shed()
        ahead = sum([(row[2] is not None) + (row[3] is not None) for row in self._ahead])
        counts, pending = self._counts, self._ledger.pending.rows + ahead
        return counts, pending
