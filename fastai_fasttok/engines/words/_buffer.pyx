"""One thread's buffers for the pre-rules. The functions on them are inline, in _buffer.pxd."""

cimport cython


@cython.final
cdef class TextBuffer:
    pass
