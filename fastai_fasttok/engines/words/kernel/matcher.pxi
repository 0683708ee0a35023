# Runs the programs of patterns.py on one word, with the results of `re`, in linear time.

cdef enum:
    MATCH, STEP, SPLIT, PEEK, LOOK, END

cdef enum:
    ABSENT = -1
    NO_MATCH = -1
    EDGE = 0

cdef enum Goal:
    FIRST        # the match that `re` would find
    FIRST_LONGER  # the same, but not an empty one
    FARTHEST

cdef struct Instruction:
    int32_t op, guard, next, first, second

cdef struct Attempt:
    int32_t instruction, position

# A failed match: where it began, and the farthest position that it got to.
cdef struct Failure:
    int32_t origin, reach


@cython.final
cdef class Patterns:
    """A compiled program, which threads share."""

    cdef object program
    cdef const uint16_t* class_of
    cdef const uint8_t* masks
    cdef const Instruction* instructions
    cdef size_t loop_bytes
    cdef int prefix, suffix, suffix_backwards, infix, token, url
    cdef int loose_prefix_needs, url_needs, cut_needs
    # Memos of a word's prefix or suffix length, plus 1, indexed by the classes of its two outermost
    # characters. An entry is filled when those two characters alone decided the length.
    cdef uint8_t known_prefixes[0x10000]
    cdef uint8_t known_suffixes[0x10000]

    def __init__(self, program):
        cdef const uint16_t[::1] class_of = program.class_of
        cdef const uint8_t[::1] masks = program.masks
        cdef const int32_t[:, ::1] instructions = program.instructions
        self.program = program
        self.class_of = &class_of[0]
        self.masks = &masks[0]
        self.instructions = <const Instruction*>&instructions[0, 0]
        self.loop_bytes = (program.loops + 7) // 8
        self.prefix = program.entries.get("prefix_search", ABSENT)
        self.suffix = program.entries.get("suffix_search", ABSENT)
        self.suffix_backwards = program.entries.get("suffix_backwards", ABSENT)
        self.infix = program.entries.get("infix_finditer", ABSENT)
        self.token = program.entries.get("token_match", ABSENT)
        self.url = program.entries.get("url_match", ABSENT)
        self.url_needs = program.url_needs
        self.cut_needs = program.cut_needs
        self.loose_prefix_needs = program.loose_prefix_needs


@cython.final
cdef class Matcher:
    """Matches one word on one thread. Positions count characters; `byte_offsets` gives bytes."""

    cdef Patterns patterns
    cdef Array[uint16_t] padded_classes
    cdef uint16_t* classes
    cdef Array[uint32_t] byte_offsets
    cdef Array[Attempt] pending
    cdef Bytes visited
    cdef int first_visited, last_visited
    cdef size_t steps
    cdef int start, stop, lowest, highest
    cdef bint prefix_anchored
    cdef uint64_t may_cut_at  # of the first 64 characters, those that an affix or infix may need
    cdef Failure no_token, no_prefix, no_suffix
    cdef uint16_t hidden_before, hidden_after
    cdef char _apart_from_the_next[64]

    def __init__(self, Patterns patterns not None):
        self.patterns = patterns

    cdef int load(self, const uint8_t* text, uint32_t start, uint32_t stop) except -1 nogil:
        """Take text[start:stop] as the word, and return its length."""
        cdef int length = 0
        cdef uint64_t may_cut_at = 0
        cdef const uint8_t* may_cut = self.patterns.masks + self.patterns.cut_needs
        self.padded_classes.reserve(stop - start + 2)
        self.byte_offsets.reserve(stop - start + 1)
        self.classes = self.padded_classes.data + 1
        while start < stop:
            self.byte_offsets[length] = start
            self.classes[length] = self.patterns.class_of[char_at(text + start)]
            may_cut_at |= <uint64_t>may_cut[self.classes[length]] << (length & 63)
            start += char_size(text[start])
            length += 1
            if length & 0xFFFF == 0:
                tick(&self.steps, 0x10000)
        self.byte_offsets[length], self.may_cut_at = stop, may_cut_at
        self.padded_classes[0] = self.classes[length] = EDGE
        self.prefix_anchored = self.patterns.loose_prefix_needs == ABSENT or not holds(
            self, self.patterns.loose_prefix_needs, 0, length
        )
        self.no_token.origin = self.no_prefix.origin = self.no_suffix.origin = ABSENT
        self.visited.extend_to((length + 1) * self.patterns.loop_bytes)
        return length

    cdef int prefix_length(self, int start, int stop) except -1 nogil:
        cdef int length
        if self.patterns.prefix == ABSENT or fails_again(self.no_prefix, start, stop):
            return 0
        cdef uint8_t* known = NULL
        if self.prefix_anchored and stop - start > 1:
            known = memo_of(self, self.patterns.known_prefixes, start, start + 1)
        if known != NULL and load_relaxed(known):
            return load_relaxed(known) - 1
        enter(self, start, stop)
        length = search(self, self.patterns.prefix, start if self.prefix_anchored else stop)
        if length == 0 and self.prefix_anchored:
            self.no_prefix = Failure(start, self.highest)
        if known != NULL and self.highest <= start + 1:
            store_release(known, <uint8_t>(length + 1))
        leave(self)
        return length

    cdef int suffix_length(self, int start, int stop) except -1 nogil:
        cdef int length
        if self.patterns.suffix == ABSENT or fails_again(self.no_suffix, stop, start):
            return 0
        cdef uint8_t* known = NULL
        if stop - start > 1:
            known = memo_of(self, self.patterns.known_suffixes, stop - 1, stop - 2)
        if known != NULL and load_relaxed(known):
            return load_relaxed(known) - 1
        enter(self, start, stop)
        # After a final newline `$` matches at two positions, which only a forward search gets right.
        if self.patterns.suffix_backwards == ABSENT or is_newline(self, stop - 1):
            length = search(self, self.patterns.suffix, stop)
        else:
            length = run(self, self.patterns.suffix_backwards, stop, -1, FARTHEST)
            length = 0 if length == NO_MATCH else stop - length
            if length == 0:
                self.no_suffix = Failure(stop, self.lowest)
            if known != NULL and self.lowest >= stop - 1:
                store_release(known, <uint8_t>(length + 1))
        leave(self)
        return length

    cdef int is_token(self, int start, int stop) except -1 nogil:
        if self.patterns.token == ABSENT or fails_again(self.no_token, start, stop):
            return False
        if matches(self, self.patterns.token, start, stop):
            return True
        self.no_token = Failure(start, self.highest)
        return False

    cdef int is_url(self, int start, int stop) except -1 nogil:
        if self.patterns.url == ABSENT or not holds(self, self.patterns.url_needs, start, stop):
            return False
        return matches(self, self.patterns.url, start, stop)

    cdef int find_infixes(self, int start, int stop, Array[int]* bounds) except -1 nogil:
        """Set `bounds` to the start and end of each match, as `finditer` gives them."""
        cdef int end, position = start
        cdef Goal goal = FIRST
        cdef size_t stride = self.patterns.loop_bytes
        bounds.size = 0
        if self.patterns.infix == ABSENT:
            return 0
        enter(self, start, stop)
        while position <= stop:
            end = NO_MATCH
            if admits(self, self.patterns.infix, self.classes[position]):
                end = run(self, self.patterns.infix, position, 1, goal)
            if end == NO_MATCH:
                position, goal = position + 1, FIRST
                continue
            bounds.push(position)
            bounds.push(end)
            if stride:
                # The next search starts here, where a visit was not a failure.
                memset(self.visited.data + end * stride, 0, stride)
            goal = FIRST_LONGER if end == position else FIRST
            position = end
        leave(self)
        return 0


cdef inline uint8_t* memo_of(Matcher self, uint8_t* table, int outer, int inner) noexcept nogil:
    """The entry for these two characters. None for a newline, before which `$` looks further."""
    if (self.classes[outer] | self.classes[inner]) > 0xFF or is_newline(self, outer) or is_newline(self, inner):
        return NULL
    return table + (self.classes[outer] << 8 | self.classes[inner])


cdef bint holds(Matcher self, int mask, int start, int stop) noexcept nogil:
    cdef int position
    for position in range(start, stop):
        if self.patterns.masks[mask + self.classes[position]]:
            return True
    return False


cdef inline bint fails_again(Failure failure, int origin, int other_end) noexcept nogil:
    """Whether the word has only lost characters that a failed match never looked at.

    Otherwise a long word would be read again for each affix that comes off its other end.
    """
    if failure.origin != origin:
        return False
    return other_end > failure.reach + 1 if other_end > origin else other_end < failure.reach - 1


cdef inline void enter(Matcher self, int start, int stop) noexcept nogil:
    """Make start:stop look like the whole word."""
    self.start, self.stop = start, stop
    self.hidden_before, self.hidden_after = self.classes[start - 1], self.classes[stop]
    self.classes[start - 1] = self.classes[stop] = EDGE
    self.first_visited, self.last_visited = stop + 1, -1
    self.lowest, self.highest = stop, start


cdef inline void leave(Matcher self) noexcept nogil:
    cdef size_t stride = self.patterns.loop_bytes
    self.classes[self.start - 1], self.classes[self.stop] = self.hidden_before, self.hidden_after
    if self.last_visited >= 0:
        memset(
            self.visited.data + self.first_visited * stride,
            0,
            (self.last_visited - self.first_visited + 1) * stride,
        )


cdef inline bint admits(Matcher self, int instruction, uint16_t char_class) noexcept nogil:
    return self.patterns.masks[self.patterns.instructions[instruction].guard + char_class]


cdef inline bint is_newline(Matcher self, int position) noexcept nogil:
    return self.classes[position] == self.patterns.class_of[10]


cdef inline bint first_visit(Matcher self, int loop, int position) noexcept nogil:
    cdef uint8_t* flags = self.visited.data + position * self.patterns.loop_bytes + (loop >> 3)
    if flags[0] >> (loop & 7) & 1:
        return False
    flags[0] |= 1 << (loop & 7)
    self.first_visited = min(self.first_visited, position)
    self.last_visited = max(self.last_visited, position)
    return True


cdef int matches(Matcher self, int entry, int start, int stop) except -1 nogil:
    enter(self, start, stop)
    cdef int end = run(self, entry, start, 1, FIRST)
    leave(self)
    return end != NO_MATCH


cdef inline int search(Matcher self, int entry, int last_start) except -1 nogil:
    """The length of the leftmost match, or 0."""
    cdef int position, end
    for position in range(self.start, last_start + 1):
        if admits(self, entry, self.classes[position]):
            end = run(self, entry, position, 1, FIRST)
            if end != NO_MATCH:
                return end - position
    return 0


cdef int run(Matcher self, int entry, int origin, int step, Goal goal) except -2 nogil:
    """Where a match from `origin` ends, going forwards if `step` is 1 and backwards if -1."""
    cdef const Instruction* instructions = self.patterns.instructions
    cdef const uint8_t* masks = self.patterns.masks
    cdef const uint16_t* ahead = self.classes - (step < 0)
    cdef const Instruction* current = instructions + entry
    cdef size_t floor = self.pending.size
    cdef int position = origin, farthest = NO_MATCH, found
    cdef uint16_t char_class
    cdef bint alive
    cdef uint8_t turn = 0
    tick(&self.steps, 1)
    while True:
        turn += 1
        if turn == 0:
            tick(&self.steps, 16)
        char_class = ahead[position]
        alive = masks[current.guard + char_class]
        if not alive:
            pass
        elif current.op == STEP:
            position += step
            self.lowest, self.highest = min(self.lowest, position), max(self.highest, position)
        elif current.op == SPLIT:
            alive = current.second == ABSENT or first_visit(self, current.second, position)
            if alive and masks[instructions[current.first].guard + char_class]:
                if not masks[instructions[current.next].guard + char_class]:
                    current = instructions + current.first
                    continue
                self.pending.push(Attempt(current.first, position))
        elif current.op == PEEK:
            alive = masks[current.first + self.classes[position + current.second]]
        elif current.op == END:
            alive = position == self.stop or position + 1 == self.stop and is_newline(self, position)
        elif current.op == LOOK:
            found = run(self, current.first, position, -1 if current.second & 1 else 1, FIRST)
            alive = (found == NO_MATCH) == current.second >> 1
        elif goal == FIRST or goal == FIRST_LONGER and position != origin:
            self.pending.size = floor
            return position
        else:
            if goal == FARTHEST and (farthest == NO_MATCH or position < farthest):
                farthest = position
            alive = False
        if alive:
            current = instructions + current.next
        elif self.pending.size == floor:
            return farthest
        else:
            self.pending.size -= 1
            current = instructions + self.pending[self.pending.size].instruction
            position = self.pending[self.pending.size].position


cdef inline bint is_plain(Matcher matcher, int start, int stop) noexcept nogil:
    """Whether it is clear without matching that there is no prefix, suffix or infix."""
    return stop < 64 and (matcher.may_cut_at & (<uint64_t>1 << stop) - 1) >> start == 0
