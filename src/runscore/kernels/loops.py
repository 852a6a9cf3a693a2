"""Plain loops over one chunk of rows, written so that a C compiler vectorises them.

Sums run in 32 explicit stripes. That needs no leave to reorder additions, so every processor gives
the same bits, and a chunk's sum is off by less than 100·2⁻⁵³ of its absolute sum.
A NULL column stands for ones.
"""

import cython
from cython import Py_ssize_t, bint, double, p_char, p_double, p_int, pointer, pp_double, void
from cython.cimports.libc import math
from cython.cimports.libc.stdint import INT64_MAX, INT64_MIN, int64_t, uint64_t
from cython.cimports.libc.string import memcpy
from cython.cimports.runscore.inputs.structs import Column
from cython.cimports.runscore.kernels import deviance, elementary
from cython.cimports.runscore.kernels.definitions import (
    ACROSS,
    ACROSS_SUMS,
    FUSED_STRIPES,
    FUSED_SUMS,
    STRIPES,
    SUM_ABSOLUTE,
    SUM_DEVIATION,
    SUM_ERROR,
    SUM_SPREAD,
    SUM_SQUARED,
    SUM_WEIGHT,
    SUM_WEIGHTLESS,
    TILE,
    Layout,
    Op,
    Program,
    Step,
)
from cython.cimports.runscore.support.structs import CHUNK, prefetch

ONES = cython.declare(double[CHUNK])
for _row in range(CHUNK):
    ONES[_row] = 1.0


def _or_ones(column: p_double) -> p_double:
    return column if column else cython.cast(p_double, ONES)


def _greater(a: double, b: double) -> double:
    """The greater of two; NaN if either is."""
    return a if (a > b) | (a != a) else b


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
        elementary.log(a, n, out)
    elif op == Op.LOG1P:
        elementary.log1p(a, n, out)
    elif op in (Op.EXP, Op.EXPM1):
        elementary.exp(a, n, out, op == Op.EXPM1)
    elif op == Op.ERF:
        for i in range(n):
            out[i] = math.erf(a[i])
    elif op == Op.DEVIANCE:
        deviance.from_predictions(a, b, c[0], n, out)


def _ask_ahead(y: p_double, p: p_double, start: Py_ssize_t, stop: Py_ssize_t) -> void:
    """Ask memory for the same rows of the next chunk, so that they come during the arithmetic."""
    for line in range(start >> 3, stop >> 3):
        prefetch(y + CHUNK + 8 * line)
        prefetch(p + CHUNK + 8 * line)


def run(program: pointer[Program], length: cython.int, registers: pp_double, n: Py_ssize_t) -> void:
    """Run a program's first steps on registers that each hold `n` rows.

    It goes tile by tile. A register that only other steps read reuses its first tile, and so
    stays in the nearest cache.
    """
    for tile in range((n + TILE - 1) // TILE):
        start, size, lasts = tile * TILE, min(TILE, n - tile * TILE), program.lasts
        if n == CHUNK and length:
            _ask_ahead(registers[0], registers[1], start, start + TILE)
        for i in range(length):
            step = program.steps + i
            out = registers[step.out] + start * lasts[step.out]
            a = registers[step.a] + start * lasts[step.a]
            b = registers[step.b] + start * lasts[step.b]
            c = registers[step.c] + start * lasts[step.c]
            if size == TILE:  # a constant, for which the compiler leaves out the loops' tails
                _step(step.op, out, a, b, c, TILE)
            else:
                _step(step.op, out, a, b, c, size)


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


def counts(y: double, p: double, w: double, in_domain: double) -> int64_t:
    """Whether a row is valid and has weight: the one test that every route applies."""
    # x − x is 0 only for a finite x.
    return 1 if ((y - y) + (p - p) + (w - w) == 0.0) & (w > 0.0) & (in_domain != 0.0) else 0


def evaluate_row(
    layout: pointer[Layout],
    length: cython.int,
    values: p_double,
    weight: double,
    registers: p_double,
) -> bint:
    """Run the first `length` steps of the terms on one row, and tell whether it counts."""
    registers[0], registers[1] = values[0], values[1]
    for i in range(2, layout.columns):
        registers[i] = values[i]
    error, common = values[0] - values[1], registers + layout.columns
    common[0], common[1], common[2] = error, math.fabs(error), error * error
    if length > layout.common_steps:
        run_once(layout.terms.steps + layout.common_steps, length - layout.common_steps, registers)
    in_domain = registers[layout.domain] if layout.domain >= 0 else 1.0
    return counts(values[0], values[1], weight, in_domain)


def count_all(y: p_double, p: p_double, w: p_double, domain: p_double, n: Py_ssize_t) -> Py_ssize_t:
    """How many rows count."""
    count: int64_t = 0
    if w or domain:
        w, domain = _or_ones(w), _or_ones(domain)
        for i in range(n):
            count += counts(y[i], p[i], w[i], domain[i])
    else:
        for i in range(n):
            count += counts(y[i], p[i], 1.0, 1.0)
    return count


def strike(
    y: p_double, p: p_double, w: p_double, domain: p_double, n: Py_ssize_t, verdicts: p_int
) -> void:
    """Clear the verdict of each row that does not count."""
    w, domain = _or_ones(w), _or_ones(domain)
    for i in range(n):
        verdicts[i] &= counts(y[i], p[i], w[i], domain[i])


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
    elif kind == ord("i"):
        for i in range(n):
            out[i] = cython.cast(p_int, source + i * stride)[0]
    else:
        for i in range(n):
            out[i] = source[i * stride] != 0


def convert(column: pointer[Column], source: p_char, n: Py_ssize_t, out: p_double) -> void:
    """Copy rows of a column, from `source` on, as contiguous doubles."""
    if column.format == ord("f") and column.stride == 4:
        _widen(source, ord("f"), 4, n, out)  # vectorises only when the stride is a constant
    else:
        _widen(source, column.format, column.stride, n, out)


def scale_ticks(
    ticks: pointer[int64_t],
    tick: int64_t,
    first: int64_t,
    end: int64_t,
    n: Py_ssize_t,
    out: pointer[int64_t],
) -> void:
    """Nanoseconds for the times from `first` to before `end`; the invalid time for others."""
    for i in range(n):
        scaled = cython.cast(int64_t, cython.cast(uint64_t, ticks[i]) * tick)
        out[i] = scaled if (ticks[i] >= first) & (ticks[i] < end) else INT64_MIN


def widen_span(times: pointer[int64_t], n: Py_ssize_t, span: pointer[int64_t]) -> bint:
    """Stretch a span to hold the valid times. False if there are others."""
    high, lowest = span[1], cython.cast(int64_t, INT64_MAX)
    below: int64_t = span[0] - 1
    for i in range(n):  # one less than the invalid time wraps round to the greatest integer
        below = min(below, cython.cast(int64_t, cython.cast(uint64_t, times[i]) - 1))
        high, lowest = max(high, times[i]), min(lowest, times[i])
    span[0], span[1] = below + 1, high
    return lowest != INT64_MIN


def fade(
    times: pointer[int64_t],
    end: int64_t,
    half_life: int64_t,
    w: p_double,
    n: Py_ssize_t,
    out: p_double,
) -> void:
    """Halve each weight for every half-life before `end`. Whole halvings are done exactly."""
    fractions, powers = cython.declare(double[CHUNK]), cython.declare(double[CHUNK])
    per_length: double = 1.0 / half_life
    for i in range(n):
        age = cython.cast(uint64_t, end) - cython.cast(uint64_t, times[i])
        halvings = cython.cast(uint64_t, min(age * per_length, 1023.0))
        rest = min(cython.cast(int64_t, age - halvings * half_life) * per_length, 2.0)
        fractions[i], bits = max(rest, -1.0), (1023 - halvings) << 52
        memcpy(powers + i, cython.address(bits), 8)
    elementary.exponentials(fractions, -0.6931471805599453, n, fractions, 0)
    w = _or_ones(w)
    for i in range(n):
        out[i] = w[i] * (fractions[i] * powers[i])


def count_changes(numbers: p_int, n: Py_ssize_t) -> cython.int:
    """How many numbers differ from the one before."""
    changes: cython.int = 0
    for i in range(n - 1):
        changes += numbers[i] != numbers[i + 1]
    return changes


def run_length(numbers: p_int, n: Py_ssize_t) -> Py_ssize_t:
    """How many numbers at the start are equal."""
    length: Py_ssize_t = 1
    while length + 64 <= n and not count_changes(numbers + length - 1, 65):
        length += 64
    while length < n and numbers[length] == numbers[0]:
        length += 1
    return length


def subtract(values: p_double, amount: double, n: Py_ssize_t, out: p_double) -> void:
    for i in range(n):
        out[i] = values[i] - amount


def _add_stripes(stripes: p_double) -> double:
    for j in range(8):
        stripes[j] = (stripes[j] + stripes[j + 8]) + (stripes[j + 16] + stripes[j + 24])
    return ((stripes[0] + stripes[4]) + (stripes[2] + stripes[6])) + (
        (stripes[1] + stripes[5]) + (stripes[3] + stripes[7])
    )


def _product(a: p_double, b: p_double, c: p_double, i: Py_ssize_t, factors: cython.int) -> double:
    return a[i] * (b[i] if factors > 1 else 1.0) * (c[i] if factors > 2 else 1.0)


def _product_sum(
    a: p_double, b: p_double, c: p_double, n: Py_ssize_t, factors: cython.int
) -> double:
    total: double = 0.0
    if n >= STRIPES:
        stripes = cython.declare(double[STRIPES])
        for j in range(STRIPES):
            stripes[j] = _product(a, b, c, j, factors)
        for i in range(1, n // STRIPES):
            for j in range(STRIPES):
                stripes[j] += _product(a, b, c, i * STRIPES + j, factors)
        total = _add_stripes(stripes)
    for i in range(n - n % STRIPES, n):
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
    stripes = cython.declare(double[64])
    width = min(n, 64)
    for j in range(width):
        stripes[j] = values[j]
    start: Py_ssize_t
    for start in range(64, n, 64):
        for j in range(min(64, n - start)):
            stripes[j] = _greater(stripes[j], values[start + j])
    while width > 1:
        half = width // 2
        width -= half
        for j in range(half):
            stripes[j] = _greater(stripes[j], stripes[width + j])
    return stripes[0]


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


def _default_sums(
    y: p_double, p: p_double, w: p_double, n: Py_ssize_t, out: p_double, weighted: bint
) -> void:
    stripes = cython.declare(double[FUSED_STRIPES])
    sums = cython.declare(double[FUSED_SUMS])
    used, pivot = cython.cast(Py_ssize_t, FUSED_SUMS if weighted else SUM_WEIGHT), y[0]
    for k in range(FUSED_SUMS):
        sums[k] = 0.0
    sums[SUM_WEIGHT] = 0 if weighted else n
    if n >= 2 * STRIPES:
        for j in range(used * STRIPES):
            stripes[j] = -0.0  # with +0.0 this would become a slower call to memset
        while n >= 2 * STRIPES:
            _ask_ahead(y, p, 0, 2 * STRIPES)
            for j in range(STRIPES):
                for i in range(2):  # two rows for each trip of a stripe to memory
                    at = j + i * STRIPES
                    _add_default_row(stripes + j, STRIPES, y[at], p[at], w[at], pivot, weighted)
            y, p, w, n = y + 2 * STRIPES, p + 2 * STRIPES, w + 2 * STRIPES, n - 2 * STRIPES
        for k in range(used):
            sums[k] += _add_stripes(stripes + k * STRIPES)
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


def default_sums_across(
    y: Column, p: Column, w: p_double, n: Py_ssize_t, outputs: Py_ssize_t, out: p_double
) -> void:
    """`default_sums` for each of some outputs that lie side by side, in the order of memory."""
    sums, pivots = cython.declare(double[ACROSS_SUMS]), cython.cast(p_double, y.data)
    for k in range(FUSED_SUMS):
        for j in range(outputs):
            sums[k * ACROSS + j] = n if k == SUM_WEIGHT and not w else 0.0
    for i in range(n):
        targets = cython.cast(p_double, y.data + i * y.stride)
        predictions = cython.cast(p_double, p.data + i * p.stride)
        for j in range(outputs if w else 0):
            _add_default_row(sums + j, ACROSS, targets[j], predictions[j], w[i], pivots[j], True)
        for j in range(0 if w else outputs):
            _add_default_row(sums + j, ACROSS, targets[j], predictions[j], 1.0, pivots[j], False)
    for j in range(outputs):
        for k in range(FUSED_SUMS):
            out[j * FUSED_SUMS + k] = sums[k * ACROSS + j]
