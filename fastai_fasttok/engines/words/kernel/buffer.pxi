# A text being rewritten. A rule marks what to keep and writes the rest; untouched texts aren't copied.

cimport cython
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcmp, strlen

from fastai_fasttok.native.row_buffers cimport tick
from fastai_fasttok.native.support cimport Array, Bytes, bits_of, lanes_equal, lowest_bit


@cython.final
cdef class TextBuffer:
    """One thread's."""

    cdef Bytes text, revised
    cdef size_t copied  # how much of `text` is accounted for in `revised`
    cdef Array[uint32_t] echoes
    cdef size_t steps
    cdef char _apart_from_the_next[64]


cdef inline int cut(TextBuffer buffer, size_t start, size_t stop) except -1 nogil:
    """Drop text[start:stop]; what is written next takes its place."""
    buffer.revised.append_padded(buffer.text.data + buffer.copied, start - buffer.copied)
    buffer.copied = stop
    return tick(&buffer.steps, 1)


cdef inline int write(TextBuffer buffer, const char* literal) except -1 nogil:
    buffer.revised.append(<const uint8_t*>literal, strlen(literal))
    return 0


cdef inline int quote(TextBuffer buffer, size_t start, size_t stop) except -1 nogil:
    buffer.revised.append_padded(buffer.text.data + start, stop - start)
    return 0


cdef inline int commit(TextBuffer buffer) except -1 nogil:
    if buffer.copied or buffer.revised.size:
        quote(buffer, buffer.copied, buffer.text.size)
        buffer.text.swap(buffer.revised)
        buffer.revised.size = buffer.copied = 0
    return tick(&buffer.steps, buffer.text.size >> 6)


cdef inline size_t locate(TextBuffer buffer, size_t start, const char* needle, size_t size) noexcept nogil:
    """Where `needle` next occurs, or the size of the text."""
    cdef const uint8_t* text = buffer.text.data
    cdef size_t found, end = buffer.text.size
    cdef uint32_t candidates
    while start + size <= end:
        candidates = bits_of(
            lanes_equal(text + start, needle[0])
            & lanes_equal(text + start + size - 1, needle[size - 1])
        )
        while candidates:
            found = start + lowest_bit(candidates)
            if found + size <= end and (size <= 2 or memcmp(text + found, needle, size) == 0):
                return found
            candidates &= candidates - 1
        start += 16
    return end
