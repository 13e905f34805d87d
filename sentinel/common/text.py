"""Names and counts in messages for people."""

import unicodedata
from collections.abc import Iterable, Sequence

_STROKES = str.maketrans("øłđħı", "oldhi")  # letters whose marks Unicode does not take apart


def printable(text: str) -> str:
    """Keeps text from the wire from forging a log line or steering a terminal."""
    return text if text.isprintable() else repr(text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Sequence[str], most: int = 12, width: int | None = 40) -> str:
    """The first few, each in quotes and cut to the width."""
    return ", ".join(repr(name)[:width] for name in names[:most]) + (", ..." if len(names) > most else "")


def folded(text: str) -> str:
    """As a search compares it.

    >>> folded("Zürich, Łódź, Straße")
    'zurich, lodz, strasse'
    """
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text).casefold().translate(_STROKES)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def holding(names: Iterable[str], search: str) -> list[str]:
    """The names in which a search finds its text."""
    wanted = folded(search)
    return [name for name in names if wanted in folded(name)] if wanted else list(names)
