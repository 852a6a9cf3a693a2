"""Plain loops over one block of rows, written so that a C compiler vectorises them.

Sums run in 32 explicit lanes. That needs no leave to reorder additions, so every processor gives
the same bits, and a block's sum is off by less than 100·2⁻⁵³ of its absolute sum.
A NULL column stands for ones.
"""

import cython
from cython import Py_ssize_t, bint, double, p_char, p_double, pointer, pp_double, void
from cython.cimports.libc import math
from cython.cimports.libc.stdint import int64_t
from cython.cimports.runscore.statistics import deviance, elementary
from cython.cimports.runscore.statistics.definitions import (
    BLOCK,
    FUSED_LANES,
    FUSED_SUMS,
    LANES,
    SUM_ABSOLUTE,
    SUM_DEVIATION,
    SUM_ERROR,
    SUM_SPREAD,
    SUM_SQUARED,
    SUM_WEIGHT,
    SUM_WEIGHTLESS,
    Column,
    Op,
    Plan,
    Step,
)

ONES = cython.declare(double[BLOCK])
for _row in range(BLOCK):
    ONES[_row] = 1.0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _or_ones(column: p_double) -> p_double:
    return column if column else cython.cast(p_double, ONES)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _greater(a: double, b: double) -> double:
    """The greater of two; NaN if either is."""
    return a if (a > b) | (a != a) else b


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _step(
    op: cython.int, out: p_double, a: p_double, b: p_double, c: p_double, n: Py_ssize_t
) -> void:
    if op == Op.ADD:
        for i in range(n):
            out[i] = a[i] + b[i]
    elif op == Op.SUBTRACT:
        for i in range(n):
            out[i] = a[i] - b[i]
    elif op == Op.MULTIPLY:
        for i in range(n):
            out[i] = a[i] * b[i]
    elif op == Op.DIVIDE:
        for i in range(n):
            out[i] = a[i] / b[i]
    elif op == Op.POWER:
        for i in range(n):
            out[i] = math.pow(a[i], b[i])
    elif op == Op.MINIMUM:
        for i in range(n):
            out[i] = -_greater(-a[i], -b[i])
    elif op == Op.MAXIMUM:
        for i in range(n):
            out[i] = _greater(a[i], b[i])
    elif op == Op.LESS:
        for i in range(n):
            out[i] = 1.0 if a[i] < b[i] else 0.0
    elif op == Op.LESS_EQUAL:
        for i in range(n):
            out[i] = 1.0 if a[i] <= b[i] else 0.0
    elif op == Op.EQUAL:
        for i in range(n):
            out[i] = 1.0 if a[i] == b[i] else 0.0
    elif op == Op.WHERE:
        for i in range(n):
            chosen, otherwise = b[i], c[i]
            out[i] = chosen if a[i] != 0.0 else otherwise
    elif op == Op.NEGATIVE:
        for i in range(n):
            out[i] = -a[i]
    elif op == Op.ABSOLUTE:
        for i in range(n):
            out[i] = math.fabs(a[i])
    elif op == Op.SQRT:
        for i in range(n):
            out[i] = math.sqrt(a[i])
    elif op == Op.LOG:
        for i in range(n):
            out[i] = math.log(a[i])
    elif op == Op.LOG1P:
        elementary.log1p(a, n, out)
    elif op == Op.EXP:
        for i in range(n):
            out[i] = math.exp(a[i])
    elif op == Op.EXPM1:
        for i in range(n):
            out[i] = math.expm1(a[i])
    elif op == Op.DEVIANCE:
        deviance.from_predictions(a, b, c[0], n, out)


def run(steps: pointer[Step], length: cython.int, registers: pp_double, n: Py_ssize_t) -> void:
    """Run a program on registers that each hold `n` rows."""
    for i in range(length):
        step = steps + i
        _step(
            step.op, registers[step.out], registers[step.a], registers[step.b], registers[step.c], n
        )


def run_once(steps: pointer[Step], length: cython.int, registers: p_double) -> void:
    """`run` for one row, where the compiler drops the loops."""
    for i in range(length):
        step = steps + i
        _step(
            step.op,
            registers + step.out,
            registers + step.a,
            registers + step.b,
            registers + step.c,
            1,
        )


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _counts(y: double, p: double, w: double, in_domain: double) -> int64_t:
    """Whether a row is valid and has weight. x − x is 0 only for a finite x."""
    return 1 if ((y - y) + (p - p) + (w - w) == 0.0) & (w > 0.0) & (in_domain != 0.0) else 0


def evaluate_row(
    plan: pointer[Plan], length: cython.int, values: p_double, weight: double, registers: p_double
) -> bint:
    """Run the first `length` steps of the terms on one row, and tell whether it counts."""
    registers[0], registers[1] = values[0], values[1]
    for i in range(2, plan.inputs):
        registers[i] = values[i]
    error, common = values[0] - values[1], registers + plan.inputs
    common[0], common[1], common[2] = error, math.fabs(error), error * error
    if length > plan.common_steps:
        run_once(plan.terms.steps + plan.common_steps, length - plan.common_steps, registers)
    in_domain = registers[plan.domain] if plan.domain >= 0 else 1.0
    return _counts(values[0], values[1], weight, in_domain)


def accepts(plan: pointer[Plan], values: p_double, weight: double) -> bint:
    """Whether a row counts in every lane. Uses the plan's own registers, so needs the GIL."""
    for lane in range(plan.lanes):
        inputs = values + lane * plan.inputs
        if not (
            evaluate_row(plan, plan.domain_steps, inputs, weight, plan.terms.registers)
            if plan.domain >= 0
            else _counts(inputs[0], inputs[1], weight, 1.0)
        ):
            return False
    return True


def judge(
    y: p_double, p: p_double, w: p_double, domain: p_double, n: Py_ssize_t, kept: cython.p_int
) -> Py_ssize_t:
    """How many rows count. Unless all do, their numbers are listed in `kept`."""
    count: int64_t = 0
    if w or domain:
        w, domain = _or_ones(w), _or_ones(domain)
        for i in range(n):
            count += _counts(y[i], p[i], w[i], domain[i])
    else:
        w = domain = ONES
        for i in range(n):
            count += _counts(y[i], p[i], 1.0, 1.0)
    if count < n:
        for i in range(n):
            kept[0] = i
            kept += _counts(y[i], p[i], w[i], domain[i])
    return count


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _widen(
    source: p_char, kind: cython.char, stride: Py_ssize_t, n: Py_ssize_t, out: p_double
) -> void:
    if kind == ord("d"):
        for i in range(n):
            out[i] = cython.cast(p_double, source + i * stride)[0]
    elif kind == ord("f"):
        for i in range(n):
            out[i] = cython.cast(cython.p_float, source + i * stride)[0]
    elif kind == ord("q"):
        for i in range(n):
            out[i] = cython.cast(pointer[int64_t], source + i * stride)[0]
    else:
        for i in range(n):
            out[i] = source[i * stride] != 0


def convert(column: pointer[Column], start: Py_ssize_t, n: Py_ssize_t, out: p_double) -> void:
    """Copy rows of a column as contiguous doubles."""
    source = column.data + start * column.stride
    if column.format == ord("f") and column.stride == 4:
        _widen(source, ord("f"), 4, n, out)  # vectorises only when the stride is a constant
    else:
        _widen(source, column.format, column.stride, n, out)


def subtract(values: p_double, amount: double, n: Py_ssize_t, out: p_double) -> void:
    for i in range(n):
        out[i] = values[i] - amount


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _add_lanes(lanes: p_double) -> double:
    for j in range(8):
        lanes[j] = (lanes[j] + lanes[j + 8]) + (lanes[j + 16] + lanes[j + 24])
    return ((lanes[0] + lanes[4]) + (lanes[2] + lanes[6])) + (
        (lanes[1] + lanes[5]) + (lanes[3] + lanes[7])
    )


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _product(a: p_double, b: p_double, c: p_double, i: Py_ssize_t, factors: cython.int) -> double:
    return a[i] * (b[i] if factors > 1 else 1.0) * (c[i] if factors > 2 else 1.0)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _product_sum(
    a: p_double, b: p_double, c: p_double, n: Py_ssize_t, factors: cython.int
) -> double:
    total: double = 0.0
    if n >= LANES:
        lanes = cython.declare(double[LANES])
        for j in range(LANES):
            lanes[j] = _product(a, b, c, j, factors)
        for i in range(1, n // LANES):
            for j in range(LANES):
                lanes[j] += _product(a, b, c, i * LANES + j, factors)
        total = _add_lanes(lanes)
    for i in range(n - n % LANES, n):
        total += _product(a, b, c, i, factors)
    return total


def product_sum(a: p_double, b: p_double, c: p_double, n: Py_ssize_t) -> double:
    """Σ a·b·c."""
    if b and c:
        return _product_sum(a, b, c, n, 3)
    if b or c:
        return _product_sum(a, b if b else c, c, n, 2)
    return _product_sum(a, b, c, n, 1)


def largest(values: p_double, n: Py_ssize_t) -> double:
    """The largest of at least one value; NaN if any is."""
    lanes = cython.declare(double[64])
    width = min(n, 64)
    for j in range(width):
        lanes[j] = values[j]
    start: Py_ssize_t
    for start in range(64, n, 64):
        for j in range(min(64, n - start)):
            lanes[j] = _greater(lanes[j], values[start + j])
    while width > 1:
        half = width // 2
        width -= half
        for j in range(half):
            lanes[j] = _greater(lanes[j], lanes[width + j])
    return lanes[0]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _add_default_row(
    sums: p_double,
    apart: Py_ssize_t,
    y: double,
    p: double,
    w: double,
    pivot: double,
    weighted: bint,
) -> void:
    error, deviation, w = y - p, y - pivot, w if weighted else 1.0
    sums[apart * SUM_ABSOLUTE] += math.fabs(w * error)
    sums[apart * SUM_ERROR] += w * error
    sums[apart * SUM_SQUARED] += w * error * error
    sums[apart * SUM_DEVIATION] += w * deviation
    sums[apart * SUM_SPREAD] += w * deviation * deviation
    if weighted:
        sums[apart * SUM_WEIGHT] += w
        sums[apart * SUM_WEIGHTLESS] += 0.0 if w > 0.0 else 1.0 if w == 0.0 else math.INFINITY


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _default_sums(
    y: p_double, p: p_double, w: p_double, n: Py_ssize_t, out: p_double, weighted: bint
) -> void:
    lanes = cython.declare(double[FUSED_LANES])
    sums = cython.declare(double[FUSED_SUMS])
    used, pivot = cython.cast(Py_ssize_t, FUSED_SUMS if weighted else SUM_WEIGHT), y[0]
    for k in range(FUSED_SUMS):
        sums[k] = 0.0
    sums[SUM_WEIGHT] = 0 if weighted else n
    if n >= 2 * LANES:
        for j in range(used * LANES):
            lanes[j] = -0.0  # with +0.0 this would become a slower call to memset
        while n >= 2 * LANES:
            for j in range(LANES):
                for i in range(2):  # two rows for each trip of a lane to memory
                    at = j + i * LANES
                    _add_default_row(lanes + j, LANES, y[at], p[at], w[at], pivot, weighted)
            y, p, w, n = y + 2 * LANES, p + 2 * LANES, w + 2 * LANES, n - 2 * LANES
        for k in range(used):
            sums[k] += _add_lanes(lanes + k * LANES)
    for j in range(n):
        _add_default_row(sums, 1, y[j], p[j], w[j], pivot, weighted)
    for k in range(FUSED_SUMS):
        out[k] = sums[k]


def default_sums(y: p_double, p: p_double, w: p_double, n: Py_ssize_t, out: p_double) -> void:
    """All that the default suite needs, in one pass. Deviations are from the first target."""
    if w:
        _default_sums(y, p, w, n, out, True)
    else:
        _default_sums(y, p, ONES, n, out, False)
