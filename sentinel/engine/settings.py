"""Settings of the engine."""

from typing import Annotated

from msgspec import Meta

from sentinel.section import Section

Epsilon = Annotated[float, Meta(gt=0, lt=1)]


class DetectionSettings(Section, frozen=True):
    epsilon: Epsilon = 1e-5
