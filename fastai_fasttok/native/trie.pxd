# Searches are inline here so that each model's loop compiles them in.

from libc.stdint cimport int32_t, uint8_t, uint32_t

from fastai_fasttok.native.support cimport Array

cdef enum:
    ROOT = 0
    NO_NODE = 1  # where a search ends that leaves the trie; it has no token and no children

# A node's child for a byte is the node at `base + byte`, if that one names it as its parent.
cdef struct TrieNode:
    uint32_t base
    uint32_t parent
    int32_t id  # of the token that ends here, or -1


cdef class Trie:
    cdef Array[TrieNode] nodes


cdef inline size_t child_of(const TrieNode* nodes, size_t node, uint8_t byte) noexcept nogil:
    cdef size_t child = nodes[node].base + byte
    return child if nodes[child].parent == node else NO_NODE


cdef inline size_t descend(Trie trie, size_t node, const uint8_t* text, size_t size) noexcept nogil:
    """The node that `text` leads to from `node`."""
    cdef size_t i
    for i in range(size):
        node = child_of(trie.nodes.data, node, text[i])
    return node


cdef inline size_t longest_match(
    Trie trie, size_t node, const uint8_t* text, size_t size, int32_t* number
) noexcept nogil:
    """The most bytes of `text` that lead from `node` to a token, or 0. Sets `number` to its id."""
    cdef const TrieNode* nodes = trie.nodes.data
    cdef size_t i, child, longest = 0, found = NO_NODE
    cdef bint is_token
    for i in range(size):
        child = nodes[node].base + text[i]
        if nodes[child].parent != node:
            break
        node, is_token = child, nodes[child].id >= 0
        longest = i + 1 if is_token else longest
        found = node if is_token else found
    number[0] = nodes[found].id
    return longest
