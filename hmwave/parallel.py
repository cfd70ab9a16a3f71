"""Using every core without letting the number of cores change a result.

BLAS is held to one thread, since its sums depend on how it splits them. Whole tasks are spread
over threads instead; NumPy releases the interpreter lock inside its kernels.
"""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from hmwave.arrays import Array

T = TypeVar("T")
U = TypeVar("U")

MOST_THREADS = 8  # past this they only queue for the interpreter lock
BLOCK_ROWS, BLOCK_VALUES = 1000, 500_000  # of one task; fixed, so as not to follow the cores
_state = threading.local()


def single_threaded_blas() -> AbstractContextManager[Any]:
    import scipy.linalg  # noqa: F401  # SciPy's own BLAS can only be limited once it is loaded

    # Freeing one large block stops glibc from handing work arrays back to the kernel, only to
    # fault them in again: a third of a fit's time.
    bytes(30_000_000)
    return threadpool_limits(1, "blas")


def threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MOST_THREADS)


def spread(task: Callable[[T], U], items: Iterable[T], worthwhile: bool = True) -> list[U]:
    """`map`, over threads. Tasks made of tiny array operations are faster without them."""
    work = list(items)
    if not worthwhile or len(work) < 2 or threads() == 1 or hasattr(_state, "nested"):
        return [task(item) for item in work]
    pool = ThreadPoolExecutor(threads(), initializer=setattr, initargs=(_state, "nested", True))
    try:
        return list(pool.map(task, work))
    finally:
        pool.shutdown(cancel_futures=True)  # so that Ctrl-C waits for no queued task


def in_blocks(task: Callable[[Array], Array], rows: Array, width: int = 1) -> Array:
    """`task` of all the rows, a block at a time; each row makes about `width` values."""
    step = max(min(BLOCK_ROWS, BLOCK_VALUES // max(width, 1)), 1)
    return np.concatenate(spread(task, np.array_split(rows, max(-(-len(rows) // step), 1))))
