# Byte-level BPE, as in GPT-2.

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

    def __init__(self, stages, sought):
        cdef size_t first, second
        cdef dict vocab = stages.model["vocab"]
        BPE.__init__(self, stages, sought, Alphabet(stages))
        self.adds_space = stages.last_pre_tokenizer.get("add_prefix_space", True)
        self.isolates_digits, self.most_digits = stages.isolates_digits, stages.llama_digits
        self.ignores_merges = bool(stages.model.get("ignore_merges"))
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
        cdef size_t end, start = 0
        if self.adds_space and word[0] != SPACE_BYTE:
            word = with_first_character(SPACE_BYTE, word, size, &work.piece)
            size += 1
        while start < size:
            tick(&work.ticks, 1)
            if self.most_digits:
                end = end_of_llama_piece(self.alphabet, word, start, size, self.most_digits)
            else:
                end = end_of_gpt2_piece(self.alphabet, word, start, size, self.isolates_digits)
            if not self._add_piece(word + start, end - start, work):
                return False
            start = end
        return True

    cdef bint _add_piece(self, const uint8_t* piece, size_t size, Scratch work) except -1 nogil:
        """Merge each run of bytes that merges can join."""
        cdef size_t end, start = 0
        cdef int32_t whole = self._id_of(piece, size) if self.ignores_merges else -1
        if whole >= 0:
            work.ids.push(whole)
            return True
        work.ids.reserve(size)
        while start < size:
            end = start + 1
            while end < size and self.may_join[piece[end - 1]][piece[end]]:
                end += 1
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
