# Cuts protected strings out of rows, and puts them back among the ids. protect.py has the rules.

cdef enum:
    LONGEST_MARKER = 16
    FEW_CANDIDATES = 5  # In 64 bytes, trying this many costs less than hashing at every byte.


@cython.final
cdef class ProtectedStrings:
    """Finds protected strings in time that doesn't grow with their number. Threads share it.

    Where many bytes could start a string, it hashes up to 4 bytes at every position. Common words
    share such a short prefix with rare ones, so if that hash matches, it also tries up to 8 bytes.
    """

    cdef Trie trie
    cdef uint8_t lowest, highest  # of their first bytes
    # Each is indexed by a hash. `long_sizes` has the size of the long prefix, by the short one.
    cdef Bytes has_short, long_sizes, has_long
    cdef uint32_t factor, shift

    def __init__(self, strings):
        self.trie = Trie(strings, range(len(strings)))
        encoded = [string.encode("utf-8", "surrogatepass") for string in strings]
        self.lowest, self.highest = min(encoded)[0], max(encoded)[0]
        cdef size_t index, size = min(4, *map(len, encoded))
        cdef size_t bits = min(max(len(strings).bit_length() + 5, 12), 20)
        # The product with this factor doesn't depend on the bytes after the first `size`.
        self.factor, self.shift = <uint32_t>(0x9E3779B1U << 32 - 8 * size), 32 - bits
        self.has_short.extend_to(1 << bits)
        self.long_sizes.extend_to(1 << bits)
        self.has_long.extend_to(1 << bits)
        for string in encoded:
            index = self.short_hash(int.from_bytes(string[:4], "little"))
            self.has_short[index] = 1
            self.long_sizes[index] = min(self.long_sizes[index] or 8, len(string))
        for string in encoded:
            self.has_long[self.long_hash(int.from_bytes(string[:8], "little"))] = 1

    def cut(self, Utf8Rows rows not None):
        """The `Pieces` of these rows, or None if they hold no protected string."""
        cdef Pieces pieces = Pieces()
        cdef Utf8Rows out = pieces.texts
        cdef size_t row, start, steps = 0
        with nogil:
            out.text.reserve(rows.total_size + (rows.before.size + rows.after.size) * rows.spans.size)
            for row in range(rows.spans.size):
                start = out.text.size
                rows.append_row(row, &out.text)
                self.cut_row(out, start, &steps)
                while pieces.rows.size < out.spans.size:
                    pieces.rows.push(row)
            out.finish_writing()
        return pieces if out.spans.size > rows.spans.size else None

    cdef int cut_row(self, Utf8Rows out, size_t row_start, size_t* steps) except -1 nogil:
        """Add the pieces of the row that stands at the end of `out.text`."""
        cdef const uint8_t* text = out.text.data + row_start
        cdef size_t base, start, size, done = 0, end = out.text.size - row_start
        cdef uint64_t candidates
        for base in range(0, end, 64):
            tick(steps, 4)
            candidates = self.candidates(text + base) & valid_bits(end - base)
            while candidates:
                start = base + lowest_bit(candidates)
                candidates &= candidates - 1
                size = self.match(text, start, end) if start >= done else 0
                if size:
                    out.add_written(row_start + done, row_start + start)
                    done = start + size
        return out.add_written(row_start + done, row_start + end)

    cdef uint64_t candidates(self, const uint8_t* block) noexcept nogil:
        """A bit for each of 64 bytes where a string may start."""
        cdef uint64_t initials = bits64_of(lanes64_between(block, self.lowest, self.highest))
        cdef uint64_t rest = initials, found = 0
        cdef size_t bit
        for bit in range(<size_t>FEW_CANDIDATES):
            rest &= rest - 1
        if not rest:
            return initials
        # This loop has no branch that depends on the text.
        cdef const uint8_t* table = self.has_short.data
        cdef const uint8_t* p = block + 64
        while p > block:
            p -= 4
            found = (
                found << 4
                | table[self.short_hash(load64(p))] + 2 * table[self.short_hash(load64(p + 1))]
                + 4 * table[self.short_hash(load64(p + 2))] + 8 * table[self.short_hash(load64(p + 3))]
            )
        rest, found = initials & found, 0
        while rest:
            bit = lowest_bit(rest)
            rest &= rest - 1
            found |= <uint64_t>self.has_long.data[self.long_hash(load64(block + bit))] << bit
        return found

    cdef inline uint32_t short_hash(self, uint64_t start) noexcept nogil:
        return <uint32_t>(<uint32_t>start * self.factor) >> self.shift

    cdef inline uint32_t long_hash(self, uint64_t start) noexcept nogil:
        start &= first_bytes(self.long_sizes.data[self.short_hash(start)], 0)
        return start * 0x9E3779B97F4A7C15ULL >> 32 + self.shift

    cdef inline size_t match(self, const uint8_t* text, size_t start, size_t end) noexcept nogil:
        """The size of the longest protected string that starts here and cuts no marker, or 0."""
        cdef int32_t unused
        cdef size_t size = longest_match(self.trie, ROOT, text + start, end - start, &unused)
        if size and is_inside_marker(text, start, end):
            return 0
        while size and is_inside_marker(text, start + size, end):
            size = longest_match(self.trie, ROOT, text + start, size - 1, &unused)
        return size


cdef bint is_inside_marker(const uint8_t* text, size_t index, size_t end) noexcept nogil:
    cdef size_t start, first = index - min(index, <size_t>LONGEST_MARKER)
    cdef uint32_t candidates = bits_of(lanes_equal(text + first, b"x")) & valid_bits(index - first)
    while candidates:
        start = first + lowest_bit(candidates)
        candidates &= candidates - 1
        if index < end_of_marker(text, start, end):
            return True
    return False


cdef size_t end_of_marker(const uint8_t* text, size_t start, size_t end) noexcept nogil:
    """The end of the `xxbos`, `xxeos`, or `xxfld` and number, that begins at `start`, or else 0."""
    cdef size_t stop = start + 5
    if stop > end or start and not is_space(char_at(text + previous_char(text, start))):
        return 0
    if stop + 1 < end and memcmp(text + start, b"xxfld ", 6) == 0:
        stop += 1
        while stop < min(end, start + LONGEST_MARKER - 1) and b"0" <= text[stop] <= b"9":
            stop += 1
        if stop == start + 6:
            return 0
    elif memcmp(text + start, b"xxbos", 5) and memcmp(text + start, b"xxeos", 5):
        return 0
    return stop if stop == end or is_space(char_at(text + stop)) else 0


@cython.final
cdef class Pieces:
    """The texts between protected strings. The strings stay in the buffer, between the pieces."""

    cdef readonly Utf8Rows texts
    cdef Array[size_t] rows

    def __init__(self):
        self.texts = Utf8Rows([])

    def row_of(self, size_t piece):
        return self.rows[piece]

    def join(
        self, const int32_t[::1] ids, const int64_t[::1] offsets, TokenTable table not None,
        int adds_bos, int adds_eos,
    ):
        """The ids and offsets of the rows, from those of the pieces."""
        cdef IdRows out = IdRows()
        cdef const Span* spans = self.texts.spans.data
        cdef const uint8_t* protected
        cdef Bytes first
        cdef size_t piece, count = self.rows.size, steps = 0
        cdef int64_t start, stop
        cdef bint ends_row
        with nogil:
            out.ids.reserve(ids.shape[0] + count)
            for piece in range(count):
                tick(&steps, 1)
                ends_row = piece + 1 == count or self.rows[piece + 1] != self.rows[piece]
                start, stop = offsets[piece], offsets[piece + 1] - (0 if ends_row else adds_eos)
                if piece and self.rows[piece] == self.rows[piece - 1]:
                    protected = spans[piece - 1].data + spans[piece - 1].size
                    out.ids.push(table.intern(protected, spans[piece].data - protected))
                    start += adds_bos
                    if start < stop:
                        copy_token(table, ids[start], &first)
                        if first.size and first[0] == b" ":
                            # One space after a word is no token, but at the start of a text it is.
                            start += 1
                            if first.size > 1:
                                out.ids.push(table.intern(first.data + 1, first.size - 1))
                if start < stop:
                    out.ids.append(&ids[start], stop - start)
                if ends_row:
                    out.end_row()
        return out.arrays()
