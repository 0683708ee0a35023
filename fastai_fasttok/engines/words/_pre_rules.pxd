from fastai_fasttok.native.support cimport Array
from fastai_fasttok.engines.words._buffer cimport TextBuffer
from fastai_fasttok.engines.words._html cimport HtmlFixer


cdef class PreRules:
    cdef Array[int] rules
    cdef HtmlFixer v1_fixer, v2_fixer
    cdef int apply(self, TextBuffer buffer) except -1 nogil
