"""One chunk of a batch: fetching it, judging its rows, and summing it up with plain loops.

A workspace holds one output at a time, with the columns of every model.
"""

import cython
from cython import Py_ssize_t, bint, double, p_double, p_int, pointer, pp_double, void
from cython.cimports.libc.math import NAN
from cython.cimports.libc.stdint import INT64_MIN, int64_t
from cython.cimports.libc.stdlib import malloc
from cython.cimports.libc.string import memset
from cython.cimports.runscore.inputs.clock import convert_seconds
from cython.cimports.runscore.inputs.structs import Column, Selection
from cython.cimports.runscore.kernels import deviance, lanes, loops, sketch
from cython.cimports.runscore.kernels.definitions import (
    ACROSS,
    ACROSS_SUMS,
    BATCH_PATIENCE,
    COUNT,
    FUSED_SUMS,
    SUM_DEVIATION,
    SUM_SPREAD,
    SUM_SQUARED,
    SUM_WEIGHT,
    SUM_WEIGHTLESS,
    WEIGHT,
    Layout,
    Rows,
    Workspace,
)
from cython.cimports.runscore.support.structs import CHUNK, prefetch


def open_workspace(layout: pointer[Layout], rows: Py_ssize_t) -> pointer[Workspace]:
    """Scratch space in one allocation, for the caller to free; NULL if memory ran out."""
    # The padding keeps registers from falling on the same cache sets.
    stride: Py_ssize_t = (min(rows, CHUNK) + 15) & ~7
    columns, registers = layout.models * layout.columns, layout.terms.size
    summaries = layout.models * (layout.lane_width + 2)
    vectors = columns + registers + layout.centres.count + 5
    words = vectors * stride + summaries + columns + registers + layout.lane_width + 8
    space = cython.cast(pointer[Workspace], malloc(cython.sizeof(Workspace) + 8 * words))
    if not space:
        return space
    space.layout, space.stride = layout, stride
    space.converted = cython.cast(p_double, (cython.cast(cython.size_t, space + 1) + 63) & ~63)
    first = space.converted + (columns + 2) * stride  # behind the weights, and their compaction
    space.deviations = first + registers * stride
    space.spare = space.deviations + layout.centres.count * stride
    space.times = cython.cast(pointer[int64_t], space.spare + stride)
    space.kept = cython.cast(p_int, space.spare + 2 * stride)
    space.summaries = space.spare + 3 * stride
    space.columns = cython.cast(pp_double, space.summaries + summaries)
    space.registers = space.columns + columns
    space.terms = space.registers + registers
    memset(space.summaries, 0, 8 * summaries)
    for register in range(registers):
        space.registers[register] = first + register * stride
    for constant in range(layout.terms.constant_count):
        filled = space.registers[registers - layout.terms.constant_count + constant]
        for i in range(stride):
            filled[i] = layout.terms.constants[constant]
    return space


def _fetch_column(
    column: pointer[Column], output: Py_ssize_t, start: Py_ssize_t, n: Py_ssize_t, spare: p_double
) -> p_double:
    source = column.data + output * column.output_stride + start * column.stride
    if column.format == ord("d") and column.stride == 8:
        return cython.cast(p_double, source)
    for i in range(n if column.output_stride == 8 and not output % 8 else 0):
        prefetch(source + i * column.stride + 128)  # no processor foresees the walk along a row
    loops.convert(column, source, n, spare)
    return spare


def convert_times(
    rows: pointer[Rows], given: pointer[int64_t], n: Py_ssize_t, out: pointer[int64_t]
) -> void:
    if rows.times.format == ord("d"):
        convert_seconds(cython.cast(p_double, given), n, out)
        given = out
    loops.scale_ticks(given, rows.tick, rows.first_tick, rows.end_tick, n, out)


def fetch_times(
    rows: pointer[Rows], start: Py_ssize_t, n: Py_ssize_t, out: pointer[int64_t]
) -> void:
    """The rows' times in nanoseconds. Their column is contiguous, or else one time for all."""
    source = cython.cast(pointer[int64_t], rows.times.data + start * rows.times.stride)
    distinct = n if rows.times.stride else 1
    for line in range(distinct >> 3):  # the next chunk
        prefetch(source + CHUNK + 8 * line)
    convert_times(rows, source, distinct, out)
    for i in range(distinct, n):
        out[i] = out[0]


def fetch_weights(
    space: pointer[Workspace], rows: pointer[Rows], start: Py_ssize_t, n: Py_ssize_t
) -> void:
    """Fetch the weights. An invalid time makes a weight NaN, and so its row invalid."""
    own = space.converted + space.layout.models * space.layout.columns * space.stride
    given = cython.address(rows.weights)
    space.weights = _fetch_column(given, 0, start, n, own) if given.data else cython.NULL
    if rows.has_invalid_times:
        fetch_times(rows, start, n, space.times)
        for i in range(n):
            weight = space.weights[i] if space.weights else 1.0
            own[i] = NAN if space.times[i] == INT64_MIN and weight != 0.0 else weight
        space.weights = own


def fade_weights(
    space: pointer[Workspace], rows: pointer[Rows], start: Py_ssize_t, n: Py_ssize_t
) -> void:
    own = space.converted + space.layout.models * space.layout.columns * space.stride
    times = rows.fade_times + start if rows.fade_times else space.times
    if rows.times.data and not rows.fade_times:
        fetch_times(rows, start, n, times)
    elif not rows.fade_times:
        for i in range(n):
            times[i] = start + i
    loops.fade(times, rows.fade_end, rows.half_life, space.weights, n, own)
    space.weights = own


def fetch(
    space: pointer[Workspace],
    rows: pointer[Rows],
    output: Py_ssize_t,
    start: Py_ssize_t,
    n: Py_ssize_t,
) -> void:
    """Point the workspace at one output of `n` rows, converting the columns that need it."""
    for i in range(space.layout.models * space.layout.columns):
        spare = space.converted + i * space.stride
        space.columns[i] = _fetch_column(rows.columns + i, output, start, n, spare)


def evaluate(
    space: pointer[Workspace], model: cython.int, length: cython.int, n: Py_ssize_t
) -> void:
    """Fill the registers with one model's columns, and run the first steps of the terms."""
    for i in range(space.layout.columns):
        space.registers[i] = space.columns[model * space.layout.columns + i]
    loops.run(cython.address(space.layout.terms), length, space.registers, n)


def judge(space: pointer[Workspace], n: Py_ssize_t) -> Py_ssize_t:
    """How many rows count for every model. Unless all do, `space.kept` lists them."""
    layout, registers, verdicts = space.layout, space.registers, space.kept
    all_count: bint = True
    for model in range(layout.models):
        evaluate(space, model, layout.domain_steps if layout.domain >= 0 else 0, n)
        domain = registers[layout.domain] if layout.domain >= 0 else cython.NULL
        if loops.count_all(registers[0], registers[1], space.weights, domain, n) < n:
            for i in range(n if all_count else 0):
                verdicts[i] = 1
            all_count = False
            loops.strike(registers[0], registers[1], space.weights, domain, n, verdicts)
    kept: Py_ssize_t = n if all_count else 0
    for i in range(0 if all_count else n):
        space.kept[kept], kept = i, kept + verdicts[i]
    return kept


def compact(space: pointer[Workspace], kept: Py_ssize_t) -> void:
    """Leave only the rows that `judge` listed."""
    columns = space.layout.models * space.layout.columns
    number: Py_ssize_t
    for number in range(columns + (1 if space.weights else 0)):
        column = space.columns + number if number < columns else cython.address(space.weights)
        # The weights go to a vector of their own, since the next output needs them whole.
        source, out = column[0], space.converted + number * space.stride
        out += space.stride if number == columns else 0
        for i in range(kept):
            out[i] = source[space.kept[i]]
        column[0] = out


def set_centre(pair: p_double, pivot: double, offset: double) -> void:
    pair[0], pair[1] = pivot, 0.0
    lanes.accumulate(pair, offset, 0.0)


def _centre(
    pair: p_double, term: p_double, w: p_double, weight: double, n: Py_ssize_t, deviations: p_double
) -> void:
    """Find a term's mean, and each row's deviation from it.

    Deviations are first taken from the heaviest row, which carries at least 1/1024 of the weight
    and so lies within 32 standard deviations of the mean, and then from the mean itself.
    """
    heaviest, most = cython.cast(Py_ssize_t, 0), loops.largest(w, n) if w else 0.0
    while w and heaviest < n - 1 and w[heaviest] < most:
        heaviest += 1
    loops.subtract(term, term[heaviest], n, deviations)
    offset = loops.product_sum(deviations, w, cython.NULL, n) / weight
    loops.subtract(deviations, offset, n, deviations)
    set_centre(pair, term[heaviest], offset)


def null_deviance(
    own: p_double,
    term: p_double,
    w: p_double,
    weight: double,
    n: Py_ssize_t,
    power: double,
    spare: p_double,
) -> void:
    _centre(own + 2, term, w, weight, n, spare)
    deviance.from_mean(term, own[2], power, n, spare)
    own[0] = loops.product_sum(spare, w, cython.NULL, n)


def _summarise_fused(
    layout: pointer[Layout], sums: p_double, pivot: double, n: Py_ssize_t, summary: p_double
) -> bint:
    """Make a lane of the fused loop's sums, unless a row is amiss or the variance would cancel."""
    weight, spread = sums[SUM_WEIGHT], sums[SUM_SPREAD]
    offset = sums[SUM_DEVIATION] / weight
    moment = spread - sums[SUM_DEVIATION] * offset
    total = weight + spread + sums[SUM_SQUARED] + sums[SUM_WEIGHTLESS]  # finite if all is valid
    summary[COUNT], summary[WEIGHT] = n - sums[SUM_WEIGHTLESS], weight
    for i in range(SUM_DEVIATION):
        summary[layout.fused[i]] = sums[i]
    set_centre(summary + layout.fused[SUM_DEVIATION], pivot, offset)
    summary[layout.fused[SUM_SPREAD]] = moment
    return (
        total - total == 0.0
        and weight != 0.0
        and (spread <= 8 * moment or not layout.centres.count)
    )


def absorb_fused(space: pointer[Workspace], lane: p_double, n: Py_ssize_t) -> bint:
    """`absorb` for unjudged rows, by the default suite's one loop. False changes nothing."""
    layout, sums = space.layout, cython.declare(double[FUSED_SUMS])
    if not layout.fused:
        return False
    for model in range(layout.models):
        y, p = space.columns[2 * model], space.columns[2 * model + 1]
        loops.default_sums(y, p, space.weights, n, sums)
        summary = space.summaries + model * (layout.lane_width + 2)
        if not _summarise_fused(layout, sums, y[0], n, summary):
            return False
    for model in range(layout.models):
        summary = space.summaries + model * (layout.lane_width + 2)
        lanes.merge(layout, lane + model * layout.outputs * layout.lane_width, summary)
    return True


def absorb_across(
    space: pointer[Workspace],
    rows: pointer[Rows],
    lane: p_double,
    first: Py_ssize_t,
    chunk: Selection,
    taken: p_double,
) -> void:
    """`absorb_fused` for the next outputs from `first`, if they lie side by side in a table.

    `taken` gets the number of rows that each output took, which is 0 where that did not work.
    """
    layout, sums = space.layout, cython.declare(double[ACROSS_SUMS])
    outputs = min(ACROSS, layout.outputs - first)
    memset(taken, 0, 8 * outputs)
    if outputs < 4 or layout.models > 1 or not layout.fused:
        return
    y, p = rows.columns[0], rows.columns[1]
    if y.output_stride == p.output_stride == 8 and y.format == p.format == ord("d"):
        y.data += chunk.start * y.stride + 8 * first
        p.data += chunk.start * p.stride + 8 * first
        loops.default_sums_across(y, p, space.weights, chunk.n, outputs, sums)
        for i in range(outputs):
            pivot = cython.cast(p_double, y.data)[i]
            if _summarise_fused(layout, sums + i * FUSED_SUMS, pivot, chunk.n, space.summaries):
                lanes.merge(layout, lane + i * layout.lane_width, space.summaries)
                taken[i] = space.summaries[COUNT]


def absorb(space: pointer[Workspace], lane: p_double, n: Py_ssize_t) -> bint:
    """Add rows that count to a lane, and to the other models' lanes of that output.

    False if memory ran out.
    """
    layout, summary, w, terms = space.layout, space.summaries, space.weights, space.registers
    weight = loops.product_sum(w, cython.NULL, cython.NULL, n) if w else cython.cast(double, n)
    summary[COUNT], summary[WEIGHT] = n, weight
    for model in range(layout.models):
        evaluate(space, model, layout.terms.length, n)
        for i in range(layout.sums.count):
            kept = layout.sums.each + i
            summary[kept.at] = loops.product_sum(terms[kept.term], w, cython.NULL, n)
        for i in range(layout.centres.count):
            kept, deviations = layout.centres.each + i, space.deviations + i * space.stride
            _centre(summary + kept.at, terms[kept.term], w, weight, n, deviations)
        for i in range(layout.comoments.count):
            kept = layout.comoments.each + i
            first = space.deviations + kept.first * space.stride
            second = space.deviations + kept.second * space.stride
            summary[kept.at] = loops.product_sum(first, w, second, n)
        for i in range(layout.deviances.count):
            kept = layout.deviances.each + i
            power = layout.terms.constants[kept.setting]
            null_deviance(summary + kept.at, terms[kept.term], w, weight, n, power, space.spare)
        for i in range(layout.extremes.count):
            kept = layout.extremes.each + i
            summary[kept.at] = loops.largest(terms[kept.term], n)
        for i in range(layout.sketches.count):
            kept, codes = layout.sketches.each + i, cython.cast(p_int, space.spare)
            sketch.encode(terms[kept.term], kept.setting, n, codes)
            if not sketch.append(sketch.at(lane + kept.at), codes, w, n, 4 * BATCH_PATIENCE):
                return False
        lanes.merge(layout, lane, summary)
        lane += layout.outputs * layout.lane_width
    return True


def absorb_runs(
    space: pointer[Workspace], first_lane: p_double, numbers: p_int, n: Py_ssize_t
) -> bint:
    """`absorb` each run of rows that have one number, into that lane of the cell so numbered."""
    while n:
        length, lane = loops.run_length(numbers, n), first_lane + numbers[0] * space.layout.width
        if not (absorb_fused(space, lane, length) or absorb(space, lane, length)):
            return False
        for i in range(space.layout.models * space.layout.columns):
            space.columns[i] += length
        space.weights += length if space.weights else 0
        numbers, n = numbers + length, n - length
    return True
