# Cuts texts into words and finds their ids: in the cache, by a model, or by the library.

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from fastai_fasttok.native.row_buffers cimport IdRows, Span, Utf8Rows, tick, to_str
from fastai_fasttok.native.support cimport (
    Array, Bytes, append_places, bytes_between, bytes_equal, char_at, is_space, lowest_bit,
    previous_char, valid_bits,
)
from fastai_fasttok.native.tables cimport (
    IdMap, Key, Slot, append_ids, find, find_many_at_home, make_key,
)

cdef enum:
    BLOCK_WORDS = 1024    # that wait to be looked up
    BATCH = 128           # look-ups whose cache misses overlap
    LONGEST_CACHED_WORD = 256  # bytes; a longer word is unlikely to come again
    # Whitespace before Unicode 6.3, which a library's regular expressions may still follow.
    MONGOLIAN_VOWEL_SEPARATOR = 0x180E

# A place in the output that waits for the ids of a word left to the library.
cdef struct Gap:
    size_t row
    size_t place
    size_t word


@cython.final
cdef class WordScanner:
    """One pass over one chunk."""

    cdef IdMap cache
    cdef WordModel model
    cdef bint at_breaks, after_ascii
    cdef Scratch work
    # Recent rows end to end, the bounds of their waiting words, and how many end each row.
    cdef Bytes text
    cdef Array[uint32_t] bounds
    cdef Array[size_t] row_ends
    cdef IdRows out
    cdef Array[Gap] gaps
    # The distinct words left to the library: their numbers, their bytes and where each ends.
    cdef IdMap deferred
    cdef Bytes deferred_bytes
    cdef Array[size_t] deferred_ends

    def __init__(self, IdMap cache not None, WordModel model, bint at_breaks, bint after_ascii):
        self.cache, self.model = cache, model
        self.at_breaks, self.after_ascii = at_breaks, after_ascii
        self.work, self.out = Scratch(), IdRows()
        self.work.cache = cache
        self.deferred_ends.push(0)

    def run(self, column, fallback):
        """The rows' ids and offsets. `fallback` gives those of a list of words."""
        cdef Utf8Rows rows = Utf8Rows(column)
        cdef size_t i
        with nogil:
            self.out.ids.reserve(rows.total_size // 3)
            self.bounds.push(0)
            for i in range(rows.spans.size):
                rows.prefetch_after(i)
                self._add_row(&rows.spans[i])
                if self.bounds.size > BLOCK_WORDS // 2 or i + 1 == rows.spans.size:
                    self._flush()
                    self.text.size = self.bounds[0] = 0
        if self.gaps.size == 0:
            return self.out.arrays()
        cdef size_t* ends = self.deferred_ends.data
        # Not a comprehension: Cython 3.3 frees its item twice if the list can't grow.
        words = []
        for i in range(self.deferred_ends.size - 1):
            words.append(to_str(self.deferred_bytes.data + ends[i], ends[i + 1] - ends[i]))
        ids, offsets = fallback(words)
        return self._fill_gaps(ids, offsets).arrays()

    cdef int _add_row(self, const Span* row) except -1 nogil:
        cdef size_t base, part, start = self.text.size
        cdef uint64_t cuts, breaks, blank, wide, doubtful, last_blank = 1, last_wide = 0
        cdef const uint8_t* block
        self.text.append(row.data, row.size)
        for base in range(start, self.text.size, 64):
            block = self.text.data + base
            cuts = breaks = blank = wide = 0
            for part in range(0, 64, 16):
                cuts |= <uint64_t>bytes_equal(block + part, 32) << part
                breaks |= <uint64_t>(bytes_between(block + part, 9, 10) | bytes_equal(block + part, 13)) << part
                blank |= <uint64_t>bytes_between(block + part, 0, 32) << part
                wide |= <uint64_t>bytes_between(block + part, 0x7F, 0xFF) << part
            cuts |= breaks if self.at_breaks else 0
            cuts &= ~(blank << 1 | last_blank) & valid_bits(self.text.size - base)
            doubtful = cuts & (wide << 1 | last_wide)
            last_blank, last_wide = blank >> 63, wide >> 63
            while doubtful:
                part = previous_char(self.text.data, base + lowest_bit(doubtful))
                if not self._can_cut_after(self.text.data + part):
                    cuts ^= doubtful & -doubtful
                doubtful &= doubtful - 1
            append_places(&self.bounds, base, cuts)
            if self.bounds.size > BLOCK_WORDS:
                self._flush()
        if row.size:
            self.bounds.push(<uint32_t>self.text.size)
        self.row_ends.push(self.bounds.size - 1)
        return 0

    cdef bint _can_cut_after(self, const uint8_t* character) noexcept nogil:
        cdef uint32_t code = char_at(character)
        return not (self.after_ascii or is_space(code) or code == MONGOLIAN_VOWEL_SEPARATOR)

    cdef int _flush(self) except -1 nogil:
        """Look up the waiting words, and end the rows that they complete."""
        cdef Key[BATCH] keys
        cdef const Slot* slots[BATCH]
        cdef const Slot* slot
        cdef Array[int32_t]* ids = &self.out.ids
        cdef size_t row, end, word = 0, first = 0, stop = 0, count = self.bounds.size - 1
        tick(&self.work.ticks, count)
        for row in range(self.row_ends.size + 1):
            end = self.row_ends[row] if row < self.row_ends.size else count
            while word < end:
                if word == stop:
                    first, stop = word, min(word + BATCH, count)
                    self._look_up(self.bounds.data + first, stop - first, keys, slots)
                slot = slots[word - first]
                if slot == NULL:
                    slot = find(self.cache, keys + word - first)
                if slot != NULL:
                    append_ids(ids, slot)
                else:
                    self._add_new_word(self.text.data + self.bounds[word], keys + word - first)
                word += 1
            if row < self.row_ends.size:
                self.out.end_row()
        self.bounds[0] = self.bounds[count]
        self.bounds.size, self.row_ends.size = 1, 0
        return 0

    cdef void _look_up(
        self, const uint32_t* bounds, size_t count, Key* keys, const Slot** slots
    ) noexcept nogil:
        """Set the slots that are found at the first try, and the rest to NULL."""
        cdef size_t[BATCH] missed
        cdef size_t i, misses = find_many_at_home(
            self.cache, self.text.data, bounds, bounds + 1, count, keys, slots, missed
        )
        for i in missed[:misses]:
            slots[i] = NULL

    cdef int _add_new_word(self, const uint8_t* word, const Key* key) except -1 nogil:
        cdef int32_t number = self.deferred_ends.size - 1
        tick(&self.work.ticks, 4)
        if self.model is not None and self.model.encode(word, key.size, self.work):
            self.out.ids.append(self.work.ids.data, self.work.ids.size)
            if key.size <= LONGEST_CACHED_WORD and self.work.worth_caching:
                self.cache.add(key, self.work.ids.data, self.work.ids.size, 0)
            return 0
        if self.deferred is None:
            with gil:
                self.deferred = IdMap()
        cdef size_t deferred = self.deferred.add(key, &number, 1, 0).ids[0]
        if deferred == <size_t>number:
            self.deferred_bytes.append(word, key.size)
            self.deferred_ends.push(self.deferred_bytes.size)
        self.gaps.push(Gap(self.out.offsets.size - 1, self.out.ids.size, deferred))
        return 0

    cdef IdRows _fill_gaps(self, const int32_t[::1] answers, const int64_t[::1] offsets):
        cdef IdRows filled = IdRows()
        cdef const int32_t* ids = &answers[0] if len(answers) else NULL
        cdef size_t* ends = self.deferred_ends.data
        cdef size_t word, row, copied = 0, gap = 0
        cdef Key key
        with nogil:
            for word in range(self.deferred_ends.size - 1):
                make_key(&key, self.deferred_bytes.data + ends[word], ends[word + 1] - ends[word])
                if key.size <= LONGEST_CACHED_WORD:
                    self.cache.add(&key, ids + offsets[word], offsets[word + 1] - offsets[word], 0)
            filled.ids.reserve(self.out.ids.size + offsets[self.deferred_ends.size - 1])
            for row in range(self.out.offsets.size - 1):
                while gap < self.gaps.size and self.gaps[gap].row == row:
                    filled.ids.append(self.out.ids.data + copied, self.gaps[gap].place - copied)
                    copied, word = self.gaps[gap].place, self.gaps[gap].word
                    filled.ids.append(ids + offsets[word], offsets[word + 1] - offsets[word])
                    gap += 1
                filled.ids.append(self.out.ids.data + copied, self.out.offsets[row + 1] - copied)
                copied = self.out.offsets[row + 1]
                filled.end_row()
        return filled
