"""Makes a command's imports quicker."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collections() -> Iterator[None]:
    """What imports make is no garbage, yet the collector would go through it again and again."""
    is_first = not gc.get_freeze_count()  # later there may be garbage, which freezing would keep
    gc.disable()
    try:
        yield
    finally:
        if is_first:
            gc.freeze()
        gc.enable()
