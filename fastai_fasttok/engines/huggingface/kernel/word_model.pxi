# What WordPiece, BPE and Unigram share. They encode one word at a time.
#
# A model declines any word that it isn't sure of, and `tokenizers` encodes that word.

cdef enum:
    SPACE_BYTE = 32
    # The scanner can put this byte before a text. No cut falls before or after it.
    TEXT_START = 1

# The steps that a byte calls for before its word is split.
cdef enum:
    NORMALIZE = 1  # not for printable ASCII and line breaks, which normalizers only lower-case
    LOWER_CASE = 2
    SEEK_DECLINED = 4
    SEEK_PLAIN_TOKEN = 8

# The best way found to reach a position in a word.
cdef struct BestPath:
    double score
    double runner_up
    int32_t id
    int32_t size


@cython.final
cdef class Scratch:
    """One thread's working space. A model leaves its result in `ids`."""

    cdef Bytes normalized, piece, token
    cdef Array[BestPath] steps
    cdef Array[int32_t] ids
    cdef size_t ticks


cdef class WordModel:
    """`sought` is a `word_encoder.SoughtTexts`. Each subclass reads its options from `stages`."""

    cdef readonly Alphabet alphabet  # None if the model overrides `_encode_text`
    cdef readonly Trie tokens
    cdef Trie plain_tokens, declined
    cdef uint8_t steps_for[256]
    # A word needs no normalizing unless one of its characters has one of these traits.
    cdef uint8_t changing_traits
    # Whether a word's ids depend on its first character being that of the whole, original text.
    cdef bint minds_first_character

    def __init__(self, stages, sought, Trie tokens not None, Alphabet alphabet):
        cdef size_t byte
        cdef bint lowercases = stages.lowercases
        # These and words are compared in lower case, which works with or without normalizing.
        lowered = [text.encode().lower().decode() for text in sought.declined if text]
        self.declined = Trie(lowered, range(len(lowered)))
        self.plain_tokens = Trie(sought.plain_tokens, sought.plain_tokens.values())
        self.alphabet, self.tokens = alphabet, tokens
        self.changing_traits = UNSURE | JOINS | REPLACED | PADDED
        for byte in range(256):
            if not (32 <= byte < 127 or <uint8_t>byte in b"\t\n\r"):
                self.steps_for[byte] |= NORMALIZE
            if lowercases and ascii_lower(byte) != byte:
                self.steps_for[byte] |= LOWER_CASE
            if child_of(self.declined.nodes.data, ROOT, ascii_lower(byte)) != NO_NODE:
                self.steps_for[byte] |= SEEK_DECLINED
            if child_of(self.plain_tokens.nodes.data, ROOT, byte) != NO_NODE:
                self.steps_for[byte] |= SEEK_PLAIN_TOKEN

    cdef bint encode(self, const uint8_t* word, size_t size, Scratch work) except -1 nogil:
        """False if the word is left to `tokenizers`."""
        cdef size_t end, matched, start = 0
        cdef int32_t token = 0
        cdef uint8_t steps = 0
        work.ids.size = 0
        for end in range(size):
            steps |= self.steps_for[word[end]]
        if steps & SEEK_DECLINED and self._has_declined(word, size):
            return False
        while start < size:
            end, matched = start if steps & SEEK_PLAIN_TOKEN else size, 0
            while end < size and not matched:
                matched = longest_match(self.plain_tokens, ROOT, word + end, size - end, &token)
                end += not matched
            if start < end and not self._encode_text(word + start, end - start, steps, start > 0, work):
                return False
            if matched:
                work.ids.push(token)
            start = end + matched
        return True

    cdef bint _encode_text(
        self, const uint8_t* text, size_t size, uint8_t steps, bint follows_token, Scratch work
    ) except -1 nogil:
        """Normalize and encode a word, or a part of it between added tokens."""
        cdef size_t i
        if self.minds_first_character and (follows_token or self.steps_for[text[0]] & NORMALIZE):
            return False
        if steps & NORMALIZE:
            if has_traits(self.alphabet, text, size, self.changing_traits, &work.ticks):
                if not self.alphabet.normalize(text, size, &work.normalized, NULL, &work.ticks):
                    return False
                text, size = work.normalized.data, work.normalized.size
                if size == 0 or self._has_declined(text, size):
                    return False
        elif steps & LOWER_CASE:
            work.normalized.size = 0
            work.normalized.reserve(size)
            for i in range(size):
                work.normalized.data[i] = ascii_lower(text[i])
            text = work.normalized.data
        return self._encode(text, size, work)

    cdef bint _has_declined(self, const uint8_t* word, size_t size) noexcept nogil:
        cdef const TrieNode* nodes = self.declined.nodes.data
        cdef size_t start, end, node
        for start in range(size):
            if self.steps_for[word[start]] & SEEK_DECLINED:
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


cdef const uint8_t* with_first_character(
    uint32_t mark, const uint8_t* text, size_t size, Bytes* out
) except NULL nogil:
    out.size = 0
    push_char(out, mark)
    out.append(text, size)
    return out.data
