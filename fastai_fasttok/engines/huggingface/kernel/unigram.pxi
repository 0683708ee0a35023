# Unigram, as in SentencePiece.

from fastai_fasttok.engines.huggingface.backend import version

cdef extern from "<algorithm>" namespace "std" nogil:
    void reverse(int32_t* first, int32_t* last)

# `tokenizers` gives an unknown character the lowest score of any token, less this penalty.
cdef double UNKNOWN_PENALTY = 10


@cython.final
cdef class Unigram(WordModel):
    """For the Metaspace pre-tokenizer, which starts each piece with the character `mark`."""

    cdef Array[double] scores
    cdef readonly size_t rarest_id  # of the token with the lowest score
    cdef uint32_t mark
    cdef bint drops_whitespace
    cdef int32_t unk_id  # or -1, to leave unknown characters to `tokenizers`
    cdef double unk_score
    # `tokenizers` rounds its sums differently, so it gets any word whose best paths are this close.
    cdef double precision

    def __init__(self, stages, sought):
        cdef dict model = stages.model, metaspace = stages.last_pre_tokenizer
        cdef double score, lowest = INFINITY
        pieces = []
        for piece, score in <list>model["vocab"]:
            if score < lowest:
                lowest, self.rarest_id = score, self.scores.size
            pieces.append(piece)
            self.scores.push(score)
        WordModel.__init__(self, stages, sought, Trie(pieces, range(len(pieces))), Alphabet(stages))
        # Such a Metaspace adds its mark only where the original text starts.
        self.minds_first_character = metaspace.get("prepend_scheme") == "first"
        self.mark, self.drops_whitespace = ord(metaspace["replacement"]), stages.drops_whitespace
        # A safe bound on the error in a sum of scores: doubles in tokenizers 0.2x, and else floats.
        self.precision = 1e-10 if version().startswith("0.") else 4e-6
        self.unk_id, self.unk_score = -1, lowest - UNKNOWN_PENALTY
        if model.get("unk_id") is not None and not model.get("byte_fallback") and lowest <= 0:
            self.unk_id = model["unk_id"]

    cdef bint _encode(self, const uint8_t* word, size_t size, Scratch work) except -1 nogil:
        cdef size_t end, start = word[0] == SPACE_BYTE
        cdef unsigned not_spaces = ~(1U << SPACE)
        # What other whitespace becomes is up to the stages that remove extra spaces.
        if not self.drops_whitespace:
            if start == size or end_of_run(self.alphabet, word, start, size, not_spaces) < size:
                return False
        while start < size:
            end = end_of_run(self.alphabet, word, start, size, not_spaces)
            if end > start:
                with_first_character(self.mark, word + start, end - start, &work.piece)
                if not self._add_piece(work.piece.data, work.piece.size, work):
                    return False
            start = end_of_run(self.alphabet, word, end, size, 1U << SPACE)
        return True

    cdef bint _add_piece(self, const uint8_t* piece, size_t size, Scratch work) except -1 nogil:
        cdef size_t start, end, node, first = work.ids.size
        cdef const TrieNode* nodes = self.tokens.nodes.data
        cdef BestPath* step
        work.steps.reserve(size + 1)
        cdef BestPath* steps = work.steps.data
        for end in range(size + 1):
            steps[end] = BestPath(-INFINITY, -INFINITY, 0, 0)
        steps[0].score = 0
        for start in range(size):
            if piece[start] & 0xC0 == 0x80:
                continue
            if start and char_at(piece + start) == self.mark:
                return False  # the text itself has the character, and Metaspace may split there
            tick(&work.ticks, 1)
            end = start + char_size(piece[start])
            node = descend(self.tokens, ROOT, piece + start, end - start)
            if nodes[node].id < 0:
                if self.unk_id < 0:
                    return False
                offer_step(steps, start, end, self.unk_id, self.unk_score)
            while node != NO_NODE:
                if nodes[node].id >= 0:
                    offer_step(steps, start, end, nodes[node].id, self.scores[nodes[node].id])
                if end == size:
                    break
                node, end = child_of(nodes, node, piece[end]), end + 1
        end = size
        while end:
            step = steps + end
            if not step.score - step.runner_up > self.precision * (1 + fabs(step.score)):
                return False
            # A run of unknown characters is one token.
            if step.id != self.unk_id or work.ids.size == first or work.ids[work.ids.size - 1] != step.id:
                work.ids.push(step.id)
            end -= step.size
        reverse(work.ids.data + first, work.ids.data + work.ids.size)
        return True


cdef inline void offer_step(BestPath* steps, size_t start, size_t end, int32_t id, double score) noexcept nogil:
    score += steps[start].score
    if score > steps[end].score:
        steps[end] = BestPath(score, steps[end].score, id, end - start)
    elif score > steps[end].runner_up:
        steps[end].runner_up = score
