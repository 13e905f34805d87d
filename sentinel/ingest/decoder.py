"""Turns MQTT messages into one batch of samples."""

from collections.abc import Iterable
from zoneinfo import ZoneInfo

import msgspec

from sentinel.ingest.message import Message
from sentinel.ingest.rejections import RejectedError, Rejections
from sentinel.ingest.settings import IngestSettings
from sentinel.samples import NO_TIME, Batch, Shape

REASONS = ("malformed", "too_large")

_own_payload = msgspec.json.Decoder(float | dict[str, float] | list[dict[str, float]])


class Decoder:
    def __init__(self, settings: IngestSettings, zone: ZoneInfo, rejections: Rejections) -> None:
        self._settings = settings
        self._rejections = rejections

    def decode(self, messages: Iterable[Message], arrived: float) -> Batch:
        """Never raises: a bad message is counted, and the others go on."""
        batch = Batch(arrived)
        for message in messages:
            try:
                self._add(message, batch)
            except RejectedError as error:
                self._rejections.record(error.reason, message.topic, str(error))
        return batch

    def _add(self, message: Message, batch: Batch) -> None:
        if len(message.payload) > self._settings.max_message_bytes:
            raise RejectedError("too_large", f"over {self._settings.max_message_bytes} bytes")
        try:
            body = _own_payload.decode(message.payload)
        except msgspec.DecodeError as error:
            raise RejectedError("malformed", str(error)) from None
        entity = message.topic.removeprefix("metrics/")
        if isinstance(body, float):
            entity, slash, name = entity.partition("/")
            body = {name if slash else "value": body}
        for reading in body if isinstance(body, list) else (body,):
            time = reading.pop("time", NO_TIME)
            batch.add_row(Shape(entity, tuple(reading)), time, reading.values())
