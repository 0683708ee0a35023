"""Trains a tokenizer of Llama 2's kind, which mirrors of the hub seldom carry."""

import io

METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
PREPEND = {"type": "Prepend", "prepend": "▁"}
REPLACE = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
SPLIT = {
    "type": "Split",
    "pattern": {"String": " "},
    "behavior": "MergedWithPrevious",
    "invert": False,
}
# The stages that transformers has given these models.
LAYOUTS = {
    "Llama 2": {"normalizer": {"type": "Sequence", "normalizers": [PREPEND, REPLACE]}},
    "Mistral": {"pre_tokenizer": METASPACE},
    "Gemma": {"normalizer": REPLACE, "pre_tokenizer": SPLIT},
}


def train(texts, size):
    """A tokenizer.json without its stages, from sentencepiece with Llama 2's settings."""
    import sentencepiece

    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(line for text in texts for line in text.splitlines()),
        model_writer=(file := io.BytesIO()),
        model_type="bpe",
        vocab_size=size,
        hard_vocab_limit=False,
        byte_fallback=True,
        split_digits=True,
        character_coverage=0.99995,
        allow_whitespace_only_pieces=True,
        remove_extra_whitespaces=False,
        normalization_rule_name="identity",
        minloglevel=2,
    )
    trained = sentencepiece.SentencePieceProcessor(model_proto=file.getvalue())
    vocab = {trained.id_to_piece(i): i for i in range(len(trained))}
    # As transformers converts it: a merge for each way to make a token of two others.
    splits = ((token[:i], token[i:]) for token in vocab for i in range(1, len(token)))
    merges = [(left, right) for left, right in splits if left in vocab and right in vocab]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    options = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": vocab[token], "content": token, "special": True, **flags}
            for token in ("<unk>", "<s>", "</s>")
        ],
        "model": {"type": "BPE", "vocab": vocab, "merges": merges, **options},
    }
