"""`FastTokenizer.explain`: what each rule does to one text, and why each word is split."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, chain, count, islice, pairwise
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np

from fastai_fasttok.engines import rules
from fastai_fasttok.engines.base import BuiltRecipe, Engine
from fastai_fasttok.engines.cubert.settings import SENTINEL
from fastai_fasttok.engines.words.building import on_words, splitting_engine
from fastai_fasttok.engines.words.protect import StringFinder
from fastai_fasttok.engines.words.settings import WordSettings
from fastai_fasttok.engines.words.splitters import Splitter
from fastai_fasttok.errors import InputError
from fastai_fasttok.inspection.decode import join_pieces, join_subwords
from fastai_fasttok.inspection.explanation import Explanation, Step, Token, Word
from fastai_fasttok.native.id_arrays import to_strings
from fastai_fasttok.recipe import Recipe
from fastai_fasttok.texts import Texts
from fastai_fasttok.vocabularies import UNKNOWN_TOKENS, Vocabulary

# The text after each rule that changed it, and each word with its tokens.
Trace = tuple[list[Step], list[Word]]

# The names that spaCy's `Tokenizer.explain` gives its rules, and the names shown to the user.
_REASONS = {
    "PREFIX": "prefix",
    "SUFFIX": "suffix",
    "INFIX": "infix",
    "SPECIAL": "exception",
    "URL_MATCH": "URL",
    "TOKEN_MATCH": "token_match",
    "TOKEN": "",
}


_CUT_CHARACTER = "[part of a character]"
# Tracers are kept because building one takes as long as building its engine.
_tracers: WeakKeyDictionary[Engine, "_WordTracer"] = WeakKeyDictionary()


def explain(built: BuiltRecipe, text: str, vocab: Any) -> Explanation:
    engine, model = built.engine, built.vocabulary
    texts = Texts.check([[text]])
    [text], [tokens] = texts.strings(), to_strings([engine.encode(texts)[:3]])
    if built.is_natural_language:
        if engine not in _tracers:
            _tracers[engine] = _WordTracer(built.recipe, engine.splitter)
        steps, words = _tracers[engine].trace(text)
    else:
        trace = _trace_cubert if built.recipe.kind == "cubert" else _trace_huggingface
        steps, words = trace(built, text)
    words = _reconcile(words, tokens, "your own code" if built.is_natural_language else "boundary")
    if model or vocab is not None:
        given = Vocabulary(model.itos if model and vocab is None else vocab)
        itos, unknown = given.itos(), given.find(UNKNOWN_TOKENS)
        if unknown is None and not model and isinstance(vocab, Mapping):
            raise InputError(
                "vocab takes a list of strings, or a dict of ids that has a token for unknown "
                "words. Add 'xxunk' to this dict."
            )
        if model and itos == model.itos:
            # GPT-2 lists its end token as its unknown token, but never uses it as one.
            has_one = model.unk_id not in (None, model.eos_id)
            unknown = itos[model.unknown_or_pad_id] if has_one else None
        words = _with_ids(words, given.stoi, unknown)
    if built.recipe.kind != "huggingface":
        return Explanation(text, steps, words)
    readable = list(_as_readable(cast(Any, engine).token_bytes(tokens)))
    return Explanation(text, steps, words, () if readable == tokens else tuple(readable))


def _as_readable(tokens: list[bytes]) -> Iterator[str]:
    """Each token as text. Some of a character's bytes are shown as "[part of 日]"."""
    text = b"".join(tokens).decode(errors="surrogateescape")
    # For each byte, the index of its character, that character, and its length in bytes.
    sizes = (len(character.encode(errors="surrogateescape")) for character in text)
    owners = (each for each in zip(count(), text, sizes) for _ in range(each[2]))
    for token in tokens:
        shown = ""
        for (_, character, size), found in Counter(islice(owners, len(token))).items():
            if "\udc80" <= character <= "\udcff":  # `max_length` cut off its other bytes
                shown += "" if shown.endswith(_CUT_CHARACTER) else _CUT_CHARACTER
            else:
                shown += character if found == size else f"[part of {character}]"
        yield shown


class _WordTracer:
    """Runs fastai's rules one at a time. The engine splits the text; spaCy names each split."""

    def __init__(self, recipe: Recipe, splitter: Splitter) -> None:
        settings = cast(WordSettings, recipe.settings)
        self._pre_rules, self._post_rules = (rules.of(recipe, stage) for stage in rules.STAGES)
        if splitter.settings.get("post_rules_first"):
            self._pre_rules += [on_words([rule]) for rule in self._post_rules]
            self._post_rules = []
        self._splitter, self._special_cases = splitter, settings["special_cases"]
        self._engine = splitting_engine(settings, splitter)
        self._explain = splitter.explainer(self._special_cases)
        self._finder = StringFinder(settings["protect"]) if settings["protect"] else None

    def trace(self, text: str) -> Trace:
        # Even parts are ordinary text, and odd parts are protected strings.
        parts = self._finder.cut(text) if self._finder else [text]
        steps = []
        for rule in self._pre_rules:
            ruled = rules.apply_rules([rule], parts[::2], 0, str)
            if rules.adds_bos([rule]):
                ruled[1:] = (part.removeprefix("xxbos ") for part in ruled[1:])
            if ruled != parts[::2]:
                parts[::2] = ruled
                steps.append(Step(rules.label_of(rule), "".join(parts)))
        words = []
        for index, part in enumerate(parts):
            if index % 2:
                words.append(Word(part, [Token(part, "protected")]))
            else:
                words += self._words_of(part.removeprefix(" ") if index else part)
        for rule in self._post_rules:
            ruled_words = [_after(rule, word) for word in words]
            if ruled_words != words:
                words = ruled_words
                line = " ".join(token.text for word in words for token in word.tokens)
                steps.append(Step(rules.label_of(rule), line))
        return steps, words

    def _words_of(self, text: str) -> Iterator[Word]:
        ids, _, itos, _ = self._engine.encode(Texts([[text]]))
        pieces = [itos[i] for i in ids.tolist()]
        tokens = list(map(Token, pieces, self._reasons(text, pieces)))
        if self._splitter.settings["type"] == "sentencepiece":
            starts = [i for i, piece in enumerate(pieces) if i == 0 or piece.startswith("▁")]
            for first, stop in pairwise([*starts, len(pieces)]):
                yield self._word("".join(pieces[first:stop]).strip("▁"), tokens[first:stop])
            return
        first = start = stop = 0
        for index, piece in enumerate(pieces):
            found = text.find(piece, stop)
            if found < 0:  # the splitter changed this piece, so the rest counts as one word
                stop = len(text)
                break
            if index == 0 or found > stop or piece.isspace() or pieces[index - 1].isspace():
                if index:
                    yield self._word(text[start:stop], tokens[first:index])
                first, start = index, found
            stop = found + len(piece)
        if pieces:
            yield self._word(text[start:stop], tokens[first:])

    def _word(self, text: str, tokens: list[Token]) -> Word:
        if self._splitter.settings["type"] == "spacy" or len(tokens) == 1:
            return Word(text, tokens)
        return Word(text, [Token(token.text, repr(self._splitter)) for token in tokens])

    def _reasons(self, text: str, pieces: list[str]) -> Iterator[str]:
        named = self._explain(text)
        names = dict(zip(_spans([piece for _, piece in named]), named, strict=True))
        for piece, span in zip(pieces, _spans(pieces), strict=True):
            reason = _REASONS[names[span][0].partition("-")[0]] if span in names else ""
            yield (
                "special case" if reason == "exception" and piece in self._special_cases else reason
            )


def _spans(pieces: list[str]) -> Iterator[tuple[int, int]]:
    """Each piece's end and length. Whitespace isn't counted, because spaCy's `explain` omits it."""
    sizes = [len("".join(piece.split())) for piece in pieces]
    return zip(accumulate(sizes), sizes, strict=True)


def _after(rule: rules.Rule, word: Word) -> Word:
    """A word's tokens after a post-rule. Added tokens, such as `xxmaj`, get the rule's name."""
    tokens = []
    for token in word.tokens:
        try:
            new = [token.text] if token.reason == "protected" else list(rule([token.text]))
        except Exception:  # the user's rule may work only on a whole row
            new = [token.text]
        tokens += [Token(text, rules.label_of(rule)) for text in new[:-1]]
        tokens += [Token(text, token.reason) for text in new[-1:]]
    return Word(word.text, tokens)


def _trace_huggingface(built: BuiltRecipe, text: str) -> Trace:
    engine: Any = built.engine
    steps = []
    for rule in rules.of(built.recipe, "pre_rules"):
        if (changed := rules.apply_rules([rule], [text], 0, str)[0]) != text:
            steps.append(Step(rules.label_of(rule), text := changed))
    column = Texts([[text]])
    ids, offsets, *_ = engine.encoder.encode(column)
    try:
        spans, _, word_ids = engine.locate(column, ids, offsets, needs_words=True)
    except InputError:  # this tokenizer gives no offsets, so the whole text counts as one word
        spans, word_ids = np.tile([0, len(text)], (len(ids), 1)), np.zeros(len(ids))
    words, itos = [], engine.vocabulary.itos
    for indices in np.split(np.arange(len(ids)), np.flatnonzero(np.diff(word_ids)) + 1):
        if len(indices):
            word = text[spans[indices].min() : spans[indices].max()]
            tokens = [Token(itos[i], "subword" * (len(indices) > 1)) for i in ids[indices]]
            words.append(Word(word.strip() or word, tokens))
    return steps, words


def _trace_cubert(built: BuiltRecipe, text: str) -> Trace:
    # A model's `encoder` adds no special tokens, and doesn't truncate.
    encoder = getattr(built.engine, "encoder", built.engine)
    ids, _, itos, _ = encoder.encode(Texts([[text]]))
    has_subwords = built.vocabulary is not None
    # A token ends with this if the next token belongs to the same word.
    continued = SENTINEL + "_" * has_subwords
    words, tokens = [], []
    for token in map(itos.__getitem__, ids.tolist()):
        tokens.append(token)
        if "".join(tokens[-2:]).endswith(continued) or (has_subwords and token[-1:] != "_"):
            continue
        pieces = join_subwords(tokens) if has_subwords else tokens
        word = "".join(chain(*join_pieces(pieces, built.recipe.settings["mappings"])))
        reason = ("subword" if has_subwords else "piece") * (len(tokens) > 1)
        words.append(Word(word, [Token(each, reason) for each in tokens]))
        tokens = []
    return [], words


def _reconcile(traced_words: list[Word], tokens: Sequence[str], reason: str) -> list[Word]:
    """Correct the traced words so that they hold exactly `tokens`, the engine's real output.

    Any token that the trace lacks gets `reason`.
    """
    traced = [(index, token) for index, word in enumerate(traced_words) for token in word.tokens]
    strings = [token.text for _, token in traced]
    if strings == tokens:
        return traced_words
    kept: list[list[Token]] = [[] for _ in traced_words]
    # Tokens that belong to no word. `added[i]` comes before word `i`.
    added: list[list[Token]] = [[] for _ in range(len(kept) + 1)]
    matcher = SequenceMatcher(None, strings, tokens, autojunk=False)
    for change, start, stop, first, last in matcher.get_opcodes():
        if change == "equal":
            for index, token in traced[start:stop]:
                kept[index].append(token)
            continue
        new = [Token(text, reason) for text in tokens[first:last]]
        before = traced[start - 1][0] if start else -1
        is_inside_a_word = stop < len(traced) and traced[stop][0] == before
        (kept[before] if is_inside_a_word else added[before + 1]).extend(new)
    words = [Word("", added[0])]
    for word, own, after in zip(traced_words, kept, added[1:], strict=True):
        words += Word(word.text, own), Word("", after)
    return [word for word in words if word.text or word.tokens]


def _with_ids(words: list[Word], stoi: Mapping[str, int], unknown: str | None) -> list[Word]:
    """Give each token its id. A token that `stoi` lacks gets `unknown`'s id, or 0 as in fastai."""

    def numbered(token: Token) -> Token:
        number = stoi.get(token.text, stoi.get(unknown or "", 0))
        return token._replace(id=number, is_unknown=token.text == unknown or token.text not in stoi)

    return [Word(word.text, list(map(numbered, word.tokens))) for word in words]
