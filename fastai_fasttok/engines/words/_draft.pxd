# A text being rewritten. A rule marks what to keep and writes the rest; untouched texts aren't copied.

from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcmp, strlen

from fastai_fasttok.engines.native.support cimport Array, Bytes, bytes_equal, lowest_bit


cdef class Draft:
    cdef Bytes text, revised
    cdef size_t copied  # how much of `text` is accounted for in `revised`
    cdef Array[uint32_t] edges
    cdef char _apart_from_the_next[64]


cdef inline int cut(Draft draft, size_t start, size_t stop) except -1 nogil:
    """Drop text[start:stop]; what is written next takes its place."""
    draft.revised.append(draft.text.data + draft.copied, start - draft.copied)
    draft.copied = stop
    return 0


cdef inline int write(Draft draft, const char* literal) except -1 nogil:
    draft.revised.append(<const uint8_t*>literal, strlen(literal))
    return 0


cdef inline int quote(Draft draft, size_t start, size_t stop) except -1 nogil:
    draft.revised.append(draft.text.data + start, stop - start)
    return 0


cdef inline int commit(Draft draft) except -1 nogil:
    if draft.copied or draft.revised.size:
        quote(draft, draft.copied, draft.text.size)
        draft.text.swap(draft.revised)
        draft.revised.size = draft.copied = 0
    return 0


cdef inline size_t locate(Draft draft, size_t start, const char* needle, size_t size) noexcept nogil:
    """Where `needle` next occurs, or the size of the text."""
    cdef const uint8_t* text = draft.text.data
    cdef size_t found, end = draft.text.size
    cdef uint32_t candidates
    while start + size <= end:
        candidates = (
            bytes_equal(text + start, needle[0])
            & bytes_equal(text + start + size - 1, needle[size - 1])
        )
        while candidates:
            found = start + lowest_bit(candidates)
            if found + size <= end and (size <= 2 or memcmp(text + found, needle, size) == 0):
                return found
            candidates &= candidates - 1
        start += 16
    return end
