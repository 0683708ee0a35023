"""Tokens as bytes. Most occur once and reach no vocabulary, so they never need to be strings."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.ref cimport Py_INCREF
from libc.string cimport memcmp, memcpy

from fastai_fasttok.native.row_buffers cimport IdRows, append_str, tick, to_str
from fastai_fasttok.native.support cimport prefetch, store_release, touch
from fastai_fasttok.native.tables cimport Key, make_key, out_of_memory

import numpy as np

cdef enum:
    ABSENT = -1
    FIRST_ENTRIES = 256
    PADDING = 16  # spare bytes after the last token, which `make_key` may read
    BATCH = 64  # look-ups whose waits for memory overlap
    LONGEST_RECENT_STRING = 32


@cython.final
cdef class TokenTable(SharedTable):
    """A sequence of tokens that gives each new token the next id."""

    def __cinit__(self):
        self.strings = []
        if not grow(self, 0):
            raise MemoryError()

    def __getitem__(self, size_t number):
        return self.to_string(number)

    @property
    def nbytes(self):
        # Waiting with the GIL is safe: nothing that holds this lock ever asks for the GIL.
        self.lock.acquire()
        cdef size_t size = self.arena.allocated + 8 * (self.index.mask + 1 + self.count)
        self.lock.release()
        return size

    def reserve(self, size_t count):
        """Make room for `count` tokens in all. Growing later stalls every thread that adds one."""
        with nogil:
            self.lock.acquire()
            if count > room_for(self.index.mask + 1):
                grow(self, count)  # only a hint, so a failure can wait until room is needed
            self.lock.release()

    def add_all(self, tokens):
        """The id of each token. `tokens` is a `PackedTokens` or any iterable of strings."""
        cdef IdRows out = IdRows()
        cdef Bytes text
        cdef Array[int64_t] ends
        cdef PackedTokens packed
        if type(tokens) is PackedTokens:
            packed = tokens
            self.intern_all(packed.data, packed.ends[0], &packed.ends[0] + 1, len(packed), &out.ids)
        else:
            for token in tokens:
                append_str(&text, token)
                ends.push(text.size)
            self.intern_all(text.data, 0, ends.data, ends.size, &out.ids)
        return out.arrays()[0]

    def take(self, const int32_t[::1] numbers):
        """The tokens that have these ids, as a new `PackedTokens`."""
        cdef Py_ssize_t i, count = numbers.shape[0]
        bounds = np.zeros(count + 1, np.int64)
        cdef int64_t[::1] ends = bounds
        for i in range(count):
            prefetch(record_of(self, numbers[min(i + BATCH, count - 1)]))
            ends[i + 1] = ends[i] + size_of(record_of(self, numbers[i]))
        cdef bytes data = PyBytes_FromStringAndSize(NULL, ends[count] + PADDING)
        for i in range(count):
            prefetch(record_of(self, numbers[min(i + BATCH, count - 1)]))
            memcpy(PyBytes_AS_STRING(data) + ends[i], bytes_in(record_of(self, numbers[i])), ends[i + 1] - ends[i])
        return PackedTokens(data, bounds)

    cdef int32_t intern(self, const uint8_t* token, size_t size) except -1 nogil:
        cdef uint32_t hash = hash_of(token, size)
        cdef int32_t number = find_id(self, hash, token, size)
        if number == ABSENT:
            self.lock.acquire()
            number = insert(self, hash, token, size)
            self.lock.release()
        return out_of_memory() if number == ABSENT else number

    cdef int intern_all(
        self, const uint8_t* text, size_t start, const int64_t* ends, size_t count, Array[int32_t]* out
    ) except -1 nogil:
        """Append the ids of the tokens that stand end to end in `text`, from `start` on."""
        cdef uint32_t[BATCH] hashes
        cdef size_t[BATCH] starts, absent
        cdef size_t i, size, missing, steps = 0
        cdef int32_t* ids
        cdef Index* index
        out.reserve(count)
        while count:
            size, missing, ids = min(count, <size_t>BATCH), 0, out.data + out.size
            tick(&steps, size)
            index = load_acquire(&self.index)
            for i in range(size):
                starts[i], hashes[i] = start, hash_of(text + start, ends[i] - start)
                prefetch(index.entries + (hashes[i] & index.mask))
                start = ends[i]
            prefetch_records(index, hashes, size)
            for i in range(size):
                ids[i] = find_id(self, hashes[i], text + starts[i], ends[i] - starts[i])
                absent[missing] = i
                missing += ids[i] == ABSENT
            if missing:
                for i in absent[:missing]:
                    touch(index.entries + (hashes[i] & index.mask))
                self.lock.acquire()
                for i in absent[:missing]:
                    ids[i] = insert(self, hashes[i], text + starts[i], ends[i] - starts[i])
                    if ids[i] == ABSENT:
                        break
                self.lock.release()
                if ids[i] == ABSENT:
                    out_of_memory()
            out.size += size
            ends += size
            count -= size
        return 0

    cdef str to_string(self, size_t number):
        cdef Record record = record_of(self, number)
        return to_str(bytes_in(record), size_of(record))

    cdef list to_strings(self, const int32_t* ids, size_t count):
        """These tokens as a new list. The strings of recent tokens are kept, and used again."""
        cdef size_t i, index, known = load_acquire(&self.count)
        self.string_ids.extend_to(min(known, <size_t>RECENT_STRINGS))
        while <size_t>len(self.strings) < self.string_ids.size:
            self.strings.append(None)
        for i in range(count):
            if <uint32_t>ids[i] >= known:
                raise IndexError(ids[i])
            prefetch(PyList_GET_ITEM(self.strings, ids[i] & RECENT_STRINGS - 1))
        cdef list tokens = PyList_New(count)
        for i in range(count):
            index = ids[i] & RECENT_STRINGS - 1
            if self.string_ids[index] == ids[i] + 1:
                token = <object>PyList_GET_ITEM(self.strings, index)
            else:
                if i & 0xFFFF == 0xFFFF:
                    PyErr_CheckSignals()
                token = self.to_string(ids[i])
                if len(<str>token) <= LONGEST_RECENT_STRING:
                    self.strings[index], self.string_ids[index] = token, ids[i] + 1
            Py_INCREF(token)
            PyList_SET_ITEM(tokens, i, token)
        return tokens


cdef inline uint32_t hash_of(const uint8_t* token, size_t size) noexcept nogil:
    cdef Key key
    make_key(&key, token, size)
    return key.hash


cdef inline void prefetch_records(Index* index, const uint32_t* hashes, size_t count) noexcept nogil:
    """Finding a token reads its entry, its record's address and then its record, all far apart."""
    cdef uint32_t[BATCH] likely
    cdef size_t i, found = 0
    cdef uint64_t entry
    for i in range(count):
        entry = load_acquire(index.entries + (hashes[i] & index.mask))
        likely[found] = <uint32_t>entry - 1
        found += (entry >> 32 == hashes[i]) & (entry != 0)
    for i in range(found):
        prefetch(index.records + likely[i])
    for i in range(found):
        prefetch(index.records[likely[i]])


cdef inline int32_t find_id(TokenTable self, uint32_t hash, const uint8_t* token, size_t size) noexcept nogil:
    """The token's id, or ABSENT. Takes no lock: a filled entry never changes."""
    cdef Index* index = load_acquire(&self.index)
    cdef size_t position = hash
    cdef uint64_t entry
    cdef Record record
    while True:
        entry = load_acquire(index.entries + (position & index.mask))
        if entry == 0:
            return ABSENT
        if entry >> 32 == hash:
            record = index.records[<uint32_t>entry - 1]
            if size_of(record) == size and memcmp(bytes_in(record), token, size) == 0:
                return <int32_t>entry - 1
        position += 1


cdef inline int32_t insert(TokenTable self, uint32_t hash, const uint8_t* token, uint32_t size) noexcept nogil:
    """The token's id, added under the lock unless it is there by now. ABSENT if memory ran out."""
    cdef int32_t number = find_id(self, hash, token, size)
    if number != ABSENT:
        return number
    if self.count == room_for(self.index.mask + 1) and not grow(self, self.count + 1):
        return ABSENT
    cdef uint8_t* record = self.arena.allocate(4 + <size_t>size)
    if record == NULL:
        return ABSENT
    memcpy(record, &size, 4)
    memcpy(record + 4, token, size)
    self.index.records[self.count] = record
    store_release(&self.count, self.count + 1)
    put_entry(self.index, <uint64_t>hash << 32 | self.count)
    return <int32_t>self.count - 1


cdef inline void put_entry(Index* index, uint64_t entry) noexcept nogil:
    cdef size_t position = entry >> 32
    while load_acquire(index.entries + (position & index.mask)):
        position += 1
    store_release(index.entries + (position & index.mask), entry)


cdef inline size_t room_for(size_t entries) noexcept nogil:
    return entries // 4 * 3


cdef bint grow(TokenTable self, size_t count) noexcept nogil:
    """Move to an index with room for `count` tokens. False if memory ran out."""
    cdef size_t i, entries = FIRST_ENTRIES
    while room_for(entries) < count:
        entries *= 2
    cdef Index* grown = <Index*>self.new_version(sizeof(Index) + 8 * (entries + room_for(entries)))
    if grown == NULL:
        return False
    grown.entries, grown.mask = <uint64_t*>(grown + 1), entries - 1
    grown.records = <Record*>(grown.entries + entries)
    if self.count:
        memcpy(grown.records, self.index.records, self.count * sizeof(Record))
        for i in range(self.index.mask + 1):
            if load_acquire(self.index.entries + i):
                put_entry(grown, load_acquire(self.index.entries + i))
    store_release(&self.index, grown)
    return True


@cython.final
cdef class PackedTokens:
    """A sequence of tokens in Arrow's layout: token `i` is `data[bounds[i]:bounds[i + 1]]`."""

    cdef readonly bytes data
    cdef readonly object bounds
    cdef const int64_t[::1] ends
    # All the tokens as strings, once `as_list` has been called.
    cdef readonly list strings

    def __init__(self, bytes data not None, bounds not None):
        self.data, self.bounds, self.ends = data, bounds, bounds

    def __reduce__(self):
        return PackedTokens, (self.data, self.bounds)

    def __len__(self):
        return self.ends.shape[0] - 1

    def __getitem__(self, Py_ssize_t i):
        if not 0 <= i < self.ends.shape[0] - 1:
            raise IndexError(i)
        return to_str(<const uint8_t*>self.data + self.ends[i], self.ends[i + 1] - self.ends[i])

    def as_list(self):
        """The tokens as strings. Every call returns the same list."""
        cdef Py_ssize_t i
        if self.strings is None:
            strings = []
            for i in range(len(self)):
                if i & 0xFFFF == 0xFFFF:
                    PyErr_CheckSignals()
                strings.append(self[i])
            self.strings = strings
        return self.strings

    def look_up(self, list known not None, values, default):
        """For each token, the item of `values` at its index in `known`, or else `default`."""
        cdef TokenTable table = TokenTable()
        table.reserve(2 * len(known))  # roomy, since most searches fail
        by_id = np.full(len(known) + 1, default, np.int32)  # ABSENT is the index of the last
        by_id[table.add_all(known)] = values
        cdef int32_t[::1] ids = np.empty(len(self), np.int32)
        cdef const uint8_t* data = self.data
        cdef Py_ssize_t i, size
        for i in range(ids.shape[0]):
            size = self.ends[i + 1] - self.ends[i]
            ids[i] = find_id(table, hash_of(data + self.ends[i], size), data + self.ends[i], size)
        return by_id.take(ids.base)
