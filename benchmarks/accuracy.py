"""Runs examples/accuracy.py on the `emotions` corpus."""

import importlib

import pandas as pd

from benchmarks.harness import read_corpus, report

if __name__ == "__main__":
    example = importlib.import_module("examples.accuracy")
    report("accuracy", example.compare(pd.DataFrame(read_corpus("emotions"))))
