# Look-ups are inline here so that each engine's loop compiles them in.
# Every function that takes bytes may read 16 of them, however short the key: keep keys in `Bytes`.

from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from fastai_fasttok.native.support cimport (
    Arena, Array, Bytes, SpinLock, first_bytes, load64, load_acquire, mix, prefetch,
)

cdef enum:
    SHORT_KEY = 15  # bytes that fit in a slot, beside their count
    INLINE_IDS = 3
    SPILLED = 255   # in place of a count: the ids are stored apart

cdef struct Key:
    uint64_t low   # short: bytes 0-7. Long: the address of the bytes
    uint64_t high  # short: bytes 8-14 and the size + 1. Long: a hash, and 255. Never 0
    uint32_t hash
    uint32_t size

# Half a cache line. A search starts at a line's first slot, so most take one memory access.
cdef struct Slot:
    uint64_t low
    uint64_t high    # 0 while the slot is empty; written last. Read it atomically, because of `touch`
    int32_t ids[3]   # or, if spilled, their count and address
    uint32_t header  # the count in the low 8 bits, and 24 bits for the engine's own use

cdef struct Slots:
    Slot* slots
    size_t mask


cdef class SharedTable:
    # `_apart` fields keep what one thread writes out of the cache lines that others read.
    cdef char _apart[64]
    cdef SpinLock lock
    cdef size_t count, refused, readers
    cdef Arena arena
    cdef Array[void*] versions  # the table's memory, from before each time that it grew, and now
    cdef char _apart_from_the_next[64]
    cdef void* new_version(self, size_t size) noexcept nogil


cdef class IdMap(SharedTable):
    cdef Slots* current
    cdef size_t limit
    cdef int add(self, const Key* key, const int32_t* ids, size_t count, uint32_t tag) except -1 nogil
    cdef const Slot* add_locked(self, const Key* key, const int32_t* ids, size_t count, uint32_t tag) noexcept nogil
    cdef const Slot* _insert(self, const Key* key, const int32_t* ids, size_t count, uint32_t tag) noexcept nogil
    cdef bint _resize(self, size_t slots) noexcept nogil


cdef inline void make_key(Key* key, const uint8_t* data, size_t size) noexcept nogil:
    cdef size_t i
    cdef uint64_t digest
    key.size = <uint32_t>size
    if size <= SHORT_KEY:
        key.low = load64(data) & first_bytes(size, 0)
        key.high = load64(data + 8) & first_bytes(size, 8) | <uint64_t>(size + 1) << 56
        key.hash = <uint32_t>mix(key.low, key.high)
        return
    digest = size
    for i in range(0, size - 8, 8):
        digest = mix(digest, load64(data + i))
    key.low = <uint64_t>data
    key.high = mix(digest, load64(data + size - 8)) >> 8 | <uint64_t>255 << 56
    key.hash = <uint32_t>(key.high >> 24)


cdef inline Slot* first_bucket(const Slots* table, uint32_t hash) noexcept nogil:
    """The two slots, one cache line, at which the search for a key starts."""
    return table.slots + (hash & table.mask - 1)


cdef inline bint same_long_key(const Slot* slot, const Key* key) noexcept nogil:
    cdef const uint32_t* stored = <const uint32_t*>slot.low
    return stored[0] == key.size and memcmp(stored + 1, <const void*>key.low, key.size) == 0


cdef inline const Slot* find(IdMap table, const Key* key) noexcept nogil:
    """The key's slot, or NULL. Takes no lock: a filled slot never changes."""
    cdef Slots* current = load_acquire(&table.current)
    cdef size_t index = key.hash & ~1
    cdef Slot* slot
    cdef uint64_t high
    while True:
        slot = current.slots + (index & current.mask)
        high = load_acquire(&slot.high)
        if high == key.high:
            if slot.low == key.low if key.size <= SHORT_KEY else same_long_key(slot, key):
                return slot
        elif high == 0:
            return NULL
        index += 1


cdef inline const Slot* find_bytes(IdMap table, const uint8_t* data, size_t size) noexcept nogil:
    cdef Key key
    make_key(&key, data, size)
    return find(table, &key)


cdef inline uint32_t tag_of(const Slot* slot) noexcept nogil:
    return slot.header >> 8


cdef inline size_t count_of(const Slot* slot) noexcept nogil:
    return slot.ids[0] if slot.header & 255 == SPILLED else slot.header & 255


cdef inline const int32_t* ids_of(const Slot* slot) noexcept nogil:
    cdef const int32_t* spilled
    if slot.header & 255 != SPILLED:
        return slot.ids
    memcpy(&spilled, slot.ids + 1, sizeof(spilled))
    return spilled


cdef inline int append_ids(Array[int32_t]* out, const Slot* slot) except -1 nogil:
    if slot.header & 255 == SPILLED:
        out.append(ids_of(slot), count_of(slot))
    else:
        # Always 16 bytes, whatever the count, which saves a branch that can't be predicted.
        out.reserve(4)
        memcpy(out.data + out.size, slot.ids, 16)
        out.size += slot.header & 255
    return 0


cdef int out_of_memory() except -1 nogil
