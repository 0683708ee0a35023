"""Reads JSON Lines, and JSON arrays of objects."""

import contextlib
import functools
import json
import re
from collections.abc import Iterator
from operator import attrgetter, itemgetter
from pathlib import Path
from types import GenericAlias
from typing import Any

import msgspec

from fastai_fasttok.errors import InputError, warn
from fastai_fasttok.files.labels import as_labels
from fastai_fasttok.files.readers.charsets import TextFile
from fastai_fasttok.files.readers.common import ColumnNames, InputOptions, InputPart, RowBlock
from fastai_fasttok.files.readers.cutting import Cutter, Records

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
# Two damaged lines of JSON Lines can look like the start of one value.
_LINES_OF_ONE_VALUE = 3


def parts(path: Path, options: InputOptions) -> list[InputPart]:
    cutter = Cutter(TextFile(path, options.encoding))
    if array := _ARRAY_START.match(head := cutter.file.head()):
        remedy = f"Its JSON is invalid or cut short. {_REMEDY}"
        cutter = Cutter(cutter.file, _measure_array, remedy, array[0])
    else:
        _refuse_one_value(path, head.decode(errors="ignore").lstrip())
    _require_keys(cutter, options, bool(array))
    return cutter.parts(head, functools.partial(_parse, path, options, bool(array)), options)


def _refuse_one_value(path: Path, head: str) -> None:
    """Refuse one JSON value written over several lines, rather than report each line as bad."""
    if not head.startswith(("{", "[")):
        return
    try:
        end, enough = json.JSONDecoder().raw_decode(head)[1], 1
    except json.JSONDecodeError as error:
        end, enough = error.pos, _LINES_OF_ONE_VALUE  # `head` may be only the start of the file
    except (ValueError, RecursionError):
        return
    if sum(bool(line.strip()) for line in head[: end + 1].split("\n")) > enough:
        what = "object" if head[0] == "{" else "array that is not of objects, and"
        raise InputError(
            f"{path} holds a JSON {what} written over several lines, so it is not JSON Lines or "
            f"an array of rows. {_REMEDY}"
        )


def _require_keys(cutter: Cutter, options: InputOptions, array: bool) -> None:
    """Check that the file has the wanted keys, before any worker starts."""
    path, depth = cutter.file.path, _depth(options)
    keys: dict[str, None] = {}
    skipped: list[str] = []
    rows = 0

    def objects_in(span: Records) -> list[dict[str, Any]]:
        del skipped[1:]
        return [each for each, _ in _objects(path, options, array, span, skipped)]

    for found in cutter.spans(1 << 12, objects_in):
        keys |= dict.fromkeys(key for each in found for key in _flattened(each, depth))
        names, rows = ColumnNames(list(keys)), rows + len(found)
        if not (absent := [name for name in options.wanted if name not in names]):
            return
    if keys:
        hint = f" It holds one JSON object, which is one row. {_REMEDY}" if rows == 1 else ""
        names.find(path, absent[0], hint)
    warn(f"{path} has no line that is a JSON object. {_REMEDY}" if skipped else f"{path} is empty.")


def _depth(options: InputOptions) -> int:
    return max(name.count(".") for name in options.wanted)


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


def _measure_array(view: memoryview, line: int) -> tuple[int, int]:
    data = bytes(view)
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
    path: Path, options: InputOptions, array: bool, span: Records, skipped: list[str]
) -> Iterator[tuple[dict[str, Any], bytes]]:
    """Each object in `span`, with its JSON text."""
    data = bytes(span.data)
    # The bracket stands for the item after the span's last comma.
    items = _items(data + b"]", span.line) if array else None
    for line, source, *_ in items or enumerate(data.splitlines(), span.line):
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


def _parse(path: Path, options: InputOptions, array: bool, span: Records) -> RowBlock:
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
    block = options.block(f"{path}, line {span.line}", columns, skipped=skipped)
    return block._replace(labels=list(map(as_labels, block.labels)))


def _object_as_text(path: Path, key: str, value: dict[str, Any], span: Records) -> InputError:
    field = f"{key}.{next(iter(value))}"
    remedy = f"Name one of its fields, such as {field!r}."
    if (span.line, span.rows) == (1, 1):
        remedy += f" If those are rows, as pandas writes them by default: {_REMEDY}"
    return InputError(f"{path}: {key!r} is an object, not text. {remedy}")


def _keys(path: Path, options: InputOptions, keys: tuple[str, ...]) -> list[str]:
    """The match for each wanted key among `keys`, which may differ in case or spaces."""
    names = ColumnNames(keys)
    return [keys[names.find(path, name)] if name in names else name for name in options.wanted]


def _plain_columns(span: Records, options: InputOptions, array: bool) -> list[list[Any]]:
    """The fast path: the columns if every record has the wanted keys exactly, or else []."""
    with contextlib.suppress(msgspec.DecodeError, ValueError, KeyError, TypeError, RecursionError):
        row, fields = _row_type(options)
        if array:
            rows = msgspec.json.decode(_as_array(bytes(span.data)), type=GenericAlias(list, row))
        else:
            rows = msgspec.json.Decoder(row).decode_lines(span.data)
        if len(rows) == span.rows:
            return [_column(rows, fields, key, key in options.text) for key in options.wanted]
    return []


def _column(rows: list[Any], fields: dict[str, str], key: str, is_text: bool) -> list[Any]:
    """The values of `key`. Raises unless it is top-level in all rows, or nested in all rows."""
    values = list(map(attrgetter(fields[key]), rows))
    if "." not in key or not (absent := values.count(msgspec.UNSET)):
        return values
    top, *inner = key.split(".")
    values = list(map(attrgetter(fields[top]), rows))
    for name in inner:
        values = list(map(itemgetter(name), values))
    if absent < len(rows) or (is_text and not set(map(type, values)) <= {str, type(None)}):
        raise KeyError(key)
    return values


@functools.lru_cache(maxsize=1)
def _row_type(options: InputOptions) -> tuple[Any, dict[str, str]]:
    """A struct of the wanted keys, and its field for each."""
    # For a key such as "a.b", an object may have either "a.b" or "a", so both are optional.
    optional = [each for key in options.wanted if "." in key for each in (key, key.split(".")[0])]
    fields = {key: f"field{index}" for index, key in enumerate([*options.wanted, *optional])}
    types: Any = []
    for key, field in fields.items():
        is_optional = "." in key or key not in options.wanted
        kind = str | None if key in options.text else Any
        types.append((field, kind, msgspec.UNSET) if is_optional else (field, kind))
    keys = {field: key for key, field in fields.items()}
    return msgspec.defstruct("Row", types, rename=keys, kw_only=True, gc=False), fields
