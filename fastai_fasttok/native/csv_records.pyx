"""The records and fields of a CSV, without the GIL.

The patterns of `ingest.readers.dialects` define the grammar, and the tests compare this with them.
"""

from libc.stdint cimport int64_t, uint8_t, uintptr_t
from libc.string cimport memchr, memcpy

import numpy as np

cdef enum:
    SPACE = 32
    LF = 10
    CR = 13

# What comes after a field.
cdef enum Ending:
    NEXT_FIELD
    NEXT_RECORD
    END_OF_DATA
    STRAY_QUOTE

cdef struct CsvCursor:
    const uint8_t* at
    const uint8_t* end
    # Where the next LF, CR and escape character were found, or `end` if there is none. They are
    # remembered so that no byte is searched twice.
    const uint8_t* lf
    const uint8_t* cr
    const uint8_t* next_escape
    uint8_t delimiter, quote, escape
    bint quotes, spaced, cr_ends_line
    # The last field that was read, without the quotes around it.
    const uint8_t* field
    Py_ssize_t field_size
    bint has_doubled_quotes, has_escapes


def measure(const uint8_t[::1] data, dialect):
    """The size and number of the whole records in `data`, and whether a stray quote follows."""
    cdef CsvCursor reader = reader_of(data, dialect)
    cdef Py_ssize_t rows = 0
    cdef const uint8_t* end = reader.at
    cdef Ending ending = NEXT_RECORD
    with nogil:
        while ending == NEXT_FIELD or ending == NEXT_RECORD:
            ending = read_field(&reader)
            if ending == NEXT_RECORD:
                end, rows = reader.at, rows + 1
    return end - &data[0], rows, ending == STRAY_QUOTE


def split(const uint8_t[::1] data, dialect, Py_ssize_t rows, const int64_t[::1] column_of):
    """Copy the fields of `rows` whole records into columns. None if `data` has other records.

    `column_of` has a column's number, or -1, for each field of the header. The result has the
    fields of `dialects.Fields`.
    """
    cdef Py_ssize_t i, width = column_of.shape[0], count = np.max(column_of) + 1
    starts, widths = np.empty(rows + 1, np.int64), np.empty(rows, np.int64)
    cdef int64_t[::1] sizes = np.zeros(count, np.int64)
    cdef CsvCursor reader = reader_of(data, dialect)
    if not survey(reader, &data[0], column_of, starts, widths, sizes):
        return None
    offsets = np.zeros((count, np.count_nonzero(widths == width) + 1), np.int64)
    columns = [np.empty(sizes[i] + 1, np.uint8) for i in range(count)]
    cdef uintptr_t[::1] addresses = np.empty(count, np.uintp)
    cdef uint8_t[::1] column
    for i in range(count):
        column = columns[i]
        addresses[i] = <uintptr_t>&column[0]
    copy_fields(reader, column_of, widths, offsets, addresses)
    return starts, widths, offsets, columns


cdef bint survey(
    CsvCursor reader, const uint8_t* data, const int64_t[::1] column_of,
    int64_t[::1] starts, int64_t[::1] widths, int64_t[::1] sizes,
) noexcept:
    """Find each record's start and width, and the room that each column needs at most."""
    cdef Py_ssize_t row, width, filled
    cdef Ending ending
    with nogil:
        for row in range(widths.shape[0]):
            starts[row], width, filled, ending = reader.at - data, 0, 0, NEXT_FIELD
            while ending == NEXT_FIELD:
                ending = read_field(&reader)
                if width < column_of.shape[0] and column_of[width] >= 0:
                    sizes[column_of[width]] += reader.field_size
                width, filled = width + 1, filled + reader.field_size
            if ending != NEXT_RECORD:
                return False
            widths[row] = 0 if filled == 0 and 1 < width == column_of.shape[0] else width
    starts[widths.shape[0]] = reader.at - data
    return reader.at == reader.end


cdef void copy_fields(
    CsvCursor reader, const int64_t[::1] column_of, const int64_t[::1] widths,
    int64_t[:, ::1] offsets, const uintptr_t[::1] addresses,
) noexcept:
    cdef Py_ssize_t row, place, column, size, kept = 0
    with nogil:
        for row in range(widths.shape[0]):
            if widths[row] != column_of.shape[0]:
                while read_field(&reader) == NEXT_FIELD:
                    pass
                continue
            for place in range(column_of.shape[0]):
                read_field(&reader)
                column = column_of[place]
                if column >= 0:
                    size = offsets[column, kept]
                    size += copy_field(&reader, <uint8_t*>addresses[column] + size)
                    offsets[column, kept + 1] = size
            kept += 1


cdef inline Py_ssize_t copy_field(const CsvCursor* reader, uint8_t* out) noexcept nogil:
    """Write the last field with each doubled quote as one, and return the size written."""
    cdef const uint8_t* at = reader.field
    cdef const uint8_t* end = at + reader.field_size
    cdef const uint8_t* quote
    cdef Py_ssize_t size = 0
    if reader.has_escapes:
        return copy_unescaped(reader, out)
    while reader.has_doubled_quotes:
        quote = find(at, end, reader.quote)
        if quote == end:
            break
        memcpy(out + size, at, quote + 1 - at)
        size, at = size + (quote + 1 - at), quote + 2
    memcpy(out + size, at, end - at)
    return size + (end - at)


cdef Py_ssize_t copy_unescaped(const CsvCursor* reader, uint8_t* out) noexcept nogil:
    """As `copy_field`, and drop each escape character but keep the byte after it."""
    cdef const uint8_t* at = reader.field
    cdef const uint8_t* end = at + reader.field_size
    cdef Py_ssize_t size = 0
    while at < end:
        if at[0] == reader.escape or (reader.has_doubled_quotes and at[0] == reader.quote):
            at += 1
        out[size] = at[0]
        size, at = size + 1, at + 1
    return size


cdef CsvCursor reader_of(const uint8_t[::1] data, dialect) except *:
    cdef CsvCursor reader
    reader.at = &data[0]
    reader.end = reader.at + data.shape[0]
    reader.delimiter = ord(dialect.delimiter)
    reader.quotes, reader.spaced = dialect.quotes, dialect.spaced
    reader.cr_ends_line = dialect.cr_ends_line
    reader.lf = find(reader.at, reader.end, LF)
    reader.cr = find(reader.at, reader.end, CR) if reader.cr_ends_line else reader.end
    reader.quote, reader.escape, reader.next_escape = ord(dialect.quote), 0, reader.end
    if dialect.escape:
        reader.escape = ord(dialect.escape)
        reader.next_escape = find(reader.at, reader.end, reader.escape)
    reader.field, reader.field_size = reader.at, 0
    reader.has_doubled_quotes = reader.has_escapes = False
    skip_blank_lines(&reader)
    return reader


cdef inline Ending read_field(CsvCursor* reader) noexcept nogil:
    """Read one field, and move to the start of the next field or record."""
    # Two functions, so that the handling of escapes does not slow files that have none.
    if reader.next_escape != reader.end:
        return read_escaped_field(reader)
    return read_ordinary_field(reader)


cdef Ending read_ordinary_field(CsvCursor* reader) noexcept nogil:
    reader.has_doubled_quotes = reader.has_escapes = False
    return end_field(reader, read_quoted(reader) if is_at_quote(reader) else read_plain(reader))


cdef inline bint is_at_quote(const CsvCursor* reader) noexcept nogil:
    return reader.quotes and reader.at < reader.end and reader.at[0] == reader.quote


cdef inline Ending end_field(CsvCursor* reader, const uint8_t* after) noexcept nogil:
    if after == reader.end:
        return END_OF_DATA
    reader.at = after + 1
    if after[0] == reader.delimiter:
        while reader.spaced and reader.at < reader.end and reader.at[0] == SPACE:
            reader.at += 1
        return NEXT_FIELD
    if after[0] == CR and not reader.cr_ends_line:
        if reader.at == reader.end:
            return END_OF_DATA
        if reader.at[0] != LF:
            return STRAY_QUOTE
    elif after[0] != LF and after[0] != CR:
        return STRAY_QUOTE
    skip_blank_lines(reader)
    return NEXT_RECORD


cdef inline const uint8_t* read_quoted(CsvCursor* reader) noexcept nogil:
    """Returns the byte after the closing quote."""
    cdef const uint8_t* quote = find(reader.at + 1, reader.end, reader.quote)
    while reader.end - quote > 1 and quote[1] == reader.quote:
        reader.has_doubled_quotes = True
        quote = find(quote + 2, reader.end, reader.quote)
    reader.field, reader.field_size = reader.at + 1, quote - (reader.at + 1)
    return quote + (quote != reader.end)


cdef Ending read_escaped_field(CsvCursor* reader) noexcept nogil:
    """`read_field` for when the rest of the data has an escape character."""
    reader.has_doubled_quotes = reader.has_escapes = False
    cdef bint is_quoted = is_at_quote(reader)
    cdef const uint8_t* start = reader.at + is_quoted
    cdef const uint8_t* at = start
    cdef const uint8_t* stop = find_stop(reader, at, is_quoted)
    while True:
        if reader.next_escape < stop:
            at = pass_escape(reader)
        elif is_quoted and reader.end - stop > 1 and stop[1] == reader.quote:
            at, reader.has_doubled_quotes = stop + 2, True
        else:
            break
        if stop < at:
            stop = find_stop(reader, at, is_quoted)
    if not is_quoted and stop == reader.lf and at < stop and (stop - 1)[0] == CR:
        stop -= 1
    reader.field, reader.field_size = start, stop - start
    return end_field(reader, stop + (is_quoted and stop != reader.end))


cdef inline const uint8_t* read_plain(CsvCursor* reader) noexcept nogil:
    """Returns the byte after the field, which for a CRLF is the CR."""
    cdef const uint8_t* after = find_stop(reader, reader.at, False)
    if after == reader.lf and reader.at < after and (after - 1)[0] == CR:
        after -= 1
    reader.field, reader.field_size = reader.at, after - reader.at
    return after


cdef inline const uint8_t* find_stop(
    CsvCursor* reader, const uint8_t* at, bint is_quoted
) noexcept nogil:
    """The next quote, or outside quotes the next delimiter or line break."""
    if is_quoted:
        return find(at, reader.end, reader.quote)
    if reader.lf < at:
        reader.lf = find(at, reader.end, LF)
    if reader.cr < at:
        reader.cr = find(at, reader.end, CR)
    return find(at, reader.lf if reader.lf < reader.cr else reader.cr, reader.delimiter)


cdef inline const uint8_t* pass_escape(CsvCursor* reader) noexcept nogil:
    """Returns the position after the next escape character and the byte that it escapes."""
    cdef const uint8_t* at = reader.next_escape + 1
    at += at != reader.end
    reader.next_escape, reader.has_escapes = find(at, reader.end, reader.escape), True
    return at


cdef inline void skip_blank_lines(CsvCursor* reader) noexcept nogil:
    cdef const uint8_t* at = reader.at
    while at < reader.end and (
        at[0] == LF
        or (at[0] == CR and (reader.cr_ends_line or (reader.end - at > 1 and at[1] == LF)))
    ):
        at += 1
    reader.at = at


cdef inline const uint8_t* find(const uint8_t* at, const uint8_t* end, uint8_t byte) noexcept nogil:
    """Returns `end` if the byte is absent."""
    cdef const uint8_t* found = <const uint8_t*>memchr(at, byte, end - at)
    return end if found == NULL else found
