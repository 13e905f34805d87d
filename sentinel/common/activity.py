"""What the process is busy with, for whoever asks while it starts."""

from collections.abc import Iterator
from contextlib import contextmanager

_activities = ["setting up"]


@contextmanager
def busy_with(activity: str) -> Iterator[None]:
    _activities.append(activity)
    try:
        yield
    finally:
        _activities.remove(activity)


def current_activity() -> str:
    """The innermost."""
    return _activities[-1]
