"""An engine's input and output: rows of UTF-8 read in place, and rows of ids."""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_DecodeUTF8, PyUnicode_GET_LENGTH, PyUnicode_KIND
from libc.stdint cimport uint16_t, uint32_t, uintptr_t
from libc.string cimport memcpy

from fastai_fasttok.native.support cimport prefetch, write_char

import numpy as np

from fastai_fasttok.native import threads

cdef enum:
    RUN = 32  # characters

ctypedef fused Character:
    uint8_t
    uint16_t
    uint32_t

# A string that is not ASCII, and the bytes that each of its characters takes.
cdef struct WideString:
    size_t row
    int kind


cdef str to_str(const uint8_t* data, size_t size):
    return PyUnicode_DecodeUTF8(<const char*>data, size, "surrogatepass")


cdef int append_str(Bytes* out, object text) except -1:
    """Append the UTF-8 of a `str`, which may be of a subclass."""
    if not isinstance(text, str):
        raise TypeError(f"Expected str, got {type(text).__name__}")
    cdef Span span = Span(<const uint8_t*>PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text))
    if PyUnicode_IS_ASCII(text):
        out.append(span.data, span.size)
    else:
        out.reserve(4 * span.size)
        encode_span(&span, PyUnicode_KIND(text), out)
    return 0


cdef int check_interrupts() except -1 nogil:
    with gil:
        threads.check_interrupts()
    return 0


cdef void encode_span(Span* span, int kind, Bytes* out) noexcept nogil:
    """Turn a span of characters, of `kind` bytes each, into one of UTF-8. `out` has room for it."""
    cdef uint8_t* start = out.data + out.size
    cdef uint8_t* end
    if kind == 1:
        end = write_utf8(span.data, span.size, start)
    elif kind == 2:
        end = write_utf8(<const uint16_t*>span.data, span.size, start)
    else:
        end = write_utf8(<const uint32_t*>span.data, span.size, start)
    span.data, span.size = start, end - start
    out.size += span.size


cdef inline uint8_t* write_utf8(const Character* text, size_t count, uint8_t* out) noexcept nogil:
    """The loops over a run have no branches, so the compiler vectorizes them."""
    cdef size_t i
    cdef Character[RUN] run
    cdef uint32_t[RUN] encoded, sizes
    cdef uint32_t c, one, two
    cdef Character all_bits
    while count >= RUN:
        memcpy(run, text, sizeof(run))
        all_bits = 0
        for i in range(<size_t>RUN):
            all_bits |= run[i]
        if all_bits < 0x80:
            for i in range(<size_t>RUN):
                out[i] = <uint8_t>run[i]
            out += RUN
        elif all_bits >> 16:
            for i in range(<size_t>RUN):
                out = write_char(out, run[i])
        else:
            for i in range(<size_t>RUN):
                c = run[i]
                one, two = -<uint32_t>(c < 0x80), -<uint32_t>(c < 0x800)
                sizes[i] = 3 + one + two
                encoded[i] = (
                    one & c
                    | two & ~one & (0x80C0 | c >> 6 | (c & 0x3F) << 8)
                    | ~two & (0x8080E0 | c >> 12 | (c >> 6 & 0x3F) << 8 | (c & 0x3F) << 16)
                )
            for i in range(<size_t>RUN):
                memcpy(out, encoded + i, 4)
                out += sizes[i]
        text, count = text + RUN, count - RUN
    for i in range(count):
        out = write_char(out, text[i])
    return out


cdef Span span_of(bytes data):
    return Span(data, len(data))


@cython.final
cdef class Utf8Rows:
    """A column (a list of str, or chunked Arrow large_string), readable without the GIL.

    Compiled code makes one from an empty list, appends to its `text`, calls `add_written` for each
    row, and last `finish_writing`.
    """

    def __init__(self, column, str prefix="", str suffix=""):
        cdef size_t row
        self.prefix, self.suffix = prefix.encode(), suffix.encode()
        self.before, self.after = span_of(self.prefix), span_of(self.suffix)
        if isinstance(column, list):
            # A copy, because the caller's list may change while the GIL is released.
            self.owners = list(column)
            self._add_strings()
        else:
            self.owners = list(column.chunks)
            for array in self.owners:
                self._add_arrow(array)
        for row in range(self.spans.size):
            self.total_size += self.spans[row].size

    def __len__(self):
        return self.spans.size

    def to_pylist(self):
        """Each row as a string, between its prefix and suffix."""
        cdef Bytes text
        cdef size_t row
        strings = []
        for row in range(self.spans.size):
            self.load(row, &text)
            strings.append(to_str(text.data, text.size))
        return strings

    @staticmethod
    def joined(list columns not None):
        """One column whose every row is that row of each of `columns`, end to end."""
        cdef Utf8Rows column, joined = Utf8Rows([])
        cdef Array[void*] sources  # borrowed from `columns`, which can't be indexed without the GIL
        cdef size_t i, row, start, rows = min(map(len, columns))
        for column in columns:
            sources.push(<void*>column)
        with nogil:
            for row in range(rows):
                start = joined.text.size
                for i in range(sources.size):
                    (<Utf8Rows>sources[i]).append_row(row, &joined.text)
                joined.add_written(start, joined.text.size)
            joined.finish_writing()
        return joined

    cdef int _add_strings(self) except -1:
        """ASCII strings are read in place. The others are encoded into `text`, and not by
        PyUnicode_AsUTF8, which would leave a copy inside the user's string."""
        cdef Array[WideString] wide
        cdef size_t i, row, room = 0
        cdef str text
        for row in range(<size_t>len(self.owners)):
            text = self.owners[row]
            if text is None:
                raise TypeError("Expected str, got None")
            self.spans.push(Span(<const uint8_t*>PyUnicode_DATA(text), len(text)))
            if not PyUnicode_IS_ASCII(text):
                wide.push(WideString(row, PyUnicode_KIND(text)))
                room += min(PyUnicode_KIND(text) + 1, 4) * len(text)
        self.text.reserve(room)
        if room:
            with nogil:
                for i in range(wide.size):
                    encode_span(&self.spans[wide[i].row], wide[i].kind, &self.text)
        return 0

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
        out.size = 0
        return self.append_row(row, out)

    cdef int append_row(self, size_t row, Bytes* out) except -1 nogil:
        self.prefetch_after(row)
        if self.before.size:
            out.append(self.before.data, self.before.size)
        out.append(self.spans[row].data, self.spans[row].size)
        if self.after.size:
            out.append(self.after.data, self.after.size)
        return check_interrupts() if self.spans[row].size >> 24 else 0

    cdef int add_written(self, size_t start, size_t stop) except -1 nogil:
        # `text` may still move, so the span holds an offset for now.
        self.spans.push(Span(<const uint8_t*>start, stop - start))
        self.total_size += stop - start
        return 0

    cdef void finish_writing(self) noexcept nogil:
        cdef size_t row
        for row in range(self.spans.size):
            self.spans[row].data = self.text.data + <size_t>self.spans[row].data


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
