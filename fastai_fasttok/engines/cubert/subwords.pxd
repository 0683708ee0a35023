from libc.stdint cimport int32_t, uint8_t, uint32_t

from fastai_fasttok.engines.native.support cimport Array, Bytes
from fastai_fasttok.engines.native.tables cimport IdMap


cdef class Subwords:
    cdef IdMap children
    cdef Array[int32_t] entry_at
    cdef Bytes in_alphabet
    cdef int escape(self, const Bytes* token, Bytes* out) except -1 nogil
    cdef size_t match(self, const Bytes* escaped, Array[int32_t]* ids) except? 0 nogil
