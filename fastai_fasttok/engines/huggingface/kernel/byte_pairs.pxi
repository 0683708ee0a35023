# Byte-level BPE, as in GPT-2.

cdef enum:
    # In bytes. Shorter pieces are quicker to merge than to look up, and longer ones seldom recur.
    SHORTEST_CACHED = 3
    LONGEST_CACHED_PIECE = 128

# The character that stands for each byte in a token.
cdef uint32_t BYTE_CHARACTERS[256]
for _character in range(0x144):
    BYTE_CHARACTERS[byte_of(_character)] = _character


@cython.final
cdef class ByteLevelBPE(BPE):
    """Splits by GPT-2's pattern, or by Llama 3's if `most_digits`, its limit for a piece, is set."""

    cdef int32_t byte_ids[256]
    cdef int32_t byte_ranks[256][256]
    cdef bint ignores_merges  # for a piece that is a token
    cdef bint adds_space, isolates_digits
    cdef size_t most_digits

    def __init__(
        self, alphabet, added_tokens, dict model, bint adds_space, bint isolates_digits, most_digits
    ):
        cdef size_t first, second
        cdef dict vocab = model["vocab"]
        BPE.__init__(self, alphabet, added_tokens, model)
        self.adds_space, self.isolates_digits = adds_space, isolates_digits
        self.most_digits = most_digits
        self.ignores_merges = bool(model.get("ignore_merges"))
        for first in range(256):
            self.byte_ids[first] = vocab.get(chr(BYTE_CHARACTERS[first]), -1)
        for first in range(256):
            for second in range(256):
                self.byte_ranks[first][second] = NO_MERGE
                if self.may_join[first][second]:
                    self.byte_ranks[first][second] = rank_of(
                        self.merges, self.byte_ids[first], self.byte_ids[second]
                    )

    cdef int _note_join(self, const uint8_t* merged, size_t middle, size_t size) except -1:
        cdef uint8_t last = byte_of(char_at(merged + previous_char(merged, middle)))
        self.may_join[last][byte_of(char_at(merged + middle))] = True
        return 0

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
        cdef Symbol symbols[LONGEST_MERGED + 2]
        cdef size_t i
        cdef int32_t signs = 0
        for i in range(size):
            symbols[i + 1] = Symbol(self.byte_ids[piece[i]], self.byte_ranks[piece[i]][piece[i + 1]])
            signs |= symbols[i + 1].id
        if signs < 0:
            return False
        merge_symbols(self, symbols, size, out)
        return True
