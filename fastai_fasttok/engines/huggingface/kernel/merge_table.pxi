# The rank of each pair of ids that BPE merges.
#
# It is a cuckoo hash table: a pair is in one of two slots. A look-up reads both and has no branch,
# which matters because the processor can't predict whether a pair merges.

cdef enum:
    ID_BITS = 21
    NO_MERGE = (1 << ID_BITS) - 1  # above every rank and every id
    MOST_EVICTIONS = 1000


@cython.final
cdef class MergeTable:
    # An entry is a pair, and below it NO_MERGE less its rank. So an empty slot says NO_MERGE too.
    cdef Array[uint64_t] slots

    cdef int fill(self, const uint64_t* pairs, size_t count) except -1:
        """`pairs` are in the order of their ranks. One that is listed twice gets the later rank."""
        cdef size_t rank = 0, size = 9 * count // 4 + 64
        self.slots.extend_to(size)
        while rank < count:
            if self._insert(pairs[rank] << ID_BITS | NO_MERGE - rank):
                rank += 1
            else:  # start again, with more room
                rank, self.slots.size, size = 0, 0, size + size // 8
                self.slots.extend_to(size)
        return 0

    cdef bint _insert(self, uint64_t entry) noexcept:
        """Put the entry into a slot, and move the entry that was there to its other slot."""
        cdef uint64_t pair = entry >> ID_BITS
        cdef uint64_t* slot = slot_of(self, pair, slot_of(self, pair, 1)[0] >> ID_BITS == pair)
        for _ in range(MOST_EVICTIONS):
            entry, slot[0] = slot[0], entry
            if entry == 0 or entry >> ID_BITS == pair:
                return True
            pair = entry >> ID_BITS
            slot = slot_of(self, pair, slot == slot_of(self, pair, 0))
        return False


cdef inline int32_t rank_of(MergeTable table, int32_t left, int32_t right) noexcept nogil:
    cdef uint64_t pair = pack_pair(left, right)
    cdef uint64_t first = slot_of(table, pair, 0)[0], second = slot_of(table, pair, 1)[0]
    first &= -<uint64_t>(first >> ID_BITS == pair)
    second &= -<uint64_t>(second >> ID_BITS == pair)
    return NO_MERGE - ((first | second) & NO_MERGE)


cdef inline uint64_t pack_pair(int32_t left, int32_t right) noexcept nogil:
    return <uint64_t>left << ID_BITS | <uint64_t>right


cdef inline uint64_t* slot_of(MergeTable table, uint64_t pair, bint is_second) noexcept nogil:
    cdef uint64_t hash = pair * 0x9E3779B97F4A7C15ULL
    if is_second:
        hash = (hash ^ hash >> 32) * 0xD6E8FEB86659FD93ULL
    return table.slots.data + ((hash >> 32) * table.slots.size >> 32)
