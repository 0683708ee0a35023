"""Finds a text's words, 64 bytes at a time."""

from libc.stdint cimport uint8_t, uint64_t

from fastai_fasttok.native.row_buffers cimport tick
from fastai_fasttok.native.support cimport (
    bytes_between, bytes_equal, bytes_not_ascii, char_at, is_alnum, is_space, lowest_bit,
)

cdef extern from "Python.h" nogil:
    bint is_decimal "Py_UNICODE_ISDECIMAL"(uint32_t c)


cdef inline uint32_t ascii_members(const uint8_t* p, RunKind kind) noexcept nogil:
    if kind == NOT_SPACE:
        return 0xFFFF ^ (bytes_between(p, 9, 13) | bytes_between(p, 28, 32))
    return (
        bytes_between(p, b"a", b"z") | bytes_between(p, b"A", b"Z")
        | bytes_between(p, b"0", b"9") | bytes_equal(p, b"_")
    )


cdef int find_runs(const Bytes* text, RunKind kind, Array[uint32_t]* edges) except -1 nogil:
    """Set `edges` to the start and the end of each run."""
    cdef size_t base, part, bit, steps = 0
    cdef uint64_t members, wide, valid, changes, inside = 0, wide_member = 0
    cdef uint32_t c
    cdef uint32_t* out
    cdef const uint8_t* block
    edges.size = 0
    # One block more than the text fills, if need be, so that the last run ends.
    for base in range(0, text.size + 1, 64):
        tick(&steps, 4)
        block = text.data + base
        members = wide = 0
        for part in range(0, 64, 16):
            members |= <uint64_t>ascii_members(block + part, kind) << part
            wide |= <uint64_t>bytes_not_ascii(block + part) << part
        if text.size - base < 64:
            valid = (<uint64_t>1 << text.size - base) - 1
            members &= valid
            wide &= valid
        members &= ~wide
        while wide:
            bit = lowest_bit(wide)
            if block[bit] >= 0xC0:
                c = char_at(block + bit)
                wide_member = not is_space(c) if kind == NOT_SPACE else is_alnum(c) != 0
            members |= wide_member << bit
            wide &= wide - 1
        changes = members ^ (members << 1 | inside)
        inside = members >> 63
        edges.reserve(64)
        out = edges.data + edges.size
        while changes:
            out[0] = <uint32_t>(base + lowest_bit(changes))
            out += 1
            changes &= changes - 1
        edges.size = out - edges.data
    return 0


def category_ranges(str name):
    r"""The half-open ranges of code points that `re` means by \d, \s or \w."""
    cdef int kind = ("DIGIT", "SPACE", "WORD").index(name)
    cdef uint32_t c
    cdef bint member, inside = False
    bounds = []
    for c in range(0x40001):  # the planes above hold no letter, digit or space
        if kind == 2:
            member = is_alnum(c) or c == 0x5F
        else:
            member = (is_space(c) if kind else is_decimal(c)) != 0
        if member != inside:
            bounds.append(c)
            inside = member
    return tuple(zip(bounds[::2], bounds[1::2]))
