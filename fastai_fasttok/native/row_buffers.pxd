from libc.stdint cimport int32_t, int64_t, uint8_t

from fastai_fasttok.native.support cimport Array, Bytes

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)

cdef struct Span:
    const uint8_t* data
    size_t size


cdef class Utf8Rows:
    cdef Array[Span] spans
    cdef list owners
    cdef bytes prefix, suffix
    cdef Span before, after
    cdef size_t total_size
    # The rows that aren't read in place, but encoded or written by compiled code.
    cdef Bytes text
    cdef int _add_strings(self) except -1
    cdef int _add_arrow(self, object array) except -1
    cdef void prefetch_after(self, size_t row) noexcept nogil
    cdef int load(self, size_t row, Bytes* out) except -1 nogil
    cdef int append_row(self, size_t row, Bytes* out) except -1 nogil
    cdef int add_written(self, size_t start, size_t stop) except -1 nogil
    cdef void finish_writing(self) noexcept nogil


cdef class IdRows:
    cdef Array[int32_t] ids
    cdef Array[int64_t] offsets
    cdef char _apart_from_the_next[64]
    cdef int end_row(self) except -1 nogil


cdef str to_str(const uint8_t* data, size_t size)
cdef int append_str(Bytes* out, object text) except -1
cdef int check_interrupts() except -1 nogil


cdef inline int tick(size_t* steps, size_t count) except -1 nogil:
    """Count steps of up to a tenth of a microsecond, so that Ctrl-C never waits long for a text."""
    steps[0] += count
    if steps[0] < 1 << 20:
        return 0
    steps[0] = 0
    return check_interrupts()
