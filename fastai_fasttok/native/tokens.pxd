from libc.stdint cimport int32_t, uint8_t

from fastai_fasttok.native.support cimport Array
from fastai_fasttok.native.tables cimport IdMap, Key


cdef class TokenTable:
    cdef IdMap ids
    cdef char _apart[64]
    cdef Array[const uint8_t*] records  # by id: four bytes of size, then the token's
    cdef char _apart_from_the_next[64]
    cdef int32_t intern(self, const uint8_t* token, size_t size) except -1 nogil
    cdef int32_t intern_key(self, const Key* key, const uint8_t* token) except -1 nogil
    cdef str spell(self, size_t number)
