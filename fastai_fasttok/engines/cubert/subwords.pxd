from libc.stdint cimport int32_t, uint32_t

from fastai_fasttok.native.support cimport Array, Bytes
from fastai_fasttok.native.tables cimport IdMap


cdef class Subwords:
    cdef IdMap entries
    cdef Bytes in_alphabet
    cdef int escape(self, const Bytes* token, Bytes* out) except -1 nogil
    cdef size_t match(self, const Bytes* escaped, Array[int32_t]* ids) except? 0 nogil
