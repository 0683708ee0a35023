"""The CuBERT engine's main loop: it lexes each row, cuts its tokens, and looks each piece up."""

cimport cython
from libc.stdint cimport int32_t, uint32_t, uint8_t
from libc.stdio cimport snprintf
from libc.string cimport memchr, memcmp, memcpy, strlen

from fastai_fasttok.native.lookup cimport BLOCK_WORDS, Miss, WordLookup, append_words
from fastai_fasttok.native.row_buffers cimport IdRows, Span, Utf8Rows, append_str, tick, to_str
from fastai_fasttok.native.support cimport (
    Array, Bytes, char_at, char_size, is_alnum, is_digit, is_lower, is_space, is_title, is_upper,
    load_acquire, previous_char, store_release,
)
from fastai_fasttok.native.tables cimport IdMap, Slot, count_of, find_bytes, ids_of, tag_of
from fastai_fasttok.native.tokens cimport TokenTable
from fastai_fasttok.native.trie cimport ROOT, Trie, longest_match

from fastai_fasttok.engines.cubert.settings import KINDS, NEWLINE as NEWLINE_TOKEN
from fastai_fasttok.errors import InputError

# One module, so that the steps are inlined, and because each module adds seconds to the build.
# The included files share the cimports above.
include "kernel/lexer.pxi"
include "kernel/pieces.pxi"
include "kernel/subwords.pxi"

cdef enum:
    CONTINUED = 0xFF  # ends the cache's key for a piece that isn't its token's last; never in UTF-8
    SHOWN_CHARACTERS = 60


@cython.final
cdef class NativeSettings:
    """A recipe's settings as native tables. They never change, so threads share them."""

    cdef uint32_t skipped_kinds
    cdef size_t max_piece_length
    cdef IdMap reserved_words
    cdef IdMap mappings  # from a character to the bytes that replace it
    cdef Subwords subwords  # None without a vocabulary
    cdef Bytes newline

    def __init__(self, settings):
        for kind in settings.skip_kinds:
            self.skipped_kinds |= 1 << KINDS.index(kind)
        self.max_piece_length = min(settings.max_piece_length, 1 << 31)
        self.reserved_words, self.mappings = IdMap(), IdMap()
        for word in settings.reserved_words:
            self.reserved_words.put(word, ())
        for character, replacement in settings.mappings.items():
            self.mappings.put(character, replacement.encode("utf-8", "surrogatepass"))
        if settings.vocabulary is not None:
            self.subwords = Subwords(settings.vocabulary)
            # A model's sentences have no EOS token.
            self.skipped_kinds |= 1 << EOS
        append_str(&self.newline, NEWLINE_TOKEN)


@cython.final
cdef class ChunkEncoder(WordLookup):
    """Encodes one chunk on one thread. The cache's words are the pieces of tokens."""

    cdef NativeSettings options
    cdef TokenTable tokens
    cdef Lexer lexer
    cdef IdRows out
    cdef Array[uint32_t] ends
    cdef Bytes sanitized, escaped
    cdef size_t row  # in the whole input
    cdef bint after_newline

    def __init__(self, NativeSettings options not None, IdMap cache, TokenTable tokens not None):
        super().__init__(cache)
        self.options, self.tokens = options, tokens
        self.lexer, self.out = Lexer(), IdRows()

    def encode(self, texts):
        """The ids, the offsets, and the rows that could not be lexed."""
        cdef list columns = list(map(Utf8Rows, texts.columns))
        cdef size_t row, column, first_row = texts.first_row, rows = len(texts)
        cdef size_t width = len(columns)
        cdef Array[void*] sources  # borrowed from `columns`, which can't be indexed without the GIL
        cdef list faulty_rows = []
        cdef Array[size_t] faults
        cdef bint lexed
        cdef IdRows markers = self._number_markers(texts.markers, width)
        for source in columns:
            if (<Utf8Rows>source).spans.size != rows:
                raise InputError("The text columns must be equally long.")
            sources.push(<void*>source)
        with nogil:
            for row in range(rows):
                self.row, lexed = first_row + row, True
                for column in range(width):
                    self._add_markers(markers, column)
                    (<Utf8Rows>sources[column]).load(row, &self.lexer.source)
                    lexed &= self._add_source()
                self._add_markers(markers, width)
                self.out.end_row()
                if not lexed:
                    faults.push(self.row)
        for row in range(faults.size):
            faulty_rows.append(faults[row])
        return *self.out.arrays(), faulty_rows

    cdef IdRows _number_markers(self, markers, size_t width):
        """The ids of fastai's markers before each column, and after the last."""
        cdef IdRows numbered = IdRows()
        for text in list(map(markers.before, range(width))) + [markers.end]:
            if self.options.subwords is None:
                for number in self.tokens.add_all(text.split()):
                    numbered.ids.push(number)
            numbered.end_row()
        return numbered

    cdef int _add_markers(self, IdRows markers, size_t index) except -1 nogil:
        cdef size_t start = markers.offsets[index]
        self.out.ids.append(markers.ids.data + start, markers.offsets[index + 1] - start)
        return 0

    cdef int _add_source(self) except -1 nogil:
        """Add the ids of the lexer's source. False if it could not be lexed."""
        cdef size_t i
        cdef bint lexed = self.lexer.lex()
        self.after_newline = True
        for i in range(self.lexer.tokens.size):
            if not self.options.skipped_kinds >> self.lexer.tokens[i].kind & 1:
                self._queue_token(&self.lexer.tokens[i])
        self._add_queued()
        if self.options.subwords is not None and not self.after_newline:
            # A model's last sentence ends as the others do.
            self._add_token(&self.options.newline, &self.out.ids)
        return lexed

    cdef inline int _queue_token(self, const Lexeme* token) except -1 nogil:
        cdef Span token_text
        cdef size_t i, start = 0
        self.lexer.text_of(token, &token_text)
        if token.kind >= IDENTIFIER and (
            self.options.reserved_words.count == 0
            or find_bytes(self.options.reserved_words, token_text.data, token_text.size) == NULL
        ):
            self.ends.size = 0
            cut(token.kind, token_text, self.options.max_piece_length, &self.ends)
            for i in range(self.ends.size - 1):
                self._queue_piece(token_text.data + start, self.ends[i] - start, True)
                start = self.ends[i]
        return self._queue_piece(token_text.data + start, token_text.size - start, False)

    cdef inline int _queue_piece(
        self, const uint8_t* piece, size_t size, bint continued
    ) except -1 nogil:
        self.text.reserve(size + 1)
        cdef uint8_t* target = self.text.data + self.text.size
        # A copy of fixed size is a single instruction, and both sides are padded.
        memcpy(target, piece, 16)
        if size > 16:
            memcpy(target, piece, size)
        target[size] = CONTINUED
        self.text.size += size + continued
        self.bounds.push(<uint32_t>self.text.size)
        return self._add_queued() if self.bounds.size > BLOCK_WORDS else 0

    cdef int _add_queued(self) except -1 nogil:
        cdef size_t count = self.bounds.size - 1
        if count:
            self.look_up()
            append_words(&self.out.ids, self.slots.data, count)
            self.after_newline = tag_of(self.slots[count - 1])
        self.text.size, self.bounds.size = 0, 1
        return 0

    cdef int encode_misses(self) except -1 nogil:
        """A piece's tag says whether it is the token for a line's end."""
        cdef Miss* miss
        cdef size_t i
        for i in range(self.misses.size):
            miss = self.misses.data + i
            self._sanitize(self.text.data + miss.start, miss.key.size)
            self._add_token(&self.sanitized, &self.new_ids)
            miss.ids_end = self.new_ids.size
            miss.tag = self.sanitized.size == self.options.newline.size and (
                memcmp(self.sanitized.data, self.options.newline.data, self.sanitized.size) == 0
            )
        return 0

    cdef int _sanitize(self, const uint8_t* piece, size_t size) except -1 nogil:
        """Set `sanitized` to the piece as users see it."""
        cdef size_t i, width, at = 0
        cdef bint continued = piece[size - 1] == CONTINUED
        cdef const Slot* replacement
        self.sanitized.size = 0
        while at < size - continued:
            tick(&self.lexer.steps, 1)
            width = char_size(piece[at])
            replacement = find_bytes(self.options.mappings, piece + at, width)
            if replacement == NULL:
                self.sanitized.append(piece + at, width)
            else:
                for i in range(count_of(replacement)):
                    self.sanitized.push(<uint8_t>ids_of(replacement)[i])
            at += width
        if continued:
            self.sanitized.push(b"^")
        return 0

    cdef int _add_token(self, const Bytes* token, Array[int32_t]* ids) except -1 nogil:
        if self.options.subwords is None:
            ids.push(self.tokens.intern(token.data, token.size))
            return 0
        self.options.subwords.escape(token, &self.escaped)
        cdef size_t matched = self.options.subwords.match(&self.escaped, ids)
        if matched < self.escaped.size:
            with gil:
                self._refuse(token, matched)
        return 0

    cdef int _refuse(self, const Bytes* token, size_t matched) except -1:
        token_text = to_str(token.data, token.size)[:SHOWN_CHARACTERS]
        rest = to_str(self.escaped.data + matched, self.escaped.size - matched)
        raise InputError(
            f"The vocabulary can't encode the token {token_text!r} in row {self.row}: no entry "
            f"matches the start of {rest[:SHOWN_CHARACTERS]!r}. Use the model's whole vocabulary "
            f"file, or add an entry for the character {rest[0]!r} at its end."
        )
