from typing import Any

import numpy as np
from numpy.typing import NDArray

_Numbers = NDArray[np.int64]

def measure(data: bytes | memoryview, dialect: Any) -> tuple[int, int, bool]: ...
def split(
    data: bytes | memoryview, dialect: Any, rows: int, column_of: _Numbers
) -> tuple[_Numbers, _Numbers, _Numbers, list[NDArray[np.uint8]]] | None: ...
