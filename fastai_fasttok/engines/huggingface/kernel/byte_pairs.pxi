# Byte-level BPE, as in GPT-2.

cdef enum:
    INDEX_BITS = 10
    LONGEST_MERGED = (1 << INDEX_BITS) - 1  # bytes: merging here is quadratic, unlike in `tokenizers`
    # In bytes. Shorter pieces are quicker to merge than to look up, and longer ones seldom recur.
    SHORTEST_CACHED = 3
    LONGEST_CACHED_PIECE = 128

# A token of a piece that is being merged, and the rank of its merge with the next.
cdef struct Symbol:
    int32_t id
    int32_t rank

# The character that stands for each byte in a token.
cdef uint32_t BYTE_CHARACTERS[256]
for _character in range(0x144):
    BYTE_CHARACTERS[byte_of(_character)] = _character


@cython.final
cdef class ByteLevelBPE(WordModel):
    """Splits by GPT-2's pattern, or by Llama 3's if `most_digits`, its limit for a piece, is set."""

    cdef MergeTable merges
    cdef Array[int32_t] merged_ids  # by rank
    cdef int32_t byte_ids[256]
    cdef int32_t byte_ranks[256][256]
    # Whether any merge joins a token that ends in one byte to a token that starts with another.
    cdef uint8_t may_join[256][256]
    cdef bint ignores_merges  # for a piece that is a token
    cdef bint adds_space, isolates_digits, ids_follow_ranks
    cdef size_t most_digits

    def __init__(
        self, alphabet, added_tokens, dict model, bint adds_space, bint isolates_digits, most_digits
    ):
        cdef size_t first, second
        cdef Array[uint64_t] pairs
        cdef Bytes token_bytes
        cdef dict vocab = model["vocab"]
        cdef list merges = model["merges"]
        if max(len(merges), max(vocab.values(), default=0)) >= NO_MERGE:
            raise OverflowError("too many tokens to pack")
        WordModel.__init__(self, alphabet, Trie(vocab, vocab.values()), added_tokens, False)
        self.adds_space, self.isolates_digits = adds_space, isolates_digits
        self.most_digits, self.ids_follow_ranks = most_digits, True
        self.ignores_merges = bool(model.get("ignore_merges"))
        for first in range(256):
            self.byte_ids[first] = vocab.get(chr(BYTE_CHARACTERS[first]), -1)
        for merge in merges:
            token_bytes.size = 0
            first = join_merge(merge, &token_bytes)
            pairs.push(self._add_merge(token_bytes.data, first, token_bytes.size))
        self.merges = MergeTable()
        self.merges.fill(pairs.data, pairs.size)
        for first in range(256):
            for second in range(256):
                self.byte_ranks[first][second] = NO_MERGE
                if self.may_join[first][second]:
                    self.byte_ranks[first][second] = rank_of(
                        self.merges, self.byte_ids[first], self.byte_ids[second]
                    )

    def ids_by_rank(self):
        """The id of each merge's result, as the bytes of int32."""
        return (<char*>self.merged_ids.data)[: self.merged_ids.size * sizeof(int32_t)]

    cdef uint64_t _add_merge(self, const uint8_t* merged, size_t middle, size_t size) except? 0:
        """Note the merge of the tokens before and after `middle`, and return their packed ids."""
        cdef const TrieNode* nodes = self.tokens.nodes.data
        cdef size_t rank = self.merged_ids.size, node = descend(self.tokens, ROOT, merged, middle)
        cdef int32_t left = nodes[node].id
        cdef int32_t right = nodes[descend(self.tokens, ROOT, merged + middle, size - middle)].id
        cdef int32_t both = nodes[descend(self.tokens, node, merged + middle, size - middle)].id
        if not 0 < middle < size or min(left, right, both) < 0:
            raise ValueError("a merge of a token that is empty or not in the vocabulary")
        self.merged_ids.push(both)
        self.ids_follow_ranks &= both - self.merged_ids[0] == <int32_t>rank
        cdef uint8_t last = byte_of(char_at(merged + previous_char(merged, middle)))
        self.may_join[last][byte_of(char_at(merged + middle))] = True
        return pack_pair(left, right)

    cdef bint _encode(self, const uint8_t* word, size_t size, Scratch work) except -1 nogil:
        cdef size_t i, end, before, start = 0
        cdef Key* key
        cdef const Slot* slot
        if self.adds_space and word[0] != SPACE_BYTE:
            word = with_first_character(SPACE_BYTE, word, size, &work.piece)
            size += 1
        work.keys.size = 0
        while start < size:
            tick(&work.ticks, 1)
            if self.most_digits:
                end = end_of_llama_piece(self.alphabet, word, start, size, self.most_digits)
            else:
                end = end_of_gpt2_piece(self.alphabet, word, start, size, self.isolates_digits)
            if end - start == size:
                return self._add_piece(word, size, work)
            work.keys.reserve(1)
            key = work.keys.data + work.keys.size
            work.keys.size += 1
            key.size, key.high = end - start, 0
            if self._is_worth_caching(word + start, end - start):
                make_key(key, word + start, end - start)
                prefetch_key(work.cache, key)
            start = end
        work.worth_caching = not is_longer(word, size, USUAL_WORD_LENGTH)
        for i in range(work.keys.size):
            tick(&work.ticks, 1)
            key = work.keys.data + i
            slot = find(work.cache, key) if key.high else NULL
            before = work.ids.size
            if slot != NULL:
                append_ids(&work.ids, slot)
            elif not self._add_piece(word, key.size, work):
                return False
            elif key.high:
                work.cache.add(key, work.ids.data + before, work.ids.size - before, 0)
            word += key.size
        return True

    cdef inline bint _is_worth_caching(self, const uint8_t* piece, size_t size) noexcept nogil:
        # A piece has the ids that it would have as a word, unless a word would gain a space.
        if not SHORTEST_CACHED <= size <= LONGEST_CACHED_PIECE or (self.adds_space and piece[0] != SPACE_BYTE):
            return False
        # In a script that the vocabulary hardly knows, merging takes a few bytes at a time.
        return piece[size - 1] < 0x80 or self._end_of_joinable(piece, 0, size) == size

    cdef inline size_t _end_of_joinable(self, const uint8_t* piece, size_t start, size_t size) noexcept nogil:
        """The first position after `start` that no merge reaches across."""
        start += 1
        while start < size and self.may_join[piece[start - 1]][piece[start]]:
            start += 1
        return start

    cdef bint _add_piece(self, const uint8_t* piece, size_t size, Scratch work) except -1 nogil:
        cdef size_t end, start = 0
        cdef int32_t whole = self._id_of(piece, size) if self.ignores_merges else -1
        if whole >= 0:
            work.ids.push(whole)
            return True
        work.ids.reserve(size)
        while start < size:
            end = self._end_of_joinable(piece, start, size)
            tick(&work.ticks, 4 * (end - start))
            if end - start == 1 and self.byte_ids[piece[start]] >= 0:
                work.ids.data[work.ids.size] = self.byte_ids[piece[start]]
                work.ids.size += 1
            elif end - start > LONGEST_MERGED or not self._merge(piece + start, end - start, &work.ids):
                return False
            start = end
        return True

    cdef int32_t _id_of(self, const uint8_t* piece, size_t size) noexcept nogil:
        """The id of the token for these bytes, or -1."""
        cdef const TrieNode* nodes = self.tokens.nodes.data
        cdef size_t i, node = ROOT
        cdef uint32_t character
        for i in range(size):
            character = BYTE_CHARACTERS[piece[i]]
            if character >= 0x80:  # two bytes of UTF-8
                node = child_of(nodes, node, 0xC0 | character >> 6)
                character = 0x80 | character & 0x3F
            node = child_of(nodes, node, character)
            if node == NO_NODE:
                break
        return nodes[node].id

    cdef bint _merge(self, const uint8_t* piece, size_t size, Array[int32_t]* out) noexcept nogil:
        """Add the ids to `out`, which has room for them. False if a byte has no token.

        `piece` must be padded.
        """
        # The tokens are at 1 to `count`, between two that merge with nothing.
        cdef Symbol symbols[LONGEST_MERGED + 2]
        cdef size_t i, index, count = size
        cdef int32_t best, merged, signs = 0
        for i in range(size):
            symbols[i + 1] = Symbol(self.byte_ids[piece[i]], self.byte_ranks[piece[i]][piece[i + 1]])
            signs |= symbols[i + 1].id
        if signs < 0:
            return False
        symbols[0].id = symbols[size + 1].id = NO_MERGE
        while True:
            best = INT32_MAX  # the rank in the high bits and the index below, so the least is the next merge
            for i in range(1, count):
                best = min(best, symbols[i].rank << INDEX_BITS | <int32_t>i)
            if best >> INDEX_BITS == NO_MERGE:
                break
            if self.ids_follow_ranks:  # which saves waiting for memory
                merged = self.merged_ids.data[0] + (best >> INDEX_BITS)
            else:
                merged = self.merged_ids.data[best >> INDEX_BITS]
            index, count = best & LONGEST_MERGED, count - 1
            symbols[index].id = merged
            if count == 1:
                break
            symbols[index - 1].rank = rank_of(self.merges, symbols[index - 1].id, merged)
            symbols[index].rank = rank_of(self.merges, merged, symbols[index + 2].id)
            memmove(symbols + index + 1, symbols + index + 2, (count + 1 - index) * sizeof(Symbol))
        for i in range(count):
            out.data[out.size + i] = symbols[i + 1].id
        out.size += count
        return True


cdef size_t join_merge(merge, Bytes* out) except? 0:
    """Put a merge's two tokens end to end into `out`, and return the size of the first."""
    cdef size_t middle
    cdef uint8_t* space
    if not isinstance(merge, str):
        left, right = merge
        append_str(out, left)
        middle = out.size
        append_str(out, right)
        return middle
    append_str(out, merge)
    space = <uint8_t*>memchr(out.data, b" ", out.size)
    if space == NULL:
        raise ValueError("a merge of one token")
    out.size -= 1
    middle = space - out.data
    if memchr(space + 1, b" ", out.size - middle):
        raise ValueError("a merge of more than two tokens")
    memmove(space, space + 1, out.size - middle)
    return middle
