# Finds a text's words, 64 bytes at a time. "Letters" are what `re` means by \w.

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from fastai_fasttok.native.row_buffers cimport tick
from fastai_fasttok.native.support cimport (
    Array, Bytes, Lanes, append_places, bits_of, bytes_equal, bytes_not_ascii, char_at, char_size,
    is_alnum, is_space, lanes_between, lanes_equal, lowest_bit, valid_bits,
)

cdef extern from "Python.h" nogil:
    bint is_decimal "Py_UNICODE_ISDECIMAL"(uint32_t c)

cdef enum Kind:
    SPACES, LETTERS


cdef inline Lanes ascii_members(const uint8_t* p, Kind kind) noexcept nogil:
    if kind == SPACES:
        return lanes_between(p, 9, 13) | lanes_between(p, 28, 32)
    return (
        lanes_between(p, b"a", b"z") | lanes_between(p, b"A", b"Z")
        | lanes_between(p, b"0", b"9") | lanes_equal(p, b"_")
    )


cdef inline uint64_t members_of(
    const uint8_t* block, uint64_t valid, Kind kind, uint64_t member
) noexcept nogil:
    """A bit for each byte of a character of this kind. `member` is the bit before the block."""
    cdef size_t part, bit
    cdef uint64_t members = 0, wide = 0
    for part in range(0, 64, 16):
        members |= <uint64_t>bits_of(ascii_members(block + part, kind)) << part
        wide |= <uint64_t>bytes_not_ascii(block + part) << part
    wide &= valid
    while wide:
        bit = lowest_bit(wide)
        if block[bit] >= 0xC0:
            member = (is_space(char_at(block + bit)) if kind == SPACES else is_alnum(char_at(block + bit))) != 0
        members |= member << bit
        wide &= wide - 1
    return members & valid


cdef int find_words(
    const Bytes* text, size_t start, Array[uint32_t]* starts, Array[uint32_t]* stops
) except -1 nogil:
    """Add the words from `start` on. Whitespace is a word too, but for one space after a word."""
    cdef size_t base, part, steps = 0
    cdef uint64_t valid, spaces, blanks, solid, gaps, after_solid, after_gap
    cdef uint64_t last_space = 0, last_solid = 0, last_gap = 0
    # One block more than the text fills, if need be, so that the last word ends.
    for base in range(start, text.size + 1, 64):
        tick(&steps, 4)
        valid = valid_bits(text.size - base)
        spaces = members_of(text.data + base, valid, SPACES, last_space)
        blanks = 0
        for part in range(0, 64, 16):
            blanks |= <uint64_t>bytes_equal(text.data + base + part, b" ") << part
        solid = valid & ~spaces
        after_solid = solid << 1 | last_solid
        gaps = spaces & ~(blanks & after_solid)
        after_gap = gaps << 1 | last_gap
        append_places(starts, base, solid & ~after_solid | gaps & ~after_gap)
        append_places(stops, base, after_solid & ~solid | after_gap & ~gaps)
        last_space, last_solid, last_gap = spaces >> 63, solid >> 63, gaps >> 63
    return 0


cdef int find_echoes(const Bytes* text, Array[uint32_t]* echoes) except -1 nogil:
    """Set `echoes` to where three runs of letters in a row begin with the same byte.

    Each is two places: the first run's start and the second's.
    """
    cdef size_t base, steps = 0
    cdef uint64_t letters, starts, last_letter = 0
    cdef uint32_t first = 0, second = 0, third, initials = 0
    echoes.size = 0
    for base in range(0, text.size, 64):
        tick(&steps, 4)
        letters = members_of(text.data + base, valid_bits(text.size - base), LETTERS, last_letter)
        starts = letters & ~(letters << 1 | last_letter)
        last_letter = letters >> 63
        while starts:
            third = <uint32_t>(base + lowest_bit(starts))
            starts &= starts - 1
            initials = initials << 8 | text.data[third]
            if (initials ^ initials >> 8) & 0xFFFF == 0:
                echoes.push(first)
                echoes.push(second)
            first, second = second, third
    return 0


cdef size_t end_of_letters(const Bytes* text, size_t position) noexcept nogil:
    while position < text.size and (
        is_alnum(char_at(text.data + position)) or text.data[position] == b"_"
    ):
        position += char_size(text.data[position])
    return position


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
