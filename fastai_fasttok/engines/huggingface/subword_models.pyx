"""WordPiece, byte-level BPE and Unigram, one word at a time.

A model declines any word that it isn't sure of, and the library encodes that one.
"""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport INT32_MAX, uint32_t, uint64_t

from fastai_fasttok.engines.huggingface.alphabet cimport (
    SPACE, end_of_bert_piece, end_of_gpt2_piece, end_of_llama_piece, end_of_run, kind_at,
)
from fastai_fasttok.native.row_buffers cimport tick
from fastai_fasttok.native.support cimport char_at, char_size, push_char
from fastai_fasttok.native.tables cimport (
    SHORT_KEY, Slot, append_ids, count_of, find, find_bytes, longest_match, make_key, make_trie,
    prefetch_key,
)

cdef enum:
    SPACE_BYTE = 32
    LONGEST_MERGED = 128  # bytes: merging here is quadratic, and the library's isn't
    SHORT_PIECE = 2       # bytes: merging these is quicker than the cache
    ID_BITS = 21
    NO_MERGE = (1 << ID_BITS) - 1

# The library's sums may be rounded otherwise, so it decides between paths that are this close.
cdef double CLOSE_SCORES = 4e-6

# Every accepted normalizer leaves these as they are, or lower-cases them.
cdef bint IS_PLAIN[256]
IS_PLAIN = [32 <= byte < 127 or chr(byte) in "\t\n\r" for byte in range(256)]

# Byte-level tokens spell printable bytes as themselves, and the others as characters from U+0100.
_UNPRINTABLE = [*range(33), *range(127, 161), 173]
cdef uint32_t SPELLINGS[256]
SPELLINGS = [256 + _UNPRINTABLE.index(b) if b in _UNPRINTABLE else b for b in range(256)]


@cython.final
cdef class Scratch:
    """One thread's working space. A model leaves its result in `ids`."""


cdef class WordModel:
    def __init__(self, Alphabet alphabet not None, added_tokens, bint lowercases):
        # In lower case on both sides, which finds them whether they are normalized or not.
        lowered = [token.encode().lower() for token in added_tokens if token]
        self.added_tokens = make_trie([token.decode() for token in lowered], range(len(lowered)))
        for token in lowered:
            self.starts_added[token[0]] = True
        self.alphabet, self.lowercases = alphabet, lowercases

    cdef bint encode(self, const uint8_t* word, size_t size, Scratch work) except -1 nogil:
        """False if the word is left to the library."""
        cdef size_t i
        cdef bint is_plain = True
        work.ids.size = 0
        work.worth_caching = True
        if self._may_hold_added(word, size, &work.lowered):
            return False
        for i in range(size):
            is_plain &= IS_PLAIN[word[i]]
        if is_plain:
            if self.lowercases:
                word = work.lowered.data
            return self._encode(word, size, work)
        if self.minds_first_character and not IS_PLAIN[word[0]]:
            return False
        if not self.alphabet.normalize(word, size, &work.normalized, NULL, &work.ticks):
            return False
        word, size = work.normalized.data, work.normalized.size
        if size == 0 or self._may_hold_added(word, size, &work.lowered):
            return False
        return self._encode(word, size, work)

    cdef bint _may_hold_added(self, const uint8_t* word, size_t size, Bytes* lowered) except -1 nogil:
        """Also puts the word into `lowered`, with its ASCII in lower case."""
        cdef size_t i
        cdef int32_t unused
        lowered.reserve(size)
        cdef uint8_t* text = lowered.data
        for i in range(size):
            text[i] = word[i] | (<uint8_t>(word[i] - 65) < 26) << 5
        for i in range(size):
            if self.starts_added[text[i]]:
                if longest_match(self.added_tokens, text + i, size - i, &unused):
                    return True
        return False

    cdef bint _encode(self, const uint8_t* word, size_t size, Scratch work) except -1 nogil:
        return False


@cython.final
cdef class WordPiece(WordModel):
    """After BERT's pre-tokenizer, which drops whitespace and isolates punctuation."""

    cdef IdMap first, later
    cdef int32_t unk_id
    cdef size_t longest

    def __init__(self, alphabet, added_tokens, lowercases, dict vocab, str prefix, unk_id, longest):
        cdef str token
        WordModel.__init__(self, alphabet, added_tokens, lowercases)
        self.first = make_trie(list(vocab), vocab.values())
        later = [token for token in vocab if token.startswith(prefix)]
        self.later = make_trie([token[len(prefix):] for token in later], map(vocab.get, later))
        self.unk_id, self.longest = unk_id, longest

    cdef bint _encode(self, const uint8_t* word, size_t size, Scratch work) except -1 nogil:
        cdef size_t end, start = 0
        while start < size:
            tick(&work.ticks, 1)
            end = end_of_bert_piece(self.alphabet, word, start, size)
            if kind_at(self.alphabet, word + start) != SPACE:
                self._add_piece(word + start, end - start, &work.ids)
            start = end
        return True

    cdef int _add_piece(
        self, const uint8_t* piece, size_t size, Array[int32_t]* ids
    ) except -1 nogil:
        cdef size_t length, done = 0, before = ids.size
        cdef int32_t number = 0
        cdef const Slot* whole = find_bytes(self.first, piece, size)
        cdef bint fits = size <= self.longest or count_chars(piece, size) <= self.longest
        if fits and whole != NULL and count_of(whole):
            ids.push(whole.ids[0])
            return 0
        while fits and done < size:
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


cdef size_t count_chars(const uint8_t* text, size_t size) noexcept nogil:
    cdef size_t i, count = 0
    for i in range(size):
        count += text[i] & 0xC0 != 0x80
    return count


@cython.final
cdef class BytePairs(WordModel):
    """After GPT-2's pattern or, given the `most_digits` that it takes together, Llama 3's."""

    # A hash table of two ids and their merge's rank, packed so that it fits the processor's cache.
    cdef Array[uint64_t] merges
    cdef Array[int32_t] merged_ids  # by rank
    cdef size_t mask
    cdef int32_t byte_ids[256]
    cdef int32_t byte_ranks[256][256]
    # Whether any merge joins a token that ends in one byte to a token that starts with another.
    cdef uint8_t may_join[256][256]
    cdef IdMap whole_pieces  # if a piece that is a token is taken without merging
    cdef bint adds_space, isolates_digits
    cdef size_t most_digits

    def __init__(
        self, alphabet, added_tokens, dict model, bint adds_space, bint isolates_digits, most_digits
    ):
        cdef uint64_t pair
        cdef size_t rank, first, second, slots = 4
        cdef str left, right
        cdef dict vocab = model["vocab"], bytes_of = {SPELLINGS[b]: b for b in range(256)}
        cdef list merges = model["merges"]
        WordModel.__init__(self, alphabet, added_tokens, False)
        if max(len(merges), max(vocab.values(), default=0)) >= NO_MERGE:
            raise OverflowError("too many tokens to pack")
        self.adds_space, self.isolates_digits = adds_space, isolates_digits
        self.most_digits = most_digits
        if model.get("ignore_merges"):
            self.whole_pieces = make_trie(list(vocab), vocab.values())
        for first in range(256):
            self.byte_ids[first] = vocab.get(chr(SPELLINGS[first]), -1)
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
            self.may_join[bytes_of[ord(left[len(left) - 1])]][bytes_of[ord(right[0])]] = True
        for first in range(256):
            for second in range(256):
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
            cacheable &= SHORT_PIECE < key.size <= LONGEST_MERGED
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
                tick(&work.ticks, end - start)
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


cdef const uint8_t* after_mark(
    uint32_t mark, const uint8_t* text, size_t size, Bytes* out
) except NULL nogil:
    out.size = 0
    push_char(out, mark)
    out.append(text, size)
    return out.data


@cython.final
cdef class Unigram(WordModel):
    """After Metaspace, which starts each piece with its `mark`."""

    cdef IdMap pieces
    cdef Array[double] scores
    cdef uint32_t mark
    cdef bint drops_whitespace

    def __init__(
        self, alphabet, added_tokens, lowercases, list vocab, mark, drops_whitespace, only_at_start
    ):
        WordModel.__init__(self, alphabet, added_tokens, lowercases)
        # Such a Metaspace adds its mark only where the original text starts.
        self.minds_first_character = only_at_start
        pieces = []
        for piece, score in vocab:
            pieces.append(piece)
            self.scores.push(score)
        self.pieces = make_trie(pieces, range(len(pieces)))
        self.mark, self.drops_whitespace = ord(mark), drops_whitespace

    cdef bint _encode(self, const uint8_t* word, size_t size, Scratch work) except -1 nogil:
        cdef size_t end, start = word[0] == SPACE_BYTE
        cdef unsigned not_spaces = ~(1U << SPACE)
        # What other whitespace becomes is up to the stages that tidy spaces.
        if not self.drops_whitespace:
            if start == size or end_of_run(self.alphabet, word, start, size, not_spaces) < size:
                return False
        while start < size:
            end = end_of_run(self.alphabet, word, start, size, not_spaces)
            if end > start:
                after_mark(self.mark, word + start, end - start, &work.piece)
                if not self._add_piece(work.piece.data, work.piece.size, work):
                    return False
            start = end_of_run(self.alphabet, word, end, size, 1U << SPACE)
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
            if piece[start] & 0xC0 == 0x80:
                continue
            if start and char_at(piece + start) == self.mark:
                return False  # the text's own, at which Metaspace may split
            tick(&work.ticks, 1)
            end = start
            while end < size:
                end += char_size(piece[end])
                slot = find_bytes(self.pieces, piece + start, end - start)
                if slot != NULL and count_of(slot):
                    step, score = steps + end, steps[start].score + self.scores[slot.ids[0]]
                    if score > step.score:
                        step[0] = Step(score, step.score, slot.ids[0], end - start)
                    elif score > step.runner_up:
                        step.runner_up = score
                elif end == start + char_size(piece[start]):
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
