"""Asks the processor for memory before it is needed. A hint: it changes no result, and no address can fault."""

from typing import Any

import numpy as np

from sentinel.common.kernel import kernel, prefetch_line

_CACHE_LINE = 64


@kernel
def prefetch(rows: Any, row: int, first: int, end: int) -> None:
    """Those bytes of a row of an array."""
    start = np.int64(rows.ctypes.data) + row * rows.itemsize
    for line in range((start + first) // _CACHE_LINE, (start + end - 1) // _CACHE_LINE + 1):
        prefetch_line(line * _CACHE_LINE)
