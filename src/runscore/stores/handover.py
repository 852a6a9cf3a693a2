"""Cells that were summed up elsewhere, as the parcels that a store takes."""

from typing import Any

import cython
from cython import Py_ssize_t
from cython.cimports.runscore.kernels.cells import move
from cython.cimports.runscore.kernels.kernel import Kernel
from cython.cimports.runscore.kernels.parcels import Parcels, blank_parcel, new_parcels
from cython.cimports.runscore.stores.store import Table, new_table


def parcels_of(
    kernel: Kernel,
    fields: dict[str, Any],
    keys: list[Any] | None,
    places: list[tuple[int, int, int, int]],
    way: int,
    ways: int,
) -> Parcels:
    """`fields` are as in stored state. A place is a bucket's label, and then a block's span."""
    table: Table = new_table(kernel.scratch())
    table.load(fields, len(places))
    parcels, parcel = new_parcels(kernel), blank_parcel()
    parcels.labels, parcel.way, parcel.ways = keys, way, ways
    cells = parcels.allocate(table.layout.width * len(places), len(places))
    slot: Py_ssize_t
    for slot in range(len(places)):
        parcel.group, parcel.rows = slot, table.count(slot)
        parcel.time, parcel.moment, parcel.position, parcel.shift = places[slot]
        parcel.cell = cells + slot * table.layout.width
        move(table.layout, parcel.cell, table.cell(slot))
        parcels.append(cython.address(parcel))
        parcels.clock = max(parcels.clock, parcel.time)
        if not ways and parcel.shift < 64:  # later rows come after the last span of rows
            end = parcel.position + (cython.cast(Py_ssize_t, 1) << parcel.shift)
            parcels.position = max(parcels.position, end)
    return parcels
