"""Records each written shard, so that a rerun need not tokenize the same input again.

A record is named after the key of its shard's input. It lists the shard, and the token file that
the shard's ids refer to. A token file may continue an earlier one, so that each token is written
only once. A rerun renumbers the recorded ids, because the rows before them may have changed.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

from fastai_fasttok.core.numbering import Numbering
from fastai_fasttok.engines.base import Encoded
from fastai_fasttok.errors import FormatError
from fastai_fasttok.native.compiled import token_table
from fastai_fasttok.native.id_arrays import Ids, Offsets
from fastai_fasttok.store import arrow_files, folder
from fastai_fasttok.store.arrow_files import Entry, Shard, VocabularyFile

RECORD_VERSION = 2
_PREVIOUS = b"previous"


class EncodedRows(NamedTuple):
    ids: Ids
    offsets: Offsets
    # The number of rows that the engine warns about, and the index of the first.
    faulty: tuple[int, int]


def write_record(
    work_dir: Path, key: str, shard: Entry, tokens: Entry | None, rows: EncodedRows
) -> None:
    record = {"shard": shard, "vocabulary": tokens, "faulty": rows.faulty}
    folder.write_json(work_dir / f"{key}.json", record, work_dir, RECORD_VERSION)


def write_tokens(work_dir: Path, tokens: Any, previous: Entry | None) -> Entry:
    """Write a token file that continues the file `previous`. `tokens` is from `token_bytes`."""
    # A file is named after its contents, so no later run can change the file `previous`.
    metadata = {_PREVIOUS: json.dumps(previous)}
    return arrow_files.write_columns(work_dir, "tokens", {"token": tokens}, metadata)


class EarlierRuns:
    """Finds the rows that earlier runs tokenized. `numbering` is None for a model's ids."""

    def __init__(self, work_dir: Path, output: Path, numbering: Numbering | None) -> None:
        self._work_dir, self._output, self._numbering = work_dir, output, numbering
        self._records = {path.stem: path for path in work_dir.glob("*.json")}
        # All the tokens up to the end of the last token file that was read, and that file's name.
        self._table, self._last_file = token_table(), ""

    def rows(self, key: str) -> EncodedRows | None:
        """The rows recorded under `key`. None if there are none or a file is missing or damaged."""
        if key not in self._records:
            return None
        try:
            record = folder.read_json(self._records[key], RECORD_VERSION)
            # A run may have been killed while it was moving its shards to the output folder.
            is_moved = not (self._work_dir / record["shard"]["file"]).exists()
            shard = Shard(self._output if is_moved else self._work_dir, record["shard"])
            rows = EncodedRows(shard.ids, shard.offsets, tuple(record["faulty"]))
            if self._numbering is None:
                return rows
            self._read_tokens(record["vocabulary"])
        except (FileNotFoundError, FormatError):
            return None
        chunk = Encoded(rows.ids, rows.offsets, self._table)
        return rows._replace(ids=self._numbering.renumber(chunk))

    def _read_tokens(self, last: Entry) -> None:
        files: list[VocabularyFile] = []
        entry: Entry | None = last
        while entry and entry["file"] != self._last_file:
            files.append(VocabularyFile(self._work_dir, entry))
            # A worker's vocabulary file continues no other, and has no metadata.
            entry = json.loads((files[-1].batch.schema.metadata or {}).get(_PREVIOUS, "null"))
        if entry is None:
            self._table = token_table()
        for file in reversed(files):
            with self._table:
                self._table.add_all(file.tokens)
        self._last_file = last["file"]
