# fastai's `fix_html`: a list of replacements, then `html.unescape`.

import html
import re

cdef struct Replacement:
    const char* before
    const char* after
    uint8_t rarest  # of the characters in `before`; no replacement adds it to a text that lacks it

cdef enum:
    MOST_REFERENCE_BYTES = 1 << 22


@cython.final
cdef class HtmlFixer:
    cdef list encoded_replacements
    cdef Array[Replacement] replacements
    # The characters that `html.unescape` gave for each reference so far, such as "&gt;".
    cdef IdMap references

    def __init__(self, replacements):
        cdef bytes before, after
        self.encoded_replacements = [(old.encode(), new.encode()) for old, new in replacements]
        for before, after in self.encoded_replacements:
            self.replacements.push(Replacement(before, after, max(before, key=b";\\<@".find)))
        self.references = IdMap(MOST_REFERENCE_BYTES)

    cdef int fix_html(self, TextBuffer buffer) except -1 nogil:
        cdef Replacement replacement
        cdef uint64_t absent = 0  # a bit for each rarest character that the text lacks
        for replacement in self.replacements.data[: self.replacements.size]:
            if absent >> (replacement.rarest & 63) & 1:
                continue
            if memchr(buffer.text.data, replacement.rarest, buffer.text.size):
                replace(buffer, replacement.before, replacement.after)
            else:
                absent |= <uint64_t>1 << (replacement.rarest & 63)
        cdef const uint8_t* text = buffer.text.data
        cdef size_t stop, start = locate(buffer, 0, "&", 1), end = buffer.text.size
        while start + 1 < end:
            stop = start + 1 + (text[start + 1] == b"#")
            while stop < end and (is_ascii_letter(text[stop]) or b"0" <= text[stop] <= b"9"):
                stop += 1
            if stop - start > 2:
                stop += stop < end and text[stop] == b";"
                cut(buffer, start, stop)
                self.unescape(text + start, stop - start, &buffer.revised)
            start = locate(buffer, stop, "&", 1)
        return commit(buffer)

    cdef int unescape(self, const uint8_t* reference, size_t size, Bytes* out) except -1 nogil:
        cdef const Slot* known = find_bytes(self.references, reference, size)
        cdef size_t i
        if known != NULL:
            for i in range(count_of(known)):
                push_char(out, ids_of(known)[i])
            return 0
        with gil:
            # Python refuses a number of thousands of digits. Eight are too many for a character.
            text = html.unescape(re.sub(r"#0*(\d{1,8})\d*", r"#\1", to_str(reference, size)))
            self.references.put(to_str(reference, size), map(ord, text))
            return append_str(out, text)
