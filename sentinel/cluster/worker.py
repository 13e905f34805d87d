"""A worker: asks for every inlet and partition, works on those that the broker gives it, and serves HTTP."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from http import HTTPStatus

from sentinel.cluster.context import WorkerContext
from sentinel.cluster.partitions.coordinator import coordinate_incidents
from sentinel.cluster.partitions.key_erasure import erase_keys
from sentinel.cluster.partitions.partition import Partition
from sentinel.cluster.partitions.peer_comparison import compare_peers
from sentinel.cluster.rabbitmq import topology
from sentinel.cluster.rabbitmq.errors import UnavailableError
from sentinel.cluster.rabbitmq.key_stream import KeyStream
from sentinel.cluster.ratchet import Key
from sentinel.cluster.routing.inlet import Inlet
from sentinel.cluster.routing.partitioner import Partitioner
from sentinel.cluster.routing.pushes import PushRouter
from sentinel.cluster.scatter import ScatterGather
from sentinel.common.errors import UserError
from sentinel.config import Settings
from sentinel.engine.engine import Engine
from sentinel.ingest.decode.dispatch import Inputs
from sentinel.ingest.http.push import Push, Receipt
from sentinel.queries.inputs import ListInputs
from sentinel.queries.query import Query, QueryError, StateAccess, V
from sentinel.runtime.service import Service
from sentinel.serve.source import ByPartition, ClusterHealth, Health
from sentinel.supervised.live_models import LiveModels
from sentinel.supervised.spec import DeclaredModels, declare

log = logging.getLogger(__name__)

_ROUND = 0.25  # seconds
_STALLED_AFTER = 120.0  # more than any kernel takes to compile
_SHUTDOWN_SECONDS = 20.0  # for the last checkpoints; Kubernetes waits 30


class Worker(Service):
    def __init__(self, settings: Settings) -> None:
        declared, self._partitioner = declare(settings.model), Partitioner(settings)
        super().__init__(settings, dispatcher := self._partitioner.dispatcher)
        self._context = context = WorkerContext(settings, declared, self._notifier, self._partitioner.keyring)
        Engine(settings.detection).warm_up()
        dispatcher.warm_up()
        LiveModels(declared.specs()).warm_up()
        self._inlets = [Inlet(number, context, self._partitioner) for number in range(settings.cluster.inlets)]
        self._partitions = [Partition(n, context, dispatcher.rejections) for n in range(settings.cluster.partitions)]
        self._scatter = ScatterGather(
            context, self._inlets, self._partitions, dispatcher, lambda: self.health().problem
        )
        context.keyring.ask_others, context.keyring.ask_broker = self._scatter.keys_of_others, self._stored_key
        self._pushes = PushRouter(context, dispatcher)
        self._undeclared: str | None = "not yet connected to RabbitMQ"
        self._computed_at = time.monotonic()

    def ask(self, query: Query[StateAccess, V]) -> V:
        return self._scatter.ask(query)

    def view_each(self, view: Callable[[StateAccess], V]) -> ByPartition[V]:
        return {each.number: view(ownership) for each in self._partitions if (ownership := each.ownership)}

    def push(self, push: Push) -> Receipt:
        if self._undeclared or self._working.done():
            raise QueryError(self._undeclared or "the worker is stopping", HTTPStatus.SERVICE_UNAVAILABLE)
        return self._pushes.push(push, self._working.get_loop())

    def inputs(self) -> Inputs:
        return self._scatter.ask(ListInputs())

    def health(self) -> Health:
        inlets, partitions = self._inlets, self._partitions
        leases = [each.lease for each in inlets] + [each.lease for each in partitions]
        unconnected = self._undeclared or next((lease.problem for lease in leases if lease.problem), None)
        if not (unconnected or self._scatter.rpc.connected):
            unconnected = "not connected to RabbitMQ's AMQP port"
        readers = {each.number: ownership.replica.reader for each in partitions if (ownership := each.ownership)}
        loading = (f"loading partition {p.number}" for p in partitions if p.lease.held and p.number not in readers)
        return self._health(
            stalled=time.monotonic() - self._computed_at > _STALLED_AFTER,
            halted=time.monotonic() - self._computed_at,
            problem=unconnected or next(loading, None),
            connected=unconnected is None,
            stores={number: partitions[number].status for number in readers},
            cluster=ClusterHealth(
                partitions_owned={each.number: int(each.number in readers) for each in partitions},
                partition_lags={each.number: each.lag for each in partitions if each.lease.held},
                inlets_owned={each.number: int(each.lease.held) for each in inlets},
                inlet_lags={each.number: each.lag for each in inlets if each.lease.held},
                lost={number: reader.lost for number, reader in readers.items()},
                loss_times={number: reader.loss_time for number, reader in readers.items()},
            ),
        )

    def run(self, supervise: Callable[[], None]) -> None:
        asyncio.run(self._run(supervise))

    def turn(self) -> None:
        time.sleep(_ROUND)
        if self._working.done():
            self._working.result()

    async def _run(self, supervise: Callable[[], None]) -> None:
        self._configure_notifier(self._settings)
        self._working, watchdog = asyncio.create_task(self._work()), asyncio.create_task(self._watchdog())
        try:
            await asyncio.to_thread(supervise)  # a reload may compile, and the leases' heartbeats must go on
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.gather(*(each.leave() for each in self._partitions)), _SHUTDOWN_SECONDS)
        finally:
            self._scatter.rpc.stop()
            self._working.cancel()
            watchdog.cancel()
            await asyncio.wait([self._working, watchdog])
            self._context.streams.close()
            self._notifier.close()

    async def _work(self) -> None:
        while self._undeclared:
            try:
                await asyncio.to_thread(topology.declare, self._settings.cluster, self._settings.mqtt.topics)
                self._undeclared = None
            except UnavailableError as error:
                self._undeclared = str(error)
                self._context.error_log.note(error)
                await asyncio.sleep(1)
        self._scatter.rpc.start()
        log.info("joined the cluster %r", self._settings.cluster.name)
        await asyncio.gather(
            *(each.run() for each in self._inlets),
            *(each.run() for each in self._partitions),
            coordinate_incidents(self._context, self._partitions, self._scatter),
            compare_peers(self._context, self._partitions, self._scatter),
            erase_keys(self._context, self._partitions),
        )

    def _stored_key(self, partition: int, time: float) -> Key:
        """For the thread that computes."""
        reading = KeyStream(self._context.streams, partition).read(time)
        try:
            return asyncio.run_coroutine_threadsafe(reading, self._working.get_loop()).result(_SHUTDOWN_SECONDS)
        except TimeoutError:
            raise UnavailableError(f"RabbitMQ has not sent the key of partition {partition}") from None

    async def _watchdog(self) -> None:
        while True:
            self._computed_at = await self._context.compute(time.monotonic)
            await asyncio.sleep(_STALLED_AFTER / 60)

    def _fixed_settings(self, new: Settings) -> Iterable[str]:
        return ["cluster"]

    def _adopt(self, new: Settings, declared: DeclaredModels) -> None:
        LiveModels(declared.specs()).warm_up()
        if new.mqtt.topics != self._settings.mqtt.topics:
            try:
                topology.declare(new.cluster, new.mqtt.topics)
            except UnavailableError as error:
                raise UserError(str(error)) from None
        asyncio.run_coroutine_threadsafe(self._reconfigure(new, declared), self._working.get_loop()).result()

    async def _reconfigure(self, new: Settings, declared: DeclaredModels) -> None:
        self._context.settings, self._context.declared = new, declared
        await self._context.compute(self._partitioner.configure, new)
        self._configure_notifier(new)
        for partition in self._partitions:
            await partition.configure()
