"""The Hugging Face engine's main loop: it cuts texts into words, and finds each word's ids.

The ids come from the cache, from a compiled model, or else from `tokenizers`.
"""

cimport cython
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_READ_CHAR
from libc.math cimport INFINITY, fabs
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memchr, memcmp, memcpy, memmove

from fastai_fasttok.native.lookup cimport (
    BLOCK_WORDS, LONGEST_CACHED_WORD, Miss, WordLookup, append_words,
)
from fastai_fasttok.native.row_buffers cimport (
    IdRows, PyUnicode_IS_ASCII, Span, Utf8Rows, append_str, tick, to_str,
)
from fastai_fasttok.native.support cimport (
    Array, Bytes, any_of, append_positions, bits64_of, char_at, char_size, is_space,
    lanes64_between, lanes64_equal, lanes64_letters, load_acquire, lowest_bit, previous_char,
    push_char, store_release, valid_bits,
)
from fastai_fasttok.native.tables cimport IdMap, Key, Slot, count_of, find_bytes, ids_of, make_key, tag_of
from fastai_fasttok.native.trie cimport (
    NO_NODE, ROOT, Trie, TrieNode, child_of, descend, longest_match,
)

# One module, so that the steps are inlined, and because each module adds seconds to the build.
# The included files share the cimports above.
include "kernel/alphabet.pxi"
include "kernel/word_model.pxi"
include "kernel/wordpiece.pxi"
include "kernel/merge_table.pxi"
include "kernel/merging.pxi"
include "kernel/byte_pairs.pxi"
include "kernel/character_pairs.pxi"
include "kernel/unigram.pxi"
include "kernel/punctuation.pxi"
include "kernel/aligner.pxi"

cdef enum:
    # Whitespace before Unicode 6.3, which the regular expressions of `tokenizers` may still follow.
    MONGOLIAN_VOWEL_SEPARATOR = 0x180E
    # In bytes. A longer word, such as a Chinese sentence, is unlikely to come again.
    LONGEST_RECURRING_WORD = 64

START_MARK = chr(TEXT_START)


@cython.final
cdef class WordScanner(WordLookup):
    """Encodes one chunk on one thread.

    The words that the compiled model declines go to `tokenizers` in one batch at the end.
    Until then, the id `~i` is a placeholder for the ids of the `i`th declined word.
    """

    cdef WordModel model
    cdef bint at_breaks, after_ascii, marks_start
    cdef Bytes never_after
    cdef PunctuationCuts punctuation
    cdef size_t most_words
    cdef bint from_end
    cdef Scratch work
    cdef Array[size_t] row_ends  # for each row, the index in the block after its last word
    cdef IdRows out
    cdef Bytes is_shortened  # by row
    cdef Bytes declined_bytes
    cdef Array[size_t] declined_ends

    def __init__(self, IdMap cache, WordModel model, PunctuationCuts punctuation, cuts):
        """`cuts` is a `stages.Cuts`, and `punctuation` is its rule, compiled."""
        super().__init__(cache)
        self.model, self.punctuation = model, punctuation
        self.at_breaks, self.after_ascii, self.marks_start = cuts.at_breaks, cuts.after_ascii, cuts.marks_start
        for byte in cuts.never_after:
            self.never_after.push(byte)
        self.work, self.out = Scratch(), IdRows()
        self.declined_ends.push(0)

    def run(self, column, fallback, size_t enough=0, bint from_end=False):
        """The rows' ids and offsets. `fallback` returns the ids and offsets of a list of words.

        If `enough` is set, only that many of a row's first words are encoded, or with `from_end`
        of its last. Nearly every word has an id, but if a row then lacks some, this returns None.
        """
        cdef Utf8Rows rows = Utf8Rows(column)
        cdef size_t i
        self.most_words, self.from_end = enough, from_end
        with nogil:
            self.out.ids.reserve(rows.total_size // 3)
            for i in range(rows.spans.size):
                rows.prefetch_after(i)
                self._add_words(rows.spans[i])
                self.row_ends.push(self.bounds.size - 1)
                if self.bounds.size > BLOCK_WORDS:
                    self._write_words()
            self._write_words()
        if self.declined_ends.size > 1:
            self.out = self._with_declined_words(fallback)
        for i in range(rows.spans.size):
            if self.is_shortened[i] and <size_t>(self.out.offsets[i + 1] - self.out.offsets[i]) < enough:
                return None
        return self.out.arrays()

    cdef int _add_words(self, Span row) except -1 nogil:
        """Append the row's text and its words' ends. A long row is written as it goes."""
        cdef size_t i, base, start = self.text.size, first = self.bounds.size
        cdef bint at_punctuation = self.punctuation is not None and self.punctuation.are_safe_in(row.data, row.size)
        cdef uint64_t cuts, blank, wide, doubtful, last_blank = 1, last_wide = 0
        cdef bint is_doubtful, was_doubtful = False
        cdef LastByte last = LastByte(0, 0)
        cdef const uint8_t* block
        if self.marks_start and row.size:
            self.text.push(TEXT_START)
        self.text.append(row.data, row.size)
        for base in range(start, self.text.size, 64):
            block = self.text.data + base
            if self.at_breaks:
                cuts = bits64_of(lanes64_equal(block, 32) | lanes64_between(block, 9, 10) | lanes64_equal(block, 13))
            else:
                cuts = bits64_of(lanes64_equal(block, 32))
            if at_punctuation:
                cuts |= cuts_at_punctuation(self.punctuation, block, &last)
            blank, wide = bits64_of(lanes64_between(block, 0, 32)), bits64_of(lanes64_between(block, 0x7F, 0xFF))
            for i in range(self.never_after.size):
                blank |= bits64_of(lanes64_equal(block, self.never_after[i]))
            cuts &= ~(blank << 1 | last_blank) & valid_bits(self.text.size - base)
            # Whitespace that is not ASCII starts with one of these bytes.
            is_doubtful = wide and (
                self.after_ascii or any_of(lanes64_equal(block, 0xC2) | lanes64_between(block, 0xE1, 0xE3))
            )
            doubtful = cuts & (wide << 1 | last_wide) if is_doubtful or was_doubtful else 0
            last_blank, last_wide, was_doubtful = blank >> 63, wide >> 63, is_doubtful
            while doubtful:
                if not self._can_cut_after(previous_char(self.text.data, base + lowest_bit(doubtful))):
                    cuts ^= doubtful & -doubtful
                doubtful &= doubtful - 1
            append_positions(&self.bounds, base, cuts)
            if not self.most_words and self.bounds.size > 4 * BLOCK_WORDS:
                self._write_words(True)
            elif 0 < self.most_words <= self.bounds.size - first and not self.from_end:
                break
        if row.size:
            self.bounds.push(<uint32_t>self.text.size)
        self.is_shortened.push(0 < self.most_words < self.bounds.size - first)
        if self.is_shortened[self.is_shortened.size - 1]:
            self._drop_extra_words(first)
        return 0

    cdef void _drop_extra_words(self, size_t first) noexcept nogil:
        """Keep `most_words` words of the last row, whose first word ends at `bounds[first]`."""
        cdef size_t i, dropped, start = self.bounds[first - 1]
        cdef size_t extra = self.bounds.size - first - self.most_words
        self.bounds.size -= extra
        if self.from_end:
            dropped = self.bounds[first + extra - 1] - start
            memmove(self.text.data + start, self.text.data + start + dropped, self.text.size - start - dropped)
            for i in range(first, self.bounds.size):
                self.bounds[i] = self.bounds[i + extra] - dropped
        self.text.size = self.bounds[self.bounds.size - 1]

    cdef inline bint _can_cut_after(self, size_t character) noexcept nogil:
        cdef uint32_t code = char_at(self.text.data + character)
        return not (self.after_ascii or is_space(code) or code == MONGOLIAN_VOWEL_SEPARATOR)

    cdef int _write_words(self, bint text_goes_on=False) except -1 nogil:
        """Look up the waiting words, write their ids, and end the rows that they complete."""
        cdef size_t row, word = 0, count = self.bounds.size - 1
        self.look_up()
        for row in range(self.row_ends.size):
            append_words(&self.out.ids, self.slots.data + word, self.row_ends[row] - word)
            self.out.end_row()
            word = self.row_ends[row]
        append_words(&self.out.ids, self.slots.data + word, count - word)
        self.bounds[0] = self.bounds[count]
        self.bounds.size, self.row_ends.size = 1, 0
        if not text_goes_on:
            self.text.size = self.bounds[0] = 0
        return 0

    cdef int encode_misses(self) except -1 nogil:
        cdef Miss* miss
        cdef const uint8_t* word
        cdef size_t i
        for i in range(self.misses.size):
            tick(&self.work.ticks, 4)
            miss = self.misses.data + i
            word = self.text.data + miss.start
            if self.model is not None and self.model.encode(word, miss.key.size, self.work):
                self.new_ids.append(self.work.ids.data, self.work.ids.size)
                miss.is_worth_caching = miss.key.size <= LONGEST_RECURRING_WORD
            else:
                self.new_ids.push(~<int32_t>(self.declined_ends.size - 1))
                self.declined_bytes.append(word, miss.key.size)
                self.declined_ends.push(self.declined_bytes.size)
                miss.is_worth_caching = False
            miss.ids_end = self.new_ids.size
        return 0

    cdef IdRows _with_declined_words(self, fallback):
        """The rows with the ids from `tokenizers` for the placeholders. Those ids are cached too."""
        cdef size_t* ends = self.declined_ends.data
        cdef size_t word, row, i, stop, copied = 0
        cdef const int32_t[::1] answers
        cdef const int64_t[::1] offsets
        # Not a comprehension: Cython 3.3 frees its item twice if the list can't grow.
        words = []
        for word in range(self.declined_ends.size - 1):
            words.append(to_str(self.declined_bytes.data + ends[word], ends[word + 1] - ends[word]))
        answers, offsets = fallback(words)
        cdef IdRows filled = IdRows()
        cdef const int32_t* ids = self.out.ids.data
        cdef const int32_t* answer = &answers[0]
        cdef Key key
        with nogil:
            for word in range(self.declined_ends.size - 1):
                make_key(&key, self.declined_bytes.data + ends[word], ends[word + 1] - ends[word])
                if key.size <= LONGEST_CACHED_WORD:
                    self.cache.add(&key, answer + offsets[word], offsets[word + 1] - offsets[word], 0)
            filled.ids.reserve(self.out.ids.size + offsets[self.declined_ends.size - 1])
            for row in range(self.out.offsets.size - 1):
                stop = self.out.offsets[row + 1]
                for i in range(copied, stop):
                    if ids[i] < 0:
                        word = ~ids[i]
                        filled.ids.append(ids + copied, i - copied)
                        filled.ids.append(answer + offsets[word], offsets[word + 1] - offsets[word])
                        copied = i + 1
                filled.ids.append(ids + copied, stop - copied)
                copied = stop
                filled.end_row()
        return filled
