"""One thread's buffers for the pre-rules. The functions on them are inline, in _draft.pxd."""

cimport cython


@cython.final
cdef class Draft:
    pass
