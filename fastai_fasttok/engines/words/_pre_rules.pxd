from fastai_fasttok.engines.native.support cimport Array
from fastai_fasttok.engines.words._draft cimport Draft
from fastai_fasttok.engines.words._html cimport HtmlFixer


cdef class PreRules:
    cdef Array[int] rules
    cdef HtmlFixer v1_fixer, v2_fixer
    cdef int apply(self, Draft draft) except -1 nogil
