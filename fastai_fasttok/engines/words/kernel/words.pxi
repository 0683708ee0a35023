# Finds a text's words, 64 bytes at a time. "Letters" are what `re` means by \w.

cdef enum Kind:
    SPACES, LETTERS


cdef inline uint64_t wide_members(
    const uint8_t* block, uint64_t first_bytes, Kind kind, uint64_t* carry
) noexcept nogil:
    """Of the characters that start at the bits `first_bytes`, a bit for each byte of those of `kind`.
    `carry` has the bits that reach from one block into the next."""
    cdef size_t bit
    cdef uint32_t c
    cdef uint64_t ones, members = carry[0]
    carry[0] = 0
    while first_bytes:
        bit = lowest_bit(first_bytes)
        first_bytes &= first_bytes - 1
        c = char_at(block + bit)
        if is_space(c) if kind == SPACES else is_alnum(c):
            ones = (1U << char_size(block[bit])) - 1
            members |= ones << bit
            carry[0] = ones >> 1 >> 63 - bit
    return members


cdef int find_word_ends(const Bytes* text, size_t start, Array[uint32_t]* ends) except -1 nogil:
    """Append each word's end, from `start` on. Whitespace is a word, except one space after a word."""
    cdef size_t base, steps = 0, size = text.size
    cdef const uint8_t* block
    cdef uint64_t valid, spaces, wide, visible, gaps, after_visible
    cdef uint64_t carry = 0, last_visible = 0, last_gap = 0
    # One block more than the text fills, if need be, so that the last word ends.
    for base in range(start, size + 1, 64):
        tick(&steps, 4)
        block, valid = text.data + base, valid_bits(size - base)
        spaces = bits64_of(lanes64_between(block, 9, 13) | lanes64_between(block, 28, 32))
        if any_of(lanes64_not_ascii(block)):
            # Unicode's other spaces all start with one of these bytes.
            wide = bits64_of(lanes64_equal(block, 0xC2) | lanes64_between(block, 0xE1, 0xE3))
            spaces |= wide_members(block, wide & valid, SPACES, &carry)
        visible = valid & ~spaces
        after_visible = visible << 1 | last_visible
        gaps = valid & spaces & ~(bits64_of(lanes64_equal(block, b" ")) & after_visible)
        append_positions(ends, base, after_visible & ~visible | (gaps << 1 | last_gap) & ~gaps)
        last_visible, last_gap = visible >> 63, gaps >> 63
    return 0


cdef int find_repeat_candidates(TextBuffer buffer, size_t least) except -1 nogil:
    """Find where `least` runs of letters in a row, 3 or 4, begin with the same byte.

    `candidates` gets the index in `run_starts` of the first run of each.
    """
    cdef const uint8_t* text = buffer.text.data
    cdef const uint8_t* block
    cdef size_t base, i, size = buffer.text.size
    cdef uint64_t valid, letters, carry = 0, last_letter = 0
    cdef uint32_t found
    buffer.run_starts.size = buffer.candidates.size = 0
    for base in range(0, size, 64):
        tick(&buffer.steps, 4)
        block, valid = text + base, valid_bits(size - base)
        letters = bits64_of(lanes64_letters(block) | lanes64_between(block, b"0", b"9") | lanes64_equal(block, b"_"))
        if buffer.traits & WIDE_CHARACTER and any_of(lanes64_not_ascii(block)):
            letters |= wide_members(block, bits64_of(lanes64_between(block, 0xC0, 0xFF)) & valid, LETTERS, &carry)
        append_positions(&buffer.run_starts, base, letters & valid & ~(letters << 1 | last_letter))
        last_letter = letters >> 63
    cdef size_t count = buffer.run_starts.size
    if count < least:
        return 0
    buffer.initials.reserve(count)
    cdef uint8_t* initials = buffer.initials.data
    cdef const uint32_t* starts = buffer.run_starts.data
    for i in range(count):
        initials[i] = text[starts[i]]
    for i in range(0, count - least + 1, 16):
        found = valid_bits(count - least + 1 - i) & bits_of(
            lanes_alike(initials + i, initials + i + 1) & lanes_alike(initials + i, initials + i + 2)
            & lanes_alike(initials + i, initials + i + least - 1)
        )
        while found:
            buffer.candidates.push(<uint32_t>(i + lowest_bit(found)))
            found &= found - 1
    return 0


cdef inline bint is_ascii_letter(uint8_t byte) noexcept nogil:
    return <uint8_t>((byte | 32) - 97) < 26


cdef size_t end_of_letters(const Bytes* text, size_t position) noexcept nogil:
    while position < text.size and (
        is_ascii_letter(text.data[position]) or text.data[position] == b"_"
        or is_alnum(char_at(text.data + position))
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
