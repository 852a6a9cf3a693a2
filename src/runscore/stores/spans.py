"""Which rows share a block.

A row's coordinate is a number of 128 bits: its time, if that is known, and then its position in
the whole stream or the hash of its block's name. A block is an aligned span of 2^shift
coordinates, and a slot keeps the least shift at which its rows fill few enough. Two spans are
either apart or one within the other. So any union of slots has exactly the blocks that its rows
would have had together, in whatever order they came.
"""

import cython
from cython import Py_ssize_t, bint, p_int, pointer, void
from cython.cimports.libc.stdint import UINT64_MAX, int64_t, uint64_t
from cython.cimports.libc.string import memmove
from cython.cimports.runscore.kernels.definitions import BLOCKS
from cython.cimports.runscore.stores.spans import JOINED_CELLS, Drafts, Series, Span


def start_of(moment: int64_t, position: int64_t, shift: cython.int) -> Span:
    if shift < 64:
        return Span(moment, position & (UINT64_MAX << shift), 0)
    return Span(moment & (UINT64_MAX << (shift - 64)), 0, 0)


def _precedes(a: pointer[Span], b: pointer[Span]) -> bint:
    return a.moment < b.moment or (a.moment == b.moment and a.position < b.position)


def locate(series: pointer[Series], moment: int64_t, position: int64_t) -> cython.int:
    """The place of a coordinate's span; or, as ~place, where that would go."""
    if not series.length:
        return -1
    spans, wanted = series.spans, start_of(moment, position, series.shift)
    found = spans + series.last
    if found.moment == wanted.moment and found.position == wanted.position:
        return series.last
    guess: uint64_t = (  # which is right if no span before it is empty
        cython.cast(uint64_t, wanted.position - spans.position) >> series.shift
        if series.shift < 64
        else (cython.cast(uint64_t, wanted.moment) - spans.moment) >> (series.shift - 64)
    )
    found = spans + (guess if guess < cython.cast(uint64_t, series.length) else 0)
    if found.moment != wanted.moment or found.position != wanted.position:
        found, left = spans, series.length
        while left > 1:
            half = left >> 1
            found += 0 if _precedes(cython.address(wanted), found + half) else half
            left -= half
        if found.moment != wanted.moment or found.position != wanted.position:
            return ~(found - spans + _precedes(found, cython.address(wanted)))
    series.last = found - spans
    return series.last


def insert(
    series: pointer[Series], at: cython.int, moment: int64_t, position: int64_t, cell: cython.int
) -> void:
    spans = series.spans
    memmove(spans + at + 1, spans + at, cython.sizeof(Span) * (series.length - at))
    spans[at] = start_of(moment, position, series.shift)
    spans[at].cell, series.last, series.length = cell, at, series.length + 1


def next_shift(series: pointer[Series]) -> cython.int:
    """The least shift at which two of the spans are one."""
    moments: uint64_t = UINT64_MAX  # the least differences between neighbours
    positions: uint64_t = UINT64_MAX
    for i in range(1, series.length):
        before, own = series.spans + i - 1, series.spans + i
        apart: uint64_t = before.moment ^ own.moment
        moments = min(moments, apart)
        if not apart:
            positions = min(positions, cython.cast(uint64_t, before.position ^ own.position))
    shift: cython.int = 64 if moments else 0
    apart = moments if moments else positions
    while apart:
        shift, apart = shift + 1, apart >> 1
    return shift


def coarsen(series: pointer[Series], shift: cython.int, joined: p_int) -> cython.int:
    """Widen the spans. Returns how many joined others, and lists each's new cell and its own."""
    spans, kept, count = series.spans, cython.cast(cython.int, 0), series.length
    for i in range(count):
        own = start_of(spans[i].moment, spans[i].position, shift)
        if kept and not _precedes(spans + kept - 1, cython.address(own)):
            joined[2 * (i - kept)], joined[2 * (i - kept) + 1] = spans[kept - 1].cell, spans[i].cell
        else:
            own.cell = spans[i].cell
            spans[kept], kept = own, kept + 1
    series.shift, series.length, series.last = shift, kept, 0
    return count - kept


def limit_for(ways: cython.int) -> cython.int:
    """The most spans in a series. Several ways share the blocks of a reading."""
    return BLOCKS // ways if ways > 1 else BLOCKS


def draft(
    drafts: pointer[Drafts],
    start: Py_ssize_t,
    n: Py_ssize_t,
    owners: p_int,
    moments: pointer[int64_t],
    places: p_int,
) -> void:
    """Put `n` rows in their owners' series, and give each the number of its span as it is then."""
    joined, following = cython.declare(cython.int[JOINED_CELLS]), drafts.position
    for i in range(start, start + n):
        if owners[i] < 0:
            places[i] = 0
            continue
        series, moment = drafts.series + owners[i], moments[i - start]
        position = drafts.hashes[drafts.numbered[i]] if drafts.hashes else following
        at, following = locate(series, moment, position), following + 1
        places[i] = series.spans[at].cell if at >= 0 else drafts.count
        if at < 0:
            insert(series, ~at, moment, position, drafts.count)
            drafts.count += 1
            if series.length > drafts.limit:
                for j in range(coarsen(series, next_shift(series), joined)):
                    drafts.joined[joined[2 * j + 1]] = joined[2 * j]
    drafts.position = following
