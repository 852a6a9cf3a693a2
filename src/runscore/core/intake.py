"""Reads the arguments of one `update` by its schema: as one row of plain numbers, or as a batch.

The commonest containers are read here. Python is called only to convert others.
"""

import time
from functools import partial
from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, p_double, p_int, pointer, void
from cython.cimports import numpy as cnp
from cython.cimports.cpython.float import PyFloat_AS_DOUBLE
from cython.cimports.cpython.object import PyObject
from cython.cimports.cpython.tuple import PyTuple_GET_ITEM
from cython.cimports.libc.stdint import INT64_MAX, INT64_MIN, int64_t
from cython.cimports.runscore.core.intake import (
    BLOCK,
    KEY,
    MOST_ARGUMENTS,
    MOST_QUICK_WIDTH,
    REDUCED,
    TIME,
    VALUES,
    WEIGHT,
    WHOLE,
)
from cython.cimports.runscore.inputs.clock import Grid, may_be_naive, quick_time
from cython.cimports.runscore.inputs.numbering import KeyColumn
from cython.cimports.runscore.inputs.quick import (
    is_plain_key,
    number_objects,
    quick_list,
    quick_number,
    quick_numbers,
    view,
)
from cython.cimports.runscore.inputs.structs import Column
from cython.cimports.runscore.kernels.batch import Batch, new_batch
from cython.cimports.runscore.kernels.definitions import Parcel
from cython.cimports.runscore.kernels.kernel import Kernel, new_scratch
from cython.cimports.runscore.kernels.reductions import (
    CRPS,
    FAIR_CRPS,
    QUANTILE_SCORE,
    Reduction,
    reduce_batch,
    reduce_row,
)
from cython.cimports.runscore.stores.groups import Groups
from cython.cimports.runscore.stores.state import State, new_state
from cython.cimports.runscore.support.memory import address, new_buffer

from runscore.inputs import keys, midnights, times
from runscore.inputs.alignment import columns_in, require_aligned, require_in_place
from runscore.inputs.models import by_model
from runscore.inputs.numbering import number_rows
from runscore.inputs.numbers import as_numbers
from runscore.inputs.vectors import as_vectors

cnp.import_array()

NOT_A_ROW = object()
_NOT_A_ROW = cython.declare(object, NOT_A_ROW)
_TICKS = cython.declare(dict, times.TICKS)
_ONE_KEY = cython.declare(object, np.broadcast_to(np.intc(0), 2))


@cython.cclass
class Intake:
    """A blueprint as the compiled routes need it."""

    def __init__(self, blueprint: Any) -> None:
        self.blueprint, schema, self.schema = blueprint, blueprint.schema, blueprint.schema
        self.kernel = blueprint.kernel(0 if schema.per_output else 1)
        self.names = ("w", "t", "key", "block", *(value.name for value in schema.values))
        self.count, self.positional = len(self.names), len(schema.positional)
        self.places = {name: place for place, name in enumerate(self.names)}
        if self.count > MOST_ARGUMENTS or len(self.places) < self.count:
            raise ValueError(
                f"a row's inputs need distinct names, at most 1,000: {self.names!s:.500}"
            )
        # An argument for all the models is bound to the first one's place, and spread from there.
        firsts = {each.input: self.places[each.name] for each in schema.values if each.model == 0}
        self.places |= firsts
        self.models, self.firsts = schema.models, firsts if schema.compares else {}
        columns = blueprint.plan.columns
        self.columns, self.sources, self.parts = len(columns), new_buffer(4), new_buffer(4)
        for model in range(self.kernel.layout.models):
            own = {value.input: self.places[value.name] for value in schema.values_of(model)}
            for i, column in enumerate(columns, model * self.columns):
                cython.cast(p_int, self.sources.at(i))[0] = own[column.input]
                cython.cast(p_int, self.parts.at(i))[0] = _part_of(column)
        self.widths = tuple([None] * VALUES + [value.width for value in schema.values])
        self.has_vectors, self.levels = bool(schema.widths), np.array(blueprint.plan.levels)
        self.functions = tuple([node.value for node in blueprint.plan.functions])
        self.per_output, self.timed, self.grouped = schema.per_output, schema.timed, schema.grouped
        self.has_blocks, self.skips, self.grid = schema.has_blocks, schema.skips, schema.grid
        ahead, self.is_west = schema.max_ahead, midnights.is_west(schema.date_zone)
        self.max_ahead = -1 if ahead is None else 1000 * times.microseconds(ahead)
        self.key_parts = len(schema.key_names or ())
        self.name_whole = partial(_name_keys, schema.key_names, False)
        self.name_parts = partial(_name_keys, schema.key_names, True)
        self.make_store, self.max_groups = blueprint.make_store, blueprint.max_groups
        self.is_limited, self.is_sliced = blueprint.is_limited, not (self.grouped or self.timed)
        self.is_sliced &= not (self.per_output or blueprint.ordered)
        self.is_bare = self.count - VALUES == self.positional == self.kernel.layout.columns == 2
        self.is_bare &= not (self.per_output or self.grouped or self.timed)
        is_flat = not (self.per_output or self.has_blocks or blueprint.bucket_start)
        self.is_number = is_flat and not blueprint.is_suite
        members = blueprint.view.members
        self.blank_result = dict.fromkeys(members) if is_flat and blueprint.is_suite else None

    def new_state(self) -> State:
        scratch = new_scratch(self.kernel)
        store = self.make_store(scratch)
        if not self.grouped:
            return new_state(store, None, self.is_limited)
        patience = self.blueprint.forget_after
        return new_state(store, Groups(self.max_groups), self.is_limited, patience)

    def place_of(self, name: object) -> Py_ssize_t:
        for place in range(VALUES):  # a call's names are interned, as a rule
            if name is cython.cast(object, PyTuple_GET_ITEM(self.names, place)):
                return place
        if name not in self.places:
            self.schema.require(self.blueprint.spec, [name])
        return self.places[name]

    def bind(
        self,
        arguments: pointer[pointer[PyObject]],
        n: Py_ssize_t,
        keywords: pointer[PyObject],
        given: pointer[pointer[PyObject]],
    ) -> object:
        """Put each argument of a call in its place. An absent one is NULL.

        The result owns what was taken out of the arguments: keep it while `given` is in use.
        """
        if n > self.positional:
            predictions = ["no prediction", "one prediction", f"{self.positional - 1} predictions"]
            raise TypeError(
                f"{self.blueprint.spec} takes {predictions[min(2, self.positional - 1)]}: "
                f"pass the others by name, as {self.schema.keywords}"
            )
        place: Py_ssize_t
        for place in range(VALUES):
            given[place] = cython.NULL
        for place in range(self.count - VALUES):
            given[VALUES + place] = arguments[place] if place < n else cython.NULL
        missing: Py_ssize_t = self.count - VALUES - n + self.timed + self.grouped
        for i in range(len(cython.cast(tuple, keywords)) if keywords else 0):
            name, value = cython.cast(tuple, keywords)[i], arguments[n + i]
            place = self.place_of(name)
            if given[place]:
                raise TypeError(f"{self.blueprint.spec} got {name} twice")
            if place >= VALUES or place == KEY or cython.cast(object, value) is not None:
                given[place] = value
                missing -= place >= VALUES or place in (TIME, KEY)
        parts: Any = self.spread(given) if missing and self.firsts else None
        if (
            missing != (0 if parts is None else len(parts) - len(parts) // len(self.models))
            or (given[TIME] and not self.timed)
            or (given[KEY] and not self.grouped)
            or (given[BLOCK] and not self.has_blocks)
        ):
            self.schema.require(self.blueprint.spec, self.named(given))
        return parts

    def spread(self, given: pointer[pointer[PyObject]]) -> list:  # type: ignore[type-arg]
        """Give each model its part of the arguments that hold all the models' values."""
        parts: list[Any] = []
        place: Py_ssize_t
        for name, place in self.firsts.items():
            if not given[place] or given[place + 1]:
                continue
            whole = cython.cast(object, given[place])
            own_axes: cython.int = self.per_output + (self.widths[place] is not None)
            own = _quick_parts(whole, self.models, own_axes)
            if type(whole) is not dict and name == "y_pred" and self.schema.is_pair:
                continue  # the second prediction was forgotten
            if own is None:
                own = by_model(whole, name, self.models, own_axes)
            for part in own:
                parts.append(part)
                given[place] = cython.cast(pointer[PyObject], part)
                place += 1
        return parts

    def named(self, given: pointer[pointer[PyObject]]) -> dict:  # type: ignore[type-arg]
        """The arguments, from the target on."""
        named = {}
        for i in range(self.count):
            place = (i + VALUES) % self.count
            if given[place]:
                named[self.names[place]] = cython.cast(object, given[place])
        return named

    def horizon(self) -> int64_t:
        """The latest valid time."""
        return INT64_MAX if self.max_ahead < 0 else min(time.time_ns() + self.max_ahead, INT64_MAX)

    def check_midnights(self, state: State, t: Any) -> void:
        """A naive midnight may be a date, until the stream has shown a naive time of day."""
        if self.is_west and not state.has_instants and may_be_naive(t):
            state.has_instants = midnights.shows_instants(t)

    def read_row(
        self, given: pointer[pointer[PyObject]], state: State, row: pointer[Parcel]
    ) -> object:
        """Fill in a row, and return its key; or `NOT_A_ROW`, to leave it to the batch route.

        An invalid time makes the weight NaN. The numbers go to the state's scratch space last,
        since converting anything else may let another thread run.
        """
        first, weight = cython.cast(object, given[VALUES]), cython.cast(double, 1.0)
        is_row: bint = self.per_output or type(first) is float
        if self.functions or not (is_row or quick_number(first, cython.address(weight))):
            return _NOT_A_ROW
        if self.per_output and cnp.PyArray_Check(first) and cnp.PyArray_NDIM(first) != 1:
            return _NOT_A_ROW
        weight = 1.0
        if given[WEIGHT] and not quick_number(
            cython.cast(object, given[WEIGHT]), cython.address(weight)
        ):
            return _NOT_A_ROW
        if given[TIME]:
            t = cython.cast(object, given[TIME])
            if not quick_time(t, cython.address(row.time)):
                if keys.is_column(t) or isinstance(t, (tuple, bytes)):
                    return _NOT_A_ROW
                row.time = times.as_times(t, self.schema.date_zone).item()
            self.check_midnights(state, t)
            if row.time > state.horizon:
                state.horizon = self.horizon()
            if row.time == INT64_MIN or row.time > state.horizon:
                weight = float("nan") if weight else weight
            elif self.grid is not None:
                row.moment, row.time = row.time, cython.cast(Grid, self.grid).bucket(row.time)
        key = None
        if given[KEY]:
            key = _one_key(cython.cast(object, given[KEY]), "key")
            parts: Py_ssize_t = len(key) * (len(key) > 1) if type(key) is tuple else 1
            if key is _NOT_A_ROW or self.key_parts not in (0, parts):
                return _NOT_A_ROW
        if given[BLOCK]:
            block = _one_key(cython.cast(object, given[BLOCK]), "block")
            if block is _NOT_A_ROW or type(block) is tuple:
                return _NOT_A_ROW
            row.block, row.ways = keys.block_number(block), 1
        layout, row.values = state.store.layout, state.store.scratch.row
        if not self.read_numbers(given, layout.outputs, row.values):
            return _NOT_A_ROW
        row.values[layout.row_width - 1] = weight
        return key

    def read_numbers(
        self, given: pointer[pointer[PyObject]], outputs: Py_ssize_t, out: p_double
    ) -> bint:
        """Write one row's numbers, lane by lane. False if they are not that simple."""
        sources, parts = cython.cast(p_int, self.sources.data), cython.cast(p_int, self.parts.data)
        for i in range(self.kernel.layout.models * self.columns):
            value = cython.cast(object, given[sources[i]])
            if self.per_output:
                first = out + i + i // self.columns * (outputs - 1) * self.columns
                is_read: bint = outputs and not self.has_vectors
                is_read = is_read and quick_numbers(value, outputs, first, self.columns)
            elif type(value) is float and parts[i] == WHOLE:
                out[i], is_read = PyFloat_AS_DOUBLE(value), True
            elif parts[i] == WHOLE:
                is_read = quick_number(value, out + i)
            elif parts[i] <= REDUCED:
                is_read = self.reduce(value, i, out)
            else:  # the first component brings the others
                is_read = parts[i] or quick_numbers(value, self.widths[sources[i]], out + i, 1)
            if not is_read:
                return False
        return True

    def reduce(self, value: Any, column: Py_ssize_t, out: p_double) -> bint:
        """Work a row's column out from a list or a flat array."""
        source = cython.cast(p_int, self.sources.data)[column]
        vector = cython.declare(double[MOST_QUICK_WIDTH])
        is_flat: bint = cnp.PyArray_CheckExact(value) and cnp.PyArray_NDIM(value) == 1
        m: Py_ssize_t = len(value) if is_flat or type(value) in (list, tuple) else 0
        m = self.widths[source] or m
        if not (0 < m <= MOST_QUICK_WIDTH and quick_numbers(value, m, vector, 1)):
            return False
        how = self.reduction(cython.cast(p_int, self.parts.data)[column], m)
        out[column] = reduce_row(how, vector, out[0])
        return True

    def reduction(self, part: cython.int, width: Py_ssize_t) -> Reduction:
        if REDUCED - part == FAIR_CRPS and width < 2:
            raise ValueError("the fair CRPS needs samples with at least 2 members")
        return Reduction(REDUCED - part, width, cython.cast(p_double, address(self.levels)))

    def read_batch(self, given: pointer[pointer[PyObject]], state: State) -> Batch:
        """The arguments as columns of one length; None if there are no rows."""
        arrays = []
        labelled: Py_ssize_t = 0
        for place in range(self.count):
            value = cython.cast(object, given[place]) if given[place] else None
            array = value if cnp.PyArray_CheckExact(value) else None
            if array is None and (place >= VALUES or place == WEIGHT):
                array = quick_list(value)
            if array is None and value is not None:  # a list's items may carry units, each its own
                labelled += (
                    2 if type(value) is tuple or (type(value) is list and place >= VALUES) else 1
                )
            arrays.append(array)
        if labelled > 1:
            require_aligned(self.named(given))
        if labelled and (self.per_output or self.has_vectors):
            _require_in_place(self.schema, self.named(given), state)
        shape = cython.declare(Py_ssize_t[2], [-1, -1])
        held = []
        is_one_row: bint = False
        for place in range(VALUES, self.count):
            array = arrays[place]
            if array is None:
                array = as_numbers(cython.cast(object, given[place]), self.names[place])
            is_one_row |= place == VALUES and self.per_output and cnp.PyArray_NDIM(array) < 2
            held.append(self.as_table(array, place, is_one_row, shape))
        kernel: Kernel = state.store.scratch.kernel
        if shape[1] != kernel.layout.outputs:
            kernel = self.blueprint.kernel(shape[1])
        batch, sources = new_batch(kernel, shape[0]), cython.cast(p_int, self.sources.data)
        column, batch.held, parts = batch.rows.columns, held, cython.cast(p_int, self.parts.data)
        for _ in range(kernel.layout.models):
            for i in range(self.columns):
                array = held[sources[i] - VALUES]
                if parts[i] >= 0:
                    array = array[:, :, parts[i]]
                elif parts[i] != WHOLE:
                    how = self.reduction(parts[i], array.shape[2])
                    array = reduce_batch(how, array, held[0].reshape(array.shape[:2]))
                    held.append(array)
                view(array, column + i)
            column += self.columns
            for function in self.functions:
                held.append(_own_term(function, held[0], held[sources[1] - VALUES], shape[0]))
                view(held[-1], column)
                column += 1
            sources += self.columns
        if given[WEIGHT]:
            w = arrays[WEIGHT]
            w = as_numbers(cython.cast(object, given[WEIGHT]), "w") if w is None else w
            held.append(_per_row(_viewable(w, "w"), "w", shape[0]))
            view(held[-1], cython.address(batch.rows.weights))
        if given[TIME]:
            self.read_times(batch, cython.cast(object, given[TIME]))
            self.check_midnights(state, cython.cast(object, given[TIME]))
        if given[KEY]:
            self.read_keys(batch, cython.cast(object, given[KEY]))
        if given[BLOCK]:
            batch.blocks = keys.block_numbers(cython.cast(object, given[BLOCK]), shape[0])
        return batch if shape[0] else None

    def as_table(
        self, array: Any, place: Py_ssize_t, is_one_row: bint, shape: pointer[Py_ssize_t]
    ) -> Any:
        """An array whose axes are rows and outputs. The target's, which comes first, sets `shape`.

        Only an input of the row may stand for all the rows, or for all the outputs.
        """
        name = self.names[place]
        array = _viewable(array, name)
        if self.has_vectors and self.widths[place] is not None:
            return as_vectors(array, name, self.widths[place], shape[0], shape[1], self.per_output)
        is_shared: bint = (
            place > VALUES + self.positional - 1
            and self.schema.values[place - VALUES].model is None
        )
        is_flat: bint = cnp.PyArray_NDIM(array) == 1 and cnp.PyArray_DIM(array, 0) > 0
        if is_flat and self.per_output and (is_one_row or not is_shared):
            array = array.reshape(1, -1)
        axes, sizes = cnp.PyArray_NDIM(array), cnp.PyArray_DIMS(array)
        rows, outputs = sizes[0] if axes else 1, sizes[1] if axes > 1 else 1
        if axes > 2 or not outputs or (outputs > 1 and not self.per_output):
            advice = "(rows, outputs)" if self.per_output else "one column; PerOutput takes several"
            raise ValueError(f"{name} has the shape {array.shape}, but must be {advice}")
        if place == VALUES:
            shape[0], shape[1] = rows, outputs
        if rows != shape[0] and not (is_shared and not axes):
            raise ValueError(f"{name} has {rows} rows, but y_true has {shape[0]}")
        if outputs != shape[1] and not (is_shared and outputs == 1):
            raise ValueError(f"{name} has {outputs} outputs, but y_true has {shape[1]}")
        return array

    def read_times(self, batch: Batch, t: Any) -> void:
        ticks = t if cnp.PyArray_CheckExact(t) else quick_list(t) if _is_listed(t, True) else None
        tick = None if ticks is None else _TICKS.get(ticks.dtype)
        if tick is None:
            ticks, tick = times.as_ticks(t, self.schema.date_zone)
        ticks = _per_row(ticks, "t", batch.rows.count)
        batch.times = ticks = ticks if cnp.PyArray_ISCARRAY_RO(ticks) else ticks.copy()
        is_float: bint = cnp.PyArray_TYPE(ticks) == cnp.NPY_DOUBLE
        stride = 8 if cnp.PyArray_NDIM(ticks) else 0
        batch.rows.times = Column(
            cnp.PyArray_BYTES(ticks), stride, 0, ord("d") if is_float else ord("q")
        )
        batch.set_times(tick, self.horizon(), self.grid)

    def read_keys(self, batch: Batch, key: Any) -> void:
        rows = batch.rows.count
        if self.key_parts < 2 and (type(key) is str or type(key) is int):
            batch.set_keys([KeyColumn(_ONE_KEY, [key])], None)
        elif self.key_parts < 2 and _is_integers(key, rows):
            batch.set_keys([KeyColumn(key)], None)
        elif self.key_parts < 2 and _is_listed(key, False) and len(key) == rows:
            numbers, distinct = number_objects(key)
            batch.set_keys([KeyColumn(numbers, distinct)], None)
        else:
            columns: Any = keys.key_columns(key, rows, "key", self.schema.key_names or ())
            is_split = type(columns) is tuple
            columns = list(columns) if is_split else [columns]
            if self.blueprint.ordered:  # a group's rows keep their order only within one parcel
                names = None if is_split else self.schema.key_names
                columns = [_one_number_a_key(column, rows, names) for column in columns]
            batch.set_keys(columns, self.name_parts if is_split else self.name_whole)


@cython.cfunc
def _one_number_a_key(column: KeyColumn, rows: Py_ssize_t, names: Any) -> KeyColumn:
    """Values that differ may be one key, as 0.0 and -0.0 are, or None and NaN."""
    if column.table is None and column.decode is None:
        return column
    numbers, (spellings,) = number_rows([column], rows)
    places, distinct = number_objects(keys.fit_keys(spellings, names))
    return KeyColumn(places[numbers], distinct, order=column.order)


@cython.cfunc
def _quick_parts(whole: Any, models: tuple, own_axes: bint) -> list:  # type: ignore[type-arg]
    """Each model's part of a dict, or of one row of numbers; None for all else."""
    parts: Any = None
    if type(whole) is dict and len(whole) == len(models):
        parts = [cython.cast(dict, whole).get(model) for model in models]
    elif not own_axes and (type(whole) is list or type(whole) is tuple):
        parts = list(whole)
    elif not own_axes and cnp.PyArray_CheckExact(whole) and cnp.PyArray_NDIM(whole) == 1:
        parts = cnp.PyArray_ToList(whole) if cnp.PyArray_ISNUMBER(whole) else None
    if parts is None or len(parts) != len(models):
        return None  # type: ignore[return-value]
    number = cython.declare(double)
    for part in parts:
        if part is None or not (type(whole) is dict or quick_number(part, cython.address(number))):
            return None  # type: ignore[return-value]
    return parts  # type: ignore[no-any-return]


@cython.cfunc
@cython.inline
def _one_key(key: object, name: str) -> object:
    if type(key) is str or type(key) is int or is_plain_key(key):
        return key
    return _NOT_A_ROW if keys.is_column(key) else keys.as_key(key, name)


@cython.cfunc
def _is_integers(key: Any, rows: Py_ssize_t) -> bint:
    column = cython.declare(Column)
    is_flat: bint = view(key, cython.address(column)) and cnp.PyArray_NDIM(key) == 1
    return is_flat and cnp.PyArray_ISSIGNED(key) and cnp.PyArray_DIM(key, 0) == rows


@cython.cfunc
def _is_listed(items: Any, of_numbers: bint) -> bint:
    """Whether it is a list of integers and else only floats, or only text."""
    if type(items) is not list:
        return False
    for item in cython.cast(list, items):
        if type(item) is not int and type(item) is not (float if of_numbers else str):
            return False
    return True


def _name_keys(names: tuple[str, ...] | None, is_split: bool, parts: list[Any]) -> list[Any]:
    return keys.fit_keys(keys.join_parts(parts) if is_split else parts[0], names)


def _require_in_place(schema: Any, arguments: dict[str, Any], state: State) -> None:
    """Outputs without names keep the order of the first table of targets."""
    y_true = arguments["y_true"]
    is_row = len(getattr(y_true, "shape", ())) < 2 if schema.per_output else np.isscalar(y_true)
    for value in schema.values:
        if type(given := arguments[value.name]) is not np.ndarray:
            schema.require_in_place(value, columns_in(given, is_row))
    if schema.per_output and (found := columns_in(y_true, is_row)):
        known = state.columns if state.store.layout.outputs else None
        require_in_place("y_true", found, "outputs", known or ())
        state.columns = known or found


@cython.cfunc
def _viewable(array: Any, name: str) -> object:
    column = cython.declare(Column)
    if view(array, cython.address(column)):
        return array
    array = as_numbers(array, name)
    return array if view(array, cython.address(column)) else np.array(array, float)


@cython.cfunc
def _per_row(array: Any, name: str, rows: Py_ssize_t) -> Any:
    axes = cnp.PyArray_NDIM(array)
    if axes and not (axes < 3 and cnp.PyArray_DIM(array, 0) == rows == cnp.PyArray_SIZE(array)):
        found = f"{len(array)} rows" if axes == 1 else f"the shape {array.shape}"
        raise ValueError(f"{name} has {found}, but y_true has {rows} rows")
    return array


def _part_of(column: Any) -> int:
    if column.op == "crps":
        return int(REDUCED - (FAIR_CRPS if column.value else CRPS))
    if column.op == "quantile_score":
        return int(REDUCED - QUANTILE_SCORE)
    return int(column.value[1] if column.op == "component" else WHOLE)


def _own_term(function: Any, y: Any, p: Any, rows: int) -> Any:
    """A user's NumPy function, on one output at a time."""
    y, p = (np.asarray(table, float).reshape(rows, -1 if rows else 1).T for table in (y, p))
    y.flags.writeable = p.flags.writeable = False
    with np.errstate(all="ignore"):  # invalid rows are found and named afterwards
        terms = [as_numbers(function(*each), "the term") for each in zip(y, p, strict=True)]
    if not all(values.ndim for values in terms):
        raise ValueError("the term gave one number, but must give a value for each row")
    return np.array([_per_row(values, "the term", rows).reshape(rows) for values in terms], float).T
