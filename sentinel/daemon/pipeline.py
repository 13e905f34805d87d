"""The way from messages to events, and the lock under which other threads may look."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from sentinel.config import Settings
from sentinel.engine.alert import Event
from sentinel.engine.commands import Command
from sentinel.engine.engine import Engine
from sentinel.engine.intake import Fate
from sentinel.ingest.decoder import REASONS, Decoder
from sentinel.ingest.message import Message
from sentinel.ingest.rejections import Rejections

log = logging.getLogger(__name__)


class Pipeline:
    def __init__(self, settings: Settings) -> None:
        self.rejections = Rejections(REASONS)
        self.messages = 0
        self._decoder = Decoder(settings.ingest, settings.zone, self.rejections)
        self._engine = Engine(settings.detection, settings.zone)
        self._engine.warm_up()
        self._lock = threading.Lock()

    @contextmanager
    def reading(self) -> Iterator[Engine]:
        with self._lock:
            yield self._engine

    def take(self, messages: list[Message], arrived: float) -> None:
        batch = self._decoder.decode(messages, arrived)
        with self._lock:
            refused_before = int(self._engine.fates[Fate.SERIES_LIMIT])
            events = self._engine.feed(batch).events
            self.messages += len(messages)
            if refused := int(self._engine.fates[Fate.SERIES_LIMIT]) - refused_before:
                detail = "no room for a new series; see detection.max_series and detection.max_series_per_entity"
                self.rejections.record(Fate.SERIES_LIMIT.name.lower(), self._engine.layouts.refused, detail, refused)
        _announce(events)

    def submit(self, command: Command) -> None:
        with self._lock:
            events = self._engine.apply(command)
        _announce(events)


def _announce(events: list[Event]) -> None:
    for event in events:
        if event.change != "updated":
            log.log(logging.INFO if event.change == "closed" else logging.WARNING, "%s", event)
