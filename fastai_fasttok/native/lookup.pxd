from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy

from fastai_fasttok.native.support cimport Array, Bytes, unlikely
from fastai_fasttok.native.tables cimport INLINE_IDS, SPILLED, IdMap, Key, Slot, append_ids

cdef enum:
    BLOCK_WORDS = 1024  # An engine gathers about this many words before it looks them up.
    LONGEST_CACHED_WORD = 256  # bytes; a longer word is unlikely to come again

# A word that the cache doesn't have.
cdef struct Miss:
    Key key
    uint32_t word   # the word's index
    uint32_t start  # in the text
    # `encode_misses` sets the rest.
    uint32_t tag
    bint is_worth_caching
    size_t ids_end  # the index in `new_ids` after the word's last id


cdef class WordLookup:
    cdef IdMap cache, uncached
    cdef Bytes text
    cdef Array[uint32_t] bounds
    cdef bint drops_space
    cdef Array[const Slot*] slots
    cdef Array[Miss] misses, repeats
    cdef Array[int32_t] new_ids
    cdef size_t steps
    cdef int look_up(self) except -1 nogil
    cdef int encode_misses(self) except -1 nogil


cdef inline uint32_t start_of(WordLookup lookup, size_t word) noexcept nogil:
    cdef uint32_t start = lookup.bounds[word]
    return start + (lookup.drops_space & (lookup.text[start] == b" "))


cdef inline int32_t* make_room(Array[int32_t]* ids, size_t words) except NULL nogil:
    """Reserve room for `put_ids` to write `words` words, and return the end of `ids`."""
    ids.reserve(INLINE_IDS * words + 1)
    return ids.data + ids.size


cdef inline int32_t* put_ids(
    Array[int32_t]* ids, int32_t* end, const Slot* slot, size_t words_left
) except NULL nogil:
    """Write a word's ids at `end`, and return their end. The caller sets `ids.size` afterwards."""
    cdef uint8_t count = <uint8_t>slot.header
    if unlikely(count == SPILLED):
        ids.size = end - ids.data
        append_ids(ids, slot)
        return make_room(ids, words_left)
    # Always 16 bytes, whatever the count, which saves a branch that can't be predicted.
    memcpy(end, slot.ids, 16)
    return end + count


cdef inline int append_words(Array[int32_t]* ids, const Slot** slots, size_t count) except -1 nogil:
    cdef size_t i
    cdef int32_t* end = make_room(ids, count)
    for i in range(count):
        end = put_ids(ids, end, slots[i], count - i)
    ids.size = end - ids.data
    return 0
