"""Settings of the payload decoder."""

from typing import Annotated

from msgspec import Meta

from sentinel.section import Section


class IngestSettings(Section, frozen=True):
    max_message_bytes: Annotated[int, Meta(gt=0)] = 16 << 20
