"""Files as rows, through the readers alone."""

from fastai_fasttok.files import readers
from fastai_fasttok.files.readers.common import InputOptions, InputWarnings
from fastai_fasttok.files.shard_inputs import checked_texts
from fastai_fasttok.texts import NO_MARKERS


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(path, keep=("label",), **options):
    rows, input_warnings = [], InputWarnings()
    for part in readers.find_parts([path], InputOptions(keep=keep, **options)):
        for block in part.read():
            input_warnings.add(block)
            texts = checked_texts(block, NO_MARKERS, []).strings()
            rows += zip(texts, *(labels.to_pylist() for labels in block.labels), strict=True)
    input_warnings.emit()
    return rows
