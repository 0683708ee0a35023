"""The word engine's main loop: the pre-rules, then each word's ids from the cache.

Rows are gathered into a block, and each step is done for the whole block before the next, so that
each step's code and tables stay in the CPU's cache.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memchr, memcmp, memcpy, memmove, memset, strlen

from fastai_fasttok.native.lookup cimport (
    BLOCK_WORDS, Miss, WordLookup, append_words, make_room, put_ids, start_of,
)
from fastai_fasttok.native.row_buffers cimport IdRows, Span, Utf8Rows, append_str, tick, to_str
from fastai_fasttok.native.support cimport (
    Array, Bytes, Lanes, any_of, append_positions, bits64_of, bits_of, char_at, char_size,
    first_bytes, is_alnum, is_decimal, is_lower, is_space, is_title, is_upper, lanes64_between,
    lanes64_equal, lanes64_letters, lanes64_not_ascii, lanes_alike, lanes_between, lanes_equal,
    lanes_not_ascii, load64, load_relaxed, lowest_bit, previous_char, push_char, store_release,
    to_lower, unlikely, valid_bits,
)
from fastai_fasttok.native.tables cimport (
    SHORT_KEY, IdMap, Key, Slot, append_ids, count_of, find, find_bytes, ids_of, make_key, tag_of,
)
from fastai_fasttok.native.tokens cimport TokenTable, copy_token, is_string_of
from fastai_fasttok.native.trie cimport ROOT, Trie, longest_match

# One module, so that the steps are inlined, and because each module adds seconds to the build.
# The included files share the cimports above.
include "kernel/buffer.pxi"
include "kernel/words.pxi"
include "kernel/html.pxi"
include "kernel/post_rules.pxi"
include "kernel/pre_rules.pxi"
include "kernel/matcher.pxi"
include "kernel/splitting.pxi"
include "kernel/protect.pxi"
include "kernel/later_rules.pxi"


cdef class RowEncoder(WordLookup):
    """Encodes one chunk on one thread. Each subclass splits words in its own way.

    `case_rules` are the pre-rules that run last and change each word on its own. Like the
    post-rules they run only for a cache miss, and the cache's key is the word before them.
    """

    cdef PreRules pre_rules, case_rules
    cdef PostRules post_rules
    cdef TokenTable tokens
    cdef TextBuffer buffer
    cdef TokenBytes token_bytes
    cdef Array[size_t] row_bounds  # among the block's words
    cdef char _apart_from_the_next[64]

    def __init__(
        self, PreRules pre_rules not None, PreRules case_rules not None, post_rules,
        IdMap cache, TokenTable tokens not None,
    ):
        super().__init__(cache)
        self.drops_space, self.tokens = True, tokens
        self.pre_rules, self.case_rules = pre_rules, case_rules
        self.post_rules, self.buffer = PostRules(post_rules), TextBuffer()
        self.row_bounds.push(0)

    def encode(self, Utf8Rows rows not None):
        """The `ids` and `offsets` of `rows`. The ids are those of `tokens`."""
        cdef IdRows out = IdRows()
        cdef size_t row
        with nogil:
            out.ids.reserve(rows.total_size // 3)
            for row in range(rows.spans.size):
                rows.load(row, &self.buffer.text)
                self.add_row()
                if self.bounds.size > BLOCK_WORDS or row + 1 == rows.spans.size:
                    self.look_up()
                    self.write_rows(out)
                    self.text.size, self.bounds.size, self.row_bounds.size = 0, 1, 1
        return out.arrays()

    cdef int add_row(self) except -1 nogil:
        # The look-up drops one space before each word, so a row's first word is given one.
        self.text.push(b" ")
        cdef size_t start = self.text.size
        self.pre_rules.apply(self.buffer, &self.text)
        self.find_words(start)
        self.text.size = self.bounds[self.bounds.size - 1]
        self.row_bounds.push(self.bounds.size - 1)
        return 0

    cdef int find_words(self, size_t start) except -1 nogil:
        return find_word_ends(&self.text, start, &self.bounds)

    cdef int write_rows(self, IdRows out) except -1 nogil:
        """Append the block's rows, whose words have been looked up."""
        raise NotImplementedError

    @cython.final
    cdef inline bint apply_case_rules(self, size_t start, size_t stop) except -1 nogil:
        """Put these words in `buffer`, after the case rules. False if the rules would change nothing."""
        if not (self.case_rules.rules.size and may_have_capitals(self.text.data + start, stop - start)):
            return False
        self.buffer.text.size = 0
        self.buffer.text.append_padded(self.text.data + start, stop - start)
        self.case_rules.apply_in_place(self.buffer, EVERY_TRAIT)
        return True


@cython.final
cdef class SpacyEncoder(RowEncoder):
    cdef LanguageRules language
    cdef WordSplitter splitter

    def __init__(self, LanguageRules language not None, *arguments):
        super().__init__(*arguments)
        self.language, self.splitter = language, WordSplitter(language)

    cdef int write_rows(self, IdRows out) except -1 nogil:
        cdef size_t row
        for row in range(self.row_bounds.size - 1):
            self.write_row(self.row_bounds[row], self.row_bounds[row + 1], &out.ids)
            out.end_row()
        return 0

    cdef int write_row(self, size_t word, size_t stop, Array[int32_t]* ids) except -1 nogil:
        cdef const Slot** slots = self.slots.data
        cdef Links links = self.language.links
        cdef int32_t* end = make_room(ids, stop - word)
        cdef size_t before = ids.size
        cdef uint32_t tag, last_tag = 0
        cdef const Slot* slot
        while word < stop:
            slot = slots[word]
            tag = tag_of(slot)
            if unlikely(linked(links, last_tag, tag)):
                ids.size = end - ids.data - count_of(slots[word - 1])
                word = self.write_linked_words(word - 1, stop, ids)
                end, last_tag = make_room(ids, stop - word), 0
            else:
                end, last_tag = put_ids(ids, end, slot, stop - word), tag
                word += 1
        ids.size = end - ids.data
        return tick(&self.steps, 1 + ids.size - before)

    cdef size_t write_linked_words(self, size_t first, size_t stop, Array[int32_t]* ids) except 0 nogil:
        """Tokenize together the words that a phrase may span. Returns the index after the last."""
        cdef size_t end = first + 1, start = start_of(self, first), before = ids.size
        cdef Key key
        while end < stop and linked(
            self.language.links, tag_of(self.slots[end - 1]), tag_of(self.slots[end])
        ):
            end += 1
        # They are cached as one word, since many come often, as `http: /` does.
        make_key(&key, self.text.data + start, self.bounds[end] - start)
        cdef const Slot* slot = find(self.cache, &key) if key.size <= SHORT_KEY else NULL
        if slot != NULL:
            append_ids(ids, slot)
            return end
        self.tokenize(start, self.bounds[end], False)
        move_to_ids(&self.token_bytes, self.tokens, ids)
        if key.size <= SHORT_KEY:
            self.cache.add(&key, ids.data + before, ids.size - before, 0)
        return end

    cdef int encode_misses(self) except -1 nogil:
        cdef Miss* miss
        cdef size_t i
        for i in range(self.misses.size):
            miss = self.misses.data + i
            self.tokenize(miss.start, miss.start + miss.key.size, True)
            miss.tag, miss.ids_end = self.splitter.tag, self.token_bytes.ends.size
        return move_to_ids(&self.token_bytes, self.tokens, &self.new_ids)

    cdef int tokenize(self, uint32_t start, uint32_t stop, bint is_one_word) except -1 nogil:
        """Append the tokens of these whole words to `token_bytes`."""
        cdef const uint8_t* text = self.text.data
        cdef size_t i
        cdef Range token
        if self.apply_case_rules(start, stop):
            is_one_word = False  # the rules may have added `xxup` or `xxmaj`
            text, start, stop = self.buffer.text.data, 0, self.buffer.text.size
        if is_one_word:
            self.splitter.split_one(text, start, stop)
        else:
            self.splitter.split(text, start, stop)
        for i in range(self.splitter.tokens.size):
            tick(&self.steps, 4)
            token = self.splitter.tokens[i]
            self.post_rules.apply(text + token.start, token.stop - token.start, &self.token_bytes)
        return 0


include "kernel/sentencepiece.pxi"
