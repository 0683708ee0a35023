"""Builds one TextLMDataBunch with stock fastai and one with FastTokenizer, and compares them."""

import argparse
import re
import sys
import sysconfig
import time
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from fastai_fasttok.cli.inputs import add_reading, read_columns
from fastai_fasttok.v1 import FastTokenizer

from fastai.text import TextLMDataBunch, Tokenizer

DOCSTRING = re.compile(r'"""(.*?)"""', re.DOTALL)


def docstrings(megabytes):
    """Real text that needs no download: the docstrings of Python and of the installed packages."""
    folders = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib")]
    texts, size = {}, 0
    for file in chain(folders[0].glob("*.py"), folders[1].rglob("*.py")):
        for found in DOCSTRING.findall(file.read_text("utf-8", "replace")):
            text = " ".join(found.split())
            if text and text not in texts:
                texts[text] = None
                size += len(text)
        if size > megabytes * 1e6:
            break
    return list(texts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", nargs="?", help="by default, docstrings found on this machine")
    parser.add_argument("--text", default="text", help="the CSV's text column")
    parser.add_argument(
        "--megabytes", type=float, default=20, help="the most docstring text to use"
    )
    add_reading(parser)
    options = parser.parse_args()
    print("Reading the texts ...", flush=True)
    if options.csv:
        [texts] = read_columns(options.csv, [options.text], options)
    else:
        texts = docstrings(options.megabytes)
    table = pd.DataFrame({"text": texts})
    if len(table) < 10:
        sys.exit(f"The demo needs at least 10 rows, but got {len(table)}.")
    cut = len(table) // 10
    print(f"{len(table):,} texts, {table.text.str.len().sum() / 1e6:.1f} million characters")

    seconds, results = [], []
    for name, tokenizer_class in (("FastTokenizer", FastTokenizer), ("stock fastai", Tokenizer)):
        print(f"Running {name} ...", flush=True)
        start = time.perf_counter()
        data = TextLMDataBunch.from_df(
            ".", table[cut:], table[:cut], text_cols="text", tokenizer=tokenizer_class()
        )
        seconds.append(time.perf_counter() - start)
        results.append((data.vocab.itos, [*data.train_ds.x.items, *data.valid_ds.x.items]))
    (our_itos, our_rows), (stock_itos, stock_rows) = results
    same_rows = all(np.array_equal(*pair) for pair in zip(our_rows, stock_rows, strict=True))
    print(f"\nstock fastai   {seconds[1]:7.2f} s")
    print(f"FastTokenizer  {seconds[0]:7.2f} s   {seconds[1] / seconds[0]:.0f} times as fast")
    print(f"same vocabulary ({len(our_itos):,} tokens): {our_itos == stock_itos}")
    print(f"same ids in every row: {same_rows}")
    sys.exit(not (same_rows and our_itos == stock_itos))


if __name__ == "__main__":
    main()
