"""Reads JSON Lines, and JSON arrays of objects."""

import contextlib
import functools
import json
import re
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path
from typing import Any, TypedDict

import msgspec

from fastai_fasttok.errors import InputError, warn
from fastai_fasttok.files.labels import as_labels
from fastai_fasttok.files.readers.common import ColumnNames, InputOptions, InputPart, RowBlock
from fastai_fasttok.files.readers.cutting import Cutter, Span, read_head

_REMEDY = 'Write one whole object on each line, such as {"text": "..."}, or one array of them.'
_ARRAY_START = re.compile(rb"\s*\[\s*(\]\s*$|(?=\{))")
_AFTER_ITEM = re.compile(r"\s*(,\s*(?=\S)|\]\s*)", re.ASCII)
_SPACES = b" \t\r\n"
_UNPARSED_ITEMS = msgspec.json.Decoder(list[msgspec.Raw])
_STRICT = msgspec.json.Decoder(dict)
# The json module's decoders are slower, but accept NaN, a raw tab and half of a surrogate pair.
_CONSTANTS = {"NaN": None, "Infinity": float("inf"), "-Infinity": float("-inf")}
_LENIENT = json.JSONDecoder(parse_constant=_CONSTANTS.get, strict=False)
_AS_TYPED = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)
# The objects of a file mostly have the same few lists of keys.
_REMEMBERED_LAYOUTS = 256
# In JSON Lines no line starts with a string. In a value that is spread over lines, the second does.
_SPREAD_VALUE = re.compile(rb'\s*([{[]).*\n\s*"')


def parts(path: Path, options: InputOptions) -> list[InputPart]:
    cutter, head = Cutter(path, options), read_head(path, options)
    if array := _ARRAY_START.match(head):
        remedy = f"Its JSON is invalid or cut short. {_REMEDY}"
        cutter = Cutter(path, options, _measure_array, remedy, array[0])
    elif value := _SPREAD_VALUE.match(head):
        what = "object" if value[1] == b"{" else "array that is not of objects, and"
        raise InputError(f"{path} holds a JSON {what} written over several lines. {_REMEDY}")
    _require_keys(cutter, bool(array))
    return cutter.parts(head, functools.partial(_parse, path, options, bool(array)))


def _require_keys(cutter: Cutter, array: bool) -> None:
    """Check that the file has the wanted keys, before any worker starts."""
    path, options, rows = cutter.path, cutter.options, 0
    keys: dict[str, None] = {}
    absent = list(options.wanted)
    for span in cutter.spans(1 << 12):
        found = [each for each, _ in _objects(path, options, array, span, [])]
        new = dict.fromkeys(key for each in found for key in _flattened(each, _depth(options)))
        keys, rows = keys | new if len(keys) < 50 else keys, rows + len(found)
        names = ColumnNames(list(new))
        if not (absent := [name for name in absent if name not in names]):
            return
    if keys:
        hint = f" It holds one JSON object, which is one row. {_REMEDY}" if rows == 1 else ""
        ColumnNames(list(keys)).find(path, absent[0], hint)
    warn(f"{path} has no JSON object, so it adds no rows.")


def _depth(options: InputOptions) -> int:
    return max(str(name).count(".") for name in options.wanted)


def _flattened(record: dict[str, Any], depth: int) -> dict[str, Any]:
    """`record` plus its nested fields, under keys such as "a.b". An existing key is kept."""
    if depth == 0:
        return record
    flat = dict(record)
    for key, value in record.items():
        if isinstance(value, dict):
            for inner, nested in _flattened(value, depth - 1).items():
                flat.setdefault(f"{key}.{inner}", nested)
    return flat


def _measure_array(data: bytes, line: int) -> tuple[int, int]:
    start, rows = _measure_quickly(data)
    ends = [start + end for _, _, end in _items(data[start:], line)]
    return (ends[-1] if ends else start or len(data) * data.isspace()), rows + len(ends)


def _measure_quickly(data: bytes) -> tuple[int, int]:
    """The size and count of the items before the last item that has the same first key."""
    start = max(data.rfind(data[: data.find(b":") + 1]), 0)
    items = data[:start].rstrip(_SPACES)
    # The match may lie inside an item, but then the text before it fails to parse as items.
    with contextlib.suppress(msgspec.DecodeError, RecursionError):
        if items.endswith(b",") and data.startswith(b"{", start):
            return start, len(_UNPARSED_ITEMS.decode(_as_array(items)))
    return 0, 0


def _as_array(items: bytes) -> bytes:
    """A JSON array of `items`, which end in a comma or a bracket, and perhaps spaces."""
    return b"".join([b"[", memoryview(items.rstrip(_SPACES))[:-1], b"]"])


def _items(data: bytes, line: int) -> Iterator[tuple[int, bytes, int]]:
    """Each whole item of an array: its line, its bytes, and where the next one starts."""
    # In Latin-1 a character is a byte, and the data may end anywhere.
    text, start = data.decode("latin-1"), 0
    with contextlib.suppress(ValueError, RecursionError):
        while after := _AFTER_ITEM.match(text, end := _AS_TYPED.raw_decode(text, start)[1]):
            yield line, data[start:end], after.end()
            line, start = line + text.count("\n", start, after.end()), after.end()


def _objects(
    path: Path, options: InputOptions, array: bool, span: Span, skipped: list[str]
) -> Iterator[tuple[dict[str, Any], bytes]]:
    """Each object in `span`, with its JSON text."""
    # The bracket stands for the item after the span's last comma.
    items = _items(span.data + b"]", span.line) if array else None
    for line, source, *_ in items or enumerate(span.data.splitlines(), span.line):
        if not source.strip():
            continue
        try:
            try:
                record = _STRICT.decode(source)
            except msgspec.DecodeError:
                record = _LENIENT.decode(source.decode("utf-8-sig"))
            cause = None if isinstance(record, dict) else "it is not an object"
        except (ValueError, RecursionError) as error:
            cause = f"it is not valid JSON ({str(error).replace('line 1 column', 'column')})"
        if cause:
            options.refuse_row(f"{path}, line {line}: {cause}", _REMEDY, skipped)
        else:
            yield record, source


def _parse(path: Path, options: InputOptions, array: bool, span: Span) -> RowBlock:
    skipped: list[str] = []
    if not (columns := _plain_columns(span, options, array)):
        columns = [[] for _ in options.wanted]
        keys_for = functools.lru_cache(_REMEMBERED_LAYOUTS)(functools.partial(_keys, path, options))
        depth = _depth(options)
        for record, source in _objects(path, options, array, span, skipped):
            flat = _flattened(record, depth)
            for index, key in enumerate(keys_for(tuple(flat))):
                value = flat.get(key)
                if type(value) in (int, float) and index < len(options.text):
                    as_typed = _AS_TYPED.decode(source.decode("utf-8-sig"))  # 1.50, not 1.5
                    value = _flattened(as_typed, depth)[key]
                elif type(value) is dict and value and index < len(options.text):
                    raise _object_as_text(path, key, value, span)
                columns[index].append(value)
    block = options.block(f"{path}, line {span.line}", columns, span.size, skipped=skipped)
    kept = zip(options.keep, block.labels, strict=True)
    return block._replace(labels=[as_labels(*each, block.location) for each in kept])


def _object_as_text(path: Path, key: str, value: dict[str, Any], span: Span) -> InputError:
    field = f"{key}.{next(iter(value))}"
    remedy = f"Name one of its fields, such as {field!r}."
    if span.start == 0 and span.rows == 1:
        remedy += f" If those are rows, as pandas writes them by default: {_REMEDY}"
    return InputError(f"{path}: {key!r} is an object, not text. {remedy}")


def _keys(path: Path, options: InputOptions, keys: tuple[str, ...]) -> list[str]:
    """The match for each wanted key among `keys`, which may differ in case or spaces."""
    names = ColumnNames(keys)
    return [keys[names.find(path, name)] if name in names else name for name in options.wanted]


def _plain_columns(span: Span, options: InputOptions, array: bool) -> list[list[Any]]:
    """The fast path: the columns if every record has the wanted keys exactly, or else []."""
    with contextlib.suppress(ValueError, KeyError, TypeError, RecursionError, msgspec.DecodeError):
        row = _row_type(options.wanted)
        if array:
            rows = msgspec.json.decode(_as_array(span.data), type=list[row])  # type: ignore
        else:
            rows = msgspec.json.Decoder(row).decode_lines(span.data)
        columns = [_column(rows, name) for name in options.wanted]
        kinds = {kind for texts in columns[: len(options.text)] for kind in set(map(type, texts))}
        if len(rows) == span.rows and kinds <= {str, type(None)}:
            return columns
    return []


def _column(rows: list[Any], name: str) -> list[Any]:
    """Raises `KeyError` unless `name` is a key of all the rows, or is nested in all of them."""
    for key in [name] if any(name in row for row in rows) else name.split("."):
        rows = list(map(itemgetter(key), rows))
    return rows


@functools.lru_cache(maxsize=1)
def _row_type(wanted: tuple[str, ...]) -> Any:
    """A dict of the wanted keys alone, so that msgspec passes over the other values."""
    keys = [*wanted, *(name.split(".")[0] for name in wanted)]
    return TypedDict("Row", dict.fromkeys(keys, Any), total=False)  # type: ignore[operator]
