# WordPiece, as in BERT.


@cython.final
cdef class WordPiece(WordModel):
    """For BERT's pre-tokenizer, which drops whitespace and isolates punctuation."""

    cdef size_t after_prefix  # the node from which a word's later tokens are found
    cdef int32_t unk_id
    cdef size_t longest  # in characters

    def __init__(self, stages, sought):
        cdef dict vocab = stages.model["vocab"]
        cdef bytes prefix = stages.model["continuing_subword_prefix"].encode()
        WordModel.__init__(self, stages, sought, Trie(vocab, vocab.values()), Alphabet(stages))
        self.after_prefix = descend(self.tokens, ROOT, prefix, len(prefix))
        self.unk_id, self.longest = vocab[stages.model["unk_token"]], stages.model["max_input_chars_per_word"]
        self.changing_traits &= ~PADDED  # such characters are isolated as punctuation is

    cdef bint _encode(self, const uint8_t* word, size_t size, Scratch work) except -1 nogil:
        cdef size_t end, start = 0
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
        cdef size_t i, length, characters = 0, done = 0, before = ids.size, node = ROOT
        cdef int32_t number
        for i in range(size if size > self.longest else 0):
            characters += piece[i] & 0xC0 != 0x80
        while characters <= self.longest and done < size:
            length = longest_match(self.tokens, node, piece + done, size - done, &number)
            if length == 0:
                break
            ids.push(number)
            done, node = done + length, self.after_prefix
        if done < size:
            ids.size = before
            ids.push(self.unk_id)
        return 0
