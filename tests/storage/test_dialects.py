"""The compiled CSV reader follows the grammar's patterns, on any bytes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastai_fasttok.files.readers.dialects import Dialect
from fastai_fasttok.native import compiled, fallbacks

pieces = st.sampled_from([*rb"""a bc , , " " "" ' ' \ \ ^""".split(), b" ", b"\n", b"\r", b"\r\n"])
flags = [st.booleans()] * 3
characters = st.sampled_from('""\''), st.sampled_from(["", "", "\\", "^"])
dialects = st.builds(Dialect, st.sampled_from(", "), *flags, *characters)
columns = st.sampled_from([[0], [0, 1], [1, 0], [-1, 0], [1, -1, 0]])


def reading(dialect, data, column_of):
    end, rows, has_stray_quote = dialect.measure(data)
    assert dialect.split(data[:end], rows + 1, column_of) is None
    fields = dialect.split(data[:end], rows, column_of)
    cells = [
        (offsets.tolist(), bytes(column[: offsets[-1]]))
        for offsets, column in zip(fields.offsets, fields.columns, strict=True)
    ]
    return end, rows, has_stray_quote, fields.starts.tolist(), fields.widths.tolist(), cells


@settings(max_examples=1000)
@given(dialects, st.lists(pieces, max_size=25).map(b"".join), columns)
def test_compiled_or_not_the_same_records_are_found(dialect, data, column_of):
    assert compiled.is_built()
    found = reading(dialect, data, np.array(column_of, np.int64))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiled, "arrays", fallbacks)
        assert found == reading(dialect, data, np.array(column_of, np.int64))
