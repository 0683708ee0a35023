# fastai's pre-rules, each one linear pass over UTF-8. stock_rules.py says what they do.

from fastai_fasttok.engines.stock_rules import V1_REPLACEMENTS, V2_REPLACEMENTS

cdef enum:
    V1_FIX_HTML, V1_REPLACE_REP, V1_REPLACE_WREP, V1_SPEC_ADD_SPACES, RM_USELESS_SPACES,
    V2_FIX_HTML, V2_REPLACE_REP, V2_REPLACE_WREP, V2_SPEC_ADD_SPACES, V2_REPLACE_ALL_CAPS,
    V2_REPLACE_MAJ, V2_LOWERCASE_LETTERS, V2_LOWERCASE_ADD_BOS, STRIP_SPACES

# Each rule's steps. fastai 2's `lowercase` has two: one changes words, and one the whole text.
PRE_RULES = {
    "v1.fix_html": [V1_FIX_HTML, RM_USELESS_SPACES],
    "v1.replace_rep": [V1_REPLACE_REP],
    "v1.replace_wrep": [V1_REPLACE_WREP],
    "v1.spec_add_spaces": [V1_SPEC_ADD_SPACES],
    "v1.rm_useless_spaces": [RM_USELESS_SPACES],
    "v2.fix_html": [V2_FIX_HTML],
    "v2.replace_rep": [V2_REPLACE_REP],
    "v2.replace_wrep": [V2_REPLACE_WREP],
    "v2.spec_add_spaces": [V2_SPEC_ADD_SPACES],
    "v2.rm_useless_spaces": [RM_USELESS_SPACES],
    "v2.replace_all_caps": [V2_REPLACE_ALL_CAPS],
    "v2.replace_maj": [V2_REPLACE_MAJ],
    "v2.lowercase": [V2_LOWERCASE_LETTERS, V2_LOWERCASE_ADD_BOS],
    "sp.strip_spaces": [STRIP_SPACES],
}


def compile_pre_rules(names):
    """The `PreRules` that applies these stock rules, which may be in any order."""
    return PreRules(sum(map(PRE_RULES.__getitem__, names), []))


@cython.wraparound(True)
def split_off_case_rules(names):
    """These stock rules as two `PreRules`, of which the second may run on each word alone.

    The second has fastai 2's rules for capitals, if they come last. They change no whitespace and
    look at none, so stripping the text and adding `xxbos` may as well come before them.
    """
    steps = sum(map(PRE_RULES.__getitem__, names), [])
    last = [steps.pop()] if steps[-1:] == [V2_LOWERCASE_ADD_BOS] else []
    case_steps = []
    while steps and steps[-1] in (V2_REPLACE_ALL_CAPS, V2_REPLACE_MAJ, V2_LOWERCASE_LETTERS):
        case_steps.insert(0, steps.pop())
    return PreRules(steps + last), PreRules(case_steps)


@cython.final
cdef class PreRules:
    """A list of pre-rules. Threads share it, each with its own `TextBuffer`."""

    cdef Array[int] rules
    cdef HtmlFixer v1_fixer, v2_fixer
    # The usual last rules are not in `rules`, because they write straight to the output. They are
    # `spec_add_spaces` with `rm_useless_spaces`, and then the stripping and `xxbos` of `lowercase`.
    cdef uint8_t third_spaced  # what that `spec_add_spaces` puts spaces around, beside / and #
    cdef bint adds_bos

    @cython.wraparound(True)
    def __init__(self, list steps):
        self.adds_bos = steps[-1:] == [V2_LOWERCASE_ADD_BOS]
        steps = steps[: len(steps) - self.adds_bos]
        if steps[-2:] == [V1_SPEC_ADD_SPACES, RM_USELESS_SPACES]:
            steps, self.third_spaced = steps[:-2], b"\n"
        elif steps[-2:] == [V2_SPEC_ADD_SPACES, RM_USELESS_SPACES]:
            steps, self.third_spaced = steps[:-2], b"\\"
        for step in steps:
            self.rules.push(step)
        self.v1_fixer, self.v2_fixer = HtmlFixer(V1_REPLACEMENTS), HtmlFixer(V2_REPLACEMENTS)

    def rewrite(self, Utf8Rows rows not None):
        """The rows after these rules, for a rule in Python that comes next."""
        cdef TextBuffer buffer = TextBuffer()
        cdef Utf8Rows out = Utf8Rows([])
        cdef size_t row, start
        with nogil:
            out.text.reserve(rows.total_size)
            for row in range(rows.spans.size):
                rows.load(row, &buffer.text)
                start = out.text.size
                self.apply(buffer, &out.text)
                out.add_written(start, out.text.size)
            out.finish_writing()
        return out

    cdef int apply(self, TextBuffer buffer, Bytes* out) except -1 nogil:
        """Append the buffer's text, after the rules, to `out`."""
        if self.rules.size:
            self.apply_in_place(buffer, traits_of(&buffer.text))
        if self.adds_bos:
            out.append(<const uint8_t*>b"xxbos ", 6)
        cdef size_t start = out.size
        if self.third_spaced:
            spec_add_and_rm_useless_spaces(out, buffer, self.third_spaced)
        else:
            out.append(buffer.text.data, buffer.text.size)
        if self.adds_bos:
            strip(out, start, True)
        return 0

    cdef int apply_in_place(self, TextBuffer buffer, uint32_t traits) except -1 nogil:
        """Apply `rules` to a text that has no other traits than these."""
        cdef size_t i
        cdef int rule
        buffer.traits = traits
        for i in range(self.rules.size):
            rule, traits = self.rules[i], buffer.traits
            if rule == V1_FIX_HTML:
                if traits & MARKUP:
                    self.v1_fixer.fix_html(buffer)
            elif rule == V2_FIX_HTML:
                if traits & (MARKUP | TRIPLE_BYTE):
                    self.v2_fixer.fix_html(buffer)
            elif rule == V1_REPLACE_REP:
                if traits & (QUADRUPLE_BYTE | WIDE_CHARACTER):
                    replace_rep(buffer, 4)
            elif rule == V2_REPLACE_REP:
                if traits & (TRIPLE_BYTE | WIDE_CHARACTER):
                    replace_rep(buffer, 3)
            elif rule == RM_USELESS_SPACES:
                if traits & DOUBLE_SPACE:
                    rm_useless_spaces(buffer)
                    commit(buffer)
                    buffer.traits = traits  # removing spaces gives the text no new trait
            elif rule == V1_REPLACE_WREP:
                v1_replace_wrep(buffer)
            elif rule == V2_REPLACE_WREP:
                v2_replace_wrep(buffer)
            elif rule == V1_SPEC_ADD_SPACES or rule == V2_SPEC_ADD_SPACES:
                replace(buffer, "/", " / ")
                replace(buffer, "#", " # ")
                if rule == V1_SPEC_ADD_SPACES:
                    replace(buffer, "\n", " \n ")
                else:
                    replace(buffer, "\\", " \\ ")
            elif rule == V2_REPLACE_ALL_CAPS:
                replace_all_caps_or_maj(buffer, "xxup ", b"a")
            elif rule == V2_REPLACE_MAJ:
                replace_all_caps_or_maj(buffer, "xxmaj ", b"A")
            elif rule == V2_LOWERCASE_LETTERS:
                cut(buffer, 0, buffer.text.size)
                append_lowered(&buffer.revised, buffer.text.data, buffer.text.size)
            elif rule == STRIP_SPACES:
                strip(&buffer.text, 0, False)
            else:
                strip(&buffer.text, 0, True)
                write(buffer, "xxbos ")
            commit(buffer)
        return 0


cdef int write_count(TextBuffer buffer, const char* marker, size_t count) except -1 nogil:
    """Write the marker, which has a space on each side, then the count and a space."""
    cdef uint8_t[24] digits
    cdef size_t start = 23
    digits[23] = b" "
    while count:
        start -= 1
        digits[start] = 48 + count % 10
        count //= 10
    write(buffer, marker)
    buffer.revised.append(digits + start, 24 - start)
    return 0


cdef int rm_useless_spaces(TextBuffer buffer) except -1 nogil:
    cdef size_t stop, start = locate(buffer, 0, "  ", 2)
    while start < buffer.text.size:
        stop = start + 2
        while stop < buffer.text.size and buffer.text[stop] == b" ":
            stop += 1
        cut(buffer, start + 1, stop)
        start = locate(buffer, stop, "  ", 2)
    return 0


cdef int spec_add_and_rm_useless_spaces(Bytes* out, TextBuffer buffer, uint8_t third) except -1 nogil:
    """`spec_add_spaces` and then `rm_useless_spaces`, in one pass that appends to `out`."""
    cdef const uint8_t* block
    cdef uint8_t* end
    cdef size_t base, bit, copied, size = buffer.text.size
    cdef uint64_t special, spaces, after_space, changes, last_space = 0
    for base in range(0, size, 64):
        tick(&buffer.steps, 4)
        block, copied = buffer.text.data + base, 0
        out.reserve(3 * 64)
        end = out.data + out.size
        special = bits64_of(lanes64_equal(block, b"/") | lanes64_equal(block, b"#") | lanes64_equal(block, third))
        spaces = bits64_of(lanes64_equal(block, b" "))
        # Where what has been written so far ends in a space.
        after_space = (special | spaces) << 1 | last_space
        last_space = (special | spaces) >> 63
        changes = (special | spaces & after_space) & valid_bits(size - base)
        memcpy(end, block, 64)
        while changes:
            # A special character gets its spaces, or a space is dropped, with no branch for which.
            bit = lowest_bit(changes)
            changes &= changes - 1
            end += bit - copied
            end[0] = b" "
            end += ~after_space >> bit & 1
            end[0], end[1] = block[bit], b" "
            end += 2 * (special >> bit & 1)
            copied = bit + 1
            memcpy(end, block + copied, 64)
        out.size = end - out.data + min(size - base, <size_t>64) - copied
    return 0


cdef int replace_rep(TextBuffer buffer, size_t least) except -1 nogil:
    cdef const uint8_t* text = buffer.text.data
    cdef size_t width, stop, start = 0, end = buffer.text.size
    cdef uint32_t candidates
    while start < end:
        # A run starts at a byte that the next ones repeat, or else at a wider character.
        candidates = bits_of(
            lanes_alike(text + start, text + start + 1) & lanes_alike(text + start, text + start + 2)
            & lanes_alike(text + start, text + start + least - 1) | lanes_not_ascii(text + start)
        )
        if not candidates:
            start += 16
            continue
        start += lowest_bit(candidates)
        if start >= end:
            break
        tick(&buffer.steps, 1)
        width = char_size(text[start])
        stop = start + width
        while stop < end and char_at(text + stop) == char_at(text + start):
            stop += width
        if stop - start >= least * width and not is_space(char_at(text + start)):
            cut(buffer, start, stop)
            write_count(buffer, " xxrep ", (stop - start) // width)
            write_original(buffer, start, start + width)
            write(buffer, " ")
        start = stop
    return 0


cdef int v1_replace_wrep(TextBuffer buffer) except -1 nogil:
    """fastai 1: a word with all that follows it up to the next word, four times or more."""
    cdef const uint8_t* text = buffer.text.data
    cdef size_t i, start, stop, size
    find_repeat_candidates(buffer, 4)
    for i in range(buffer.candidates.size):
        start = buffer.run_starts[buffer.candidates[i]]
        size = buffer.run_starts[buffer.candidates[i] + 1] - start
        if start < buffer.copied:
            continue
        stop = start + size
        while stop + size <= buffer.text.size and memcmp(text + start, text + stop, size) == 0:
            stop += size
        if stop - start >= 4 * size:
            cut(buffer, start, stop)
            write_count(buffer, " xxwrep ", 1 + count_pieces(text, start + size, stop))
            write_original(buffer, start, start + size)
            write(buffer, " ")
    return 0


cdef int v2_replace_wrep(TextBuffer buffer) except -1 nogil:
    """fastai 2: a word three times or more, with only whitespace before and between."""
    cdef const uint8_t* text = buffer.text.data
    cdef size_t i, count, word, start, stop, size, after, end = buffer.text.size
    find_repeat_candidates(buffer, 3)
    for i in range(buffer.candidates.size):
        word, after = buffer.run_starts[buffer.candidates[i]], buffer.run_starts[buffer.candidates[i] + 1]
        if is_ascii_letter(text[word + 1]) and text[word + 1] != text[after + 1]:
            continue
        start = previous_char(text, word) if word else 0
        if word and (start < buffer.copied or not is_space(char_at(text + start))):
            continue
        stop = after = end_of_letters(&buffer.text, word)
        size, count = stop - word, 1
        while True:
            while after < end and is_space(char_at(text + after)):
                after += char_size(text[after])
            if end_of_letters(&buffer.text, after) != after + size or memcmp(text + word, text + after, size):
                break
            stop = after = after + size
            count += 1
        if count >= 3:
            after = stop + char_size(text[stop]) if stop < end else stop
            cut(buffer, start, after)
            write_count(buffer, " xxwrep ", count)
            write_original(buffer, word, word + size)
            write(buffer, " ")
            write_original(buffer, stop, after)
    return 0


cdef size_t count_pieces(const uint8_t* text, size_t start, size_t stop) noexcept nogil:
    """len(text[start:stop].split())"""
    cdef size_t count = 0
    cdef bint space, after_space = True
    while start < stop:
        space = is_space(char_at(text + start))
        count += after_space and not space
        after_space = space
        start += char_size(text[start])
    return count


cdef inline int replace_all_caps_or_maj(TextBuffer buffer, const char* marker, uint8_t barred) except -1 nogil:
    """fastai 2: mark and lower each word that starts with A-Z and then has none of the 26 letters
    from `barred`, which is "a" for `replace_all_caps` and "A" for `replace_maj`."""
    cdef const uint8_t* text = buffer.text.data
    cdef size_t base, start, stop, end = buffer.text.size
    cdef uint32_t capitals
    for base in range(0, end, 16):
        capitals = bits_of(lanes_between(text + base, b"A", b"Z"))
        capitals &= ~bits_of(lanes_between(text + base + 1, barred, barred + 25)) if base + 16 < end else 0xFFFF
        while capitals:
            start = base + lowest_bit(capitals)
            capitals &= capitals - 1
            if start >= end or start and not is_space(char_at(text + previous_char(text, start))):
                continue
            stop = start + 1
            while stop < end and <uint8_t>(text[stop] - barred) >= 26 and not is_space(char_at(text + stop)):
                stop += char_size(text[stop])
            if stop == end or <uint8_t>(text[stop] - barred) >= 26:
                cut(buffer, start, stop)
                if stop - start > 1:
                    write(buffer, marker)
                append_lowered(&buffer.revised, text + start, stop - start)
    return 0


cdef inline void strip(Bytes* text, size_t first, bint all_whitespace) noexcept nogil:
    """Remove the spaces, or all whitespace, at both ends of text[first:]."""
    cdef size_t last, start = first, stop = text.size
    while start < stop and (text.data[start] == b" " or all_whitespace and is_space(char_at(text.data + start))):
        start += char_size(text.data[start])
    while start < stop:
        last = previous_char(text.data, stop)
        if not (text.data[last] == b" " or all_whitespace and is_space(char_at(text.data + last))):
            break
        stop = last
    if start > first:
        memmove(text.data + first, text.data + start, stop - start)
    text.size = first + stop - start
