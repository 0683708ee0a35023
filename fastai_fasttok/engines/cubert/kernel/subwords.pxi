# tensor2tensor's subwords: a token is escaped, then split into the longest entries that match.


@cython.final
cdef class Subwords:
    """A vocabulary of subwords. It never changes, so threads share it."""

    cdef Trie entries
    cdef Bytes in_alphabet

    def __init__(self, list entries):
        cdef Py_UCS4 character
        self.entries = Trie(entries, range(len(entries)))
        for character in set("".join(entries) + "\\_u;0123456789") - {"\n"}:
            self.in_alphabet.extend_to(<size_t>character + 1)
            self.in_alphabet[character] = True

    cdef int escape(self, const Bytes* token, Bytes* out) except -1 nogil:
        """Set `out` to the token, escaped as the entries are. A final `_` marks its end."""
        cdef size_t at = 0
        cdef uint32_t c
        out.size = 0
        while at < token.size:
            c = char_at(token.data + at)
            if c == 92 or c == 95:
                out.push(b"\\")
                out.push(b"\\" if c == 92 else b"u")
            elif c < self.in_alphabet.size and self.in_alphabet[c]:
                out.append(token.data + at, char_size(token.data[at]))
            else:
                out.reserve(16)
                out.size += snprintf(<char*>out.data + out.size, 16, "\\%u;", c)
            at += char_size(token.data[at])
        out.push(b"_")
        return 0

    cdef size_t match(self, const Bytes* escaped, Array[int32_t]* ids) except? 0 nogil:
        """Add entries to `ids` for as long as one fits. Returns how many bytes they cover."""
        cdef size_t size, end = 0
        cdef int32_t number = 0
        while True:
            size = longest_match(self.entries, ROOT, escaped.data + end, escaped.size - end, &number)
            if size == 0:
                return end
            ids.push(number)
            end += size
