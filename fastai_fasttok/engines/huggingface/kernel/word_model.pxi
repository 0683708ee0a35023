# What WordPiece, BPE and Unigram share. They encode one word at a time.
#
# A model declines any word that it isn't sure of, and `tokenizers` encodes that word.

cdef enum:
    SPACE_BYTE = 32
    # The scanner can put this byte before a text. No cut falls before or after it.
    TEXT_START = 1
    # A word with more characters, such as a URL or a Chinese sentence, is unlikely to come again.
    USUAL_WORD_LENGTH = 15

# The steps that a byte calls for before its word is split.
cdef enum:
    NORMALIZE = 1  # not for printable ASCII and line breaks, which normalizers only lower-case
    LOWER_CASE = 2
    SEEK_ADDED_TOKEN = 4

# The best way found to reach a position in a word.
cdef struct BestPath:
    double score
    double runner_up
    int32_t id
    int32_t size


@cython.final
cdef class Scratch:
    """One thread's working space. A model leaves its result in `ids`."""

    cdef IdMap cache
    cdef Bytes normalized, piece
    cdef Array[BestPath] steps
    cdef Array[Key] keys
    cdef Array[int32_t] ids
    cdef bint worth_caching
    cdef size_t ticks


cdef class WordModel:
    cdef readonly Alphabet alphabet  # None if the model overrides `encode`
    cdef readonly Trie tokens
    cdef Trie added_tokens
    cdef uint8_t steps_for[256]
    # A word needs no normalizing unless one of its characters has one of these traits.
    cdef uint8_t changing_traits
    # Whether it matters to a word that the normalizer removes its first character.
    cdef bint minds_first_character

    def __init__(self, Alphabet alphabet, Trie tokens not None, added_tokens, bint lowercases):
        cdef size_t byte
        # Added tokens and words are compared in lower case, which works with or without normalizing.
        lowered = [token.encode().lower().decode() for token in added_tokens if token]
        self.added_tokens = Trie(lowered, range(len(lowered)))
        self.alphabet, self.tokens = alphabet, tokens
        self.changing_traits = UNSURE | JOINS | REPLACED | PADDED
        for byte in range(256):
            if not (32 <= byte < 127 or <uint8_t>byte in b"\t\n\r"):
                self.steps_for[byte] |= NORMALIZE
            if lowercases and ascii_lower(byte) != byte:
                self.steps_for[byte] |= LOWER_CASE
            if child_of(self.added_tokens.nodes.data, ROOT, ascii_lower(byte)) != NO_NODE:
                self.steps_for[byte] |= SEEK_ADDED_TOKEN

    cdef bint encode(self, const uint8_t* word, size_t size, Scratch work) except -1 nogil:
        """False if the word is left to `tokenizers`."""
        cdef size_t i
        cdef uint8_t steps = 0
        work.ids.size = 0
        work.worth_caching = True
        for i in range(size):
            steps |= self.steps_for[word[i]]
        if steps & SEEK_ADDED_TOKEN and self._may_hold_added(word, size):
            return False
        if steps & NORMALIZE:
            if self.minds_first_character and self.steps_for[word[0]] & NORMALIZE:
                return False
            if has_traits(self.alphabet, word, size, self.changing_traits, &work.ticks):
                if not self.alphabet.normalize(word, size, &work.normalized, NULL, &work.ticks):
                    return False
                word, size = work.normalized.data, work.normalized.size
                if size == 0 or self._may_hold_added(word, size):
                    return False
        elif steps & LOWER_CASE:
            work.normalized.size = 0
            work.normalized.reserve(size)
            for i in range(size):
                work.normalized.data[i] = ascii_lower(word[i])
            word = work.normalized.data
        return self._encode(word, size, work)

    cdef bint _may_hold_added(self, const uint8_t* word, size_t size) noexcept nogil:
        cdef const TrieNode* nodes = self.added_tokens.nodes.data
        cdef size_t start, end, node
        for start in range(size):
            if self.steps_for[word[start]] & SEEK_ADDED_TOKEN:
                node, end = ROOT, start
                while node != NO_NODE and end < size:
                    node, end = child_of(nodes, node, ascii_lower(word[end])), end + 1
                    if nodes[node].id >= 0:
                        return True
        return False

    cdef bint _encode(self, const uint8_t* word, size_t size, Scratch work) except -1 nogil:
        return False


cdef inline uint8_t ascii_lower(uint8_t byte) noexcept nogil:
    return byte | (<uint8_t>(byte - 65) < 26) << 5


cdef inline bint is_longer(const uint8_t* text, size_t size, size_t characters) noexcept nogil:
    """Whether the text's length in characters is more than `characters`."""
    cdef size_t i, count = 0
    if size <= characters or size > 4 * characters:
        return size > characters
    for i in range(size):
        count += text[i] & 0xC0 != 0x80
    return count > characters


cdef const uint8_t* with_first_character(
    uint32_t mark, const uint8_t* text, size_t size, Bytes* out
) except NULL nogil:
    out.size = 0
    push_char(out, mark)
    out.append(text, size)
    return out.data
