from libc.stdint cimport uint8_t, uint32_t

from fastai_fasttok.native.row_buffers cimport Span
from fastai_fasttok.native.support cimport Array

cdef int cut(uint8_t kind, Span token, size_t max_length, Array[uint32_t]* ends) except -1 nogil
