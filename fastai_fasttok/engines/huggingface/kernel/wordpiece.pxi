# BERT's model.

@cython.final
cdef class WordPiece(WordModel):
    """After BERT's pre-tokenizer, which drops whitespace and isolates punctuation."""

    cdef IdMap first, later
    cdef int32_t unk_id
    cdef size_t longest

    def __init__(self, alphabet, added_tokens, lowercases, dict vocab, str prefix, unk_id, longest):
        cdef str token
        WordModel.__init__(self, alphabet, added_tokens, lowercases)
        self.first = make_trie(list(vocab), vocab.values())
        later = [token for token in vocab if token.startswith(prefix)]
        self.later = make_trie([token[len(prefix):] for token in later], map(vocab.get, later))
        self.unk_id, self.longest = unk_id, longest

    cdef bint _encode(self, const uint8_t* word, size_t size, Scratch work) except -1 nogil:
        cdef size_t end, start = 0
        while start < size:
            tick(&work.ticks, 1)
            end = end_of_bert_piece(self.alphabet, word, start, size)
            if kind_at(self.alphabet, word + start) != SPACE:
                self._add_piece(word + start, end - start, &work.ids)
            start = end
        return True

    cdef int _add_piece(
        self, const uint8_t* piece, size_t size, Array[int32_t]* ids
    ) except -1 nogil:
        cdef size_t length, done = 0, before = ids.size
        cdef int32_t number = 0
        cdef const Slot* whole = find_bytes(self.first, piece, size)
        cdef bint fits = size <= self.longest or count_chars(piece, size) <= self.longest
        if fits and whole != NULL and count_of(whole):
            ids.push(whole.ids[0])
            return 0
        while fits and done < size:
            if done:
                length = longest_match(self.later, piece + done, size - done, &number)
            else:
                length = longest_match(self.first, piece, size, &number)
            if length == 0:
                break
            ids.push(number)
            done += length
        if done < size:
            ids.size = before
            ids.push(self.unk_id)
        return 0


cdef size_t count_chars(const uint8_t* text, size_t size) noexcept nogil:
    cdef size_t i, count = 0
    for i in range(size):
        count += text[i] & 0xC0 != 0x80
    return count
