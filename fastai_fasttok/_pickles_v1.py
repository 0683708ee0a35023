"""fastai 1's part of `_pickles`."""

HOMES = {
    "v1.frames": "FrameRows",
    "v1.processor": "FastProcessor",
    "v1.rows": "unpickle_rows",
    "v1.sampling": "RowLength SortishSampler",
    "v1.saving": "unpack_rows",
    "v1.steps": "StockInputTokenizer",
    "v1.vocab": "ModelVocab",
}
RELEASED = {
    "v1.frames": "FrameRows",
    "v1.processor": "FastProcessor",
    "v1.rows": "_unpickle=unpickle_rows",
    "v1.sampling": "RowLength SortishSampler",
    "v1.saving": "_unpack=unpack_rows",
    "v1.steps": "StockInputTokenizer",
    "v1.vocab": "ModelVocab",
}
