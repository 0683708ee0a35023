"""Files as rows, through `encode_files` with a tokenizer that keeps each text whole."""

import tempfile
import warnings

from fastai_fasttok import FastTokenizer
from fastai_fasttok.storage import encode_files


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def whole(text):
    return [text]


def read(path, keep=("label",), **options):
    tokenizer = FastTokenizer(whole, pre_rules=[], post_rules=[], n_cpus=1)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as out, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*missing value")
        corpus = encode_files(path, out, tokenizer, keep=keep, include_bos=False, **options)
        columns = corpus.columns.to_pydict().values() if keep else ()
        return list(zip(map("".join, corpus.to_lists()), *columns, strict=True))
