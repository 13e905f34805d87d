"""A JSON object for each notice, posted to a URL."""

from collections.abc import Sequence

from sentinel.notify.endpoint import Endpoint
from sentinel.notify.outbox import Notice
from sentinel.notify.sender import Sender, as_json
from sentinel.notify.settings import WebhookSettings


class Webhook(Sender):
    at_once = 1

    def __init__(self, settings: WebhookSettings, page_url: str) -> None:
        self._endpoint, self._page_url = Endpoint(settings), page_url

    def send(self, notices: Sequence[Notice]) -> None:
        for notice in notices:
            self._endpoint.post(as_json(notice, self._page_url))
