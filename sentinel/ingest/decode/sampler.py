"""Keeps a survey of live traffic by reading a few messages twice, within a fixed share of the time."""

import random
import time
from collections.abc import Sequence

from sentinel.common.units import DAY, MINUTE
from sentinel.ingest.decode.decoder import Decoder
from sentinel.ingest.decode.survey import Survey
from sentinel.ingest.mqtt.message import Message

_MAX_TOPICS, _MAX_SERIES = 2000, 20_000  # of one pattern
_SHARE = 0.003  # of each second
_RESERVE = 0.1  # seconds, for topics that have just appeared
_SURPLUS = 0.01  # seconds on top of that, for the others
_A_BATCH, _CANDIDATES = 20, 100  # messages
_FEW = 5  # topics of a pattern, which may borrow as much as the reserve when a flood of others has spent it
_KEPT, _KEPT_WHEN_FULL = DAY, 15 * MINUTE


class Sampler:
    def __init__(self) -> None:
        self.survey = Survey(_MAX_TOPICS, _MAX_SERIES)
        self._credit, self._credited = _RESERVE + _SURPLUS, time.monotonic()
        self._next_sweep = self._credited + MINUTE

    def sample(self, decoder: Decoder, messages: Sequence[Message], arrived: float) -> None:
        """Call it after the decoder has read the messages."""
        survey, now = self.survey, time.monotonic()
        self._credit, self._credited = min(self._credit + _SHARE * (now - self._credited), _RESERVE + _SURPLUS), now
        if now >= self._next_sweep:
            self._next_sweep = now + MINUTE
            survey.drop_unseen_since(arrived - _KEPT, arrived - _KEPT_WHEN_FULL)
        newcomers = decoder.newcomers
        for message in newcomers:
            if survey.report_on(message.topic) and self._credit > -_RESERVE * (
                survey.count_like(message.topic) <= _FEW
            ):
                self._look(decoder, message, arrived)
        if self._credit > _RESERVE:
            seen = {message.topic for message in newcomers}
            candidates = random.sample(messages, min(len(messages), _CANDIDATES))
            for message in sorted(candidates, key=lambda one: not survey.is_unread(one.topic))[:_A_BATCH]:
                if self._credit > _RESERVE and message.topic not in seen:
                    self._look(decoder, message, arrived)

    def _look(self, decoder: Decoder, message: Message, arrived: float) -> None:
        started = time.thread_time()
        decoder.look_again([message], arrived, self.survey)
        self._credit -= time.thread_time() - started
