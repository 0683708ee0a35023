# WordPiece, as in BERT.

# Encoding a longer word again costs little more than looking it up would.
cdef size_t LONGEST_CACHED_WORDPIECE_WORD = 64


@cython.final
cdef class WordPiece(WordModel):
    """For BERT's pre-tokenizer, which drops whitespace and isolates punctuation."""

    cdef size_t after_prefix  # the node from which a word's later tokens are found
    cdef int32_t unk_id
    cdef size_t longest

    def __init__(self, alphabet, added_tokens, lowercases, dict vocab, str prefix, unk_id, longest):
        cdef bytes encoded = prefix.encode()
        WordModel.__init__(self, alphabet, Trie(vocab, vocab.values()), added_tokens, lowercases)
        self.after_prefix = descend(self.tokens, ROOT, encoded, len(encoded))
        self.unk_id, self.longest = unk_id, longest
        self.changing_traits &= ~PADDED  # such characters are isolated as punctuation is

    cdef bint _encode(self, const uint8_t* word, size_t size, Scratch work) except -1 nogil:
        cdef size_t end, start = 0
        work.worth_caching = size <= LONGEST_CACHED_WORDPIECE_WORD
        while start < size:
            tick(&work.ticks, 1)
            if kind_at(self.alphabet, word + start) == SPACE:
                start += char_size(word[start])
                continue
            end = end_of_bert_piece(self.alphabet, word, start, size)
            self._add_piece(word + start, end - start, &work.ids)
            start = end
        return True

    cdef inline int _add_piece(
        self, const uint8_t* piece, size_t size, Array[int32_t]* ids
    ) except -1 nogil:
        cdef size_t length, done = 0, before = ids.size, node = ROOT
        cdef int32_t number
        cdef bint fits = not is_longer(piece, size, self.longest)
        while fits and done < size:
            length = longest_match(self.tokens, node, piece + done, size - done, &number)
            if length == 0:
                break
            ids.push(number)
            done, node = done + length, self.after_prefix
        if done < size:
            ids.size = before
            ids.push(self.unk_id)
        return 0
