from libc.stdint cimport uint8_t, uint32_t

from fastai_fasttok.native.row_buffers cimport Span
from fastai_fasttok.native.support cimport Array, Bytes

# In the order of `settings.KINDS`.
cdef enum Kind:
    KEYWORD, PUNCTUATION, NEWLINE, EOS, IDENTIFIER, NUMBER, STRING, COMMENT, ERROR

# A token's spelling is its label, if it has one, and then its part of the source.
cdef struct Token:
    uint32_t start
    uint32_t size
    uint8_t kind
    uint8_t label


cdef class Lexer:
    cdef Bytes source
    cdef Array[Token] tokens
    cdef Array[size_t] indents
    cdef Bytes labelled
    cdef const uint8_t* text
    cdef size_t size, steps
    cdef Py_ssize_t depth
    cdef bint needs_backslash
    cdef size_t unclosed_until[2]

    cdef int lex(self) except -1 nogil
    cdef int spell(self, const Token* token, Span* spelling) except -1 nogil
    cdef int _lines(self) except -1 nogil
    cdef Py_ssize_t _statement(self, size_t at) except -1 nogil
    cdef Py_ssize_t _token(self, size_t start) except -1 nogil
    cdef Py_ssize_t _string(self, size_t start, size_t quote) except -1 nogil
    cdef Py_ssize_t _open_string(
        self, size_t start, size_t at, uint8_t quote, size_t quotes
    ) except -1 nogil
    cdef size_t _line_end(self, size_t at) noexcept nogil
    cdef Py_ssize_t _emit(
        self, Kind kind, size_t start, size_t end, uint8_t label=*
    ) except -1 nogil
