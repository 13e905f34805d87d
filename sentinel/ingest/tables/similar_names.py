"""Names are never merged, so those that differ only by a slip of typing are pointed out."""

import unicodedata
from collections.abc import Iterable

_SHOWN = 3


def loosely(name: str) -> str:
    """What is left of a name when slips are set aside."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def similar_name_notes(names: Iterable[str]) -> list[str]:
    seen: dict[str, str] = {}
    pairs = [(first, name) for name in sorted(names) if (first := seen.setdefault(loosely(name), name)) != name]
    return [f"{first!r} and {name!r} are spelled differently, and were kept apart" for first, name in pairs[:_SHOWN]]
