"""The word engine's main loop: rules, then each word's ids from the cache.

Rows are gathered into a block, and each step is done for the whole block before the next. So the
tables' memory can be asked for well before it is read, and each step's own stays in the CPU's cache.
"""

cimport cython
from libc.stdint cimport int32_t, uint32_t

from fastai_fasttok.native.row_buffers cimport IdRows, Utf8Rows, tick
from fastai_fasttok.native.support cimport Array, Bytes
from fastai_fasttok.native.tables cimport (
    IdMap, Key, Slot, append_ids, count_of, find_many_at_home, tag_of,
)
from fastai_fasttok.native.tokens cimport TokenTable

# One module, so that the steps inline each other, and since each would add seconds to the build.
include "kernel/buffer.pxi"
include "kernel/runs.pxi"
include "kernel/html.pxi"
include "kernel/post_rules.pxi"
include "kernel/pre_rules.pxi"
include "regex/matcher.pxi"
include "kernel/splitting.pxi"
include "kernel/learning.pxi"

cdef enum:
    BLOCK_WORDS = 512
    WORD_BATCH = 128  # look-ups whose cache misses overlap


def encode_rows(
    Utf8Rows rows not None,
    PreRules pre_rules not None,
    Grammar grammar not None,
    post_rules,
    IdMap words not None,
    TokenTable tokens not None,
):
    """The `ids` and `offsets` of `rows`. The ids number `tokens`."""
    cdef Block block = Block(Learner(grammar, post_rules, words, tokens))
    cdef TextBuffer buffer = TextBuffer()
    cdef IdRows out = IdRows()
    cdef size_t row
    with nogil:
        out.ids.reserve(rows.total_size // 4)
        for row in range(rows.spans.size):
            rows.load(row, &buffer.text)
            pre_rules.apply(buffer)
            block.add_row(&buffer.text)
            if block.starts.size >= BLOCK_WORDS or row + 1 == rows.spans.size:
                block.encode(out)
    return out.arrays()


@cython.final
cdef class Block:
    cdef Learner learner
    cdef Bytes text
    # For each word, its place in the text and its entry in the cache; for each row, its last word.
    cdef Array[uint32_t] starts, stops
    cdef Array[const Slot*] slots
    cdef Array[size_t] row_ends
    cdef size_t steps
    cdef char _apart_from_the_next[64]

    def __init__(self, Learner learner):
        self.learner = learner

    cdef int add_row(self, const Bytes* row) except -1 nogil:
        self.text.append(row.data, row.size)
        find_words(&self.text, self.text.size - row.size, &self.starts, &self.stops)
        self.row_ends.push(self.starts.size)
        return 0

    cdef int encode(self, IdRows out) except -1 nogil:
        cdef size_t row, word = 0, count = self.starts.size
        self.slots.reserve(count)
        while word < count:
            tick(&self.steps, WORD_BATCH)
            self.look_up(word, min(count - word, <size_t>WORD_BATCH))
            word += WORD_BATCH
            if self.learner.strangers.size >= WORD_BATCH or word >= count:
                self.learner.learn(self.text.data)
        for row in range(self.row_ends.size):
            self.write_row(self.row_ends[row - 1] if row else 0, self.row_ends[row], &out.ids)
            out.end_row()
        self.text.size = self.starts.size = self.stops.size = self.row_ends.size = 0
        return 0

    cdef int look_up(self, size_t first, size_t count) except -1 nogil:
        """Set these words' slots. Those not found at the first try go to the learner."""
        cdef const uint32_t* starts = self.starts.data + first
        cdef const uint32_t* stops = self.stops.data + first
        cdef const Slot** slots = self.slots.data + first
        cdef Key[WORD_BATCH] keys
        cdef size_t[WORD_BATCH] missed
        cdef Stranger stranger
        cdef size_t i, misses = find_many_at_home(
            self.learner.words, self.text.data, starts, stops, count, keys, slots, missed
        )
        for i in missed[:misses]:
            stranger.key, stranger.start, stranger.slot = keys[i], starts[i], slots + i
            self.learner.strangers.push(stranger)
        return 0

    cdef int write_row(self, size_t word, size_t end, Array[int32_t]* ids) except -1 nogil:
        cdef const Slot** slots = self.slots.data
        cdef Links links = self.learner.grammar.links
        cdef size_t first, before = ids.size
        cdef uint32_t tag = 0
        while word < end:
            if not linked(links, tag, tag_of(slots[word])):
                append_ids(ids, slots[word])
                tag = tag_of(slots[word])
                word += 1
                continue
            # A phrase may span these words, so they are tokenized again, together.
            first = word - 1
            ids.size -= count_of(slots[first])
            while word < end and linked(links, tag, tag_of(slots[word])):
                tag = tag_of(slots[word])
                word += 1
            self.learner.tokenize(self.text.data, self.starts[first], self.stops[word - 1], ids)
        return tick(&self.steps, 1 + ids.size - before)
