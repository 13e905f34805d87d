"""What a subscriber asks its broker for, and what came of it."""

import logging
from collections.abc import Sequence

from paho.mqtt.client import Client
from paho.mqtt.reasoncodes import ReasonCode

from sentinel.ingest.mqtt.losses import DROPS_TOPIC
from sentinel.ingest.mqtt.message import UNNUMBERED, Message
from sentinel.ingest.mqtt.routing_keys import TopicResolver, widened
from sentinel.ingest.settings import IngestSettings

log = logging.getLogger(__name__)

_ADVICE = ": some forbid a filter that wide, so name your topics with --topic or mqtt.topics, as in --topic 'metrics/#'"


class Subscriptions:
    """The user's filters, and those that Sentinel adds and can do without.

    A broker may hang up over a filter, with or without a word. So they are asked for one at a time, and a new
    connection goes without those that were refused. The user's are asked for again at each renewal.
    """

    def __init__(
        self, topics: tuple[str, ...], earlier: tuple[str, ...], ingest: IngestSettings, watches_drops: bool
    ) -> None:
        self._topics, self._earlier, self._watches_drops = topics, earlier, watches_drops
        self._resolver = TopicResolver(ingest, topics)
        self._client: Client | None = None
        self._is_rabbitmq = False
        self._to_ask: list[str] = []  # the first is with the broker
        self._request: int | None = None  # its id
        self._refused: list[str] = []  # the latest last
        self._was_refused = False  # whether this connection has met a refusal
        self._suspect: str | None = None  # was unanswered when a connection ended

    @property
    def are_granted(self) -> bool:
        return self._client is not None and not self.refusal and self._to_ask in ([], [DROPS_TOPIC])

    @property
    def is_asking(self) -> bool:
        return bool(self._to_ask)

    @property
    def is_settled(self) -> bool:
        """Whether every request on this connection has been granted."""
        return not self._to_ask and not self._was_refused

    @property
    def refusal(self) -> str | None:
        if refused := [topic for topic in self._topics if topic in self._refused]:
            is_wide = any(topic[0] in "#+" for topic in refused)
            return f"the broker refused the subscription to {', '.join(refused)}{_ADVICE * is_wide}"
        return None

    def begin(self, client: Client, is_rabbitmq: bool) -> None:
        self._client, self._is_rabbitmq, self._was_refused = client, is_rabbitmq, False
        filters = self._filters()
        held = {*self._earlier, *map(widened, self._earlier if is_rabbitmq else ())}
        if stale := sorted(held.difference(filters, self._topics)):
            client.unsubscribe(stale)
        self._ask(filters)

    def renew(self) -> None:
        """The report of drops is dropped with the rest, but subscribing again fetches the retained one."""
        if not self._to_ask:
            again = [topic for topic in self._refused if topic in self._topics]
            self._ask([topic for topic in self._filters() if topic == DROPS_TOPIC] + again)

    def configure(self, ingest: IngestSettings) -> None:
        before, self._resolver = self._filters(), TopicResolver(ingest, self._topics)
        if self._client and self._filters() != before:
            self.begin(self._client, self._is_rabbitmq)

    def note_answer(self, request: int, reasons: list[ReasonCode]) -> None:
        if self._to_ask and request == self._request:
            self._settle(self._to_ask[0], any(reason.is_failure for reason in reasons))
            self._ask(self._to_ask[1:])

    def note_hang_up(self) -> None:
        """Once may be chance. Twice over the same filter is a refusal."""
        if self._to_ask and self._to_ask[0] == self._suspect:
            self._settle(self._suspect, is_refused=True)
        elif self._to_ask:
            self._suspect = self._to_ask[0]
        self._client, self._to_ask = None, []

    def restore(self, messages: Sequence[Message]) -> Sequence[Message]:
        """Gives the messages the topics under which they were published."""
        if not self._is_rabbitmq:
            return messages
        messages = list(messages)
        for message in messages:
            message.packet_id = message.packet_id and UNNUMBERED
        return self._resolver.restore(messages)

    def _filters(self) -> list[str]:
        if self._is_rabbitmq:  # which has no $SYS
            added = [self._resolver.binding_for(topic) for topic in self._topics]
        else:
            added = [DROPS_TOPIC] if self._watches_drops else []
        return [topic for topic in dict.fromkeys([*self._topics, *added]) if topic not in self._refused]

    def _ask(self, filters: list[str]) -> None:
        self._to_ask = filters
        if filters and self._client:
            self._request = self._client.subscribe(filters[0], 0 if filters[0] == DROPS_TOPIC else 1)[1]

    def _settle(self, topic: str, is_refused: bool) -> None:
        self._refused = [other for other in self._refused if other != topic] + [topic] * is_refused
        self._was_refused |= is_refused
        if topic == self._suspect:
            self._suspect = None
        if is_refused and topic not in self._topics:
            lost = "its drops are not counted" if topic == DROPS_TOPIC else "names with dots may not match a +"
            log.info("the broker does not allow a subscription to %s, so %s", topic, lost)
