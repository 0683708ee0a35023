"""JSON Lines, and arrays of objects."""

import contextlib
import functools
import json
import re
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec

from fastai_fasttok.errors import warn
from fastai_fasttok.ingest.labels import as_labels
from fastai_fasttok.ingest.readers.charsets import TextFile
from fastai_fasttok.ingest.readers.common import Block, InputOptions, Part, find_column, matches
from fastai_fasttok.ingest.readers.cutting import Cutter, Records

_REMEDY = 'Write one whole object on each line, such as {"text": "..."}, or one array of them.'
_ARRAY_START = re.compile(rb"\s*\[\s*(\]\s*$|(?=\{))")
_AFTER_ITEM = re.compile(r"\s*(,\s*(?=\S)|\]\s*)", re.ASCII)
_STRICT = msgspec.json.Decoder(dict)
# Slower, but these take NaN, a raw tab and half of a surrogate pair.
_LENIENT = json.JSONDecoder(strict=False)
_AS_TYPED = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)


def parts(path: Path, options: InputOptions) -> list[Part]:
    cutter = Cutter(TextFile(path, options.encoding))
    if array := _ARRAY_START.match(cutter.file.head()):
        remedy = f"Its JSON is invalid or cut short. {_REMEDY}"
        cutter = Cutter(cutter.file, _measure_array, remedy, array[0])
    objects = functools.partial(_objects, path, options, bool(array))
    # Now, so that a misspelled key is not first found by a worker.
    keys: list[str] = []
    for span in cutter.spans(1 << 16):
        keys = list(dict.fromkeys(keys + [key for each, _ in objects(span, []) for key in each]))
        if not (absent := [name for name in options.wanted if not matches(name, keys)]):
            break
    else:
        if keys:
            find_column(path, keys, absent[0])
        warn(f"{path} is empty.")
    return cutter.parts(functools.partial(_parse, path, options, objects), options)


def _measure_array(data: bytes, line: int) -> tuple[int, int]:
    ends = [end for _, _, end in _items(data, line)]
    return (ends[-1] if ends else len(data) * data.isspace()), len(ends)


def _items(data: bytes, line: int) -> Iterator[tuple[int, bytes, int]]:
    """Each whole item of an array: its line, its bytes, and where the next one starts."""
    # In Latin-1 a character is a byte, and the data may end anywhere.
    text, start = data.decode("latin-1"), 0
    with contextlib.suppress(ValueError, RecursionError):
        while after := _AFTER_ITEM.match(text, end := _AS_TYPED.raw_decode(text, start)[1]):
            yield line, data[start:end], after.end()
            line, start = line + text.count("\n", start, after.end()), after.end()


def _objects(
    path: Path, options: InputOptions, array: bool, span: Records, skipped: list[str]
) -> Iterator[tuple[dict[str, Any], bytes]]:
    """Each object, and its source."""
    # The bracket stands for the item after the span's last comma.
    items = _items(span.data + b"]", span.line) if array else None
    for line, source, *_ in items or enumerate(span.data.splitlines(), span.line):
        try:
            try:
                record = _STRICT.decode(source)
            except msgspec.DecodeError:
                record = _LENIENT.decode(source.decode("utf-8-sig"))
            cause = None if isinstance(record, dict) else "it is not an object"
        except (ValueError, RecursionError) as error:
            cause = f"it is not valid JSON ({str(error).replace('line 1 column', 'column')})"
        if not cause:
            yield record, source
        elif source.strip():
            options.refuse_row(f"{path}, line {line}: {cause}", _REMEDY, skipped)


def _parse(path: Path, options: InputOptions, objects: Any, span: Records) -> Block:
    skipped: list[str] = []
    if not (columns := _plain_columns(span, options)):
        columns = [[] for _ in options.wanted]
        wanted = list(enumerate(options.wanted))
        for record, source in objects(span, skipped):
            for place, key in wanted:
                if key not in record and matches(key, keys := list(record)):
                    key = keys[find_column(path, keys, key)]
                value = record.get(key)
                if type(value) in (int, float) and place < len(options.text):
                    value = _AS_TYPED.decode(source.decode("utf-8-sig"))[key]  # 1.50, not 1.5
                columns[place].append(value)
    block = options.block(f"{path}, line {span.line}", columns, skipped=skipped)
    return block._replace(labels=list(map(as_labels, block.labels)))


def _plain_columns(span: Records, options: InputOptions) -> list[list[Any]]:
    """Quickly, if each line is an object with exactly the wanted keys among its own."""
    fields = {key: f"field{place}" for place, key in enumerate(options.wanted)}
    types: Any = [(fields[key], str | None if key in options.text else Any) for key in fields]
    with contextlib.suppress(msgspec.DecodeError, ValueError, RecursionError):
        row = msgspec.defstruct("Row", types, rename={v: k for k, v in fields.items()}, gc=False)
        if len(rows := msgspec.json.Decoder(row).decode_lines(span.data)) == span.rows:
            return [list(map(attrgetter(fields[key]), rows)) for key in options.wanted]
    return []
