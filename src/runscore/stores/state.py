"""All that one accumulator holds, and the one place where rows are committed to it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import cython
from cython import Py_ssize_t, bint, double, pointer, void
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.stdint import INT64_MIN, int64_t
from cython.cimports.libc.stdlib import getenv
from cython.cimports.runscore.kernels.batch import Batch
from cython.cimports.runscore.kernels.definitions import Parcel
from cython.cimports.runscore.kernels.kernel import Kernel, new_scratch
from cython.cimports.runscore.kernels.parcels import Parcels, blank_parcel, new_parcels
from cython.cimports.runscore.stores.groups import Groups
from cython.cimports.runscore.stores.store import Store
from cython.cimports.runscore.support.memory import new_buffer
from cython.cimports.runscore.support.structs import CHUNK

from runscore.kernels.passes import TooLarge

KEY_BYTES = cython.declare(Py_ssize_t, 150)  # a usual key, with its entries in a list and a dict


@cython.cfunc
def _most_bytes() -> double:
    """Read anew each time, so that a program can raise it when it is met."""
    setting = getenv(b"RUNSCORE_MAX_GB")
    text = setting.decode(errors="replace") if setting and setting[0] else "4"
    if not (text.replace(".", "", 1).isdecimal() and float(text) > 0):
        raise ValueError(f"RUNSCORE_MAX_GB must be a number above 0, not {text!r:.80}")
    return 1e9 * float(text)


@cython.cfunc
def _too_large() -> Any:
    return ValueError(
        f"more groups or buckets would take the state past the limit of {_most_bytes() / 1e9:g} "
        "GB: make them coarser, or set the environment variable RUNSCORE_MAX_GB higher"
    )


@cython.cclass
class State:
    """A store, its groups or None, and the count of skipped rows.

    `saves` names the saved states whose rows it holds, or is None. `orders` has the order of
    categories, or None, for each part of the keys. If it `is_limited`, its bytes limit its growth.
    """

    if TYPE_CHECKING:  # declared in the .pxd
        groups: Any
        skipped: int
        unpredicted: int
        saves: set[str] | None
        orders: tuple[Any, ...]
        is_limited: bool
        unchecked_size: int
        full_size: int
        full_limit: float
        horizon: int

    def store_for(self, kernel: Kernel) -> Store:
        """The store, or a new one for the first rows to tell how many outputs there are."""
        known, given = self.store.layout.outputs, kernel.layout.outputs
        if given in (known, 0):
            return self.store
        if known:
            raise ValueError(f"expected {known} outputs, as before, but got {given}")
        store, clock = self.store.fresh(new_scratch(kernel)), new_parcels(kernel)
        self.store.show_clock(clock)
        store.catch_up(clock)
        return store

    def require_room(self, store: Store) -> cython.int:
        """Refuse new groups or buckets past the limit. The bytes are counted as those multiply."""
        slots: Py_ssize_t = 1 if self.groups is None else len(self.groups.keys)
        size = slots + store.bucket_count()
        if size > self.unchecked_size:
            limit, held = _most_bytes(), cython.cast(double, INFINITY)
            if not (limit == self.full_limit and size >= self.full_size):
                held = store.held_bytes(slots) + KEY_BYTES * slots
                self.full_limit, self.full_size = limit if held > limit else 0.0, size
            if held > limit:
                raise _too_large()
            spare = min(0.125, (limit - held) / held / 2)
            self.unchecked_size = size + cython.cast(Py_ssize_t, size * spare)
        return 0

    def add_row(self, key: object, row: pointer[Parcel]) -> Py_ssize_t:
        """Commit one row that counts, and return its slot."""
        store, groups = self.store, self.groups
        known = 0 if groups is None else len(groups.keys)
        size = store.bucket_count()
        store.begin()
        try:
            slot: Py_ssize_t = 0 if groups is None else groups.slot(key)
            store.prepare(slot, row)
            if self.is_limited and (slot == known > 0 or store.bucket_count() > size):
                self.require_room(store)
            store.add(slot, row)
        except BaseException:
            store.abandon()
            if groups is not None:
                groups.truncate(known)
            raise
        return slot

    def digest(self, batch: Batch) -> Parcels:
        is_large: bint = self.is_limited and batch.rows.count > CHUNK
        batch.rows.most_bytes = _most_bytes() if is_large else INFINITY
        try:
            return self.store.digest(batch, self.store, self.groups)
        except TooLarge:
            raise _too_large() from None

    def commit(self, parcels: Parcels) -> void:
        """Take all the parcels, or none."""
        store, groups = self.store_for(parcels.kernel), self.groups
        labels = parcels.labels if groups is not None and parcels.labels is not None else []
        known = 0 if groups is None else len(groups.keys)
        size, slots = known + store.bucket_count(), new_buffer(8)
        slot = slots.integer(len(labels)) - len(labels)
        store.begin()
        try:
            for i in range(len(labels)):
                slot[i] = groups.slot(labels[i])
            for i in range(parcels.count):
                parcel = parcels.each + i
                parcel.slot = 0 if groups is None else slot[parcel.group]
                store.prepare(parcel.slot, parcel)
            grown = (0 if groups is None else len(groups.keys)) + store.bucket_count()
            if self.is_limited and grown > size and (size or not parcels.is_state):
                self.require_room(store)  # a copy of what is held already must never be refused
        except BaseException:
            store.abandon()
            if groups is not None:
                groups.truncate(known)
            raise
        store.catch_up(parcels)
        for i in range(parcels.count):
            store.add(parcels.each[i].slot, parcels.each + i)
        self.store = store

    def unload(self, only: Py_ssize_t = -1) -> Parcels:
        """The state, or `only` one group's, as parcels that hold until it next changes."""
        store, parcel = self.store, blank_parcel()
        parcels, groups = new_parcels(store.scratch.kernel), self.groups
        parcels.is_state, parcels.labels = True, None if groups is None else groups.keys
        for parcel.group in range(1 if groups is None or only >= 0 else len(groups.keys)):
            store.unload(max(only, parcel.group), parcel, parcels)
        store.show_clock(parcels)
        parcels.late *= only < 0  # it is counted for all groups together
        parcels.copy_cells()
        return parcels

    def merge(
        self,
        other: State,
        keys: list[Any] | None = None,
        *,
        orders: tuple[Any, ...] | None = None,
        only: Py_ssize_t = -1,
        retime: Callable[[Any], Any] | None = None,
    ) -> None:
        """Add another state, under its own keys or these; or `only` one slot of it.

        `retime` maps its buckets' labels to this one's. No other thread may then hold the other.
        """
        saves = other.saves if only < 0 else None
        if saves and self.saves and not self.saves.isdisjoint(saves):
            raise ValueError("both hold the rows of one saved state, which would count twice")
        parcels = other.unload(only)
        parcels.labels = parcels.labels if keys is None else keys
        if retime is not None:
            parcels.retime(retime(parcels.times()))
        self.commit(parcels)
        self.orders = self.orders if orders is None else orders
        self.skipped += other.skipped if only < 0 else 0
        self.unpredicted += other.unpredicted if only < 0 else 0
        if saves:
            self.saves = self.saves or set()
            self.saves.update(saves)

    def count(self) -> int:
        total: int64_t = 0
        for slot in range(1 if self.groups is None else len(self.groups.keys)):
            total += self.store.count(slot)
        return int(total)

    def read_all(self, only_totals: bool = False) -> tuple[Store, list[Any] | None, Any]:
        """The store, its keys, and its `read_all`, all of one moment."""
        store, groups = self.store, self.groups
        readings = store.read_all(1 if groups is None else len(groups.keys), only_totals)
        return store, None if groups is None else groups.keys[:], readings

    def load(self, kernel: Kernel, keys: list[Any] | None, stored: Any) -> None:
        """Fill a new state from what its store's `dump` gave."""
        store = self.store_for(kernel)
        for key in keys or ():
            self.groups.slot(key)
        store.load(stored, 1 if keys is None else len(keys))
        self.store = store


def new_state(store: Store, groups: Groups, is_limited: bint) -> State:
    state: State = State.__new__(State)
    state.store, state.groups, state.is_limited = store, groups, is_limited
    state.orders, state.horizon = (), INT64_MIN
    return state
