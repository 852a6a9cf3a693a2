"""All that one accumulator holds, and the one place where rows are committed to it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, p_double, pointer, void
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.stdint import INT64_MIN, int64_t
from cython.cimports.libc.stdlib import getenv
from cython.cimports.runscore.inputs.clock import floor_divide
from cython.cimports.runscore.kernels.batch import Batch
from cython.cimports.runscore.kernels.definitions import MOST_CACHED, Parcel
from cython.cimports.runscore.kernels.kernel import Kernel, new_scratch
from cython.cimports.runscore.kernels.parcels import Parcels, blank_parcel, new_parcels
from cython.cimports.runscore.stores.buckets import AllBuckets, Buckets, NewestBuckets
from cython.cimports.runscore.stores.groups import Groups
from cython.cimports.runscore.stores.store import Store, Table
from cython.cimports.runscore.support.memory import address
from cython.cimports.runscore.support.structs import AHEAD, CHUNK

from runscore.kernels.passes import TooLarge
from runscore.stores.buckets import BUCKET
from runscore.stores.groups import LimitReached

KEY_BYTES = cython.declare(Py_ssize_t, 150)  # a usual key, with its entries in a list and a dict


@cython.ccall
def memory_limit() -> double:
    """Read anew each time, so that a program can raise it when it is met."""
    setting = getenv(b"RUNSCORE_MAX_GB")
    text = setting.decode(errors="replace") if setting and setting[0] else "4"
    if not (text.replace(".", "", 1).isdecimal() and float(text) > 0):
        raise ValueError(f"RUNSCORE_MAX_GB must be a number above 0, not {text!r:.80}")
    return 1e9 * float(text)


@cython.cfunc
def _too_large() -> Any:
    return LimitReached(
        f"more groups or buckets would take the state past the limit of {memory_limit() / 1e9:g} "
        "GB: make them coarser, or set the environment variable RUNSCORE_MAX_GB higher"
    )


@cython.cclass
class State:
    """A store, its groups or None, and the count of skipped rows.

    `saves` names the saved states whose rows it holds, or is None. `orders` has the order of
    categories, or None, for each part of the keys. If it `is_limited`, its bytes limit its growth.
    Under a window of time, a group is forgotten once it has been empty for `patience` periods.
    """

    if TYPE_CHECKING:  # declared in the .pxd
        groups: Any
        skipped: int
        unpredicted: int
        saves: set[str] | None
        orders: tuple[Any, ...]
        is_limited: bool
        has_instants: bool
        unchecked_size: int
        full_size: int
        full_limit: float
        horizon: int
        columns: list[str] | None
        patience: int
        next_sweep: int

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
            limit, held = memory_limit(), cython.cast(double, INFINITY)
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
        size, is_added = store.bucket_count() if self.is_limited else 0, cython.cast(bint, False)
        store.begin()
        try:
            slot: Py_ssize_t = 0 if groups is None else groups.slot(key)
            store.prepare(slot, row)
            if self.is_limited and (slot == known > 0 or store.bucket_count() > size):
                self.require_room(store)
            store.add(slot, row)
            is_added = True
        finally:  # `except` would cost each row that succeeds
            if not is_added:
                store.abandon()
                if groups is not None:
                    groups.truncate(known)
        return self.groups.find(key) if self.patience and self.forget_idle() else slot

    def digest(self, batch: Batch) -> Parcels:
        is_large: bint = self.is_limited and batch.rows.count > CHUNK
        batch.rows.most_bytes = memory_limit() if is_large else INFINITY
        try:
            return self.store.digest(batch, self.store, self.groups)
        except TooLarge:
            raise _too_large() from None

    def commit(self, parcels: Parcels) -> void:
        """Take all the parcels, or none."""
        store, groups = self.store_for(parcels.kernel), self.groups
        labels = 0 if groups is None or parcels.labels is None else len(parcels.labels)
        known = 0 if groups is None else len(groups.keys)
        size = known + store.bucket_count()
        slot = cython.cast(pointer[int64_t], parcels.allocate(labels, 0) if labels else cython.NULL)
        foreseen = parcels.count - AHEAD if parcels.count > MOST_CACHED else 0
        store.begin()
        try:
            for i in range(labels):
                slot[i] = groups.slot(parcels.labels[i])
            for i in range(parcels.count):
                parcel = parcels.each + i
                if labels and i < foreseen:
                    store.foresee(slot[parcel[AHEAD].group], parcel + AHEAD)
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
            parcel = parcels.each + i
            if i < foreseen:
                store.foresee(parcel[AHEAD].slot, parcel + AHEAD)
            store.add(parcel.slot, parcel)
        self.store = store
        if not parcels.is_state:  # a merge has yet to say since when its groups are empty
            self.forget_idle()

    def forget_idle(self) -> bint:
        """Once a period, forget the groups that have long been empty. True if there were any."""
        if not self.patience or cython.cast(NewestBuckets, self.store).clock < self.next_sweep:
            return False
        window = cython.cast(NewestBuckets, self.store)
        start = window.size * floor_divide(window.clock, window.size)
        self.next_sweep, kept = start + window.size, []
        for slot in range(len(self.groups.keys)):
            if not window.owner(slot).had_rows:  # all its rows came late
                window.note(slot, window.oldest - 1)
            if window.owner(slot).newest + (self.patience + 1) * window.size > start:
                kept.append(slot)
        return len(kept) < len(self.groups.keys) and self.keep(kept)

    def forget_before(self, label: int64_t) -> None:
        """Forget a timeline's older buckets, and the groups that have no others."""
        timeline: AllBuckets = self.store
        if all([timeline.bucket(i).label >= label for i in range(timeline.places.size)]):  # noqa: C419
            return
        before, timeline.oldest = timeline.oldest, label
        try:
            slots = range(1 if self.groups is None else len(self.groups.keys))
            self.keep([slot for slot in slots if timeline.count(slot)])
        finally:
            timeline.oldest = before

    def keep(self, slots: list) -> cython.int:  # type: ignore[type-arg]
        """Move these slots to a new store. A reader of the old one sees it as it was."""
        old, parcel, groups = self.store, blank_parcel(), self.groups
        new = new_state(old.fresh(old.scratch), groups and Groups(groups.limit), False)
        parcels = new_parcels(old.scratch.kernel)
        parcels.is_state = True
        parcels.labels = None if groups is None else [groups.keys[slot] for slot in slots]
        for parcel.group in range(len(slots)):
            old.unload(slots[parcel.group], parcel, parcels)
        old.show_clock(parcels)
        parcels.copy_cells()
        new.commit(parcels)
        _pass_on_ages(old, slots, new, parcels.labels)
        self.store, self.groups, self.unchecked_size, self.full_limit = new.store, new.groups, 0, 0
        return 1

    def unload(self, only: Py_ssize_t = -1, within: Any = None) -> Parcels:
        """The state, or `only` one group's, as parcels that hold until it next changes."""
        store, parcel = self.store, blank_parcel()
        parcels, groups = new_parcels(store.scratch.kernel), self.groups
        parcels.is_state, parcels.labels = True, None if groups is None else groups.keys
        slots: Py_ssize_t = 1 if groups is None or only >= 0 else len(groups.keys)
        if within is None:
            parcels.reserve(max(slots, store.bucket_count() if only < 0 else 0))
        else:
            (parcels.first, parcels.stop), parcels.labels = within, None if groups is None else []
        for slot in range(slots):
            first = parcels.count
            store.unload(max(only, slot), parcel, parcels)
            group = slot
            if within is not None and groups is not None and parcels.count > first:
                group = len(parcels.labels)
                parcels.labels.append(groups.keys[slot])
            for i in range(first, parcels.count):  # changing `parcel` itself would stall its copy
                parcels.each[i].group = group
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
        within: tuple[int, int] | None = None,
        retime: Callable[[Any], Any] | None = None,
        keeps: Callable[[Any], Any] | None = None,
    ) -> None:
        """Add another state, under its own keys or these; or `only` one slot of it;
        or its buckets `within` a range of labels, and the groups that have any.

        `retime` maps its buckets' labels to this one's, and `keeps` tells which labels to take.
        No other thread may then hold the other.
        """
        saves = other.saves if only < 0 else None
        if saves and self.saves and not self.saves.isdisjoint(saves):
            raise ValueError("both hold the rows of one saved state, which would count twice")
        if self.is_one_cell() and other.is_one_cell() and self.store.layout == other.store.layout:
            self.store.merge(0, other.store, 0)
        else:
            parcels = other.unload(only, within)
            parcels.labels = parcels.labels if keys is None else keys
            if keeps is not None:
                parcels.keep(keeps(parcels.times()))
            if retime is not None:
                parcels.retime(retime(parcels.times()))
            self.commit(parcels)
        if self.patience and only < 0 and parcels.labels is not None:
            _pass_on_ages(other.store, range(len(parcels.labels)), self, parcels.labels)
            self.next_sweep = INT64_MIN + 1
            self.forget_idle()
        self.orders = self.orders if orders is None else orders
        self.skipped += other.skipped if only < 0 else 0
        self.columns = self.columns or other.columns
        self.has_instants |= other.has_instants
        self.unpredicted += other.unpredicted if only < 0 else 0
        if saves:
            self.saves = self.saves or set()
            self.saves.update(saves)

    def is_one_cell(self) -> bint:
        """Whether it is a flat run of numbers, which merge without any need for room."""
        return (
            self.groups is None
            and type(self.store) is Table
            and not self.store.layout.sketches.count
        )

    def count(self) -> int:
        total: int64_t = 0
        for slot in range(1 if self.groups is None else len(self.groups.keys)):
            total += self.store.count(slot)
        return int(total)

    def read_all(self, is_brief: bool = False) -> tuple[Store, list[Any] | None, Any]:
        """The store, its keys, and its `read_all`, all of one moment."""
        store, groups = self.store, self.groups
        readings = store.read_all(1 if groups is None else len(groups.keys), is_brief)
        return store, None if groups is None else groups.keys[:], readings

    def read_latest(self, until: int64_t) -> tuple[Store, list[Any] | None, Any]:
        """As `read_all`, but a timeline gives only each group's newest bucket up to a label.

        Other threads run meanwhile, so each group is read at a moment of its own.
        """
        store, keys = self.store, None if self.groups is None else self.groups.keys[:]
        slots: Py_ssize_t = 1 if keys is None else len(keys)
        timeline: AllBuckets = store if isinstance(store, AllBuckets) else None
        readings, buckets = np.zeros((slots, store.reading_width)), []
        out = cython.cast(p_double, address(readings))
        for slot in range(slots):
            if timeline is None:
                store.read(slot, out + slot * store.reading_width)
            elif (label := _newest_label(timeline, slot, until)) != INT64_MIN:
                timeline.inner.read(timeline.find(slot, label), out)
                out += store.reading_width
                buckets.append((label, slot, 0))
            with cython.nogil:
                pass
        if timeline is None:
            return store, keys, (readings, None)
        return store, keys, (readings[: len(buckets)], np.array(buckets, BUCKET))

    def load(self, kernel: Kernel, keys: list[Any] | None, stored: Any) -> None:
        """Fill a new state from what its store's `dump` gave."""
        store = self.store_for(kernel)
        for key in keys or ():
            self.groups.slot(key)
        store.load(stored, 1 if keys is None else len(keys))
        self.store = store


@cython.cfunc
def _newest_label(timeline: AllBuckets, slot: Py_ssize_t, until: int64_t) -> int64_t:
    """Of a slot's buckets up to this label; INT64_MIN if there is none."""
    owner = timeline.owner(slot)
    if owner.had_rows and owner.newest <= until:
        return owner.newest
    newest: int64_t = INT64_MIN
    link = owner.last
    while link:
        bucket = timeline.bucket(link - 1)
        newest, link = bucket.label if newest < bucket.label <= until else newest, bucket.previous
    return newest


@cython.cfunc
def _pass_on_ages(source: Store, slots: Any, heir: State, keys: Any) -> void:
    """Tell the heir when each group last had rows, which an empty one's parcels do not say."""
    if keys is not None and isinstance(source, NewestBuckets):
        for slot, key in zip(slots, keys, strict=True):
            owner = cython.cast(Buckets, source).owner(slot)
            if owner.had_rows:
                cython.cast(Buckets, heir.store).note(heir.groups.find(key), owner.newest)


def new_state(store: Store, groups: Groups, is_limited: bint, patience: int64_t = 0) -> State:
    state: State = State.__new__(State)
    state.store, state.groups, state.is_limited = store, groups, is_limited
    state.orders, state.horizon = (), INT64_MIN
    state.patience, state.next_sweep = patience * isinstance(store, NewestBuckets), INT64_MIN + 1
    return state
