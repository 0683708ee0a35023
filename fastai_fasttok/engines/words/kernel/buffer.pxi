# A text that the pre-rules rewrite. A rule cuts parts out, writes their replacements, and commits.
# A text that no rule changes is not copied.

cdef enum:
    MARKUP = 1           # one of ; < @ & and the backslash
    DOUBLE_SPACE = 2
    TRIPLE_BYTE = 4      # three equal bytes in a row
    QUADRUPLE_BYTE = 8
    WIDE_CHARACTER = 16  # one that is not ASCII
    EVERY_TRAIT = 31


@cython.final
cdef class TextBuffer:
    """Working space for the pre-rules. Each thread has its own."""

    cdef Bytes text, revised
    cdef size_t copied  # how much of `text` is accounted for in `revised`
    cdef uint32_t traits  # what the text may have; a rule that needs another trait is skipped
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
        buffer.traits = EVERY_TRAIT
    return tick(&buffer.steps, buffer.text.size >> 6)


cdef uint32_t traits_of(Bytes* text) noexcept nogil:
    """One scan that tells which rules can change the text."""
    cdef const uint8_t* p = text.data
    cdef const uint8_t* end = p + text.size
    cdef Lanes twice, thrice
    # The scan runs past the end, into bytes that have no trait.
    memcpy(text.data + text.size, b"0123456789abcdefghijklmnopqrstuv", 32)
    cdef Lanes markup = lanes_not_ascii(end)
    cdef Lanes spaces = markup, triples = markup, quadruples = markup, wide = markup
    while p < end:
        twice = lanes_alike(p, p + 1)
        thrice = twice & lanes_alike(p, p + 2)
        triples = triples | thrice
        quadruples = quadruples | thrice & lanes_alike(p, p + 3)
        spaces = spaces | twice & lanes_equal(p, b" ")
        markup = markup | lanes_between(p, b";", b"<") | lanes_equal(p, b"\\")
        markup = markup | lanes_equal(p, b"@") | lanes_equal(p, b"&")
        wide = wide | lanes_not_ascii(p)
        p += 16
    return (
        MARKUP * (bits_of(markup) != 0) | DOUBLE_SPACE * (bits_of(spaces) != 0)
        | TRIPLE_BYTE * (bits_of(triples) != 0) | QUADRUPLE_BYTE * (bits_of(quadruples) != 0)
        | WIDE_CHARACTER * (bits_of(wide) != 0)
    )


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
    cdef uint8_t first = needle[0], last = needle[size - 1]
    while start + size <= end:
        candidates = bits_of(lanes_equal(text + start, first) & lanes_equal(text + start + size - 1, last))
        while candidates:
            found = start + lowest_bit(candidates)
            if found + size <= end and (size <= 2 or memcmp(text + found, needle, size) == 0):
                return found
            candidates &= candidates - 1
        start += 16
    return end
