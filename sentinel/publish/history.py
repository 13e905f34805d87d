"""Publishes files, as fast as the broker acknowledges them."""

import time
from collections.abc import Iterator, Sequence
from zoneinfo import ZoneInfo

from sentinel.common.errors import UserError
from sentinel.ingest.mqtt.publisher import Publisher
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.ingest.tables.history import History
from sentinel.ingest.tables.source import Faults
from sentinel.publish.payload import messages


class HistoryPublisher:
    def __init__(self, settings: BrokerSettings, zone: ZoneInfo) -> None:
        self._settings, self._zone = settings, zone
        self.progress = 0.0
        self.rows = 0
        self.unheard = 0  # messages
        self.entities: set[str] = set()
        self.series: set[str] = set()
        self.problems: list[str] = []  # with the files; one with the broker is raised

    def publish(self, histories: Sequence[History]) -> None:
        """Returns once the broker has acknowledged every message."""
        with Publisher(self._settings) as publisher:
            for topic, payload, rows in self._messages(histories):
                publisher.send(topic, payload)
                self.rows += rows
        self.unheard = publisher.unheard

    def _messages(self, histories: Sequence[History]) -> Iterator[tuple[str, bytes, int]]:
        for done, history in enumerate(histories):
            faults, failure = Faults(), []
            try:
                for indexed in history.batches(self._zone, time.time(), faults):
                    yield from messages(indexed.batch, faults)
                    for shape in set(indexed.batch.shapes):
                        self.entities.add(shape.entity)
                        self.series.update(shape.names)
                    self.progress = (done + indexed.progress) / len(histories)
            except UserError as error:
                failure = [str(error)]
            self.problems += faults.messages() + failure
