"""A JSON object for each notification, published on the daemon's own broker."""

from collections.abc import Sequence

from sentinel.common.errors import UserError
from sentinel.ingest.mqtt.publisher import Publisher, TooLargeError
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.notify.outbox import Notification
from sentinel.notify.sender import Sender, SendError, as_json
from sentinel.notify.settings import TopicSettings

_PATIENCE = 10.0  # seconds


class Topic(Sender):
    """Connects for each delivery: they are rare, and ingest's connection must never wait for one."""

    def __init__(self, settings: TopicSettings, page_url: str, broker: BrokerSettings) -> None:
        self._topic, self._page_url, self._broker = settings.topic, page_url, broker

    def send(self, notifications: Sequence[Notification]) -> None:
        try:
            with Publisher(self._broker, _PATIENCE) as publisher:
                for notification in notifications:
                    publisher.send(self._topic, as_json(notification, self._page_url))
        except UserError as error:
            raise SendError(str(error), refused=isinstance(error, TooLargeError)) from None
