"""Bounds on what one message may hold. They lie well above real use, and keep a bad message from stalling the rest."""

from sentinel.ingest.decode.rejections import RejectedError

MAX_NESTING = 32
MAX_NAME_LENGTH = 2048  # characters, of an entity or of a series with its tags
MAX_READING_FIELDS = 20_000  # in one JSON object or one line
MAX_READINGS = 100_000  # objects or lines in a message
MAX_BUCKETS = 10_000  # of a histogram that comes in one piece
MAX_MESSAGE_FIELDS = 1_000_000
MAX_MESSAGE_NAME_BYTES = 256 << 20  # of new names: a long key or tag is repeated in the name of every field under it


def check_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise RejectedError("too_many_fields", f"over {limit:,} {what}")


def check_name_length(length: int) -> None:
    if length > MAX_NAME_LENGTH:
        raise name_too_long()


def name_too_long() -> RejectedError:
    return RejectedError("name_too_long", f"a name of over {MAX_NAME_LENGTH:,} characters")
