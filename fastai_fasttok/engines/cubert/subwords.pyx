"""tensor2tensor's subwords: a token is escaped, then spelled by the longest entries that fit."""

cimport cython
from libc.stdint cimport uint64_t
from libc.stdio cimport snprintf

from fastai_fasttok.engines.native.rows cimport append_str
from fastai_fasttok.engines.native.support cimport char_at, char_size
from fastai_fasttok.engines.native.tables cimport Key, Slot, find, make_key

cdef enum:
    NO_ENTRY = -1


cdef inline void make_edge(Key* key, int32_t node, uint8_t byte) noexcept nogil:
    cdef uint64_t edge[2]
    edge[0], edge[1] = <uint64_t>node << 8 | byte, 0
    make_key(key, <const uint8_t*>edge, 8)


@cython.final
cdef class Subwords:
    """A vocabulary as a trie of bytes, whose root is node 0. Never changes, so threads share it."""

    def __init__(self, list entries):
        cdef Bytes spelling
        cdef Key edge
        cdef int32_t number, node, new_node
        cdef size_t i
        cdef Py_UCS4 character
        self.children = IdMap()
        self.entry_at.push(NO_ENTRY)
        for number, entry in enumerate(entries):
            spelling.size = node = 0
            append_str(&spelling, entry)
            for i in range(spelling.size):
                make_edge(&edge, node, spelling[i])
                new_node = <int32_t>self.entry_at.size
                node = self.children.add(&edge, &new_node, 1, 0).ids[0]
                if node == new_node:
                    self.entry_at.push(NO_ENTRY)
            self.entry_at[node] = number
        for character in set("".join(entries) + "\\_u;0123456789") - {"\n"}:
            self.in_alphabet.extend_to(<size_t>character + 1)
            self.in_alphabet[character] = True

    cdef int escape(self, const Bytes* token, Bytes* out) except -1 nogil:
        """Replace `out` by the token as entries spell it, where `_` marks its end."""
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
        """Add entries to `ids` for as long as one fits. Gives how many bytes they spell."""
        cdef size_t at, start, end = 0
        cdef int32_t node, longest
        cdef Key edge
        cdef const Slot* child
        while True:
            start, node, longest = end, 0, NO_ENTRY
            for at in range(start, escaped.size):
                make_edge(&edge, node, escaped.data[at])
                child = find(self.children, &edge)
                if child == NULL:
                    break
                node = child.ids[0]
                if self.entry_at[node] != NO_ENTRY:
                    longest, end = self.entry_at[node], at + 1
            if longest == NO_ENTRY:
                return end
            ids.push(longest)
