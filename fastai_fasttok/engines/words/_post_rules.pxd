from libc.stdint cimport uint8_t, uint32_t

from fastai_fasttok.native.support cimport Array, Bytes

# Tokens end to end, and where each ends.
cdef cppclass Spellings:
    Bytes text
    Array[size_t] ends


cdef class PostRules:
    cdef int rule
    cdef PostRules rest
    cdef Bytes changed
    cdef char _apart_from_the_next[64]
    cdef int apply(self, const uint8_t* token, size_t size, Spellings* out) except -1 nogil


cdef int append_lowered(Bytes* out, const uint8_t* text, size_t size) except -1 nogil
