from typing import Any

import numpy as np
from numpy.typing import NDArray

class Utf8Rows:
    def __init__(self, column: Any, prefix: str = "", suffix: str = "") -> None: ...

class IdRows:
    def arrays(self) -> tuple[NDArray[np.int32], NDArray[np.int64]]: ...
