from libc.stdint cimport int32_t, uint8_t

from fastai_fasttok.native.support cimport Array, Bytes
from fastai_fasttok.native.tables cimport IdMap, Key

# The best way found to reach a place in a word.
cdef struct Step:
    double score
    double runner_up
    int32_t id
    int32_t size


cdef class Scratch:
    cdef IdMap cache
    cdef Bytes lowered, piece
    cdef Array[Step] steps
    cdef Array[Key] keys
    cdef Array[int32_t] ids
    cdef bint worth_caching
    cdef size_t ticks


cdef class WordModel:
    cdef IdMap added_tokens
    cdef bint starts_added[128]
    cdef bint lowercases
    cdef bint encode(self, const uint8_t* word, size_t size, Scratch work) except -1 nogil
    cdef bint _encode(self, const uint8_t* word, size_t size, Scratch work) except -1 nogil
