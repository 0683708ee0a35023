# What the two kinds of BPE share: reading the merges, and applying them in the order of their ranks.

cdef enum:
    INDEX_BITS = 10
    LONGEST_MERGED = (1 << INDEX_BITS) - 1  # tokens: merging here is quadratic, unlike in `tokenizers`

# A token of a piece that is being merged, and the rank of its merge with the next.
cdef struct Symbol:
    int32_t id
    int32_t rank


cdef class BPE(WordModel):
    cdef MergeTable merges
    cdef Array[int32_t] merged_ids  # by rank
    # Whether any merge joins a token that ends in one byte to a token that starts with another.
    cdef uint8_t may_join[256][256]

    def __init__(self, stages, sought, Alphabet alphabet):
        cdef size_t middle
        cdef Array[uint64_t] pairs
        cdef Bytes token_bytes
        cdef dict vocab = stages.model["vocab"]
        cdef list merges = stages.model["merges"]
        if max(len(merges), max(vocab.values(), default=0)) >= NO_MERGE:
            raise OverflowError("too many tokens to pack")
        WordModel.__init__(self, stages, sought, Trie(vocab, vocab.values()), alphabet)
        for merge in merges:
            token_bytes.size = 0
            left, right = merge.split(" ") if isinstance(merge, str) else merge
            append_str(&token_bytes, left)
            middle = token_bytes.size
            append_str(&token_bytes, right)
            pairs.push(self._add_merge(token_bytes.data, middle, token_bytes.size))
        self.merges = MergeTable()
        self.merges.fill(pairs.data, pairs.size)

    cdef uint64_t _add_merge(self, const uint8_t* merged, size_t middle, size_t size) except? 0:
        """Note the merge of the tokens before and after `middle`, and return their packed ids."""
        cdef const TrieNode* nodes = self.tokens.nodes.data
        cdef size_t node = descend(self.tokens, ROOT, merged, middle)
        cdef int32_t left = nodes[node].id
        cdef int32_t right = nodes[descend(self.tokens, ROOT, merged + middle, size - middle)].id
        cdef int32_t both = nodes[descend(self.tokens, node, merged + middle, size - middle)].id
        if not 0 < middle < size or min(left, right, both) < 0:
            raise ValueError("a merge of a token that is empty or not in the vocabulary")
        self.merged_ids.push(both)
        self._note_join(merged, middle, size)
        return pack_pair(left, right)

    cdef int _note_join(self, const uint8_t* merged, size_t middle, size_t size) except -1:
        """Set `may_join` for the bytes of text on either side of `middle`."""
        raise NotImplementedError


cdef inline void merge_symbols(BPE model, Symbol* symbols, size_t count, Array[int32_t]* out) noexcept nogil:
    """Add the merged ids to `out`, which has room for them.

    The tokens are at 1 to `count`, between two that are set to merge with nothing.
    """
    cdef size_t i, index
    cdef int32_t best, merged
    symbols[0].id = symbols[count + 1].id = NO_MERGE
    while True:
        best = INT32_MAX  # the rank in the high bits and the index below, so the least is the next merge
        for i in range(1, count):
            best = min(best, symbols[i].rank << INDEX_BITS | <int32_t>i)
        if best >> INDEX_BITS == NO_MERGE:
            break
        merged = model.merged_ids.data[best >> INDEX_BITS]
        index, count = best & LONGEST_MERGED, count - 1
        symbols[index].id = merged
        if count == 1:
            break
        symbols[index - 1].rank = rank_of(model.merges, symbols[index - 1].id, merged)
        symbols[index].rank = rank_of(model.merges, merged, symbols[index + 2].id)
        memmove(symbols + index + 1, symbols + index + 2, (count + 1 - index) * sizeof(Symbol))
    for i in range(count):
        out.data[out.size + i] = symbols[i + 1].id
    out.size += count
