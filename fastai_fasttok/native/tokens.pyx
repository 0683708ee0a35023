"""Tokens as bytes. Most occur once and reach no vocabulary, so they never need to be strings."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_CheckSignals
from cpython.number cimport PyNumber_Index
from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.ref cimport Py_INCREF
from libc.string cimport memcpy

from fastai_fasttok.native.row_buffers cimport IdRows, append_str, tick, to_str
from fastai_fasttok.native.support cimport Bytes, prefetch
from fastai_fasttok.native.tables cimport (
    SHORT_KEY, Key, Slot, find, find_bytes, make_key, out_of_memory, prefetch_key,
)

from functools import partial

import numpy as np

from fastai_fasttok.native.threads import Threads

cdef enum:
    PADDING = 16  # spare bytes after the last token, which `make_key` may read
    BATCH = 64  # look-ups whose waits for memory overlap
    TOKENS_FOR_A_THREAD = 1 << 17
    LONGEST_RECENT_STRING = 32


@cython.final
cdef class TokenTable:
    """A sequence of tokens that gives each new token the next id. Threads share it as an `IdMap`."""

    def __cinit__(self):
        self.ids = IdMap()

    def __enter__(self):
        self.ids.__enter__()

    def __exit__(self, *error):
        self.ids.__exit__()

    def __len__(self):
        return len(self.ids)

    def __getitem__(self, size_t number):
        return self.to_string(number)

    @property
    def nbytes(self):
        return self.ids.nbytes + sizeof(void*) * len(self)

    def reserve(self, size_t count):
        self.ids.reserve(count)

    def add(self, str token not None):
        """The token's id, which is a new one if the token is new."""
        cdef Bytes token_bytes
        append_str(&token_bytes, token)
        return self.intern(token_bytes.data, token_bytes.size)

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
        cdef Array[Record] chosen
        cdef Py_ssize_t i, count = numbers.shape[0]
        self.find_records(&numbers[0], count, &chosen)
        bounds = np.zeros(count + 1, np.int64)
        cdef int64_t[::1] ends = bounds
        for i in range(count):
            prefetch(chosen[min(i + BATCH, count - 1)])
            ends[i + 1] = ends[i] + size_of(chosen[i])
        cdef bytes data = PyBytes_FromStringAndSize(NULL, ends[count] + PADDING)
        for i in range(count):
            prefetch(chosen[min(i + BATCH, count - 1)])
            memcpy(PyBytes_AS_STRING(data) + ends[i], bytes_in(chosen[i]), size_of(chosen[i]))
        return PackedTokens(data, bounds)

    cdef int32_t intern(self, const uint8_t* token, size_t size) except -1 nogil:
        cdef Key key
        make_key(&key, token, size)
        cdef const Slot* slot = find(self.ids, &key)
        if slot == NULL:
            self.ids.lock.acquire()
            slot = insert(self, &key, token)
            self.ids.lock.release()
        return out_of_memory() if slot == NULL else slot.ids[0]

    cdef int intern_all(
        self, const uint8_t* text, size_t start, const int64_t* ends, size_t count, Array[int32_t]* out
    ) except -1 nogil:
        """Append the ids of the tokens that stand end to end in `text`, from `start` on."""
        cdef Key[BATCH] keys
        cdef size_t[BATCH] absent
        cdef const Slot* slot = NULL
        cdef size_t i, size, missing, steps = 0
        cdef int32_t* ids
        out.reserve(count)
        while count:
            size, missing, ids = min(count, <size_t>BATCH), 0, out.data + out.size
            tick(&steps, size)
            for i in range(size):
                make_key(keys + i, text + start, ends[i] - start)
                prefetch_key(self.ids, keys + i)
                start = ends[i]
            for i in range(size):
                slot = find(self.ids, keys + i)
                absent[missing] = i
                missing += slot == NULL
                ids[i] = 0 if slot == NULL else slot.ids[0]
            if missing:
                self.ids.lock.acquire()
                for i in absent[:missing]:
                    slot = insert(self, keys + i, text + ends[i] - keys[i].size)
                    if slot == NULL:
                        break
                    ids[i] = slot.ids[0]
                self.ids.lock.release()
                if slot == NULL:
                    out_of_memory()
            out.size += size
            ends += size
            count -= size
        return 0

    cdef int find_records(self, const int32_t* ids, size_t count, Array[Record]* out) except -1 nogil:
        """Set `out` to these tokens' records."""
        out.size = 0
        out.reserve(count)
        # Waiting with the GIL is safe: nothing that holds this lock ever asks for the GIL.
        self.ids.lock.acquire()
        while out.size < count and <size_t>ids[out.size] < self.records.size:
            out.data[out.size] = self.records[ids[out.size]]
            out.size += 1
        self.ids.lock.release()
        if out.size < count:
            raise IndexError(ids[out.size])
        return 0

    cdef str to_string(self, size_t number):
        self.ids.lock.acquire()
        cdef Record record = self.records[number] if number < self.records.size else NULL
        self.ids.lock.release()
        if record == NULL:
            raise IndexError(number)
        return to_str(bytes_in(record), size_of(record))

    cdef list to_strings(self, const int32_t* ids, size_t count):
        """These tokens as a new list. The strings of recent tokens are kept, and used again."""
        cdef size_t i, index
        if self.strings is None:
            self.string_ids.extend_to(RECENT_STRINGS)
            self.strings = [None] * RECENT_STRINGS
        for i in range(count):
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


cdef inline const Slot* insert(TokenTable self, const Key* key, const uint8_t* token) noexcept nogil:
    """The token's slot, added under the lock unless it is there by now. NULL if memory ran out."""
    cdef const Slot* slot = find(self.ids, key)
    if slot != NULL:
        return slot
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
    slot = self.ids._insert(key, &number, 1, 0)
    if slot != NULL:
        self.records[number] = <const uint8_t*>slot.low if record == NULL else record
        self.records.size += 1
    return slot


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

    def look_up(self, stoi, cores=1, default=0):
        """Each token's value in the dict `stoi`, or else `default`."""
        cdef IdMap known = IdMap()
        cdef Bytes token_bytes
        cdef Key key
        cdef int32_t number
        known.reserve(2 * len(stoi))  # roomy, since most searches fail
        for token, value in stoi.items():
            if isinstance(token, str):
                number = PyNumber_Index(value)
                token_bytes.size = 0
                append_str(&token_bytes, str.__str__(token))
                make_key(&key, token_bytes.data, token_bytes.size)
                known.add(&key, &number, 1, 0)
        numbers = np.empty(len(self), np.int32)
        starts = range(0, len(self), TOKENS_FOR_A_THREAD)
        with Threads.for_cores(min(cores, len(starts))) as threads:
            list(threads.map(partial(self._look_up_some, known, default, numbers), starts))
        return numbers

    def _look_up_some(self, IdMap known not None, int32_t missing, int32_t[::1] out, Py_ssize_t start):
        cdef const uint8_t* data = self.data
        cdef const Slot* slot
        cdef Py_ssize_t i
        with nogil:
            for i in range(start, min(start + TOKENS_FOR_A_THREAD, out.shape[0])):
                slot = find_bytes(known, data + self.ends[i], self.ends[i + 1] - self.ends[i])
                out[i] = missing if slot == NULL else slot.ids[0]
