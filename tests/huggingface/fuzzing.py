"""Random small tokenizers and texts, to compare the compiled path with `tokenizers`."""

import json
import re
from itertools import pairwise

import tokenizers

from fastai_fasttok.engines.huggingface import build_engine, make_recipe
from fastai_fasttok.texts import Texts
from tests.huggingface.like_llama import METASPACE, PREPEND, REPLACE, SPLIT
from tests.huggingface.reference import IS_V1, as_file, load

LETTERS = "abelrstvAB01'.!<>#"
WHITESPACE = [" "] * 8 + ["  ", "\n", "\t", "\r\n", "\n\n", " \n", "\n ", " " * 17]
ODD = [
    *"\x00\x01\ufdd0\x0b\x0c\x1c\x1f\x7f\x85\xa0\xa8\xad\u0301\u0308\u0600\u180e\u2000\u200b\u2028\u3000",
    *"\ufeff\ufffd▁éİΣß中😀ﬁĠ٣²—\u093f\u1161\u0338\u0378\u2f00\U00011f04\U00011f50",
]
CONTRACTIONS = ["'s", "'t", "'re", "'ve", "'m", "'ll", "'d", "'S", "'r", "'l", "'LL", "'ſ"]
ADDED = ["<s>", "<A>", "ab", "B.", "é!", "  ", "a b", "1", "!a", "e#", "\n", "▁▁▁", "▁a", " b"]
LLAMA_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# GPT-2's character for each byte.
_SHOWN = [*range(33, 127), *range(161, 173), *range(174, 256)]
BYTE_ALPHABET = [*map(chr, _SHOWN), *map(chr, range(256, 512 - len(_SHOWN)))]


def flip(rng, chance=0.5):
    return rng.random() < chance


def stage(kind, **fields):
    return {"type": kind, **fields}


def random_pieces(rng, alphabet):
    return ["".join(rng.choices(alphabet, k=rng.randint(1, 4))) for _ in range(150)]


def word_piece(rng):
    prefix = rng.choice(["##", "##", "@", ""])
    pieces = [*rng.sample(LETTERS, 15), *random_pieces(rng, "abelAB01éкя中"), *"éкя中", "a" * 17]
    tokens = ["[UNK]", *pieces, *(prefix + piece for piece in pieces if flip(rng, 0.9))]
    model = stage(
        "WordPiece",
        vocab={token: i for i, token in enumerate(dict.fromkeys(tokens))},
        unk_token="[UNK]",
        continuing_subword_prefix=prefix,
        max_input_chars_per_word=rng.choice([3, 100, 100]),
    )
    kind = rng.choice(["BertPreTokenizer"] * 4 + ["Whitespace", "WhitespaceSplit"])
    return model, [stage(kind)]


def byte_pairs(rng):
    tokens, merges = list(LETTERS + "ĠĠĠĊĊ'''Ã©ÐºÑı"), []
    for _ in range(300):
        pair = [rng.choice(tokens[: rng.choice([32, 60, None])]) for _ in range(2)]
        if "".join(pair) not in tokens:
            merges.append(pair)
            tokens.append("".join(pair))
    if flip(rng):  # as in RoBERTa, where ids don't follow the merges
        rng.shuffle(tokens)
    vocab = {token: i for i, token in enumerate(dict.fromkeys(BYTE_ALPHABET + tokens))}
    if flip(rng, 0.2):  # as no trainer would write them: out of order, and some twice
        merges = rng.choices(merges, k=len(merges))
    merges = merges if flip(rng) else [" ".join(pair) for pair in merges]
    model = stage("BPE", vocab=vocab, merges=merges, ignore_merges=flip(rng, 0.1))
    pattern = LLAMA_PATTERN.replace("{1,3}", rng.choice(["{1,3}", ""]))
    level = stage("ByteLevel", add_prefix_space=False, trim_offsets=True, use_regex=True)
    split = stage("Split", pattern={"Regex": pattern}, behavior="Isolated", invert=False)
    choices = [
        [level],
        [level | {"add_prefix_space": True}],
        [split, level | {"use_regex": False}],
        [stage("Digits", individual_digits=True), level],
        [level | {"use_regex": False}],
    ]
    return model, rng.choices(choices, [6, 3, 4, 2, 1])[0]


def unigram(rng):
    pieces = ["▁", *rng.sample(LETTERS, 17), *random_pieces(rng, "▁abel01.éкя中"), *"éкя", "a" * 17]
    # Whole scores tie often.
    score = (lambda: -float(rng.randint(1, 6))) if flip(rng) else (lambda: -rng.uniform(1, 14))
    vocab = [["<unk>", 0.0], *([piece, score()] for piece in dict.fromkeys(pieces))]
    vocab += [[piece, score()] for piece in pieces[:3] if flip(rng, 0.1)]
    metaspace = stage("Metaspace", replacement="▁", prepend_scheme="always", split=True)
    if flip(rng):
        splitters = [stage("WhitespaceSplit"), metaspace]
    else:
        splitters = [metaspace | {"split": flip(rng, 0.9)}]
    if len(splitters) == 1 or not IS_V1:
        splitters[-1] |= {"prepend_scheme": rng.choice(["always", "always", "first", "never"])}
    if falls_back := flip(rng, 0.1):
        vocab += [[f"<0x{byte:02X}>", 0.0] for byte in range(256)]
    return stage("Unigram", vocab=vocab, unk_id=0, byte_fallback=falls_back), splitters


def character_pairs(rng):
    """Llama 2's kind. Each random pattern decides which pairs of characters merges may join."""
    barred = ["[^▁]▁"] if flip(rng, 0.7) else [rng.choice(["[^▁>.]▁", "[^▁>.]▁", "$."])]
    barred += [pattern for pattern in (r"\w['.!<>#]", r"[.!<>#]\w", r"\S\s") if flip(rng, 0.7)]
    tokens, merges = [*"▁▁▁▁éк中", *rng.sample(LETTERS + "\n\t\x01\ufffd—", 20)], []
    for _ in range(400):
        pair = [rng.choice(tokens[: rng.choice([27, 60, None])]) for _ in range(2)]
        if not re.search("|".join(barred), "".join(pair)) and pair not in merges:
            merges.append(pair)
            tokens.append("".join(pair))
    fallbacks = [f"<0x{byte:02X}>" for byte in range(256)]
    if not IS_V1 and flip(rng, 0.1):
        fallbacks.remove(rng.choice(["<0x09>", "<0xE2>"]))
    vocab = {token: i for i, token in enumerate(dict.fromkeys(["<unk>", *fallbacks, *tokens]))}
    flags = {"byte_fallback": flip(rng, 0.95), "fuse_unk": flip(rng), "unk_token": "<unk>"}
    scheme = rng.choice(["first", "always", "never"])
    splitters = rng.choice([[], [SPLIT], *[[METASPACE | {"prepend_scheme": scheme}]] * 2])
    return stage("BPE", vocab=vocab, merges=merges, **flags), splitters


def random_normalizers(rng, model):
    if "fuse_unk" in model:
        return rng.choice([[], [REPLACE], [PREPEND, REPLACE], [REPLACE, PREPEND], [PREPEND]])
    count = rng.choice([0, 0, 0, 0, 1] if model["type"] == "BPE" else [0, 1, 1, 2])
    # As in ALBERT, where they come first.
    replaces = [
        stage(
            "Replace", pattern={"String": pattern}, content=rng.choice(["!", "ab", "'", "A", " "])
        )
        for pattern in ("''", "ab", "a.", "<", "l a")
        if flip(rng, 0.04)
    ]
    others = [random_normalizer(rng) for _ in range(count)]
    return replaces + others if flip(rng, 0.9) else others + replaces


def random_normalizer(rng):
    flags = ("clean_text", "handle_chinese_chars", "strip_accents", "lowercase")
    return rng.choice(
        [
            *[stage("BertNormalizer", **{flag: flip(rng) for flag in flags})] * 3,
            *map(stage, ["Lowercase", "StripAccents", "Nmt", "NFC", "NFC", "NFD", "NFKC", "NFKD"]),
            stage("Replace", pattern={"Regex": " {2,}"}, content=" "),
            stage("Strip", strip_left=flip(rng, 0.2), strip_right=True),
        ]
    )


def random_config(rng):
    model, splitters = rng.choice([word_piece, byte_pairs, unigram, character_pairs])(rng)
    normalizers = random_normalizers(rng, model)
    vocab = model["vocab"]
    ids = dict(vocab) if isinstance(vocab, dict) else {p: i for i, (p, _) in enumerate(vocab)}
    # `tokenizers` panics on an added token that its normalizer strips to nothing.
    strips = any(normalizer["type"] == "Strip" for normalizer in normalizers)
    added = [
        {
            "id": ids.setdefault(content, max(ids.values()) + 1),
            "content": content,
            **{flag: flip(rng, 0.15) for flag in ("single_word", "lstrip", "rstrip")},
            **{flag: flip(rng) for flag in ("normalized", "special")},
        }
        for content in ADDED
        if flip(rng, 0.5 if content[0] == "<" else 0.05) and not (strips and content.isspace())
    ]
    for token in added:  # and on one that would take back the spaces that another has swallowed
        token["lstrip"] &= not (token["content"].isspace() and any(t["rstrip"] for t in added))
    if added and flip(rng, 0.1):  # `tokenizers` numbers them itself
        rng.choice(added)["id"] += rng.choice([1, 2, 900])
    trimmer = stage("ByteLevel", add_prefix_space=flip(rng), trim_offsets=True, use_regex=True)
    return {
        "version": "1.0",
        "added_tokens": added,
        "normalizer": stage("Sequence", normalizers=normalizers) if normalizers else None,
        "pre_tokenizer": (
            stage("Sequence", pretokenizers=splitters)
            if splitters[1:]
            else next(iter(splitters), None)
        ),
        "post_processor": rng.choice([None, trimmer]) if model["type"] == "BPE" else None,
        "model": model,
    }


def random_text(rng):
    kinds = [LETTERS, "abel", WHITESPACE, CONTRACTIONS, ADDED, ODD, "éкяЯ中"]
    weights = [6, 8, rng.choice([0.2, 5]), 1, rng.choice([0, 1]), rng.choice([0, 0, 0.3, 4])]
    weights.append(rng.choice([0, 1, 10]))
    size = rng.choice([0, 1, 2, 5, 15, 40, 40, 500])
    parts = [rng.choice(kind) for kind in rng.choices(kinds, weights, k=size)]
    if parts and flip(rng, 0.1):
        parts[rng.randrange(size)] *= rng.choice([15, 16, 17, 63, 64, 129, 300, 1024, 1025])
    return "".join(parts)


def check_one(rng):
    """Compare one random batch, on one random tokenizer, cold and then from the cache."""
    text = json.dumps(random_config(rng))
    if flip(rng):
        text = tokenizers.Tokenizer.from_str(text).to_str()  # 1.x has a format of its own
    reference, engine = load(text), build_engine(make_recipe(as_file(text)))
    texts = [random_text(rng) for _ in range(rng.randint(1, 24))]
    texts += texts[-1:] * rng.choice([0, 0, 1, 2])  # the aligner copies a repeated row's offsets
    expected = [reference.encode(text).ids for text in texts]
    if flip(rng):
        check_truncation(rng, engine.encoder, texts, expected)
    for _ in range(2):
        ids, offsets, *_ = engine.encode(Texts([texts]))
        for row, (start, stop) in enumerate(pairwise(offsets)):
            assert ids[start:stop].tolist() == expected[row], f"{texts[row]!r}"
        assert len(offsets) == len(texts) + 1
    if not IS_V1:
        check_places(engine, reference, texts, ids, offsets)


def check_truncation(rng, encoder, texts, expected):
    """An encoder that stops early gives one end of each row, with at least the ids asked for."""
    enough, side = rng.choice([1, 2, 7, 40]), rng.choice(["left", "right"])
    ids, offsets, *_ = encoder.stopping_after(enough, side).encode(Texts([texts]))
    for text, whole, (start, stop) in zip(texts, expected, pairwise(offsets), strict=True):
        size = max(stop - start, min(enough, len(whole)))
        end = whole[:size] if side == "right" else whole[len(whole) - size :]
        assert ids[start:stop].tolist() == end, f"{text!r}"


def check_places(engine, reference, texts, ids, offsets):
    needs_words = len(texts) % 2
    spans, openings, words = engine.locate(Texts([texts]), ids, offsets, needs_words)
    for text, (start, stop) in zip(texts, pairwise(offsets), strict=True):
        expected = reference.encode(text, add_special_tokens=False)
        found = [*openings[start:stop][:1].tolist(), *spans[start:stop][1:].tolist()]
        assert list(map(tuple, found)) == expected.offsets, f"{text!r}"
        assert not needs_words or words[start:stop].tolist() == expected.word_ids, f"{text!r}"
