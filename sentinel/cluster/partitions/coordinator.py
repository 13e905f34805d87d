"""The owner of one partition asks all for their alerts, and tells them of the incidents that they share."""

import asyncio
from contextlib import suppress
from typing import NoReturn

from sentinel.cluster.context import WorkerContext
from sentinel.cluster.partitions.incident_views import PartitionAlerts, PollAlerts
from sentinel.cluster.partitions.partition import Partition
from sentinel.cluster.partitions.reconcile import COORDINATOR, reconcile
from sentinel.cluster.rabbitmq.errors import UnavailableError
from sentinel.cluster.scatter import ScatterGather
from sentinel.queries.query import QueryError

_INTERVAL = 2.0  # seconds
_TIMEOUT = 2.0


async def coordinate_incidents(context: WorkerContext, partitions: list[Partition], scatter: ScatterGather) -> NoReturn:
    """What is lost on the way shows in the next poll, and is sent again."""
    while True:
        await asyncio.sleep(_INTERVAL)
        if partitions[COORDINATOR].ownership and COORDINATOR in (views := await asyncio.to_thread(_poll, scatter)):
            updates = await asyncio.to_thread(reconcile, views, len(partitions))
            try:
                # The coordinator first, or the others could end an incident of which nobody was told.
                if first := updates.pop(COORDINATOR, None):
                    await partitions[COORDINATOR].append(first)
                await asyncio.gather(*(partitions[number].append(some) for number, some in updates.items()))
            except UnavailableError as error:
                context.error_log.note(error)


def _poll(scatter: ScatterGather) -> dict[int, PartitionAlerts]:
    """Of the partitions that answer in time."""
    views = {}
    with suppress(QueryError):
        for number, view in scatter.gather(PollAlerts(), _TIMEOUT):
            views[number] = view
    return views
