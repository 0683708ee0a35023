from libc.stdint cimport int32_t, uint8_t

from fastai_fasttok.native.support cimport Array, Bytes
from fastai_fasttok.native.tables cimport TokenTable


cdef class PostRules:
    cdef int rule, marker
    cdef PostRules rest
    cdef TokenTable tokens
    cdef Bytes changed
    cdef char _apart_from_the_next[64]
    cdef int apply(self, const uint8_t* token, size_t size, Array[int32_t]* ids) except -1 nogil


cdef int append_lowered(Bytes* out, const uint8_t* text, size_t size) except -1 nogil
