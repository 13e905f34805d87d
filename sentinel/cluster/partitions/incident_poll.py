"""The coordinator's owner asks all partitions for their alerts, and tells them of the incidents that they share."""

import asyncio
from collections.abc import Callable
from typing import NoReturn

from sentinel.cluster.context import Tools
from sentinel.cluster.partitions.incident_views import PartitionAlerts
from sentinel.cluster.partitions.incidents import COORDINATOR, reconcile
from sentinel.cluster.partitions.partition import Partition
from sentinel.cluster.rabbitmq.errors import UnavailableError

_INTERVAL = 2.0  # seconds


async def call_the_roll(
    tools: Tools, partitions: list[Partition], ask: Callable[[], dict[int, PartitionAlerts]]
) -> NoReturn:
    """What is lost on the way shows in the next roll, and is sent again."""
    while True:
        await asyncio.sleep(_INTERVAL)
        if partitions[COORDINATOR].tenure and COORDINATOR in (rolls := await asyncio.to_thread(ask)):
            orders = await asyncio.to_thread(reconcile, rolls, len(partitions))
            try:
                # The coordinator first, or the others could end an incident of which nobody was told.
                if first := orders.pop(COORDINATOR, None):
                    await partitions[COORDINATOR].order(first)
                await asyncio.gather(*(partitions[number].order(some) for number, some in orders.items()))
            except UnavailableError as error:
                tools.complaints.note(error)
