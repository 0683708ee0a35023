"""Times `encode` with and without protected strings, a rule or a vocab."""

import argparse
import json
import random
import re

from benchmarks.harness import (
    fresh_call,
    in_fresh_process,
    in_turns,
    measure,
    read_table,
    report,
    scratch_file,
)

PLAIN = "plain"


def unchanged(value):
    return value


def without_the(tokens):
    return [token for token in tokens if token != "the"]


def mask_numbers(text):
    return re.sub(r"\d+", "0", text)


def words_of(column, wanted):
    """A thousand words from the corpus, to stand in for a list of names."""
    words = {word for text in column[:20_000] for word in text.split() if len(word) > 3}
    words = sorted(word for word in words if word.isalpha() and wanted(word))
    return random.Random(0).sample(words, min(len(words), 1000))


def with_rule(stage, rule):
    from fastai_fasttok import FastTokenizer

    return {stage: [*getattr(FastTokenizer(), stage), rule]}


# Each case's arguments for `FastTokenizer`, given the column.
CASES = {
    PLAIN: lambda _: {},
    "`protect`, in every row": lambda _: {"protect": ["<ent>"]},
    "`protect`, 1,000 lower-case words": lambda texts: {"protect": words_of(texts, str.islower)},
    "a pre-rule that returns its text": lambda _: with_rule("pre_rules", unchanged),
    "a pre-rule with a regular expression": lambda _: with_rule("pre_rules", mask_numbers),
    "a post-rule that drops a word": lambda _: with_rule("post_rules", without_the),
}

# Each case's method and its arguments, beside a `vocab` of the corpus's 50,000 most common tokens.
PADDED = {"max_length": 200, "padding": "max_length", "truncation": True, "padding_side": "left"}
WITH_VOCAB = {
    "`vocab=`": ("encode", {}),
    "`encode_padded` with `vocab=`, 200 ids a row": ("encode_padded", PADDED),
}


def write_vocab(rows):
    from fastai_fasttok import FastTokenizer

    corpus = FastTokenizer().encode(read_table("comments", rows).text)
    vocab, figures = measure(lambda: corpus.vocab(max_vocab=50_000))
    scratch_file("vocab.json").write_text(json.dumps(vocab))
    return figures


def time_case(case, rows, n_cpus):
    from fastai_fasttok import FastTokenizer

    column = read_table("comments", rows).text
    if "every row" in case:
        column = column.str.replace(" ", " <ent> ", n=1)
    options, method, arguments = {}, "encode", {}
    if case in WITH_VOCAB:
        method, arguments = WITH_VOCAB[case]
        arguments = {"vocab": json.loads(scratch_file("vocab.json").read_text()), **arguments}
    else:
        options = CASES[case](column)

    def work():
        return getattr(FastTokenizer(n_cpus=n_cpus, **options), method)(column, **arguments)

    return measure(work, rows=len(column))[1]


def compare(rows):
    def call(case, cores):
        return fresh_call(time_case, case, rows, cores, cores=cores)

    in_fresh_process(write_vocab, rows)
    cases = [*CASES, *WITH_VOCAB]
    runs = in_turns(*(call(case, cores) for case in cases for cores in (2, 1)), repeat=3)
    for case, two, one in zip(cases, runs[::2], runs[1::2], strict=True):
        yield {
            "with": case,
            "two cores, s": two["seconds"],
            "times plain": two["seconds"] / runs[0]["seconds"],
            "one core, s": one["seconds"],
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="only the first rows, to try the script")
    report("options", list(compare(parser.parse_args().rows)))


if __name__ == "__main__":
    main()
