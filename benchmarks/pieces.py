"""fastai 2's loaders with a trained `SubwordTokenizer`, and `decode`, beside spaCy's words."""

import argparse
from itertools import product

from benchmarks.harness import (
    beside,
    fresh_call,
    in_fresh_process,
    in_turns,
    measure,
    read_table,
    read_texts,
    report,
    scratch_file,
)

KINDS = {"unigram": "Unigram", "bpe": "BPE"}
# The models are trained on the corpus's last rows, and timed on its first.
TRAINING_ROWS = 20_000
ROWS = 100_000
DECODED_ROWS = 20_000
CORES = 2


def train(kind):
    from fastai.text.all import SubwordTokenizer, defaults

    tok = SubwordTokenizer(vocab_sz=16_000, model_type=kind, cache_dir=scratch_file(kind))
    texts = read_texts("comments")[-TRAINING_ROWS:]
    return measure(lambda: tok.setup(texts, defaults.text_proc_rules))[1]


def time_loaders(kind, rows):
    from fastai_fasttok.v2 import TextDataLoaders

    from fastai.text.all import SubwordTokenizer

    table, folder = read_table("comments", rows), scratch_file(kind or "")
    options = {"text_col": "text", "is_lm": True}
    # Neither side is timed with the imports of a process's first call.
    TextDataLoaders.from_df(table[:100], bs=2, **options)
    if kind:
        options["tok"] = SubwordTokenizer(sp_model=folder / "spm.model", cache_dir=folder)
    return measure(lambda: TextDataLoaders.from_df(table, **options).one_batch())[1]


def time_decode(fastai, rows, at_once):
    from fastai_fasttok import FastTokenizer

    tokenizer, texts = FastTokenizer(fastai=fastai), read_texts("comments")[:rows]
    if at_once:
        tokens, base = measure(lambda: tokenizer.process_all(texts))
        return {**measure(lambda: tokenizer.decode(tokens))[1], "base": base}
    tokens, base = measure(lambda: list(map(tokenizer.process_text, texts)))
    return {**measure(lambda: list(map(tokenizer.decode, tokens)))[1], "base": base}


def table(rows):
    for kind in KINDS:
        in_fresh_process(train, kind, overlay="v2")
    calls = (fresh_call(time_loaders, k, rows, overlay="v2", cores=CORES) for k in (None, *KINDS))
    words, *runs = in_turns(*calls, repeat=3)
    for name, run in zip(KINDS.values(), runs, strict=True):
        yield beside(f"from_df with a SubwordTokenizer, {name}", "with spaCy's words", run, words)
    for fastai, at_once in product((1, 2), (False, True)):
        arguments = fastai, min(rows, DECODED_ROWS), at_once
        run = in_fresh_process(time_decode, *arguments, cores=CORES, repeat=3)
        how, baseline = ("all at once", "process_all") if at_once else ("by row", "process_text")
        yield beside(f"decode of fastai {fastai}'s tokens, {how}", baseline, run, run["base"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=ROWS)
    report("pieces", list(table(parser.parse_args().rows)))
