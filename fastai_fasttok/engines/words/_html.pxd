from libc.stdint cimport uint32_t

from fastai_fasttok.native.support cimport Array
from fastai_fasttok.native.tables cimport IdMap
from fastai_fasttok.engines.words._buffer cimport TextBuffer

cdef struct Repair:
    const char* broken
    size_t size
    const char* mended
    bint rare


cdef class HtmlFixer:
    cdef list spellings
    cdef Array[Repair] repairs
    cdef IdMap entities
    cdef uint32_t low_references[0xA0]
    cdef int fix(self, TextBuffer buffer) except -1 nogil
    cdef int _replace_number(self, TextBuffer buffer, size_t start) except -1 nogil
    cdef int _replace_name(self, TextBuffer buffer, size_t start) except -1 nogil
