"""Ownership of a stream, which the broker gives to one of the workers that ask: its single active consumer."""

import asyncio
import random
import time
from collections.abc import Callable, Coroutine
from typing import Any, NoReturn

from sentinel.cluster.rabbitmq.errors import ThrottledLog, UnavailableError
from sentinel.cluster.rabbitmq.streams import Streams

Work = Callable[[], Coroutine[Any, Any, None]]

_RETRY = 0.3  # seconds
# The broker gives stream number n to the nth of those who asked for it. That is even only if they stand in the same
# order for every stream, so each worker asks at a moment of its own in each second.
_MOMENT = random.random()


async def persist(work: Work, error_log: ThrottledLog) -> None:
    """Start the work again until the broker lets it finish."""
    while True:
        try:
            return await work()
        except UnavailableError as error:
            error_log.note(error)
            await asyncio.sleep(_RETRY)


async def race(*works: Coroutine[Any, Any, None]) -> None:
    """Run them until one ends. Unlike a task group, it raises that one's error as it is."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome


class Lease:
    """Its subscription reads nothing, so the broker never waits for a checkpoint to load."""

    def __init__(self, streams: Streams, group: str, stream: str, error_log: ThrottledLog) -> None:
        self._streams, self._stream, self._error_log = streams, stream, error_log
        self._properties = {"single-active-consumer": "true", "name": group, "super-stream": group}
        self.problem: str | None = "not yet connected to RabbitMQ"
        self.held = False

    async def run(self, work: Work, handed_over: Callable[[], None] = lambda: None) -> NoReturn:
        """The work runs while the lease is held, and is cancelled when it is not."""
        while True:
            await asyncio.sleep((_MOMENT - time.time()) % 1)
            try:
                async with self._streams.follow(self._stream, None, self._properties) as turn:
                    self.problem = None
                    while True:
                        await turn.until(lambda: turn.active)
                        await self._hold(work, turn.until(lambda: not turn.active))
                        handed_over()
            except UnavailableError as error:
                self.problem = str(error)
                self._error_log.note(error)

    async def _hold(self, work: Work, end: Coroutine[Any, Any, None]) -> None:
        async def hold() -> None:
            self.held = True
            try:
                await persist(work, self._error_log)
            finally:
                self.held = False

        await race(hold(), end)
