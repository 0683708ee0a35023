from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t

from fastai_fasttok.native.support cimport Array, Bytes

cdef struct Instruction:
    int32_t op, guard, next, first, second

cdef struct Attempt:
    int32_t instruction, position

# A failed match: where it began, and the farthest position that it got to.
cdef struct Failure:
    int32_t origin, reach


cdef class Patterns:
    cdef object program
    cdef const uint16_t* class_of
    cdef const uint8_t* masks
    cdef const Instruction* instructions
    cdef size_t loop_bytes
    cdef int prefix, suffix, suffix_backwards, infix, token, url
    cdef int loose_prefix_needs, url_needs, cut_needs
    # By the classes of a word's two outermost characters, where they alone decided it: the length
    # of its prefix or suffix, plus 1. Filled as words come.
    cdef uint8_t known_prefixes[0x10000]
    cdef uint8_t known_suffixes[0x10000]


cdef class Matcher:
    cdef Patterns patterns
    cdef Array[uint16_t] padded_classes
    cdef uint16_t* classes
    cdef Array[uint32_t] byte_offsets
    cdef Array[Attempt] pending
    cdef Bytes visited
    cdef int first_visited, last_visited
    cdef size_t steps
    cdef int start, stop, lowest, highest
    cdef bint prefix_anchored
    cdef uint64_t cutters  # a bit for each of the first characters that an affix or infix may need
    cdef Failure no_token, no_prefix, no_suffix
    cdef uint16_t hidden_before, hidden_after
    cdef char _apart_from_the_next[64]

    cdef int load(self, const uint8_t* text, uint32_t start, uint32_t stop) except -1 nogil
    cdef int prefix_length(self, int start, int stop) except -1 nogil
    cdef int suffix_length(self, int start, int stop) except -1 nogil
    cdef int is_token(self, int start, int stop) except -1 nogil
    cdef int is_url(self, int start, int stop) except -1 nogil
    cdef int find_infixes(self, int start, int stop, Array[int]* bounds) except -1 nogil


cdef inline bint is_plain(Matcher matcher, int start, int stop) noexcept nogil:
    """Whether it is clear without matching that there is no prefix, suffix or infix."""
    return stop < 64 and (matcher.cutters & (<uint64_t>1 << stop) - 1) >> start == 0
