"""Hands each MQTT message to its decoder, and returns entries for the journal. It knows nothing of the state."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Protocol
from zoneinfo import ZoneInfo

import msgspec

from sentinel.common.annotations import Annotate
from sentinel.common.requests import Requests
from sentinel.common.samples import Batch, Renamings
from sentinel.ingest.decode.decoder import REASONS, Decoder
from sentinel.ingest.decode.rejections import Rejections
from sentinel.ingest.decode.sampler import Sampler
from sentinel.ingest.decode.sparkplug_nodes import SparkplugMessages
from sentinel.ingest.decode.survey import Refusal
from sentinel.ingest.http.push import UNSUPPORTED, Push, Receipt
from sentinel.ingest.mqtt.message import Message
from sentinel.ingest.mqtt.stamps import Stamp
from sentinel.ingest.settings import IngestSettings
from sentinel.visitors.settings import VisitorSettings

if TYPE_CHECKING:
    from sentinel.ingest.access_logs.decoder import AccessDecoder
    from sentinel.ingest.http.decoder import PushDecoder

Decoded = Batch | Requests | Renamings | SparkplugMessages | Annotate

_OF_VISITORS = ("unreadable_request", "repeated_requests")


class DispatchSettings(Protocol):
    """The sections of the settings that bear on reading a message."""

    @property
    def ingest(self) -> IngestSettings: ...

    @property
    def label_tags(self) -> frozenset[str]: ...

    @property
    def visitors(self) -> VisitorSettings: ...

    @property
    def zone(self) -> ZoneInfo: ...


class Topic(msgspec.Struct):
    topic: str
    sampled: int
    last_seen: float
    formats: list[str]
    entities: dict[str, dict[str, str]]
    refusals: dict[str, Refusal]
    left_out: dict[str, str] = {}


class Inputs(msgspec.Struct):
    messages: int = 0
    rejected: dict[str, int] = {}
    partial: bool = False
    topics: list[Topic] = []
    crowded: list[str] = []  # the patterns that have more topics or series than are listed


class Dispatcher:
    def __init__(self, settings: DispatchSettings) -> None:
        self.messages = 0
        self.stamps: list[Stamp] = []  # to confirm once the latest call's entries are safe
        self.rejections = Rejections((*REASONS, *_OF_VISITORS, UNSUPPORTED))
        self._sampler = Sampler()
        self.rejections.listener = self._sampler.survey.refused
        self.configure(settings)

    def configure(self, settings: DispatchSettings) -> None:
        self._settings, self._decoder = settings, Decoder(settings.ingest, settings.zone, self.rejections)
        self._sampler.survey.label_tags = settings.label_tags
        self.__dict__.pop("access", None)
        self.__dict__.pop("_pushes", None)

    def warm_up(self) -> None:
        """Load or compile the kernels, so that the first message does not wait for them."""
        decoder = Decoder(IngestSettings(), self._settings.zone, Rejections(REASONS))
        decoder.decode([Message("metrics/a", b'{"name":"b","value":1}')], 0.0)  # with a slot that is pinned

    def decode(self, messages: Sequence[Message], arrived: float, catching_up: bool = False) -> list[Decoded]:
        """At most one batch of samples. Never raises: what is bad is counted."""
        self.messages += len(messages)
        self._sampler.survey.now = arrived
        batch = self._decoder.decode(messages, arrived)
        batch.catching_up = catching_up
        entries: list[Decoded] = [Renamings(arrived, self._decoder.renamings)] if self._decoder.renamings else []
        entries += self._decoder.events
        if batch.shapes:
            entries.append(batch)
        if self._decoder.withdrawals:  # after the batch, which may hold their last samples
            entries.append(Renamings(arrived, self._decoder.withdrawals))
        if of_sparkplug := self._decoder.of_sparkplug:
            entries.append(
                SparkplugMessages(arrived, [(each.topic, each.payload) for each in of_sparkplug], catching_up)
            )
        if self._decoder.of_visitors:
            entries += self.access.decode(self._decoder.of_visitors, arrived, catching_up)
        self.stamps = self.access.stamps if self._decoder.of_visitors else []
        self._sampler.sample(self._decoder, messages, arrived)
        return entries

    def decode_push(self, push: Push, arrived: float) -> Receipt:
        """Raises RejectedError, once it is counted."""
        self.messages += 1
        self._sampler.survey.now = arrived
        return self._pushes.decode(push, arrived)

    def inputs(self) -> Inputs:
        """For any thread. The topics' tables are live, so encode them in one call rather than walk through them."""
        survey = self._sampler.survey
        topics = [Topic(*msgspec.structs.astuple(report)) for report in survey.reports()]
        rejected = {reason: count for reason, count in dict(self.rejections.counts).items() if count}
        return Inputs(self.messages, rejected, survey.is_partial, topics, sorted(survey.crowded.copy()))

    @cached_property
    def _pushes(self) -> "PushDecoder":
        from sentinel.ingest.http.decoder import PushDecoder

        return PushDecoder(self._settings.ingest, self.rejections, self._sampler.survey)

    @cached_property
    def access(self) -> "AccessDecoder":
        """Made at the first request, so that a daemon without a website does not pay for it."""
        from sentinel.ingest.access_logs.decoder import AccessDecoder

        settings = self._settings
        return AccessDecoder(settings.visitors, settings.zone, self.rejections, settings.ingest.max_message_bytes)
