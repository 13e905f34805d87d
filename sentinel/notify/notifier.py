"""One delivery worker for each destination, serving the outboxes of any number of states."""

import time
from collections import Counter
from collections.abc import Iterator
from functools import partial

from sentinel.common.exposition import family, label_set
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.notify.delivery_worker import DeliveryWorker, OutboxOwner
from sentinel.notify.identity import match
from sentinel.notify.outbox import Reroute
from sentinel.notify.sender import RepeatingSender, Sender
from sentinel.notify.settings import AlertmanagerSettings, Destination, NotifySettings, TopicSettings, WebhookSettings
from sentinel.notify.topic import Topic

_SHUTDOWN_SECONDS = 2.0  # a stop waits for requests under way; what is cut off is sent again at the next start


class Notifier:
    """No method waits for a receiver but `close`. Any thread may ask for `families`; the rest belongs to one."""

    def __init__(self) -> None:
        self._route = Reroute({})
        self._workers: dict[str, DeliveryWorker] = {}
        # Each with what its outbox had dropped before it came. Replaced, never changed, as other threads read it.
        self._owners: dict[OutboxOwner, Counter[str]] = {}
        self._dropped_by_detached: Counter[str] = Counter()

    def configure(self, settings: NotifySettings, broker: BrokerSettings, listen: str) -> None:
        """What waits for a destination follows it to a new name or address, and is tried again at once."""
        destinations, before = settings.destinations, self._workers
        for worker in before.values():
            worker.stop()
        route = Reroute(
            {name: destination.min_severity for name, destination in destinations.items()},
            {name: destination.fingerprint for name, destination in destinations.items()},
        )
        predecessors = {new: before[old] for new, old in match(self._route.identities(), route.identities()).items()}
        self._route = route
        for owner in self._owners:
            self._reroute(owner)
        make_sender = partial(_make_sender, settings.page_url(listen), broker)
        self._workers = {
            name: DeliveryWorker(
                name, each.fingerprint, partial(make_sender, each), lambda: list(self._owners), predecessors.get(name)
            )
            for name, each in destinations.items()
        }
        for worker in self._workers.values():
            worker.start()

    def attach(self, owner: OutboxOwner) -> None:
        self._reroute(owner)
        self._owners = self._owners | {owner: _dropped(owner)}

    def detach(self, owner: OutboxOwner) -> None:
        """A request that is under way still ends, and its notifications stay in the outbox."""
        self._dropped_by_detached += _dropped(owner) - self._owners[owner]
        self._owners = {other: before for other, before in self._owners.items() if other is not owner}

    def close(self) -> None:
        deadline = time.monotonic() + _SHUTDOWN_SECONDS
        for worker in self._workers.values():
            worker.stop()
        for worker in self._workers.values():
            worker.join(max(0, deadline - time.monotonic()))
        self._owners = {}

    @property
    def is_delivering(self) -> bool:
        """False while a failure holds notifications up. For any thread."""
        return all(worker.stats.healthy for worker in self._workers.values())

    def families(self) -> Iterator[str]:
        """As /metrics shows them."""
        all_stats = {name: worker.stats for name, worker in self._workers.items()}
        if not all_stats:
            return
        waiting, dropped = Counter[str](), self._dropped_by_detached.copy()
        for owner, before in self._owners.items():
            dropped += _dropped(owner) - before
            with owner.outbox() as outbox:
                waiting.update({name: len(queue.waiting) for name, queue in outbox.queues.items()})
        labels, each = [label_set(destination=name) for name in all_stats], all_stats.items()
        yield family("notifications_waiting", "Not yet delivered.", labels, [waiting[name] for name in all_stats])
        yield family("notifications_sent_total", "Confirmed by the receiver.", labels, [t.sent for _, t in each])
        lost = [stats.dropped + dropped[name] for name, stats in each]
        yield family("notifications_dropped_total", "Refused for good, or shed from a full outbox.", labels, lost)
        yield family("notification_failures_total", "Attempts that failed.", labels, [t.failures for _, t in each])
        healthy = [int(stats.healthy) for _, stats in each]
        yield family("notification_healthy", "0 while a failure holds notifications up.", labels, healthy)

    def _reroute(self, owner: OutboxOwner) -> None:
        with owner.outbox() as outbox:
            in_use = outbox.queues or self._route.destinations
        if in_use:
            owner.note(self._route)


def _dropped(owner: OutboxOwner) -> Counter[str]:
    with owner.outbox() as outbox:
        return Counter({name: queue.dropped for name, queue in outbox.queues.items()})


def _make_sender(page_url: str, broker: BrokerSettings, destination: Destination) -> Sender | RepeatingSender:
    if isinstance(destination, TopicSettings):
        return Topic(destination, page_url, broker)

    # The HTTP client is loaded only by those who use it, and not on the way to the first message.
    from sentinel.notify.alertmanager import Alertmanager
    from sentinel.notify.webhook import Webhook

    if isinstance(destination, AlertmanagerSettings):
        return Alertmanager(destination, page_url)
    assert isinstance(destination, WebhookSettings)
    return Webhook(destination, page_url)
