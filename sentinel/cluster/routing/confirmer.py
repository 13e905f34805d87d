"""Tells the publishers of followed logs which of their messages the partitions have."""

import asyncio

from sentinel.cluster.context import WorkerContext
from sentinel.cluster.rabbitmq import amqp
from sentinel.cluster.rabbitmq.errors import UnavailableError
from sentinel.cluster.rabbitmq.lease import persist
from sentinel.ingest.mqtt.stamps import Stamp, confirmations_of


class Confirmer:
    """Requests never wait for it. A confirmation that is lost is not sent again, since its publisher asks again."""

    def __init__(self, context: WorkerContext) -> None:
        self._context = context
        self._owed: list[Stamp] = []
        self._is_owing = asyncio.Event()

    def confirm(self, stamps: list[Stamp]) -> None:
        self._owed += [stamp for stamp in stamps if stamp.sender]
        if self._owed:
            self._is_owing.set()

    async def run(self) -> None:
        await persist(self._publish, self._context.error_log)

    async def _publish(self) -> None:
        stamps = await self._take()
        try:
            connection = await asyncio.to_thread(amqp.connect, self._context.settings.cluster)
            try:
                channel = await asyncio.to_thread(connection.channel)
                while True:
                    for topic, payload in confirmations_of(stamps):
                        await asyncio.to_thread(channel.basic_publish, "amq.topic", topic.replace("/", "."), payload)
                    stamps = await self._take()
            finally:
                await asyncio.to_thread(connection.abort)
        except (amqp.RefusedError, *amqp.FAILURES) as error:
            raise UnavailableError(f"cannot confirm a followed log's lines on amq.topic: {error!r}") from None

    async def _take(self) -> list[Stamp]:
        await self._is_owing.wait()
        self._is_owing.clear()
        stamps, self._owed = self._owed, []
        return stamps
