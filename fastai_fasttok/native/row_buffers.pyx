"""An engine's input and output: rows of UTF-8 read in place, and rows of ids."""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_DecodeUTF8
from libc.stdint cimport uintptr_t

from fastai_fasttok.native.support cimport prefetch

import numpy as np

from fastai_fasttok.native import interrupts


cdef str to_str(const uint8_t* data, size_t size):
    return PyUnicode_DecodeUTF8(<const char*>data, size, "surrogatepass")


cdef int append_str(Bytes* out, str text) except -1:
    cdef bytes encoded = text.encode("utf-8", "surrogatepass")
    out.append(encoded, len(encoded))
    return 0


cdef int check_interrupts() except -1 nogil:
    with gil:
        interrupts.check()
    return 0


cdef Span span_of(bytes data):
    return Span(data, len(data))


@cython.final
cdef class Utf8Rows:
    """A column (a list of str, or chunked Arrow large_string), readable without the GIL."""

    def __init__(self, column, str prefix="", str suffix=""):
        cdef str text
        cdef size_t row
        self.prefix, self.suffix = prefix.encode(), suffix.encode()
        self.before, self.after = span_of(self.prefix), span_of(self.suffix)
        if isinstance(column, list):
            # A copy, because the caller's list may change while the GIL is released.
            self.owners = list(column)
            for row in range(<size_t>len(self.owners)):
                text = self.owners[row]
                if text is None:
                    raise TypeError("Expected str, got None")
                if PyUnicode_IS_ASCII(text):
                    self.spans.push(Span(<const uint8_t*>PyUnicode_DATA(text), len(text)))
                else:
                    # Not PyUnicode_AsUTF8, which would leave a copy inside the user's string.
                    self.owners[row] = text.encode("utf-8", "surrogatepass")
                    self.spans.push(span_of(self.owners[row]))
        else:
            self.owners = list(column.chunks)
            for array in self.owners:
                self._add_arrow(array)
        for row in range(self.spans.size):
            self.total_size += self.spans[row].size

    cdef int _add_arrow(self, object array) except -1:
        cdef size_t row, rows = len(array)
        if rows == 0:
            return 0
        _, offset_buffer, data_buffer = array.buffers()
        cdef const int64_t* offsets = <const int64_t*><uintptr_t>offset_buffer.address
        cdef const uint8_t* data = <const uint8_t*><uintptr_t>(
            0 if data_buffer is None else data_buffer.address
        )
        offsets += <size_t>array.offset
        for row in range(rows):
            self.spans.push(Span(data + offsets[row], offsets[row + 1] - offsets[row]))
        return 0

    cdef void prefetch_after(self, size_t row) noexcept nogil:
        cdef size_t line
        if row + 1 < self.spans.size:
            for line in range(0, min(self.spans[row + 1].size, <size_t>512), 64):
                prefetch(self.spans[row + 1].data + line)

    cdef int load(self, size_t row, Bytes* out) except -1 nogil:
        """Replace `out` by the row, between its prefix and suffix. `out` is padded; spans aren't."""
        self.prefetch_after(row)
        out.size = 0
        out.append(self.before.data, self.before.size)
        out.append(self.spans[row].data, self.spans[row].size)
        out.append(self.after.data, self.after.size)
        return check_interrupts() if out.size >> 24 else 0


@cython.final
cdef class IdRows:
    """Collects ids row by row, and lends them to numpy without a copy."""

    def __cinit__(self):
        self.ids.reserve(1)
        self.offsets.push(0)

    cdef int end_row(self) except -1 nogil:
        self.offsets.push(self.ids.size)
        return 0

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.ids.data, self.ids.size * sizeof(int32_t), 0, flags)

    def arrays(self):
        """`ids` and `offsets`. Nothing may be added afterwards."""
        offsets = bytearray((<char*>self.offsets.data)[: self.offsets.size * sizeof(int64_t)])
        return np.frombuffer(self, np.int32), np.frombuffer(offsets, np.int64)
