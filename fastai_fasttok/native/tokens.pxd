from cpython.list cimport PyList_GET_ITEM
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from fastai_fasttok.native.support cimport Array, Bytes, load_acquire
from fastai_fasttok.native.tables cimport SharedTable

cdef enum:
    RECENT_STRINGS = 1 << 17

# A token as its table keeps it: four bytes of size, then its bytes. It never moves.
ctypedef const uint8_t* Record

# A hash table, and each id's record. An entry is 0, or a token's hash above its id plus 1.
# Only new words search it, so it matters more that it is small than that a search reads one line.
cdef struct Index:
    uint64_t* entries
    Record* records
    size_t mask


cdef class TokenTable(SharedTable):
    cdef Index* index
    # The strings of recent tokens, each at its id modulo RECENT_STRINGS, and their ids plus 1.
    cdef list strings
    cdef Array[int32_t] string_ids
    cdef int32_t intern(self, const uint8_t* token, size_t size) except -1 nogil
    cdef int intern_all(self, const uint8_t* text, size_t start, const int64_t* ends, size_t count, Array[int32_t]* out) except -1 nogil
    cdef str to_string(self, size_t number)
    cdef list to_strings(self, const int32_t* ids, size_t count)


cdef inline uint32_t size_of(Record record) noexcept nogil:
    return (<const uint32_t*>record)[0]


cdef inline const uint8_t* bytes_in(Record record) noexcept nogil:
    return record + 4


cdef inline Record record_of(TokenTable table, size_t number) except NULL nogil:
    if number >= load_acquire(&table.count):
        raise IndexError(number)
    return load_acquire(&table.index).records[number]


cdef inline int copy_token(TokenTable table, size_t number, Bytes* out) except -1 nogil:
    cdef Record record = record_of(table, number)
    out.size = 0
    return out.append(bytes_in(record), size_of(record))


cdef inline bint is_string_of(TokenTable table, int32_t number, object string) noexcept:
    """Whether this very object is a string that `to_strings` gave for the token, and still keeps."""
    cdef size_t index = number & RECENT_STRINGS - 1
    return PyList_GET_ITEM(table.strings, index) == <void*>string and table.string_ids[index] == number + 1
