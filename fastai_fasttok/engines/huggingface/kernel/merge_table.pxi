# The rank of each pair of ids that BPE merges.
#
# It is a perfect hash table: pairs fall into small buckets, and each bucket has a seed that sends
# its pairs to slots of their own. A look-up therefore reads one slot and has no branch, which
# matters because the processor can't predict whether a pair merges.

cdef enum:
    ID_BITS = 21
    NO_MERGE = (1 << ID_BITS) - 1  # above every rank and every id
    PAIRS_IN_A_BUCKET = 3

# While the table is built, each bucket is a linked list of these.
cdef struct Listed:
    uint64_t entry
    size_t next  # 0 at the end


@cython.final
cdef class MergeTable:
    cdef Array[uint16_t] seeds  # by bucket
    # An entry is a pair, and below it NO_MERGE less its rank. So an empty slot says NO_MERGE too.
    cdef Array[uint64_t] slots

    cdef int fill(self, const uint64_t* pairs, size_t count) except -1:
        """`pairs` are in the order of their ranks. One that is listed twice gets the later rank."""
        cdef Array[Listed] listed
        cdef Array[uint32_t] firsts, sizes
        cdef size_t rank, bucket, item, size, largest = 0
        self.seeds.extend_to(count // PAIRS_IN_A_BUCKET + 1)
        self.slots.extend_to(count + count // 4 + 64)
        firsts.extend_to(self.seeds.size)
        sizes.extend_to(self.seeds.size)
        listed.reserve(count + 1)
        listed.push(Listed(0, 0))
        for rank in range(count):
            bucket = bucket_of(self, hash_pair(pairs[rank]))
            item = firsts[bucket]
            while item and listed[item].entry >> ID_BITS != pairs[rank]:
                item = listed[item].next
            if not item:
                item = listed.size
                listed.push(Listed(0, firsts[bucket]))
                firsts[bucket] = item
                sizes[bucket] += 1
                largest = max(largest, <size_t>sizes[bucket])
            listed[item].entry = pairs[rank] << ID_BITS | NO_MERGE - rank
        # Large buckets are the hardest to fit, so they come while most slots are free.
        for size in range(largest, 0, -1):
            for bucket in range(self.seeds.size):
                if sizes[bucket] == size:
                    while not self._try_seed(self.seeds[bucket], listed.data, firsts[bucket]):
                        if self.seeds[bucket] == UINT16_MAX:
                            raise OverflowError("no seed fits a bucket of merges")
                        self.seeds[bucket] += 1
        return 0

    cdef bint _try_seed(self, uint16_t seed, const Listed* listed, size_t first) noexcept:
        """Put all of a bucket's entries into their slots or, if one of those is taken, none."""
        cdef size_t item = first
        cdef uint64_t* slot
        while item:
            slot = slot_of(self, hash_pair(listed[item].entry >> ID_BITS), seed)
            if slot[0]:
                break
            slot[0], item = listed[item].entry, listed[item].next
        while item and first != item:
            slot_of(self, hash_pair(listed[first].entry >> ID_BITS), seed)[0] = 0
            first = listed[first].next
        return item == 0


cdef inline int32_t rank_of(MergeTable table, int32_t left, int32_t right) noexcept nogil:
    cdef uint64_t pair = pack_pair(left, right), hash = hash_pair(pair)
    cdef uint64_t entry = slot_of(table, hash, table.seeds[bucket_of(table, hash)])[0]
    return NO_MERGE - (entry & NO_MERGE & -<uint64_t>(entry >> ID_BITS == pair))


cdef inline uint64_t pack_pair(int32_t left, int32_t right) noexcept nogil:
    return <uint64_t>left << ID_BITS | <uint64_t>right


cdef inline uint64_t hash_pair(uint64_t pair) noexcept nogil:
    # Never 0, which every seed would send to the same slot.
    pair = (pair + 1) * 0x9E3779B97F4A7C15ULL
    return pair ^ pair >> 32


cdef inline size_t bucket_of(MergeTable table, uint64_t hash) noexcept nogil:
    return (hash >> 32) * table.seeds.size >> 32


cdef inline uint64_t* slot_of(MergeTable table, uint64_t hash, uint64_t seed) noexcept nogil:
    hash = hash * 0xD6E8FEB86659FD93ULL * (2 * seed + 1)
    return table.slots.data + ((hash >> 32) * table.slots.size >> 32)
