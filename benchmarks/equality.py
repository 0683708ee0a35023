"""Compares the tokens of every row of the corpora, or of any table, with stock fastai's."""

import argparse
import sys

from benchmarks import own_data
from benchmarks.harness import has_corpus, read_texts

CORPORA = ("emotions", "posts", "comments")
ROWS_AT_ONCE = 20_000


def tokenizers(version):
    """fastai_fasttok's tokenizer and stock fastai's, each as a function of a list of texts."""
    if version == 1:
        from fastai_fasttok.v1 import FastTokenizer

        from fastai.text import Tokenizer

        stock = Tokenizer().process_all
    else:
        import benchmarks.stock_workers  # noqa: F401
        from fastai_fasttok.v2 import FastTokenizer

        from fastai.text.core import tokenize_texts as stock
    ours = FastTokenizer(fastai=version)
    if "all compiled" not in repr(ours):
        sys.exit(f"The compiled engine is not what would be compared:\n{ours}")
    return ours.process_all, stock


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version", type=int, choices=(1, 2))
    own_data.add_arguments(parser)
    options = parser.parse_args()
    version = options.version
    if options.data:
        corpora = {options.data: [record["text"] for record in own_data.read_records(options)]}
    elif not (corpora := {name: read_texts(name) for name in filter(has_corpus, CORPORA)}):
        sys.exit("There is no corpus to compare. Pass a CSV or JSON Lines file: DATA=file.csv")
    ours, stock = tokenizers(version)
    differences = 0
    for corpus, rows in corpora.items():
        texts = [f"xxbos {text}" if version == 1 else text for text in rows]
        for start in range(0, len(texts), ROWS_AT_ONCE):
            part = texts[start : start + ROWS_AT_ONCE]
            for row, (got, wanted) in enumerate(zip(ours(part), stock(part), strict=True), start):
                if got != list(wanted):
                    differences += 1
                    print(f"{corpus}, row {row}: {texts[row]!r}\n ours  {got}\n stock {wanted}")
        print(f"fastai {version}, {corpus}: {len(texts):,} rows, {differences} differences so far")
    sys.exit(differences > 0)


if __name__ == "__main__":
    main()
