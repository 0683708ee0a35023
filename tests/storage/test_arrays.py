"""Padded arrays, stored and opened again."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from fastai_fasttok.errors import FormatError, InputError, InputTypeError
from fastai_fasttok.storage import load_arrays, save_arrays
from tests import released

STORED = Path(__file__).parent / "stored" / "arrays-1.arrow"


def windows(texts=("undo it ! do it", "e")):
    options = {"return_overflowing_tokens": True, "return_offsets_mapping": True}
    return released.small_model().encode_padded(list(texts), stride=1, **options)


@pytest.mark.parametrize("texts", [["undo it ! do it", "e"], []])
def test_windows_come_back_as_views(tmp_path, texts):
    stored = windows(texts)
    stored["weight"] = np.ones(len(stored["input_ids"]), np.float32)
    save_arrays(stored, tmp_path / "new" / "windows.arrow")
    allocated = pa.total_allocated_bytes()
    loaded = load_arrays(tmp_path / "new" / "windows.arrow")
    assert pa.total_allocated_bytes() == allocated
    assert list(loaded) == list(stored)
    for name, array in loaded.items():
        np.testing.assert_array_equal(array, stored[name])
        assert (array.shape, array.dtype) == (stored[name].shape, stored[name].dtype)
        assert not array.flags.owndata and not array.flags.writeable


def test_the_first_format_still_loads_and_a_newer_is_refused(tmp_path):
    np.testing.assert_equal(load_arrays(STORED), windows())
    (tmp_path / "newer").write_bytes(STORED.read_bytes().replace(b'"version": 1', b'"version": 9'))
    with pytest.raises(FormatError, match="Upgrade"):
        load_arrays(tmp_path / "newer")


def test_damage_never_changes_the_arrays(tmp_path):
    data, expected, refused = STORED.read_bytes(), windows(), 0
    for place in range(0, len(data), 7):
        changed = data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]
        (path := tmp_path / str(place)).write_bytes(changed if place % 5 else data[:place])
        try:
            np.testing.assert_equal(load_arrays(path), expected)
        except FormatError:
            refused += 1
    assert refused > len(data) / 7 / 2


def test_what_cannot_be_stored(tmp_path):
    with pytest.raises(InputError, match="same number of rows"):
        save_arrays({"a": [1], "b": [1, 2]}, tmp_path / "a")
    with pytest.raises(InputTypeError, match="'a' is not an array of"):
        save_arrays({"a": ["text"]}, tmp_path / "a")
    with pytest.raises(InputError, match="no file"):
        load_arrays(tmp_path / "a")
