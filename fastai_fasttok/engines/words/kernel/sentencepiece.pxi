# SentencePiece by the word.
#
# A Unigram model's pieces for a word can depend on the words before it: the library adds up a row's
# scores in 32-bit floats, and their rounding turns ties and near ties. So a word's tag in the cache
# has what the word adds to that sum, and the sum from which rounding could change its pieces. A row
# that reaches such a sum goes whole to the library.

from libc.math cimport INFINITY, log2

from fastai_fasttok.native.trie cimport NO_NODE, TrieNode, child_of, descend

cdef enum:
    WORD_MARK = 0x2581  # ▁
    LONGEST_WORD = 256  # bytes, once normalized
    # A tag is the word's cost, followed by these bits for the logarithm of the sum that is too much.
    LIMIT_BITS = 5
    NO_LIMIT = 31
    MOST_COST = 1 << 18
    ASK_LIBRARY = 0  # the tag of a word for which any sum is too much

# The best way to split the start of a word: its score, the next best score, and its last piece.
cdef struct BestPath:
    double score, runner_up
    size_t last_start


@cython.final
cdef class PieceModel:
    """Splits normalized text. A user-defined piece has an infinite score. Threads share it."""

    cdef Trie trie, user_defined
    cdef Array[double] scores
    cdef double unknown_score
    cdef bint is_bpe, has_byte_fallback, keeps_ascii

    def __init__(self, dict scores, bint is_bpe, bint has_byte_fallback, bint keeps_ascii):
        self.trie = Trie(scores, range(len(scores)))
        user_defined = [piece for piece, score in scores.items() if score == INFINITY]
        self.user_defined = Trie(user_defined, range(len(user_defined)))
        for score in scores.values():
            self.scores.push(score)
        self.unknown_score = min(scores.values()) - 10
        self.is_bpe, self.has_byte_fallback, self.keeps_ascii = is_bpe, has_byte_fallback, keeps_ascii

    cdef inline double score_of(self, const uint8_t* piece, size_t size) noexcept nogil:
        cdef int32_t number = self.trie.nodes[descend(self.trie, ROOT, piece, size)].id
        return -INFINITY if number < 0 else self.scores[number]

    cdef int split(self, const uint8_t* text, size_t size, PostRules rules, TokenBytes* out) except -1 nogil:
        """Append the pieces of some words, after the rules, and return one tag for them all."""
        cdef size_t stop, start = 0
        cdef int tag, cost = 0, limit = NO_LIMIT
        for stop in range(1, size + 1):
            if stop == size or text[stop] == 0xE2 and char_at(text + stop) == WORD_MARK:
                tag = self.split_word(text + start, stop - start, rules, out)
                cost, limit, start = cost + (tag >> LIMIT_BITS), min(limit, tag & NO_LIMIT), stop
                if cost >= MOST_COST:
                    return ASK_LIBRARY
        return cost << LIMIT_BITS | limit

    cdef int split_word(self, const uint8_t* word, size_t size, PostRules rules, TokenBytes* out) except -1 nogil:
        cdef size_t[LONGEST_WORD] ends  # of each piece, by its start
        cdef size_t stop, start = 0
        if size > LONGEST_WORD:
            return ASK_LIBRARY
        cdef int tag = self.merge_pairs(word, size, ends) if self.is_bpe else self.best_path(word, size, ends)
        while start < size:
            # A run of unknown characters is one piece.
            stop = start
            while stop < size and self.score_of(word + stop, ends[stop] - stop) == -INFINITY:
                stop = ends[stop]
            if stop == start:
                stop = ends[start]
            elif self.has_byte_fallback:
                return ASK_LIBRARY
            rules.apply(word + start, stop - start, out)
            start = stop
        return tag

    cdef int best_path(self, const uint8_t* word, size_t size, size_t* ends) noexcept nogil:
        cdef BestPath[LONGEST_WORD + 1] paths
        cdef const TrieNode* nodes = self.trie.nodes.data
        cdef size_t start = 0, stop, node, additions = 0
        cdef double score, doubt = 0, margin = INFINITY
        for stop in range(size + 1):
            paths[stop] = BestPath(-INFINITY if stop else 0, -INFINITY, 0)
        while start < size:
            stop = start + char_size(word[start])
            node = descend(self.trie, ROOT, word + start, stop - start)
            if nodes[node].id < 0:
                offer_piece(paths, start, stop, self.unknown_score)
            while node != NO_NODE:
                if nodes[node].id >= 0:
                    score = self.scores[nodes[node].id]
                    if score == INFINITY:
                        # The library's versions score a user-defined piece this close to 0.
                        score, doubt = 0, doubt + 0.1 * (stop - start)
                    offer_piece(paths, start, stop, score)
                node, stop = child_of(nodes, node, word[stop]) if stop < size else <size_t>NO_NODE, stop + 1
            start, additions = start + char_size(word[start]), additions + 1
        stop = size
        while stop:
            margin = min(margin, paths[stop].score - paths[stop].runner_up)
            ends[paths[stop].last_start] = stop
            stop, additions = paths[stop].last_start, additions + 1
        # The best path has an addition for each piece, and any other at most one for each character.
        # Below a sum of 2 ** n, each is off by at most 2 ** (n - 25). The limit is half of what that allows.
        cdef double limit = (margin - doubt) * (1 << 24) / additions
        cdef double cost = doubt - paths[size].score + 1
        if not (limit > 1 and cost < MOST_COST):
            return ASK_LIBRARY
        return <int>cost << LIMIT_BITS | <int>min(log2(limit), <double>NO_LIMIT)

    cdef int merge_pairs(self, const uint8_t* word, size_t size, size_t* ends) noexcept nogil:
        cdef size_t matched, first = 0, start = 0
        cdef int32_t unused
        while start < size:
            # User-defined pieces are matched first, and only what lies between them is merged.
            matched = longest_match(self.user_defined, ROOT, word + start, size - start, &unused)
            ends[start] = start + (matched or char_size(word[start]))
            if matched:
                self.merge_between(word, first, start, ends)
                first = ends[start]
            start = ends[start]
        self.merge_between(word, first, size, ends)
        return NO_LIMIT

    cdef void merge_between(self, const uint8_t* word, size_t first, size_t stop, size_t* ends) noexcept nogil:
        """Join the neighbours that make the piece with the best score, the first of equals, and repeat."""
        cdef double[LONGEST_WORD] joined  # the score of each piece joined with the next, by its start
        cdef size_t start, best, changed = first, changed_end = stop
        cdef double best_score
        while first < stop:
            start, best, best_score = first, first, -INFINITY
            while ends[start] < stop:
                if ends[start] >= changed and start < changed_end:
                    joined[start] = self.score_of(word + start, ends[ends[start]] - start)
                if joined[start] > best_score:
                    best, best_score = start, joined[start]
                start = ends[start]
            if best_score == -INFINITY:
                return
            ends[best] = ends[ends[best]]
            changed, changed_end = best, ends[best]


cdef inline void offer_piece(BestPath* paths, size_t start, size_t stop, double score) noexcept nogil:
    score += paths[start].score
    if score > paths[stop].score:
        paths[stop] = BestPath(score, paths[stop].score, start)
    elif score > paths[stop].runner_up:
        paths[stop].runner_up = score


@cython.final
cdef class PieceEncoder(RowEncoder):
    """Without a `model`, `library` splits every row.

    `word_rules` are the post-rules that fastai 1 applies before the model, or None.
    """

    cdef PieceModel model
    cdef object library
    cdef PostRules word_rules
    cdef TokenBytes inputs, normalized, words
    # The block's rows that go to the library, and their pieces.
    cdef Array[size_t] asked_rows
    cdef TokenRows answers

    def __init__(self, PieceModel model, library, word_rules, *arguments):
        super().__init__(*arguments)
        self.model, self.library = model, library
        self.word_rules = None if word_rules is None else PostRules(word_rules)

    cdef int find_words(self, size_t start) except -1 nogil:
        if self.model is None:  # the row is one word, which gets the tag ASK_LIBRARY
            return self.bounds.push(self.text.size)
        return RowEncoder.find_words(self, start)

    cdef int write_rows(self, IdRows out) except -1 nogil:
        cdef size_t row, first, stop, asked = 0
        self.asked_rows.size = self.inputs.text.size = self.inputs.ends.size = 0
        for row in range(self.row_bounds.size - 1):
            first, stop = self.row_bounds[row], self.row_bounds[row + 1]
            if needs_library(self.slots.data + first, stop - first):
                self.asked_rows.push(row)
                self.add_input(self.bounds[first] + 1, self.bounds[stop])
        if self.asked_rows.size:
            self.ask_library()
        for row in range(self.row_bounds.size - 1):
            if asked < self.asked_rows.size and row == self.asked_rows[asked]:
                self.answers.write_row(asked, self.post_rules, &out.ids)
                asked += 1
            else:
                first, stop = self.row_bounds[row], self.row_bounds[row + 1]
                append_words(&out.ids, self.slots.data + first, stop - first)
            out.end_row()
        return 0

    cdef int add_input(self, size_t start, size_t stop) except -1 nogil:
        """Add to `inputs` the text that fastai gives the library for these words."""
        cdef const uint8_t* text = self.text.data
        cdef Bytes* out = &self.inputs.text
        cdef size_t i, end
        if self.apply_case_rules(start, stop):
            text, start, stop = self.buffer.text.data, 0, self.buffer.text.size
        if self.word_rules is None:
            out.append_padded(text + start, stop - start)
        else:
            self.words.text.size = self.words.ends.size = 0
            while start < stop:
                tick(&self.steps, 1)
                end = start
                while end < stop and not is_space(char_at(text + end)):
                    end += char_size(text[end])
                if end > start:
                    self.word_rules.apply(text + start, end - start, &self.words)
                start = end + char_size(text[end])
            for i in range(self.words.ends.size):
                if i:
                    out.push(b" ")
                out.append_padded(token_at(&self.words, i).data, token_at(&self.words, i).size)
        self.inputs.ends.push(out.size)
        return 0

    cdef int ask_library(self) except -1 with gil:
        self.answers = TokenRows(self.tokens)
        texts = [as_str(token_at(&self.inputs, i)) for i in range(self.inputs.ends.size)]
        for pieces in self.library.split(texts):
            self.answers.add(pieces, NULL, 0)
        return 0

    cdef int encode_misses(self) except -1 nogil:
        cdef Miss* miss
        cdef Span word
        cdef size_t i, done = 0
        cdef bint all_are_plain = True
        if self.model is None:
            for i in range(self.misses.size):
                self.misses[i].is_worth_caching, self.misses[i].ids_end = False, 0
            return 0
        self.inputs.text.size = self.inputs.ends.size = 0
        for i in range(self.misses.size):
            miss = self.misses.data + i
            self.add_input(miss.start, miss.start + miss.key.size)
            all_are_plain &= self.is_plain(token_at(&self.inputs, i))
        if not all_are_plain:
            self.normalize()
        for i in range(self.misses.size):
            tick(&self.steps, 16)
            miss, word = self.misses.data + i, token_at(&self.inputs, i)
            if self.is_plain(word):
                mark_words(word, &self.buffer.text)
                word = Span(self.buffer.text.data, self.buffer.text.size)
            else:
                word, done = token_at(&self.normalized, done), done + 1
            if miss.is_worth_caching:
                miss.tag = self.model.split(word.data, word.size, self.post_rules, &self.token_bytes)
            miss.ids_end = self.token_bytes.ends.size
        return move_to_ids(&self.token_bytes, self.tokens, &self.new_ids)

    cdef bint is_plain(self, Span word) noexcept nogil:
        """Whether the normalizer changes only the word's spaces."""
        cdef size_t i
        for i in range(word.size):
            if not 0x20 <= word.data[i] < 0x7F:
                return False
        return self.model.keeps_ascii

    cdef int normalize(self) except -1 with gil:
        """Set `normalized` to the library's form of each of `inputs` that isn't plain."""
        cdef size_t i
        self.normalized.text.size = self.normalized.ends.size = 0
        for i in range(self.inputs.ends.size):
            if not self.is_plain(token_at(&self.inputs, i)):
                word = self.library.normalize(as_str(token_at(&self.inputs, i)))
                # Such a word keeps the tag ASK_LIBRARY.
                self.misses[i].is_worth_caching = word is not None
                append_str(&self.normalized.text, word or "")
                self.normalized.ends.push(self.normalized.text.size)
        return 0


cdef inline bint needs_library(const Slot** slots, size_t count) noexcept nogil:
    cdef uint64_t total = 1, too_much = 0
    cdef size_t i
    for i in range(count):
        total += tag_of(slots[i]) >> LIMIT_BITS
        too_much |= total >> (tag_of(slots[i]) & NO_LIMIT)
    return too_much != 0


cdef str as_str(Span text):
    """The library refuses a lone surrogate."""
    return (<const char*>text.data)[:text.size].decode("utf-8", "replace")


cdef int mark_words(Span text, Bytes* out) except -1 nogil:
    """Set `out` to the text without its spaces, and with ▁ before each word."""
    cdef size_t i
    out.size = 0
    for i in range(text.size):
        if text.data[i] != b" ":
            if i == 0 or text.data[i - 1] == b" ":
                push_char(out, WORD_MARK)
            out.push(text.data[i])
    return 0
