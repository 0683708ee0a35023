"""Reads a CuBERT vocabulary file, which is in the format of tensor2tensor's subword encoder."""

import codecs
import os
from pathlib import Path

from fastai_fasttok.engines.base import ModelVocabulary
from fastai_fasttok.errors import InputError, InputTypeError, warn

_QUOTES = ("'", '"')


def read_entries(path: str | os.PathLike[str]) -> list[str]:
    """The file's entries. Each one's id is its index."""
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(
            f"vocab takes the path of a CuBERT vocabulary file, not {type(path).__name__}."
        )
    lines = _read_lines(Path(path))
    if not any(lines):
        raise _malformed(path, 1, "the file is empty")
    if len(lines) == 1 and "\r" in lines[0]:
        raise _malformed(path, 1, "lines end in a carriage return alone, with no line feed")
    # A file that quotes its entries quotes them all, so a missing quote means damage.
    if all(line.startswith(_QUOTES) for line in lines if line):
        for number, line in enumerate(lines, 1):
            if line and (len(line) == 1 or not _is_quoted(line)):
                raise _malformed(path, number, f"{line[:60]!r} lacks its closing quote")
    entries = [line[1:-1] if _is_quoted(line) else line for line in lines]
    if not any(entry.endswith("_") for entry in entries):
        problem = "the file ends with no entry that ends in '_', as each token's last subword must"
        raise _malformed(path, len(lines), problem)
    if "" in lines:
        warn(
            f"{os.fspath(path)}, line {lines.index('') + 1} is blank. As in CuBERT, a blank line "
            "takes up an id. Remove it unless the model's own file has it."
        )
    return entries


def is_vocabulary(path: Path) -> bool:
    """Whether the file starts with this format's two reserved entries."""
    with open(path, "rb") as file:
        start = file.read(64).removeprefix(codecs.BOM_UTF8).split()[:2]
    return [entry.strip(b"'\"") for entry in start] == [b"<pad>_", b"<EOS>_"]


def model_vocabulary(entries: list[str]) -> ModelVocabulary:
    def first_id(*names: str) -> int | None:
        forms = (name + end for name in names for end in ("_", ""))
        return next((entries.index(entry) for entry in forms if entry in entries), None)

    return ModelVocabulary(
        list(entries),
        first_id("<pad>", "[PAD]") or 0,  # BERT models pad with id 0
        cls_id=first_id("[CLS]"),
        sep_id=first_id("[SEP]"),
        mask_id=first_id("[MASK]"),
    )


def _read_lines(path: Path) -> list[str]:
    try:
        data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        text = data.decode()
    except OSError as error:
        raise InputError(
            f"Can't read the vocabulary {path}: {error.strerror}. Pass the path of the vocabulary "
            "file that came with the model."
        ) from error
    except UnicodeDecodeError as error:
        number = data.count(b"\n", 0, error.start) + 1
        raise _malformed(path, number, "it isn't UTF-8") from None
    # Not splitlines(): CR, form feed and the like can be entries themselves.
    return [line.rstrip() for line in text.removesuffix("\n").split("\n")]


def _is_quoted(line: str) -> bool:
    return line.startswith(_QUOTES) and line[0] == line[-1]


def _malformed(path: str | os.PathLike[str], line: int, problem: str) -> InputError:
    return InputError(
        f"{os.fspath(path)}, line {line}: {problem}. Use the model's vocabulary file as it came: "
        "UTF-8 text with one entry on each line."
    )
