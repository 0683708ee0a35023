from libc.stdint cimport uint8_t, uint32_t

from fastai_fasttok.native.support cimport Array, Bytes


cdef int find_words(
    const Bytes* text, size_t start, Array[uint32_t]* starts, Array[uint32_t]* stops
) except -1 nogil
cdef int find_echoes(const Bytes* text, Array[uint32_t]* echoes) except -1 nogil
cdef size_t end_of_letters(const Bytes* text, size_t position) noexcept nogil
