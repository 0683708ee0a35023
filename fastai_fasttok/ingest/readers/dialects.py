"""Where the records and fields of a CSV end."""

import re
from collections.abc import Iterator

from fastai_fasttok.ingest.readers.cutting import count_lines

_RECORDS_AT_ONCE = 256


class Dialect:
    """pyarrow lets a stray quote swallow the rows after it, so these patterns check the quoting.

    No text matches one in two ways, so backtracking takes linear time. `spaced` means that spaces
    follow each delimiter. Without `returns`, a lone carriage return is text, as pandas writes it.
    """

    def __init__(self, delimiter: str, quotes: bool, spaced: bool, returns: bool) -> None:
        self.delimiter, self.spaced, self.returns = delimiter, spaced, returns
        comma, spaces = re.escape(delimiter), " *(?! )" if spaced else ""
        end, blank = (r"\r\n", r"[\r\n]") if returns else (r"\n", r"(?:\r?\n)")
        quoted = r'"[^"]*"(?:"[^"]*")*' if quotes else "(?!)"
        own_return = "" if returns else r"(?:\r(?=\n))?"
        # A quote is special only at the start of a field.
        plain = ('(?!")' if quotes else "") + f"[^{comma}{end}]*"
        field = f"(?:{quoted}{own_return}|{plain})"
        record = rf"(?!{blank}){field}(?:{comma}{spaces}{field})*[{end}]{blank}*"
        self._blank_lines = re.compile(f"{blank}*".encode())
        self._record = re.compile(record.encode())
        self._many_records = re.compile(f"(?:{record}){{{_RECORDS_AT_ONCE}}}".encode())
        self.field = re.compile(
            rf"({field}(?:[{comma}{end}]|\Z))(?:(?<={comma}){spaces})?".encode()
        )
        stray = rf'(?:{field}{comma}{spaces})*{quoted}(?:[^"{comma}\r\n]|\r[^\n])'
        self.stray_quote = re.compile(stray.encode())

    def measure(self, data: bytes) -> tuple[int, int]:
        end, rows = self._start(data), 0
        for pattern, count in ((self._many_records, _RECORDS_AT_ONCE), (self._record, 1)):
            while found := pattern.match(data, end):
                end, rows = found.end(), rows + count
        return end, rows

    def records(self, data: bytes, line: int = 1) -> Iterator[tuple[int, bytes]]:
        """Each record's line, and its bytes up to the next record."""
        data, end = data + b"\n", self._start(data)
        line += count_lines(data[:end])
        while found := self._record.match(data, end):
            yield line, found[0]
            end, line = found.end(), line + count_lines(found[0])

    def width(self, record: bytes) -> int:
        delimiter = self.delimiter.encode()
        return 1 + sum(field.endswith(delimiter) for field in self.field.findall(record))

    def _start(self, data: bytes) -> int:
        return self._blank_lines.match(data).end()  # type: ignore[union-attr]
