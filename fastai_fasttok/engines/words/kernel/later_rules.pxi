# The user's first post-rule and all the rules after it, whose results can't be cached by word.

cdef enum:
    RECENT_IDS = 1 << 13


@cython.final
cdef class TokenRows:
    """Rows of tokens that Python made, in a form that can be given its ids without the GIL."""

    cdef TokenTable table
    # For each token its id if that is known, and otherwise the complement of its index in `strings`.
    cdef IdRows rows
    cdef TokenBytes strings, changed
    cdef Bytes padded
    # The recent ids, plus 1, that the stock rules leave as they are. Each is at its remainder.
    cdef Array[int32_t] unchanged

    def __init__(self, TokenTable table not None):
        self.table, self.rows = table, IdRows()

    def add_results(self, function, const int32_t[::1] ids, const int64_t[::1] offsets, row_numbers):
        """Add `function(tokens, number)` for each row. Stops at a result that holds anything but
        strings, and returns its number."""
        cdef Py_ssize_t row, count
        cdef const int32_t* given
        self.rows.ids.reserve(ids.shape[0])
        for row, number in zip(range(offsets.shape[0] - 1), row_numbers):
            given, count = &ids[0] + offsets[row], offsets[row + 1] - offsets[row]
            if not self.add(function(self.table.to_strings(given, count), number), given, count):
                return number

    cdef bint add(self, list tokens, const int32_t* given, size_t count) except -1:
        """Add a row, unless it holds anything but strings. `given` has the ids that a rule made it from.

        Most rules return most tokens as they are, and drop one at a time, which saves finding their ids.
        """
        cdef size_t i, position = 0
        for token in tokens:
            for i in range(position, min(position + 2, count)):
                if is_string_of(self.table, given[i], token):
                    self.rows.ids.push(given[i])
                    position = i + 1
                    break
            else:
                if not isinstance(token, str):
                    return False
                self.rows.ids.push(~<int32_t>self.strings.ends.size)
                append_str(&self.strings.text, token)
                self.strings.ends.push(self.strings.text.size)
                position += 1
        self.rows.end_row()
        return True

    def encode(self, post_rules):
        """The `ids` and `offsets` of the rows, after these stock post-rules."""
        cdef PostRules rules = PostRules(post_rules)
        cdef IdRows out = IdRows()
        cdef size_t row
        with nogil:
            self.unchanged.extend_to(RECENT_IDS)
            out.ids.reserve(self.rows.ids.size + self.rows.ids.size // 4)
            for row in range(self.rows.offsets.size - 1):
                self.write_row(row, rules, &out.ids)
                out.end_row()
        return out.arrays()

    cdef int write_row(self, size_t row, PostRules rules, Array[int32_t]* ids) except -1 nogil:
        cdef int32_t number
        cdef Span token
        for number in self.rows.ids.data[self.rows.offsets[row] : self.rows.offsets[row + 1]]:
            if number < 0:
                token = token_at(&self.strings, ~number)
                rules.apply(token.data, token.size, &self.changed)
                continue
            if rules.rule != NO_RULE and self.unchanged[number % RECENT_IDS] != number + 1:
                copy_token(self.table, number, &self.padded)
                if not needs_no_rule(self.padded.data, self.padded.size):
                    rules.apply(self.padded.data, self.padded.size, &self.changed)
                    continue
                self.unchanged[number % RECENT_IDS] = number + 1
            if self.changed.ends.size:
                move_to_ids(&self.changed, self.table, ids)
            ids.push(number)
        return move_to_ids(&self.changed, self.table, ids)
