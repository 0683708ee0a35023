"""From rows of source to rows of ids, without the GIL: lex, cut, and look each piece up."""

cimport cython
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcmp, memcpy

from fastai_fasttok.native.row_buffers cimport IdRows, Span, Utf8Rows, append_str, tick, to_str
from fastai_fasttok.native.support cimport Array, Bytes, char_size
from fastai_fasttok.native.tables cimport (
    IdMap, Key, Slot, append_ids, count_of, find, find_bytes, ids_of, make_key, prefetch_key,
    tag_of,
)
from fastai_fasttok.native.tokens cimport TokenTable

from fastai_fasttok.engines.cubert.settings import KINDS, NEWLINE as NEWLINE_TOKEN
from fastai_fasttok.errors import InputError

# One module, since each would add seconds to the build.
include "lexer.pxi"
include "pieces.pxi"
include "subwords.pxi"

cdef enum:
    CONTINUED = 0xFF  # ends the cache's key for a piece that isn't its token's last; never in UTF-8
    QUEUE_LENGTH = 64
    SHOWN_CHARACTERS = 60


@cython.final
cdef class NativeSettings:
    """A recipe's settings as native tables. Never changes, so threads share it."""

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
            # A model's sentences leave it out.
            self.skipped_kinds |= 1 << EOS
        append_str(&self.newline, NEWLINE_TOKEN)


@cython.final
cdef class ChunkEncoder:
    """Encodes one chunk on one thread. `pieces` remembers each piece's ids for all threads."""

    cdef NativeSettings options
    cdef IdMap pieces
    cdef TokenTable tokens
    cdef Lexer lexer
    cdef IdRows out
    cdef Array[uint32_t] ends
    cdef Bytes queue  # the keys of the pieces that wait to be looked up
    cdef size_t queue_starts[QUEUE_LENGTH + 1]
    cdef size_t queued
    cdef Bytes spelled, escaped
    cdef size_t row  # in the whole input
    cdef bint after_newline

    def __init__(self, NativeSettings options not None, IdMap pieces not None, TokenTable tokens not None):
        self.options, self.pieces, self.tokens = options, pieces, tokens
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
                for marker in text.split():
                    numbered.ids.push(self.tokens.add(marker))
            numbered.end_row()
        return numbered

    cdef int _add_markers(self, IdRows markers, size_t place) except -1 nogil:
        cdef size_t start = markers.offsets[place]
        self.out.ids.append(markers.ids.data + start, markers.offsets[place + 1] - start)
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
            self._add_spelled(&self.options.newline)
        return lexed

    cdef inline int _queue_token(self, const Token* token) except -1 nogil:
        cdef Span spelling
        cdef size_t i, start = 0
        self.lexer.spell(token, &spelling)
        if token.kind >= IDENTIFIER and (
            self.options.reserved_words.count == 0
            or find_bytes(self.options.reserved_words, spelling.data, spelling.size) == NULL
        ):
            self.ends.size = 0
            cut(token.kind, spelling, self.options.max_piece_length, &self.ends)
            for i in range(self.ends.size - 1):
                self._queue_piece(spelling.data + start, self.ends[i] - start, True)
                start = self.ends[i]
        return self._queue_piece(spelling.data + start, spelling.size - start, False)

    cdef inline int _queue_piece(
        self, const uint8_t* piece, size_t size, bint continued
    ) except -1 nogil:
        self.queue.reserve(size + 1)
        cdef uint8_t* place = self.queue.data + self.queue.size
        # A copy of fixed size is a single instruction, and both sides are padded.
        memcpy(place, piece, 16)
        if size > 16:
            memcpy(place, piece, size)
        place[size] = CONTINUED
        self.queue.size += size + continued
        self.queued += 1
        self.queue_starts[self.queued] = self.queue.size
        return self._add_queued() if self.queued == QUEUE_LENGTH else 0

    cdef int _add_queued(self) except -1 nogil:
        """Look the pieces up together, so that their waits for memory overlap."""
        cdef Key keys[QUEUE_LENGTH]
        cdef const size_t* starts = self.queue_starts
        cdef const Slot* slot
        cdef size_t i
        tick(&self.lexer.steps, self.queued)
        for i in range(self.queued):
            make_key(keys + i, self.queue.data + starts[i], starts[i + 1] - starts[i])
            prefetch_key(self.pieces, keys + i)
        for i in range(self.queued):
            slot = find(self.pieces, keys + i)
            if slot == NULL:
                self._add_new_piece(keys + i, self.queue.data + starts[i])
            else:
                self.after_newline = tag_of(slot)
                append_ids(&self.out.ids, slot)
        self.queue.size = self.queued = 0
        return 0

    cdef int _add_new_piece(self, const Key* key, const uint8_t* piece) except -1 nogil:
        cdef size_t first = self.out.ids.size
        self._sanitize(piece, key.size)
        self._add_spelled(&self.spelled)
        self.after_newline = self.spelled.size == self.options.newline.size and (
            memcmp(self.spelled.data, self.options.newline.data, self.spelled.size) == 0
        )
        self.pieces.add(
            key, self.out.ids.data + first, self.out.ids.size - first, self.after_newline
        )
        return 0

    cdef int _sanitize(self, const uint8_t* piece, size_t size) except -1 nogil:
        """Set `spelled` to the piece as users see it."""
        cdef size_t i, width, at = 0
        cdef bint continued = piece[size - 1] == CONTINUED
        cdef const Slot* replacement
        self.spelled.size = 0
        while at < size - continued:
            tick(&self.lexer.steps, 1)
            width = char_size(piece[at])
            replacement = find_bytes(self.options.mappings, piece + at, width)
            if replacement == NULL:
                self.spelled.append(piece + at, width)
            else:
                for i in range(count_of(replacement)):
                    self.spelled.push(<uint8_t>ids_of(replacement)[i])
            at += width
        if continued:
            self.spelled.push(b"^")
        return 0

    cdef int _add_spelled(self, const Bytes* token) except -1 nogil:
        if self.options.subwords is None:
            self.out.ids.push(self.tokens.intern(token.data, token.size))
            return 0
        self.options.subwords.escape(token, &self.escaped)
        cdef size_t matched = self.options.subwords.match(&self.escaped, &self.out.ids)
        if matched < self.escaped.size:
            with gil:
                self._refuse(token, matched)
        return 0

    cdef int _refuse(self, const Bytes* token, size_t matched) except -1:
        spelling = to_str(token.data, token.size)[:SHOWN_CHARACTERS]
        rest = to_str(self.escaped.data + matched, self.escaped.size - matched)
        raise InputError(
            f"The vocabulary can't spell the token {spelling!r} in row {self.row}: no entry "
            f"matches the start of {rest[:SHOWN_CHARACTERS]!r}. Use the model's whole vocabulary "
            f"file, or add an entry for the character {rest[0]!r} at its end."
        )
