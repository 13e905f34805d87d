"""What a worker's inlets and partitions share."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from sentinel.cluster.keyring import Keyring
from sentinel.cluster.rabbitmq.errors import ThrottledLog
from sentinel.cluster.rabbitmq.streams import Streams
from sentinel.cluster.rabbitmq.topology import Names
from sentinel.config import Settings
from sentinel.notify.notifier import Notifier
from sentinel.supervised.spec import DeclaredModels

P = ParamSpec("P")
T = TypeVar("T")


class WorkerContext:
    def __init__(self, settings: Settings, declared: DeclaredModels, notifier: Notifier, keyring: Keyring) -> None:
        self.settings, self.declared = settings, declared  # replaced by a reload
        self.names, self.streams = Names(settings.cluster), Streams(settings.cluster)
        self.error_log, self.notifier, self.keyring = ThrottledLog(), notifier, keyring
        self.checkpoint_lock = asyncio.Lock()  # each takes as much memory as its partition
        self._thread = ThreadPoolExecutor(1, "compute")

    async def compute(self, work: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> T:
        """One job at a time, in order, while the event loop keeps up the heartbeats."""
        return await asyncio.wrap_future(self._thread.submit(work, *arguments, **options))
