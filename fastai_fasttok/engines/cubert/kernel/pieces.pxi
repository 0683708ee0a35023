# Where CuBERT cuts identifiers, numbers and text into pieces.

cdef extern from "Python.h" nogil:
    bint is_letter "Py_UNICODE_ISALPHA"(uint32_t c)

cdef enum:
    UPPER, LOWER, TITLE, UNDERSCORE, DIGIT, SPACE, SYMBOL

cdef enum:
    LONGEST_BLANK_RUN = 20

cdef uint8_t ASCII_IN_NAME[128]
cdef uint8_t ASCII_IN_TEXT[128]
ASCII_IN_NAME[:] = [class_in_name(c) for c in range(128)]
ASCII_IN_TEXT[:] = [class_in_text(c) for c in range(128)]


cdef int cut(uint8_t kind, Span token, size_t max_length, Array[uint32_t]* ends) except -1 nogil:
    """Add the end of each of the token's pieces to `ends`."""
    cdef size_t start = 0, end, at, characters
    while start < token.size:
        if kind == IDENTIFIER:
            end = name_piece_end(token, start)
        else:
            end = token.size if kind == NUMBER else text_piece_end(token, start)
        if end - start > max_length:
            at, characters = start, 0
            while at < end:
                if characters == max_length:
                    ends.push(<uint32_t>at)
                    characters = 0
                at += char_size(token.data[at])
                characters += 1
        ends.push(<uint32_t>end)
        start = end
    return 0


cdef uint8_t class_in_name(uint32_t c) noexcept nogil:
    # Roman numerals are upper case too, but not of the category Lu that CuBERT asks for.
    if is_upper(c) and is_letter(c):
        return UPPER
    return UNDERSCORE if c == 95 else TITLE if is_title(c) else LOWER


cdef uint8_t class_in_text(uint32_t c) noexcept nogil:
    if is_upper(c):
        return UPPER
    return LOWER if is_lower(c) else DIGIT if is_digit(c) else SPACE if is_space(c) else SYMBOL


cdef inline uint8_t name_class_at(const uint8_t* p) noexcept nogil:
    return ASCII_IN_NAME[p[0]] if p[0] < 0x80 else class_in_name(char_at(p))


cdef inline uint8_t text_class_at(const uint8_t* p) noexcept nogil:
    return ASCII_IN_TEXT[p[0]] if p[0] < 0x80 else class_in_text(char_at(p))


cdef inline size_t name_piece_end(Span name, size_t start) noexcept nogil:
    cdef uint8_t current, previous = name_class_at(name.data + start)
    cdef size_t following, at = start + char_size(name.data[start])
    while at < name.size:
        current = name_class_at(name.data + at)
        following = at + char_size(name.data[at])
        if current != UNDERSCORE and previous == UNDERSCORE or current == TITLE:
            return at
        if current == UPPER and (
            previous != UPPER
            or following < name.size and name_class_at(name.data + following) == LOWER
        ):
            return at
        previous, at = current, following
    return name.size


cdef inline size_t text_piece_end(Span text, size_t start) noexcept nogil:
    cdef uint8_t first = text.data[start], wanted = text_class_at(text.data + start)
    cdef size_t last = start, at = start + char_size(first)
    if wanted == SPACE:
        if first in b" \t":
            while at < min(text.size, start + LONGEST_BLANK_RUN) and text.data[at] == first:
                at += 1
        return min(at, text.size)
    if wanted == UPPER and at < text.size and text_class_at(text.data + at) == LOWER:
        wanted = LOWER
    while at < text.size and text_class_at(text.data + at) == wanted:
        last = at
        at += char_size(text.data[at])
    if at >= text.size:
        return text.size
    # The last of several capitals belongs to the word that follows: HTML, Parser.
    return last if wanted == UPPER and text_class_at(text.data + at) == LOWER else at
