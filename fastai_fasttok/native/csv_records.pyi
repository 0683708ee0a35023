from typing import Any

import numpy as np
from numpy.typing import NDArray

_Numbers = NDArray[np.int64]

def split(
    data: bytes | memoryview, dialect: Any, limit: int
) -> tuple[_Numbers, _Numbers, _Numbers, NDArray[np.uint8], bool]: ...
