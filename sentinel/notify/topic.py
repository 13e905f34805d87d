"""A JSON object for each notice, published on the daemon's own broker."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress

from msgspec.structs import replace

from sentinel.errors import UserError
from sentinel.ingest.broker_settings import BrokerSettings
from sentinel.ingest.publisher import Publisher
from sentinel.notify.outbox import Notice
from sentinel.notify.sender import Sender, SendError, as_json
from sentinel.notify.settings import TopicSettings

_PATIENCE = 10.0  # seconds


class Topic(Sender):
    """Connects for each delivery: they are rare, and ingest's connection must never wait for one."""

    def __init__(self, settings: TopicSettings, page_url: str, broker: BrokerSettings) -> None:
        self._topic, self._page_url, self._broker = settings.topic, page_url, broker

    def send(self, notices: Sequence[Notice]) -> None:
        try:
            with ExitStack() as stack:
                publisher = self._connect(stack)
                for notice in notices:
                    publisher.send(self._topic, as_json(notice, self._page_url))
        except UserError as error:
            raise SendError(str(error)) from None

    def _connect(self, stack: ExitStack) -> Publisher:
        if self._broker.broker and self._broker.version == "auto":
            with suppress(UserError):  # only under MQTT 5 does a broker say that it threw a message away
                return stack.enter_context(Publisher(replace(self._broker, version="5"), _PATIENCE))
        return stack.enter_context(Publisher(self._broker, _PATIENCE))
