"""Builds one TextLMDataBunch with stock fastai and one with FastTokenizer, and compares them."""

import argparse
import ast
import sys
import sysconfig
import time
from pathlib import Path

import numpy as np
import pandas as pd

from fastai_fasttok.cli.columns import read_columns
from fastai_fasttok.cli.flags import add_reading
from fastai_fasttok.v1 import FastTokenizer

from fastai.text import TextLMDataBunch, Tokenizer

DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef)


def docstrings():
    """Real text that every machine has: the docstrings of Python's standard library."""
    library = Path(sysconfig.get_path("stdlib"))
    for file in sorted([*library.glob("*.py"), *library.glob("*/*.py")]):
        if file.parent.name not in ("site-packages", "test"):
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, DOCUMENTED) and (text := ast.get_docstring(node)):
                    yield text


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", nargs="?", help="by default, the standard library's docstrings")
    parser.add_argument("--text", default="text", help="the CSV's text column")
    add_reading(parser)
    options = parser.parse_args()
    [texts] = (
        read_columns(options.csv, [options.text], options) if options.csv else [[*docstrings()]]
    )
    table = pd.DataFrame({"text": texts})
    if len(table) < 10:
        sys.exit(f"The demo needs at least 10 rows, but got {len(table)}.")
    cut = len(table) // 10
    print(f"{len(table):,} texts, {table.text.str.len().sum() / 1e6:.1f} million characters")

    seconds, results = [], []
    for tokenizer_class in (FastTokenizer, Tokenizer):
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
