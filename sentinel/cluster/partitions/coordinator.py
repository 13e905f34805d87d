"""The owner of one partition asks all for their alerts, and tells them of the incidents and rollouts they share."""

import asyncio
from typing import NoReturn

from sentinel.cluster.context import WorkerContext
from sentinel.cluster.partitions import rollouts
from sentinel.cluster.partitions.incident_views import PollAlerts
from sentinel.cluster.partitions.partition import Partition
from sentinel.cluster.partitions.reconcile import COORDINATOR, reconcile
from sentinel.cluster.rabbitmq.errors import UnavailableError
from sentinel.cluster.scatter import ScatterGather

_INTERVAL = 2.0  # seconds
_TIMEOUT = 2.0


async def coordinate_incidents(context: WorkerContext, partitions: list[Partition], scatter: ScatterGather) -> NoReturn:
    """What is lost on the way shows in the next poll, and is sent again."""
    while True:
        await asyncio.sleep(_INTERVAL)
        if not partitions[COORDINATOR].ownership:
            continue
        if COORDINATOR in (views := await asyncio.to_thread(scatter.poll, PollAlerts(), _TIMEOUT)):
            updates = await asyncio.to_thread(reconcile, views, len(partitions))
            try:
                # The coordinator first, or the others could end an incident of which nobody was told.
                if first := updates.pop(COORDINATOR, None):
                    await partitions[COORDINATOR].append(first)
                await asyncio.gather(*(partitions[number].append(some) for number, some in updates.items()))
                news = await asyncio.to_thread(rollouts.follow, views, scatter, len(partitions))
                await asyncio.gather(*(partitions[number].append([one]) for number, one in news.items()))
            except UnavailableError as error:
                context.error_log.note(error)
