"""Publishes the fleet's past, and then its present."""

import logging
import threading
import time
from itertools import count

import numpy as np

from sentinel.common.units import DAY
from sentinel.demo.fleet import INTERVAL, PAST, make_fleet, messages_of, past_times
from sentinel.demo.incidents import Schedule
from sentinel.demo.website import Website
from sentinel.ingest.mqtt.publisher import Publisher
from sentinel.ingest.mqtt.settings import BrokerSettings

log = logging.getLogger(__name__)


class FleetFeeder:
    """The schedule runs from `started`, so a slow start delays no incident: what it missed is sent at once."""

    def __init__(self, broker: BrokerSettings, started: float, welcome: str) -> None:
        self._broker, self._welcome = broker, welcome
        self._schedule = Schedule(float(int(started)))
        self._daemon_listens = threading.Event()
        # At once, so that the past is made up while the daemon loads its kernels.
        threading.Thread(target=self._publish, name="fleet", daemon=True).start()

    def start(self) -> None:
        self._daemon_listens.set()

    def _publish(self) -> None:
        fleet, sent_until = make_fleet(self._schedule), self._schedule.start
        messages = messages_of(fleet, past_times(sent_until))
        website = Website(sent_until)
        site_past = list(website.messages(sent_until))
        self._daemon_listens.wait()
        log.info("demo: sending %d days of history for Sentinel to learn from", PAST / DAY)
        print(self._welcome, flush=True)
        with Publisher(self._broker, patience=None) as publisher:
            for round_number in count():
                for topic, payload in messages:
                    publisher.send(topic, payload)
                time.sleep(max(0, sent_until + INTERVAL - time.time()))
                due = max(1, (time.time() - sent_until) // INTERVAL)
                times = sent_until + INTERVAL * np.arange(1, due + 1)
                for story in self._schedule.stories(sent_until, times[-1]):
                    log.info("demo: %s", story)
                messages, sent_until = messages_of(fleet, times), times[-1]
                # A round late, for the very first start compiles the visitors' kernels, and no incident should wait.
                if round_number:
                    messages, site_past = [*messages, *site_past, *website.messages(sent_until)], []
