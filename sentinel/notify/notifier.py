"""One courier for each destination, serving the outboxes of any number of states."""

import time
from collections import Counter
from collections.abc import Iterator
from functools import partial

from sentinel.common.exposition import family, label_set
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.notify.delivery_worker import Courier, Keeper
from sentinel.notify.outbox import Reroute
from sentinel.notify.sender import Sender
from sentinel.notify.settings import AlertmanagerSettings, Destination, NotifySettings, TopicSettings, WebhookSettings
from sentinel.notify.topic import Topic

_PARTING = 2.0  # seconds that a stop waits for requests under way; what is cut off is sent again at the next start


class Notifier:
    """No method waits for a receiver but `close`. Any thread may ask for `families`; the rest belongs to one."""

    def __init__(self) -> None:
        self._route = Reroute({})
        self._couriers: dict[str, Courier] = {}
        # Each with what its outbox had dropped before it came. Replaced, never changed, as other threads read it.
        self._keepers: dict[Keeper, Counter[str]] = {}
        self._dropped_by_the_departed: Counter[str] = Counter()

    def configure(self, settings: NotifySettings, broker: BrokerSettings, listen: str) -> None:
        """What waits for a destination stays, as long as its name does, and is tried again at once."""
        destinations, before = settings.destinations, self._couriers
        for courier in before.values():
            courier.dismiss()
        self._route = Reroute({name: destination.min_severity for name, destination in destinations.items()})
        for keeper in self._keepers:
            self._reroute(keeper)
        make_sender = partial(_make_sender, settings.page_url(listen), broker)
        self._couriers = {
            name: Courier(name, partial(make_sender, destination), lambda: list(self._keepers), before.get(name))
            for name, destination in destinations.items()
        }
        for courier in self._couriers.values():
            courier.start()

    def attach(self, keeper: Keeper) -> None:
        self._reroute(keeper)
        self._keepers = self._keepers | {keeper: _dropped(keeper)}

    def detach(self, keeper: Keeper) -> None:
        """A request that is under way still ends, and its notices stay in the outbox."""
        self._dropped_by_the_departed += _dropped(keeper) - self._keepers[keeper]
        self._keepers = {other: before for other, before in self._keepers.items() if other is not keeper}

    def close(self) -> None:
        deadline = time.monotonic() + _PARTING
        for courier in self._couriers.values():
            courier.dismiss()
        for courier in self._couriers.values():
            courier.join(max(0, deadline - time.monotonic()))
        self._keepers = {}

    @property
    def is_delivering(self) -> bool:
        """False while a failure holds notifications up. For any thread."""
        return all(courier.tally.healthy for courier in self._couriers.values())

    def families(self) -> Iterator[str]:
        """As /metrics shows them."""
        tallies = {name: courier.tally for name, courier in self._couriers.items()}
        if not tallies:
            return
        waiting, dropped = Counter[str](), self._dropped_by_the_departed.copy()
        for keeper, before in self._keepers.items():
            dropped += _dropped(keeper) - before
            with keeper.outbox() as outbox:
                waiting.update({name: len(tray.waiting) for name, tray in outbox.trays.items()})
        labels, each = [label_set(destination=name) for name in tallies], tallies.items()
        yield family("notifications_waiting", "Not yet delivered.", labels, [waiting[name] for name in tallies])
        yield family("notifications_sent_total", "Confirmed by the receiver.", labels, [t.sent for _, t in each])
        lost = [tally.dropped + dropped[name] for name, tally in each]
        yield family("notifications_dropped_total", "Refused for good, or shed from a full outbox.", labels, lost)
        yield family("notification_failures_total", "Attempts that failed.", labels, [t.failures for _, t in each])
        healthy = [int(tally.healthy) for _, tally in each]
        yield family("notification_healthy", "0 while a failure holds notifications up.", labels, healthy)

    def _reroute(self, keeper: Keeper) -> None:
        with keeper.outbox() as outbox:
            in_use = outbox.trays or self._route.destinations
        if in_use:
            keeper.note(self._route)


def _dropped(keeper: Keeper) -> Counter[str]:
    with keeper.outbox() as outbox:
        return Counter({name: tray.dropped for name, tray in outbox.trays.items()})


def _make_sender(page_url: str, broker: BrokerSettings, destination: Destination) -> Sender:
    if isinstance(destination, TopicSettings):
        return Topic(destination, page_url, broker)

    # The HTTP client is loaded only by those who use it, and not on the way to the first message.
    from sentinel.notify.alertmanager import Alertmanager
    from sentinel.notify.webhook import Webhook

    if isinstance(destination, AlertmanagerSettings):
        return Alertmanager(destination, page_url)
    assert isinstance(destination, WebhookSettings)
    return Webhook(destination, page_url)
