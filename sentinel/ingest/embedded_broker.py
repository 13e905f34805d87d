"""A small MQTT broker inside the process, for trying Sentinel with nothing else installed."""

import asyncio
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from amqtt.broker import Broker
from amqtt.errors import BrokerError

from sentinel.errors import UserError


@contextmanager
def embedded_broker(listen: str) -> Iterator[None]:
    for name in ("amqtt", "transitions"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    config = {
        "listeners": {"default": {"type": "tcp", "bind": listen}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }

    async def start() -> Broker:
        broker = Broker(config)
        await broker.start()
        return broker

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="broker", daemon=True).start()
    try:
        broker = asyncio.run_coroutine_threadsafe(start(), loop).result()
    except BrokerError as error:
        cause = getattr(error.__cause__, "strerror", None) or error
        raise UserError(
            f"cannot start the embedded broker on {listen} ({cause}); to use one that runs there, pass --broker"
        ) from None
    try:
        yield
    finally:
        asyncio.run_coroutine_threadsafe(broker.shutdown(), loop).result(5)
