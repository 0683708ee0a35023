# Cuts words where ASCII letters or digits meet ASCII punctuation.
#
# Without these cuts "film,", "(film" and every URL are separate words. Such words are most of
# a corpus's distinct ones, and each costs a model ten times as much as a word in the cache.

# What the last byte of the previous 64 was, as a bit each.
cdef struct LastByte:
    uint64_t alphanumeric
    uint64_t punctuation  # of a kind that a cut may follow


@cython.final
cdef class PunctuationCuts:
    """The arguments are those of `stages.PunctuationRule`."""

    cdef bint cuts_after
    cdef Trie fragile_tokens
    cdef Bytes first_bytes  # of those tokens

    def __init__(self, bint cuts_after, fragile_tokens):
        self.cuts_after = cuts_after
        self.fragile_tokens = Trie(fragile_tokens, range(len(fragile_tokens)))
        for byte in {token.encode()[0] for token in fragile_tokens}:
            self.first_bytes.push(byte)

    cdef bint are_safe_in(self, const uint8_t* text, size_t size) noexcept nogil:
        """Whether the text is free of the added tokens that these cuts could break."""
        cdef const uint8_t* found
        cdef size_t i, start
        cdef int32_t unused
        for i in range(self.first_bytes.size):
            start = 0
            while start < size:
                found = <const uint8_t*>memchr(text + start, self.first_bytes[i], size - start)
                if found == NULL:
                    break
                start = found - text
                if longest_match(self.fragile_tokens, ROOT, found, size - start, &unused):
                    return False
                start += 1
        return True


cdef inline uint64_t cuts_at_punctuation(
    PunctuationCuts rule, const uint8_t* block, LastByte* last
) noexcept nogil:
    """A bit for each of 64 bytes that starts a new word."""
    cdef uint64_t alphanumeric = bits64_of(lanes64_letters(block) | lanes64_between(block, b"0", b"9"))
    cdef uint64_t punctuation = bits64_of(lanes64_between(block, b"!", b"~")) & ~alphanumeric
    cdef uint64_t cuts = punctuation & (alphanumeric << 1 | last.alphanumeric)
    last.alphanumeric = alphanumeric >> 63
    if rule.cuts_after:
        punctuation &= ~bits64_of(lanes64_equal(block, b"'"))  # which may start a contraction
        cuts |= alphanumeric & (punctuation << 1 | last.punctuation)
        last.punctuation = punctuation >> 63
    return cuts
