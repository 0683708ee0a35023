# Tokenizes the words that the cache doesn't know, many at a time, and adds them to it.

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memset

from fastai_fasttok.native.row_buffers cimport tick
from fastai_fasttok.native.support cimport Array
from fastai_fasttok.native.tables cimport IdMap, Key, Slot, find, make_key, prefetch_key
from fastai_fasttok.native.tokens cimport TokenTable

# A word that may be new.
cdef struct Stranger:
    Key key
    uint32_t start
    # Once it is split: its tag, and how many tokens there are up to its last.
    uint32_t tag
    size_t tokens_end
    # Where its slot is wanted.
    const Slot** slot

cdef enum:
    LONGEST_CACHED_WORD = 256
    TOKEN_BATCH = 64  # look-ups whose cache misses overlap


@cython.final
cdef class Learner:
    """One thread's, for one chunk. What the shared cache doesn't take is kept in `uncached`."""

    cdef Grammar grammar
    cdef WordSplitter splitter
    cdef PostRules post_rules
    cdef IdMap words, uncached
    cdef TokenTable tokens
    cdef Array[Stranger] strangers
    cdef Spellings spellings
    cdef Array[int32_t] ids
    cdef size_t steps
    cdef char _apart_from_the_next[64]

    def __init__(self, Grammar grammar, post_rules, IdMap words, TokenTable tokens):
        self.grammar, self.words, self.tokens = grammar, words, tokens
        self.splitter = WordSplitter(grammar)
        self.post_rules = PostRules(post_rules)

    cdef int learn(self, const uint8_t* text) except -1 nogil:
        """Give each of `strangers` its slot."""
        cdef Stranger* word
        cdef size_t i, first = 0, new = 0
        # A new word often comes again within its text. These are the latest, by their hashes.
        cdef uint16_t[256] latest
        memset(latest, 0, sizeof(latest))
        for i in range(self.strangers.size):
            word = self.strangers.data + i
            word.slot[0] = known(self, &word.key)
            if word.slot[0] != NULL:
                continue
            if not (new and is_same(&word.key, &self.strangers[latest[word.key.hash & 255]].key)):
                self.splitter.split_one(text, word.start, word.start + word.key.size)
                spell(self, text)
            word.tag, word.tokens_end = self.splitter.tag, self.spellings.ends.size
            latest[word.key.hash & 255] = <uint16_t>new
            self.strangers[new] = word[0]
            new += 1
        self.ids.size = 0
        number(self, &self.ids)
        for i in range(new):
            word = self.strangers.data + i
            word.slot[0] = keep(self, word, self.ids.data + first, word.tokens_end - first)
            tick(&self.steps, word.tokens_end - first)
            first = word.tokens_end
        self.strangers.size = 0
        return 0

    cdef int tokenize(
        self, const uint8_t* text, uint32_t start, uint32_t stop, Array[int32_t]* ids
    ) except -1 nogil:
        """Add the ids of several words, without the cache."""
        self.splitter.split(text, start, stop)
        spell(self, text)
        return number(self, ids)


cdef inline bint is_same(const Key* key, const Key* other) noexcept nogil:
    return key.low == other.low and key.high == other.high


cdef inline const Slot* known(Learner self, const Key* key) noexcept nogil:
    cdef const Slot* slot = find(self.words, key)
    return find(self.uncached, key) if slot == NULL and self.uncached is not None else slot


cdef const Slot* keep(Learner self, const Stranger* word, const int32_t* ids, size_t count) except NULL nogil:
    cdef const Slot* slot = NULL
    if count == 0:  # it was met just before, and not split again
        slot = known(self, &word.key)
    if slot == NULL and word.key.size <= LONGEST_CACHED_WORD:
        slot = self.words.add(&word.key, ids, count, word.tag)
    if slot != NULL:
        return slot
    if self.uncached is None:
        with gil:
            self.uncached = IdMap()
    return self.uncached.add(&word.key, ids, count, word.tag)


cdef inline int spell(Learner self, const uint8_t* text) except -1 nogil:
    """Add the splitter's tokens, after the post-rules, to `spellings`."""
    cdef size_t i
    cdef Range token
    for i in range(self.splitter.tokens.size):
        tick(&self.steps, 4)
        token = self.splitter.tokens[i]
        self.post_rules.apply(text + token.start, token.stop - token.start, &self.spellings)
    return 0


cdef int number(Learner self, Array[int32_t]* ids) except -1 nogil:
    """Move `spellings` to the end of `ids`, as their numbers."""
    cdef const uint8_t* text = self.spellings.text.data
    cdef const size_t* ends = self.spellings.ends.data
    cdef Key[TOKEN_BATCH] keys
    cdef size_t i, count, first = 0, start = 0
    while first < self.spellings.ends.size:
        tick(&self.steps, TOKEN_BATCH)
        count = min(self.spellings.ends.size - first, <size_t>TOKEN_BATCH)
        for i in range(count):
            make_key(keys + i, text + start, ends[first + i] - start)
            prefetch_key(self.tokens.ids, keys + i)
            start = ends[first + i]
        for i in range(count):
            ids.push(self.tokens.intern_key(keys + i, text + ends[first + i] - keys[i].size))
        first += count
    self.spellings.text.size = self.spellings.ends.size = 0
    return 0
