"""Hash tables from bytes to ids, which threads share without the GIL."""

cimport cython
from libc.stdint cimport uintptr_t
from libc.stdlib cimport calloc, free

from fastai_fasttok.native.row_buffers cimport append_str
from fastai_fasttok.native.support cimport load_relaxed, prefer_huge_pages, store_release

cdef enum:
    FIRST_SLOTS = 1024


cdef class SharedTable:
    """A hash table in which any number of threads may find and add at once.

    They share it inside `with table:`. When it grows, its old memory stays readable until the last
    thread leaves that block.
    """

    def __dealloc__(self):
        for version in self.versions.data[: self.versions.size]:
            free(version)

    def __enter__(self):
        self.readers += 1

    def __exit__(self, *error):
        self.readers -= 1
        if self.readers == 0:
            for version in self.versions.data[: self.versions.size - 1]:
                free(version)
            self.versions[0], self.versions.size = self.versions[self.versions.size - 1], 1

    def __len__(self):
        return load_acquire(&self.count)

    cdef void* new_version(self, size_t size) noexcept nogil:
        """Zeroed memory for the table to move to. NULL if there is none."""
        cdef void* version = calloc(size, 1) if self.versions.try_reserve(1) else NULL
        if version != NULL:
            prefer_huge_pages(version, size)
            self.versions[self.versions.size] = version
            self.versions.size += 1
        return version


@cython.final
cdef class IdMap(SharedTable):
    """Maps bytes to a run of ids. A table that would pass `limit` bytes refuses new keys."""

    def __cinit__(self, size_t limit=<size_t>-1):
        self.limit = limit
        if not self._resize(FIRST_SLOTS):
            raise MemoryError()

    @property
    def nbytes(self):
        self.lock.acquire()
        cdef size_t size = self.arena.allocated + (self.current.mask + 1) * sizeof(Slot)
        self.lock.release()
        return size

    @property
    def outgrown(self):
        """Whether the table has refused more keys than it holds, so that refilling it costs less."""
        self.lock.acquire()
        cdef bint outgrown = self.refused > self.count
        self.lock.release()
        return outgrown

    def reserve(self, size_t count):
        """Make room for `count` keys in all, within the limit. Growing later stalls every thread."""
        cdef size_t slots = FIRST_SLOTS
        with nogil:
            self.lock.acquire()
            while 8 * count >= 5 * slots and self.arena.allocated + 2 * slots * sizeof(Slot) <= self.limit:
                slots *= 2
            if slots > self.current.mask + 1:
                self._resize(slots)  # only a hint, so a failure can wait until room is needed
            self.lock.release()

    def put(self, str key not None, ids, uint32_t tag=0):
        """Add a key from Python, unless it is there already."""
        cdef Bytes token_bytes
        cdef Array[int32_t] values
        cdef Key packed
        append_str(&token_bytes, key)
        for value in ids:
            values.push(value)
        make_key(&packed, token_bytes.data, token_bytes.size)
        self.add(&packed, values.data, values.size, tag)

    cdef int add(self, const Key* key, const int32_t* ids, size_t count, uint32_t tag) except -1 nogil:
        """Add the key, unless it is there already or the table is full."""
        self.lock.acquire()
        cdef const Slot* slot = self.add_locked(key, ids, count, tag)
        cdef bint full = is_full(self)
        self.lock.release()
        return out_of_memory() if slot == NULL and not full else 0

    cdef const Slot* add_locked(
        self, const Key* key, const int32_t* ids, size_t count, uint32_t tag
    ) noexcept nogil:
        """`add` for a caller that holds the lock. Returns the key's slot, which another thread may
        have filled first, or NULL if the table is full or memory ran out."""
        cdef const Slot* slot = find(self, key)
        if slot == NULL and not is_full(self):
            slot = self._insert(key, ids, count, tag)
        self.refused += slot == NULL
        return slot

    cdef const Slot* _insert(
        self, const Key* key, const int32_t* ids, size_t count, uint32_t tag
    ) noexcept nogil:
        """Add an absent key, under the lock. NULL if memory ran out."""
        cdef uint8_t* stored
        cdef uint64_t low = key.low
        cdef Slot* slot
        if crowded(self.count, self.current.mask + 1) and not self._resize(2 * (self.current.mask + 1)):
            return NULL
        slot = empty_slot(self.current, key.hash)
        if key.size > SHORT_KEY:
            stored = self.arena.allocate(4 + key.size)
            if stored == NULL:
                return NULL
            memcpy(stored, &key.size, 4)
            memcpy(stored + 4, <const void*>key.low, key.size)
            low = <uint64_t>stored
        if count > INLINE_IDS:
            stored = self.arena.allocate(4 * count)
            if stored == NULL:
                return NULL
            memcpy(stored, ids, 4 * count)
            slot.ids[0] = <int32_t>count
            memcpy(slot.ids + 1, &stored, sizeof(stored))
        elif count:
            memcpy(slot.ids, ids, 4 * count)
        slot.header = tag << 8 | (SPILLED if count > INLINE_IDS else count)
        store_release(&slot.low, low)
        store_release(&slot.high, <uint64_t>key.high)
        store_release(&self.count, self.count + 1)
        return slot

    cdef bint _resize(self, size_t slots) noexcept nogil:
        cdef size_t i
        cdef Slot* old
        cdef Slot* slot
        cdef uint64_t high
        cdef Slots* grown = <Slots*>self.new_version(sizeof(Slots) + 64 + slots * sizeof(Slot))
        if grown == NULL:
            return False
        grown.slots = <Slot*>((<uintptr_t>(grown + 1) + 63) & ~<uintptr_t>63)
        grown.mask = slots - 1
        for i in range(0 if self.current == NULL else self.current.mask + 1):
            old = self.current.slots + i
            high = load_relaxed(&old.high)
            if high:
                slot = empty_slot(grown, <uint32_t>(high >> 24 if high >> 56 == 255 else mix(old.low, high)))
                slot.low, slot.high, slot.header = old.low, high, old.header
                memcpy(slot.ids, old.ids, sizeof(slot.ids))
        store_release(&self.current, grown)
        return True


cdef int out_of_memory() except -1 nogil:
    with gil:
        raise MemoryError()


cdef inline bint crowded(size_t count, size_t slots) noexcept nogil:
    return 4 * count >= 3 * slots


cdef inline bint is_full(IdMap table) noexcept nogil:
    cdef size_t slots = table.current.mask + 1
    if crowded(table.count, slots):
        slots *= 2
    return table.arena.allocated + slots * sizeof(Slot) > table.limit


cdef inline Slot* empty_slot(Slots* table, size_t index) noexcept nogil:
    index &= ~1
    while load_relaxed(&table.slots[index & table.mask].high):
        index += 1
    return table.slots + (index & table.mask)
