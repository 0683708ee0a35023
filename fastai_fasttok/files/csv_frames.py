"""A CSV file's rows for `from_csv` and `tokenize_csv`, from the reader that `encode_files` uses."""

import csv
import io
import numbers
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import pyarrow as pa
import pyarrow.csv

from fastai_fasttok.errors import InputError
from fastai_fasttok.files.readers.common import InputOptions, MissingColumn, Remedies
from fastai_fasttok.files.readers.cutting import read_head
from fastai_fasttok.files.readers.decoding import require_file, unpacked_name
from fastai_fasttok.files.readers.delimited import CsvFile
from fastai_fasttok.files.readers.headers import LINE

_REMEDIES = Remedies(
    encoding=" Or pass encoding=, which for a file from Excel is often cp1252.",
    delimiter="delimiter=",
    header="header= with the number of non-blank lines above the header",
    no_header="header=None, and give the columns by position.",
    quotes="quoting=csv.QUOTE_ALL",
    no_quotes="quoting=csv.QUOTE_NONE",
    other_quotes="",
    skipping="",
)
_QUOTES = {csv.QUOTE_MINIMAL: None, csv.QUOTE_ALL: True, csv.QUOTE_NONE: False}
# A first row is a header if its text is one short word, and it has a class of its own while all
# the other classes have several rows.
_COLUMN_NAME = re.compile(r" *[\w-]{1,24} *")
_ROWS_OF_A_CLASS = 3
_USE_PANDAS = "Or read the file with pandas.read_csv, and pass the DataFrame."


class CsvTable:
    """A CSV file's cells as they were written. The options are those of `pandas.read_csv`."""

    def __init__(
        self,
        path: Path,
        wanted: Sequence[Any],
        header: Any,
        delimiter: str | None,
        quoting: int,
        encoding: str | None,
    ) -> None:
        if quoting not in _QUOTES:
            raise InputError(
                f"Pass quoting= as QUOTE_MINIMAL, QUOTE_ALL or QUOTE_NONE. {_USE_PANDAS}"
            )
        require_file(path := path.expanduser())
        options = InputOptions(
            tuple(
                int(each) if isinstance(each, numbers.Integral) else str(each) for each in wanted
            ),
            encoding=encoding,
            delimiter=delimiter,
            quotes=_QUOTES[quoting],
            remedies=_REMEDIES,
        )
        head = read_head(path, options)
        options = replace(options, header_line=_header_line(path, head, header))
        usual = "\t" if unpacked_name(path).lower().endswith((".tsv", ".tab")) else ","
        self._file = CsvFile(path, head, usual, options)
        # The position of each wanted column.
        self.indices = self._file.indices
        self.names = self._file.header.names[: self._count_columns()]

    def _count_columns(self) -> int:
        """A delimiter at the end of every line makes no column."""
        names = self._file.header.names
        count = 1 + max(*self.indices, *(index for index, name in enumerate(names) if name), 0)
        for block in self._blocks(range(count, len(names))) if count < len(names) else ():
            filled = [int(n) for n in block.column_names if block[n].null_count < len(block)]
            count = max(count, 1 + max(filled, default=0))
        return count

    def _blocks(self, indices: range) -> Iterator[Any]:
        for span in self._file.cutter().spans():
            yield pa.table(self._file.columns(span, indices, []), list(map(str, indices)))

    def check_header(self, table: Any, index: int) -> None:
        """Refuse an assumed header if the labels, which are at `index`, show that it is none."""
        path, name = self._file.path, self.names[index]
        # pandas writes 0, 1, ... above columns that have no names.
        if not self._file.is_header_assumed or self.names == list(map(str, range(len(self.names)))):
            return
        counts, first = Counter(table[index].to_pylist()), table[index][0].as_py()
        if name in counts:
            raise InputError(
                f"{path} seems to have no header: its first label, {name!r}, is also that of other "
                f"rows. If so, pass header=None. If not, pass {_REMEDIES.header}."
            )
        rare = [label for label, count in counts.items() if count < _ROWS_OF_A_CLASS]
        may_be_name = _COLUMN_NAME.fullmatch(table[self.indices[0]][0].as_py() or "")
        if may_be_name and rare == [first] and counts[first] == 1 and len(counts) > 2:
            raise InputError(
                f"{path} seems to have a title above its header: only the row below {name!r} has "
                f"the label {first!r}. Pass {_REMEDIES.header}."
            )

    def chunks(self, size: int) -> Iterator[Any]:
        """Arrow tables of `size` rows, with a column of strings for each of `names`."""
        waiting, rows, total = [], 0, 0
        for block in self._blocks(range(len(self.names))):
            waiting.append(block)
            rows, total = rows + len(block), total + len(block)
            while rows >= size:
                table = pa.concat_tables(waiting)
                yield table[:size]
                waiting, rows = [table[size:]], rows - size
        if total == 0:
            raise InputError(
                f"{self._file.path} has a header but no rows. If its only line is data, pass "
                "header=None."
            )
        if rows:
            yield pa.concat_tables(waiting)


def _header_line(path: Path, head: bytes, header: Any) -> int | None:
    """pandas counts from 0, and leaves out blank lines."""
    if header is None or (isinstance(header, str) and header == "infer"):
        return 0 if header is None else None
    if isinstance(header, bool) or not isinstance(header, numbers.Integral) or int(header) < 0:
        raise InputError(f"Pass header= as 'infer', None or one row's number. {_USE_PANDAS}")
    filled = (
        number for number, line in enumerate(LINE.finditer(head), 1) if line[0].strip(b" \r\n")
    )
    if (line := next(islice(filled, int(header), None), None)) is None:
        raise InputError(f"{path} is empty where header={header} should be.")
    return line


def read_frame(
    file: Path,
    texts: Sequence[Any],
    others: Sequence[Any] = (),
    *,
    header: Any = "infer",
    delimiter: str | None = None,
    quoting: int = csv.QUOTE_MINIMAL,
    encoding: str | None = None,
) -> Any:
    """The DataFrame of a CSV file. `texts` and `others` are the columns that will be used.

    Those that are given by name get that name, if the header has it in another case or spacing.
    """
    wanted = [*texts, *others]
    source = CsvTable(file, wanted, header, delimiter, quoting, encoding)
    table, names = pa.concat_tables(source.chunks(1 << 62)), list(source.names)
    for name, index in zip(wanted, source.indices, strict=True):
        names[index] = name if isinstance(name, str) else names[index]
    for index in source.indices[len(texts) :]:
        source.check_header(table, index)
    text_indices = set(source.indices[: len(texts)])
    df = _typed_by_pandas(table, names, text_indices)
    for index in text_indices:
        df[df.columns[index]] = _as_series(table[index])
    if header is None:
        df.columns = [name if name in wanted else index for index, name in enumerate(names)]
    return df


def _typed_by_pandas(table: Any, names: list[str], left_out: set[int]) -> Any:
    """Stock's types and names for the columns, which pandas infers only from a CSV."""
    columns = [pa.nulls(len(table)) if i in left_out else c for i, c in enumerate(table.columns)]
    pyarrow.csv.write_csv(pa.table(columns, names), clean := io.BytesIO())
    clean.seek(0)
    return pandas.read_csv(clean, delimiter=",", skip_blank_lines=False)


def _as_series(strings: Any) -> Any:
    series = strings.to_pandas()
    return series.where(series.notna(), np.nan) if strings.null_count else series


def require_columns(df: Any, columns: Iterable[Any]) -> None:
    """Raise `MissingColumn` if `df` lacks any of the `columns` that are given by name."""
    for name in columns:
        if isinstance(name, str) and name not in df.columns:
            raise MissingColumn(f"There is no column {name!r}. The columns are {list(df.columns)}.")
