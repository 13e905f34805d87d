"""Surveys a broker for a moment, and puts the result into words."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from zoneinfo import ZoneInfo

from sentinel.common.errors import UserError
from sentinel.common.text import counted, printable
from sentinel.ingest.decode.decoder import Decoder
from sentinel.ingest.decode.rejections import Rejections
from sentinel.ingest.decode.sparkplug_nodes import SparkplugMessages, SparkplugReader, SparkplugState
from sentinel.ingest.decode.survey import Survey, TopicReport
from sentinel.ingest.mqtt.connection import explain_no_answer
from sentinel.ingest.mqtt.message import Message
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.ingest.mqtt.subscriber import Subscriber
from sentinel.ingest.settings import IngestSettings

_CONNECT_SECONDS = 3.0
_POLL_SECONDS = 0.1
_SERIES_SHOWN = 8


class _Unlogged(Rejections):
    """The survey tells of every rejection, so the log need not."""

    def record(self, reason: str, source: str, detail: str, count: int = 1, payload: bytes = b"") -> None:
        pass


def listen(broker: BrokerSettings, settings: IngestSettings, zone: ZoneInfo, seconds: float) -> Survey:
    """Survey `seconds` of traffic, or less after Ctrl-C. Nothing is learned or published."""
    survey, decoder = Survey(), Decoder(settings, zone, _Unlogged())
    sparkplug = SparkplugReader(SparkplugState(settings))

    def take(messages: Sequence[Message]) -> None:
        decoder.decode(messages, time.time(), survey)
        sparkplug.read(SparkplugMessages(time.time(), [(m.topic, m.payload) for m in decoder.of_sparkplug]), survey)
        for refusal in sparkplug.take_refusals():
            survey.refused(*refusal)

    subscriber = Subscriber(broker, max_bytes=settings.max_message_bytes, ingest=settings)
    with contextlib.closing(subscriber), contextlib.suppress(KeyboardInterrupt):
        deadline, untried = time.monotonic() + _CONNECT_SECONDS, subscriber.problem
        while subscriber.problem:
            if time.monotonic() > deadline:
                raise UserError(explain_no_answer(broker) if subscriber.problem == untried else subscriber.problem)
            take(subscriber.poll(_POLL_SECONDS))
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            take(subscriber.poll(_POLL_SECONDS))
    return survey


def describe_survey(survey: Survey, everything: bool = False) -> Iterator[str]:
    reports = survey.reports()
    if not reports:
        yield "No message arrived. Check the broker and --topic, or listen for longer with --seconds."
        return
    for report in reports:
        yield from _describe_topic(report, None if everything else _SERIES_SHOWN)
    series = {
        (entity, name)
        for report in reports
        for entity, kinds in report.entities.items()
        for name, kind in kinds.items()
        if kind != "ignored"
    }
    yield ""
    yield f"Topics: {len(reports):,}. Entities: {len({entity for entity, _ in series}):,}. Series: {len(series):,}."
    if any(report.left_out for report in reports):
        yield "To learn what is ignored, name it in keep_series under [ingest], or in keep in a topic rule."
    if survey.is_partial:
        yield "There was more than can be listed; narrow it down with --topic."


def _describe_topic(report: TopicReport, shown: int | None) -> Iterator[str]:
    facts = [*report.formats, counted(report.messages, "message")]
    yield f"{printable(report.topic)}  ({', '.join(facts)})"
    for entity, kinds in report.entities.items():
        yield f"  entity {printable(entity)}"
        learned = [f"{kind:8}{printable(name)}" for name, kind in kinds.items() if kind != "ignored"]
        ignored = [f"ignored {printable(name)}  ({why})" for name, why in report.left_out.items() if name in kinds]
        for lines in (learned, ignored):
            yield from (f"    {line}" for line in lines[:shown])
            if shown and len(lines) > shown:
                yield f"    and {len(lines) - shown:,} more (--all lists them)"
    for reason, refusal in report.refusals.items():
        yield f"  rejected {refusal.count:,} ({reason}): {printable(refusal.detail)}"
