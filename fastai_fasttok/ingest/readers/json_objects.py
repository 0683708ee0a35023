"""JSON Lines. pyarrow reads them; what it refuses, Python's reader accepts or explains."""

import contextlib
import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.json

from fastai_fasttok.errors import InputError, warn
from fastai_fasttok.ingest.readers.common import Block, InputOptions, Part, find_columns, matches
from fastai_fasttok.ingest.readers.text_files import Records, TextFile, count_lines

# pyarrow is given the labels' types, or it would turn strings that look like dates into dates.
_TYPE_SAMPLE_BYTES = 1 << 16
_REMEDY = 'JSON Lines has one whole object on each line, such as {"text": "..."}.'


def parts(path: Path, options: InputOptions) -> list[Part]:
    file = TextFile.at(path, options.encoding)
    head, is_all = file.head()
    if head.lstrip().startswith(b"["):
        raise InputError(f"{path}, line 1: this is a JSON array. {_REMEDY}")
    if not head.strip():
        warn(f"{path} is empty.")
    first_lines = Records(head if is_all else head[: _measure(head, 1)[0]], 1, 0)
    if records := list(_records(path, file.to_utf8(first_lines)[0], 1)):
        # Now, so that a misspelled column is not first found by a worker.
        find_columns(path, _keys_of(records), options)
    parse = functools.partial(_parse, file, options, not records)
    return file.parts(0, 1, _measure, parse, options)


def _measure(data: bytes, line: int) -> tuple[int, int]:
    return (data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1), count_lines(data)


def _parse(file: TextFile, options: InputOptions, check_columns: bool, span: Records) -> Block:
    data, notices = file.to_utf8(span)
    columns = _with_arrow(file.path, data, span.line, options)
    if columns is None:
        columns = _with_python(file.path, data, span.line, options, check_columns)
    texts, labels = columns[: len(options.text)], columns[len(options.text) :]
    return Block(f"{file.path}, line {span.line}", texts, labels, notices=notices)


def _with_arrow(path: Path, data: bytes, line: int, options: InputOptions) -> list[Any] | None:
    sample = list(_records(path, data[: data.find(b"\n", _TYPE_SAMPLE_BYTES) + 1 or None], line))
    keys = _keys_of(sample)
    found = [matches(name, keys) for name in options.wanted]
    if any(len(places) != 1 for places in found):
        return None
    names = [keys[places[0]] for places in found]
    types = {n: _as_labels([r.get(n) for r in sample]).type for n in names[len(options.text) :]}
    types |= dict.fromkeys(names[: len(options.text)], pa.large_string())
    with contextlib.suppress(pa.ArrowException):
        table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(
                explicit_schema=pa.schema(types), unexpected_field_behavior="ignore"
            ),
        )
        # The sample may lack some of a nested object's keys, and pyarrow would drop those.
        if not any("struct<" in str(kind) for kind in types.values()):
            return [table[name] for name in names]
    return None


def _with_python(
    path: Path, data: bytes, line: int, options: InputOptions, check_columns: bool
) -> list[Any]:
    columns: list[Any] = []
    # A number in a text column is read as it was typed: 1.50, not 1.5.
    for names, number in ((options.text, str), (options.keep, None)):
        records = list(_records(path, data, line, number)) if names else []
        keys = _keys_of(records)
        if records and check_columns:
            find_columns(path, keys, options)
        for name in names:
            key = next((keys[place] for place in matches(name, keys)), name)
            values = [record.get(key) for record in records]
            columns.append(values if number else _as_labels(values))
    return columns


def _records(path: Path, data: bytes, first_line: int, number: Any = None) -> Iterator[Any]:
    decode = json.JSONDecoder(parse_int=number, parse_float=number, strict=False).decode
    for line, text in enumerate(data.splitlines(), first_line):
        if not text.strip():
            continue
        try:
            record = decode(text.decode().removeprefix("\ufeff"))
            cause = None if isinstance(record, dict) else "it is not an object"
        except (ValueError, RecursionError) as error:
            cause = f"it is not valid JSON ({str(error).replace('line 1 column', 'column')})"
        if cause:
            raise InputError(f"{path}, line {line}: {cause}. {_REMEDY}")
        yield record


def _keys_of(records: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for record in records for key in record))


def _as_labels(values: list[Any]) -> Any:
    """`values` as an Arrow array: of their JSON, if Arrow has no one type for them."""
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError, UnicodeEncodeError):
        spelled = [v if v is None or isinstance(v, str) else json.dumps(v) for v in values]
        return pa.array([v and v.encode("utf-8", "backslashreplace") for v in spelled], pa.string())
