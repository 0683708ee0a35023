from libc.stdint cimport uint32_t

from fastai_fasttok.engines.native.support cimport Array
from fastai_fasttok.engines.native.tables cimport IdMap
from fastai_fasttok.engines.words._draft cimport Draft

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
    cdef int fix(self, Draft draft) except -1 nogil
    cdef int _replace_number(self, Draft draft, size_t start) except -1 nogil
    cdef int _replace_name(self, Draft draft, size_t start) except -1 nogil
