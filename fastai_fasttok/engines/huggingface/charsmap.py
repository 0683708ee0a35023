"""Reads SentencePiece's character map, which the Precompiled normalizer applies."""

import base64

# Unicode's Prepend class: each forms one grapheme with whatever follows it, even a space.
_PREPENDED = (
    "\u0600\u0601\u0602\u0603\u0604\u0605\u06dd\u070f\u0890\u0891\u08e2\u0d4e\U000110bd\U000110cd"
    "\U000111c2\U000111c3\U000113d1\U0001193f\U00011941\U00011a3a\U00011a84\U00011a85\U00011a86"
    "\U00011a87\U00011a88\U00011a89\U00011d46\U00011f02"
)


class CharacterMap:
    """A double-array trie of UTF-8 keys, followed by their replacements, each ended by NUL."""

    def __init__(self, encoded: str) -> None:
        data = memoryview(base64.b64decode(encoded))
        end = 4 + int.from_bytes(data[:4], "little")
        self._nodes = data[4:end].cast("I")
        self._replacements = bytes(data[end:])

    def respects_words(self) -> bool:
        """Whether the map leaves printable ASCII alone, and keeps whitespace as whitespace."""
        printable = range(0x21, 0x7F)
        if any(self._find(key.encode()) is not None for key in " " + _PREPENDED):
            return False
        for byte in b"\t\n\r":
            if self._replacement(self._find(bytes([byte]))) not in (None, b" "):
                return False
        for byte in (*b"\t\n\r", *printable):
            node = self._find(bytes([byte]))
            if node is None:
                continue
            if byte in printable and self._replacement(node) is not None:
                return False
            if any(self._child(node, following) is not None for following in range(1, 0x80)):
                return False
        return True

    def has_keys_from(self, first_bytes: range) -> bool:
        return any(self._child(0, byte) is not None for byte in first_bytes)

    def _find(self, prefix: bytes) -> int | None:
        node: int | None = 0
        for byte in prefix:
            node = None if node is None else self._child(node, byte)
        return node

    def _base(self, node: int) -> int:
        unit = self._nodes[node]
        return node ^ (unit >> 10 << (8 if unit & 0x200 else 0))

    def _child(self, node: int, byte: int) -> int | None:
        child = self._base(node) ^ byte
        exists = child < len(self._nodes) and self._nodes[child] & 0x800000FF == byte
        return child if exists else None

    def _replacement(self, node: int | None) -> bytes | None:
        if node is None or not self._nodes[node] & 0x100:
            return None
        start = self._nodes[self._base(node)] & 0x7FFFFFFF
        return self._replacements[start : self._replacements.index(0, start)]
