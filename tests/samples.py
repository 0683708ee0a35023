"""A small labelled table of real text that every machine has."""

import argparse
import functools
import inspect
import logging
import tarfile

import pandas as pd

MODEL = "distilbert/distilbert-base-uncased"
TINY_LSTM = {"emb_sz": 8, "n_hid": 8, "n_layers": 1}


@functools.cache
def _rows():
    rows = {}
    for module in (argparse, logging, tarfile):
        for _, owner in inspect.getmembers(module, inspect.isclass):
            for name, function in inspect.getmembers(owner, inspect.isfunction):
                if function.__doc__:
                    rows[function.__doc__] = module.__name__, name
    return [(label, text, title) for text, (label, title) in sorted(rows.items())]


def table():
    """Columns: label, text, title, tags (several labels in one), and the flags long and short."""
    frame = pd.DataFrame(_rows(), columns=["label", "text", "title"]).sample(frac=1, random_state=0)
    frame["long"] = (frame.text.str.len() > 100).astype(int)
    frame["short"] = 1 - frame.long
    frame["tags"] = frame.label + frame.long.map({0: "", 1: ";long"})
    return frame.reset_index(drop=True)


def write_folders(path):
    for i, row in enumerate(table().itertuples()):
        file = path / ["train", "train", "valid", "test"][i % 4] / row.label / f"{i}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(row.text, encoding="utf-8")
