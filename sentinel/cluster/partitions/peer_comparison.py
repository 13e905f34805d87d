"""A group's entities lie in many partitions, so the coordinator compares them, and tells each of its outliers."""

import asyncio
import time
from typing import NoReturn

from sentinel.cluster.context import WorkerContext
from sentinel.cluster.partitions.partition import Partition
from sentinel.cluster.partitions.reconcile import COORDINATOR
from sentinel.cluster.rabbitmq.errors import UnavailableError
from sentinel.cluster.scatter import ScatterGather
from sentinel.engine.commands import Compared
from sentinel.engine.comparison import PERIOD, Levels, compare_across, take_levels
from sentinel.queries.query import Query, StateAccess

_TIMEOUT = 30.0  # seconds


class PollLevels(Query[StateAccess, Levels]):
    time: float

    def answer(self, state: StateAccess) -> Levels:
        with state.reading() as engine:
            return take_levels(engine.registry, self.time)


async def compare_peers(context: WorkerContext, partitions: list[Partition], scatter: ScatterGather) -> NoReturn:
    while True:
        await asyncio.sleep(PERIOD - time.time() % PERIOD)
        if partitions[COORDINATOR].ownership:
            results = await asyncio.to_thread(compare, scatter, time.time())
            try:
                await asyncio.gather(*(partitions[number].append([result]) for number, result in results.items()))
            except UnavailableError as error:
                context.error_log.note(error)


def compare(scatter: ScatterGather, now: float) -> dict[int, Compared]:
    """For the partitions that answer in time."""
    views = scatter.poll(PollLevels(now), _TIMEOUT)
    return dict(zip(views, compare_across(list(views.values()), now), strict=True)) if views else {}
