# A text that the pre-rules rewrite. A rule cuts parts out, writes their replacements, and commits.
# A text that no rule changes is not copied.

@cython.final
cdef class TextBuffer:
    """Working space for the pre-rules. Each thread has its own."""

    cdef Bytes text, revised
    cdef size_t copied  # how much of `text` is accounted for in `revised`
    # For the rules that look for repeated words.
    cdef Array[uint32_t] run_starts, candidates
    cdef Bytes initials
    cdef size_t steps
    cdef char _apart_from_the_next[64]


cdef inline int cut(TextBuffer buffer, size_t start, size_t stop) except -1 nogil:
    """Drop text[start:stop]. What is written next replaces it."""
    buffer.revised.append_padded(buffer.text.data + buffer.copied, start - buffer.copied)
    buffer.copied = stop
    return tick(&buffer.steps, 1)


cdef inline int write(TextBuffer buffer, const char* literal) except -1 nogil:
    buffer.revised.append(<const uint8_t*>literal, strlen(literal))
    return 0


cdef inline int write_original(TextBuffer buffer, size_t start, size_t stop) except -1 nogil:
    buffer.revised.append_padded(buffer.text.data + start, stop - start)
    return 0


cdef inline int commit(TextBuffer buffer) except -1 nogil:
    if buffer.copied or buffer.revised.size:
        write_original(buffer, buffer.copied, buffer.text.size)
        buffer.text.swap(buffer.revised)
        buffer.revised.size = buffer.copied = 0
    return tick(&buffer.steps, buffer.text.size >> 6)


cdef int replace(TextBuffer buffer, const char* before, const char* after) except -1 nogil:
    """Replace each `before`, as `str.replace` does, and commit."""
    cdef size_t size = strlen(before), position = locate(buffer, 0, before, size)
    while position < buffer.text.size:
        cut(buffer, position, position + size)
        write(buffer, after)
        position = locate(buffer, position + size, before, size)
    return commit(buffer)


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
