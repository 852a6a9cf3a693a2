"""Stores that keep a slot of an inner store for each bucket of time."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, p_double, p_int, pointer, void
from cython.cimports.libc.stdint import INT64_MIN, int64_t
from cython.cimports.runscore.inputs.clock import floor_divide
from cython.cimports.runscore.statistics.batch import Batch
from cython.cimports.runscore.statistics.definitions import Row
from cython.cimports.runscore.statistics.layout import Layout
from cython.cimports.runscore.statistics.store import Store
from cython.cimports.runscore.support import index
from cython.cimports.runscore.support.memory import Buffer
from cython.cimports.runscore.support.structs import Index

from runscore.statistics.fields import Fields, require, require_rising
from runscore.statistics.store import STATE_BYTES

LARGEST_LABEL = 2**55  # beyond any time in microseconds

# Each slot's buckets form a list, by their inner slots plus one, so that 0 ends it.
Bucket = cython.struct(label=int64_t, slot=cython.int, previous=cython.int)
Owner = cython.struct(last=cython.int, is_folded=bint, folded_at=int64_t)


@cython.no_gc
@cython.cclass
class Buckets(Store):  # type: ignore[misc]
    """A row's `time` is its bucket's label. Labels below `oldest` have expired."""

    inner: Store
    places: Index
    buckets: Buffer
    owners: Buffer
    oldest: int64_t

    def __cinit__(self, inner: Store, *_: object) -> None:
        self.start(inner.layout)
        self.inner, self.oldest = inner, INT64_MIN
        self.reading_width, self.slot_bytes = inner.reading_width, inner.slot_bytes + 64
        self.buckets, self.owners = Buffer(cython.sizeof(Bucket)), Buffer(cython.sizeof(Owner))

    def __dealloc__(self) -> None:
        index.release(cython.address(self.places))

    @cython.final
    @cython.cfunc
    def owner(self, slot: Py_ssize_t) -> pointer[Owner]:
        return cython.cast(pointer[Owner], self.owners.at(slot))

    @cython.final
    @cython.cfunc
    @cython.exceptval(check=False)
    def bucket(self, number: Py_ssize_t) -> pointer[Bucket]:
        return cython.cast(pointer[Bucket], self.buckets.data) + number

    @cython.final
    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def intern(self, slot: Py_ssize_t, code: int64_t, label: int64_t) -> Py_ssize_t:
        """The inner slot known by `code`, made for `label` if there is none."""
        number = index.find(cython.address(self.places), slot, code)
        if number < 0:
            owner, _ = self.owner(slot), self.buckets.at(self.places.size)
            number = index.intern(cython.address(self.places), slot, code)
            if number < 0:
                raise MemoryError
            self.bucket(number)[0] = Bucket(label=label, slot=slot, previous=owner.last)
            owner.last = number + 1
        return number

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def place(self, slot: Py_ssize_t, label: int64_t) -> Py_ssize_t:
        """The inner slot for a label that has not expired."""
        return self.intern(slot, label, label)

    @cython.final
    @cython.cfunc
    def place_all(self, batch: Batch) -> void:
        """Send each row on to its bucket, and expired ones to a slot beyond all the buckets."""
        slots, labels = batch.slots, batch.times
        slot, number, label = cython.cast(cython.int, -1), cython.cast(cython.int, 0), labels[0]
        expired: bint = False
        for i in range(batch.rows):
            if slots[i] != slot or labels[i] != label:
                slot, label = slots[i], labels[i]
                number = self.place(slot, label) if label >= self.oldest else -1
                expired |= number < 0
            slots[i] = number
        batch.slot_count = self.places.size + expired
        for i in range(batch.rows if expired else 0):
            slots[i] = slots[i] if slots[i] >= 0 else batch.slot_count - 1

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def expect_blocks(self, named: bint) -> cython.int:
        return self.inner.expect_blocks(named)

    @cython.cfunc
    def merge(self, slot: Py_ssize_t, other: Store, source: Py_ssize_t) -> void:
        theirs: Buckets = cython.cast(Buckets, other)
        link = theirs.owner(source).last
        while link:
            bucket = theirs.bucket(link - 1)
            if bucket.label >= self.oldest:
                self.inner.merge(self.place(slot, bucket.label), theirs.inner, link - 1)
            link = bucket.previous

    @cython.cfunc
    def count(self, slot: Py_ssize_t) -> int64_t:
        total: int64_t = 0
        link = self.owner(slot).last
        while link:
            if self.bucket(link - 1).label >= self.oldest:
                total += self.inner.count(link - 1)
            link = self.bucket(link - 1).previous
        return total

    def listing(self) -> bytes:
        """Each inner slot's `Bucket`."""
        size = self.places.size * cython.sizeof(Bucket)
        return bytes(self.buckets.data[:size]) if size else b""

    def dump(self, slots: Any) -> dict[str, Any]:
        listed = np.frombuffer(self.listing(), "i8,intc,intc")
        labels, owners = listed["f0"], listed["f1"]
        order = np.lexsort((labels, owners))
        order = order[labels[order] >= self.oldest]
        return {
            "lengths": np.bincount(owners[order], minlength=len(slots)),
            "buckets": labels[order],
            "inner": self.inner.dump(order),
        }

    def load_buckets(self, fields: Any, slots: int, first: int, last: int) -> Any:
        lengths = fields.integers("lengths", slots, high=2**31)
        labels = fields.integers("buckets", int(lengths.sum()), first, last)
        require_rising(labels, lengths, "buckets")
        for slot, label in zip(
            np.repeat(range(slots), lengths).tolist(), labels.tolist(), strict=True
        ):
            self.place(slot, label)
        self.inner.load(fields["inner"], len(labels))
        return labels


@cython.final
@cython.no_gc
@cython.cclass
class AllBuckets(Buckets):
    """Keeps every bucket, up to a limit."""

    grid: Any
    max_buckets: Any
    limit: Py_ssize_t

    def __init__(self, inner: Store, grid: object, max_buckets: int | None) -> None:
        self.grid, self.max_buckets = grid, max_buckets
        self.limit = max_buckets or max(1, int(STATE_BYTES / self.slot_bytes))

    @cython.ccall
    def fresh(self, layout: Layout) -> Store:
        return AllBuckets(self.inner.fresh(layout), self.grid, self.max_buckets)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def place(self, slot: Py_ssize_t, label: int64_t) -> Py_ssize_t:
        if (
            self.places.size >= self.limit
            and index.find(cython.address(self.places), slot, label) < 0
        ):
            raise ValueError(
                f"there would be more buckets than max_buckets={self.limit} allows: "
                "make them longer, or raise max_buckets"
            )
        return self.intern(slot, label, label)

    @cython.cfunc
    def forget_from(self, size: Py_ssize_t) -> void:
        """Undo the making of buckets that have no rows yet."""
        for number in range(self.places.size - 1, size - 1, -1):
            self.owner(self.bucket(number).slot).last = self.bucket(number).previous
        index.truncate(cython.address(self.places), size)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def add(self, slot: Py_ssize_t, row: pointer[Row]) -> cython.int:
        return self.inner.add(self.place(slot, row.time), row)

    @cython.cfunc
    def absorb(self, batch: Batch) -> void:
        known = self.places.size
        try:
            self.place_all(batch)
        except BaseException:
            self.forget_from(known)
            raise
        self.inner.absorb(batch)

    @cython.cfunc
    def admit(self, other: Store, slots: p_int, sources: p_int, n: Py_ssize_t) -> void:
        theirs: Buckets = cython.cast(Buckets, other)
        self.inner.admit(theirs.inner, cython.NULL, cython.NULL, 0)
        known = self.places.size
        try:
            for i in range(n):
                link = theirs.owner(sources[i]).last
                while link:
                    self.place(slots[i], theirs.bucket(link - 1).label)
                    link = theirs.bucket(link - 1).previous
        except BaseException:
            self.forget_from(known)
            raise

    def in_order(self) -> list[int]:
        """The inner slots, by time."""
        return list(
            np.argsort(np.frombuffer(self.listing(), "i8,i8")["f0"], kind="stable").tolist()
        )

    def merge_all_into(self, total: Store) -> None:
        for number in self.in_order():
            total.merge(self.bucket(number).slot, self.inner, number)

    def coarsen(self, finer: AllBuckets) -> None:
        """Fill a new store from a private one whose buckets each lie within one of this grid's."""
        for number in finer.in_order():
            bucket = finer.bucket(number)
            start, end = self.grid.span(bucket.label)
            if finer.grid.span(bucket.label)[1] > end:
                raise ValueError(
                    f"the bucket from {np.datetime64(bucket.label, 'us')} UTC would have to be "
                    "split: each old bucket must lie within a new one"
                )
            self.inner.merge(self.place(bucket.slot, start), finer.inner, number)

    def read_all(self, slots: Py_ssize_t) -> tuple[bytearray, bytes | None]:
        buckets = self.listing()
        return self.inner.read_all(len(buckets) // cython.sizeof(Bucket))[0], buckets

    def load(self, state: Any, slots: Py_ssize_t) -> None:
        fields = Fields(state, "lengths", "buckets", "inner")
        labels = self.load_buckets(fields, slots, -LARGEST_LABEL, LARGEST_LABEL)
        starts = np.unique(labels).tolist()
        require(
            all(self.grid.span(start)[0] == start for start in starts),
            "a bucket starts at a time at which the timeline has no edge",
        )


@cython.final
@cython.no_gc
@cython.cclass
class NewestBuckets(Buckets):
    """Keeps the newest `size` buckets, in a ring. All slots share one clock."""

    size: int64_t
    clock: int64_t
    late = cython.declare(int64_t, visibility="public")
    folds: Store  # slot 0 is scratch; slot + 1 holds a slot's buckets before the newest, merged

    def __init__(self, inner: Store, size: int) -> None:
        self.size, self.clock, self.folds = size, INT64_MIN, inner.fresh(inner.layout)
        self.slot_bytes *= size + 1

    @cython.ccall
    def fresh(self, layout: Layout) -> Store:
        return NewestBuckets(self.inner.fresh(layout), self.size)

    @cython.ccall
    @cython.exceptval(check=False)
    def advance(self, label: int64_t) -> void:
        if label > self.clock:
            self.clock, self.oldest = label, label - self.size + 1

    @cython.cfunc
    @cython.exceptval(check=False)
    def ring_place(self, label: int64_t) -> int64_t:
        return label - self.size * floor_divide(label, self.size)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def place(self, slot: Py_ssize_t, label: int64_t) -> Py_ssize_t:
        number = self.intern(slot, self.ring_place(label), label)
        if self.bucket(number).label != label:
            self.bucket(number).label = label
            self.inner.clear(number)
        if label < self.clock:
            self.owner(slot).is_folded = False
        return number

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def add(self, slot: Py_ssize_t, row: pointer[Row]) -> cython.int:
        self.advance(row.time)
        if row.time < self.oldest:
            self.late += 1
            return 0
        return self.inner.add(self.place(slot, row.time), row)

    @cython.cfunc
    def absorb(self, batch: Batch) -> void:
        for i in range(batch.rows):
            self.advance(batch.times[i])
            self.late += batch.times[i] < self.oldest
        self.place_all(batch)
        self.inner.absorb(batch)
        if batch.slot_count > self.places.size:
            self.inner.clear(self.places.size)

    @cython.cfunc
    def admit(self, other: Store, slots: p_int, sources: p_int, n: Py_ssize_t) -> void:
        theirs: NewestBuckets = cython.cast(NewestBuckets, other)
        self.inner.admit(theirs.inner, cython.NULL, cython.NULL, 0)
        self.advance(theirs.clock)
        self.late += theirs.late

    @cython.cfunc
    def fold_into(self, fold: Py_ssize_t, slot: Py_ssize_t, label: int64_t) -> void:
        number = index.find(cython.address(self.places), slot, self.ring_place(label))
        if number >= 0 and self.bucket(number).label == label:
            self.folds.merge(fold, self.inner, number)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def read(self, slot: Py_ssize_t, out: p_double) -> cython.int:
        self.folds.clear(0)
        owner = self.owner(slot)
        if owner.last:
            if not owner.is_folded or owner.folded_at != self.clock:
                self.folds.clear(slot + 1)
                for label in range(self.oldest, self.clock):
                    self.fold_into(slot + 1, slot, label)
                owner.is_folded, owner.folded_at = True, self.clock
            self.folds.merge(0, self.folds, slot + 1)
            self.fold_into(0, slot, self.clock)
        return self.folds.read(0, out)

    def dump(self, slots: Any) -> dict[str, Any]:
        clock = None if self.clock == INT64_MIN else self.clock
        return {"clock": clock, "late": self.late, **Buckets.dump(self, slots)}

    def load(self, state: Any, slots: Py_ssize_t) -> None:
        fields = Fields(state, "clock", "late", "lengths", "buckets", "inner")
        self.late = fields.integer("late")
        if fields["clock"] is not None:
            self.advance(fields.integer("clock", -LARGEST_LABEL, LARGEST_LABEL))
        labels = self.load_buckets(fields, slots, self.oldest, self.clock)
        require(fields["clock"] is not None or not len(labels), "there are buckets, but no clock")
