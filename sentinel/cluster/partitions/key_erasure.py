"""Takes the keys of the requests that both of a partition's checkpoints cover off the broker's disks."""

import asyncio

from sentinel.cluster.context import WorkerContext
from sentinel.cluster.partitions.partition import Partition
from sentinel.cluster.rabbitmq.errors import UnavailableError
from sentinel.cluster.rabbitmq.key_stream import KeyStream

_ROUND = 1.0  # seconds


async def erase_keys(context: WorkerContext, partitions: list[Partition]) -> None:
    erased = [0.0] * len(partitions)
    while True:
        await asyncio.sleep(_ROUND)
        for number, partition in enumerate(partitions):
            if (ownership := partition.ownership) and (time := ownership.replica.needs_keys_from) > erased[number]:
                try:
                    await KeyStream(context.streams, number).erase_before(time)
                    erased[number] = time
                except UnavailableError as error:
                    context.error_log.note(error)
