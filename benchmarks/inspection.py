"""How much `decode` restores, and how long `coverage` takes on a large stored corpus."""

import tempfile

from benchmarks.harness import in_fresh_process, measure, read_table, read_texts, report
from benchmarks.scaling import COPIES
from fastai_fasttok import FastTokenizer, TokenizedCorpus


def restored(fastai):
    tokenizer, texts = FastTokenizer(fastai=fastai), read_texts("emotions")
    pairs = list(zip(texts, map(tokenizer.decode, tokenizer.process_all(texts)), strict=True))

    def share(spell):
        return f"{sum(spell(text) == spell(back) for text, back in pairs) / len(pairs):.1%}"

    return {
        "tokens of": f"fastai {fastai}",
        "exactly": share(str),
        "but for case": share(str.lower),
        "but for case and spacing": share(lambda text: "".join(text.lower().split())),
    }


def store(folder):
    table = read_table("comments", None, COPIES)
    return measure(lambda: FastTokenizer().encode(table.text).save(folder))[1]


def time_coverage(folder):
    vocab = FastTokenizer().encode(read_texts("emotions")).itos
    coverage, figures = measure(lambda: TokenizedCorpus.load(folder).coverage(vocab))
    return {"tokens": f"{coverage.tokens:,}", "distinct": f"{coverage.distinct:,}", **figures}


if __name__ == "__main__":
    report("decoding", [restored(1), restored(2)])
    with tempfile.TemporaryDirectory() as scratch:
        in_fresh_process(store, scratch)
        report("coverage", [in_fresh_process(time_coverage, scratch, repeat=3)])
