# spaCy's algorithm, for words that the cache doesn't know.
#
# First affixes and infixes split each word. Then each phrase, a run of tokens that join up to one
# of spaCy's exceptions, is replaced by that exception's tokens. A phrase may match across a space,
# and then it blocks shorter phrases even though it replaces nothing.

from itertools import pairwise

cdef struct Range:
    uint32_t start, stop

cdef enum:
    NO_NUMBER = -1
    # A word's tag holds two numbers of this many bits. The head identifies the word's first token
    # if that can continue a phrase. The tail identifies its last token if a phrase can go on.
    LINK_BITS = 12
    LINK_MASK = 4095

# A bit for each pair of a tail and a head.
cdef struct Links:
    const uint8_t* bits
    size_t stride


cdef inline bint linked(Links links, uint32_t tag, uint32_t next_tag) noexcept nogil:
    """Whether a phrase may match across the gap between two words."""
    cdef size_t bit = (tag >> LINK_BITS) * links.stride + (next_tag & LINK_MASK)
    return links.bits[bit >> 3] >> (bit & 7) & 1


@cython.final
cdef class LanguageRules:
    """A language's patterns and exceptions, which threads share."""

    cdef Patterns patterns
    cdef IdMap exceptions, phrase_tokens, phrase_steps
    cdef size_t longest_exception
    # A Bloom filter of the exceptions and the phrases' tokens, since most words are neither.
    cdef uint8_t bloom_filter[0x2000]
    cdef bint spacy2
    cdef Bytes link_bits
    cdef Links links

    def __init__(self, Patterns patterns not None, dict exceptions, bint spacy2, bint every_phrase):
        self.patterns = patterns
        self.spacy2 = spacy2
        self.exceptions = IdMap()
        for text, pieces in exceptions.items():
            sizes = [len(piece.encode("utf-8", "surrogatepass")) for piece in pieces]
            self.exceptions.put(text, sizes)
            add_to_bloom_filter(self, text)
            self.longest_exception = max(self.longest_exception, sum(sizes))
        index_phrases(self, [] if spacy2 else find_phrases(self, exceptions, every_phrase))


cdef add_to_bloom_filter(LanguageRules language, str token):
    cdef Bytes token_bytes
    cdef Key key
    append_str(&token_bytes, token)
    make_key(&key, token_bytes.data, token_bytes.size)
    language.bloom_filter[key.hash >> 19] |= 1 << (key.hash >> 16 & 7)


cdef list find_phrases(LanguageRules language, exceptions, bint every_phrase):
    """The tokens into which each exception would be split, were it not an exception."""
    cdef WordSplitter splitter = WordSplitter(language)
    cdef Matcher matcher = splitter.matcher
    cdef Bytes text
    cdef Range token
    cdef int length
    cdef size_t i
    phrases = []
    for exception in exceptions:
        text.size = 0
        append_str(&text, exception)
        length = matcher.load(text.data, 0, text.size)
        matcher.find_infixes(0, length, &splitter.infixes)
        if (
            every_phrase or " " in exception or splitter.infixes.size
            or matcher.prefix_length(0, length) or matcher.suffix_length(0, length)
        ):
            split_words(splitter, text.data, 0, text.size, False)
            phrase = []
            for i in range(splitter.tokens.size):
                token = splitter.tokens[i]
                phrase.append(to_str(text.data + token.start, token.stop - token.start))
            phrases.append(phrase)
    return phrases


cdef index_phrases(LanguageRules language, list phrases):
    """Build the trie of phrases, and the table of tokens that follow each other in one."""
    cdef size_t bit
    pairs = [pair for phrase in phrases for pair in pairwise(phrase)]
    # 0 means none. Numbers that wrap around only send more words down the uncached path.
    tails, heads = [
        {token: 1 + i % LINK_MASK for i, token in enumerate(dict.fromkeys(side))}
        for side in ([pair[0] for pair in pairs], [pair[1] for pair in pairs])
    ]
    stride = max(heads.values(), default=0) + 1
    language.link_bits.extend_to((max(tails.values(), default=0) + 1) * stride // 8 + 1)
    for first, second in pairs:
        bit = tails[first] * stride + heads[second]
        language.link_bits[bit >> 3] |= 1 << (bit & 7)
    language.links.bits, language.links.stride = language.link_bits.data, stride

    numbers, steps, finals = {}, {}, set()
    for phrase in phrases:
        node = 0
        for token in phrase:
            node = steps.setdefault((node, numbers.setdefault(token, len(numbers))), len(steps) + 1)
        finals.add(node)
    language.phrase_tokens, language.phrase_steps = IdMap(), IdMap()
    for token, number in numbers.items():
        tag = tails.get(token, 0) << LINK_BITS | heads.get(token, 0)
        language.phrase_tokens.put(token, [number], tag)
        add_to_bloom_filter(language, token)
    cdef int32_t[4] step = [0, 0, 0, 0]
    cdef int32_t child
    cdef Key key
    for (parent, number), child in steps.items():
        step[0], step[1] = parent, number
        make_key(&key, <const uint8_t*>step, 8)
        language.phrase_steps.add(&key, &child, 1, child in finals)


@cython.final
cdef class WordSplitter:
    """Splits words into tokens. Each thread has its own."""

    cdef LanguageRules language
    cdef Matcher matcher
    cdef const uint8_t* text
    cdef Array[Range] tokens, merged, suffixes, matches
    cdef Array[int] infixes
    cdef Array[int32_t] numbers
    cdef Array[uint32_t] match_ends
    cdef Bytes claimed
    cdef uint32_t tag
    cdef char _apart_from_the_next[64]

    def __init__(self, LanguageRules language not None):
        self.language = language
        self.matcher = Matcher(language.patterns)

    cdef int split_one(self, const uint8_t* text, uint32_t start, uint32_t stop) except -1 nogil:
        """Set `tokens` and `tag` for the one word text[start:stop]."""
        self.text, self.tokens.size = text, 0
        split_word(self, start, stop, True)
        return merge_phrases(self)

    cdef int split(self, const uint8_t* text, uint32_t start, uint32_t stop) except -1 nogil:
        """Set `tokens` and `tag` for several whole words."""
        split_words(self, text, start, stop, True)
        return merge_phrases(self)


cdef inline int merge_phrases(WordSplitter self) except -1 nogil:
    find_matches(self)
    if self.matches.size:
        choose_matches(self)
        replace_matches(self)
    return 0


cdef int split_words(
    WordSplitter self, const uint8_t* text, uint32_t start, uint32_t stop, bint with_exceptions
) except -1 nogil:
    cdef uint32_t end
    cdef bint space
    self.text = text
    self.tokens.size = 0
    while start < stop:
        space = is_space(char_at(text + start)) != 0
        end = start
        while end < stop and (is_space(char_at(text + end)) != 0) == space:
            end += char_size(text[end])
        tick(&self.matcher.steps, 1)
        split_word(self, start, end, with_exceptions)
        start = end + (end < stop and text[end] == b" ")
    return 0


cdef int split_word(
    WordSplitter self, uint32_t first_byte, uint32_t last_byte, bint with_exceptions
) except -1 nogil:
    cdef int prefix, suffix, start = 0
    cdef int stop = self.matcher.load(self.text, first_byte, last_byte)
    cdef const Slot* exception = exception_at(self, start, stop, with_exceptions)
    self.suffixes.size = 0
    while start < stop and exception == NULL:
        if is_plain(self.matcher, start, stop) or self.matcher.is_token(start, stop):
            break
        prefix = self.matcher.prefix_length(start, stop)
        if prefix:
            exception = exception_at(self, start + prefix, stop, with_exceptions)
        suffix = 0
        if exception == NULL:
            suffix = self.matcher.suffix_length(start + (0 if self.language.spacy2 else prefix), stop)
        if suffix:
            exception = exception_at(self, start, stop - suffix, with_exceptions)
            if exception != NULL:
                prefix = 0
            elif prefix + suffix > stop - start:
                suffix = 0
        if not prefix and not suffix:
            break
        tick(&self.matcher.steps, 1)
        if prefix:
            self.tokens.push(bytes_of(self, start, start + prefix))
        if suffix:
            self.suffixes.push(bytes_of(self, stop - suffix, stop))
        start, stop = start + prefix, stop - suffix
        if prefix and suffix:
            exception = exception_at(self, start, stop, with_exceptions)
    if exception != NULL:
        push_pieces(&self.tokens, exception, self.matcher.byte_offsets[start])
    elif start < stop:
        split_core(self, start, stop)
    while self.suffixes.size:
        tick(&self.matcher.steps, 1)
        self.suffixes.size -= 1
        self.tokens.push(self.suffixes[self.suffixes.size])
    return 0


cdef int split_core(WordSplitter self, int start, int stop) except -1 nogil:
    """Split what the affixes leave, at its infixes."""
    cdef size_t i
    cdef int infix_start, infix_stop, position = start
    self.infixes.size = 0
    if not is_plain(self.matcher, start, stop):
        self.matcher.find_infixes(start, stop, &self.infixes)
    # Tested last, since most words have no infix and stay whole either way.
    if self.infixes.size and (self.matcher.is_token(start, stop) or self.matcher.is_url(start, stop)):
        self.infixes.size = 0
    for i in range(0, self.infixes.size, 2):
        infix_start, infix_stop = self.infixes[i], self.infixes[i + 1]
        if infix_start == start:
            continue
        if infix_start != position:
            self.tokens.push(bytes_of(self, position, infix_start))
        if infix_start != infix_stop:
            self.tokens.push(bytes_of(self, infix_start, infix_stop))
        position = infix_stop
    if position < stop:
        self.tokens.push(bytes_of(self, position, stop))
    return 0


cdef inline Range bytes_of(WordSplitter self, int start, int stop) noexcept nogil:
    return Range(self.matcher.byte_offsets[start], self.matcher.byte_offsets[stop])


cdef inline const Slot* exception_at(
    WordSplitter self, int start, int stop, bint with_exceptions
) noexcept nogil:
    if not with_exceptions or start == stop:
        return NULL
    return look_up(self, self.language.exceptions, bytes_of(self, start, stop))


cdef inline const Slot* look_up(WordSplitter self, IdMap table, Range span) noexcept nogil:
    # Without this test, a long run of affixes would hash the rest of the word at each one.
    if span.stop - span.start > self.language.longest_exception:
        return NULL
    cdef Key key
    make_key(&key, self.text + span.start, span.stop - span.start)
    return find(table, &key) if self.language.bloom_filter[key.hash >> 19] >> (key.hash >> 16 & 7) & 1 else NULL


cdef int push_pieces(Array[Range]* tokens, const Slot* exception, uint32_t start) except -1 nogil:
    cdef size_t i
    for i in range(count_of(exception)):
        tokens.push(Range(start, start + ids_of(exception)[i]))
        start += ids_of(exception)[i]
    return 0


cdef int find_matches(WordSplitter self) except -1 nogil:
    """Set `matches` to every run of tokens that is a phrase, by start; and set `tag`."""
    cdef uint32_t first, last, count = self.tokens.size
    cdef const Slot* slot = NULL
    cdef int32_t[4] step = [0, 0, 0, 0]
    self.numbers.size = self.matches.size = self.tag = 0
    for first in range(count):
        tick(&self.matcher.steps, 1)
        slot = look_up(self, self.language.phrase_tokens, self.tokens[first])
        self.numbers.push(NO_NUMBER if slot == NULL else slot.ids[0])
        if slot != NULL and first == 0:
            self.tag = tag_of(slot) & LINK_MASK
    if slot != NULL:
        self.tag |= tag_of(slot) & ~LINK_MASK
    for first in range(count):
        tick(&self.matcher.steps, 1)
        step[0] = 0
        for last in range(first, count):
            step[1] = self.numbers[last]
            if step[1] == NO_NUMBER:
                break
            slot = find_bytes(self.language.phrase_steps, <const uint8_t*>step, 8)
            if slot == NULL:
                break
            step[0] = slot.ids[0]
            if tag_of(slot):
                self.matches.push(Range(first, last + 1))
    return 0


cdef int choose_matches(WordSplitter self) except -1 nogil:
    """Longest first, then leftmost. As in spaCy, a match that loses still claims its tokens."""
    cdef size_t i
    cdef uint32_t token, length = 0
    cdef Range match
    self.claimed.size = self.match_ends.size = 0
    self.claimed.extend_to(self.tokens.size)
    self.match_ends.extend_to(self.tokens.size)
    for i in range(self.matches.size):
        length = max(length, self.matches[i].stop - self.matches[i].start)
    while length:
        tick(&self.matcher.steps, self.matches.size)
        for i in range(self.matches.size):
            match = self.matches[i]
            if match.stop - match.start == length:
                if not self.claimed[match.start] and not self.claimed[match.stop - 1]:
                    self.match_ends[match.start] = match.stop
                for token in range(match.start, match.stop):
                    self.claimed[token] = True
        length -= 1
    return 0


cdef int replace_matches(WordSplitter self) except -1 nogil:
    cdef uint32_t stop, start = 0
    cdef const Slot* exception
    self.merged.size = 0
    while start < self.tokens.size:
        tick(&self.matcher.steps, 1)
        stop = self.match_ends[start]
        exception = NULL
        if stop:
            exception = look_up(
                self,
                self.language.exceptions,
                Range(self.tokens[start].start, self.tokens[stop - 1].stop),
            )
        if exception == NULL:
            self.merged.push(self.tokens[start])
            start += 1
        else:
            push_pieces(&self.merged, exception, self.tokens[start].start)
            start = stop
    self.tokens.swap(self.merged)
    return 0
