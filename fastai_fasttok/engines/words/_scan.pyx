"""The word engine's main loop: rules, then each word's ids from the cache."""

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t

from fastai_fasttok.native.row_buffers cimport IdRows, Utf8Rows, tick
from fastai_fasttok.native.support cimport Array
from fastai_fasttok.native.tables cimport (
    IdMap, Key, Slot, TokenTable, append_ids, find, make_key, tag_of, prefetch_key,
)
from fastai_fasttok.engines.words._buffer cimport TextBuffer
from fastai_fasttok.engines.words._post_rules cimport PostRules
from fastai_fasttok.engines.words._pre_rules cimport PreRules
from fastai_fasttok.engines.words._runs cimport NOT_SPACE, find_runs
from fastai_fasttok.engines.words._splitting cimport Grammar, Range, WordSplitter, linked

cdef enum:
    # Words are hashed and prefetched this many at a time, so that their cache misses overlap.
    BATCH = 64
    LONGEST_CACHED_WORD = 256


def encode_rows(
    Utf8Rows rows not None,
    PreRules pre_rules not None,
    Grammar grammar not None,
    post_rules,
    IdMap words not None,
    TokenTable tokens not None,
):
    """The `ids` and `offsets` of `rows`. The ids number `tokens`."""
    cdef Scan scan = Scan(grammar, PostRules(post_rules, tokens), words)
    cdef IdRows out = IdRows()
    cdef size_t row
    with nogil:
        out.ids.reserve(rows.total_size // 4)
        for row in range(rows.spans.size):
            rows.load(row, &scan.buffer.text)
            pre_rules.apply(scan.buffer)
            scan.encode(&out.ids)
            out.end_row()
    return out.arrays()


@cython.final
cdef class Scan:
    cdef TextBuffer buffer
    cdef Grammar grammar
    cdef WordSplitter splitter
    cdef PostRules post_rules
    cdef IdMap words

    def __init__(self, Grammar grammar, PostRules post_rules, IdMap words):
        self.buffer = TextBuffer()
        self.grammar = grammar
        self.splitter = WordSplitter(grammar)
        self.post_rules = post_rules
        self.words = words

    cdef int encode(self, Array[int32_t]* ids) except -1 nogil:
        cdef const uint8_t* text = self.buffer.text.data
        cdef Key[BATCH + 2] keys
        cdef uint32_t[BATCH + 2] starts
        cdef const Slot* slot
        cdef size_t i, count, edge = 0, mark
        cdef uint32_t start, stop, tag, gap = 0
        # The group is the latest words that a phrase may span: nearly always one word alone.
        cdef Range group = Range(0, 0)
        cdef size_t group_mark = 0
        cdef uint32_t group_tag = 0
        cdef bint group_is_linked = False

        find_runs(&self.buffer.text, NOT_SPACE, &self.buffer.edges)
        # An empty last word, so that trailing whitespace is a gap like any other.
        self.buffer.edges.push(self.buffer.text.size)
        self.buffer.edges.push(self.buffer.text.size)
        cdef const uint32_t* edges = self.buffer.edges.data
        cdef size_t edge_count = self.buffer.edges.size
        while edge < edge_count:
            tick(&self.buffer.steps, BATCH)
            count = 0
            while count < BATCH and edge < edge_count:
                start, stop = edges[edge], edges[edge + 1]
                if gap < start:  # whitespace is a word too, but for one space after a word
                    make_key(keys + count, text + gap, start - gap)
                    starts[count] = gap
                    count += 1
                make_key(keys + count, text + start, stop - start)
                prefetch_key(self.words, keys + count)
                starts[count] = start
                count += start < stop
                gap = stop + (text[stop] == b" ")
                edge += 2
            for i in range(count):
                slot = find(self.words, keys + i)
                mark = ids.size
                if slot != NULL:
                    append_ids(ids, slot)
                    tag = tag_of(slot)
                else:
                    tag = self.learn(keys + i, starts[i], ids)
                if linked(self.grammar, group_tag, tag):
                    group_is_linked = True
                else:
                    if group_is_linked:
                        mark = self.redo(group, group_mark, ids)
                        self.tokenize(Range(starts[i], starts[i] + keys[i].size), ids)
                        group_is_linked = False
                    group.start, group_mark = starts[i], mark
                group.stop, group_tag = starts[i] + keys[i].size, tag
        if group_is_linked:
            self.redo(group, group_mark, ids)
        return 0

    cdef int learn(self, const Key* key, uint32_t start, Array[int32_t]* ids) except -1 nogil:
        """Tokenize a new word, cache it, and return its tag."""
        cdef size_t mark = ids.size
        self.tokenize(Range(start, start + key.size), ids)
        if key.size <= LONGEST_CACHED_WORD:
            self.words.add(key, ids.data + mark, ids.size - mark, self.splitter.tag)
        return self.splitter.tag

    cdef Py_ssize_t redo(self, Range group, size_t mark, Array[int32_t]* ids) except -1 nogil:
        """Replace the ids from `mark` on by those of linked words tokenized together."""
        ids.size = mark
        self.tokenize(group, ids)
        return ids.size

    cdef int tokenize(self, Range span, Array[int32_t]* ids) except -1 nogil:
        cdef size_t i
        cdef Range token
        self.splitter.split(self.buffer.text.data, span.start, span.stop)
        for i in range(self.splitter.tokens.size):
            tick(&self.buffer.steps, 4)
            token = self.splitter.tokens[i]
            self.post_rules.apply(self.buffer.text.data + token.start, token.stop - token.start, ids)
        return 0
