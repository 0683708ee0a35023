"""Reads a regular expression into a small tree, through the parser of `re` itself."""

from __future__ import annotations

import functools
import importlib
import re
import sys
from typing import Any, NamedTuple

import numpy as np

_MODULES = (
    ("re._parser", "re._compiler") if sys.version_info >= (3, 11) else ("sre_parse", "sre_compile")
)
_parser, _compiler = map(importlib.import_module, _MODULES)

CODE_POINTS = 0x110000
# Stands for the position before a word's first character and after its last.
EDGE = -1
_MAX_COPIES = 1000

# Sorted, disjoint, half-open ranges of code points.
Ranges = tuple[tuple[int, int], ...]


class Unsupported(Exception):
    """A pattern uses something whose meaning the compiled matcher doesn't reproduce."""


class Char(NamedTuple):
    charset: int


class Chain(NamedTuple):
    items: list[Node]


class Choice(NamedTuple):
    options: list[Node]


class Repeat(NamedTuple):
    body: Node
    least: int
    most: int | None
    greedy: bool


class Look(NamedTuple):
    body: Node
    behind: bool
    negated: bool


class End(NamedTuple):
    """`$`: the end, or just before a final newline."""


Node = Char | Chain | Choice | Repeat | Look | End


class PatternReader:
    """Reads patterns, numbering the distinct sets of characters in all of them."""

    def __init__(self) -> None:
        self.charsets: list[Ranges] = []
        self._chars: dict[Any, Char] = {}
        self.edge = self._new_char(((EDGE, EDGE + 1),))
        self.newline = self._new_char(((10, 11),))

    def read(self, pattern: str, flags: int) -> Node:
        parsed = _parser.parse(pattern, flags)
        return self._chain(parsed, parsed.state.flags)

    def _chain(self, items: Any, flags: int) -> Node:
        if flags & (re.MULTILINE | re.ASCII | re.LOCALE):
            raise Unsupported("the MULTILINE, ASCII or LOCALE flag")
        nodes = [self._node(op, value, flags) for op, value in items]
        return nodes[0] if len(nodes) == 1 else Chain(nodes)

    def _node(self, op: Any, value: Any, flags: int) -> Node:
        match op.name:
            case "LITERAL" | "NOT_LITERAL" | "ANY" | "IN":
                return self._char(op, value, flags)
            case "BRANCH":
                return Choice([self._chain(option, flags) for option in value[1]])
            case "SUBPATTERN":
                return self._chain(value[3], (flags | value[1]) & ~value[2])
            case "MAX_REPEAT" | "MIN_REPEAT":
                least, most, body = value
                most = None if most is _parser.MAXREPEAT else most
                if (most or least) > _MAX_COPIES:
                    raise Unsupported(f"a repeat count above {_MAX_COPIES}")
                if most != 1 and body.getwidth()[0] == 0:
                    raise Unsupported("a repeat of something that may be empty")
                return Repeat(self._chain(body, flags), least, most, op.name == "MAX_REPEAT")
            case "ASSERT" | "ASSERT_NOT":
                return Look(self._chain(value[1], flags), value[0] < 0, op.name == "ASSERT_NOT")
            case "AT":
                return self._anchor(value.name)
        raise Unsupported("a back-reference" if "GROUPREF" in op.name else op.name.lower())

    def _anchor(self, name: str) -> Node:
        if name == "AT_END":
            return End()
        if name in ("AT_BEGINNING", "AT_BEGINNING_STRING", "AT_END_STRING"):
            return Look(self.edge, "BEGINNING" in name, False)
        if name != "AT_BOUNDARY":
            raise Unsupported(r"\B")
        word = self.read(r"\w", 0)
        sides = (False, True)
        return Choice([Chain([Look(word, True, s), Look(word, False, not s)]) for s in sides])

    def _char(self, op: Any, value: Any, flags: int) -> Char:
        key = op, tuple(value) if op.name == "IN" else value, flags
        if key not in self._chars:
            ranges = _ranges(op, value, flags)
            if flags & re.IGNORECASE:
                ranges = _ignoring_case(ranges, op, value, flags)
            self._chars[key] = self._new_char(ranges)
        return self._chars[key]

    def _new_char(self, ranges: Ranges) -> Char:
        self.charsets.append(ranges)
        return Char(len(self.charsets) - 1)


def _ranges(op: Any, value: Any, flags: int) -> Ranges:
    match op.name:
        case "LITERAL":
            return ((value, value + 1),)
        case "NOT_LITERAL":
            return _complement(((value, value + 1),))
        case "ANY":
            return _complement(() if flags & re.DOTALL else ((10, 11),))
        case "CATEGORY":
            ranges = _category(value.name.rpartition("_")[2])
            return _complement(ranges) if "_NOT_" in value.name else ranges
    spans = [(item[0], item[1] + 1) for kind, item in value if kind is _parser.RANGE]
    spans += [(item, item + 1) for kind, item in value if kind is _parser.LITERAL]
    for kind, item in value:
        if kind is _parser.CATEGORY:
            spans += _ranges(kind, item, flags)
    return _complement(_union(spans)) if value[0][0] is _parser.NEGATE else _union(spans)


def _union(spans: list[tuple[int, int]]) -> Ranges:
    merged: list[tuple[int, int]] = []
    for start, stop in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(stop, merged[-1][1])
        else:
            merged.append((start, stop))
    return tuple(merged)


def _complement(ranges: Ranges) -> Ranges:
    bounds = [0, *(bound for span in ranges for bound in span), CODE_POINTS]
    return tuple((a, b) for a, b in zip(bounds[::2], bounds[1::2], strict=True) if a < b)


def _every_character() -> str:
    return np.arange(CODE_POINTS, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


@functools.cache
def _category(name: str) -> Ranges:
    from fastai_fasttok.engines.words._kernel import category_ranges

    return category_ranges(name)


@functools.cache
def _cased_characters() -> str:
    return "".join(c for c in _every_character() if c.lower() != c or c.upper() != c)


def _ignoring_case(ranges: Ranges, op: Any, value: Any, flags: int) -> Ranges:
    """Asks `re` about every character that has a case, rather than copying its folding rules."""
    state = _parser.State()
    state.flags = flags
    matcher = _compiler.compile(_parser.SubPattern(state, [(op, value)]), flags)
    cased = _cased_characters()
    uncased = _complement(_union([*_complement(ranges), *((ord(c), ord(c) + 1) for c in cased)]))
    return _union([*uncased, *((ord(c), ord(c) + 1) for c in matcher.findall(cased))])
