# fastai's `fix_html`: a list of replacements, then `html.unescape`.

import html
import html.entities

cdef struct Replacement:
    const char* before
    size_t size
    const char* after
    uint32_t needs  # the rare characters that `before` has

cdef enum:
    DROPPED = 0x110000
    LONGEST_NAME = 33
    RARE_COUNT = 5
    AMPERSAND_OR_SEMICOLON = 0b10001

# Most texts have none of these characters, and skip the replacements that need one. Only replacing
# "amp;" writes one that wasn't there, an &, and no replacement needs an &.
cdef const char* RARE = b";\\<@&"


@cython.final
cdef class HtmlFixer:
    cdef list encoded_replacements
    cdef Array[Replacement] replacements
    cdef IdMap entities
    cdef uint32_t low_references[0xA0]

    def __init__(self, replacements):
        cdef bytes before, after
        self.encoded_replacements = [(old.encode(), new.encode()) for old, new in replacements]
        for before, after in self.encoded_replacements:
            needs = sum([1 << bit for bit in range(RARE_COUNT) if RARE[bit] in before])
            self.replacements.push(Replacement(before, len(before), after, needs))
        self.entities = IdMap()
        for name, value in html.entities.html5.items():
            self.entities.put(name, map(ord, value))
        # HTML remaps or drops many of the low numbers.
        for number in range(0xA0):
            value = html.unescape(f"&#{number};")
            self.low_references[number] = ord(value) if value else DROPPED

    cdef int fix_html(self, TextBuffer buffer) except -1 nogil:
        cdef size_t i, position
        cdef Replacement* replacement
        cdef uint32_t present = rare_characters(buffer) if buffer.traits & MARKUP else 0
        for i in range(self.replacements.size):
            replacement = &self.replacements[i]
            if replacement.needs & ~present:
                continue
            position = locate(buffer, 0, replacement.before, replacement.size)
            while position < buffer.text.size:
                cut(buffer, position, position + replacement.size)
                write(buffer, replacement.after)
                position = locate(buffer, buffer.copied, replacement.before, replacement.size)
            commit(buffer)
        if not present & AMPERSAND_OR_SEMICOLON:
            return 0
        position = locate(buffer, 0, "&", 1)
        while position + 1 < buffer.text.size:
            if buffer.text[position + 1] == b"#":
                self._replace_number(buffer, position)
            else:
                self._replace_name(buffer, position)
            position = locate(buffer, position + 1, "&", 1)
        return commit(buffer)

    cdef int _replace_number(self, TextBuffer buffer, size_t start) except -1 nogil:
        cdef const uint8_t* text = buffer.text.data
        cdef size_t end = buffer.text.size, first = start + 2
        cdef uint32_t base = 10, number = 0
        if first < end and text[first] | 32 == b"x":
            first, base = first + 1, 16
        cdef size_t stop = first
        while stop < end and digit_value(text[stop]) < base:
            number = min(number * base + digit_value(text[stop]), <uint32_t>0x110000)
            stop += 1
        if stop == first:
            return 0
        cut(buffer, start, stop + (stop < end and text[stop] == b";"))
        if number < 0xA0:
            number = self.low_references[number]
        elif 0xD800 <= number <= 0xDFFF or number > 0x10FFFF:
            number = 0xFFFD
        elif 0xFDD0 <= number <= 0xFDEF or number & 0xFFFE == 0xFFFE:
            number = DROPPED
        return 0 if number == DROPPED else push_char(&buffer.revised, number)

    cdef int _replace_name(self, TextBuffer buffer, size_t start) except -1 nogil:
        """Replace the longest entity that starts here. Some need no semicolon."""
        cdef const uint8_t* name = buffer.text.data + start + 1
        cdef size_t i, size = 0, room = min(buffer.text.size - start - 1, <size_t>LONGEST_NAME)
        cdef const Slot* entity
        while size < room and digit_value(name[size]) < 36:
            size += 1
        size += size < room and name[size] == b";"
        while size >= 2:
            entity = find_bytes(self.entities, name, size)
            if entity != NULL:
                cut(buffer, start, start + 1 + size)
                for i in range(count_of(entity)):
                    push_char(&buffer.revised, ids_of(entity)[i])
                break
            size -= 1
        return 0


cdef inline uint32_t digit_value(uint8_t c) noexcept nogil:
    """0-9, then 10-35 for letters, and 36 for anything else."""
    if b"0" <= c <= b"9":
        return c - 48
    return (c | 32) - 87 if b"a" <= c | 32 <= b"z" else 36


cdef uint32_t rare_characters(TextBuffer buffer) noexcept nogil:
    """A bit for each of `RARE` that occurs."""
    cdef size_t position, bit
    cdef uint32_t found, present = 0
    cdef const uint8_t* p
    for position in range(0, buffer.text.size, 16):
        p = buffer.text.data + position
        found = bits_of(markup_in(p))
        if found:
            found &= valid_bits(buffer.text.size - position)
            for bit in range(<size_t>RARE_COUNT):
                present |= (found & bits_of(lanes_equal(p, RARE[bit])) != 0) << bit
    return present
