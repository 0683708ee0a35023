"""Decides from a tokenizer.json whether, and where, a text can be cut into independent words.

A word is a run of whitespace and what follows it, up to the next cut. Because it keeps that
whitespace, every stage sees the same left context in the word alone as in the whole text. Some
tokenizers also allow cuts at punctuation, across which none of their stages looks.
Only what is known to be safe is accepted, so a new kind of stage means the batch encoder.
"""

import re
from itertools import takewhile
from string import punctuation
from typing import Any, NamedTuple

from fastai_fasttok.engines.huggingface.charsmap import CharacterMap

Stage = dict[str, Any]

METASPACE = "▁"
_PREPENDS_SPACE = {"type": "Prepend", "prepend": METASPACE}
_REPLACES_SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": METASPACE}

# These look no further than a character and its combining marks, and keep whitespace as such.
_LOCAL_NORMALIZERS = {
    *("BertNormalizer", "Lowercase", "StripAccents", "Nmt"),
    *("NFC", "NFD", "NFKC", "NFKD"),
}
_DROP_WHITESPACE = {"BertPreTokenizer", "Whitespace", "WhitespaceSplit"}
# After the first split, these work on each piece alone.
_WITHIN_PIECES = {
    *_DROP_WHITESPACE,
    *("ByteLevel", "CharDelimiterSplit", "Digits", "Metaspace", "Punctuation", "Split"),
}
_GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
# Llama 3's and Qwen 2's. No match of theirs has a space after anything but whitespace.
_SPACE_FIRST_PATTERNS = {
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
    + digits
    + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+": most
    for digits, most in ((r"\p{N}{1,3}", 3), (r"\p{N}", 1))
}


class NotSplittable(Exception):
    """The reason why a word's ids may depend on its neighbours."""


class PunctuationRule(NamedTuple):
    """A text can be cut before ASCII punctuation that follows an ASCII letter or digit."""

    # Also between such punctuation, unless it is an apostrophe, and a letter or digit after it.
    cuts_after: bool
    # The added tokens that such a cut could break. A text that has one gets no such cut.
    fragile_tokens: list[str]


class Cuts(NamedTuple):
    """A text can be cut before a space that follows anything but whitespace."""

    # Also before a tab, LF or CR.
    at_breaks: bool
    # Only after printable ASCII, as other characters may be normalized to spaces or to nothing.
    after_ascii: bool
    punctuation: PunctuationRule | None
    # No cut follows one of these bytes.
    never_after: bytes = b""
    # Whether a text's first word is marked, because its ids differ from those of a later word.
    marks_start: bool = False


class Stages:
    """A tokenizer's stages, in the terms of the format that tokenizers 0.2x writes."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.config = config
        self.version = config.get("version", "1.0")
        self.model: Stage = config["model"]
        self.added_tokens: list[Stage] = config.get("added_tokens") or []
        self.normalizers = _flatten(config.get("normalizer"), "normalizers")
        self.pre_tokenizers = _pre_tokenizers(config)
        self.last_pre_tokenizer = self.pre_tokenizers[-1] if self.pre_tokenizers else {}
        # The post-processors that take the spaces off tokens' offsets.
        self.trimmers = [
            stage
            for stage in _flatten(config.get("post_processor"), "processors")
            if stage["type"] in ("ByteLevel", "RobertaProcessing") and stage.get("trim_offsets")
        ]

    @property
    def model_type(self) -> str:
        """Older files don't state the model's type, so it is inferred from the fields."""
        signs = {"merges": "BPE", "max_input_chars_per_word": "WordPiece", "unk_id": "Unigram"}
        guess = next((kind for field, kind in signs.items() if field in self.model), "")
        return str(self.model.get("type", guess))

    @property
    def lowercases(self) -> bool:
        return any(n["type"] == "Lowercase" or n.get("lowercase") for n in self.normalizers)

    @property
    def strips_accents(self) -> bool:
        """BERT's normalizer strips accents by default when it lower-cases."""
        flags = ((n.get("strip_accents"), n.get("lowercase")) for n in self.normalizers)
        return any(lowercases if strips is None else strips for strips, lowercases in flags)

    @property
    def drops_whitespace(self) -> bool:
        return bool(self.pre_tokenizers) and self.pre_tokenizers[0]["type"] in _DROP_WHITESPACE

    @property
    def isolates_digits(self) -> bool:
        return bool(self.pre_tokenizers) and self.pre_tokenizers[0]["type"] == "Digits"

    @property
    def joins_spaces(self) -> bool:
        """Whether a tokenizer that `normalizes_locally` makes one space of a run of them."""
        return any(stage["type"] == "Replace" for stage in self.normalizers)

    @property
    def normalizes_locally(self) -> bool:
        return all(_is_local(stage) or _removes_extra_spaces(stage) for stage in self.normalizers)

    @property
    def replaced_strings(self) -> list[str]:
        """What the first normalizers replace within words, as ALBERT's replace `` by a quote."""
        return [s["pattern"]["String"] for s in takewhile(_replaces_within_words, self.normalizers)]

    @property
    def is_unsplit_bpe(self) -> bool:
        """Whether BPE gets whole texts, with "▁" for a space, as in Llama 2, Mistral and Gemma."""
        replaces = _REPLACES_SPACES in self.normalizers
        others = [stage for stage in self.normalizers if stage != _REPLACES_SPACES]
        if self.model_type != "BPE" or self.model.get("byte_level"):
            return False
        match self.pre_tokenizers:
            case [{"type": "Metaspace", "split": False, "replacement": "▁"}]:
                replaces = True
            # Gemma splits at spaces after it has replaced them all.
            case [] | [{"type": "Split", "pattern": {"String": " "}, "invert": False}]:
                pass
            case _:
                return False
        return replaces and others in ([], [_PREPENDS_SPACE])

    @property
    def splits_as_gpt2(self) -> bool:
        """Whether texts are split by GPT-2's pattern, alone or after each digit is isolated."""
        match self.pre_tokenizers:
            case [{"type": "ByteLevel"} as stage]:
                return bool(stage.get("use_regex", True))
            case [{"type": "Digits", "individual_digits": True}, {"type": "ByteLevel"} as stage]:
                return _is_gpt2(stage)
        return False

    @property
    def llama_digits(self) -> int:
        """The most digits in a piece if texts are split as by Llama 3 or Qwen 2, or else 0."""
        match self.pre_tokenizers:
            case [first, {"type": "ByteLevel", "use_regex": False, "add_prefix_space": False}]:
                return _SPACE_FIRST_PATTERNS.get(_isolated_pattern(first) or "", 0)
        return 0

    @property
    def keeps_every_character(self) -> bool:
        """Whether a byte-level tokenizer's pieces join up to the text, but for an added space."""
        *earlier, last = self.pre_tokenizers
        if not self.keeps_whitespace_as_it_is or (earlier and last.get("add_prefix_space", True)):
            return False
        return all(stage["type"] == "Digits" or _isolated_pattern(stage) for stage in earlier)

    def cuts(self) -> Cuts:
        """Raises `NotSplittable` unless words are sure to encode independently."""
        if self.model.get("dropout"):
            raise NotSplittable("its BPE dropout makes the ids random")
        for stage in self.normalizers[len(self.replaced_strings) :]:
            if not _is_local(stage) and not _removes_extra_spaces(stage):
                raise NotSplittable(f"its {stage['type']} normalizer may act across words")
        at_breaks = self._splits_at_breaks()
        for token in self.added_tokens:
            if not self._stays_in_word(token):
                raise NotSplittable(f"its added token {token['content']!r} may reach across words")
        after_ascii = any(map(_removes_extra_spaces, self.normalizers))
        return Cuts(at_breaks, after_ascii, self._punctuation_rule())

    def _punctuation_rule(self) -> PunctuationRule | None:
        """None unless the pre-tokenizer splits at every such cut."""
        if self.splits_as_gpt2 or self.llama_digits:
            splits = not self.last_pre_tokenizer.get("add_prefix_space", True)
        else:
            # These may join punctuation and a combining mark into a character that BERT keeps in
            # its word, as "=" and U+0338 become "≠".
            composes = any(n["type"] in ("NFC", "NFKC", "Precompiled") for n in self.normalizers)
            splits = not composes and [s["type"] for s in self.pre_tokenizers] == [
                "BertPreTokenizer"
            ]
        fragile = [token for token in self.added_tokens if is_fragile(token)]
        # A token that is sought in the normalized text can't be seen in the original.
        is_hidden = self.normalizers and any(token.get("normalized", True) for token in fragile)
        if is_hidden or self.replaced_strings or not splits:
            return None
        # Llama 3's pattern keeps punctuation with the letters after it.
        return PunctuationRule(not self.llama_digits, [token["content"] for token in fragile])

    def _splits_at_breaks(self) -> bool:
        if not self.pre_tokenizers:
            raise NotSplittable("it doesn't split texts into words")
        first, *later = self.pre_tokenizers
        kinds = [stage["type"] for stage in self.pre_tokenizers]
        if _WITHIN_PIECES.issuperset(kinds):
            if self.drops_whitespace:
                return True
            if kinds[0] == "Metaspace" and first.get("split", True):
                return False
            if self.keeps_whitespace_as_it_is:
                if kinds[0] == "ByteLevel" and first.get("use_regex", True):
                    # A word that began with a newline would be given a space.
                    return not first.get("add_prefix_space", True)
                if _isolated_pattern(first) in _SPACE_FIRST_PATTERNS:
                    return False
                if kinds == ["Digits", "ByteLevel"] and _is_gpt2(later[0]):
                    return True
        raise NotSplittable(f"its pre-tokenizer ({', '.join(kinds)}) may join words")

    @property
    def keeps_whitespace_as_it_is(self) -> bool:
        return all(stage["type"] == "NFC" for stage in self.normalizers)

    def _stays_in_word(self, token: Stage) -> bool:
        content = token["content"]
        if not content.strip(" "):  # a run of spaces, which is never cut
            # `tokenizers` loses such a token where another token has stripped its spaces.
            swallowed = any(other.get("rstrip") for other in self.added_tokens)
            plain = not token.get("single_word") and not swallowed
            return plain and self.keeps_whitespace_as_it_is
        if any(map(str.isspace, content)):
            return False
        normalized = bool(self.normalizers) and token.get("normalized", True)
        if normalized and not (content.isascii() and content.isprintable()):
            return False
        if normalized and any(string in content for string in self.replaced_strings):
            return False
        swallows = token.get("rstrip") or (normalized and token.get("lstrip"))
        # Whitespace that a token swallows is no loss if it would be dropped anyway.
        return not swallows or self.drops_whitespace


def _is_local(stage: Stage) -> bool:
    if stage["type"] == "Precompiled":
        encoded = stage.get("precompiled_charsmap")
        return bool(encoded) and CharacterMap(str(encoded)).respects_words()
    return stage["type"] in _LOCAL_NORMALIZERS


def _replaces_within_words(stage: Stage) -> bool:
    if stage["type"] != "Replace":
        return False
    strings = stage["pattern"].get("String", ""), stage["content"]
    return all(re.fullmatch("[!-~]+", string) for string in strings)


def _removes_extra_spaces(stage: Stage) -> bool:
    """Whether this is one of the stages that stand for SentencePiece's removal of extra spaces."""
    if stage["type"] == "Replace":
        return _regex(stage) == " {2,}" and stage["content"] == " "
    return stage["type"] == "Strip" and not stage["strip_left"]


def is_fragile(token: Stage) -> bool:
    """Whether a cut at punctuation may fall within this added token, or hide its neighbour."""
    content = token["content"]
    is_mixed = re.search("[A-Za-z0-9]", content) and not set(content).isdisjoint(punctuation)
    return bool(content and (is_mixed or token.get("single_word")))


def _is_gpt2(stage: Stage) -> bool:
    return bool(stage.get("use_regex", True) and not stage.get("add_prefix_space", True))


def _regex(stage: Stage) -> str | None:
    regex: str | dict[str, str] | None = stage["pattern"].get("Regex")
    return regex["pattern"] if isinstance(regex, dict) else regex


def _isolated_pattern(stage: Stage) -> str | None:
    if stage["type"] != "Split" or stage.get("invert"):
        return None
    return _regex(stage) if stage.get("behavior", "Isolated") == "Isolated" else None


def _flatten(stage: Stage | None, field: str) -> list[Stage]:
    if stage is None:
        return []
    if stage.get("type") == "Sequence":
        return [part for member in stage[field] for part in _flatten(member, field)]
    return [{"type": "untyped", **stage}]


def _pre_tokenizers(config: dict[str, Any]) -> list[Stage]:
    """The pre-tokenizers. tokenizers 1.x writes Metaspace and ByteLevel in parts, joined here."""
    stages = _flatten(config.get("pre_tokenizer"), "pretokenizers")
    rewriter = config.get("piece_normalizer") or {}
    kind = rewriter.get("type")
    gpt2 = (
        config["model"].get("byte_level")
        and stages
        and _isolated_pattern(stages[-1]) == _GPT2_PATTERN
    )
    if gpt2 and (kind is None or (kind == "PrefixSpace" and len(stages) == 1)):
        return [*stages[:-1], {"type": "ByteLevel", "add_prefix_space": kind is not None}]
    if config["model"].get("byte_level") and stages and kind is None:
        return [*stages, {"type": "ByteLevel", "use_regex": False, "add_prefix_space": False}]
    if kind == "Metaspace":
        metaspace_char = rewriter["replacement"]
        split = {
            "pattern": {"String": metaspace_char},
            "behavior": "MergedWithNext",
            "invert": False,
        }
        metaspace = {
            "type": kind,
            "replacement": metaspace_char,
            "prepend_scheme": rewriter["prepend"],
        }
        before = {"only_space": [], "any_unicode": [{"type": "WhitespaceSplit"}]}
        if not stages and rewriter["whitespace_match"] == "only_space":
            return [metaspace | {"split": False}]
        if stages == [{"type": "Split", **split}] and rewriter["whitespace_match"] in before:
            return [*before[rewriter["whitespace_match"]], metaspace]
    return [{"type": f"{kind} piece normalizer"}, *stages] if kind else stages
