"""Keeps text from the wire from forging a log line or steering a terminal."""


def printable(text: str) -> str:
    return text if text.isprintable() else repr(text)
