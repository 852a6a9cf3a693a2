"""Stores that keep a slot of an inner store for each bucket of time."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, p_double, pointer, void
from cython.cimports.libc.stdint import INT64_MIN, int64_t
from cython.cimports.runscore.inputs.structs import Selection
from cython.cimports.runscore.kernels import passes
from cython.cimports.runscore.kernels.batch import Batch, fetch_labels
from cython.cimports.runscore.kernels.definitions import Parcel
from cython.cimports.runscore.kernels.kernel import Scratch
from cython.cimports.runscore.kernels.parcels import Parcels
from cython.cimports.runscore.stores.buckets import Bucket, Owner
from cython.cimports.runscore.stores.groups import Groups
from cython.cimports.runscore.stores.store import Store
from cython.cimports.runscore.support import index
from cython.cimports.runscore.support.memory import new_buffer, release
from cython.cimports.runscore.support.structs import CHUNK

from runscore.stores.fields import Fields, require, require_rising
from runscore.stores.groups import MOST_SLOTS, LimitReached

LARGEST_LABEL = 2**55  # beyond any time in microseconds
BUCKET = np.dtype([("label", "i8"), ("slot", "intc"), ("previous", "intc")])


@cython.cclass
class Buckets(Store):  # type: ignore[misc]
    """A parcel's `time` is its bucket's label. Labels below `oldest` have expired."""

    def __cinit__(self, inner: Store, *_: object) -> None:
        self.start(inner.scratch)
        self.inner, self.oldest, self.reading_width = inner, INT64_MIN + 1, inner.reading_width
        self.buckets = new_buffer(cython.sizeof(Bucket))
        self.owners = new_buffer(cython.sizeof(Owner))

    def __dealloc__(self) -> None:
        release(cython.address(self.places.memory))

    def owner(self, slot: Py_ssize_t) -> pointer[Owner]:
        if slot >= self.owners.capacity:
            self.owners.at(slot)
        return cython.cast(pointer[Owner], self.owners.data) + slot

    def bucket(self, number: Py_ssize_t) -> pointer[Bucket]:
        return cython.cast(pointer[Bucket], self.buckets.data) + number

    def code(self, label: int64_t) -> int64_t:
        """Labels with one code take turns at one inner slot."""
        return label

    def find(self, slot: Py_ssize_t, label: int64_t) -> Py_ssize_t:
        """The inner slot that holds a bucket, or -1."""
        number = index.find(cython.address(self.places), slot, self.code(label))
        return number if number >= 0 and self.bucket(number).label == label else -1

    def intern(self, slot: Py_ssize_t, label: int64_t) -> Py_ssize_t:
        """The inner slot for a bucket. A new one has expired until it is given its label."""
        number = index.find(cython.address(self.places), slot, self.code(label))
        if number < 0:
            owner, _ = self.owner(slot), self.buckets.at(self.places.size)
            number = index.intern(cython.address(self.places), slot, self.code(label))
            if number < 0:
                raise MemoryError
            self.bucket(number)[0] = Bucket(label=INT64_MIN, slot=slot, previous=owner.last)
            owner.last = number + 1
        return number

    def note(self, slot: Py_ssize_t, label: int64_t) -> cython.int:
        """Remember that a slot has had rows in this bucket."""
        owner = self.owner(slot)
        if label > owner.newest or not owner.had_rows:
            owner.had_rows, owner.newest = True, label
        return 0

    def digest(self, batch: Batch, root: Store, groups: Groups) -> Parcels:
        return self.inner.digest(batch, root, groups)

    def begin(self) -> void:
        self.known = self.places.size
        self.inner.begin()

    def foresee(self, slot: Py_ssize_t, parcel: pointer[Parcel]) -> void:
        if parcel.bucket:
            self.inner.foresee(parcel.bucket, parcel)
        else:
            index.foresee(cython.address(self.places), slot, self.code(parcel.time))

    def prepare(self, slot: Py_ssize_t, parcel: pointer[Parcel]) -> cython.int:
        if parcel.time >= self.oldest:
            parcel.bucket = self.intern(slot, parcel.time)
            self.inner.prepare(parcel.bucket, parcel)
        return 0

    def abandon(self) -> void:
        for number in range(self.places.size - 1, self.known - 1, -1):
            owner = cython.cast(pointer[Owner], self.owners.data) + self.bucket(number).slot
            owner.last = self.bucket(number).previous
        if self.known < self.places.size:
            index.truncate(cython.address(self.places), self.known)

    def unload(self, slot: Py_ssize_t, like: Parcel, parcels: Parcels) -> cython.int:
        link = self.owner(slot).last
        while link:
            like.time = self.bucket(link - 1).label
            if max(self.oldest, parcels.first) <= like.time < parcels.stop:
                self.inner.unload(link - 1, like, parcels)
            link = self.bucket(link - 1).previous
        return 0

    def count(self, slot: Py_ssize_t) -> int64_t:
        total, link = cython.cast(int64_t, 0), self.owner(slot).last
        while link:
            if self.bucket(link - 1).label >= self.oldest:
                total += self.inner.count(link - 1)
            link = self.bucket(link - 1).previous
        return total

    def gauge(self, slot: Py_ssize_t, like: pointer[Parcel]) -> cython.int:
        number = self.find(slot, like.time)
        return self.inner.gauge(number, like) if number >= 0 else 0

    def catch_up(self, parcels: Parcels) -> void:
        self.inner.catch_up(parcels)

    def show_clock(self, parcels: Parcels) -> void:
        self.inner.show_clock(parcels)

    def held_bytes(self, slots: Py_ssize_t) -> double:
        own = self.places.memory.size + self.places.size * cython.sizeof(Bucket)
        return own + self.inner.held_bytes(self.places.size)

    def listing(self) -> bytes:
        """Each inner slot's `Bucket`."""
        size = self.places.size * cython.sizeof(Bucket)
        return bytes(self.buckets.data[:size]) if size else b""

    def dump(self, slots: list[int]) -> dict[str, Any]:
        listed = np.frombuffer(self.listing(), BUCKET)
        labels, owners = listed["label"], listed["slot"]
        order = np.lexsort((labels, owners))
        order = order[labels[order] >= self.oldest]
        return {
            "lengths": np.bincount(owners[order], minlength=len(slots)),
            "buckets": labels[order],
            "inner": self.inner.dump(order.tolist()),
        }

    def load_buckets(self, fields: Any, slots: int, first: int, last: int) -> Any:
        lengths = fields.integers("lengths", slots, high=2**31)
        labels = fields.integers("buckets", int(lengths.sum()), first, last)
        require_rising(labels, lengths, "buckets")
        owners = np.repeat(range(slots), lengths).tolist()
        for slot, label in zip(owners, labels.tolist(), strict=True):
            number = self.intern(slot, label)
            self.bucket(number).label = label
            self.note(slot, label)
        self.inner.load(fields["inner"], len(labels))
        return labels


@cython.cclass
class AllBuckets(Buckets):
    """Keeps every bucket, up to a limit."""

    def __init__(self, inner: Store, grid: Any, limit: int | None) -> None:
        self.grid, self.limit = grid, limit or MOST_SLOTS

    def fresh(self, scratch: Scratch) -> Store:
        return AllBuckets(self.inner.fresh(scratch), self.grid, self.limit)

    def prepare(self, slot: Py_ssize_t, parcel: pointer[Parcel]) -> cython.int:
        Buckets.prepare(self, slot, parcel)
        if self.places.size > self.limit:
            raise LimitReached(
                f"there would be more buckets than max_buckets={self.limit} allows: "
                "make them longer"
            )
        return 0

    def add(self, slot: Py_ssize_t, parcel: pointer[Parcel]) -> cython.int:
        self.bucket(parcel.bucket).label = parcel.time
        self.note(slot, parcel.time)
        return self.inner.add(parcel.bucket, parcel)

    def bucket_count(self) -> Py_ssize_t:
        return self.places.size

    def read_all(self, slots: Py_ssize_t, is_brief: bool = False) -> tuple[bytearray, bytes | None]:
        buckets = self.listing()
        return self.inner.read_all(len(buckets) // cython.sizeof(Bucket), is_brief)[0], buckets

    def load(self, state: Any, slots: Py_ssize_t) -> None:
        fields = Fields(state, "lengths", "buckets", "inner")
        labels = self.load_buckets(fields, slots, -LARGEST_LABEL, LARGEST_LABEL)
        require(len(labels) <= self.limit, "there are more buckets than max_buckets allows")
        require(
            all(self.grid.span(start)[0] == start for start in np.unique(labels).tolist()),
            "a bucket starts at a time at which the timeline has no edge",
        )


@cython.cclass
class NewestBuckets(Buckets):
    """Keeps the newest `size` buckets, in a ring. All slots share one clock.

    Slot 0 of `folds` serves a reading. Slot i + 1 has slot i's buckets before the newest, merged.
    """

    def __init__(self, inner: Store, size: int) -> None:
        self.size, self.clock, self.folds = size, INT64_MIN, inner.fresh(inner.scratch)
        self.late = 0

    def fresh(self, scratch: Scratch) -> Store:
        return NewestBuckets(self.inner.fresh(scratch), self.size)

    def code(self, label: int64_t) -> int64_t:
        rest = label % self.size
        return rest + self.size * (rest < 0)

    def advance(self, label: int64_t) -> void:
        if label > self.clock:
            self.clock, self.oldest = label, label - self.size + 1

    def digest(self, batch: Batch, root: Store, groups: Groups) -> Parcels:
        """A row is late if the rows before it have already taken the window past it."""
        rows, clock = cython.address(batch.rows), self.clock
        late: int64_t = 0
        labels, start = cython.declare(int64_t[CHUNK]), cython.cast(Py_ssize_t, 0)
        may_expire: bint = rows.earliest <= rows.latest and batch.grid.bucket(
            rows.earliest
        ) + self.size <= max(clock, batch.grid.bucket(rows.latest))
        if may_expire:
            passes.screen(batch)
            rows.grid = cython.cast(cython.p_void, batch.grid)
            while start < rows.count:
                n = min(CHUNK, rows.count - start)
                fetch_labels(rows, Selection(start, n, cython.NULL), labels)
                for i in range(n):
                    if not batch.dropped.data[start + i]:
                        clock = max(clock, labels[i])
                        late += labels[i] + self.size <= clock
                start += CHUNK
            rows.oldest = clock - self.size + 1 if batch.kept else rows.oldest
        parcels = self.inner.digest(batch, root, groups)
        for i in range(parcels.count):
            clock = max(clock, parcels.each[i].time)
        parcels.clock, parcels.late = clock, late
        return parcels

    def catch_up(self, parcels: Parcels) -> void:
        self.advance(parcels.clock)
        self.late += parcels.late
        self.inner.catch_up(parcels)

    def add(self, slot: Py_ssize_t, parcel: pointer[Parcel]) -> cython.int:
        self.advance(parcel.time)
        if parcel.time < self.oldest:
            self.late += not parcel.cell  # a batch has counted its own
            return 0
        bucket = self.bucket(parcel.bucket)
        if bucket.label != parcel.time:
            bucket.label = parcel.time
            self.note(slot, parcel.time)
            self.inner.clear(parcel.bucket)
        if parcel.time < self.clock:
            self.owner(slot).is_folded = False
        return self.inner.add(parcel.bucket, parcel)

    def show_clock(self, parcels: Parcels) -> void:
        parcels.clock, parcels.late = self.clock, self.late
        self.inner.show_clock(parcels)

    def fold(self, fold: Py_ssize_t, slot: Py_ssize_t, label: int64_t) -> cython.int:
        number = self.find(slot, label)
        return self.folds.merge(fold, self.inner, number) if number >= 0 else 0

    def read(self, slot: Py_ssize_t, out: p_double) -> cython.int:
        self.folds.clear(0)
        owner = self.owner(slot)
        if owner.last:
            if not owner.is_folded or owner.folded_at != self.clock:
                self.folds.clear(slot + 1)
                for label in range(self.oldest, self.clock):
                    self.fold(slot + 1, slot, label)
                owner.is_folded, owner.folded_at = True, self.clock
            self.folds.merge(0, self.folds, slot + 1)
            self.fold(0, slot, self.clock)
        return self.folds.read(0, out)

    def dump(self, slots: list[int]) -> dict[str, Any]:
        clock = None if self.clock == INT64_MIN else self.clock
        dumped = {"clock": clock, "late": self.late, **Buckets.dump(self, slots)}
        emptied = [
            [slot, self.owner(slot).newest]
            for slot in slots
            if self.owner(slot).had_rows and self.owner(slot).newest < self.oldest
        ]
        return dumped | ({"emptied": emptied} if emptied else {})

    def load(self, state: Any, slots: Py_ssize_t) -> None:
        optional = ["emptied"] if isinstance(state, dict) and "emptied" in state else []
        fields = Fields(state, "clock", "late", "lengths", "buckets", "inner", *optional)
        self.late = fields.integer("late")
        if fields["clock"] is not None:
            self.advance(fields.integer("clock", -LARGEST_LABEL, LARGEST_LABEL))
        labels = self.load_buckets(fields, slots, min(self.oldest, self.clock), self.clock)
        require(fields["clock"] is not None or not len(labels), "there are buckets, but no clock")
        for pair in fields["emptied"] if optional else ():
            emptied = Fields(dict(zip(["group", "bucket"], pair, strict=True)), "group", "bucket")
            slot = emptied.integer("group", 0, slots - 1)
            self.note(slot, emptied.integer("bucket", -LARGEST_LABEL, self.oldest - 1))
