"""Publishes this host's metrics until it is told to stop."""

import logging
import signal
import threading
from contextlib import suppress
from itertools import islice

import msgspec

from sentinel.ingest.host import host_name, host_readings
from sentinel.ingest.mqtt.connection import describe
from sentinel.ingest.mqtt.publisher import Publisher
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.publish.payload import topic_of

log = logging.getLogger(__name__)

_SELF_WATCH_INTERVAL = 2.0  # seconds: the first verdict comes within two minutes


def publish_host(settings: BrokerSettings, entity: str | None, interval: float, count: int | None) -> None:
    """Sits out a broker's absence. Ctrl-C or SIGTERM ends it once all is acknowledged, and a second one at once."""
    topic = topic_of(host_name() if entity is None else entity)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with Publisher(settings, patience=None) as publisher, suppress(KeyboardInterrupt):
            log.info("publishing %s to %s every %g s", topic, describe(settings), interval)
            _send_readings(publisher, topic, interval, count)
    finally:
        signal.signal(signal.SIGTERM, before)


def self_watch(settings: BrokerSettings) -> threading.Thread:
    """For a daemon that was given no broker."""

    def publish() -> None:
        with Publisher(settings, patience=None) as publisher:
            _send_readings(publisher, topic_of(host_name()), _SELF_WATCH_INTERVAL)

    return threading.Thread(target=publish, name="self-watch", daemon=True)


def _send_readings(publisher: Publisher, topic: str, interval: float, count: int | None = None) -> None:
    for reading in islice(host_readings(interval), count):
        publisher.send(topic, msgspec.json.encode(reading))
