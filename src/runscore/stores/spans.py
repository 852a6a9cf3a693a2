"""Which rows share a block.

A row's coordinate is a number of 128 bits: its time, if that is known, and then its position in
the whole stream or the hash of its block's name. A *span* is an aligned range of 2^shift
coordinates, and a slot keeps the least shift at which its rows fill few enough. Two spans are
either apart or one within the other. So any union of slots has exactly the spans that its rows
would have had together, in whatever order they came.

A span is a block, unless it holds a *burst* of unnamed rows. That is kept in *pieces*, each of
which reaches from its own start to the next one's.
"""

import cython
from cython import Py_ssize_t, bint, double, p_int, pointer, void
from cython.cimports.libc.stdint import INT64_MAX, UINT64_MAX, int64_t, uint64_t
from cython.cimports.libc.string import memmove
from cython.cimports.runscore.kernels.definitions import BLOCKS
from cython.cimports.runscore.stores.spans import MOST_PIECES, Drafts, Joins, Piece, Series
from cython.cimports.runscore.support.structs import AHEAD, prefetch


def start_of(moment: int64_t, position: int64_t, shift: cython.int) -> Piece:
    if shift < 64:
        return Piece(moment, position & (UINT64_MAX << shift), 0, 0)
    return Piece(moment & (UINT64_MAX << (shift - 64)), 0, 0, 0)


def starts_span(moment: int64_t, position: int64_t, shift: cython.int) -> bint:
    span = start_of(moment, position, shift)
    return span.moment == moment and span.position == position


def _precedes(a: pointer[Piece], b: pointer[Piece]) -> bint:
    return a.moment < b.moment or (a.moment == b.moment and a.position < b.position)


def _is_in(piece: pointer[Piece], span: Piece, shift: cython.int) -> bint:
    own = start_of(piece.moment, piece.position, shift)
    return own.moment == span.moment and own.position == span.position


def _is_burst(series: pointer[Series], rows: int64_t) -> bint:
    """Twice the most that even traffic puts in a span, and more than chance explains."""
    return rows > (series.rows >> 4) + 8 and not series.ways


def most_spans(ways: cython.int) -> cython.int:
    """Several ways share the blocks of a reading."""
    return BLOCKS // ways if ways > 1 else BLOCKS


def most_pieces(ways: cython.int) -> cython.int:
    return most_spans(ways) if ways else MOST_PIECES


def _search(series: pointer[Series], wanted: pointer[Piece]) -> cython.int:
    """The last piece that starts no later, or -1."""
    first, left = series.pieces, series.length
    if not left or not _precedes(wanted, first + left - 1):
        return left - 1
    if _precedes(wanted, first):
        return -1
    guess: uint64_t = (  # which is right if no span before it is empty or in pieces
        cython.cast(uint64_t, wanted.position - first.position) >> series.shift
        if series.shift < 64
        else (cython.cast(uint64_t, wanted.moment) - first.moment) >> (series.shift - 64)
    )
    found = first + (guess if guess < cython.cast(uint64_t, left - 1) else 0)
    if _precedes(wanted, found) or not _precedes(wanted, found + 1):
        found = first
        while left > 1:
            half = left >> 1
            found += 0 if _precedes(wanted, found + half) else half
            left -= half
    return found - first


def _fits_last(series: pointer[Series], new: pointer[Piece]) -> bint:
    """Whether rows join the piece that was last found, as most do."""
    last, span = series.pieces + series.last, start_of(new.moment, new.position, series.shift)
    return (
        0 < series.length == series.spans
        and last.moment == span.moment
        and last.position == span.position
        and not _is_burst(series, last.rows + new.rows)
    )


def locate(series: pointer[Series], new: pointer[Piece], stays_apart: bint) -> cython.int:
    """The place of the piece that some rows join; or, as ~place, where they open one."""
    if not stays_apart and _fits_last(series, new):
        return series.last
    at, span = _search(series, new), start_of(new.moment, new.position, series.shift)
    if at < 0 or not _is_in(series.pieces + at, span, series.shift):
        return ~(at + 1)
    before, rows = series.pieces + at, series.pieces[at].rows + new.rows
    is_cut: bint = _precedes(cython.address(span), before)
    is_full: bint = rows > series.rows >> 5 if is_cut else _is_burst(series, rows)
    return ~(at + 1) if (is_full or stays_apart) and _precedes(before, new) else at


def take(
    series: pointer[Series], at: cython.int, new: pointer[Piece], joins: pointer[Joins]
) -> void:
    """Count rows in where `locate` said."""
    series.rows += new.rows
    if at < 0:
        _insert(series, ~at, new, joins)
    else:
        series.pieces[at].rows += new.rows
        series.last = at


def _insert(
    series: pointer[Series], at: cython.int, new: pointer[Piece], joins: pointer[Joins]
) -> void:
    own, start = series.pieces + at, start_of(new.moment, new.position, series.shift)
    if at and _is_in(own - 1, start, series.shift):
        start.moment, start.position = new.moment, new.position
    else:
        series.spans += 1
    if at < series.length:
        memmove(own + 1, own, cython.sizeof(Piece) * (series.length - at))
    own[0] = Piece(start.moment, start.position, new.rows, new.cell)
    series.last, series.length = at, series.length + 1
    if series.spans > most_spans(series.ways):
        coarsen(series, _next_shift(series), joins)
    if series.length > MOST_PIECES:
        _join_lightest(series, joins)


def _next_shift(series: pointer[Series]) -> cython.int:
    """The least shift at which two of the spans are one."""
    moments: uint64_t = UINT64_MAX  # the least differences between neighbours
    positions: uint64_t = UINT64_MAX
    before = series.pieces
    for i in range(1, series.length):
        own = series.pieces + i
        if starts_span(own.moment, own.position, series.shift):
            apart: uint64_t = before.moment ^ own.moment
            moments = min(moments, apart)
            if not apart:
                positions = min(positions, cython.cast(uint64_t, before.position ^ own.position))
            before = own
    shift: cython.int = 64 if moments else 0
    apart = moments if moments else positions
    while apart:
        shift, apart = shift + 1, apart >> 1
    return shift


def _join(kept: pointer[Piece], gone: pointer[Piece], joins: pointer[Joins]) -> void:
    kept.rows += gone.rows
    joins.cells[2 * joins.count], joins.cells[2 * joins.count + 1] = kept.cell, gone.cell
    joins.count += 1


def _join_lightest(series: pointer[Series], joins: pointer[Joins]) -> void:
    """Of neighbours in one span. The piece that was just opened is left to grow."""
    pieces, at, least = series.pieces, cython.cast(cython.int, 0), cython.cast(int64_t, INT64_MAX)
    for i in range(1, series.length):
        rows = pieces[i - 1].rows + pieces[i].rows
        is_lighter: bint = rows < least and not i - 1 <= series.last <= i
        if is_lighter and not starts_span(pieces[i].moment, pieces[i].position, series.shift):
            at, least = i, rows
    _join(pieces + at - 1, pieces + at, joins)
    series.length, series.last = series.length - 1, 0
    memmove(pieces + at, pieces + at + 1, cython.sizeof(Piece) * (series.length - at))


def coarsen(series: pointer[Series], shift: cython.int, joins: pointer[Joins]) -> void:
    """Widen the spans, and make each one piece unless it holds a burst."""
    own, kept, end = series.pieces, series.pieces, series.pieces + series.length
    series.shift, series.spans, series.last = shift, 0, 0
    while own < end:
        span, following, rows = (
            start_of(own.moment, own.position, shift),
            own,
            cython.cast(int64_t, 0),
        )
        while following < end and _is_in(following, span, shift):
            rows, following = rows + following.rows, following + 1
        kept[0] = Piece(span.moment, span.position, own.rows, own.cell)
        own, series.spans = own + 1, series.spans + 1
        while own < following:
            if _is_burst(series, rows):
                kept += 1
                kept[0] = own[0]
            else:
                _join(kept, own, joins)
            own += 1
        kept += 1
    series.length = kept - series.pieces


def pack(series: pointer[Series], joins: pointer[Joins]) -> void:
    """Make blocks for a reading: the pieces whose middles lie in one 64th of the rows."""
    pieces, count = series.pieces, series.length
    passed: double = 0.0
    edge: double = 0.0
    series.length = series.spans = 0  # a block may now hold several spans, or part of one
    for i in range(count):
        middle = min((passed + pieces[i].rows / 2) / series.rows * BLOCKS, BLOCKS - 1)
        passed += pieces[i].rows
        if middle < edge:
            _join(pieces + series.length - 1, pieces + i, joins)
        else:
            pieces[series.length], edge = pieces[i], cython.cast(cython.int, middle) + 1
            series.length += 1


def draft(
    drafts: pointer[Drafts],
    start: Py_ssize_t,
    n: Py_ssize_t,
    owners: p_int,
    moments: pointer[int64_t],
    places: p_int,
) -> void:
    """Put `n` rows in their owners' series, and give each the number of its piece as it is then."""
    joins, following = cython.declare(Joins), drafts.position
    all_series, hashes, numbered, joins.count = drafts.series, drafts.hashes, drafts.numbered, 0
    for i in range(start, start + n):
        if drafts.is_large and i + AHEAD < start + n and owners[i + AHEAD // 2] >= 0:
            prefetch(all_series + owners[i + AHEAD])
            soon = all_series + owners[i + AHEAD // 2]
            prefetch(soon.pieces + soon.last)
            prefetch(soon.pieces + soon.last + 1)
        if owners[i] < 0:
            places[i] = 0
            continue
        position, following = hashes[numbered[i]] if hashes else following, following + 1
        series, row = all_series + owners[i], Piece(moments[i - start], position, 1, 0)
        if _fits_last(series, cython.address(row)):
            places[i] = series.pieces[series.last].cell
            take(series, series.last, cython.address(row), cython.NULL)
            continue
        new = Piece(row.moment, position, 1, drafts.count)
        at = locate(series, cython.address(new), False)
        places[i] = series.pieces[at].cell if at >= 0 else new.cell
        take(series, at, cython.address(new), cython.address(joins))
        for j in range(joins.count):
            drafts.joined[joins.cells[2 * j + 1]] = joins.cells[2 * j]
        drafts.count, joins.count = drafts.count + (at < 0), 0
    drafts.position = following
