"""How a tokenizer normalizes each character, and how its pre-tokenizers classify the character.

`tokenizers` uses tables from several versions of Unicode, so this asks it, through tiny tokenizers.
An answer about one character is certain only if no neighbouring character can change the result.
"""

import functools
from unicodedata import category, combining, normalize, ucd_3_2_0, unidata_version

from fastai_fasttok.engines.huggingface import probes
from fastai_fasttok.engines.huggingface.backend import Backend
from fastai_fasttok.engines.huggingface.charsmap import CharacterMap
from fastai_fasttok.engines.huggingface.stages import Stage, Stages

# In the order of the kinds in kernel/alphabet.pxi, which start at 1.
KINDS = ("space", "letter", "digit", "punctuation", "other")
_BY_CATEGORY = {"Z": "space", "L": "letter", "N": "digit"}
_BY_BERTS_PIECES = {1: "other", 2: "space", 3: "punctuation"}
# A character that a byte-level pattern keeps with one of these is of the same kind.
_BY_JOINED = (("a", "letter"), ("!", "other"))
# The zero-width joiners, vowels of Thai and Lao, marks of half-width kana, skin tones and tags.
_OTHER_JOINERS = {
    *"\u200c\u200d\u0e33\u0eb3\uff9e\uff9f",
    *map(chr, [*range(0x1F3FB, 0x1F400), *range(0xE0020, 0xE0080)]),
}
# The regular expressions of `tokenizers` follow this version of Unicode, and agree with Python's
# character classes up to it.
_REGEX_UNICODE = 16
_PYTHON_IS_NEWER = int(unidata_version.partition(".")[0]) > _REGEX_UNICODE


class Characters:
    """Only valid for a tokenizer for which `Stages.normalizes_locally` is true."""

    def __init__(self, stages: Stages) -> None:
        probe = functools.partial(probes.of_parts, stages)
        # Removing extra spaces depends on the neighbours, so it is left to the caller.
        normalizers = [s for s in stages.normalizers if s["type"] not in ("Replace", "Strip")]
        self._normalizers = normalizers
        self._types = [stage["type"] for stage in stages.normalizers]
        sequence = {"type": "Sequence", "normalizers": normalizers}
        self._normalizer = (
            probe(normalizer=sequence, model=probes.BYTES_AS_IDS) if normalizers else None
        )
        self._bert = None
        if stages.pre_tokenizers[0]["type"] == "BertPreTokenizer":
            self._bert = probe(pre_tokenizer=stages.pre_tokenizers[0], model=probes.COUNTS_PIECES)
        self._strips_accents = stages.strips_accents
        self._uses_regex = bool(stages.splits_as_gpt2 or stages.llama_digits)
        self._stages = stages
        self._joining_probe: Backend | None = None
        self._has_normal_form = any(kind.startswith("NF") for kind in self._types)
        # SentencePiece's map is tried on a whole grapheme if that is under six bytes.
        self.reads_graphemes = "Precompiled" in self._types
        self.maps_first = bool(normalizers) and normalizers[0]["type"] == "Precompiled"

    def kind_of(self, character: str, is_padded: bool = False) -> str:
        """`is_padded` says that the normalizer puts the character between spaces."""
        kind = _BY_CATEGORY.get(category(character)[0], "other")
        if self._bert:
            if is_padded:
                return "punctuation"
            if kind == "letter" and _has_kept_its_kind(character):
                return "other"
            return _BY_BERTS_PIECES[len(self._bert.ids_of(f"a{character}a"))]
        if character in "\t\n\v\f\r\x85":
            return "space"
        if self._uses_regex and _is_new_to_regex(character):
            joins = (kind for first, kind in _BY_JOINED if self._stays_with(first, character))
            return next(joins, "digit")
        return kind

    def may_join(self, character: str) -> bool:
        """Whether the character may be normalized as one grapheme with the one before it."""
        return self.reads_graphemes and (
            category(character)[0] == "M" or character in _OTHER_JOINERS
        )

    def normalize(self, text: str) -> str:
        if self._normalizer is None:
            return "\ufffd" if category(text[0]) == "Cs" else text
        # Between bars, which no normalizer strips, changes or composes.
        return bytes(self._normalizer.ids_of(f"|{text}|")).decode()[1:-1]

    def is_sure(self, unit: str, result: str) -> bool:
        """Whether a character or short grapheme gives `result` whatever its neighbours are."""
        if unit.isascii():
            return True
        if any(map(self._is_unknown, {*unit, *result})) or "Precompiled" in self._types[1:]:
            return False
        if len(unit) > 1:  # The whole grapheme may be longer than `unit`.
            # A leading combining mark has been normalized together with the bar before it.
            return not self.may_join(unit[0]) and result == "".join(map(self.normalize, unit))
        if self._has_normal_form:
            # Combining marks are reordered and composed, and so are Hangul's vowels and finals.
            first = normalize("NFKD", unit)[0]
            return not (category(first)[0] == "M" or "\u1160" <= first <= "\u11ff")
        # Combining marks that survive the stripping of accents are reordered.
        return not (self._strips_accents and any(map(combining, result)))

    def treats_ideographs_alike(self) -> bool:
        """Whether what holds for U+4E00 holds for the twenty thousand after it."""
        maps = (s["precompiled_charsmap"] for s in self._normalizers if s["type"] == "Precompiled")
        return not any(CharacterMap(table).has_keys_from(range(0xE4, 0xEA)) for table in maps)

    def _is_unknown(self, character: str) -> bool:
        if self._uses_regex and _is_new_to_regex(character) and self.kind_of(character) == "digit":
            return True  # the stage that isolates digits has a table of its own
        # A character unknown to Python may be a combining mark, which only these normalizers mind.
        minds_marks = self._has_normal_form or self._strips_accents or self.reads_graphemes
        return minds_marks and _is_unassigned(character)

    def _stays_with(self, first: str, character: str) -> bool:
        """Whether the pre-tokenizer leaves the character in one piece with `first`."""
        if self._joining_probe is None:
            self._joining_probe = self._make_joining_probe()
        return max(self._joining_probe.ids_of(first + character)) > 0xFF

    def _make_joining_probe(self) -> Backend:
        """A tokenizer that merges "a" and "!" with the first byte of any non-ASCII character."""
        merges = [(a, b) for a, _ in _BY_JOINED for b in probes.BYTE_CHARACTERS[0xC2:0xF5]]
        tokens = [*probes.BYTE_CHARACTERS, *map("".join, merges)]
        model: Stage = {
            "type": "BPE",
            "vocab": {t: i for i, t in enumerate(tokens)},
            "merges": merges,
        }
        if self._stages.model.get("byte_level"):  # as tokenizers 1.x writes it
            model["byte_level"] = True
        return probes.with_model(self._stages, model, normalizer=None, added_tokens=[])


def _is_unassigned(character: str) -> bool:
    # Whatever is added among the emoji is a symbol, and is never normalized.
    return category(character) == "Cn" and not "\U0001f300" <= character <= "\U0001faff"


def _has_kept_its_kind(character: str) -> bool:
    """A kind that Unicode 3.2 and Python's version agree on is that of every version between."""
    old, new = ucd_3_2_0.category(character), category(character)
    return _BY_CATEGORY.get(old[0]) == _BY_CATEGORY.get(new[0])


def _is_new_to_regex(character: str) -> bool:
    """Whether Python and the patterns of `tokenizers` may classify the character differently."""
    return _is_unassigned(character) or (_PYTHON_IS_NEWER and not _has_kept_its_kind(character))
