# fastai's post-rules. Each looks at one token alone, so their results can be cached by word.

# Tokens end to end, and where each ends.
cdef cppclass TokenBytes:
    Bytes text
    Array[int64_t] ends

cdef enum:
    V1_REPLACE_ALL_CAPS, V1_DEAL_CAPS, V2_REPLACE_SPACE, NO_RULE

cdef enum:
    UPPER = 1
    LOWER = 2
    TITLE = 4

POST_RULES = {
    "v1.replace_all_caps": V1_REPLACE_ALL_CAPS,
    "v1.deal_caps": V1_DEAL_CAPS,
    "v2.replace_space": V2_REPLACE_SPACE,
}


cdef inline Span token_at(TokenBytes* tokens, size_t index) noexcept nogil:
    cdef size_t start = tokens.ends[index - 1] if index else 0
    return Span(tokens.text.data + start, tokens.ends[index] - start)


cdef inline int move_to_ids(TokenBytes* tokens, TokenTable table, Array[int32_t]* ids) except -1 nogil:
    table.intern_all(tokens.text.data, 0, tokens.ends.data, tokens.ends.size, ids)
    tokens.text.size = tokens.ends.size = 0
    return 0


@cython.final
cdef class PostRules:
    """A linked list of post-rules, for one thread. Each passes its tokens on to the next."""

    cdef int rule
    cdef PostRules rest
    cdef Bytes changed
    cdef char _apart_from_the_next[64]

    def __init__(self, names):
        self.rule = POST_RULES[names[0]] if names else NO_RULE
        if names:
            self.rest = PostRules(names[1:])

    cdef int apply(self, const uint8_t* token, size_t size, TokenBytes* out) except -1 nogil:
        if self.rule == NO_RULE or needs_no_rule(token, size):
            out.text.append_padded(token, size)
            out.ends.push(out.text.size)
            return 0
        cdef size_t i, steps = 0, first = char_size(token[0]) if size else 0
        self.changed.size = 0
        if self.rule == V1_REPLACE_ALL_CAPS:
            if size == first or b"a" <= token[0] <= b"z" or cases_in(token, size) != UPPER:
                return self.rest.apply(token, size, out)
            add_marker(out, "xxup", 4)
            append_lowered(&self.changed, token, size)
        elif self.rule == V1_DEAL_CAPS:
            if size == 0:
                return 0
            if cases_in(token, first) == UPPER and cases_in(token + first, size - first) == LOWER:
                add_marker(out, "xxmaj", 5)
            append_lowered(&self.changed, token, size)
        else:
            self.changed.reserve(size)
            for i in range(size):
                tick(&steps, i & 15 == 0)
                if token[i] == b" ":
                    push_char(&self.changed, 0x2581)
                else:
                    self.changed.push(token[i])
        return self.rest.apply(self.changed.data, self.changed.size, out)


cdef inline bint needs_no_rule(const uint8_t* token, size_t size) noexcept nogil:
    """Whether a quick test shows that no rule changes the token."""
    return 0 < size <= 16 and not (1U << size) - 1 & bits_of(
        lanes_between(token, b"A", b"Z") | lanes_equal(token, b" ") | lanes_not_ascii(token)
    )


cdef inline bint may_have_capitals(const uint8_t* text, size_t size) noexcept nogil:
    return size > 16 or (1U << size) - 1 & bits_of(lanes_between(text, b"A", b"Z") | lanes_not_ascii(text))


cdef inline int add_marker(TokenBytes* out, const char* marker, size_t size) except -1 nogil:
    """No rule changes `xxup` or `xxmaj`, so they skip the remaining rules."""
    out.text.append(<const uint8_t*>marker, size)
    out.ends.push(out.text.size)
    return 0


cdef int cases_in(const uint8_t* text, size_t size) except -1 nogil:
    """The cases that occur. `isupper()` means UPPER alone, and `islower()` LOWER alone."""
    cdef size_t position = 0, steps = 0
    cdef int cases = 0
    cdef uint32_t c
    while position < size:
        c = char_at(text + position)
        if c < 0x80:
            cases |= UPPER * (c - 65 < 26u) | LOWER * (c - 97 < 26u)
        else:
            tick(&steps, 1)
            cases |= LOWER if is_lower(c) else UPPER if is_upper(c) else TITLE if is_title(c) else 0
        position += char_size(text[position])
    return cases


cdef int append_lowered(Bytes* out, const uint8_t* text, size_t size) except -1 nogil:
    """Append what `str.lower` gives."""
    cdef size_t position, before = out.size, word = 0, steps = 0
    cdef uint8_t seen = 0
    cdef uint32_t c
    out.reserve(size)
    cdef uint8_t* lowered = out.data + before
    for position in range(size):
        seen |= text[position]
        lowered[position] = text[position] + 32 * (<uint8_t>(text[position] - 65) < 26)
    if seen < 0x80:
        out.size += size
        return 0
    position = 0
    while position < size:
        tick(&steps, 1)
        c = char_at(text + position)
        if c == b" ":
            word, before = position, out.size
        elif c == 0x3A3:
            while position < size and text[position] != b" ":
                position += 1
            out.size = before
            append_lowered_by_python(out, text + word, position - word)
            continue
        push_char(out, to_lower(c))
        if c == 0x130:  # İ, the one letter that lowers to two
            push_char(out, 0x307)
        position += char_size(text[position])
    return 0


cdef int append_lowered_by_python(Bytes* out, const uint8_t* text, size_t size) except -1 with gil:
    """The lower case of Σ depends on its word, by tables that Python's C API doesn't expose."""
    return append_str(out, to_str(text, size).lower())
