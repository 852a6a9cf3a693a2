"""Cuts a batch into the parcels that blocks take.

A parcel may be finer than the block that it joins, but there are never many more of them.
"""

import cython
import numpy as np
from cython import Py_ssize_t, bint, p_int, pointer
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memset
from cython.cimports.runscore.kernels import chunks, parts, passes
from cython.cimports.runscore.kernels.batch import Batch
from cython.cimports.runscore.kernels.definitions import BLOCKS, Parcel
from cython.cimports.runscore.kernels.parcels import Parcels, blank_parcel, new_parcels
from cython.cimports.runscore.stores import spans
from cython.cimports.runscore.stores.groups import Groups
from cython.cimports.runscore.stores.spans import Drafts, Piece, Series
from cython.cimports.runscore.stores.store import Store
from cython.cimports.runscore.support.memory import address
from cython.cimports.runscore.support.structs import CHUNK


def cut(batch: Batch, root: Store, groups: Groups, position: int64_t) -> Parcels:
    """`position` is that of the first row that counts, in the whole stream."""
    rows, like = cython.address(batch.rows), blank_parcel()
    is_one_slot: bint = not parts.is_sorted_out(rows)
    parcels: Parcels = None
    if batch.blocks is None:
        if groups is None and is_one_slot and rows.earliest == rows.latest:
            like.time = batch.stamp(0)
            root.gauge(0, cython.address(like))
            parcels = _cut_runs(batch, position, like.shift)
        if parcels is None:
            like.position = position
            parcels = _cut_slots(batch, root, groups, like, cython.NULL, cython.NULL)
        parcels.position = batch.kept
        return parcels
    like.ways = len(batch.blocks)
    for way, (numbers, names) in enumerate(batch.blocks):
        like.way = way
        numbered, hashes = cython.cast(p_int, address(numbers)), cython.cast(p_int, address(names))
        if len(names) <= (max(BLOCKS, rows.count // 256) if is_one_slot else BLOCKS):
            own = _cut_names(batch, like, numbered, hashes)
        else:
            own = _cut_slots(batch, root, groups, like, numbered, hashes)
        if parcels is None:
            parcels = own
        else:  # keys are numbered as they first appear, and so alike for each way
            parcels.extend(own)
    return parcels


@cython.cfunc
def _cut_runs(batch: Batch, position: int64_t, shift: cython.int) -> Parcels:
    """Consecutive rows of one slot and moment, in one pass. None unless they all count."""
    rows = cython.address(batch.rows)
    while shift < 62 and ((position + rows.count - 1) >> shift) - (position >> shift) >= BLOCKS:
        shift += 1
    rows.before = position
    runs, rows.before = passes.summarise(batch, cython.cast(int64_t, 1) << min(shift, 30)), 0
    first = position
    for i in range(runs.count):
        run = runs.each + i
        run.position = max(first, spans.start_of(0, position, shift).position)
        run.moment, run.shift = rows.earliest, shift
        position += run.rows
    return runs if batch.kept == rows.count else None


@cython.cfunc
def _cut_names(batch: Batch, like: Parcel, numbered: p_int, hashes: p_int) -> Parcels:
    """A parcel for each of a few names in each slot, in one pass."""
    batch.rows.blocks = numbered
    parcels, batch.rows.blocks = passes.summarise(batch, 0), cython.NULL
    for i in range(parcels.count):
        parcel = parcels.each + i
        parcel.position, parcel.way, parcel.ways = hashes[parcel.block], like.way, like.ways
    return parcels


@cython.cfunc
def _cut_slots(
    batch: Batch, root: Store, groups: Groups, like: Parcel, numbered: p_int, hashes: p_int
) -> Parcels:
    """Draft the pieces of each slot's rows, and then sum up the rows of each piece."""
    rows = cython.address(batch.rows)
    passes.screen(batch)
    slots, joined = passes.survey(batch), np.empty(rows.count, np.intc)
    if not slots.count:
        return slots
    drafts = Drafts(
        series=_blank_series(slots, root, groups, like),
        joined=cython.cast(p_int, address(joined)),
        count=0,
        position=like.position,
        numbered=numbered,
        hashes=hashes,
        is_large=slots.count > 1024,
    )
    owners, places = cython.cast(p_int, batch.numbers.data), cython.cast(p_int, batch.derive(4))
    moments = cython.declare(int64_t[CHUNK])
    memset(moments, 0, 8 * min(CHUNK, rows.count))
    for chunk in range((rows.count + CHUNK - 1) // CHUNK):
        start, n = chunk * CHUNK, min(CHUNK, rows.count - chunk * CHUNK)
        if rows.times.data and not like.ways:
            chunks.fetch_times(rows, start, n, moments)
        spans.draft(cython.address(drafts), start, n, owners, moments, places)
    parcels = _list_pieces(cython.address(drafts), slots, like)
    for i in range(rows.count):
        places[i] = ~drafts.joined[places[i]]
    passes.fill(batch, parcels, places)
    return parcels


@cython.cfunc
def _blank_series(slots: Parcels, root: Store, groups: Groups, like: Parcel) -> pointer[Series]:
    """One for each slot, at the shift that the store has there. They last as long as `slots`."""
    most, total = spans.most_pieces(like.ways) + 1, cython.cast(Py_ssize_t, 0)
    for i in range(slots.count):
        total += min(slots.each[i].rows, most)
    words = (cython.sizeof(Series) * slots.count + cython.sizeof(Piece) * total) // 8
    series = cython.cast(pointer[Series], slots.allocate(words, 0))
    free = cython.cast(pointer[Piece], series + slots.count)
    for i in range(slots.count):
        own = slots.each + i
        slot = 0 if groups is None else groups.find(slots.labels[own.group])
        like.time, like.shift, like.rows = own.time, 0, 0
        if slot >= 0:
            root.gauge(slot, cython.address(like))
        series[i].pieces, free = free, free + min(own.rows, most)
        series[i].shift, series[i].rows, series[i].ways = like.shift, like.rows, like.ways
    return series


@cython.cfunc
def _list_pieces(drafts: pointer[Drafts], slots: Parcels, like: Parcel) -> Parcels:
    """An empty parcel for each piece. `joined` gets ~place for the number of each."""
    parcels, first = new_parcels(slots.kernel), like.position
    parcels.labels = slots.labels
    parcels.reserve(drafts.count)
    for slot in range(slots.count):
        series = drafts.series + slot
        like.group, like.time = slots.each[slot].group, slots.each[slot].time
        for i in range(series.length):
            piece = series.pieces + i
            drafts.joined[piece.cell] = ~parcels.count
            parcel = parcels.append(cython.address(like))
            # With the batch's own position, a parcel can open a piece in a span that is full.
            parcel.moment, parcel.position = piece.moment, max(first, piece.position)
            parcel.shift = series.shift
    for i in range(drafts.count):
        while drafts.joined[i] >= 0:
            drafts.joined[i] = drafts.joined[drafts.joined[i]]
    return parcels
