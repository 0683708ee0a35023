"""What a tokenizer's normalizers make of each character, and how its pre-tokenizers class it.

The library's Unicode tables are of several ages, so it is asked, through tokenizers of a few
tokens. Its answer about one character is sure only if no neighbour can change it.
"""

import json
from typing import Any
from unicodedata import category, combining, normalize, ucd_3_2_0, unidata_version

from fastai_fasttok.engines.huggingface.backend import Backend
from fastai_fasttok.engines.huggingface.charsmap import CharacterMap
from fastai_fasttok.engines.huggingface.stages import Stages

# In the order of the alphabet's kinds, which start at 1.
KINDS = ("space", "letter", "digit", "punctuation", "other")
_BY_CATEGORY = {"Z": "space", "L": "letter", "N": "digit"}
_BY_BERTS_PIECES = {1: "other", 2: "space", 3: "punctuation"}
# The zero-width joiners, vowels of Thai and Lao, marks of half-width kana, skin tones and tags.
_OTHER_JOINERS = {
    *"\u200c\u200d\u0e33\u0eb3\uff9e\uff9f",
    *map(chr, [*range(0x1F3FB, 0x1F400), *range(0xE0020, 0xE0080)]),
}
# The library's regular expressions know this version, so Python's classes are theirs up to it.
_REGEX_UNICODE = 16
_SPELLS_BYTES = {
    "type": "BPE",
    "vocab": {f"<0x{byte:02X}>": byte for byte in range(256)},
    "merges": [],
    "byte_fallback": True,
}
_COUNTS_PIECES = {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"}


class Characters:
    """For tokenizers whose `Stages.normalizes_locally`."""

    def __init__(self, stages: Stages) -> None:
        def probe(**parts: Any) -> Backend:
            return Backend(json.dumps({"version": stages.version, "added_tokens": [], **parts}))

        # Tidying spaces depends on the neighbours, so it is left to the caller.
        normalizers = [s for s in stages.normalizers if s["type"] not in ("Replace", "Strip")]
        self._normalizers = normalizers
        self._types = [stage["type"] for stage in stages.normalizers]
        sequence = {"type": "Sequence", "normalizers": normalizers}
        self._normalizer = probe(normalizer=sequence, model=_SPELLS_BYTES) if normalizers else None
        self._bert = None
        if stages.splitters[0]["type"] == "BertPreTokenizer":
            self._bert = probe(pre_tokenizer=stages.splitters[0], model=_COUNTS_PIECES)
        self._strips_accents = stages.strips_accents
        self._uses_regex = stages.splitters[-1]["type"] == "ByteLevel"
        # SentencePiece's map is tried on a whole grapheme if that is under six bytes.
        self.reads_graphemes = "Precompiled" in self._types

    def kind_of(self, character: str) -> str:
        if self._bert:
            return _BY_BERTS_PIECES[len(self._bert.ids_of(f"a{character}a"))]
        if character in "\t\n\v\f\r\x85":
            return "space"
        return _BY_CATEGORY.get(category(character)[0], "other")

    def may_join(self, character: str) -> bool:
        """Whether it may be normalized as one grapheme with the character before it."""
        return self.reads_graphemes and (
            category(character)[0] == "M" or character in _OTHER_JOINERS
        )

    def normalize(self, text: str) -> str:
        if self._normalizer is None:
            return "\ufffd" if category(text[0]) == "Cs" else text
        # Between bars, which no normalizer strips, changes or composes.
        return bytes(self._normalizer.ids_of(f"|{text}|")).decode()[1:-1]

    def is_sure(self, unit: str, result: str) -> bool:
        """Whether a character or short grapheme gives `result` beside any others too."""
        if unit.isascii():
            return True
        if any(map(self._is_unknown, unit + result)) or "Precompiled" in self._types[1:]:
            return False
        if len(unit) > 1:  # whose true extent is not known here
            # One that starts with a mark has been normalized as part of the bar's.
            return not self.may_join(unit[0]) and result == "".join(map(self.normalize, unit))
        if any(kind.startswith("NF") for kind in self._types):
            # Marks are reordered and composed, and so are Hangul's vowels and finals.
            first = normalize("NFKD", unit)[0]
            return not (category(first)[0] == "M" or "\u1160" <= first <= "\u11ff")
        # Marks that outlast the stripping of accents are reordered.
        return not (self._strips_accents and any(map(combining, result)))

    def treats_ideographs_alike(self) -> bool:
        """Whether what holds for U+4E00 holds for the twenty thousand after it."""
        maps = (s["precompiled_charsmap"] for s in self._normalizers if s["type"] == "Precompiled")
        return not any(CharacterMap(table).has_keys_from(range(0xE4, 0xEA)) for table in maps)

    def _is_unknown(self, character: str) -> bool:
        if self._uses_regex and int(unidata_version.partition(".")[0]) > _REGEX_UNICODE:
            # A class that an older version and this newer one agree on is the library's too.
            kinds = {_BY_CATEGORY.get(of(character)[0]) for of in (category, ucd_3_2_0.category)}
            if len(kinds) > 1:
                return True
        # Whatever is added among the emoji is a symbol, and is never normalized.
        return category(character) == "Cn" and not "\U0001f300" <= character <= "\U0001faff"
