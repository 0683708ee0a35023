# Cuts protected strings out of rows, and puts them back among the ids. protect.py has the rules.

cdef enum:
    LONGEST_MARKER = 16
    FEW_CANDIDATES = 5  # In 64 bytes, trying this many costs less than hashing at every byte.


@cython.final
cdef class PrefixFilter:
    """Tells where one of some strings may start, with no branch that depends on the text.

    It hashes the first `size` bytes at every position. Common words share such a short prefix with
    rare ones, so where that hash matches, it also tries a longer prefix of up to 8 bytes.
    """

    # Each is indexed by a hash. `long_sizes` has the size of the long prefix, by the short one.
    cdef Bytes has_short, long_sizes, has_long
    cdef uint32_t factor, shift

    def __init__(self, size_t size, set strings):
        cdef size_t index, bits = min(max(len(strings).bit_length() + 5, 12), 20)
        # The product with this factor doesn't depend on the bytes after the first `size`.
        self.factor, self.shift = <uint32_t>(0x9E3779B1U << 32 - 8 * size), 32 - bits
        self.has_short.extend_to(1 << bits)
        self.long_sizes.extend_to(1 << bits)
        self.has_long.extend_to(1 << bits)
        for string in strings:
            index = self.short_hash(int.from_bytes(string[:4], "little"))
            self.has_short[index] = 1
            self.long_sizes[index] = min(self.long_sizes[index] or 8, len(string))
        for string in strings:
            self.has_long[self.long_hash(int.from_bytes(string[:8], "little"))] = 1

    cdef inline uint32_t short_hash(self, uint64_t start) noexcept nogil:
        return <uint32_t>(<uint32_t>start * self.factor) >> self.shift

    cdef inline uint32_t long_hash(self, uint64_t start) noexcept nogil:
        start &= first_bytes(self.long_sizes.data[self.short_hash(start)], 0)
        return start * 0x9E3779B97F4A7C15ULL >> 32 + self.shift

    cdef uint64_t candidates(self, const uint8_t* block, uint64_t among) noexcept nogil:
        """Of the bits `among`, one for each of 64 bytes, those where a string may start."""
        cdef uint64_t found = 0
        cdef size_t bit
        cdef const uint8_t* table = self.has_short.data
        cdef const uint8_t* p = block + 64
        while p > block:
            p -= 4
            found = (
                found << 4
                | table[self.short_hash(load64(p))] + 2 * table[self.short_hash(load64(p + 1))]
                + 4 * table[self.short_hash(load64(p + 2))] + 8 * table[self.short_hash(load64(p + 3))]
            )
        among, found = among & found, 0
        while among:
            bit = lowest_bit(among)
            among &= among - 1
            found |= <uint64_t>self.has_long.data[self.long_hash(load64(block + bit))] << bit
        return found


@cython.final
cdef class ProtectedStrings:
    """Finds protected strings in time that doesn't grow with their number. Threads share it."""

    cdef Trie trie
    cdef uint8_t lowest, highest  # of their first bytes
    cdef PrefixFilter long_strings, short_strings  # None if there are no such strings

    def __init__(self, strings):
        self.trie = Trie(strings, range(len(strings)))
        long_strings, short_strings, initials = set(), set(), set()
        for string in strings:
            encoded = string.encode("utf-8", "surrogatepass")
            initials.add(encoded[0])
            if len(encoded) > 1:
                (long_strings if len(encoded) >= 4 else short_strings).add(encoded)
            else:
                for second in range(256):
                    short_strings.add(encoded + bytes([second]))
        self.lowest, self.highest = min(initials), max(initials)
        self.long_strings = PrefixFilter(4, long_strings) if long_strings else None
        self.short_strings = PrefixFilter(2, short_strings) if short_strings else None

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

    cdef inline uint64_t candidates(self, const uint8_t* block) noexcept nogil:
        cdef uint64_t hashed = 0, found = bits64_of(lanes64_between(block, self.lowest, self.highest))
        cdef uint64_t rest = found
        cdef size_t i
        for i in range(<size_t>FEW_CANDIDATES):
            rest &= rest - 1
        if not rest:
            return found
        if self.long_strings is not None:
            hashed = self.long_strings.candidates(block, found)
        if self.short_strings is not None:
            hashed |= self.short_strings.candidates(block, found)
        return hashed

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
        cdef Array[int32_t] first_ids
        cdef Array[Record] first_tokens
        cdef Bytes rest
        cdef Record first
        cdef size_t piece, later = 0, count = self.rows.size, steps = 0
        cdef int64_t start, stop
        cdef bint ends_row
        with nogil:
            for piece in range(1, count):
                start = offsets[piece] + adds_bos
                if self.rows[piece] == self.rows[piece - 1] and start < offsets[piece + 1]:
                    first_ids.push(ids[start])
            table.find_records(first_ids.data, first_ids.size, &first_tokens)
            out.ids.reserve(ids.shape[0] + count)
            for piece in range(count):
                tick(&steps, 1)
                ends_row = piece + 1 == count or self.rows[piece + 1] != self.rows[piece]
                start, stop = offsets[piece], offsets[piece + 1] - (0 if ends_row else adds_eos)
                if piece and self.rows[piece] == self.rows[piece - 1]:
                    protected = spans[piece - 1].data + spans[piece - 1].size
                    out.ids.push(table.intern(protected, spans[piece].data - protected))
                    start += adds_bos
                    if start < offsets[piece + 1]:
                        first = first_tokens[later]
                        later += 1
                        if start < stop and size_of(first) and bytes_in(first)[0] == b" ":
                            # One space after a word is no token, but at the start of a text it is.
                            start += 1
                            rest.size = 0
                            rest.append(bytes_in(first) + 1, size_of(first) - 1)
                            if rest.size:
                                out.ids.push(table.intern(rest.data, rest.size))
                if start < stop:
                    out.ids.append(&ids[start], stop - start)
                if ends_row:
                    out.end_row()
        return out.arrays()
