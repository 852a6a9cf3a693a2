"""From a reading of blocks to each model's *standing*: its value, its gap, and if it contends."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, p_double, pointer, void
from cython.cimports.cpython.mem import PyMem_Free, PyMem_Malloc
from cython.cimports.libc.math import INFINITY, NAN, fabs, isfinite, isinf, isnan
from cython.cimports.runscore.inference.jackknife import Bounds, Jackknife, Range, new_jackknife
from cython.cimports.runscore.kernels.definitions import BLOCKS
from cython.cimports.runscore.stores.state import State
from cython.cimports.runscore.support.memory import address

from runscore.inference import results
from runscore.inference.jackknife import ROUNDING

# `worse` is 1 if larger values are worse, -1 if smaller are, and else 0. `target` is the best
# value or NaN. `slack` is the relative error of a value itself, or NaN if it can have no bounds.
Traits = cython.struct(
    least=double, most=double, is_rate=double, worse=double, target=double, slack=double
)
# `order` is the model that has this one's place when the best come first.
Standing = cython.struct(
    value=double, gap=double, low=double, high=double, contends=double, order=double
)
STANDING = np.dtype(
    [(name, float) for name in ("value", "gap", "low", "high", "contends", "order")]
)

_ROUNDING = cython.declare(double, ROUNDING)
_new = cython.declare(object, tuple.__new__)  # several times sooner than a named tuple's own
_Estimate = cython.declare(object, results.Estimate)
_Comparison = cython.declare(object, results.Comparison)
_Ranking = cython.declare(object, results.Ranking)


@cython.final
@cython.cclass
class Referee:
    """A model is out once another is surely better. The risk is shared among all the pairs, so
    that it bounds the chance that any of the best models is out.

    A lone model's gap is its value. A lane of a record ends with its weight and its count.
    """

    traits: pointer[Traits]
    held: object
    members = cython.declare(tuple)
    names = cython.declare(tuple)
    models: Py_ssize_t
    formulas: Py_ssize_t
    baseline: Py_ssize_t
    risk: double
    any_looks: bint
    is_pair: bint

    def __init__(
        self,
        traits: dict[str, Any],
        formulas: int,
        names: tuple[str, ...],
        baseline: int,
        level: float,
        any_looks: bool,
        is_pair: bool,
    ) -> None:
        self.members, self.held = tuple(traits), np.array(list(traits.values()), float)
        self.traits = cython.cast(pointer[Traits], address(self.held))
        self.names, self.models, self.formulas = names, len(names) or 1, formulas
        self.risk = (1 - level) / max(1, self.models * (self.models - 1) // 2)
        self.baseline, self.any_looks, self.is_pair = baseline, any_looks, is_pair

    def standings(self, readings: Any) -> Any:
        """From the axes reading, record and column, to reading, member, output and model."""
        count, records, width = readings.shape
        outputs = (width - 1) // (self.formulas * self.models)
        standings = np.empty((count, len(self.members), outputs, self.models), STANDING)
        readings = np.ascontiguousarray(readings, float)
        source = cython.cast(p_double, address(readings))
        out = cython.cast(pointer[Standing], address(standings))
        jackknife, space = self.jackknife(records), np.empty((self.models + 1) * records)
        values, size = (
            cython.cast(p_double, address(space)),
            cython.cast(Py_ssize_t, records * width),
        )
        step: Py_ssize_t = len(self.members) * outputs * self.models
        for i in range(cython.cast(Py_ssize_t, count)):
            self.judge(jackknife, source + i * size, width, values, out + i * step)
        return standings

    def read(self, state: State, is_suite: bint) -> Any:
        """The result of a state with one slot and one output, without any array in between."""
        store, jackknife = state.store, self.jackknife(BLOCKS + 1)
        room = store.reading_width + (self.models + 1) * (BLOCKS + 1)
        size = 8 * room + cython.sizeof(Standing) * len(self.members) * self.models
        reading = cython.cast(p_double, PyMem_Malloc(size))
        if not reading:
            raise MemoryError
        try:
            store.read(0, reading)
            out, width = cython.cast(pointer[Standing], reading + room), store.layout.reading_width
            self.judge(jackknife, reading, width, reading + store.reading_width, out)
            if not is_suite:
                return self.result(out)
            found = {}
            for name in self.members:
                found[name], out = self.result(out), out + self.models
            return found
        finally:
            PyMem_Free(reading)

    @cython.cfunc
    def jackknife(self, records: Py_ssize_t) -> Jackknife:
        return new_jackknife(records, self.risk, self.any_looks, self.models > 1)

    @cython.cfunc
    def result(self, standings: pointer[Standing]) -> object:
        if self.models == 1:
            return _gap(standings)
        if self.is_pair:
            a, b = standings, standings + 1
            better = None if a.contends and b.contends else "a" if a.contends else "b"
            return _new(_Comparison, (a.value, b.value, _gap(a), better))
        values, gaps, contenders = {}, {}, []
        for place in range(self.models):
            model = cython.cast(Py_ssize_t, standings[place].order)
            name = self.names[model]
            values[name], gaps[name] = standings[model].value, _gap(standings + model)
            if standings[model].contends:
                contenders.append(name)
        winner = contenders[0] if len(contenders) == 1 else None
        return _new(_Ranking, (values, tuple(contenders), winner, gaps))

    @cython.cfunc
    def judge(
        self,
        jackknife: Jackknife,
        reading: p_double,
        width: Py_ssize_t,
        values: p_double,
        out: pointer[Standing],
    ) -> void:
        """`values` is room for the records of each model's estimate, and of one more."""
        outputs = (width - 1) // (self.formulas * self.models)
        for output in range(outputs):
            jackknife.partition(reading, width, (output + 1) * self.formulas - 1)
            for member in range(len(self.members)):
                standings = out + (member * outputs + output) * self.models
                for model in range(self.models):
                    column = reading + 1 + (model * outputs + output) * self.formulas + member
                    jackknife.gather(column, width, values + model * jackknife.records)
                    standings[model] = Standing(column[0], 0.0, 0.0, 0.0, 1.0, model)
                traits = self.traits + member
                if self.models > 1:
                    self.rank(jackknife, traits, values, standings)
                    continue
                span = Range(traits.least, traits.most, traits.is_rate != 0)
                found = _bounds(jackknife, values, span, traits.slack, fabs(values[0]))
                standings.gap, standings.low, standings.high = values[0], found.low, found.high

    @cython.cfunc
    def rank(
        self,
        jackknife: Jackknife,
        traits: pointer[Traits],
        values: p_double,
        standings: pointer[Standing],
    ) -> void:
        for model in range(1, self.models):  # an insertion sort, which keeps ties in order
            place, badness = model, _badness(traits, standings[model].value)
            while place and badness < _badness(
                traits, standings[cython.cast(Py_ssize_t, standings[place - 1].order)].value
            ):
                standings[place].order, place = standings[place - 1].order, place - 1
            standings[place].order = model
        base = self.baseline if self.baseline >= 0 else cython.cast(Py_ssize_t, standings.order)
        for model in range(self.models):
            if model != base:
                found, own = (
                    self.duel(jackknife, traits, values, standings, model, base),
                    standings + model,
                )
                own.gap, own.low, own.high = (
                    own.value - standings[base].value,
                    found.low,
                    found.high,
                )
            elif not isfinite(standings[base].value):
                standings[base].gap = standings[base].low = standings[base].high = NAN
        for place in range(1, self.models if jackknife.way_count else 0):
            model = cython.cast(Py_ssize_t, standings[place].order)
            for ahead in range(place if model != base else 0):
                rival = cython.cast(Py_ssize_t, standings[ahead].order)
                if rival != base and standings[model].contends:
                    self.duel(jackknife, traits, values, standings, model, rival)

    @cython.cfunc
    def duel(
        self,
        jackknife: Jackknife,
        traits: pointer[Traits],
        values: p_double,
        standings: pointer[Standing],
        first: Py_ssize_t,
        second: Py_ssize_t,
    ) -> Bounds:
        """The bounds of the first model's value minus the second's. One that is worse is out."""
        a, b = values + first * jackknife.records, values + second * jackknife.records
        both = values + self.models * jackknife.records
        # A score such as R² is its best value less a ratio, and is rounded as that value is.
        size = 0.0 if isinf(traits.most) else fabs(traits.most)
        for i in range(jackknife.blocks + 1):
            both[i], size = a[i] - b[i], max(size, fabs(a[i]), fabs(b[i]))
        width, sizes = traits.most - traits.least, fabs(a[0]) + fabs(b[0])
        span = Range(-width, width, traits.is_rate != 0)
        found = _bounds(jackknife, both, span, traits.slack, sizes)
        found, worse = _beyond_rounding(found, both[0], size), traits.worse
        if _sign(found) and not isnan(traits.target):
            # a is further from the target than b if (a − b)·(a + b − 2·target) > 0. Both factors
            # are smooth, as the distances are not, and both signs must be certain.
            for i in range(jackknife.blocks + 1):
                both[i] = (a[i] + b[i]) / 2 - traits.target
            span.least, span.most = traits.least - traits.target, traits.most - traits.target
            side = _bounds(jackknife, both, span, traits.slack, sizes / 2)
            worse = _sign(_beyond_rounding(side, both[0], size))
        if worse * _sign(found):
            standings[first if worse * _sign(found) > 0 else second].contends = 0.0
        return found


@cython.cfunc
def _bounds(
    jackknife: Jackknife, values: p_double, span: Range, slack: double, size: double
) -> Bounds:
    if isnan(slack):
        return Bounds(NAN, NAN)
    found = jackknife.bounds(values, span)
    if slack and not isnan(found.low):
        found.low = max(found.low - slack * size, span.least)
        found.high = min(found.high + slack * size, span.most)
    return found


@cython.cfunc
@cython.exceptval(check=False)
def _beyond_rounding(found: Bounds, value: double, size: double) -> Bounds:
    """The bounds hold 0 if the value may be mere rounding."""
    if fabs(value) <= _ROUNDING * size and not isnan(found.low):
        return Bounds(min(found.low, 0.0), max(found.high, 0.0))
    return found


@cython.cfunc
@cython.exceptval(check=False)
def _sign(found: Bounds) -> double:
    return 1.0 if found.low > 0 else -1.0 if found.high < 0 else 0.0


@cython.cfunc
@cython.exceptval(check=False)
def _badness(traits: pointer[Traits], value: double) -> double:
    if isnan(value):
        return INFINITY
    if isnan(traits.target):
        return traits.worse * value if traits.worse else 0.0
    return fabs(value - traits.target)


@cython.cfunc
def _gap(standing: pointer[Standing]) -> object:
    return _new(_Estimate, (standing.gap, standing.low, standing.high))
