"""Cuts texts into words and finds their ids: in the cache, by a model, or by the library."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from fastai_fasttok.engines.huggingface.subword_models cimport Scratch, WordModel
from fastai_fasttok.native.row_buffers cimport IdRows, Span, Utf8Rows, tick, to_str
from fastai_fasttok.native.support cimport (
    Array, Bytes, bytes_between, bytes_equal, char_at, is_space, lowest_bit, previous_char,
)
from fastai_fasttok.native.tables cimport (
    IdMap, Key, Slot, append_ids, find, make_key, prefetch_key,
)

cdef enum:
    TEXT_BYTES = 8192     # of short rows, scanned together
    BATCH = 512           # words that wait to be looked up
    AHEAD = 24            # look-ups whose memory is on its way
    LONGEST_CACHED = 256  # bytes; a longer word is unlikely to come again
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
    # Recent rows end to end, how much of them has been looked up, and the words that haven't.
    cdef Bytes text
    cdef size_t flushed
    cdef Array[Key] keys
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
            self.text.reserve(min(rows.total_size, <size_t>TEXT_BYTES))
            self.keys.reserve(min(rows.total_size, <size_t>BATCH) + 16)
            for i in range(rows.spans.size):
                self._add_row(&rows.spans[i])
            self._flush()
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
        cdef size_t cut, block = 0, start = 0, size = row.size
        cdef uint32_t cuts, blank, blank_before = 1
        if self.text.size + size >= self.text.capacity:
            self._flush()  # before the text that the keys point at is moved or overwritten
            self.text.size = self.flushed = 0
        self.text.append(row.data, size)
        cdef const uint8_t* text = self.text.data + self.text.size - size
        cdef Key* key = self.keys.data + self.keys.size
        while block < size:
            cuts = bytes_equal(text + block, 32)
            if self.at_breaks:
                cuts |= bytes_between(text + block, 9, 10) | bytes_equal(text + block, 13)
            blank = bytes_between(text + block, 0, 32)
            cuts &= ~(blank << 1 | blank_before)
            blank_before = blank >> 15
            if size - block < 16:
                cuts &= (1U << (size - block)) - 1
            while cuts:
                cut = block + lowest_bit(cuts)
                cuts &= cuts - 1
                if text[cut - 1] < 0x7F or self._can_cut_after(text + previous_char(text, cut)):
                    make_key(key, text + start, cut - start)
                    key += 1
                    start = cut
            block += 16
            if block >= size:
                make_key(key, text + start, size - start)
                key += 1
            self.keys.size = key - self.keys.data
            if self.keys.size >= BATCH:
                self._flush()
                key = self.keys.data
        self.row_ends.push(self.keys.size)
        return 0

    cdef bint _can_cut_after(self, const uint8_t* character) noexcept nogil:
        cdef uint32_t code = char_at(character)
        return not (self.after_ascii or is_space(code) or code == MONGOLIAN_VOWEL_SEPARATOR)

    cdef int _flush(self) except -1 nogil:
        """Look up the waiting words, and end the rows that they complete."""
        cdef const Key* keys = self.keys.data
        cdef const uint8_t* word = self.text.data + self.flushed
        cdef const Slot* slot
        cdef size_t i, row, end, start = 0, count = self.keys.size
        tick(&self.work.ticks, count)
        for i in range(min(count, <size_t>AHEAD)):
            prefetch_key(self.cache, keys + i)
        for row in range(self.row_ends.size + 1):
            end = self.row_ends[row] if row < self.row_ends.size else count
            for i in range(start, end):
                if i + AHEAD < count:
                    prefetch_key(self.cache, keys + i + AHEAD)
                slot = find(self.cache, keys + i)
                if slot != NULL:
                    append_ids(&self.out.ids, slot)
                else:
                    self._add_new_word(word, keys + i)
                word += keys[i].size
            if row < self.row_ends.size:
                self.out.end_row()
            start = end
        self.flushed = word - self.text.data
        self.keys.size = self.row_ends.size = 0
        return 0

    cdef int _add_new_word(self, const uint8_t* word, const Key* key) except -1 nogil:
        cdef int32_t number = self.deferred_ends.size - 1
        tick(&self.work.ticks, 4)
        if self.model is not None and self.model.encode(word, key.size, self.work):
            self.out.ids.append(self.work.ids.data, self.work.ids.size)
            if key.size <= LONGEST_CACHED and self.work.worth_caching:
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
                if key.size <= LONGEST_CACHED:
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
