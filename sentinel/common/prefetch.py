"""Asks the processor for memory before it is needed. A hint: it changes no result, and no address can fault."""

from typing import Any

import numpy as np

from sentinel.common.kernel import kernel, prefetch_line

CACHE_LINE = 64


@kernel
def prefetch(rows: Any, row: int, first: int, end: int) -> None:
    """Those bytes of a row of an array. The count of requests does not depend on the row, so it takes no branch."""
    start = np.int64(rows.ctypes.data) + row * rows.itemsize
    for offset in range(first, end - 1, CACHE_LINE):
        prefetch_line(start + offset)
    prefetch_line(start + end - 1)
