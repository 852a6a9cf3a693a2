from libc.stdint cimport int64_t
from runscore.monitoring.joining.booking cimport Booker
from runscore.monitoring.joining.halves cimport Half
from runscore.monitoring.joining.ledger cimport Guess

cdef class Pacer(Booker):
    cdef public list _ahead     # rows far ahead of the event clock, as (id, time, y_true, guess)
    cdef public int64_t _lead   # of those, over the rows that came meanwhile
    cdef public int64_t _next_tick

    cdef int _enter(self, Half* half, object id, object key, object y_true, Guess guess, bint is_vetted=*, bint moves_clock=*) except -1
    cdef bint _is_far(self, int64_t start, int64_t end) noexcept
    cdef int _doubt_start(self, int64_t time) except -1
    cdef int _hold_back(self, Half* half, object id, object key, object y_true, Guess guess) except -1
    cdef int _vote(self, int vote) except -1
