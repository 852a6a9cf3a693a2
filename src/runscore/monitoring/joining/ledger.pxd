cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t
from runscore.support.memory cimport Buffer

cdef enum Side:
    FREE, PREDICTION, LABEL, MATCHED

cdef struct Entry:
    int64_t time
    int64_t serial  # breaks ties in time by order of arrival
    double value  # a plain prediction, or a label, which stays once it is matched
    double weight
    uint32_t tag
    int side
    int bytes  # with its id
    int before  # neighbours in a queue's list; in its heap, -1 and the place
    int after
    int more_bytes  # of its key and details; 0 if it has neither, which saves looking them up

cdef struct Counts:
    int64_t logged, matched, expired, evicted, duplicate, invalid, further, limited

cdef struct Bin:
    uint32_t tag
    int slot

@cython.final
cdef class Guess:
    cdef readonly object model, key, y_pred
    cdef readonly dict inputs
    cdef readonly int64_t time
    cdef readonly double weight
    cdef readonly bint is_shadow
    cdef object value(self, str name)

cdef Guess new_guess(object y_pred, int64_t time, double weight, object key)

@cython.final
cdef class Queue:
    cdef Buffer entries, heap
    cdef int head, tail, heaped, scout
    cdef Py_ssize_t size, rows, bytes

    cdef Entry* entry(self, int slot) noexcept
    cdef bint earlier(self, int slot, int other) noexcept
    cdef int first(self) noexcept
    cdef int push(self, int slot) except -1
    cdef void remove(self, int slot) noexcept
    cdef void sift(self, int slot, int place) noexcept

@cython.final
cdef class Ledger:
    cdef Buffer entries
    cdef object index  # the array that `bins` points into
    cdef Bin* bins
    cdef Queue pending, matched
    cdef list ids, keys, details
    cdef uint64_t salt
    cdef uint32_t mask
    cdef int64_t serial
    cdef int free

    cdef Entry* entry(self, int slot) noexcept
    cdef uint32_t tag(self, object id) except? 0
    cdef int find(self, object id, uint32_t tag) except -1
    cdef int add(self, object id, uint32_t tag, int side, int64_t time) except -1
    cdef int move(self, int slot, int side, int64_t time) except -1
    cdef Queue queue_of(self, int slot)
    cdef Py_ssize_t rows_in(self, int slot) except -1
    cdef int fill(self, int slot, object key, object details) except -1
    cdef int drop(self, int slot) except -1
    cdef void place(self, Bin bin) noexcept
    cdef int expect(self, object id) except -1
    cdef int drop_first(self, Queue queue) except -1
    cdef bint is_crowded(self) noexcept
    cdef int widen(self) except -1
