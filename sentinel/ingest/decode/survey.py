"""What the decoder understood of each topic, and why it refused the rest."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from operator import attrgetter

import msgspec

from sentinel.common.series_names import LABEL_TAGS, shortest_names
from sentinel.ingest.decode.layouts import Layout
from sentinel.ingest.decode.topics import is_fault, pattern_of
from sentinel.ingest.formats.names import valid_name
from sentinel.ingest.formats.reading import Format
from sentinel.ingest.mqtt.message import Message

_MAX_TOPICS = 5_000
_MAX_SERIES = 100_000
_LONGEST_TEXT = 500
_EXCERPT = 200  # bytes of a refused message
_ROOM_FOR_FAULTS = 200  # topics past the limit, since these are the ones that people look for
_PLACE_OF_AN_ERROR = re.compile(r"\((?:byte|char) (\d{1,10})\)$")


class Refusal(msgspec.Struct):
    count: int
    detail: str  # of the latest, as are the rest
    time: float = 0.0
    is_fault: bool = True  # else it is routine on a healthy broker
    text: str = ""  # of the message, if it was at fault


class TopicReport(msgspec.Struct):
    topic: str
    messages: int = 0
    last_seen: float = 0.0
    formats: list[str] = []
    entities: dict[str, dict[str, str]] = {}  # by entity and series: "gauge", "counter" or "ignored"
    refusals: dict[str, Refusal] = {}  # by reason
    left_out: dict[str, str] = {}  # why, for each series that is "ignored"


class _Room:
    """Shared among patterns. Each may take as much as it leaves free, so one alone takes `most`, and never all."""

    def __init__(self, most: int) -> None:
        self.taken = Counter[str]()
        self._free = 2 * most

    def left_for(self, pattern: str) -> int:
        return (self._free - self.taken[pattern] + 1) // 2

    def take(self, pattern: str, count: int) -> None:
        self._free -= count
        self.taken[pattern] += count
        if not self.taken[pattern]:
            del self.taken[pattern]


class Survey:
    """Watches a decoder, in bounded memory: `decoder.decode(messages, arrived, survey)`."""

    def __init__(self, max_topics: int = _MAX_TOPICS, max_series: int = _MAX_SERIES) -> None:
        """The limits are for the topics of one pattern."""
        self.is_partial = False  # some topics or series found no room
        self.crowded: set[str] = set()  # the patterns of those
        self.label_tags = frozenset(LABEL_TAGS)
        self.now = 0.0  # for `last_seen`
        self._latest: tuple[str, Layout] | None = None
        self._reports: dict[str, TopicReport] = {}
        self._topics, self._series = _Room(max_topics), _Room(max_series)

    def counting(self, messages: Iterable[Message]) -> Iterable[Message]:
        for message in messages:
            if report := self.report_on(message.topic):
                report.messages += 1
            yield message

    def read_as(self, topic: str, format_name: str) -> TopicReport | None:
        report = self.report_on(topic)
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
        if not new:
            return
        pattern = pattern_of(report.topic)
        room = max(self._series.left_for(pattern), 0)
        if len(new) > room:
            self._note_crowding(pattern)
        if room:
            series.update(islice(new, room))
            report.entities[shape.entity] = series
            report.left_out.update(item for item in layout.columns.ignored.items() if item[0] in series)
            self._series.take(pattern, min(len(new), room))

    def refused(self, topic: str, reason: str, detail: str, count: int, payload: bytes = b"") -> None:
        report = self._reports.get(topic)
        if report and (earlier := report.refusals.get(reason)) and earlier.detail == detail:
            earlier.count += count  # some devices give cause in every message
            earlier.time = report.last_seen = self.now
            if earlier.is_fault:
                earlier.text = _excerpt(payload, detail)
        elif report := self.report_on(topic, _ROOM_FOR_FAULTS * (at_fault := is_fault(reason, topic))):
            earlier, text = report.refusals.get(reason), _excerpt(payload, detail) if at_fault else ""
            total = count + (earlier.count if earlier else 0)
            report.refusals[reason] = Refusal(total, valid_name(detail[:_LONGEST_TEXT]), self.now, at_fault, text)

    def is_unread(self, topic: str) -> bool:
        """It is listed, but none of its messages has been looked at."""
        return topic in self._reports and not self._reports[topic].messages

    def count_like(self, topic: str) -> int:
        return self._topics.taken[pattern_of(topic)]

    def drop_unseen_since(self, time: float, if_crowded: float) -> None:
        for topic, report in list(self._reports.items()):
            if report.last_seen >= max(time, if_crowded):
                continue
            if report.last_seen < (if_crowded if (pattern := pattern_of(report.topic)) in self.crowded else time):
                self._topics.take(pattern, -1)
                self._series.take(pattern, -sum(map(len, self._reports.pop(topic).entities.values())))
                self._latest = None
        self.crowded = {one for one in self.crowded if min(self._topics.left_for(one), self._series.left_for(one)) <= 0}
        self.is_partial = bool(self.crowded)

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
        return msgspec.structs.replace(report, entities=entities, refusals=dict(report.refusals))

    def report_on(self, topic: str, more_room: int = 0) -> TopicReport | None:
        """Lists the topic, if there is room."""
        topic = topic[:_LONGEST_TEXT]
        if (report := self._reports.get(topic)) is None:
            pattern = pattern_of(name := valid_name(topic))
            if self._topics.left_for(pattern) + more_room <= 0:
                self._note_crowding(pattern)
                return None
            self._topics.take(pattern, 1)
            report = self._reports[topic] = TopicReport(name)
        report.last_seen = self.now
        return report

    def _note_crowding(self, pattern: str) -> None:
        self.is_partial = True
        if pattern in self._topics.taken:
            self.crowded.add(pattern)


def _excerpt(payload: bytes, detail: str) -> str:
    """Around the place that a parser has named, or else the beginning."""
    place = _PLACE_OF_AN_ERROR.search(detail) if len(payload) > _EXCERPT else None
    start = max(int(place[1]) - _EXCERPT // 2, 0) if place else 0
    text = payload[start : start + _EXCERPT].decode(errors="backslashreplace")
    return "…" * (start > 0) + text + "…" * (len(payload) > start + _EXCERPT)
