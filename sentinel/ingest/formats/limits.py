"""Bounds on what one message may hold. They lie well above real use, and keep a bad message from stalling the rest."""

from sentinel.ingest.rejections import RejectedError

MAX_NESTING = 32
MAX_NAME_LENGTH = 512  # characters, of an entity or of a series with its tags
MAX_READING_FIELDS = 20_000  # in one JSON object or one line
MAX_READINGS = 100_000  # objects or lines in a message
MAX_MESSAGE_FIELDS = 1_000_000


def check_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise RejectedError("too_many_fields", f"over {limit:,} {what}")
