# The user's first post-rule and all the rules after it, whose results can't be cached by word.

cdef enum:
    TOKEN_KEY = 0xFF  # starts the cache's key for a token's id; UTF-8, and so a word, never has this byte
    TOKEN_KEY_SIZE = 5


def call_on_rows(
    const int32_t[::1] ids, const int64_t[::1] offsets, TokenTable table not None, function, refuse
):
    """The ids and offsets of the lists that `function(tokens, index)` returns for these rows.

    Raises `refuse(index)` for a list that holds anything but strings.
    """
    cdef IdRows out = IdRows()
    cdef TokenBytes changed
    cdef Array[size_t] changed_indices
    cdef Array[int32_t] changed_ids
    cdef const int32_t* given
    cdef Py_ssize_t row, i, count
    cdef list result
    out.ids.reserve(ids.shape[0])
    for row in range(offsets.shape[0] - 1):
        given, count = &ids[0] + offsets[row], offsets[row + 1] - offsets[row]
        result = function(table.to_strings(given, count), row)
        i = 0
        while i < len(result):
            # Most rules return most tokens unchanged, and at the same index.
            if i < count and is_string_of(table, given[i], PyList_GET_ITEM(result, i)):
                out.ids.push(given[i])
            else:
                if not isinstance(result[i], str):
                    raise refuse(row)
                append_str(&changed.text, result[i])
                changed.ends.push(changed.text.size)
                changed_indices.push(out.ids.size)
                out.ids.push(0)
            i += 1
        out.end_row()
        if changed_indices.size:
            move_to_ids(&changed, table, &changed_ids)
            for i in range(<Py_ssize_t>changed_indices.size):
                out.ids[changed_indices[i]] = changed_ids[i]
            changed_indices.size = changed_ids.size = 0
    return out.arrays()


@cython.final
cdef class TokenRewriter(WordLookup):
    """Applies the stock post-rules that follow the user's, to one chunk.

    Their result for each token is kept in the word cache, under the token's id.
    """

    cdef PostRules rules
    cdef TokenTable tokens
    cdef TokenBytes token_bytes
    cdef Bytes padded
    cdef Array[int32_t] missed_ids
    cdef Array[Record] records

    def __init__(self, post_rules, IdMap cache, TokenTable tokens not None):
        super().__init__(cache)
        self.rules, self.tokens = PostRules(post_rules), tokens

    def rewrite(self, const int32_t[::1] ids, const int64_t[::1] offsets):
        cdef IdRows out = IdRows()
        cdef Py_ssize_t row, first = 0, stop
        with nogil:
            out.ids.reserve(ids.shape[0] + ids.shape[0] // 4)
            for stop in range(1, offsets.shape[0]):
                if offsets[stop] - offsets[first] < BLOCK_WORDS and stop + 1 < offsets.shape[0]:
                    continue
                self.look_up_ids(&ids[0] + offsets[first], offsets[stop] - offsets[first])
                for row in range(first, stop):
                    append_words(
                        &out.ids,
                        self.slots.data + offsets[row] - offsets[first],
                        offsets[row + 1] - offsets[row],
                    )
                    out.end_row()
                first = stop
        return out.arrays()

    cdef int look_up_ids(self, const int32_t* ids, size_t count) except -1 nogil:
        cdef size_t i
        self.text.size, self.bounds.size = 0, 1
        self.text.reserve(TOKEN_KEY_SIZE * count)
        self.bounds.reserve(count)
        cdef uint8_t* text = self.text.data
        cdef uint32_t* ends = self.bounds.data + 1
        for i in range(count):
            text[TOKEN_KEY_SIZE * i] = TOKEN_KEY
            memcpy(text + TOKEN_KEY_SIZE * i + 1, ids + i, 4)
            ends[i] = TOKEN_KEY_SIZE * (i + 1)
        self.text.size, self.bounds.size = TOKEN_KEY_SIZE * count, count + 1
        return self.look_up()

    cdef int encode_misses(self) except -1 nogil:
        cdef size_t i
        self.missed_ids.reserve(self.misses.size)
        for i in range(self.misses.size):
            memcpy(self.missed_ids.data + i, self.text.data + self.misses[i].start + 1, 4)
        self.tokens.find_records(self.missed_ids.data, self.misses.size, &self.records)
        for i in range(self.misses.size):
            self.padded.size = 0
            self.padded.append(bytes_in(self.records[i]), size_of(self.records[i]))
            self.rules.apply(self.padded.data, self.padded.size, &self.token_bytes)
            self.misses[i].ids_end = self.token_bytes.ends.size
        return move_to_ids(&self.token_bytes, self.tokens, &self.new_ids)
