"""How long a classic NetCDF file should be. Its library reads zeros past the end of one."""

import math
import sys
from pathlib import Path

_SIZES = (0, 1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8)  # by the number of the type


def needed_bytes(path: Path) -> int:
    """Where the header says that the last value ends."""
    with path.open("rb") as file:
        version = file.read(4)[3]

        def number(size: int = 8 if version == 5 else 4) -> int:
            if len(data := file.read(size)) < size:
                raise EOFError
            return int.from_bytes(data, signed=True)

        def skip(size: int) -> None:
            file.seek(size + -size % 4, 1)

        def entries() -> range:
            number(4)
            return range(number())

        def skip_attributes() -> None:
            for _ in entries():
                skip(number())
                skip(_SIZES[number(4)] * number())

        try:
            records, lengths, variables = number(), [], []
            for _ in entries():
                skip(number())
                lengths.append(number())
            skip_attributes()
            for _ in entries():
                skip(number())
                shape = [lengths[number()] for _ in range(number())]
                skip_attributes()
                size = _SIZES[number(4)] * math.prod(filter(None, shape))
                number()
                variables.append((number(4 if version == 1 else 8), size, 0 in shape))
        except (EOFError, IndexError):
            return sys.maxsize
    sizes = [size for _, size, recurs in variables if recurs]
    stride = sum(size + -size % 4 * (len(sizes) > 1) for size in sizes)
    ends = (start + size + recurs * (records - 1) * stride for start, size, recurs in variables)
    return max(ends, default=0)
