"""A cache that no stream of topics or names can grow."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

Result = TypeVar("Result")

_KEYS_BYTES = 4 << 20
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

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """What is put in meanwhile is taken out again."""
        count, written = len(self.entries), self.bytes_written
        yield
        while len(self.entries) > count:
            self.entries.popitem()
        self.bytes_written = written


def cached_by_keys(work: Callable[[tuple[str, ...]], Result]) -> Callable[[tuple[str, ...]], Result]:
    """For what depends on nothing but an object's keys, which may be many, long, and new in every message."""
    cache = BoundedCache(_KEYS_BYTES)

    def look_up(keys: tuple[str, ...]) -> Result:
        try:
            found: Result = cache.entries[keys]
        except KeyError:
            found = work(keys)
            cache.put(keys, found, sum(map(len, keys)) + _ENTRY_BYTES * (len(keys) + 3))
        return found

    return look_up
