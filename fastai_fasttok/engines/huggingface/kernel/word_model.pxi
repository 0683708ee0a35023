# What WordPiece, byte-level BPE and Unigram share. They encode one word at a time.
#
# A model declines any word that it isn't sure of, and the library encodes that one.

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport INT32_MAX, int32_t, uint8_t, uint16_t, uint32_t, uint64_t

from fastai_fasttok.native.row_buffers cimport tick
from fastai_fasttok.native.support cimport Array, Bytes, char_at, char_size, push_char
from fastai_fasttok.native.tables cimport (
    SHORT_KEY, IdMap, Key, Slot, append_ids, count_of, find, find_bytes, longest_match, make_key,
    make_trie, prefetch_key,
)

cdef enum:
    SPACE_BYTE = 32

# Every accepted normalizer leaves these as they are, or lower-cases them.
cdef bint IS_PLAIN[256]
IS_PLAIN = [32 <= byte < 127 or chr(byte) in "\t\n\r" for byte in range(256)]

# The best way found to reach a place in a word.
cdef struct Step:
    double score
    double runner_up
    int32_t id
    int32_t size


@cython.final
cdef class Scratch:
    """One thread's working space. A model leaves its result in `ids`."""

    cdef IdMap cache
    cdef Bytes lowered, normalized, piece, spelled
    cdef Array[Step] steps
    cdef Array[Key] keys
    cdef Array[int32_t] ids
    cdef bint worth_caching
    cdef size_t ticks


cdef class WordModel:
    cdef Alphabet alphabet
    cdef IdMap added_tokens
    cdef bint starts_added[256]
    cdef bint lowercases
    # Whether it matters to a word that the normalizer removes its first character.
    cdef bint minds_first_character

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


cdef const uint8_t* after_mark(
    uint32_t mark, const uint8_t* text, size_t size, Bytes* out
) except NULL nogil:
    out.size = 0
    push_char(out, mark)
    out.append(text, size)
    return out.data
