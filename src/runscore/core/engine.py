"""The compiled base of every accumulator, with the two routes of `update`: a row and a batch."""

from __future__ import annotations

from types import MethodDescriptorType
from typing import TYPE_CHECKING, Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, p_double, pointer, void
from cython.cimports.cpython.float import PyFloat_AS_DOUBLE, PyFloat_CheckExact
from cython.cimports.cpython.object import PyObject, PyObject_Size, PyTypeObject
from cython.cimports.cpython.sequence import PySequence_Fast_ITEMS
from cython.cimports.runscore.core.intake import BLOCK, MOST_ARGUMENTS, TIME, VALUES, Intake
from cython.cimports.runscore.inputs.numbering import KeyColumn
from cython.cimports.runscore.inputs.quick import is_plain_key, quick_number
from cython.cimports.runscore.kernels import cells, lanes, loops
from cython.cimports.runscore.kernels.batch import Batch
from cython.cimports.runscore.kernels.definitions import Parcel
from cython.cimports.runscore.kernels.kernel import Scratch
from cython.cimports.runscore.kernels.parcels import blank_parcel
from cython.cimports.runscore.stores.state import State
from cython.cimports.runscore.stores.store import Table
from cython.cimports.runscore.support import capi

from runscore.core.intake import NOT_A_ROW
from runscore.core.refusals import refusal
from runscore.inputs.keys import merge_orders
from runscore.inputs.slices import SLICE_ROWS

_NOT_A_ROW = cython.declare(object, NOT_A_ROW)
_SLICE_ROWS = cython.declare(Py_ssize_t, SLICE_ROWS)
_ONE_ROW = cython.declare(Parcel, blank_parcel())
_ONE_ROW.rows = 1
_float64 = cython.declare(object, np.float64)
_SETTINGS = cython.declare(frozenset, frozenset([float, int, bool, str, type(None)]))
_constructed = cython.declare(dict, {})  # the intake for each constructor call that was seen


@cython.cclass
class Engine:
    """Holds the state, and knows the wrappers only through its intake and its store."""

    blueprint = cython.declare(object, visibility="readonly")
    intake: Intake
    state: State
    scratch: Scratch
    is_bare: bint  # whether a row is two numbers and perhaps a weight
    cell: p_double  # the whole state of a plain metric or suite; else NULL

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        call = _identify(type(self), args, kwargs) if args or kwargs else type(self)
        intake = _constructed.get(call)
        if intake is None:
            intake = self._intake_for(args, kwargs)
            if len(_constructed) >= 1024:
                _constructed.clear()
            if call is not None:
                _constructed[call] = intake
        self.start(intake)

    @cython.final
    @cython.cfunc
    def start(self, intake: Intake) -> void:
        state = intake.new_state()
        self.is_bare, is_one_cell = intake.is_bare, state.is_one_cell()
        cell = (
            cython.cast(Table, state.store).cell(0) if is_one_cell and self.is_bare else cython.NULL
        )
        self.blueprint, self.intake, self.cell = intake.blueprint, intake, cell
        self.scratch, self.state = state.store.scratch, state

    def fresh(self) -> Any:
        """An empty accumulator with the same settings."""
        return _start(type(self), self.checked_intake())

    def reset(self) -> None:
        """Forget everything but the settings."""
        self.start(self.checked_intake())

    def __call__(self, *columns: Any, sample_weight: Any = None, **arguments: Any) -> Any:
        """The result for these rows alone. It takes what `update` takes, and changes nothing.

        `sample_weight` is scikit-learn's name for `w`.
        """
        accumulator: Engine = _start(type(self), self.checked_intake())
        if sample_weight is not None:
            accumulator.update(*columns, w=sample_weight, **arguments)
        elif arguments:
            accumulator.update(*columns, **arguments)
        else:
            accumulator.take(PySequence_Fast_ITEMS(columns), len(columns), cython.NULL)
        return accumulator.result() if self.intake.grouped else accumulator.read(0)

    @cython.final
    @cython.cfunc
    @cython.inline
    def checked_intake(self) -> Intake:
        if self.intake is None:
            raise TypeError("the accumulator's __init__ was not called")
        return self.intake

    @cython.final
    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def add_plain(self, y_true: object, y_pred: object, weight: double) -> cython.int:
        """The row route where two numbers are all there is to read. 0 leaves the row to `take`."""
        values = cython.declare(double[3])
        if not (self.is_bare and _number(y_true, values) and _number(y_pred, values + 1)):
            return 0
        layout, terms = self.scratch.layout, self.scratch.terms
        steps = layout.terms.length if self.cell else layout.domain_steps
        if not loops.evaluate_row(layout, steps, values, weight, terms):
            return 0
        if self.cell:
            self.cell[0] += 1.0
            lanes.add(layout, self.cell + 1, terms, weight)
        else:
            row = _ONE_ROW
            row.values, values[2] = values, weight
            self.state.add_row(None, cython.address(row))
        return 1

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def take(
        self, arguments: pointer[pointer[PyObject]], n: Py_ssize_t, keywords: pointer[PyObject]
    ) -> cython.int:
        given, row = cython.declare(pointer[PyObject][MOST_ARGUMENTS]), _ONE_ROW
        intake, state = self.checked_intake(), self.state
        _parts = intake.bind(arguments, n, keywords, given)
        key = intake.read_row(given, state, cython.address(row))
        if key is not _NOT_A_ROW:
            layout = state.store.layout
            if cells.accepts(layout, row.values, state.store.scratch.terms):
                state.add_row(key, cython.address(row))
                return 0
            if row.values[layout.row_width - 1] == 0.0:
                return 0
            if intake.skips and layout.outputs == 1:
                state.skipped += 1
                return 0
        target = cython.cast(object, given[VALUES])
        is_long: bint = intake.is_sliced and not given[BLOCK] and _length(target) > _SLICE_ROWS
        if not (is_long and self._take_in_slices(intake.named(given))):
            t = cython.cast(object, given[TIME]) if given[TIME] else None
            _take_batch(intake, state, intake.read_batch(given, state), t)
        return 0

    def update_weighted(self, y_true: Any, y_pred: Any, w: Any = None, t: Any = None) -> None:
        """`update`, with the arguments in river's order."""
        weight: double = 1.0
        is_simple: bint = t is None and (w is None or _number(w, cython.address(weight)))
        if not (is_simple and self.add_plain(y_true, y_pred, weight)):
            arguments = y_true, y_pred, w, t
            self.take(PySequence_Fast_ITEMS(arguments), 2, cython.cast(pointer[PyObject], _W_AND_T))

    @property
    def count(self) -> int:
        """The number of rows behind `result()`."""
        return int(state_of(self).count())

    @property
    def skipped(self) -> int:
        """The number of invalid rows skipped, for life."""
        return int(state_of(self).skipped)

    def result(self) -> Any:
        """The value for the rows so far; NaN where it is undefined. Reading changes nothing."""
        if self.cell or not self.checked_intake().grouped:
            return self.read(0)
        return self._result()

    def read_group(self, key: Any) -> Any:
        """One group's result, without copying the group."""
        groups = state_of(self).groups
        slot = groups.find(key) if groups is not None and is_plain_key(key) else -1
        is_flat: bint = self.intake.is_number or self.intake.blank_result is not None
        return self.read(slot) if slot >= 0 and is_flat else self[key].result()  # type: ignore[index]

    @cython.final
    @cython.cfunc
    @cython.inline
    def read(self, slot: Py_ssize_t) -> object:
        names = self.intake.blank_result
        if names is None and not self.intake.is_number:
            return self._result()
        result = None if names is None else names.copy()
        reading = self.scratch.reading
        if self.cell:
            cells.read(self.scratch.layout, self.cell, self.scratch.formulas, reading)
        else:
            self.state.store.read(slot, reading)
        if result is None:
            return reading[1]
        for name in names:
            reading += 1
            result[name] = reading[0]
        return result

    if TYPE_CHECKING:

        def _intake_for(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any: ...

        def _take_in_slices(self, arguments: dict[str, Any]) -> bool: ...

        def _result(self) -> Any: ...

        def update(self, *columns: Any, **arguments: Any) -> None: ...


_W_AND_T = cython.declare(tuple, ("w", "t"))


@cython.cfunc
def _is_weight(
    keywords: pointer[PyObject], values: pointer[pointer[PyObject]], out: p_double
) -> bint:
    """Whether the only argument given by name is a weight, and that a number."""
    names = cython.cast(tuple, keywords)
    return (
        len(names) == 1 and names[0] is _W_AND_T[0] and _number(cython.cast(object, values[0]), out)
    )


@cython.cfunc
def _update(
    self: Engine, arguments: pointer[pointer[PyObject]], n: Py_ssize_t, keywords: pointer[PyObject]
) -> object:
    weight: double = 1.0
    if (
        n == 2
        and self.is_bare
        and (not keywords or _is_weight(keywords, arguments + 2, cython.address(weight)))
    ):
        y_true, y_pred = cython.cast(object, arguments[0]), cython.cast(object, arguments[1])
        if self.add_plain(y_true, y_pred, weight):
            return None
    self.take(arguments, n, keywords)
    return None


# A `def` would make a dict of the keywords at each call, which costs more than the row itself.
_UPDATE = cython.declare(capi.PyMethodDef)
_UPDATE.ml_name, _UPDATE.ml_meth = b"update", cython.cast(capi.PyCFunction, _update)
_UPDATE.ml_flags = capi.METH_FASTCALL | capi.METH_KEYWORDS
_UPDATE.ml_doc = b"""\
update($self, y_true, y_pred, *, w=None, t=None, key=None, block=None, **inputs)
--

Take one row or a batch. A call that raises changes nothing.

`w` is the weight, `t` the time (for time windows), `key` the group (for `GroupBy`), `block` the
block (for intervals), and `inputs` what else the formulas name. Each is one value, or one for each
row. `Compare` takes `y_pred_a` and `y_pred_b`, and `Leaderboard` a dict by model or a table.
"""


def update_method(kind: Any) -> Any:
    """`update`, as a method of a subclass of `Engine`."""
    return capi.PyDescr_NewMethod(cython.cast(pointer[PyTypeObject], kind), cython.address(_UPDATE))


def adopt_methods(kind: Any, *names: str) -> None:
    """Make the compiled methods a subclass's own: CPython calls inherited ones 15 ns slower."""
    for name in names:
        method = getattr(kind, name, None)
        if type(method) is MethodDescriptorType:
            definition = cython.cast(pointer[capi.PyMethodDescrObject], method).d_method
            owner = cython.cast(pointer[PyTypeObject], kind)
            setattr(kind, name, capi.PyDescr_NewMethod(owner, definition))


@cython.ccall
def state_of(accumulator: Engine) -> State:
    accumulator.checked_intake()
    return accumulator.state


@cython.cfunc
def _start(kind: Any, intake: Intake) -> Engine:
    accumulator: Engine = Engine.__new__(kind)
    accumulator.start(intake)
    return accumulator


def start(intake: Intake) -> Any:
    """An empty accumulator, without a call of its constructor."""
    return _start(intake.blueprint.spec.kind, intake)


def rename(accumulator: Engine, intake: Intake) -> None:
    """Give an accumulator settings that differ from its own only in names."""
    accumulator.blueprint, accumulator.intake = intake.blueprint, intake


def read_batch(accumulator: Engine, columns: tuple[Any, ...], named: dict[str, Any]) -> Any:
    """The arguments of an `update` as a batch, for `take_batch`; None if there are no rows."""
    given, intake = cython.declare(pointer[PyObject][MOST_ARGUMENTS]), accumulator.checked_intake()
    arguments, keywords = (*columns, *named.values()), tuple(named)
    _parts = intake.bind(
        PySequence_Fast_ITEMS(arguments),
        len(columns),
        cython.cast(pointer[PyObject], keywords),
        given,
    )
    return intake.read_batch(given, accumulator.state)


def take_batch(accumulator: Engine, batch: Batch, t: Any) -> None:
    _take_batch(accumulator.intake, accumulator.state, batch, t)


@cython.cfunc
def _take_batch(intake: Intake, state: State, batch: Batch | None, t: Any) -> void:
    if batch is None:
        return
    parcels, orders = state.digest(batch), None
    if batch.invalid and not intake.skips:
        raise refusal(intake.blueprint, batch, t)
    for column in batch.key_columns or ():
        if cython.cast(KeyColumn, column).order is not None and orders is None:
            orders = merge_orders(state.orders, tuple([each.order for each in batch.key_columns]))
    if batch.kept:
        state.commit(parcels)
        state.orders = state.orders if orders is None else orders
    state.skipped += batch.invalid


@cython.cfunc
@cython.inline
def _number(value: Any, out: p_double) -> bint:
    if PyFloat_CheckExact(value) or type(value) is _float64:  # spared even the call
        out[0] = PyFloat_AS_DOUBLE(value)
        return True
    return quick_number(value, out)


@cython.cfunc
def _length(value: object) -> Py_ssize_t:
    try:
        return PyObject_Size(value)
    except TypeError:
        return 0


@cython.cfunc
def _identify(kind: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
    """What tells a constructor call from others; None if its arguments need a closer look."""
    identity: list[Any] = [kind, *kwargs]
    for value in (*args, *kwargs.values()):
        if isinstance(value, Engine) and not (value.count or value.skipped):
            identity.append(cython.cast(Engine, value).intake)
        elif type(value) in _SETTINGS:
            identity.append((type(value), value))
        else:
            return None
    return tuple(identity)
