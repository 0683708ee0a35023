"""A vocabulary's tokens as a double-array trie of their UTF-8.

The nodes are placed depth first, so the tokens of one script lie together, and a text in that
script reads a small part of a multilingual vocabulary's memory.
"""

cimport cython
from libc.stdint cimport UINT32_MAX, uint64_t
from libc.string cimport memcpy, memset

from fastai_fasttok.native.row_buffers cimport append_str
from fastai_fasttok.native.support cimport Bytes, load64, lowest_bit

cdef enum:
    LABELS = 257  # the end of a token, which is 0, and each byte plus one
    FEW_TOKENS = 24  # up to this many are sorted by insertion
    WINDOW = 56  # indices that are tried at once
    LOOK_BACK = 512  # free indices further back are given up, which keeps building linear

cdef struct Entry:
    uint32_t next  # the index in the text of the first byte that has no node yet
    uint32_t end
    int32_t id
    uint32_t label

# A node whose children are still to be placed, and the range of the tokens that pass through it.
cdef struct Branch:
    size_t node, start, stop


@cython.final
cdef class Trie:
    """A trie never changes, so threads share it. A token that is listed twice gets its last id."""

    def __init__(self, tokens, ids):
        cdef TrieBuilder builder = TrieBuilder()
        cdef uint32_t start
        cdef int32_t number
        for token, number in zip(tokens, ids):
            start = builder.text.size
            append_str(&builder.text, token)
            builder.tokens.push(Entry(start, builder.text.size, number, 0))
        builder.build()
        self.nodes.swap(builder.nodes)

    def ids_within(self, str text not None):
        """The ids of the tokens that are any part of `text`."""
        cdef Bytes data
        cdef size_t start, end, node
        append_str(&data, text)
        found = set()
        for start in range(data.size):
            node = ROOT
            for end in range(start, data.size):
                node = child_of(self.nodes.data, node, data[end])
                if node == NO_NODE:
                    break
                if self.nodes[node].id >= 0:
                    found.add(self.nodes[node].id)
        return found


@cython.final
cdef class TrieBuilder:
    cdef Bytes text
    cdef Array[Entry] tokens, sorted_tokens
    cdef Array[Branch] branches
    cdef Array[TrieNode] nodes
    cdef Bytes taken  # a bit for each index among the nodes
    cdef size_t first_free, last_taken

    cdef int build(self) except -1:
        # Starting here keeps every base positive. The root and NO_NODE lie before.
        self.first_free = self.last_taken = 256
        self.nodes.reserve(self.text.size // 2)
        self._make_room()
        self.branches.push(Branch(ROOT, 0, self.tokens.size))
        while self.branches.size:
            self.branches.size -= 1
            self._add_children(self.branches[self.branches.size])
        return 0

    cdef int _add_children(self, Branch branch) except -1:
        cdef uint8_t[256] children
        cdef size_t[257] starts
        cdef size_t i, base, count = 0
        cdef uint32_t label = 0
        cdef Entry* token
        for i in range(branch.start, branch.stop):
            token = self.tokens.data + i
            token.label = self.text[token.next] + 1 if token.next < token.end else 0
            token.next += 1
        self._sort(self.tokens.data + branch.start, branch.stop - branch.start)
        for i in range(branch.start, branch.stop):
            token = self.tokens.data + i
            if token.label == 0:
                self.nodes[branch.node].id = token.id
            elif token.label != label:
                label = token.label
                children[count], starts[count] = label - 1, i
                count += 1
        starts[count] = branch.stop
        base = self._place(branch.node, children, count) if count else 0
        for i in range(count):
            if starts[i + 1] - starts[i] == 1:
                self._add_tail(base + children[i], self.tokens[starts[i]])
            else:
                self.branches.push(Branch(base + children[i], starts[i], starts[i + 1]))
        return 0

    cdef int _add_tail(self, size_t node, Entry token) except -1:
        """Add the rest of the only token that passes through `node`."""
        cdef size_t i
        for i in range(token.next, token.end):
            node = self._place(node, self.text.data + i, 1) + self.text[i]
        self.nodes[node].id = token.id
        return 0

    cdef int _sort(self, Entry* tokens, size_t count) except -1:
        """Sort by label, and keep the order of tokens that have the same."""
        cdef uint32_t[LABELS + 1] indices
        cdef size_t i, index
        cdef Entry token
        if count <= FEW_TOKENS:
            for i in range(1, count):
                token, index = tokens[i], i
                while index and tokens[index - 1].label > token.label:
                    tokens[index] = tokens[index - 1]
                    index -= 1
                tokens[index] = token
            return 0
        memset(indices, 0, sizeof(indices))
        for i in range(count):
            indices[tokens[i].label + 1] += 1
        for i in range(<size_t>LABELS):
            indices[i + 1] += indices[i]
        self.sorted_tokens.reserve(count)
        for i in range(count):
            self.sorted_tokens[indices[tokens[i].label]] = tokens[i]
            indices[tokens[i].label] += 1
        memcpy(tokens, self.sorted_tokens.data, count * sizeof(Entry))
        return 0

    cdef inline size_t _place(self, size_t parent, const uint8_t* children, size_t count) except? 0:
        """Take free indices for these children, whose bytes ascend, and return their base."""
        cdef size_t i, index = 0, base = self.first_free - children[0]
        cdef uint64_t fits
        while True:
            fits = (<uint64_t>1 << WINDOW) - 1
            for i in range(count):
                index = base + children[i]
                fits &= ~(load64(self.taken.data + index // 8) >> index % 8)
            if fits:
                break
            base += WINDOW
        base += lowest_bit(fits)
        self.nodes[parent].base = base
        for i in range(count):
            index = base + children[i]
            self.taken[index // 8] |= 1 << index % 8
            self.nodes[index].parent = parent
        self.last_taken = max(self.last_taken, index)
        if count == 1:
            self.first_free = index + 1
        if self.first_free + LOOK_BACK < self.last_taken:
            self.first_free = self.last_taken - LOOK_BACK
        if self.nodes.size < self.last_taken + 2 * LABELS:
            self._make_room()
        return base

    cdef int _make_room(self) except -1:
        """Any base plus any byte must be a node, so that a search needs no check of bounds."""
        while self.nodes.size < self.last_taken + 4 * LABELS:
            self.nodes.push(TrieNode(0, UINT32_MAX, -1))
        self.taken.extend_to(self.nodes.size // 8)
        return 0
