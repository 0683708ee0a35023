"""Splits a CSV into records and fields, without the GIL.

A quote is special only at the start of a field. A quoted field ends at a quote that isn't doubled,
and a delimiter or a line break must follow. A blank line is a record with no fields.
"""

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memchr, memcpy

import numpy as np

cdef enum:
    TAB = 9
    LF = 10
    CR = 13
    SPACE = 32

# What comes after a field.
cdef enum Ending:
    NEXT_FIELD
    NEXT_RECORD
    END_OF_DATA
    STRAY_QUOTE
    NO_ROOM

cdef struct CsvCursor:
    const uint8_t* at
    const uint8_t* end
    # The next LF and the next CR that ends a line, or `end` if there is none. They are remembered
    # so that no byte is searched twice.
    const uint8_t* lf
    const uint8_t* cr
    # Where the next byte of a field's value goes.
    uint8_t* out
    uint8_t delimiter, quote, escape
    bint quotes, escapes, spaced, cr_ends_line


def split(const uint8_t[::1] data, dialect, Py_ssize_t limit):
    """The first `limit` whole records of `data`, as the fields of `dialects.Records`."""
    cdef uint8_t[::1] values = np.empty(data.shape[0] + 1, np.uint8)
    cdef CsvCursor cursor = cursor_of(data, dialect, &values[0])
    cdef int64_t[:, ::1] found
    cdef Py_ssize_t records = 0, room = data.shape[0] // 64 + 64
    cdef Ending ending = NO_ROOM
    while ending == NO_ROOM:
        found = np.empty((3, room), np.int64)
        with nogil:
            ending = read_records(cursor, limit, found, &records)
        room *= 8
    bounds, firsts, offsets = np.asarray(found)
    bounds, firsts = bounds[: records + 1], firsts[: records + 1]
    offsets = offsets[: firsts[records] + 1]
    return bounds, firsts, offsets, np.asarray(values), ending == STRAY_QUOTE


cdef Ending read_records(
    CsvCursor cursor, Py_ssize_t limit, int64_t[:, ::1] found, Py_ssize_t* records
) noexcept nogil:
    """Fill the rows of `found` with the records' bounds, their first fields, and the offsets."""
    cdef const uint8_t* data = cursor.at
    cdef const uint8_t* values = cursor.out
    cdef Py_ssize_t fields = 0
    cdef Ending ending
    found[0, 0] = found[1, 0] = found[2, 0] = records[0] = 0
    while records[0] < limit:
        ending = NEXT_RECORD if skip_blank_line(&cursor) else NEXT_FIELD
        while ending == NEXT_FIELD:
            ending = read_field(&cursor)
            fields += 1
            if fields == found.shape[1]:
                return NO_ROOM
            found[2, fields] = cursor.out - values
        if ending != NEXT_RECORD:
            return ending
        records[0] += 1
        if records[0] == found.shape[1]:
            return NO_ROOM
        found[0, records[0]], found[1, records[0]] = cursor.at - data, fields
    return NEXT_RECORD


cdef CsvCursor cursor_of(const uint8_t[::1] data, dialect, uint8_t* out) except *:
    cdef CsvCursor cursor
    cursor.at, cursor.out = &data[0], out
    cursor.end = cursor.at + data.shape[0]
    cursor.delimiter = ord(dialect.delimiter)
    cursor.quotes, cursor.quote = bool(dialect.quote), ord(dialect.quote or " ")
    cursor.escapes, cursor.escape = bool(dialect.escape), ord(dialect.escape or " ")
    cursor.spaced, cursor.cr_ends_line = dialect.spaced, dialect.cr_ends_line
    cursor.lf = find(cursor.at, cursor.end, LF)
    cursor.cr = find(cursor.at, cursor.end, CR) if cursor.cr_ends_line else cursor.end
    return cursor


cdef inline bint skip_blank_line(CsvCursor* cursor) noexcept nogil:
    cdef const uint8_t* at = cursor.at
    while at < cursor.end and at[0] != cursor.delimiter and (
        at[0] == SPACE or at[0] == TAB or (at[0] == CR and not cursor.cr_ends_line)
    ):
        at += 1
    if at == cursor.end or (at[0] != LF and at[0] != CR):
        return False
    cursor.at = at
    end_field(cursor)
    return True


cdef inline Ending read_field(CsvCursor* cursor) noexcept nogil:
    """Copy one field's value, and move to the start of the next field or record."""
    while cursor.spaced and is_at(cursor, SPACE):
        cursor.at += 1
    if not (cursor.quotes and is_at(cursor, cursor.quote)):
        copy_value(cursor, False)
        return end_field(cursor)
    cursor.at += 1
    while True:
        copy_value(cursor, True)
        cursor.at += cursor.at != cursor.end
        if not is_at(cursor, cursor.quote):
            return end_field(cursor)
        copy_up_to(cursor, cursor.at + 1)  # the second of two quotes


cdef inline void copy_value(CsvCursor* cursor, bint is_quoted) noexcept nogil:
    """Copy up to the first stop that isn't escaped, leaving out the escape characters."""
    cdef const uint8_t* stop = find_stop(cursor, is_quoted)
    while cursor.escapes:
        if find(cursor.at, stop, cursor.escape) == stop:
            break
        copy_up_to(cursor, find(cursor.at, stop, cursor.escape))
        cursor.at += 1
        copy_up_to(cursor, cursor.at + (cursor.at != cursor.end))
        if stop < cursor.at:
            stop = find_stop(cursor, is_quoted)
    if not is_quoted and stop == cursor.lf and cursor.at < stop and (stop - 1)[0] == CR:
        stop -= 1
    copy_up_to(cursor, stop)


cdef inline const uint8_t* find_stop(CsvCursor* cursor, bint is_quoted) noexcept nogil:
    """The next quote, or outside quotes the next delimiter or line break."""
    if is_quoted:
        return find(cursor.at, cursor.end, cursor.quote)
    if cursor.lf < cursor.at:
        cursor.lf = find(cursor.at, cursor.end, LF)
    if cursor.cr < cursor.at:
        cursor.cr = find(cursor.at, cursor.end, CR)
    return find(cursor.at, cursor.lf if cursor.lf < cursor.cr else cursor.cr, cursor.delimiter)


cdef inline Ending end_field(CsvCursor* cursor) noexcept nogil:
    if cursor.at == cursor.end:
        return END_OF_DATA
    cdef uint8_t byte = cursor.at[0]
    cursor.at += 1
    if byte == cursor.delimiter:
        return NEXT_FIELD
    if byte == CR and is_at(cursor, LF):
        cursor.at += 1
        return NEXT_RECORD
    if byte == LF or (byte == CR and cursor.cr_ends_line):
        return NEXT_RECORD
    return END_OF_DATA if byte == CR and cursor.at == cursor.end else STRAY_QUOTE


cdef inline bint is_at(const CsvCursor* cursor, uint8_t byte) noexcept nogil:
    return cursor.at < cursor.end and cursor.at[0] == byte


cdef inline void copy_up_to(CsvCursor* cursor, const uint8_t* stop) noexcept nogil:
    memcpy(cursor.out, cursor.at, stop - cursor.at)
    cursor.out += stop - cursor.at
    cursor.at = stop


cdef inline const uint8_t* find(const uint8_t* at, const uint8_t* end, uint8_t byte) noexcept nogil:
    """Returns `end` if the byte is absent."""
    cdef const uint8_t* found = <const uint8_t*>memchr(at, byte, end - at)
    return end if found == NULL else found
