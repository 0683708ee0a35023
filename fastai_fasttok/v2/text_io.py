"""Reads texts from DataFrame columns and from files."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fastai_fasttok.errors import InputError
from fastai_fasttok.texts import Markers, Texts, as_text

from fastai.text.core import L


def read_text(file: Path, encoding: str) -> str:
    try:
        with open(file, "rb", buffering=0) as stream:  # twice as fast as `Path.read_text`
            text = stream.read().decode(encoding)
    except UnicodeDecodeError as error:
        raise InputError(
            f"{file} isn't {encoding} text ({error}). Save it as UTF-8, or pass "
            "its encoding as encoding=."
        ) from error
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def relative_names(files: Iterable[Path], folder: Path) -> list[str]:
    """Each file's path relative to `folder`. `Path.relative_to` is slower than tokenizing."""
    start = os.path.join(folder, "")
    return [
        name[len(start) :]
        if (name := str(file)).startswith(start)
        else str(file.relative_to(folder))
        for file in files
    ]


def listed(columns: Any) -> list[Any]:
    """One column or several as a list. fastai's `L` would take `df.columns[2:]` for one name."""
    return list(L(columns.tolist() if hasattr(columns, "tolist") else columns))


def column_names(df: Any, text_cols: Any) -> list[Any]:
    present = list(df.columns)
    names = [
        present[column]
        if isinstance(column, int) and -len(present) <= column < len(present)
        else column
        for column in listed(text_cols)
    ]
    for name in names:
        if name not in present:
            raise InputError(f"There is no text column {name!r}. The columns are {present}.")
        if present.count(name) > 1:
            raise InputError(f"There are {present.count(name)} columns {name!r}. Rename one.")
    return names


def column_texts(df: Any, names: list[Any], markers: Markers, cores: int = 1) -> Texts:
    return Texts.check([as_text(df[name]) for name in names], markers, cores)
