# Finds the offsets of tokens, by matching the tokens one after another against the normalized text.
#
# The tokens must join up to the whole text. So a row that the aligner doesn't understand is
# noticed, and left to `tokenizers`.

# A row of the result. `leading` and `trailing` count the token's spaces, for trimming.
cdef struct TokenOffsets:
    int32_t start, end, word, leading, trailing


cdef class Aligner:
    """Aligns the rows of one column. Each subclass reads the tokens of one kind of model."""

    cdef Alphabet alphabet
    cdef list itos
    cdef dict added  # by id: the `AddedToken`, and its content when normalized
    cdef Bytes is_added  # by id
    cdef int32_t unk_id
    cdef str string
    cdef Bytes raw, text, token
    cdef Array[int32_t] sources
    cdef size_t position, ticks
    # The row's ids and their offsets.
    cdef const int32_t* ids
    cdef TokenOffsets* results
    cdef size_t count

    def __init__(self, stages, Alphabet alphabet not None, list itos, dict added, int32_t unk_id):
        self.alphabet, self.itos, self.added, self.unk_id = alphabet, itos, added, unk_id
        self.is_added.extend_to(len(itos))
        for number in added:
            self.is_added[number] = True

    def run(
        self,
        list texts,
        const int32_t[::1] ids,
        const int64_t[::1] offsets,
        int32_t[:, ::1] out,
        bint needs_words,
    ):
        """Fill `out`, which is zeros, and return the rows for which that failed."""
        cdef Utf8Rows rows = Utf8Rows(texts)
        cdef size_t row
        cdef bint aligned = False
        failed = []
        for row in range(rows.spans.size):
            self.count = offsets[row + 1] - offsets[row]
            if not self.count:
                continue
            if aligned and texts[row] == self.string:
                # A context is repeated for each of its questions.
                memcpy(&out[offsets[row], 0], self.results, self.count * sizeof(TokenOffsets))
                continue
            self.ids, self.results = &ids[offsets[row]], <TokenOffsets*>&out[offsets[row], 0]
            self.string = texts[row]
            rows.load(row, &self.raw)
            aligned = self._align(needs_words)
            if not aligned:
                failed.append(row)
        return failed

    cdef bint _align(self, bint needs_words) except -1:
        cdef size_t i, first = 0
        cdef int32_t words = 0
        self.position = self.sources.size = 0
        cdef bint sure = self.alphabet.normalize(
            self.raw.data, self.raw.size, &self.text, &self.sources, &self.ticks
        )
        if needs_words and not sure and isinstance(self, ByteAligner):
            return False  # its words depend on the characters' classes
        for i in range(self.count):
            tick(&self.ticks, 1)
            if self.ids[i] == self.unk_id and not sure:
                return False  # the unknown token has no text to check
            added = self.added[self.ids[i]] if self.is_added[self.ids[i]] else None
            if added is not None and self._read_added(i, added[0], added[1]):
                if not self._is_plainly_added(self.results[i], added[0]):
                    return False
                self._find_words(first, i)
                first = i + 1
            elif not self._read(i, i == first):
                return False
        self._find_words(first, self.count)
        # So far `word` has said whether the token starts one.
        for i in range(self.count):
            words += self.results[i].word or i == 0
            self.results[i].word = words - 1
        return self._after_spaces() == self.text.size

    cdef bint _read(self, size_t i, bint opens) except -1:
        """Read token `i`. `opens` says that it starts the text or follows an added token."""
        return False

    cdef int _find_words(self, size_t first, size_t stop) except -1:
        """Mark the tokens of this range that start words, if reading them couldn't tell."""
        return 0

    cdef bint _read_added(self, size_t i, token, str normalized) except -1:
        self.token.size = 0
        append_str(&self.token, normalized)
        cdef size_t start = self.position if self._is_at(self.position) else self._after_spaces()
        if not self._is_at(start):
            return False
        cdef size_t end = start + self.token.size
        start, self.position = self.position if token.lstrip else start, end
        self._take(i, start, self._after_spaces() if token.rstrip else end)
        cdef TokenOffsets* result = self.results + i
        found = self.string[result.start : result.end]
        result.word = True
        result.leading, result.trailing = len(found) - len(found.lstrip()), len(found) - len(found.rstrip())
        return True

    cdef bint _is_plainly_added(self, TokenOffsets result, token) except -1:
        """The model may give the same id for other text, and a normalizer may hide whitespace."""
        found = self.string[result.start : result.end]
        if token.lstrip or token.rstrip:
            before = self.string[result.start - 1 : result.start] if token.lstrip else ""
            after = self.string[result.end : result.end + 1] if token.rstrip else ""
            if before.isspace() or after.isspace():
                return False
            found = found.strip()
        return not token.single_word and (found == token.content or token.normalized)

    cdef int _load_token(self, size_t i, Py_ssize_t skipped) except -1:
        cdef str token = self.itos[self.ids[i]]
        cdef Py_ssize_t index
        self.token.size = 0
        if PyUnicode_IS_ASCII(token):
            self.token.append(<const uint8_t*>PyUnicode_DATA(token) + skipped, len(token) - skipped)
            return 0
        for index in range(skipped, len(token)):
            push_char(&self.token, PyUnicode_READ_CHAR(token, index))
        return 0

    cdef bint _is_at(self, size_t start) noexcept:
        cdef size_t size = self.token.size
        return 0 < size <= self.text.size - start and not memcmp(
            self.text.data + start, self.token.data, size
        )

    cdef size_t _after_spaces(self) noexcept:
        return end_of_run(self.alphabet, self.text.data, self.position, self.text.size, 1 << SPACE)

    cdef bint _take(self, size_t i, size_t start, size_t end) noexcept:
        """Give token `i` these bytes. An added space has no bytes, and gets the next character."""
        if start >= self.text.size:
            return False
        self.results[i].start = self.sources[start]
        self.results[i].end = self.sources[max(end, start + 1) - 1] + 1
        self.position = end
        return True


@cython.final
cdef class WordPieceAligner(Aligner):
    """After BERT's pre-tokenizer, with `##` before each later piece of a word."""

    cdef bint _read(self, size_t i, bint opens) except -1:
        cdef str token = self.itos[self.ids[i]]
        cdef bint continues = len(token) > 1 and token[0] == "#" and token[1] == "#"
        cdef size_t start = self._after_spaces()
        self.results[i].word = not continues
        if self.ids[i] == self.unk_id and start < self.text.size:
            end = end_of_bert_piece(self.alphabet, self.text.data, start, self.text.size)
            return self._take(i, start, end)
        self._load_token(i, 2 * continues)
        return self._is_at(start) and self._take(i, start, start + self.token.size)


@cython.final
cdef class MetaspaceAligner(Aligner):
    """For Unigram, where "▁" starts each word, and stands for a space or for nothing."""

    cdef str mark
    cdef bint drops_whitespace, joins_spaces

    def __init__(self, stages, alphabet, itos, added, unk_id):
        Aligner.__init__(self, stages, alphabet, itos, added, unk_id)
        self.mark = stages.last_pre_tokenizer["replacement"]
        self.drops_whitespace, self.joins_spaces = stages.drops_whitespace, stages.joins_spaces

    cdef bint _read(self, size_t i, bint opens) except -1:
        cdef bint marked = self._is_marked(i)
        cdef size_t start = self._after_spaces() if self.drops_whitespace else self.position
        cdef size_t rest = start
        self.results[i].word = marked or opens or start > self.position
        if self.ids[i] == self.unk_id:
            if start == self.text.size:
                return False
            rest = self._end_of_unknown(i, start)
            # Whitespace at its end may have been stripped instead.
            last = self.text.data + previous_char(self.text.data, rest)
            return kind_at(self.alphabet, last) != SPACE and self._take(i, start, rest)
        if marked and self._is_space(start):
            while self.joins_spaces and self._is_space(start + 1):
                start += 1
            rest = start + 1
        elif marked and self._is_mark(start):
            rest += self.token.size
        self._load_token(i, marked)
        if self.token.size and not self._is_at(rest):
            return False
        return self._take(i, start, rest + self.token.size)

    cdef size_t _end_of_unknown(self, size_t i, size_t start) except 0:
        """Unknown characters are fused into one token, which ends at the word's next token."""
        cdef size_t end = start + char_size(self.text[start])
        cdef bint has_next = i + 1 < self.count and not self._is_marked(i + 1)
        while end < self.text.size and not (self._is_space(end) or self._is_mark(end)):
            tick(&self.ticks, 4)
            if self.drops_whitespace and kind_at(self.alphabet, self.text.data + end) == SPACE:
                break
            if has_next:
                self._load_token(i + 1, 0)
                if self._is_at(end):
                    break
            end += char_size(self.text[end])
        return end

    cdef bint _is_marked(self, size_t i) except -1:
        cdef str token = self.itos[self.ids[i]]
        return len(token) > 0 and token[0] == self.mark[0]

    cdef bint _is_space(self, size_t index) noexcept:
        return index < self.text.size and self.text[index] == b" "

    cdef bint _is_mark(self, size_t index) except -1:
        self.token.size = 0
        push_char(&self.token, PyUnicode_READ_CHAR(self.mark, 0))
        return self._is_at(index)


@cython.final
cdef class ByteAligner(Aligner):
    """For byte-level models. The words that it finds are those of GPT-2's pattern."""

    cdef bint isolates_digits
    cdef Bytes part  # the bytes of the tokens since the last added token
    cdef Array[size_t] starts  # of those tokens, in `part`

    def __init__(self, stages, alphabet, itos, added, unk_id):
        Aligner.__init__(self, stages, alphabet, itos, added, -1)
        self.isolates_digits = stages.isolates_digits

    cdef bint _read(self, size_t i, bint opens) except -1:
        cdef str token = self.itos[self.ids[i]]
        cdef TokenOffsets* result = self.results + i
        cdef size_t j, start = self.position, size = len(token)
        if start == self.text.size or size == 0:
            return False
        if opens:
            self.part.size = self.starts.size = 0
        self.starts.push(self.part.size)
        for j in range(size):
            self.part.push(byte_of(PyUnicode_READ_CHAR(token, j)))
        cdef const uint8_t* token_bytes = self.part.data + self.part.size - size
        while <size_t>result.leading < size and token_bytes[result.leading] == b" ":
            result.leading += 1
        while <size_t>result.trailing < size and token_bytes[size - 1 - result.trailing] == b" ":
            result.trailing += 1
        cdef bint added_space = opens and result.leading and self.text[start] != b" "
        self.token.size = 0
        self.token.append(token_bytes + added_space, size - added_space)
        if self.token.size and not self._is_at(start):
            return False
        return self._take(i, start, start + self.token.size)

    cdef int _find_words(self, size_t first, size_t stop) except -1:
        cdef size_t i, end = 0
        for i in range(stop - first):
            if self.starts[i] == end:
                self.results[first + i].word = True
                end = end_of_gpt2_piece(
                    self.alphabet, self.part.data, end, self.part.size, self.isolates_digits
                )
        return 0
