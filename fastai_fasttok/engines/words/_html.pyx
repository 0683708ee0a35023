"""fastai's `fix_html`: a list of replacements, then `html.unescape`."""

cimport cython
from libc.stdint cimport uint8_t

from fastai_fasttok.engines.native.support cimport bytes_equal, lowest_bit, push_char
from fastai_fasttok.engines.native.tables cimport Slot, count_of, find_bytes, ids_of
from fastai_fasttok.engines.words._draft cimport commit, cut, locate, write

import html
import html.entities

cdef enum:
    DROPPED = 0x110000
    LONGEST_NAME = 33


@cython.final
cdef class HtmlFixer:
    def __init__(self, repairs):
        cdef bytes broken, mended
        self.spellings = [(old.encode(), new.encode()) for old, new in repairs]
        for broken, mended in self.spellings:
            self.repairs.push(Repair(broken, len(broken), mended, bool({*broken} & {*b";\\<@"})))
        self.entities = IdMap()
        for name, value in html.entities.html5.items():
            self.entities.put(name, map(ord, value))
        # HTML remaps or drops many of the low numbers.
        for number in range(0xA0):
            value = html.unescape(f"&#{number};")
            self.low_references[number] = ord(value) if value else DROPPED

    cdef int fix(self, Draft draft) except -1 nogil:
        cdef size_t i, position
        cdef Repair* repair
        cdef bint unusual = has_rare_character(draft)
        for i in range(self.repairs.size):
            repair = &self.repairs[i]
            if repair.rare and not unusual:
                continue
            position = locate(draft, 0, repair.broken, repair.size)
            while position < draft.text.size:
                cut(draft, position, position + repair.size)
                write(draft, repair.mended)
                position = locate(draft, draft.copied, repair.broken, repair.size)
            commit(draft)
        position = locate(draft, 0, "&", 1)
        while position + 1 < draft.text.size:
            if draft.text[position + 1] == b"#":
                self._replace_number(draft, position)
            else:
                self._replace_name(draft, position)
            position = locate(draft, position + 1, "&", 1)
        return commit(draft)

    cdef int _replace_number(self, Draft draft, size_t start) except -1 nogil:
        cdef const uint8_t* text = draft.text.data
        cdef size_t end = draft.text.size, first = start + 2
        cdef uint32_t base = 10, number = 0
        if first < end and text[first] | 32 == b"x":
            first, base = first + 1, 16
        cdef size_t stop = first
        while stop < end and digit_value(text[stop]) < base:
            number = min(number * base + digit_value(text[stop]), <uint32_t>0x110000)
            stop += 1
        if stop == first:
            return 0
        cut(draft, start, stop + (stop < end and text[stop] == b";"))
        if number < 0xA0:
            number = self.low_references[number]
        elif 0xD800 <= number <= 0xDFFF or number > 0x10FFFF:
            number = 0xFFFD
        elif 0xFDD0 <= number <= 0xFDEF or number & 0xFFFE == 0xFFFE:
            number = DROPPED
        return 0 if number == DROPPED else push_char(&draft.revised, number)

    cdef int _replace_name(self, Draft draft, size_t start) except -1 nogil:
        """Replace the longest entity that starts here. Some need no semicolon."""
        cdef const uint8_t* name = draft.text.data + start + 1
        cdef size_t i, size = 0, room = min(draft.text.size - start - 1, <size_t>LONGEST_NAME)
        cdef const Slot* entity
        while size < room and digit_value(name[size]) < 36:
            size += 1
        size += size < room and name[size] == b";"
        while size >= 2:
            entity = find_bytes(self.entities, name, size)
            if entity != NULL:
                cut(draft, start, start + 1 + size)
                for i in range(count_of(entity)):
                    push_char(&draft.revised, ids_of(entity)[i])
                break
            size -= 1
        return 0


cdef inline uint32_t digit_value(uint8_t c) noexcept nogil:
    """0-9, then 10-35 for letters, and 36 for anything else."""
    if b"0" <= c <= b"9":
        return c - 48
    return (c | 32) - 87 if b"a" <= c | 32 <= b"z" else 36


cdef bint has_rare_character(Draft draft) noexcept nogil:
    """Whether any of ; \\ < @ occurs. Nine texts in ten have none, and skip most repairs."""
    cdef size_t position
    cdef uint32_t found
    cdef const uint8_t* p
    for position in range(0, draft.text.size, 16):
        p = draft.text.data + position
        found = (
            bytes_equal(p, b";") | bytes_equal(p, b"\\") | bytes_equal(p, b"<") | bytes_equal(p, b"@")
        )
        if found and position + lowest_bit(found) < draft.text.size:
            return True
    return False
