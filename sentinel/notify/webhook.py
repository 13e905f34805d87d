"""A JSON object for each notification, posted to a URL."""

from collections.abc import Sequence

from sentinel.notify.endpoint import Endpoint
from sentinel.notify.outbox import Notification
from sentinel.notify.sender import Sender, as_json
from sentinel.notify.settings import WebhookSettings


class Webhook(Sender):
    at_once = 1

    def __init__(self, settings: WebhookSettings, page_url: str) -> None:
        self._endpoint, self._page_url = Endpoint(settings), page_url

    def send(self, notifications: Sequence[Notification]) -> None:
        for notification in notifications:
            self._endpoint.post(as_json(notification, self._page_url))
