from libc.stdint cimport int32_t, uint8_t, uint32_t

from fastai_fasttok.native.support cimport Array
from fastai_fasttok.native.tables cimport IdMap, Key, Slot
from fastai_fasttok.native.tokens cimport TokenTable
from fastai_fasttok.engines.words._post_rules cimport PostRules, Spellings
from fastai_fasttok.engines.words._splitting cimport Grammar, WordSplitter

# A word that may be new.
cdef struct Stranger:
    Key key
    uint32_t start
    # Once it is split: its tag, and how many tokens there are up to its last.
    uint32_t tag
    size_t tokens_end
    # Where its slot is wanted.
    const Slot** slot


cdef class Learner:
    cdef Grammar grammar
    cdef WordSplitter splitter
    cdef PostRules post_rules
    cdef IdMap words, uncached
    cdef TokenTable tokens
    cdef Array[Stranger] strangers
    cdef Spellings spellings
    cdef Array[int32_t] ids
    cdef size_t steps
    cdef char _apart_from_the_next[64]

    cdef int learn(self, const uint8_t* text) except -1 nogil
    cdef int tokenize(self, const uint8_t* text, uint32_t start, uint32_t stop, Array[int32_t]* ids) except -1 nogil
