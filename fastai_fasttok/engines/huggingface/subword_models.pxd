from libc.stdint cimport int32_t, uint8_t

from fastai_fasttok.engines.huggingface.alphabet cimport Alphabet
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
    cdef Bytes lowered, normalized, piece, spelled
    cdef Array[Step] steps
    cdef Array[Key] keys
    cdef Array[int32_t] ids
    cdef bint worth_caching
    cdef size_t ticks


cdef class WordModel:
    cdef Alphabet alphabet
    cdef IdMap added_tokens
    cdef bint starts_added[256]
    cdef bint lowercases
    # Whether it matters to a word that the normalizer removes its first character.
    cdef bint minds_first_character
    cdef bint encode(self, const uint8_t* word, size_t size, Scratch work) except -1 nogil
    cdef bint _may_hold_added(self, const uint8_t* word, size_t size, Bytes* lowered) except -1 nogil
    cdef bint _encode(self, const uint8_t* word, size_t size, Scratch work) except -1 nogil
