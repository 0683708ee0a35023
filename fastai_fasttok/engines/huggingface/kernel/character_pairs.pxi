# BPE on characters, as in SentencePiece and Llama 2. A character with no token becomes its bytes.

from fastai_fasttok.engines.huggingface.probes import BYTE_TOKENS

cdef enum:
    METASPACE = 0x2581  # stands for a space in a token


@cython.final
cdef class CharacterBPE(BPE):
    """For tokenizers that split a text only at added tokens. `spaces` is an `unsplit.AddedSpaces`.

    `sought` must decline the character that stands for a space, so that a space can stand for it.
    """

    cdef int32_t byte_ids[256]
    cdef int32_t ascii_ids[128]
    cdef bint spaces_at_start, spaces_after_tokens, spaces_before_spaces

    def __init__(self, stages, sought, spaces):
        cdef dict vocab = stages.model["vocab"]
        BPE.__init__(self, stages, sought, None)
        self.spaces_at_start, self.spaces_after_tokens, self.spaces_before_spaces = spaces
        for byte in range(128):
            self.ascii_ids[byte] = vocab[chr(METASPACE)] if byte == SPACE_BYTE else vocab.get(chr(byte), -1)
        for byte, token in enumerate(BYTE_TOKENS):
            # Gemma has a token for the tab, and none for its byte.
            self.byte_ids[byte] = -1 if byte < 128 and self.ascii_ids[byte] >= 0 else vocab[token]

    def joins(self, bytes lasts, bytes firsts):
        """Those of `lasts` that a merge joins to one of `firsts`."""
        return bytes([last for last in lasts if any([self.may_join[last][first] for first in firsts])])

    cdef int _note_join(self, const uint8_t* merged, size_t middle, size_t size) except -1:
        if is_byte_token(merged, middle) or is_byte_token(merged + middle, size - middle):
            raise ValueError("a merge of a byte's token")
        cdef bint ends_in_space = char_at(merged + previous_char(merged, middle)) == METASPACE
        cdef uint8_t first = SPACE_BYTE if char_at(merged + middle) == METASPACE else merged[middle]
        self.may_join[SPACE_BYTE if ends_in_space else merged[middle - 1]][first] = True
        return 0

    cdef bint _encode_text(
        self, const uint8_t* text, size_t size, uint8_t steps, bint follows_token, Scratch work
    ) except -1 nogil:
        cdef bint gains_space = follows_token and self.spaces_after_tokens
        if not follows_token and text[0] == TEXT_START:
            text, size, gains_space = text + 1, size - 1, self.spaces_at_start
        if size and gains_space and (self.spaces_before_spaces or text[0] != SPACE_BYTE):
            text, size = with_first_character(SPACE_BYTE, text, size, &work.piece), size + 1
        return self._encode(text, size, work)

    cdef bint _encode(self, const uint8_t* word, size_t size, Scratch work) except -1 nogil:
        """Merge each run of characters that merges can join."""
        cdef Symbol symbols[LONGEST_MERGED + 2]
        cdef size_t i, end, start = 0, count = 0
        cdef int32_t number
        work.ids.reserve(size)
        while start < size:
            tick(&work.ticks, 4)
            end = start + char_size(word[start])
            if word[start] < 128:
                number = self.ascii_ids[word[start]]
            elif 0xD800 <= char_at(word + start) <= 0xDFFF:  # a lone surrogate
                return False
            else:
                number = self.tokens.nodes[descend(self.tokens, ROOT, word + start, end - start)].id
            if count and (number < 0 or not self.may_join[word[start - 1]][word[start]]):
                merge_symbols(self, symbols, count, &work.ids)
                count = 0
            if number < 0:
                for i in range(start, end):
                    work.ids.push(self.byte_ids[word[i]])
            elif count == LONGEST_MERGED:
                return False
            else:
                if count:
                    symbols[count].rank = rank_of(self.merges, symbols[count].id, number)
                count += 1
                symbols[count].id = number
            start = end
        merge_symbols(self, symbols, count, &work.ids)
        return True


cdef inline bint is_byte_token(const uint8_t* token, size_t size) noexcept:
    return size == 6 and memcmp(token, b"<0x", 3) == 0
