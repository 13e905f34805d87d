"""Publishes this machine's own metrics, for a daemon that was given no broker."""

import threading

import msgspec

from sentinel.ingest.host import host_name, host_readings
from sentinel.ingest.mqtt.publisher import Publisher
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.publish.payload import topic_of

_INTERVAL = 2.0  # seconds: the first verdict comes within two minutes


def self_watch(settings: BrokerSettings) -> threading.Thread:
    def publish() -> None:
        with Publisher(settings, patience=None) as publisher:
            for reading in host_readings(_INTERVAL):
                publisher.send(topic_of(host_name()), msgspec.json.encode(reading))

    return threading.Thread(target=publish, name="self-watch", daemon=True)
