"""The look-up loop that all compiled engines share: from words to their slots in the cache.

The cache is far larger than the CPU's, so waiting for memory is much of a look-up's cost. The loop
prefetches a word's slot long before it reads it, and handles the cache misses many at a time. A small
table of the frequent words in front of the cache gains nothing.
"""

from libc.stdint cimport uint16_t, uint64_t
from libc.string cimport memcmp, memset

from fastai_fasttok.native.row_buffers cimport tick
from fastai_fasttok.native.support cimport load64, load_acquire, load_relaxed, mix, prefetch, touch
from fastai_fasttok.native.tables cimport SHORT_KEY, Slots, find, first_bucket, make_key, out_of_memory

cdef enum:
    ROUND = 2048  # words whose cache misses are handled together
    BATCH = 128   # words whose slots are prefetched before the first of them is read

# The masks that turn the 16 bytes at a word's start into its key, indexed by the word's size.
cdef struct KeyMask:
    uint64_t low, high, size, unused

cdef KeyMask KEY_MASKS[SHORT_KEY + 2]
for size in range(<int>SHORT_KEY + 1):
    ones = (1 << 8 * <object>size) - 1
    KEY_MASKS[size] = KeyMask(ones & (1 << 64) - 1, ones >> 64, <object>(size + 1) << 56, 0)
KEY_MASKS[SHORT_KEY + 1] = KeyMask(0, 0, 1, 0)  # No slot has this key, which all long words get.


cdef class WordLookup:
    """Looks up one chunk's words on one thread. Each engine's subclass encodes the cache misses.

    Word `i` is `text[bounds[i]:bounds[i + 1]]`, less a space at its start if `drops_space`.
    Words that the shared cache doesn't take are kept in `uncached`.
    """

    def __init__(self, IdMap cache not None):
        self.cache = cache
        self.text.reserve(1)
        self.bounds.push(0)

    cdef int look_up(self) except -1 nogil:
        """Set `slots` to the slot of each word."""
        cdef uint16_t[ROUND] missed
        cdef size_t size, misses, first = 0, count = self.bounds.size - 1
        self.slots.reserve(count)
        while first < count:
            size = min(count - first, <size_t>ROUND)
            tick(&self.steps, size)
            misses = probe_first_buckets(self, first, size, missed)
            search_further(self, first, missed, misses)
            if self.misses.size:
                self.new_ids.size = 0
                self.new_ids.reserve(1)
                self.encode_misses()
                add_misses(self)
            first += size
        return 0

    cdef int encode_misses(self) except -1 nogil:
        """Append the ids of each of `misses` to `new_ids`, and fill in the rest of the miss."""
        raise NotImplementedError


cdef size_t probe_first_buckets(
    WordLookup self, size_t first, size_t count, uint16_t* missed
) noexcept nogil:
    """Set the slots of the words that are in their first bucket, and list the others in `missed`.

    It has no branch that depends on a word, since the CPU couldn't predict one.
    """
    cdef Slots table = load_acquire(&self.cache.current)[0]
    cdef const uint8_t* text = self.text.data
    cdef const uint32_t* bounds = self.bounds.data + first
    cdef const Slot** slots = self.slots.data + first
    cdef int dropped = 32 if self.drops_space else -1
    cdef uint64_t[BATCH] lows, highs
    cdef const KeyMask* mask
    cdef Slot* slot
    cdef uint64_t low, high
    cdef size_t i, start, size, done = 0, misses = 0
    while done < count:
        size = min(count - done, <size_t>BATCH)
        for i in range(size):
            start = bounds[i] + (text[bounds[i]] == dropped)
            mask = KEY_MASKS + min(bounds[i + 1] - start, <size_t>SHORT_KEY + 1)
            lows[i] = load64(text + start) & mask.low
            highs[i] = load64(text + start + 8) & mask.high | mask.size
        for i in range(size):
            slots[i] = first_bucket(&table, <uint32_t>mix(lows[i], highs[i]))
            prefetch(slots[i])
        for i in range(size):
            slot = <Slot*>slots[i]
            slot += load_relaxed(&slot[1].low) == lows[i]
            high = load_acquire(&slot.high)
            slots[i], missed[misses] = slot, <uint16_t>(done + i)
            misses += (high ^ highs[i] | load_relaxed(&slot.low) ^ lows[i]) != 0
        bounds, slots, done = bounds + size, slots + size, done + size
    return misses


cdef int search_further(
    WordLookup self, size_t first, const uint16_t* missed, size_t count
) except -1 nogil:
    """Find the `missed` words' slots. An absent word goes in `misses`, or if repeated in `repeats`."""
    cdef Slots* table = load_acquire(&self.cache.current)
    cdef const Slot* slot
    cdef Miss* miss
    cdef size_t i, earlier, new = 0
    # A new word often comes again within its text. This has the latest misses, by their hashes.
    cdef uint16_t[256] latest
    self.misses.size = self.repeats.size = 0
    self.misses.reserve(count)
    memset(latest, 0, sizeof(latest))
    for i in range(count):
        miss = self.misses.data + i
        miss.word = <uint32_t>(first + missed[i])
        miss.start = start_of(self, miss.word)
        make_key(&miss.key, self.text.data + miss.start, self.bounds[miss.word + 1] - miss.start)
        prefetch(first_bucket(table, miss.key.hash) + 2 * (miss.key.size <= SHORT_KEY))
        prefetch(first_bucket(table, miss.key.hash) + 2 + 2 * (miss.key.size <= SHORT_KEY))
    for i in range(count):
        miss = self.misses.data + i
        slot = self.slots[miss.word] = find(self.cache, &miss.key)
        if slot == NULL and self.uncached is not None:
            slot = self.slots[miss.word] = find(self.uncached, &miss.key)
        if slot != NULL:
            continue
        earlier = latest[miss.key.hash & 255]
        if new and is_same(&miss.key, &self.misses[earlier].key):
            miss.start = self.misses[earlier].word  # the word whose slot the repeat will get
            self.repeats.push(miss[0])
        else:
            miss.tag, miss.is_worth_caching = 0, True
            latest[miss.key.hash & 255] = <uint16_t>new
            self.misses[new] = miss[0]
            new += 1
    self.misses.size = new
    return 0


cdef inline bint is_same(const Key* key, const Key* other) noexcept nogil:
    if key.high != other.high or key.size != other.size:
        return False
    if key.size <= SHORT_KEY:
        return key.low == other.low
    return memcmp(<const void*>key.low, <const void*>other.low, key.size) == 0


cdef int add_misses(WordLookup self) except -1 nogil:
    cdef Miss* miss
    cdef size_t i, start = 0
    cdef Slots* table = load_acquire(&self.cache.current)
    for i in range(self.misses.size):
        touch(&first_bucket(table, self.misses[i].key.hash).high)
    # A thread never waits for the cache. If it is busy, these words are added when they come again.
    if self.cache.lock.try_acquire():
        for i in range(self.misses.size):
            miss = self.misses.data + i
            if miss.is_worth_caching and miss.key.size <= LONGEST_CACHED_WORD:
                self.slots[miss.word] = self.cache.add_locked(
                    &miss.key, self.new_ids.data + start, miss.ids_end - start, miss.tag
                )
            start = miss.ids_end
        self.cache.lock.release()
    start = 0
    for i in range(self.misses.size):
        miss = self.misses.data + i
        if self.slots[miss.word] == NULL:
            if self.uncached is None:
                with gil:
                    self.uncached = IdMap()
            # No lock is needed, since only this thread uses `uncached`.
            self.slots[miss.word] = self.uncached.add_locked(
                &miss.key, self.new_ids.data + start, miss.ids_end - start, miss.tag
            )
            if self.slots[miss.word] == NULL:
                out_of_memory()
        start = miss.ids_end
    for i in range(self.repeats.size):
        self.slots[self.repeats[i].word] = self.slots[self.repeats[i].start]
    return tick(&self.steps, start)
