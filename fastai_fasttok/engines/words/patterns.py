"""Compiles spaCy's regular expressions into a program for the compiled matcher.

Characters that no pattern tells apart share a class. Each instruction carries a guard, the classes
that the next character must have for a match to be possible from there, so of a hundred
alternatives only those that fit the word are tried.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.engines.words.pattern_syntax import (
    CODE_POINTS,
    EDGE,
    Chain,
    Char,
    Choice,
    End,
    Look,
    Node,
    PatternReader,
    Ranges,
    Repeat,
    Unsupported,
)

ABSENT = -1
# The code points of the Latin, Greek, Cyrillic, Hebrew and Arabic letters end here.
_ALPHABETS = 0x700


class Op(IntEnum):
    """As in matcher.pxi. An instruction is (op, guard, next, first operand, second operand)."""

    MATCH = 0
    STEP = 1  # over one character, which the guard has tested
    SPLIT = 2  # to `next`, failing that to the first operand. The second numbers a loop
    PEEK = 3  # the character at the second operand's offset must be in the first's mask
    LOOK = 4  # the program at the first operand must match. The second: 1 backwards + 2 negated
    END = 5


class Program(NamedTuple):
    class_of: NDArray[np.uint16]
    masks: NDArray[np.uint8]  # one row for each set of classes
    instructions: NDArray[np.int32]
    loops: int
    # Where each of spaCy's patterns starts, or ABSENT.
    entries: dict[str, int]
    # Masks that rule out most words at once. A match must contain a character from the mask: for
    # a prefix pattern without `^` (Indonesian has one), which is searched for everywhere; for a
    # URL; and for any prefix, suffix or infix.
    loose_prefix_needs: int
    url_needs: int
    cut_needs: int


def compile_patterns(patterns: Mapping[str, Sequence[Any]]) -> Program:
    """`patterns` maps names of spaCy's attributes, such as "prefix_search", to (source, flags)."""
    reader = PatternReader()
    trees = {name: reader.read(*pattern) for name, pattern in patterns.items()}
    class_of, charsets, classes = _classify(reader.charsets)
    letters = sum({1 << int(class_of[c]) for c in range(_ALPHABETS) if chr(c).isalpha()})
    assembler = _Assembler(charsets, classes, letters, reader)
    entries = {name: assembler.program(tree, backwards=False) for name, tree in trees.items()}
    if "suffix_search" in trees and _anchored(trees["suffix_search"], -1, End()):
        # Matching backwards takes time for the suffix's length only, not for the word's.
        entries["suffix_backwards"] = assembler.program(trees["suffix_search"], backwards=True)
    prefixes, start = trees.get("prefix_search", Choice([])), Look(reader.edge, True, False)
    options = prefixes.options if isinstance(prefixes, Choice) else [prefixes]
    loose = [option for option in options if not _anchored(option, 0, start)]
    loose_prefix_needs = assembler.needs_row(Choice(loose)) if loose else ABSENT
    url_needs = assembler.needs_row(trees.get("url_match", Choice([])))
    cuts = [tree for name, tree in trees.items() if not name.endswith("_match")]
    cut_needs = assembler.needs_row(Choice(cuts))
    return Program(
        class_of,
        assembler.mask_table(),
        np.array(assembler.instructions, np.int32).reshape(-1, 5),
        assembler.loops,
        entries,
        loose_prefix_needs,
        url_needs,
        cut_needs,
    )


def _anchored(node: Node, side: int, anchor: Node) -> bool:
    if isinstance(node, Chain):
        return bool(node.items) and _anchored(node.items[side], side, anchor)
    if isinstance(node, Choice):
        return all(_anchored(option, side, anchor) for option in node.options)
    return type(node) is type(anchor) and node == anchor


def _classify(charsets: list[Ranges]) -> tuple[NDArray[np.uint16], list[int], int]:
    """Each code point's class, each charset as a bit mask of classes, and the number of classes."""
    bounds = np.array(sorted({EDGE, CODE_POINTS, *(b for r in charsets for s in r for b in s)}))
    flips = np.zeros((len(charsets), len(bounds)), bool)
    for row, ranges in zip(flips, charsets, strict=True):
        row[np.searchsorted(bounds, np.ravel(ranges))] = True
    holds = np.logical_xor.accumulate(flips, axis=1)[:, :-1]
    # The first interval holds `EDGE`, so the edge of a word is class 0.
    numbers: dict[bytes, int] = {}
    signatures = np.ascontiguousarray(np.packbits(holds, axis=0).T)
    classes = [numbers.setdefault(signature.tobytes(), len(numbers)) for signature in signatures]
    if len(numbers) > 0xFFFF:
        raise Unsupported("too many distinct sets of characters")
    members = np.packbits(holds[:, np.unique(classes, return_index=True)[1]], 1, "little")
    masks = [int.from_bytes(row.tobytes(), "little") for row in members]
    return np.repeat(np.array(classes, np.uint16), np.diff(bounds))[1:], masks, len(numbers)


class _Assembler:
    """Emits each tree from its last instruction to its first, so that guards are known in time."""

    def __init__(
        self, charsets: list[int], classes: int, letters: int, reader: PatternReader
    ) -> None:
        self.instructions: list[list[int]] = []
        self.anything = (1 << classes) - 1
        self.loops = 0
        self._charsets = charsets
        self._classes = classes
        self._letters = letters
        self._at_end = charsets[reader.edge.charset] | charsets[reader.newline.charset]
        self._guards: list[int] = []
        self._mask_rows: dict[int, int] = {}
        self._backwards = False
        self._depth = 0

    def program(self, tree: Node, backwards: bool) -> int:
        outer, self._backwards = self._backwards, backwards
        self._depth += 1
        entry = self._emit(tree, self._add(Op.MATCH, self.anything))
        self._depth -= 1
        self._backwards = outer
        return entry

    def mask_row(self, mask: int) -> int:
        """Where `mask` starts in the flattened table."""
        return self._mask_rows.setdefault(mask, len(self._mask_rows) * self._classes)

    def mask_table(self) -> NDArray[np.uint8]:
        width = (self._classes + 7) // 8
        packed = b"".join(mask.to_bytes(width, "little") for mask in self._mask_rows)
        rows = np.frombuffer(packed, np.uint8).reshape(-1, width)
        return np.unpackbits(rows, 1, self._classes, "little").ravel()

    def needs_row(self, node: Node) -> int:
        mask = self.needs(node)
        return self.mask_row(self.anything if mask is None else mask)

    def needs(self, node: Node) -> int | None:
        """A mask of rare classes, such that `node` matches only in words that contain one."""
        if isinstance(node, Char):
            members = self._charsets[node.charset]
            return None if members & 1 else members  # the edge is not in the word
        if (isinstance(node, Repeat) and node.least) or (
            isinstance(node, Look) and not node.negated
        ):
            return self.needs(node.body)
        if isinstance(node, Chain):
            masks = [mask for mask in map(self.needs, node.items) if mask is not None]
            return min(masks, key=lambda m: (bool(m & self._letters), m.bit_count()), default=None)
        if isinstance(node, Choice):
            union = 0
            for mask in map(self.needs, node.options):
                if mask is None:
                    return None
                union |= mask
            return union
        return None

    def _add(self, op: Op, guard: int, then: int = 0, first: int = 0, second: int = 0) -> int:
        self.instructions.append([op, self.mask_row(guard), then, first, second])
        self._guards.append(guard)
        return len(self._guards) - 1

    def _emit(self, node: Node, then: int) -> int:
        if isinstance(node, Char):
            return self._add(Op.STEP, self._charsets[node.charset], then)
        if isinstance(node, Chain):
            for item in node.items if self._backwards else reversed(node.items):
                then = self._emit(item, then)
            return then
        if isinstance(node, Choice):
            return self._first_of([self._emit(option, then) for option in node.options])
        if isinstance(node, Repeat):
            return self._repeat(node, then)
        if isinstance(node, Look):
            return self._look(node, then)
        ahead = self.anything if self._backwards else self._at_end
        return self._add(Op.END, self._guards[then] & ahead, then)

    def _first_of(self, entries: list[int]) -> int:
        """A balanced tree of splits, so that a guard can rule out half the options at once."""
        if len(entries) == 1:
            return entries[0]
        half = len(entries) // 2
        first, second = self._first_of(entries[:half]), self._first_of(entries[half:])
        return self._add(
            Op.SPLIT, self._guards[first] | self._guards[second], first, second, ABSENT
        )

    def _repeat(self, node: Repeat, then: int) -> int:
        order = 1 if node.greedy else -1
        if node.most is None:
            # The matcher visits a numbered loop once at each position, which keeps it linear.
            # Inside a look-around a visit may have succeeded, so there it can't be skipped.
            number = self.loops if self._depth == 1 else ABSENT
            self.loops += number != ABSENT
            entry = self._add(Op.SPLIT, self.anything, second=number)
            body = self._emit(node.body, entry)
            # The body leads back to the loop, so the loop's guard is known only now.
            guard = self._guards[entry] = self._guards[body] | self._guards[then]
            self.instructions[entry][1:4] = [self.mask_row(guard), *[body, then][::order]]
        else:
            entry = then
            for _ in range(node.most - node.least):
                entry = self._first_of([self._emit(node.body, entry), then][::order])
        for _ in range(node.least):
            entry = self._emit(node.body, entry)
        return entry

    def _look(self, node: Look, then: int) -> int:
        guard = self._guards[then]
        if not isinstance(node.body, Char):
            entry = self.program(node.body, node.behind)
            return self._add(Op.LOOK, guard, then, entry, node.behind + 2 * node.negated)
        mask = self._charsets[node.body.charset] ^ (self.anything if node.negated else 0)
        guard &= mask if node.behind == self._backwards else self.anything
        return self._add(Op.PEEK, guard, then, self.mask_row(mask), -node.behind)
