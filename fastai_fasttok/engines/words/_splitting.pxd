from libc.stdint cimport int32_t, uint8_t, uint32_t

from fastai_fasttok.native.support cimport Array, Bytes
from fastai_fasttok.native.tables cimport IdMap
from fastai_fasttok.engines.words.regex._matcher cimport Matcher, Patterns

cdef struct Range:
    uint32_t start, stop

cdef enum:
    # A word's tag holds two numbers of this many bits: its head, then its tail. The head numbers
    # its first token if that can continue a phrase, the tail its last if a phrase can go on.
    LINK_BITS = 12
    LINK_MASK = 4095

# A bit for each pair of a tail and a head.
cdef struct Links:
    const uint8_t* bits
    size_t stride


cdef class Grammar:
    cdef Patterns patterns
    cdef IdMap exceptions, phrase_tokens, phrase_steps
    cdef size_t longest_exception
    # A bit for each hash of an exception or a phrase's token, since most words are neither.
    cdef uint8_t sieve[0x2000]
    cdef bint spacy2
    cdef Bytes link_bits
    cdef Links links


cdef class WordSplitter:
    cdef Grammar grammar
    cdef Matcher matcher
    cdef const uint8_t* text
    cdef Array[Range] tokens, merged, suffixes, matches
    cdef Array[int] infixes
    cdef Array[int32_t] numbers
    cdef Array[uint32_t] match_ends
    cdef Bytes claimed
    cdef uint32_t tag
    cdef char _apart_from_the_next[64]

    cdef int split_one(self, const uint8_t* text, uint32_t start, uint32_t stop) except -1 nogil
    cdef int split(self, const uint8_t* text, uint32_t start, uint32_t stop) except -1 nogil


cdef inline bint linked(Links links, uint32_t tag, uint32_t next_tag) noexcept nogil:
    """Whether a phrase may match across the gap between two words."""
    cdef size_t bit = (tag >> LINK_BITS) * links.stride + (next_tag & LINK_MASK)
    return links.bits[bit >> 3] >> (bit & 7) & 1
