"""Names and counts in messages for people."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """Keeps text from the wire from forging a log line or steering a terminal."""
    return text if text.isprintable() else repr(text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Sequence[str], most: int = 12, width: int | None = 40) -> str:
    """The first few, each in quotes and cut to the width."""
    return ", ".join(repr(name)[:width] for name in names[:most]) + (", ..." if len(names) > most else "")
