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
            if self.most_digits:
                end = end_of_llama_piece(self.alphabet, word, start, size, self.most_digits)
            else:
                end = end_of_gpt2_piece(self.alphabet, word, start, size, self.isolates_digits)
            if not self._add_piece(word + start, end - start, work):
                return False
            start = end
        return True

    cdef bint _add_piece(self, const uint8_t* piece, size_t size, Scratch work) except -1 nogil:
        """Merge each run of bytes that merges can join. `piece` must be padded."""
        cdef Symbol symbols[LONGEST_MERGED + 2]
        cdef size_t i, count = 0
        cdef int32_t whole = self._id_of(piece, size, &work.token) if self.ignores_merges else -1
        if whole >= 0:
            work.ids.push(whole)
            return True
        work.ids.reserve(size)
        for i in range(size):
            if self.byte_ids[piece[i]] < 0 or count == LONGEST_MERGED:
                return False
            count += 1
            symbols[count] = Symbol(self.byte_ids[piece[i]], self.byte_ranks[piece[i]][piece[i + 1]])
            if i + 1 == size or not self.may_join[piece[i]][piece[i + 1]]:
                tick(&work.ticks, 4 * count)
                merge_symbols(self, symbols, count, &work.ids)
                count = 0
        return True

    cdef int32_t _id_of(self, const uint8_t* piece, size_t size, Bytes* token) except -2 nogil:
        """The id of the token for these bytes, or -1."""
        cdef size_t i
        token.size = 0
        for i in range(size):
            push_char(token, BYTE_CHARACTERS[piece[i]])
        return self.tokens.nodes[descend(self.tokens, ROOT, token.data, token.size)].id
