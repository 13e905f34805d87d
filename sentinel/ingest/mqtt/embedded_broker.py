"""A small MQTT broker inside the process, for trying Sentinel with nothing else installed."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from amqtt.broker import Broker
from amqtt.errors import BrokerError
from amqtt.plugins.base import BaseAuthPlugin

from sentinel.common.address import is_loopback, split_address
from sentinel.common.errors import UserError
from sentinel.common.secret import Secret

_SETTLING = 0.05  # seconds in which a message gets from one of amqtt's queues to the next


class Login(BaseAuthPlugin):  # type: ignore[misc]
    """Admits one user, or everybody if there is no password."""

    @dataclass
    class Config:
        username: str | None = None
        password: Secret | None = None

    async def authenticate(self, *, session: Any) -> bool:
        wanted: Login.Config = self.config
        if wanted.password is None:
            return True
        return wanted.password.matches(session.password or "") and bool(session.username == wanted.username)


class _HoldingBroker(Broker):  # type: ignore[misc]
    """The daemon starts after its broker and stops before it, and no acknowledged message may fall in between."""

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        self._has_subscriber = asyncio.Event()
        self._is_taking = True

    async def drain(self) -> bool:
        """From now on it acknowledges nothing. True once the subscribers have all that it has acknowledged."""
        self._is_taking, was_empty = False, self._is_empty()
        await asyncio.sleep(_SETTLING)
        return was_empty and self._is_empty()

    def _is_empty(self) -> bool:
        queues = [self._broadcast_queue, *(session.delivered_message_queue for session in self._connected())]
        return all(queue.empty() for queue in queues) and all(task.done() for task in self._tasks_queue)

    def _connected(self) -> list[Any]:
        return [session for session, _ in self._sessions.values() if session.transitions.state == "connected"]

    async def _client_message_loop(self, session: Any, handler: Any) -> None:
        take = handler.handle_publish
        handler.handle_publish = lambda packet: take(packet) if self._is_taking else asyncio.sleep(0)
        await super()._client_message_loop(session, handler)

    async def add_subscription(self, *arguments: Any) -> Any:
        granted = await super().add_subscription(*arguments)
        self._has_subscriber.set()
        return granted

    async def _run_broadcast(self, *arguments: Any) -> None:
        await self._has_subscriber.wait()
        await super()._run_broadcast(*arguments)


@contextmanager
def embedded_broker(
    listen: str, username: str | None = None, password: Secret | None = None
) -> Iterator[Callable[[], bool]]:
    """Gives its `drain`, for the daemon to call until it is true before it stops."""
    if password is None and not is_loopback(split_address(listen, "embedded_listen")[0]):
        raise UserError(f"an embedded broker on {listen} needs mqtt.username and mqtt.password_file")
    for name in ("amqtt", "transitions"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    config = {
        "listeners": {"default": {"type": "tcp", "bind": listen}},
        "plugins": {f"{__name__}.Login": {"username": username, "password": password}},
    }

    async def start() -> Broker:
        broker = _HoldingBroker(config)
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
        yield lambda: asyncio.run_coroutine_threadsafe(broker.drain(), loop).result()
    finally:
        with suppress(TimeoutError):  # amqtt's shutdown sometimes hangs, and it has nothing to save
            asyncio.run_coroutine_threadsafe(broker.shutdown(), loop).result(1)
