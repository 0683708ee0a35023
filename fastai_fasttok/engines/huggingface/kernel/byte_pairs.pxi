# GPT-2's model.

cdef enum:
    PLACE_BITS = 10
    LONGEST_MERGED = 1 << PLACE_BITS  # bytes: merging here is quadratic, and the library's isn't
    # In bytes. Shorter pieces are quicker to merge than to look up, and longer ones seldom recur.
    SHORTEST_CACHED = 3
    LONGEST_CACHED_PIECE = 128
    ID_BITS = 21
    NO_MERGE = (1 << ID_BITS) - 1

# The character that spells each byte in a token.
cdef uint32_t SPELLINGS[256]
for _character in range(0x144):
    SPELLINGS[byte_of(_character)] = _character


@cython.final
cdef class BytePairs(WordModel):
    """After GPT-2's pattern or, given the `most_digits` that it takes together, Llama 3's."""

    # A hash table of two ids and their merge's rank, packed so that it fits the processor's cache.
    cdef Array[uint64_t] merges
    cdef Array[int32_t] merged_ids  # by rank
    cdef size_t mask
    # Most pairs don't merge, and this says so from an eighth of the memory: a bit for each hash.
    cdef Bytes may_merge
    cdef int32_t byte_ids[256]
    cdef int32_t byte_ranks[256][256]
    # Whether any merge joins a token that ends in one byte to a token that starts with another.
    cdef uint8_t may_join[256][256]
    cdef IdMap whole_pieces  # if a piece that is a token is taken without merging
    cdef bint adds_space, isolates_digits, ids_follow_ranks
    cdef size_t most_digits

    def __init__(
        self, alphabet, added_tokens, dict model, bint adds_space, bint isolates_digits, most_digits
    ):
        cdef uint64_t pair
        cdef size_t rank, first, second, slots = 4
        cdef str left, right
        cdef dict vocab = model["vocab"]
        cdef list merges = model["merges"]
        WordModel.__init__(self, alphabet, added_tokens, False)
        if max(len(merges), max(vocab.values(), default=0)) >= NO_MERGE:
            raise OverflowError("too many tokens to pack")
        self.adds_space, self.isolates_digits = adds_space, isolates_digits
        self.most_digits, self.ids_follow_ranks = most_digits, True
        if model.get("ignore_merges"):
            self.whole_pieces = make_trie(list(vocab), vocab.values())
        for first in range(256):
            self.byte_ids[first] = vocab.get(chr(SPELLINGS[first]), -1)
        while slots < 2 * <size_t>len(merges):
            slots *= 2
        self.mask = slots - 1
        self.merges.extend_to(slots + len(merges) + 4)  # room to run over, in place of wrapping
        self.may_merge.extend_to(slots)
        for rank in range(<size_t>len(merges)):
            entry = merges[rank]
            left, right = entry.split(" ") if isinstance(entry, str) else entry
            if not (left and right):
                raise ValueError("a merge of an empty token")
            pair = pack_pair(vocab[left], vocab[right])
            self._insert(pair << ID_BITS | NO_MERGE - rank)
            self.merged_ids.push(vocab[left + right])
            self.ids_follow_ranks &= self.merged_ids[rank] - self.merged_ids[0] == <int32_t>rank
            self.may_join[byte_of(ord(left[len(left) - 1]))][byte_of(ord(right[0]))] = True
        for first in range(256):
            for second in range(256):
                rank = self._rank(self.byte_ids[first], self.byte_ids[second])
                self.byte_ranks[first][second] = rank

    cdef void _insert(self, uint64_t entry) noexcept:
        cdef size_t hash = hash_pair(entry >> ID_BITS)
        cdef uint64_t* slot = self.merges.data + (hash >> 3 & self.mask & ~3)
        self.may_merge[hash >> 3 & self.mask] |= 1 << (hash & 7)
        while slot[0] and slot[0] >> ID_BITS != entry >> ID_BITS:
            slot += 1
        slot[0] = entry

    cdef inline int32_t _rank(self, int32_t left, int32_t right) noexcept nogil:
        cdef uint64_t pair = pack_pair(left, right)
        cdef size_t hash = hash_pair(pair), place = hash >> 3 & self.mask
        place &= -<size_t>(self.may_merge[place] >> (hash & 7) & 1)
        cdef const uint64_t* slot = self.merges.data + (place & ~3)
        cdef uint64_t found = 0
        cdef size_t i
        # Whether a pair merges can't be predicted, so four slots are read without a branch.
        while True:
            for i in range(4):
                found |= slot[i] & -<uint64_t>(slot[i] >> ID_BITS == pair)
            if (found != 0) | (slot[3] == 0):
                return NO_MERGE - (found & NO_MERGE)
            slot += 4

    cdef bint _encode(self, const uint8_t* word, size_t size, Scratch work) except -1 nogil:
        cdef size_t i, end, before, start = 0
        cdef Key* key
        cdef const Slot* slot
        cdef bint cacheable
        if self.adds_space and word[0] != SPACE_BYTE:
            word = after_mark(SPACE_BYTE, word, size, &work.piece)
            size += 1
        work.keys.size = 0
        while start < size:
            tick(&work.ticks, 1)
            if self.most_digits:
                end = end_of_llama_piece(self.alphabet, word, start, size, self.most_digits)
            else:
                end = end_of_gpt2_piece(self.alphabet, word, start, size, self.isolates_digits)
            if end - start == size:
                return self._add_piece(word, size, work)
            work.keys.reserve(1)
            key = work.keys.data + work.keys.size
            work.keys.size += 1
            make_key(key, word + start, end - start)
            prefetch_key(work.cache, key)
            start = end
        # Such as a URL: it is unlikely to come again, and its pieces are cached anyway.
        work.worth_caching = size <= SHORT_KEY
        for i in range(work.keys.size):
            tick(&work.ticks, 1)
            key = work.keys.data + i
            # A piece has the ids that it would have as a word, unless a word would gain a space.
            cacheable = word[0] == SPACE_BYTE or not self.adds_space
            cacheable &= SHORTEST_CACHED <= key.size <= LONGEST_CACHED_PIECE
            slot = find(work.cache, key) if cacheable else NULL
            before = work.ids.size
            if slot != NULL:
                append_ids(&work.ids, slot)
            elif not self._add_piece(word, key.size, work):
                return False
            elif cacheable:
                work.cache.add(key, work.ids.data + before, work.ids.size - before, 0)
            word += key.size
        return True

    cdef bint _add_piece(self, const uint8_t* piece, size_t size, Scratch work) except -1 nogil:
        cdef size_t end, start = 0
        cdef const Slot* slot
        if self.whole_pieces is not None:
            work.spelled.size = 0
            for end in range(size):
                push_char(&work.spelled, SPELLINGS[piece[end]])
            slot = find_bytes(self.whole_pieces, work.spelled.data, work.spelled.size)
            if slot != NULL and count_of(slot):
                work.ids.push(slot.ids[0])
                return True
        for end in range(1, size + 1):
            if end == size or not self.may_join[piece[end - 1]][piece[end]]:
                tick(&work.ticks, 4 * (end - start))
                if end - start > LONGEST_MERGED:
                    return False
                if not self._merge(piece + start, end - start, &work.ids):
                    return False
                start = end
        return True

    cdef bint _merge(self, const uint8_t* piece, size_t size, Array[int32_t]* out) except -1 nogil:
        # A token stays at the place of its first byte, linked to its neighbours.
        cdef int32_t ids[LONGEST_MERGED]
        # Each merge's rank above its place, so that the least is the next to be made.
        cdef int32_t merges[LONGEST_MERGED]
        cdef uint16_t following[LONGEST_MERGED]
        cdef uint16_t preceding[LONGEST_MERGED + 1]
        cdef size_t i, place, after
        cdef int32_t best
        for i in range(size):
            ids[i], following[i], preceding[i + 1] = self.byte_ids[piece[i]], i + 1, i
            if ids[i] < 0:
                return False
        for i in range(size - 1):
            merges[i] = self.byte_ranks[piece[i]][piece[i + 1]] << PLACE_BITS | i
        while True:
            best = INT32_MAX
            for i in range(size - 1):
                best = min(best, merges[i])
            if best >> PLACE_BITS >= NO_MERGE:
                break
            place = best & LONGEST_MERGED - 1
            if self.ids_follow_ranks:  # which saves waiting for memory
                ids[place] = self.merged_ids.data[0] + (best >> PLACE_BITS)
            else:
                ids[place] = self.merged_ids.data[best >> PLACE_BITS]
            after = following[following[place]]
            merges[place] = merges[following[place]] = INT32_MAX
            following[place], preceding[after] = after, place
            if after < size:
                merges[place] = self._rank(ids[place], ids[after]) << PLACE_BITS | place
            if place:
                i = preceding[place]
                merges[i] = self._rank(ids[i], ids[place]) << PLACE_BITS | i
        place = 0
        while place < size:
            out.push(ids[place])
            place = following[place]
        return True


cdef inline uint64_t pack_pair(int32_t left, int32_t right) noexcept nogil:
    return <uint64_t>left << ID_BITS | <uint64_t>right


cdef inline size_t hash_pair(uint64_t pair) noexcept nogil:
    return pair * 0x9E3779B97F4A7C15ULL >> 36
