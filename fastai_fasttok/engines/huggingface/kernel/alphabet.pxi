# Normalizes and splits UTF-8 by a table, which learns each character when it first occurs.

from fastai_fasttok.engines.huggingface.characters import KINDS, Characters

# A character's traits: one of these kinds, and the flags below. 0 until they are learned.
cdef enum:
    SPACE = 1
    LETTER, DIGIT, PUNCTUATION, OTHER
    KIND = 7
    UNSURE = 8
    JOINS = 16     # may belong to the grapheme before it
    REPLACED = 32
    PADDED = 64    # replaced by itself between two spaces, as BERT does with ideographs

cdef enum:
    CODE_POINTS = 0x110000
    FIRST_IDEOGRAPH = 0x4E00
    LAST_IDEOGRAPH = 0x9FA5
    DOTTED_I = 0x130  # expanded by lower-casing, and not by SentencePiece's map
    LONGEST_GRAPHEME = 5  # bytes; SentencePiece's map is applied to longer ones by character


@cython.final
cdef class Alphabet:
    """A table of each character's traits. Threads share it, and write to it only under the GIL."""

    cdef readonly object characters
    cdef Bytes table  # by code point
    cdef IdMap replacements
    cdef bint reads_graphemes, maps_first

    def __init__(self, stages):
        cdef uint32_t code
        cdef uint8_t traits
        self.characters = characters = Characters(stages)
        self.reads_graphemes, self.maps_first = characters.reads_graphemes, characters.maps_first
        self.replacements = IdMap()
        self.table.extend_to(CODE_POINTS)
        for code in range(128):
            self._learn(code)
        # Any Chinese text has thousands of these. Learning each would take longer than encoding.
        traits = self._learn(FIRST_IDEOGRAPH)
        if not traits & REPLACED and characters.treats_ideographs_alike():
            for code in range(FIRST_IDEOGRAPH, LAST_IDEOGRAPH + 1):
                self.table[code] = traits

    cdef uint8_t _learn(self, uint32_t code) except 0:
        character = chr(code)
        result = self.characters.normalize(character)
        cdef uint8_t traits = 0 if result == character else PADDED if result == f" {character} " else REPLACED
        traits |= 1 + KINDS.index(self.characters.kind_of(character, traits == PADDED))
        traits |= 0 if self.characters.is_sure(character, result) else UNSURE
        traits |= JOINS if self.characters.may_join(character) else 0
        store_release(self.table.data + code, traits)
        return traits

    cdef const Slot* _learn_replacement(self, const uint8_t* unit, size_t size) except NULL:
        text = to_str(unit, size)
        result = self.characters.normalize(text)
        sure = self.characters.is_sure(text, result)
        for character in result:
            traits = load_acquire(self.table.data + ord(character)) or self._learn(ord(character))
            # Such a character is split off, which is wrong if it is made after the padding stage.
            sure &= not traits & PADDED or result == f" {character} "
        self.replacements.put(text, map(ord, result), sure)
        return find_bytes(self.replacements, unit, size)

    cdef bint normalize(
        self, const uint8_t* text, size_t size, Bytes* out, Array[int32_t]* sources, size_t* ticks
    ) except -1 nogil:
        """Fill `out`, and return whether `tokenizers` is sure to agree. `text` must be padded.

        Unless `sources` is NULL, it gets the number of the character that each byte came from.
        """
        cdef size_t i, end, start = 0, long_until = 0, expanded_until = 0
        cdef int32_t count, number = 0
        cdef uint8_t traits
        cdef bint fitted, sure = True
        cdef const Slot* slot
        out.size = 0
        while start < size:
            tick(ticks, 1)
            traits = traits_at(self, text + start)
            end, count = start + char_size(text[start]), 1
            if self.reads_graphemes and start >= long_until:
                fitted = False
                while end < size and extends_grapheme(self, text, start, end):
                    tick(ticks, 1)
                    # Two that fit may be a grapheme by themselves, if others don't really join.
                    fitted |= end + char_size(text[end]) - previous_char(text, end) <= LONGEST_GRAPHEME
                    end, count = end + char_size(text[end]), count + 1
                if end - start > LONGEST_GRAPHEME:
                    sure &= not fitted
                    long_until, end, count = end, start + char_size(text[start]), 1
            if traits & REPLACED or count > 1:
                slot = find_bytes(self.replacements, text + start, end - start)
                if slot == NULL:
                    with gil:
                        slot = self._learn_replacement(text + start, end - start)
                sure &= tag_of(slot)
                if sources != NULL and self.maps_first:
                    if count_of(slot) == 0 and 0 < start == expanded_until:
                        # `tokenizers` takes the last character of an expansion, such as the i of
                        # the ligature fi, for the replacement of a removed character after it.
                        sources.size = previous_char(out.data, out.size)
                        note_source(sources, out.size, number)
                    elif <int32_t>count_of(slot) > count and char_at(text + start) != DOTTED_I:
                        expanded_until = end
                for i in range(count_of(slot)):
                    push_char(out, ids_of(slot)[i])
                    note_source(sources, out.size, number + min(<int32_t>i, count - 1))
            else:
                sure &= not traits & UNSURE
                append_char(out, text + start, end - start, traits & PADDED != 0)
                note_source(sources, out.size, number)
            start, number = end, number + count
        return sure


cdef inline uint8_t traits_at(Alphabet alphabet, const uint8_t* character) except 0 nogil:
    cdef uint32_t code = char_at(character)
    cdef uint8_t traits = load_acquire(alphabet.table.data + code)
    if traits == 0:
        with gil:
            traits = alphabet._learn(code)
    return traits


cdef inline bint has_traits(
    Alphabet alphabet, const uint8_t* text, size_t size, uint8_t traits, size_t* ticks
) except -1 nogil:
    """Whether any character has one of `traits`. If none has, all their kinds are known."""
    cdef size_t start = 0
    while start < size:
        if traits_at(alphabet, text + start) & traits:
            return True
        start += char_size(text[start])
    tick(ticks, size // 16)
    return False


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
    """Byte-level tokens write the unprintable bytes as the characters from U+0100."""
    if character < 0x100:
        return character
    return character - 0x100 if character <= 0x120 else character - 0xA2 if character < 0x143 else 0xAD


cdef inline bint extends_grapheme(
    Alphabet alphabet, const uint8_t* text, size_t start, size_t end
) except -1 nogil:
    if text[start] < 32:
        return text[end - 1] == b"\r" and text[end] == b"\n"
    return text[end] > 127 and traits_at(alphabet, text + end) & JOINS != 0


cdef inline int append_char(
    Bytes* out, const uint8_t* character, size_t size, bint padded
) except -1 nogil:
    # Whole, whatever the size, which saves branches that can't be predicted.
    out.reserve(6)
    cdef uint8_t* target = out.data + out.size
    target[0] = b" "
    memcpy(target + padded, character, 4)
    target[padded + size] = b" "
    out.size += size + 2 * padded
    return 0


cdef inline int note_source(Array[int32_t]* sources, size_t size, int32_t number) except -1 nogil:
    while sources != NULL and sources.size < size:
        sources.push(number)
    return 0


cdef inline size_t end_of_bert_piece(
    Alphabet alphabet, const uint8_t* text, size_t start, size_t size
) noexcept nogil:
    """A piece is one punctuation character, or everything up to punctuation or whitespace."""
    cdef size_t end = end_of_run(alphabet, text, start, size, 1 << LETTER | 1 << DIGIT | 1 << OTHER)
    return end if end > start else start + char_size(text[start])


cdef size_t end_of_gpt2_piece(
    Alphabet alphabet, const uint8_t* text, size_t start, size_t size, bint isolates_digits
) noexcept nogil:
    """Where GPT-2's pattern ends its match, in a text that may be cut around each digit first."""
    cdef size_t end, last
    cdef uint8_t kind = kind_at(alphabet, text + start)
    if text[start] == b"'" and contraction_size(text + start, size - start, False):
        return start + contraction_size(text + start, size - start, False)
    if kind == DIGIT and isolates_digits:
        return start + char_size(text[start])
    if text[start] == b" " and start + 1 < size:
        kind = kind_at(alphabet, text + start + 1)
        start += 1
        if kind == DIGIT and isolates_digits:
            return start
        start -= kind == SPACE
    end = end_of_run(
        alphabet, text, start, size, 1 << PUNCTUATION | 1 << OTHER if kind > DIGIT else 1 << kind
    )
    if kind != SPACE or end == size or (isolates_digits and kind_at(alphabet, text + end) == DIGIT):
        return end
    # Whitespace leaves its last character to what follows.
    last = previous_char(text, end)
    return last if last > start else end


cdef size_t end_of_llama_piece(
    Alphabet alphabet, const uint8_t* text, size_t start, size_t size, size_t most_digits
) noexcept nogil:
    """Where the pattern of Llama 3 and Qwen 2 ends its match."""
    cdef size_t last, end = start + char_size(text[start])
    cdef uint8_t kind = kind_at(alphabet, text + start)
    cdef uint8_t next_kind = kind_at(alphabet, text + end) if end < size else 0
    if text[start] == b"'" and contraction_size(text + start, size - start, True):
        return start + contraction_size(text + start, size - start, True)
    if kind == DIGIT:
        while most_digits > 1 and end < size and kind_at(alphabet, text + end) == DIGIT:
            end, most_digits = end + char_size(text[end]), most_digits - 1
        return end
    if kind == LETTER or (next_kind == LETTER and text[start] not in b"\r\n"):
        return end_of_run(alphabet, text, end, size, 1 << LETTER)
    if kind > DIGIT or (text[start] == b" " and next_kind > DIGIT):
        end = end_of_run(alphabet, text, end, size, 1 << PUNCTUATION | 1 << OTHER)
        while end < size and text[end] in b"\r\n":
            end += 1
        return end
    end = end_of_run(alphabet, text, end, size, 1 << SPACE)
    for last in range(end, start, -1):
        if text[last - 1] in b"\r\n":
            return last
    last = previous_char(text, end)
    return last if start < last and end < size else end


cdef inline size_t contraction_size(const uint8_t* text, size_t size, bint any_case) noexcept nogil:
    """The size of the contraction, such as `'ll`, that starts at this apostrophe, or 0."""
    cdef uint8_t first = text[1] if size > 1 else 0, second = text[2] if size > 2 else 0
    if any_case:
        if first == 0xC5 and second == 0xBF:  # the long s, which folds to s
            return 3
        first, second = first | 32, second | 32
    if first in b"stmd":
        return 2
    return 3 * ((first in b"rv" and second == b"e") or (first == b"l" and second == b"l"))
