"""What the decoder understood of each topic, and why it refused the rest."""

from collections.abc import Iterable
from itertools import islice

import msgspec

from sentinel.ingest.formats.names import valid_name
from sentinel.ingest.formats.reading import Format
from sentinel.ingest.layouts import Layout
from sentinel.ingest.message import Message

_MAX_TOPICS = 5_000
_MAX_SERIES = 100_000


class Refusal(msgspec.Struct):
    count: int
    detail: str  # of the latest


class TopicReport(msgspec.Struct):
    topic: str
    messages: int = 0
    formats: list[str] = []
    entities: dict[str, dict[str, str]] = {}  # by entity and series: "gauge", "counter" or "ignored"
    refusals: dict[str, Refusal] = {}  # by reason


class Survey:
    """Watches a decoder, in bounded memory: `decoder.decode(messages, arrived, survey)`."""

    def __init__(self, max_topics: int = _MAX_TOPICS, max_series: int = _MAX_SERIES) -> None:
        self.is_partial = False  # some topics or series found no room
        self._reports: dict[str, TopicReport] = {}
        self._max_topics = max_topics
        self._room = max_series

    def counting(self, messages: Iterable[Message]) -> Iterable[Message]:
        for message in messages:
            if report := self._report(message.topic):
                report.messages += 1
            yield message

    def understood(self, topic: str, kind: Format, layout: Layout) -> None:
        report = self._report(topic)
        if report is None:
            return
        if kind.name not in report.formats:
            report.formats.append(kind.name)
        shape = layout.shape
        series = report.entities.get(shape.entity, {})
        found = {name: "counter" if name in shape.counters else "gauge" for name in shape.names}
        found |= dict.fromkeys(layout.columns.ignored, "ignored")
        new = [item for item in found.items() if item[0] not in series]
        self.is_partial |= len(new) > self._room
        if new and self._room:
            series.update(islice(new, self._room))
            report.entities[shape.entity] = series
            self._room = max(0, self._room - len(new))

    def refused(self, topic: str, reason: str, detail: str, count: int) -> None:
        if report := self._report(topic):
            earlier = report.refusals.get(reason)
            report.refusals[reason] = Refusal(count + (earlier.count if earlier else 0), valid_name(detail))

    def reports(self) -> list[TopicReport]:
        return [self._reports[topic] for topic in sorted(self._reports)]

    def _report(self, topic: str) -> TopicReport | None:
        if topic not in self._reports:
            if len(self._reports) >= self._max_topics:
                self.is_partial = True
                return None
            self._reports[topic] = TopicReport(valid_name(topic))
        return self._reports[topic]
