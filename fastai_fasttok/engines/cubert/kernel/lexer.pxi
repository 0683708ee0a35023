# Python's tokens as the `tokenize` module of CPython 3.11 finds them, in linear time.

# In the order of `settings.KINDS`.
cdef enum Kind:
    KEYWORD, PUNCTUATION, NEWLINE, EOS, IDENTIFIER, NUMBER, STRING, COMMENT, ERROR

# A token's text is its label, if it has one, and then its part of the source.
cdef struct Lexeme:
    uint32_t start
    uint32_t size
    uint8_t kind
    uint8_t label

# What a step returns instead of the position where it ended, which is never 0.
cdef enum:
    NO_MATCH = 0
    FAILED = -2

cdef enum:
    TAB_SIZE = 8

cdef enum:
    NO_LABEL, NEWLINE_LABEL, NL_LABEL, INDENT_LABEL, DEDENT_LABEL, EOS_LABEL, ERROR_LABEL

cdef const char* LABELS[7]
LABELS[:] = [
    "", "___NEWLINE___", "___NL___", "___INDENT___", "___DEDENT___", "___EOS___", "___ERROR___",
]

# Not the `keyword` module's list, which may change with the interpreter.
cdef IdMap KEYWORDS = IdMap()
for keyword in (
    "False None True and as assert async await break class continue def del elif else except "
    "finally for from global if import in is lambda nonlocal not or pass raise return try while "
    "with yield"
).split():
    KEYWORDS.put(keyword, ())

# By code point: 0 until Python has been asked, then 1 for no and 2 for yes.
cdef uint8_t STARTS_NAME[1 << 21]


@cython.final
cdef class Lexer:
    """Turns `source` into `tokens`. Each thread has its own lexer, and reuses it."""

    cdef Bytes source
    cdef Array[Lexeme] tokens
    cdef Array[size_t] indents
    cdef Bytes labelled
    cdef const uint8_t* text
    cdef size_t size, steps
    cdef Py_ssize_t depth
    cdef bint needs_backslash
    cdef size_t unclosed_until[2]

    cdef int lex(self) except -1 nogil:
        """False if the source can't be lexed. `tokens` then holds the error token alone."""
        cdef size_t last, size = self.source.size
        while size:
            last = previous_char(self.source.data, size)
            if not is_space(char_at(self.source.data + last)):
                break
            size = last
        # No rule looks past a NUL, so most loops need no other test for the end.
        self.source.size = size
        self.source.push(0)
        self.text, self.size = self.source.data, size
        self.tokens.size = self.indents.size = self.depth = 0
        self.unclosed_until[0] = self.unclosed_until[1] = 0
        self.needs_backslash = False
        self.indents.push(0)

        cdef bint lexed = self._lines()
        if lexed:
            for _ in range(self.indents.size - 1):
                self._emit(KEYWORD, 0, 0, DEDENT_LABEL)
        else:
            self.tokens.size = 0
            self._emit(ERROR, 0, 0, ERROR_LABEL)
        self._emit(EOS, 0, 0, EOS_LABEL)
        return lexed

    cdef int text_of(self, const Lexeme* token, Span* token_text) except -1 nogil:
        """Set `token_text`, which is padded like `Bytes` and is valid until the next call."""
        token_text.data, token_text.size = self.text + token.start, token.size
        if token.label != NO_LABEL:
            self.labelled.size = 0
            self.labelled.append(<const uint8_t*>LABELS[token.label], strlen(LABELS[token.label]))
            self.labelled.append(token_text.data, token_text.size)
            token_text.data, token_text.size = self.labelled.data, self.labelled.size
        return 0

    cdef int _lines(self) except -1 nogil:
        """Lex the lines that start a statement or are blank. False on failure."""
        cdef const uint8_t* text = self.text
        cdef size_t at, column, end, comment_end
        cdef Py_ssize_t line = 0
        while <size_t>line < self.size:
            at, column = line, 0
            while is_blank(text[at]):
                if text[at] == b"\t":
                    column += TAB_SIZE - column % TAB_SIZE
                else:
                    column = column + 1 if text[at] == b" " else 0
                at += 1
            if text[at] in b"#\r\n":
                comment_end = end = self._line_end(at)
                if text[at] == b"#":
                    while text[comment_end - 1] in b"\r\n":
                        comment_end -= 1
                    self._emit(COMMENT, at, comment_end)
                line = self._emit(PUNCTUATION, end, end, NL_LABEL)
                continue
            if column > self.indents[self.indents.size - 1]:
                self.indents.push(column)
                self._emit(KEYWORD, line, at, INDENT_LABEL)
            while column < self.indents[self.indents.size - 1]:
                self.indents.size -= 1
                self._emit(KEYWORD, at, at, DEDENT_LABEL)
            if column != self.indents[self.indents.size - 1]:
                return False
            line = self._statement(at)
            if line == FAILED:
                return False
        return self.depth == 0

    cdef Py_ssize_t _statement(self, size_t at) except -1 nogil:
        """Lex up to the next line whose indentation counts."""
        cdef const uint8_t* text = self.text
        cdef size_t start, stray
        cdef Py_ssize_t end
        while at < self.size:
            start = at
            while is_blank(text[start]):
                start += 1
            if text[start] == b"\\" and line_break_size(text + start + 1):
                at = start + 1 + line_break_size(text + start + 1)
                continue
            if line_break_size(text + start):
                at = start + line_break_size(text + start)
                if self.depth > 0:
                    self._emit(PUNCTUATION, at, at, NL_LABEL)
                else:
                    self._emit(NEWLINE, at, at, NEWLINE_LABEL)
            else:
                end = self._token(start)
                if end == FAILED:
                    return FAILED
                if end == NO_MATCH:
                    for stray in range(at, start):
                        self._emit(ERROR, stray, stray + 1)
                    end = self._emit(ERROR, start, min(start + char_size(text[start]), self.size))
                at = end
            # Besides a line break, a string that was given up takes the rest of its line.
            if text[at - 1] == b"\n" and self.depth == 0:
                break
        return at

    cdef Py_ssize_t _token(self, size_t start) except -1 nogil:
        cdef const uint8_t* text = self.text
        cdef uint8_t first = text[start]
        cdef Py_ssize_t string_end
        cdef size_t end = start
        if is_decimal(first) or first == b"." and is_decimal(text[start + 1]):
            return self._emit(NUMBER, start, number_end(text, start))
        if first == b"#":
            while end < self.size and text[end] not in b"\r\n":
                end += 1
            return self._emit(COMMENT, start, end)
        end = word_end(text, start, self.size)
        if text[end] in b"'\"" and is_string_prefix(text + start, end - start):
            string_end = self._string(start, end)
            if string_end != NO_MATCH:
                return string_end
        if end > start:
            if find_bytes(KEYWORDS, text + start, end - start) != NULL:
                return self._emit(KEYWORD, start, end)
            if first < 0x80 or starts_name(char_at(text + start)):
                return self._emit(IDENTIFIER, start, end)
            return self._emit(PUNCTUATION, start, end)
        end += operator_size(text + start)
        if end == start:
            return NO_MATCH
        self.depth += (first in b"([{") - (first in b")]}")
        return self._emit(PUNCTUATION, start, end)

    cdef Py_ssize_t _string(self, size_t start, size_t quote) except -1 nogil:
        """Lex the string whose prefix runs from `start` to `quote`."""
        cdef const uint8_t* text = self.text
        cdef uint8_t quote_char = text[quote]
        cdef size_t at, quotes = 3 if closes(text + quote, quote_char, 3) else 1
        # A scan from a quote that a failed scan passed over fails too. Repeating it would make a
        # line of \'\'\' take quadratic time.
        cdef size_t* unclosed_until = &self.unclosed_until[quote_char == b"'"]
        if quotes == 1 and quote < unclosed_until[0]:
            return NO_MATCH
        at = scan_string(text, quote + quotes, self.size, quote_char, quotes)
        if text[at] == quote_char:
            return self._emit(STRING, start, at + quotes)
        if quotes == 1:
            if text[at] != b"\\":
                unclosed_until[0] = at
                return NO_MATCH
            self.needs_backslash = True
        return self._open_string(start, self._line_end(at), quote_char, quotes)

    cdef Py_ssize_t _open_string(
        self, size_t start, size_t at, uint8_t quote, size_t quotes
    ) except -1 nogil:
        """Lex the rest of a string, from its second line at `at`."""
        cdef const uint8_t* text = self.text
        while at < self.size:
            at = scan_string(text, at, self.size, quote, quotes)
            if text[at] == quote:
                self.needs_backslash = False
                return self._emit(STRING, start, at + quotes)
            at = self._line_end(at)
            # The flag stays set, as in `tokenize`, and so may cut short a later string.
            if self.needs_backslash and not ends_in_backslash(text, at):
                return self._emit(ERROR, start, at)
        return FAILED

    cdef size_t _line_end(self, size_t at) noexcept nogil:
        cdef const uint8_t* newline = <const uint8_t*>memchr(self.text + at, b"\n", self.size - at)
        return self.size if newline == NULL else newline + 1 - self.text

    cdef Py_ssize_t _emit(
        self, Kind kind, size_t start, size_t end, uint8_t label=NO_LABEL
    ) except -1 nogil:
        tick(&self.steps, 1)
        self.tokens.push(Lexeme(<uint32_t>start, <uint32_t>(end - start), <uint8_t>kind, label))
        return end


cdef inline bint is_blank(uint8_t c) noexcept nogil:
    return c in b" \t\f"


cdef inline size_t line_break_size(const uint8_t* p) noexcept nogil:
    return 1 if p[0] == b"\n" else 2 if p[0] == b"\r" and p[1] == b"\n" else 0


cdef inline bint ends_in_backslash(const uint8_t* text, size_t end) noexcept nogil:
    """Only for a line that follows another, so that looking back is safe."""
    return text[end - 1] == b"\n" and text[end - 2 - (text[end - 2] == b"\r")] == b"\\"


cdef inline size_t word_end(const uint8_t* text, size_t at, size_t size) noexcept nogil:
    while True:
        while b"a" <= text[at] | 32 <= b"z" or text[at] == b"_" or is_decimal(text[at]):
            at += 1
        if text[at] < 0x80 or not is_alnum(char_at(text + at)):
            return at
        at = min(at + char_size(text[at]), size)


cdef bint starts_name(uint32_t c) except -1 nogil:
    cdef uint8_t answer = load_acquire(&STARTS_NAME[c])
    if not answer:
        # The C API has no public test for this.
        with gil:
            answer = 1 + chr(c).isidentifier()
        store_release(&STARTS_NAME[c], answer)
    return answer == 2


cdef inline bint is_string_prefix(const uint8_t* p, size_t size) noexcept nogil:
    if size != 2:
        return size == 0 or size == 1 and p[0] in b"bfruBFRU"
    return p[0] in b"rR" and p[1] in b"bfBF" or p[0] in b"bfBF" and p[1] in b"rR"


cdef inline bint closes(const uint8_t* p, uint8_t quote, size_t quotes) noexcept nogil:
    return p[0] == quote and (quotes == 1 or p[1] == quote and p[2] == quote)


cdef size_t scan_string(
    const uint8_t* text, size_t at, size_t size, uint8_t quote, size_t quotes
) noexcept nogil:
    """Where the closing quotes are, or else the line's end or the backslash that hides it."""
    while at < size and text[at] != b"\n" and not closes(text + at, quote, quotes):
        if text[at] == b"\\":
            if line_break_size(text + at + 1):
                break
            at += 1
        at += 1
    return min(at, size)


cdef inline size_t operator_size(const uint8_t* p) noexcept nogil:
    if p[0] in b"()[]{},;~":
        return 1
    if p[0] == b".":
        return 3 if p[1] == b"." and p[2] == b"." else 1
    if p[0] in b"*/<>" and p[1] == p[0]:
        return 2 + (p[2] == b"=")
    if p[0] == b"-" and p[1] == b">":
        return 2
    if p[0] in b"%&*+-/:<=>@^|":
        return 1 + (p[1] == b"=")
    return 2 if p[0] == b"!" and p[1] == b"=" else 0


cdef inline bint is_decimal(uint8_t c) noexcept nogil:
    return b"0" <= c <= b"9"


cdef inline bint is_digit_of(uint8_t c, int base) noexcept nogil:
    return c - 48 < base if is_decimal(c) else base == 16 and b"a" <= c | 32 <= b"f"


cdef size_t more_digits(const uint8_t* text, size_t at, int base) noexcept nogil:
    """Pass over digits, each of which may have one underscore before it."""
    while is_digit_of(text[at + (text[at] == b"_")], base):
        at += 1 + (text[at] == b"_")
    return at


cdef inline size_t decimals_end(const uint8_t* text, size_t at) noexcept nogil:
    return more_digits(text, at, 10) if is_decimal(text[at]) else at


cdef size_t number_end(const uint8_t* text, size_t start) noexcept nogil:
    cdef size_t exponent, whole = decimals_end(text, start)
    cdef size_t end = decimals_end(text, whole + 1) if text[whole] == b"." else whole
    if text[end] in b"eE":
        exponent = end + 1 + (text[end + 1] in b"+-")
        if is_decimal(text[exponent]):
            end = decimals_end(text, exponent)
    if text[end] in b"jJ":
        return end + 1
    if end > whole or text[start] != b"0":
        return end
    cdef uint8_t letter = text[start + 1] | 32
    if letter in b"box":
        end = more_digits(text, start + 2, 2 if letter == b"b" else 8 if letter == b"o" else 16)
        if end > start + 2:
            return end
    # Only zeros may follow a leading zero: 0777 is two numbers.
    return more_digits(text, start, 1)
