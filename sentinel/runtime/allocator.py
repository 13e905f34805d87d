"""Keeps the C library from hoarding freed memory."""

import ctypes

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_BYTES = 4 << 20  # more than the buffers of a batch, which should be used again


def limit_free_memory() -> None:
    """After one large scrape or array, glibc would keep up to 64 MB for each thread. Other libraries lack the call."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, _BYTES)
        mallopt(_M_TRIM_THRESHOLD, _BYTES)
