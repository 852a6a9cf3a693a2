"""The compiled base of every accumulator: the paths for one row and one read, and each commit."""

from __future__ import annotations

from collections.abc import Iterable
from types import MethodDescriptorType
from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, p_double, p_int, pointer, void
from cython.cimports.cpython.dict import PyDict_GetItem
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.cpython.float import PyFloat_AS_DOUBLE, PyFloat_CheckExact
from cython.cimports.libc.stdint import INT64_MIN, int64_t
from cython.cimports.runscore.inputs.clock import Grid, quick_time
from cython.cimports.runscore.inputs.distinct import translate
from cython.cimports.runscore.inputs.labels import Keys, plain_key
from cython.cimports.runscore.inputs.quick import quick_number, quick_numbers
from cython.cimports.runscore.statistics import cells, loops
from cython.cimports.runscore.statistics.batch import Batch, quick_batch
from cython.cimports.runscore.statistics.definitions import Plan, Row
from cython.cimports.runscore.statistics.layout import Layout
from cython.cimports.runscore.statistics.store import Store, Table, summarise
from cython.cimports.runscore.support import descriptors
from cython.cimports.runscore.support.memory import Buffer, address

from runscore.inputs.keys import as_key, block_number, is_column
from runscore.inputs.labels import NOT_PLAIN
from runscore.inputs.times import as_times
from runscore.statistics.store import STATE_BYTES

PIECE_ROWS = 1 << 24  # Ctrl-C is heard between pieces

_PIECE_ROWS = cython.declare(Py_ssize_t, PIECE_ROWS)
_STATE_BYTES = cython.declare(double, STATE_BYTES)
_NOT_PLAIN = cython.declare(object, NOT_PLAIN)
_float64 = cython.declare(object, np.float64)


def adopt_methods(kind: Any, *names: str) -> None:
    """Make the compiled methods a subclass's own: CPython calls inherited ones 15 ns slower."""
    for name in names:
        method = getattr(kind, name, None)
        if type(method) is MethodDescriptorType:
            definition = cython.cast(pointer[descriptors.PyMethodDescrObject], method).d_method
            owner = cython.cast(pointer[descriptors.PyTypeObject], kind)
            setattr(kind, name, descriptors.PyDescr_NewMethod(owner, definition))


@cython.cfunc
@cython.inline
def _number(value: Any, out: p_double) -> bint:
    if PyFloat_CheckExact(value) or type(value) is _float64:  # spared even the call
        out[0] = PyFloat_AS_DOUBLE(value)
        return True
    return quick_number(value, out)


@cython.cfunc
def _one_key(key: object, name: str) -> object:
    """The key in its plain type; `_NOT_PLAIN` for a column."""
    if plain_key(key) is not _NOT_PLAIN:
        return key
    return _NOT_PLAIN if is_column(key) else as_key(key, name)


@cython.cclass
class Engine:
    """Holds the state. Each change is made by one call that runs no Python code as it writes."""

    _blueprint = cython.declare(object, visibility="readonly")
    _spec = cython.declare(object, visibility="public")
    _store = cython.declare(Store, visibility="readonly")
    _keys = cython.declare(Keys, visibility="readonly")
    _skipped = cython.declare(int64_t, visibility="public")
    _grid: Grid
    _reading: Buffer
    _blank_result: dict  # type: ignore[type-arg]
    _plan: pointer[Plan]
    _cell: p_double  # the whole state of a plain metric or suite; else NULL
    _max_groups: Py_ssize_t
    _key_parts: Py_ssize_t
    _takes_rows: bint
    _takes_outputs: bint
    _takes_runs: bint
    _compares: bint
    _is_timed: bint
    _has_blocks: bint
    _skips: bint
    _is_number: bint

    def _configure(self, blueprint: Any) -> None:
        """Take on a blueprint, with no rows."""
        store, keys = blueprint.empty_store(), Keys() if blueprint.grouped else None
        switches = blueprint.switches
        self._blueprint, self._spec, self._grid = blueprint, blueprint.spec, blueprint.grid
        self._takes_rows, self._takes_runs, self._compares, self._is_timed = switches[:4]
        self._has_blocks, self._skips, self._is_number, self._blank_result = switches[4:8]
        self._max_groups, self._key_parts, self._takes_outputs = switches[8:]
        self._keys, self._skipped = keys, 0
        self._use(store)

    @cython.final
    @cython.cfunc
    def _use(self, store: Store) -> void:
        if store is not self._store:
            self._reading = Buffer(8 * store.reading_width)
            self._reading.at(0)
            self._store, self._plan, self._cell = store, store.plan, cython.NULL
            if type(store) is Table and self._takes_runs and self._takes_rows:
                self._cell = cython.cast(Table, store).cell(0)

    @cython.final
    @cython.cfunc
    def _store_for(self, layout: Layout) -> Store:
        """The store, or a new one for the first rows to tell how many outputs there are."""
        store = self._store
        if layout.lanes == store.layout.lanes or not layout.lanes:
            return store
        if store.layout.lanes:
            outputs = [each.lanes >> self._compares for each in (store.layout, layout)]
            raise ValueError(f"expected {outputs[0]} outputs, as before, but got {outputs[1]}")
        bound = store.fresh(layout)
        bound.admit(store, cython.NULL, cython.NULL, 0)
        return bound

    @cython.final
    @cython.cfunc
    @cython.exceptval(check=False)
    def _group_limit(self, store: Store) -> Py_ssize_t:
        return self._max_groups or max(1, cython.cast(Py_ssize_t, _STATE_BYTES / store.slot_bytes))

    def update(
        self,
        y_true: Any,
        y_pred: Any,
        y_pred_b: Any = None,
        *,
        w: Any = None,
        t: Any = None,
        key: Any = ...,
        block: Any = None,
    ) -> None:
        """Take one row or a batch. A call that raises changes nothing.

        `w` is the weight, `t` the time (for time windows), `key` the group (for `GroupBy`) and
        `block` the block (for intervals): each is one value, or one for each row. `y_pred_b`
        is the second model's prediction, for `Compare`.
        """
        self._update(y_true, y_pred, y_pred_b, w, t, key, block)

    def _update_compared(
        self, y_true: Any, y_pred_a: Any, y_pred_b: Any, *, w: Any = None, block: Any = None
    ) -> None:
        """Take one row or a batch, with both models' predictions for it."""
        self._update(y_true, y_pred_a, y_pred_b, w, None, ..., block)

    def _update_weighted(self, y_true: Any, y_pred: Any, w: Any = None, t: Any = None) -> None:
        """Take one row or a batch, with the arguments in river's order."""
        self._update(y_true, y_pred, None, w, t, ..., None)

    @cython.final
    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def _update(
        self, y_true: Any, y_pred: Any, y_pred_b: Any, w: Any, t: Any, key: Any, block: Any
    ) -> cython.int:
        values = cython.declare(double[4])
        row = cython.declare(Row)
        row.values, row.weight = values, 1.0
        bare: bint = y_pred_b is None and t is None and key is ... and block is None
        if (
            self._takes_rows
            and _number(y_true, values)
            and _number(y_pred, values + 1)
            and (w is None or _number(w, cython.address(row.weight)))
        ):
            plan = self._plan
            if self._cell and bare:
                terms = plan.terms.registers
                if loops.evaluate_row(plan, plan.terms.length, values, row.weight, terms):
                    self._cell[0] += 1.0
                    if not cells.add_to_lane(plan, self._cell + 1, terms, row.weight):
                        raise MemoryError
                    return 0
            if self._add_row(cython.address(row), y_pred_b, t, key, block):
                return 0
        elif self._takes_runs and self._takes_rows and bare and not self._compares:
            batch = quick_batch(self._store.layout, y_true, y_pred, w)
            if (
                batch is not None
                and batch.rows <= _PIECE_ROWS
                and self._add_runs(batch, (), batch.rows)
            ):
                return 0
        elif self._takes_outputs and self._add_outputs(y_true, y_pred, y_pred_b, w, t, key, block):
            return 0
        self._update_batch(y_true, y_pred, y_pred_b, w, t, key, block)
        return 0

    @cython.final
    @cython.cfunc
    def _add_outputs(
        self, y_true: Any, y_pred: Any, y_pred_b: Any, w: Any, t: Any, key: Any, block: Any
    ) -> bint:
        """Take one row of a few outputs, if all are valid and their number is known."""
        values = cython.declare(double[128])
        row = cython.declare(Row)
        row.values, row.weight = values, 1.0
        store, outputs = self._store, self._plan.lanes
        return (
            0 < outputs <= 64
            and quick_numbers(y_true, outputs, values, 2)
            and quick_numbers(y_pred, outputs, values + 1, 2)
            and (w is None or _number(w, cython.address(row.weight)))
            and store is self._store
            and loops.accepts(store.plan, values, row.weight)
            and self._add_row(cython.address(row), y_pred_b, t, key, block)
        )

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def _add_row(self, row: pointer[Row], y_pred_b: Any, t: Any, key: Any, block: Any) -> bint:
        """Take a row of numbers. False leaves it to the general path, which words the errors."""
        if (
            (y_pred_b is not None) != self._compares
            or (t is not None) != self._is_timed
            or (key is not ...) != (self._keys is not None)
            or (block is not None and not self._has_blocks)
        ):
            return False
        row.time, row.block, lanes = 0, -1, self._plan.lanes
        if self._compares:
            row.values[2] = row.values[0]
            if not _number(y_pred_b, row.values + 3):
                return False
        if t is not None and not quick_time(t, cython.address(row.time)):
            times = as_times(t, self._blueprint.date_zone)
            if times.ndim:
                return False
            row.time = times.item()
        valid: bint = row.time != INT64_MIN
        if valid and self._grid is not None:
            row.time = self._grid.bucket(row.time)
        if key is not ... and type(key) is not str and type(key) is not int:
            key = _one_key(key, "key")
        if key is _NOT_PLAIN or (self._key_parts and self._key_parts != _parts(key)):
            return False
        if block is not None:
            block = _one_key(block, "block")
            if block is _NOT_PLAIN:
                return False
            row.block = block_number(block)

        if lanes != self._plan.lanes:  # the conversions let another thread reset it
            return False
        if not (valid and loops.accepts(self._plan, row.values, row.weight)):
            self._skipped += (lanes >> self._compares) * (self._skips and row.weight != 0.0)
            return self._skips or row.weight == 0.0
        if self._has_blocks:
            self._store.expect_blocks(block is not None)
        found = PyDict_GetItem(self._keys.slots, key) if key is not ... else cython.NULL
        if found or key is ...:
            slot: Py_ssize_t = cython.cast(object, found) if found else 0
            self._store.add(slot, row)
            return True
        known = len(self._keys.labels)
        try:
            self._store.add(self._keys.slot(key, self._group_limit(self._store)), row)
        except BaseException:
            self._keys.truncate(known)
            raise
        return True

    @cython.final
    @cython.cfunc
    def _add_runs(self, batch: Batch, more: Iterable[Any], rows: Py_ssize_t) -> bint:
        """Sum unchecked rows up aside, in one pass, then commit. False if they need a check."""
        run_length = self._store.run_length(rows)
        runs = summarise(batch, run_length)
        invalid, kept = runs.invalid, runs.kept
        aside: Store = None
        for batch in more:
            PyErr_CheckSignals()
            if invalid and not self._skips:
                break
            if aside is None:
                aside = self._store.fresh(batch.layout)
            aside.append(runs)
            runs = summarise(batch, run_length)
            invalid, kept = invalid + runs.invalid, kept + runs.kept
        # An interval's blocks must share out the rows that count, not the rows given.
        if (invalid and not self._skips) or (self._has_blocks and kept < rows):
            return False
        if self._has_blocks and kept:
            self._store.expect_blocks(False)
        if aside is not None:
            self._store.merge(0, aside, 0)
        self._store.append(runs)
        self._skipped += invalid
        return True

    def _take_pieces(self, pieces: Iterable[Any], rows: int) -> bool:
        pieces = iter(pieces)
        return bool(self._add_runs(next(pieces), pieces, rows))

    @cython.final
    @cython.cfunc
    def _find_slots(self, store: Store, labels: list[Any], slots: p_int) -> bint:
        """Write each key's slot, making new groups; tell whether any differs from its place."""
        limit = self._group_limit(store)
        moved: bint = False
        for i in range(len(labels)):
            slots[i] = self._keys.slot(labels[i], limit)
            moved |= slots[i] != i
        return moved

    def _take_checked(self, batch: Batch, labels: Any, skipped: int64_t) -> None:
        """Commit checked rows, whose slots number the keys in `labels`."""
        if not batch.rows:
            self._skipped += skipped
            return
        store = self._store_for(batch.layout)
        store.expect_blocks(batch.blocks != cython.NULL)
        if labels is None:
            store.absorb(batch)
        else:
            slots: Buffer = Buffer(4 * len(labels))
            known = len(self._keys.labels)
            try:
                if self._find_slots(store, labels, cython.cast(p_int, slots.at(0))):
                    translate(batch.slots, batch.rows, cython.cast(p_int, slots.data))
                batch.slot_count = len(self._keys.labels)
                store.absorb(batch)
            except BaseException:
                self._keys.truncate(known)
                raise
        self._use(store)
        self._skipped += skipped

    def _gather(self, other: Engine, labels: Any = None, source: cython.int = -1) -> None:
        """Merge in another's slots (or just `source`), under `labels` or else their own keys."""
        theirs = other._store
        store = self._store_for(theirs.layout)
        n: Py_ssize_t = 1 if other._keys is None or source >= 0 else len(other._keys.labels)
        if self._keys is not None and labels is None:
            labels = other._keys.labels
        numbers: Buffer = Buffer(8 * (n + 1))
        slots = cython.cast(p_int, numbers.at(0))
        sources = slots + n
        for i in range(n):
            sources[i] = max(i, source)
        known = 0 if labels is None else len(self._keys.labels)
        try:
            if labels is not None:
                self._find_slots(store, labels, slots)
            store.admit(theirs, slots, sources, n)
        except BaseException:
            if labels is not None:
                self._keys.truncate(known)
            raise
        for i in range(n if theirs.layout.lanes else 0):
            store.merge(slots[i], theirs, sources[i])
        self._use(store)
        self._skipped += other._skipped if source < 0 else 0

    def _restore(self, layout: Layout, labels: Any, state: Any) -> None:
        """Fill a new accumulator from stored state."""
        store = self._store_for(layout)
        for label in labels or ():
            self._keys.slot(label, self._group_limit(store))
        store.load(state, 1 if labels is None else len(self._keys.labels))
        self._use(store)

    @property
    def count(self) -> int:
        """The number of rows behind `result()`."""
        if self._store is None:
            raise TypeError("the accumulator's __init__ was not called")
        total: int64_t = 0
        for slot in range(1 if self._keys is None else len(self._keys.labels)):
            total += self._store.count(slot)
        return int(total)

    @property
    def skipped(self) -> int:
        """The number of invalid rows skipped, for life."""
        return int(self._skipped)

    def result(self) -> Any:
        """The value for the rows so far; NaN where it is undefined. Reading changes nothing."""
        if self._keys is None and (self._is_number or self._blank_result is not None):
            return self._read_plain(0)
        return self._result()

    def _result_of(self, key: Any) -> Any:
        """One group's result, without copying the group."""
        is_plain: bint = type(key) is str or plain_key(key) is not _NOT_PLAIN
        slot = self._keys.slots.get(key) if is_plain and self._keys is not None else None
        if slot is not None and (self._is_number or self._blank_result is not None):
            return self._read_plain(slot)
        return self[key].result()  # type: ignore[index]

    @cython.final
    @cython.cfunc
    @cython.inline
    def _read_plain(self, slot: Py_ssize_t) -> object:
        result = None if self._is_number else self._blank_result.copy()
        reading = cython.cast(p_double, self._reading.data)
        if self._cell:
            cells.read(self._plan, self._cell, self._plan.formulas.registers, reading)
        else:
            self._store.read(slot, reading)
        if result is None:
            return reading[1]
        for name in self._blank_result:
            reading += 1
            result[name] = reading[0]
        return result

    def _read_all(self) -> tuple[Any, Any, Any]:
        """The store, its keys, and its `read_all`, all of one moment."""
        store, keys = self._store, self._keys
        readings = store.read_all(1 if keys is None else len(keys.labels))
        return store, None if keys is None else keys.labels[:], readings

    def _open_slots(self, layout: Layout, labels: list[Any]) -> Any:
        """Make a private copy ready for rows with these keys. Returns their slots, then a spare."""
        self._use(self._store_for(layout))
        slots = np.zeros(len(labels) + 1, np.intc)
        if self._keys is not None:
            self._find_slots(self._store, labels, cython.cast(p_int, address(slots)))
            slots[-1] = len(self._keys.labels)
        return slots

    def _advance(self, label: int) -> None:
        self._store.advance(label)

    def _gather_buckets(self, timeline: Engine) -> None:
        """Fill a new accumulator from a private timeline of its kind, or groups from groups."""
        store = self._store_for(timeline._store.layout)
        timeline._store.merge_all_into(store)
        self._keys, self._skipped = timeline._keys, timeline._skipped
        self._use(store)

    def _coarsen(self, finer: Engine) -> None:
        """Fill a new timeline, or groups of them, from a private one with shorter buckets."""
        store = self._store_for(finer._store.layout)
        store.coarsen(finer._store)
        self._keys, self._skipped = finer._keys, finer._skipped
        self._use(store)

    def _update_batch(self, *arguments: Any) -> None:
        raise NotImplementedError

    def _result(self) -> Any:
        raise NotImplementedError


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _parts(key: object) -> Py_ssize_t:
    """How many names a key fits as it is; a tuple of one must first be unwrapped."""
    if type(key) is not tuple:
        return 1
    return len(cython.cast(tuple, key)) if len(cython.cast(tuple, key)) > 1 else -1
