"""The work of an inlet's owner: pass on its metrics and its visitors' requests."""

import math
import time

from sentinel.cluster.context import WorkerContext
from sentinel.cluster.rabbitmq.lease import Lease, race
from sentinel.cluster.routing.forwarder import Forwarder
from sentinel.cluster.routing.partitioner import Partitioner
from sentinel.cluster.routing.spans import Span
from sentinel.cluster.routing.visitor_streams import VisitorStreams


class Inlet:
    def __init__(self, number: int, context: WorkerContext, partitioner: Partitioner) -> None:
        self.number, self._partitioner, stream = number, partitioner, context.names.inlets[number]
        self.lease = Lease(context.streams, context.names.inlet_group, stream, context.error_log)
        self._metrics = Forwarder(context, stream, number, self._route)
        self._visitors = VisitorStreams(number, context, partitioner)

    @property
    def lag(self) -> float:
        until = min(self._metrics.done.time, self._visitors.complete_until)
        return max(0.0, time.time() - until) if until else math.nan

    async def run(self) -> None:
        await self.lease.run(lambda: race(self._visitors.run(), self._metrics.run()))

    def _route(self, writer: int, spans: list[Span]) -> list[list[bytes]]:
        return self._partitioner.route(self.number, writer, spans, self._visitors.complete_until)
