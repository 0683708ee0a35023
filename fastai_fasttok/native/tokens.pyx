"""Tokens as bytes. Most occur once and reach no vocabulary, so they never need to be strings."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memcpy

from fastai_fasttok.native.row_buffers cimport append_str, to_str
from fastai_fasttok.native.support cimport Bytes
from fastai_fasttok.native.tables cimport (
    SHORT_KEY, Slot, find, find_bytes, make_key, out_of_memory,
)

import numpy as np

cdef enum:
    PADDING = 16  # which making a key may read


@cython.final
cdef class TokenTable:
    """Numbers tokens as they turn up, and is a sequence of them. Shared like an `IdMap`."""

    def __cinit__(self):
        self.ids = IdMap()

    def __enter__(self):
        self.ids.__enter__()

    def __exit__(self, *error):
        self.ids.__exit__()

    def __len__(self):
        return len(self.ids)

    def __getitem__(self, size_t number):
        return self.spell(number)

    @property
    def nbytes(self):
        return self.ids.nbytes + sizeof(void*) * len(self)

    def reserve(self, size_t count):
        self.ids.reserve(count)

    def add(self, str token not None):
        """The token's id, from Python."""
        cdef Bytes spelling
        append_str(&spelling, token)
        return self.intern(spelling.data, spelling.size)

    def take(self, const int32_t[::1] numbers):
        """These tokens, in a sequence of their own."""
        cdef Array[const uint8_t*] chosen
        cdef Py_ssize_t i, count = numbers.shape[0]
        chosen.reserve(count)
        # Waiting with the GIL is safe: nothing that holds this lock ever asks for the GIL.
        self.ids.lock.acquire()
        while <Py_ssize_t>chosen.size < count and <size_t>numbers[chosen.size] < self.records.size:
            chosen[chosen.size] = self.records[numbers[chosen.size]]
            chosen.size += 1
        self.ids.lock.release()
        if <Py_ssize_t>chosen.size < count:
            raise IndexError(numbers[chosen.size])
        bounds = np.zeros(count + 1, np.int64)
        cdef int64_t[::1] ends = bounds
        for i in range(count):
            ends[i + 1] = ends[i] + size_of(chosen[i])
        cdef bytes data = PyBytes_FromStringAndSize(NULL, ends[count] + PADDING)
        for i in range(count):
            memcpy(PyBytes_AS_STRING(data) + ends[i], chosen[i] + 4, size_of(chosen[i]))
        return PackedTokens(data, bounds)

    cdef int32_t intern(self, const uint8_t* token, size_t size) except -1 nogil:
        cdef Key key
        make_key(&key, token, size)
        return self.intern_key(&key, token)

    cdef int32_t intern_key(self, const Key* key, const uint8_t* token) except -1 nogil:
        cdef const Slot* slot = find(self.ids, key)
        if slot != NULL:
            return slot.ids[0]
        self.ids.lock.acquire()
        slot = find(self.ids, key)
        if slot == NULL:
            slot = insert(self, key, token)
        self.ids.lock.release()
        if slot == NULL:
            out_of_memory()
        return slot.ids[0]

    cdef str spell(self, size_t number):
        self.ids.lock.acquire()
        cdef const uint8_t* record = self.records[number] if number < self.records.size else NULL
        self.ids.lock.release()
        if record == NULL:
            raise IndexError(number)
        return to_str(record + 4, size_of(record))


cdef inline const Slot* insert(TokenTable self, const Key* key, const uint8_t* token) noexcept nogil:
    """Add an absent token, under the lock. NULL if memory ran out."""
    cdef int32_t number = <int32_t>self.records.size
    cdef uint8_t* record = NULL
    if not self.records.try_reserve(1):
        return NULL
    if key.size <= SHORT_KEY:  # for a long one, the map makes such a record itself
        record = self.ids._allocate(4 + key.size)
        if record == NULL:
            return NULL
        memcpy(record, &key.size, 4)
        memcpy(record + 4, token, key.size)
    cdef const Slot* slot = self.ids._insert(key, &number, 1, 0)
    if slot != NULL:
        self.records[number] = <const uint8_t*>slot.low if record == NULL else record
        self.records.size += 1
    return slot


cdef inline uint32_t size_of(const uint8_t* record) noexcept nogil:
    return (<const uint32_t*>record)[0]


@cython.final
cdef class PackedTokens:
    """A sequence of tokens in Arrow's layout: token `i` is `data[bounds[i]:bounds[i + 1]]`."""

    cdef readonly bytes data
    cdef readonly object bounds
    cdef const int64_t[::1] ends
    # All of them as strings, once `as_list` has been called.
    cdef readonly list strings

    def __init__(self, bytes data not None, bounds not None):
        self.data, self.bounds, self.ends = data, bounds, bounds

    def __len__(self):
        return self.ends.shape[0] - 1

    def __getitem__(self, Py_ssize_t i):
        if not 0 <= i < self.ends.shape[0] - 1:
            raise IndexError(i)
        return to_str(<const uint8_t*>self.data + self.ends[i], self.ends[i + 1] - self.ends[i])

    def as_list(self):
        """Always the same list."""
        cdef Py_ssize_t i
        if self.strings is None:
            strings = []
            for i in range(len(self)):
                if i & 0xFFFF == 0xFFFF:
                    PyErr_CheckSignals()
                strings.append(self[i])
            self.strings = strings
        return self.strings

    def look_up(self, stoi):
        """Each token's value in the dict `stoi`, or 0."""
        cdef IdMap known = IdMap()
        cdef Bytes spelling
        cdef Key key
        cdef int32_t number
        cdef const Slot* slot
        cdef Py_ssize_t i
        known.reserve(2 * len(stoi))  # roomy, since most searches fail
        for token, number in stoi.items():
            if isinstance(token, str):
                spelling.size = 0
                append_str(&spelling, str.__str__(token))
                make_key(&key, spelling.data, spelling.size)
                known.add(&key, &number, 1, 0)
        numbers = np.empty(len(self), np.int32)
        cdef int32_t[::1] out = numbers
        cdef const uint8_t* data = self.data
        with nogil:
            for i in range(out.shape[0]):
                slot = find_bytes(known, data + self.ends[i], self.ends[i + 1] - self.ends[i])
                out[i] = 0 if slot == NULL else slot.ids[0]
        return numbers
