"""A small labelled table of real text that every machine has."""

import configparser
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
    for module in (configparser, logging, tarfile):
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


def odd_columns():
    """Columns whose values pandas and Python spell differently, beside a column of text."""
    days = pd.Series(pd.date_range("2020-01-02", periods=48))
    tenths = pd.Series(range(48)) / 10
    return {
        "date": days,
        "time": days + pd.to_timedelta(range(48), "h"),
        "zoned": days.dt.tz_localize("UTC"),
        "duration": days - days[0],
        "period": days.dt.to_period("M"),
        "date category": days.astype("category"),
        "date objects": days.dt.date,
        "float32": tenths.astype("float32"),
        "float16": tenths.astype("float16"),
        "float64": tenths * 3,
        "nullable float": tenths.astype("Float32"),
        "nullable int": pd.Series(range(48), dtype="Int64"),
        "bool": tenths > 1,
    }
