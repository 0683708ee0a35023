# fastai's pre-rules, each one linear pass over UTF-8. stock_rules.py says what they do.

cimport cython
from libc.stdint cimport uint8_t, uint32_t
from libc.stdio cimport snprintf
from libc.string cimport memcmp

from fastai_fasttok.native.row_buffers cimport Utf8Rows, tick, to_str
from fastai_fasttok.native.support cimport (
    Array, Bytes, bits_of, char_at, char_size, is_space, lanes_alike, lanes_between, lanes_equal,
    lanes_not_ascii, lowest_bit, previous_char,
)

from fastai_fasttok.engines.stock_rules import V1_REPAIRS, V2_REPAIRS

cdef enum:
    V1_HTML, V1_CHARACTERS, V1_WORDS, V1_SURROUND, SQUEEZE,
    V2_HTML, V2_CHARACTERS, V2_WORDS, V2_SURROUND, V2_ALL_CAPS, V2_CAPITALS, V2_LOWERCASE

PRE_RULES = {
    "v1.fix_html": V1_HTML,
    "v1.replace_rep": V1_CHARACTERS,
    "v1.replace_wrep": V1_WORDS,
    "v1.spec_add_spaces": V1_SURROUND,
    "v1.rm_useless_spaces": SQUEEZE,
    "v2.fix_html": V2_HTML,
    "v2.replace_rep": V2_CHARACTERS,
    "v2.replace_wrep": V2_WORDS,
    "v2.spec_add_spaces": V2_SURROUND,
    "v2.rm_useless_spaces": SQUEEZE,
    "v2.replace_all_caps": V2_ALL_CAPS,
    "v2.replace_maj": V2_CAPITALS,
    "v2.lowercase": V2_LOWERCASE,
}


@cython.final
cdef class PreRules:
    """Stock rules in any order. Threads share it, each with a `TextBuffer` of its own."""

    cdef Array[int] rules
    cdef HtmlFixer v1_fixer, v2_fixer

    def __init__(self, names):
        for name in names:
            self.rules.push(PRE_RULES[name])
        self.v1_fixer = HtmlFixer(V1_REPAIRS) if "v1.fix_html" in names else None
        self.v2_fixer = HtmlFixer(V2_REPAIRS) if "v2.fix_html" in names else None

    def rewrite(self, Utf8Rows rows not None):
        """The rows as strings again, for a rule in Python that comes next."""
        cdef TextBuffer buffer = TextBuffer()
        cdef size_t row
        texts = []
        for row in range(rows.spans.size):
            rows.load(row, &buffer.text)
            self.apply(buffer)
            texts.append(to_str(buffer.text.data, buffer.text.size))
        return texts

    cdef int apply(self, TextBuffer buffer) except -1 nogil:
        cdef size_t i
        cdef int rule
        cdef bint squeezed
        for i in range(self.rules.size):
            rule = self.rules[i]
            if rule == V1_HTML:
                self.v1_fixer.fix(buffer)
                squeeze_spaces(buffer)
            elif rule == V2_HTML:
                self.v2_fixer.fix(buffer)
            elif rule == V1_CHARACTERS or rule == V2_CHARACTERS:
                count_characters(buffer, 4 if rule == V1_CHARACTERS else 3)
            elif rule == V1_WORDS:
                count_phrases(buffer)
            elif rule == V2_WORDS:
                count_words(buffer)
            elif rule == V1_SURROUND or rule == V2_SURROUND:
                squeezed = i + 1 < self.rules.size and self.rules[i + 1] == SQUEEZE
                surround(buffer, b"\n" if rule == V1_SURROUND else b"\\", squeezed)
            elif rule == SQUEEZE:
                squeeze_spaces(buffer)
            elif rule == V2_ALL_CAPS:
                mark_words(buffer, "xxup ", b"a")
            elif rule == V2_CAPITALS:
                mark_words(buffer, "xxmaj ", b"A")
            else:
                lowercase(buffer)
            commit(buffer)
        return 0


cdef int write_count(TextBuffer buffer, const char* marker, size_t count) except -1 nogil:
    cdef char spelled[40]
    snprintf(spelled, sizeof(spelled), " %s %zu ", marker, count)
    return write(buffer, spelled)


cdef int squeeze_spaces(TextBuffer buffer) except -1 nogil:
    cdef size_t stop, start = locate(buffer, 0, "  ", 2)
    while start < buffer.text.size:
        stop = start + 2
        while stop < buffer.text.size and buffer.text[stop] == b" ":
            stop += 1
        cut(buffer, start + 1, stop)
        start = locate(buffer, stop, "  ", 2)
    return 0


cdef int surround(TextBuffer buffer, uint8_t third, bint squeezed) except -1 nogil:
    """Put spaces around each / and #, and around `third`. If they are to be `squeezed`, few spare."""
    cdef const uint8_t* text = buffer.text.data
    cdef size_t base, position
    cdef uint32_t found
    cdef Bytes* out = &buffer.revised
    for base in range(0, buffer.text.size, 16):
        found = bits_of(
            lanes_equal(text + base, b"/") | lanes_equal(text + base, b"#")
            | lanes_equal(text + base, third)
        )
        while found:
            position = base + lowest_bit(found)
            if position >= buffer.text.size:
                break
            cut(buffer, position, position + 1)
            out.size -= squeezed & (out.size > 0 and out.data[out.size - 1] == b" ")
            write(buffer, " / ")
            out.data[out.size - 2] = text[position]
            found &= found - 1
    return 0


cdef int count_characters(TextBuffer buffer, size_t least) except -1 nogil:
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
            write_count(buffer, "xxrep", (stop - start) // width)
            quote(buffer, start, start + width)
            write(buffer, " ")
        start = stop
    return 0


cdef int count_phrases(TextBuffer buffer) except -1 nogil:
    """fastai 1: a word with all that follows it up to the next word, four times or more."""
    cdef const uint8_t* text = buffer.text.data
    cdef size_t i, start, stop, size
    find_echoes(&buffer.text, &buffer.echoes)
    for i in range(0, buffer.echoes.size, 2):
        start = buffer.echoes[i]
        size = buffer.echoes[i + 1] - start
        if start < buffer.copied:
            continue
        stop = start + size
        while stop + size <= buffer.text.size and memcmp(text + start, text + stop, size) == 0:
            stop += size
        if stop - start >= 4 * size:
            cut(buffer, start, stop)
            write_count(buffer, "xxwrep", 1 + count_pieces(text, start + size, stop))
            quote(buffer, start, start + size)
            write(buffer, " ")
    return 0


cdef int count_words(TextBuffer buffer) except -1 nogil:
    """fastai 2: a word three times or more, with only whitespace before and between."""
    cdef const uint8_t* text = buffer.text.data
    cdef size_t i, count, word, start, stop, size, after, end = buffer.text.size
    find_echoes(&buffer.text, &buffer.echoes)
    for i in range(0, buffer.echoes.size, 2):
        word = buffer.echoes[i]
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
            write_count(buffer, "xxwrep", count)
            quote(buffer, word, word + size)
            write(buffer, " ")
            quote(buffer, stop, after)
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


cdef inline int mark_words(TextBuffer buffer, const char* marker, uint8_t barred) except -1 nogil:
    """Lower each word that starts with A-Z and goes on without the 26 letters from `barred`."""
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


cdef int lowercase(TextBuffer buffer) except -1 nogil:
    cdef const uint8_t* text = buffer.text.data
    cdef size_t start = 0, stop = buffer.text.size
    while start < stop and is_space(char_at(text + start)):
        start += char_size(text[start])
    while start < stop and is_space(char_at(text + previous_char(text, stop))):
        stop = previous_char(text, stop)
    cut(buffer, 0, buffer.text.size)
    write(buffer, "xxbos ")
    return append_lowered(&buffer.revised, text + start, stop - start)
