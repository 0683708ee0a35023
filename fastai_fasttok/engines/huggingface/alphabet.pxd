from libc.stdint cimport int32_t, uint8_t, uint32_t

from fastai_fasttok.native.support cimport Array, Bytes, char_at, char_size, load_acquire
from fastai_fasttok.native.tables cimport IdMap, Slot

# A character's traits: one of these kinds, and the flags below. 0 until they are learned.
cdef enum:
    SPACE = 1
    LETTER, DIGIT, PUNCTUATION, OTHER
    KIND = 7
    UNSURE = 8
    JOINS = 16     # may belong to the grapheme before it
    REPLACED = 32
    PADDED = 64    # replaced by itself between two spaces, as BERT does with ideographs


cdef class Alphabet:
    cdef object characters
    cdef Bytes table  # by code point
    cdef IdMap replacements
    cdef uint8_t plain[256]  # for printable ASCII that becomes one such character: that one
    cdef bint reads_graphemes
    cdef uint8_t _learn(self, uint32_t code) except 0
    cdef const Slot* _learn_replacement(self, const uint8_t* unit, size_t size) except NULL
    cdef bint normalize(
        self, const uint8_t* text, size_t size, Bytes* out, Array[int32_t]* sources, size_t* ticks
    ) except -1 nogil


cdef inline uint8_t traits_at(Alphabet alphabet, const uint8_t* character) except 0 nogil:
    cdef uint32_t code = char_at(character)
    cdef uint8_t traits = load_acquire(alphabet.table.data + code)
    if traits == 0:
        with gil:
            traits = alphabet._learn(code)
    return traits


cdef inline uint8_t kind_at(Alphabet alphabet, const uint8_t* character) noexcept nogil:
    """For ASCII, and for what `normalize` has given, whose traits are known by then."""
    return load_acquire(alphabet.table.data + char_at(character)) & KIND


cdef inline size_t end_of_run(
    Alphabet alphabet, const uint8_t* text, size_t start, size_t size, unsigned kinds
) noexcept nogil:
    """Where the characters from `start` stop being of `kinds`, which has a bit for each."""
    while start < size and kinds >> kind_at(alphabet, text + start) & 1:
        start += char_size(text[start])
    return start


cdef inline uint8_t byte_of(uint32_t character) noexcept nogil:
    """Byte-level tokens spell the bytes that don't print as the characters from U+0100."""
    if character < 0x100:
        return character
    return character - 0x100 if character <= 0x120 else character - 0xA2 if character < 0x143 else 0xAD


cdef size_t end_of_bert_piece(
    Alphabet alphabet, const uint8_t* text, size_t start, size_t size
) noexcept nogil
cdef size_t end_of_gpt2_piece(
    Alphabet alphabet, const uint8_t* text, size_t start, size_t size, bint isolates_digits
) noexcept nogil
cdef size_t end_of_llama_piece(
    Alphabet alphabet, const uint8_t* text, size_t start, size_t size, size_t most_digits
) noexcept nogil
