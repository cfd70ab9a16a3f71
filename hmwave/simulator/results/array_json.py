"""JSON that carries float arrays as their bytes, which is exact and far quicker than digits."""

import base64
import json
from typing import Any

import numpy as np

from hmwave.simulator.function_worker import ARRAY_KEY, plain

encode = json.JSONEncoder(default=plain, separators=(",", ":")).encode


def _unpacked(mapping: dict[str, Any]) -> Any:
    if ARRAY_KEY not in mapping:
        return mapping
    kind, shape, data = mapping[ARRAY_KEY]
    array = np.frombuffer(base64.b64decode(data), kind).reshape(shape)
    return array.astype(np.float32 if array.itemsize == 4 else float)  # readers heed the precision


decode = json.JSONDecoder(object_hook=_unpacked).decode
