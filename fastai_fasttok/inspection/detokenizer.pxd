cimport cython

cdef str _FIELD, _CAPITAL, _UPPER, _REPEATED, _UNKNOWN
cdef dict _SPECIAL


@cython.final
cdef class _Word:
    cdef readonly str text
    cdef str special
    cdef _Word capitalized
    cdef set second_halves
    cdef char quote, is_slash, is_hyphen, is_single, closes, opens, starts_unspaced, ends_unspaced
    cdef readonly char starts_alnum, ends_alnum, decides_sentence, ends_sentence


@cython.final
cdef class Detokenizer:
    cdef bint _is_english, _keeps_spaces
    cdef int _fastai
    cdef dict _second_halves, _words

    @cython.locals(
        words=list, markers=list, parts=list, word=_Word, index=Py_ssize_t, open_quotes=int,
        starts_sentence=bint, is_glued=bint, is_upper=bint, is_lone=bint,
    )
    cpdef str join(self, list tokens, bint skips_unknown)

    @cython.locals(words=list, markers=list, word=_Word, count=int, _=int)
    cdef tuple _without_markers(self, list tokens, bint skips_unknown)

    @cython.locals(words=list, index=Py_ssize_t, token=str)
    cdef list _look_up(self, list tokens)

    @cython.locals(spaces=str)
    cdef str _text_of(self, str token)

    cdef _Word _word(self, str text)

    @cython.locals(left=_Word, word=_Word)
    cdef bint _is_attached(self, list words, list markers, Py_ssize_t index, int open_quotes) except -1
