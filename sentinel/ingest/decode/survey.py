"""What the decoder understood of each topic, and why it refused the rest."""

from collections.abc import Iterable
from itertools import islice
from operator import attrgetter

import msgspec

from sentinel.common.series_names import LABEL_TAGS, shortest_names
from sentinel.ingest.decode.layouts import Layout
from sentinel.ingest.decode.rejections import ROUTINE_REASONS
from sentinel.ingest.formats.names import valid_name
from sentinel.ingest.formats.reading import Format
from sentinel.ingest.mqtt.message import Message

_MAX_TOPICS = 5_000
_MAX_SERIES = 100_000
_LONGEST_TEXT = 500
_ROOM_FOR_REFUSALS = 200  # topics past the limit, since these are the ones that people look for


class Refusal(msgspec.Struct):
    count: int
    detail: str  # of the latest


class TopicReport(msgspec.Struct):
    topic: str
    messages: int = 0
    last_seen: float = 0.0
    formats: list[str] = []
    entities: dict[str, dict[str, str]] = {}  # by entity and series: "gauge", "counter" or "ignored"
    refusals: dict[str, Refusal] = {}  # by reason
    left_out: dict[str, str] = {}  # why, for each series that is "ignored"


class Survey:
    """Watches a decoder, in bounded memory: `decoder.decode(messages, arrived, survey)`."""

    def __init__(self, max_topics: int = _MAX_TOPICS, max_series: int = _MAX_SERIES) -> None:
        self.is_partial = False  # some topics or series found no room
        self.label_tags = frozenset(LABEL_TAGS)
        self.now = 0.0  # for `last_seen`
        self._latest: tuple[str, Layout] | None = None
        self._reports: dict[str, TopicReport] = {}
        self._max_topics = max_topics
        self._room = max_series

    def counting(self, messages: Iterable[Message]) -> Iterable[Message]:
        for message in messages:
            if report := self._report(message.topic):
                report.messages += 1
            yield message

    def read_as(self, topic: str, format_name: str) -> TopicReport | None:
        report = self._report(topic)
        if report and format_name not in report.formats:
            report.formats.append(format_name)
        return report

    def understood(self, topic: str, kind: Format, layout: Layout) -> None:
        if self._latest and self._latest[1] is layout and self._latest[0] == topic:
            return
        self._latest, report = (topic, layout), self.read_as(topic, kind.name)
        if report is None:
            return
        shape = layout.shape
        series = report.entities.get(shape.entity, {})
        found = {name: "counter" if name in shape.counters else "gauge" for name in shape.names}
        found |= dict.fromkeys(layout.columns.ignored, "ignored")
        new = [item for item in found.items() if item[0] not in series]
        self.is_partial |= len(new) > self._room
        if new and self._room:
            series.update(islice(new, self._room))
            report.entities[shape.entity] = series
            report.left_out.update(item for item in layout.columns.ignored.items() if item[0] in series)
            self._room = max(0, self._room - len(new))

    def refused(self, topic: str, reason: str, detail: str, count: int) -> None:
        report = self._reports.get(topic)
        if report and (earlier := report.refusals.get(reason)) and earlier.detail == detail:
            earlier.count += count  # some devices give cause in every message
            report.last_seen = self.now
        elif report := self._report(topic, 0 if reason in ROUTINE_REASONS else _ROOM_FOR_REFUSALS):
            earlier = report.refusals.get(reason)
            total = count + (earlier.count if earlier else 0)
            report.refusals[reason] = Refusal(total, valid_name(detail[:_LONGEST_TEXT]))

    @property
    def is_full(self) -> bool:
        return len(self._reports) >= self._max_topics

    def drop_unseen_since(self, time: float) -> None:
        for topic in [topic for topic, report in self._reports.items() if report.last_seen < time]:
            self._room += sum(map(len, self._reports.pop(topic).entities.values()))
            self.is_partial, self._latest = False, None

    def reports(self) -> list[TopicReport]:
        return [self._as_learned(report) for report in sorted(self._reports.values(), key=attrgetter("topic"))]

    def _as_learned(self, report: TopicReport) -> TopicReport:
        """With the names that the engine gives, as far as one topic shows them."""
        entities = {}
        for entity, kinds in dict(report.entities).items():
            entities[entity] = kinds = dict(kinds)
            if any("{" in name for name in kinds):
                learned = {name: () for name, kind in kinds.items() if kind != "ignored"}
                named = shortest_names(learned, self.label_tags)
                entities[entity] = {named[name][0] if name in named else name: kind for name, kind in kinds.items()}
        return msgspec.structs.replace(report, entities=entities)

    def _report(self, topic: str, more_room: int = 0) -> TopicReport | None:
        topic = topic[:_LONGEST_TEXT]
        if (report := self._reports.get(topic)) is None:
            if len(self._reports) >= self._max_topics + more_room:
                self.is_partial = True
                return None
            report = self._reports[topic] = TopicReport(valid_name(topic))
        report.last_seen = self.now
        return report
