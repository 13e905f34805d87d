import asyncio
import threading

from amqtt.broker import Broker

from sentinel.ingest.mqtt.embedded_broker import embedded_broker
from tests.support.programs import free_port


def test_a_shutdown_that_hangs_is_no_error(monkeypatch):
    shutdown, asked, released, finished = Broker.shutdown, threading.Event(), threading.Event(), threading.Event()

    async def hang(broker):
        asked.set()
        await asyncio.to_thread(released.wait, 60)
        await shutdown(broker)
        finished.set()

    monkeypatch.setattr(Broker, "shutdown", hang)
    with embedded_broker(f"127.0.0.1:{free_port()}"):
        pass
    assert asked.wait(30)
    assert not finished.is_set()
    released.set()
    assert finished.wait(30)
