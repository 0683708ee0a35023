"""Files as rows, through the readers alone."""

from fastai_fasttok.ingest import drafts, readers
from fastai_fasttok.ingest.readers.common import InputOptions
from fastai_fasttok.ingest.remarks import Remarks
from fastai_fasttok.texts import NO_MARKERS


def read(path, keep=("label",), **options):
    rows, remarks = [], Remarks()
    for part in readers.find_parts([path], InputOptions(keep=keep, **options)):
        for block in part.read():
            remarks.add(block)
            texts = drafts.checked_texts(block, NO_MARKERS, []).strings()
            rows += zip(texts, *(labels.to_pylist() for labels in block.labels), strict=True)
    remarks.tell()
    return rows
