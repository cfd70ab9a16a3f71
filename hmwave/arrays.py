"""Type names shared by every layer."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Value: TypeAlias = bool | int | float | str  # a parameter, as the simulator receives it
