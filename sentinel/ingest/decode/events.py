"""An event such as a deploy, as a request's body or an MQTT message tells of it."""

import math
from zoneinfo import ZoneInfo

import msgspec
import numpy as np

from sentinel.common.annotations import KEPT_SECONDS, Annotation, Length, Match, Selector, Text, Word
from sentinel.common.units import WEEK
from sentinel.ingest.formats.times import Clock, epoch_seconds

TOPIC = "sentinel/events"

_LARGEST = 16 << 10  # bytes; far more than the limits on the fields allow


class EventBody(msgspec.Struct, forbid_unknown_fields=True):
    match: Match | None = None
    labels: Selector = {}
    kind: Word = "deploy"
    text: Text = ""
    time: float | str | None = None  # now
    seconds: Length = 0.0

    def annotation(self, now: float) -> Annotation:
        """Raises ValueError."""
        if self.match is None and not self.labels:
            raise ValueError('say which entities with `match` or `labels`; "match": "*" stands for all')
        time = now if self.time is None else _read_time(self.time, now)
        if not now - KEPT_SECONDS <= time <= now + WEEK:
            raise ValueError("`time` must lie within the last 90 days or the next 7")
        return Annotation(time, self.match or "*", self.kind, self.text, self.labels, self.seconds)


def read_event(payload: bytes, now: float) -> Annotation:
    """Raises ValueError."""
    if len(payload) > _LARGEST:
        raise ValueError(f"an event is over {_LARGEST:,} bytes")
    return msgspec.json.decode(payload, type=EventBody).annotation(now)


def _read_time(written: float | str, now: float) -> float:
    number = Clock(ZoneInfo("UTC"), now).read(written, zone_known=False)
    if number is None or not math.isfinite(number):
        raise ValueError("`time` must be an epoch number, or ISO 8601 with a zone, such as 2027-03-14T09:00:00Z")
    return float(epoch_seconds(np.array([number]))[0])
