"""A cache that no stream of topics or names can grow."""

from typing import Any

_ENTRY_BYTES = 100  # a dictionary slot, and the header of a key


class BoundedCache:
    """Starts afresh when full, which costs a hit nothing. Read `entries` directly; write with `put`."""

    def __init__(self, max_bytes: int) -> None:
        self.entries: dict[Any, Any] = {}
        self.bytes_written = 0  # ever
        self._max_bytes = max_bytes
        self._full_at = max_bytes

    def put(self, key: object, value: object, size: int) -> None:
        """`size` estimates the bytes that the entry alone keeps alive."""
        if self.bytes_written > self._full_at:
            self.entries.clear()
            self._full_at = self.bytes_written + self._max_bytes
        self.bytes_written += size + _ENTRY_BYTES
        self.entries[key] = value
