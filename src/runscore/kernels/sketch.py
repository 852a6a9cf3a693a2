"""The quantile sketch: the weight in each of a set of logarithmic bins, never collapsed.

This is DDSketch with its linearly interpolated logarithm, which is a float's own exponent and
leading m bits. A bin is at most 2⁻ᵐ wide relative to its lower edge, so its middle is within
2⁻ᵐ⁻¹ of any value in it. Each edge has a bin to itself: 0, inf and small integers are exact.

Rows are only appended, and merging only links two lists, so neither waits on a search. `settle`
adds up the weights of equal codes, in the order in which they came: when it runs changes no bit.
Functions that return a truth value return false when memory ran out, and then change nothing.
"""

import cython
from cython import Py_ssize_t, bint, double, p_double, p_int, pointer, void
from cython.cimports.libc.math import NAN
from cython.cimports.libc.stdint import INT32_MAX, INT64_MAX, int64_t, uint64_t
from cython.cimports.libc.stdlib import calloc, free, malloc
from cython.cimports.libc.string import memcpy, memmove, memset
from cython.cimports.runscore.kernels import lanes, loops
from cython.cimports.runscore.kernels.definitions import BATCH_PATIENCE, FEW_ROWS, Scan, Segment
from cython.cimports.runscore.support.structs import CHUNK


def at(word: p_double) -> pointer[pointer[Segment]]:
    """A sketch does not fit a flat lane, so the lane holds a pointer to it."""
    return cython.cast(pointer[pointer[Segment]], word)


def encode(values: p_double, dropped_bits: cython.int, n: Py_ssize_t, codes: p_int) -> void:
    """Codes rise with the values: even for an edge, odd for what lies between two."""
    dropped: uint64_t = (cython.cast(uint64_t, 1) << dropped_bits) - 1
    signed: int64_t = 0
    for i in range(n):
        memcpy(cython.address(signed), values + i, 8)
        bits, sign = cython.cast(uint64_t, signed & INT64_MAX), signed >> 63
        codes[i] = (((bits >> dropped_bits) + ((bits + dropped) >> dropped_bits)) ^ sign) - sign


def _value_of(code: cython.int, dropped_bits: cython.int) -> double:
    bits = cython.cast(int64_t, -code if code < 0 else code) << (dropped_bits - 1)
    size: double = 0.0
    memcpy(cython.address(size), cython.address(bits), 8)
    return -size if code < 0 else size


def _bytes(capacity: Py_ssize_t, weighted: bint) -> Py_ssize_t:
    return cython.sizeof(Segment) + capacity * (20 if weighted else 4)


def new_segment(capacity: Py_ssize_t, weighted: bint) -> pointer[Segment]:
    segment = cython.cast(pointer[Segment], malloc(_bytes(capacity, weighted)))
    if segment:
        memset(segment, 0, cython.sizeof(Segment))
        after = cython.cast(p_double, segment + 1)
        segment.weights = after if weighted else cython.NULL
        segment.codes = cython.cast(p_int, after + 2 * capacity * weighted)
        segment.capacity, segment.backlog = capacity, _bytes(capacity, weighted)
    return segment


def move(
    home: pointer[pointer[Segment]], other: pointer[pointer[Segment]], patience: Py_ssize_t
) -> void:
    """Empty one sketch into another. Past twice the bins' bytes and `patience`, they settle."""
    if not other[0]:
        return
    if home[0]:
        if home[0].backlog > 2 * home[0].settled + 1024 + patience:
            settle(home)  # if it fails, the backlog waits
        oldest = other[0]
        while oldest.older:
            oldest = oldest.older
        oldest.older = home[0]
        other[0].backlog += other[0].settled + home[0].backlog
        other[0].settled = home[0].settled
    home[0], other[0] = other[0], cython.NULL


def reserve(
    home: pointer[pointer[Segment]], n: Py_ssize_t, weighted: bint, patience: Py_ssize_t
) -> bint:
    """Make room for `n` more rows."""
    head = home[0]
    is_open: bint = head and not head.is_sorted and weighted == (head.weights != cython.NULL)
    if is_open and head.size + n <= head.capacity:
        return True
    usual = min(CHUNK, (head.backlog + head.settled) // (40 if weighted else 4)) if head else 0
    usual = FEW_ROWS if head and head.is_sorted and head.capacity > head.size else usual
    segment = new_segment(max(n, usual), weighted)
    if not segment:
        return False
    move(home, cython.address(segment), patience)
    return True


def append(
    home: pointer[pointer[Segment]],
    codes: p_int,
    weights: p_double,
    n: Py_ssize_t,
    patience: Py_ssize_t,
) -> bint:
    """Add `n` rows. `weights` may be NULL."""
    if not reserve(home, n, weights != cython.NULL, patience):
        return False
    head, size = home[0], home[0].size
    for i in range(n):
        head.codes[size + i] = codes[i]
    for i in range(n if weights else 0):
        head.weights[2 * (size + i)], head.weights[2 * (size + i) + 1] = weights[i], 0.0
    head.size = size + n
    return True


def scatter(
    words: p_double,
    apart: Py_ssize_t,
    numbers: p_int,
    codes: p_int,
    weights: p_double,
    n: Py_ssize_t,
) -> bint:
    """Add each row to the sketch that its number picks, of some that lie `apart`."""
    for i in range(n):
        weight = weights + i if weights else cython.NULL
        if not append(at(words + numbers[i] * apart), codes + i, weight, 1, BATCH_PATIENCE):
            return False
    return True


def add_bins(
    home: pointer[pointer[Segment]], codes: p_int, weights: p_double, n: Py_ssize_t
) -> bint:
    """Add a copy of some bins, whose codes rise."""
    bins = new_segment(n, True)
    if not bins:
        return False
    memcpy(bins.codes, codes, 4 * n)
    memcpy(bins.weights, weights, 16 * n)
    bins.size, bins.is_sorted, bins.settled, bins.backlog = n, True, bins.backlog, 0
    bins.whole_total = _whole_total(bins)
    move(home, cython.address(bins), 0)
    return True


def copy(home: pointer[pointer[Segment]], source: pointer[pointer[Segment]]) -> bint:
    """Add a copy of one sketch to another."""
    if not (source[0] and settle(source)):
        return not source[0]
    return add_bins(home, source[0].codes, source[0].weights, source[0].size)


def _rank(
    codes: p_int, n: Py_ssize_t, lowest: cython.int, highest: cython.int, bins: p_int
) -> Py_ssize_t:
    """List the distinct codes by a radix sort, and replace each code with its place among them.

    Returns their number; -1 if memory ran out.
    """
    memory = cython.cast(pointer[uint64_t], malloc(16 * n))
    if not memory:
        return -1
    keys, spare, starts = memory, memory + n, cython.declare(Py_ssize_t[257])
    for i in range(n):
        keys[i] = cython.cast(uint64_t, cython.cast(int64_t, codes[i]) - lowest) << 32 | i
    shift: cython.int = 32
    while shift < 64 and (cython.cast(int64_t, highest) - lowest) >> (shift - 32):
        memset(starts, 0, cython.sizeof(starts))
        for i in range(n):
            starts[1 + ((keys[i] >> shift) & 255)] += 1
        for i in range(256):
            starts[i + 1] += starts[i]
        for i in range(n):
            start = starts + ((keys[i] >> shift) & 255)
            spare[start[0]], start[0] = keys[i], start[0] + 1
        keys, spare, shift = spare, keys, shift + 8
    count: Py_ssize_t = 0
    for i in range(n):
        code = codes + cython.cast(cython.uint, keys[i])
        count += not count or code[0] != bins[count - 1]
        bins[count - 1], code[0] = code[0], count - 1
    free(memory)
    return count


def _add_weight(total: p_double, pair: p_double, is_whole: bint) -> void:
    if is_whole:
        total[0] += pair[0]
    else:
        lanes.accumulate(total, pair[0], pair[1])


def _whole_total(segment: pointer[Segment]) -> double:
    """The sum of the weights, if they are whole numbers that a double adds up exactly; else 0."""
    total, two_52 = cython.cast(double, 0.0), cython.cast(double, 2.0**52)
    while segment:
        total += segment.whole_total if segment.weights else segment.size
        for i in range(segment.size if segment.weights and not segment.whole_total else 0):
            high = segment.weights[2 * i]
            if (high + two_52) - two_52 != high or segment.weights[2 * i + 1]:
                return 0.0
            total += high
        segment = segment.older
    return total if total < two_52 else 0.0


def _total_up(newest: pointer[Segment], end: p_int, totals: p_double, is_whole: bint) -> void:
    """Add each weight, oldest first, to the pair at its place. The places finish at `end`."""
    places, one = end - newest.size, cython.declare(double[2], [1.0, 0.0])
    if newest.older:
        _total_up(newest.older, places, totals, is_whole)
    for i in range(newest.size):
        pair = newest.weights + 2 * i if newest.weights else cython.cast(p_double, one)
        _add_weight(totals + 2 * places[i], pair, is_whole)


def _put(bins: pointer[Segment], code: cython.int, high: double, low: double) -> void:
    """Add a weight to sorted bins that have room. A bin that this empties is dropped."""
    codes: p_int = bins.codes
    left = bins.size
    while left > 1:
        half = left >> 1
        codes, left = codes + (half if codes[half] <= code else 0), left - half
    codes += 1 if left and codes[0] < code else 0
    after: Py_ssize_t = bins.codes + bins.size - codes
    pair = bins.weights + 2 * (bins.size - after)
    if not after or codes[0] != code:
        memmove(codes + 1, codes, 4 * after)
        memmove(pair + 2, pair, 16 * after)
        codes[0], pair[0], pair[1], bins.size = code, 0.0, 0.0, bins.size + 1
        after += 1
    lanes.accumulate(pair, high, low)
    if not pair[0] > 0.0:
        memmove(codes, codes + 1, 4 * (after - 1))
        memmove(pair, pair + 2, 16 * (after - 1))
        bins.size -= 1


def _settle_few(home: pointer[pointer[Segment]]) -> bint:
    """Put the newest segment's rows straight in the bins, if they are few and fit."""
    rows, bins = home[0], home[0].older
    if bins.older or not bins.is_sorted or rows.size > min(FEW_ROWS, bins.capacity - bins.size):
        return False
    bins.whole_total, pairs = _whole_total(rows), rows.weights
    for i in range(rows.size):
        _put(
            bins, rows.codes[i], pairs[2 * i] if pairs else 1.0, pairs[2 * i + 1] if pairs else 0.0
        )
    home[0] = bins
    free(rows)
    return True


def settle(home: pointer[pointer[Segment]]) -> bint:
    """Leave one segment, with each code once and in rising order."""
    segment = home[0]
    n: Py_ssize_t = 0
    if not segment or (segment.is_sorted and not segment.older):
        return True
    if segment.older and _settle_few(home):
        return True
    is_read_often: bint = segment.older and segment.older.is_sorted and segment.size <= FEW_ROWS
    while segment:
        n, segment = n + segment.size, segment.older
    places = cython.cast(p_int, malloc(8 * n + 8))
    if not places:
        return False
    segment, end, codes = home[0], n, places + n
    while segment:
        end -= segment.size
        memcpy(places + end, segment.codes, 4 * segment.size)
        segment = segment.older
    lowest: cython.int = INT32_MAX
    highest: cython.int = -INT32_MAX
    for i in range(n):
        unless_zero: cython.int = places[i] + INT32_MAX * (places[i] == 0)
        lowest, highest = min(lowest, unless_zero), max(highest, places[i])
    # Close codes are their own places. Zero is common, and far from them: it gets the first place.
    count: Py_ssize_t = max(1, cython.cast(int64_t, highest) - lowest + 2)
    is_dense: bint = count <= 16 * n
    for i in range(n if is_dense else 0):
        places[i] = max(0, places[i] - lowest + 1)
    if not is_dense:
        count = _rank(places, n, min(lowest, 0), highest, codes)
    size: Py_ssize_t = 0
    totals = cython.cast(p_double, calloc(count + 1, 16) if count >= 0 else cython.NULL)
    if totals:
        whole_total = _whole_total(home[0])
        _total_up(home[0], places + n, totals, whole_total > 0.0)
        for i in range(count):  # decay can empty a bin
            places[size], totals[2 * size], totals[2 * size + 1] = (
                i,
                totals[2 * i],
                totals[2 * i + 1],
            )
            size += totals[2 * size] > 0.0
        segment = new_segment(size + (size // 16 + FEW_ROWS) * is_read_often, True)
    if segment:
        for i in range(size):
            dense = places[i] + lowest - 1 if places[i] else 0
            segment.codes[i] = dense if is_dense else codes[places[i]]
        memcpy(segment.weights, totals, 16 * size)
        segment.size, segment.is_sorted, segment.whole_total = size, True, whole_total
        segment.settled, segment.backlog = segment.backlog, 0
        discard(home)
        home[0] = segment
    free(places)
    free(totals)
    return segment != cython.NULL


def _leap(scan: pointer[Scan], rank: double, length: Py_ssize_t) -> void:
    """Pass over runs of bins that lie below a rank. Whole weights add up alike in any order."""
    while scan.position + length < scan.bins.size:
        pairs = scan.bins.weights + 2 * scan.position
        below = scan.below[0] + loops.product_sum(pairs, cython.NULL, cython.NULL, 2 * length)
        if not below < rank:
            break
        scan.position, scan.below[0] = scan.position + length, below


def quantile(
    scan: pointer[Scan], bins: pointer[Segment], dropped_bits: cython.int, q: double
) -> double:
    """NumPy's averaged_inverted_cdf, on a settled sketch. Rising quantiles share one scan."""
    if not (bins and bins.size):
        return NAN
    if scan.bins != bins or q < scan.q:
        memset(scan, 0, cython.sizeof(Scan))
        total = cython.declare(double[2], [bins.whole_total, 0.0])
        for i in range(0 if bins.whole_total else bins.size):
            _add_weight(total, bins.weights + 2 * i, False)
        lowest = _value_of(bins.codes[0], dropped_bits)
        highest = _value_of(bins.codes[bins.size - 1], dropped_bits)
        scan.total = total[0] if lowest == lowest and highest == highest else NAN  # NaNs sort last
    scan.bins, scan.q = bins, q
    rank, found = q * scan.total, cython.cast(Py_ssize_t, -1)
    if bins.whole_total:
        _leap(scan, rank, 256)
        _leap(scan, rank, 16)
    reached = cython.declare(double[2], [scan.below[0], scan.below[1]])
    for i in range(scan.position, bins.size if rank == rank else 0):
        if bins.weights[2 * i] > 0.0:
            if found >= 0 and reached[0] == rank and q < 1.0:  # the rank falls between two bins
                before = _value_of(bins.codes[found], dropped_bits)
                return before / 2 + _value_of(bins.codes[i], dropped_bits) / 2
            found, scan.position, scan.below[0], scan.below[1] = i, i, reached[0], reached[1]
            _add_weight(reached, bins.weights + 2 * i, bins.whole_total > 0.0)
            if reached[0] > rank:
                break
    return _value_of(bins.codes[found], dropped_bits) if found >= 0 else NAN


def scale(segment: pointer[Segment], factor: double, exponent: cython.int) -> void:
    """For a sketch whose rows all came with weights."""
    while segment:
        for i in range(segment.size):
            lanes.scale_pair(segment.weights + 2 * i, factor, exponent)
        segment.whole_total, segment = 0.0, segment.older


def discard(home: pointer[pointer[Segment]]) -> void:
    while home[0]:
        older = home[0].older
        free(home[0])
        home[0] = older
