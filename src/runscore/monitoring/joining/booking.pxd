from libc.stdint cimport int64_t
from runscore.monitoring.joining.halves cimport Half
from runscore.monitoring.joining.ledger cimport Guess, Ledger
from runscore.monitoring.joining.sampling cimport Sampler
from runscore.monitoring.joining.scoring cimport Scorer

cdef class Booker(Scorer):
    cdef readonly Ledger _ledger
    cdef readonly Sampler _sampler
    cdef public object _gate, _paused_by    # a lock, and the thread that holds it
    cdef Py_ssize_t _most_rows, _most_bytes # of pending rows; matched ids may take a third as much
    cdef bint _replaces

    cdef int _admit(self, Half* half, object id, object key, object y_true, Guess guess) except -1
    cdef int _wait_turn(self) except -1
    cdef int _expire(self) except -1
    cdef int _forget(self) except -1
    cdef int _shed(self) except -1
    cdef int _book(self, Half* half, object id, object key, object outputs, Guess guess, bint merging) except -1
    cdef int _hold(self, int slot, Half* half, object key, object outputs, Guess guess) except -1
    cdef tuple _guesses_in(self, int slot)
    cdef int _wait_beside(self, int slot, Guess guess, bint merging) except -1
    cdef int _match(self, int slot, Half* half, object id, object key, object outputs, Guess guess) except -1
    cdef int _follow_up(self, int slot, object id, Guess guess) except -1
    cdef int _remember(self, Half* half, object id, object details) except -1
