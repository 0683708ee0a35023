"""WordPiece, byte-level BPE and Unigram, for words of printable ASCII and whitespace.

On such words every accepted normalizer is the identity or lower-cases, and no Unicode table is
needed. A model declines any word that it isn't sure of, and the library encodes that one.
"""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport INT32_MAX, uint64_t

from fastai_fasttok.native.row_buffers cimport tick
from fastai_fasttok.native.tables cimport (
    SHORT_KEY, Slot, append_ids, count_of, find, find_bytes, longest_match, make_key, make_trie,
    prefetch_key,
)

cdef enum:
    OTHER, SPACE, LETTER, DIGIT, PUNCTUATION

cdef enum:
    SPACE_BYTE = 32
    LONGEST_MERGED = 128  # bytes: merging here is quadratic, and the library's isn't
    SHORT_PIECE = 2       # bytes: merging these is quicker than the cache
    ID_BITS = 21
    NO_MERGE = (1 << ID_BITS) - 1

# The library's sums may be rounded otherwise, so it decides between paths that are this close.
cdef double CLOSE_SCORES = 4e-6

cdef uint8_t KINDS[256]
for _byte in range(256):
    KINDS[_byte] = (
        SPACE if chr(_byte) in " \t\n\r"
        else OTHER if not 0x20 < _byte < 0x7F
        else LETTER if chr(_byte).isalpha()
        else DIGIT if chr(_byte).isdigit()
        else PUNCTUATION
    )


cdef inline size_t end_of_run(const uint8_t* word, size_t start, size_t size) noexcept nogil:
    cdef uint8_t kind = KINDS[word[start]]
    while start < size and KINDS[word[start]] == kind:
        start += 1
    return start


cdef IdMap ascii_trie(dict ids):
    return make_trie({token: ids[token] for token in ids if token.isascii()})


@cython.final
cdef class Scratch:
    """One thread's working space. A model leaves its result in `ids`."""


cdef class WordModel:
    def __init__(self, added_tokens, bint lowercases):
        # In lower case on both sides, which finds them whether they are normalized or not.
        lowered = {token.lower(): 0 for token in added_tokens if token and token.isascii()}
        self.added_tokens = make_trie(lowered)
        for token in lowered:
            self.starts_added[ord(token[0])] = True
        self.lowercases = lowercases

    cdef bint encode(self, const uint8_t* word, size_t size, Scratch work) except -1 nogil:
        """False if the word is left to the library."""
        cdef size_t i
        cdef int32_t unused
        work.ids.size = 0
        work.worth_caching = True
        work.lowered.reserve(size)
        cdef uint8_t* lowered = work.lowered.data
        for i in range(size):
            if KINDS[word[i]] == OTHER:
                return False
            lowered[i] = word[i] | (KINDS[word[i]] == LETTER) << 5
        for i in range(size):
            if self.starts_added[lowered[i]]:
                if longest_match(self.added_tokens, lowered + i, size - i, &unused):
                    return False
        if self.lowercases:
            word = lowered
        return self._encode(word, size, work)

    cdef bint _encode(self, const uint8_t* word, size_t size, Scratch work) except -1 nogil:
        return False


@cython.final
cdef class WordPiece(WordModel):
    """After BERT's pre-tokenizer, which drops whitespace and isolates punctuation."""

    cdef IdMap first, later
    cdef int32_t unk_id
    cdef size_t longest

    def __init__(self, added_tokens, lowercases, dict vocab, str prefix, unk_id, longest):
        WordModel.__init__(self, added_tokens, lowercases)
        self.first = ascii_trie(vocab)
        self.later = ascii_trie(
            {token[len(prefix):]: i for token, i in vocab.items() if token.startswith(prefix)}
        )
        self.unk_id, self.longest = unk_id, longest

    cdef bint _encode(self, const uint8_t* word, size_t size, Scratch work) except -1 nogil:
        cdef size_t end, start = 0
        while start < size:
            tick(&work.ticks, 1)
            end = start + 1
            if KINDS[word[start]] == LETTER or KINDS[word[start]] == DIGIT:
                while end < size and (KINDS[word[end]] == LETTER or KINDS[word[end]] == DIGIT):
                    end += 1
            if KINDS[word[start]] != SPACE:
                self._add_piece(word + start, end - start, &work.ids)
            start = end
        return True

    cdef int _add_piece(
        self, const uint8_t* piece, size_t size, Array[int32_t]* ids
    ) except -1 nogil:
        cdef size_t length, done = 0, before = ids.size
        cdef int32_t number = 0
        cdef const Slot* whole = find_bytes(self.first, piece, size)
        if size <= self.longest and whole != NULL and count_of(whole):
            ids.push(whole.ids[0])
            return 0
        while done < size <= self.longest:
            if done:
                length = longest_match(self.later, piece + done, size - done, &number)
            else:
                length = longest_match(self.first, piece, size, &number)
            if length == 0:
                break
            ids.push(number)
            done += length
        if done < size:
            ids.size = before
            ids.push(self.unk_id)
        return 0


@cython.final
cdef class BytePairs(WordModel):
    """After GPT-2's pattern."""

    # A hash table of two ids and their merge's rank, packed so that it fits the processor's cache.
    cdef Array[uint64_t] merges
    cdef Array[int32_t] merged_ids  # by rank
    cdef size_t mask
    cdef int32_t byte_ids[128]
    cdef int32_t byte_ranks[128][128]
    cdef bint adds_space

    def __init__(self, added_tokens, dict vocab, list merges, bint adds_space):
        cdef uint64_t pair
        cdef size_t rank, first, second, slots = 4
        cdef str left, right
        WordModel.__init__(self, added_tokens, False)
        if max(len(merges), max(vocab.values(), default=0)) >= NO_MERGE:
            raise OverflowError("too many tokens to pack")
        self.adds_space = adds_space
        for byte in range(128):
            # The alphabet spells the bytes up to the space as the characters from U+0100.
            self.byte_ids[byte] = vocab.get(chr(byte if byte > 32 else 256 + byte), -1)
        while slots < 2 * <size_t>len(merges):
            slots *= 2
        self.mask = slots - 4
        self.merges.extend_to(slots + len(merges) + 4)  # room to run over, in place of wrapping
        for rank in range(<size_t>len(merges)):
            entry = merges[rank]
            left, right = entry.split(" ") if isinstance(entry, str) else entry
            pair = pack_pair(vocab[left], vocab[right])
            self._insert(pair << ID_BITS | NO_MERGE - rank)
            self.merged_ids.push(vocab[left + right])
        for first in range(128):
            for second in range(128):
                rank = self._rank(self.byte_ids[first], self.byte_ids[second])
                self.byte_ranks[first][second] = rank

    cdef void _insert(self, uint64_t entry) noexcept:
        cdef uint64_t* slot = self.merges.data + self._bucket(entry >> ID_BITS)
        while slot[0] and slot[0] >> ID_BITS != entry >> ID_BITS:
            slot += 1
        slot[0] = entry

    cdef inline size_t _bucket(self, uint64_t pair) noexcept nogil:
        return pair * 0x9E3779B97F4A7C15ULL >> 40 & self.mask

    cdef inline int32_t _rank(self, int32_t left, int32_t right) noexcept nogil:
        cdef uint64_t pair = pack_pair(left, right)
        cdef const uint64_t* slot = self.merges.data + self._bucket(pair)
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
            word = after_space(word, size, &work.piece)
            size += 1
        work.keys.size = 0
        while start < size:
            tick(&work.ticks, 1)
            end = end_of_gpt2_match(word, start, size)
            if end - start > LONGEST_MERGED:
                return False
            if end - start == size:
                return self._add_piece(word, size, &work.ids)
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
            cacheable = key.size > SHORT_PIECE and (word[0] == SPACE_BYTE or not self.adds_space)
            slot = find(work.cache, key) if cacheable else NULL
            before = work.ids.size
            if slot != NULL:
                append_ids(&work.ids, slot)
            elif not self._add_piece(word, key.size, &work.ids):
                return False
            elif cacheable:
                work.cache.add(key, work.ids.data + before, work.ids.size - before, 0)
            word += key.size
        return True

    cdef bint _add_piece(
        self, const uint8_t* piece, size_t size, Array[int32_t]* out
    ) except -1 nogil:
        # A token stays at the place of its first byte, linked to its neighbours.
        cdef int32_t ids[LONGEST_MERGED]
        # Each merge's rank above its place, so that the least is the next to be made.
        cdef int32_t merges[LONGEST_MERGED]
        cdef uint8_t following[LONGEST_MERGED]
        cdef uint8_t preceding[LONGEST_MERGED + 1]
        cdef size_t i, place, after
        cdef int32_t best
        for i in range(size):
            ids[i], following[i], preceding[i + 1] = self.byte_ids[piece[i]], i + 1, i
            if ids[i] < 0:
                return False
        for i in range(size - 1):
            merges[i] = self.byte_ranks[piece[i]][piece[i + 1]] << 8 | i
        while True:
            best = INT32_MAX
            for i in range(size - 1):
                best = min(best, merges[i])
            if best >> 8 >= NO_MERGE:
                break
            place = best & 255
            ids[place] = self.merged_ids.data[best >> 8]
            after = following[following[place]]
            merges[place] = merges[following[place]] = INT32_MAX
            following[place], preceding[after] = after, place
            if after < size:
                merges[place] = self._rank(ids[place], ids[after]) << 8 | place
            if place:
                i = preceding[place]
                merges[i] = self._rank(ids[i], ids[place]) << 8 | i
        place = 0
        while place < size:
            out.push(ids[place])
            place = following[place]
        return True


cdef inline uint64_t pack_pair(int32_t left, int32_t right) noexcept nogil:
    return <uint64_t>left << ID_BITS | <uint64_t>right


cdef size_t end_of_gpt2_match(const uint8_t* word, size_t start, size_t size) noexcept nogil:
    cdef size_t end
    cdef uint8_t first, second
    if word[start] == b"'" and start + 1 < size:
        first, second = word[start + 1], word[start + 2] if start + 2 < size else 0
        if first in b"stmd":
            return start + 2
        if (first in b"rv" and second == b"e") or (first == b"l" and second == b"l"):
            return start + 3
    if word[start] == SPACE_BYTE and start + 1 < size and KINDS[word[start + 1]] != SPACE:
        start += 1
    end = end_of_run(word, start, size)
    # Whitespace leaves its last character to what follows.
    return end - 1 if KINDS[word[start]] == SPACE and start + 1 < end < size else end


cdef const uint8_t* after_space(const uint8_t* text, size_t size, Bytes* out) except NULL nogil:
    out.size = 0
    out.push(SPACE_BYTE)
    out.append(text, size)
    return out.data


@cython.final
cdef class Unigram(WordModel):
    """After Metaspace, whose mark is a space in the trie."""

    cdef IdMap pieces
    cdef Array[double] scores
    cdef bint drops_whitespace

    def __init__(self, added_tokens, lowercases, list vocab, str mark, bint drops_whitespace):
        cdef str piece
        cdef dict ids = {}
        WordModel.__init__(self, added_tokens, lowercases)
        for piece, score in vocab:
            if " " not in piece:
                piece = piece.replace(mark, " ")
                if piece.isascii():
                    ids[piece] = self.scores.size
            self.scores.push(score)
        self.pieces = make_trie(ids)
        self.drops_whitespace = drops_whitespace

    cdef bint _encode(self, const uint8_t* word, size_t size, Scratch work) except -1 nogil:
        cdef size_t end, start = 0
        if not self.drops_whitespace:
            # What other whitespace becomes is up to the normalizers.
            start = word[0] == SPACE_BYTE
            for end in range(start, size):
                if KINDS[word[end]] == SPACE:
                    return False
            if start == size:
                return False
        while start < size:
            end = start
            while end < size and KINDS[word[end]] != SPACE:
                end += 1
            if end > start:
                after_space(word + start, end - start, &work.piece)
                if not self._add_piece(work.piece.data, work.piece.size, work):
                    return False
            start = end + 1
        return True

    cdef bint _add_piece(self, const uint8_t* piece, size_t size, Scratch work) except -1 nogil:
        cdef size_t start, end, count = 0
        cdef const Slot* slot
        cdef double score
        cdef Step* step
        work.steps.reserve(size + 1)
        cdef Step* steps = work.steps.data
        for end in range(size + 1):
            steps[end] = Step(-INFINITY, -INFINITY, 0, 0)
        steps[0].score = 0
        for start in range(size):
            tick(&work.ticks, 1)
            for end in range(start + 1, size + 1):
                slot = find_bytes(self.pieces, piece + start, end - start)
                if slot != NULL and count_of(slot):
                    step, score = steps + end, steps[start].score + self.scores[slot.ids[0]]
                    if score > step.score:
                        step[0] = Step(score, step.score, slot.ids[0], end - start)
                    elif score > step.runner_up:
                        step.runner_up = score
                elif end == start + 1:
                    return False  # an unknown character, which has rules of its own
                elif slot == NULL:
                    break
        end = size
        while end:
            step = steps + end
            if not step.score - step.runner_up > CLOSE_SCORES * (1 + fabs(step.score)):
                return False
            end -= step.size
            count += 1
        work.ids.extend_to(work.ids.size + count)
        end = size
        for start in range(count):
            work.ids[work.ids.size - 1 - start] = steps[end].id
            end -= steps[end].size
        return True
