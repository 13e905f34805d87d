"""A worker: asks for every inlet and partition, works on those that the broker gives it, and serves HTTP."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from operator import attrgetter

from sentinel.cluster.context import Tools
from sentinel.cluster.front import Front
from sentinel.cluster.partitions.incident_poll import call_the_roll
from sentinel.cluster.partitions.partition import Partition
from sentinel.cluster.rabbitmq import topology
from sentinel.cluster.rabbitmq.errors import UnavailableError
from sentinel.cluster.routing.inlet import Inlet
from sentinel.cluster.routing.partitioner import Dealer
from sentinel.common.errors import UserError
from sentinel.common.exposition import family, label_set
from sentinel.common.signals import Signals
from sentinel.config import Settings
from sentinel.daemon import metrics
from sentinel.engine.engine import Engine
from sentinel.serve.server import bind, serve_in_background
from sentinel.serve.source import Health
from sentinel.supervised.live_models import LiveModels
from sentinel.supervised.plan import Declared, declare

log = logging.getLogger(__name__)

_ROUND = 0.25  # seconds
_STALLED_AFTER = 120.0  # more than any kernel takes to compile
_PARTING = 20.0  # seconds for the last checkpoints; Kubernetes waits 30
_HTTP_THREADS = 16  # API requests wait while a partition moves, and must leave some for /metrics and /healthz
_NEED_A_RESTART = ("http.listen", "cluster")


class Worker:
    def __init__(self, settings: Settings) -> None:
        self._tools = tools = Tools(settings, declare(settings.model))
        Engine(settings.detection).warm_up()
        LiveModels(tools.declared.plans()).warm_up()
        self._dealer = Dealer(settings)
        rejections = self._dealer.reception.rejections
        self._inlets = [Inlet(number, tools, self._dealer) for number in range(settings.cluster.inlets)]
        self._partitions = [Partition(number, tools, rejections) for number in range(settings.cluster.partitions)]
        self.front = Front(tools, self._inlets, self._partitions, self.health, self._dealer.reception.inputs)
        self._undeclared: str | None = "not yet connected to RabbitMQ"
        self._reloaded, self._came_round = True, time.monotonic()

    def health(self) -> Health:
        stalled, reception = time.monotonic() - self._came_round > _STALLED_AFTER, self._dealer.reception
        leases = [each.lease for each in self._inlets] + [each.lease for each in self._partitions]
        unconnected = self._undeclared or next((lease.problem for lease in leases if lease.problem), None)
        if not (unconnected or self.front.peers.connected):
            unconnected = "not connected to RabbitMQ's AMQP port"
        loading = next(
            (f"loading partition {p.number}" for p in self._partitions if p.lease.held and not p.tenure), None
        )
        return Health(
            stalled=stalled,
            problem="ingest has stalled" if stalled else unconnected or loading,
            connected=unconnected is None,
            messages=reception.messages,
            rejected=dict(reception.rejections.counts),
            families=(*self._families(), *self._tools.notifier.families(), metrics.reload_family(self._reloaded)),
        )

    async def run(self, signals: Signals, load: Callable[[], Settings], is_serving: Callable[[], bool]) -> None:
        tools, settings = self._tools, self._tools.settings
        tools.notifier.configure(settings.notify, settings.mqtt, settings.http.listen)
        work, pulse = asyncio.create_task(self._work()), asyncio.create_task(self._feel_pulse())
        try:
            while not signals.stop:
                await asyncio.wait([work], timeout=_ROUND)
                if work.done():
                    work.result()
                if signals.dead_thread or not is_serving():
                    raise UserError(f"stopping, because the {signals.dead_thread or 'http'} thread has died")
                if signals.reload:
                    signals.reload = False
                    await self._reload(load)
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.gather(*(each.leave() for each in self._partitions)), _PARTING)
        finally:
            self.front.peers.stop()
            work.cancel()
            pulse.cancel()
            await asyncio.wait([work, pulse])
            tools.streams.close()
            tools.notifier.close()

    async def _work(self) -> None:
        while self._undeclared:
            try:
                await self._declare(self._tools.settings)
                self._undeclared = None
            except UnavailableError as error:
                self._undeclared = str(error)
                self._tools.complaints.note(error)
                await asyncio.sleep(1)
        self.front.peers.start()
        log.info("joined the cluster %r", self._tools.settings.cluster.name)
        await asyncio.gather(
            *(each.run() for each in self._inlets),
            *(each.run() for each in self._partitions),
            call_the_roll(self._tools, self._partitions, self.front.rolls),
        )

    async def _feel_pulse(self) -> None:
        while True:
            self._came_round = await self._tools.compute(time.monotonic)
            await asyncio.sleep(_STALLED_AFTER / 20)

    async def _declare(self, settings: Settings) -> None:
        await asyncio.to_thread(topology.declare, settings.cluster, settings.mqtt.topics)

    async def _reload(self, load: Callable[[], Settings]) -> None:
        """Take all of the new settings, or none."""
        tools = self._tools
        try:
            new, declared = await tools.compute(self._read_settings, load)
            if new.mqtt.topics != tools.settings.mqtt.topics:
                await self._declare(new)
        except (UserError, UnavailableError) as error:
            self._reloaded = False
            log.error("the settings were not reloaded, and the old ones stay in force: %s", error)
            return
        tools.settings, tools.declared, self._reloaded = new, declared, True
        await tools.compute(self._dealer.configure, new)
        await tools.compute(self.front.configure)
        tools.notifier.configure(new.notify, new.mqtt, new.http.listen)
        for partition in self._partitions:
            await partition.configure()
        log.info("reloaded the settings")

    def _read_settings(self, load: Callable[[], Settings]) -> tuple[Settings, Declared]:
        new = load()
        for name in _NEED_A_RESTART:
            if attrgetter(name)(new) != attrgetter(name)(self._tools.settings):
                raise UserError(f"a change of {name} needs a restart")
        declared = declare(new.model)
        LiveModels(declared.plans()).warm_up()
        return new, declared

    def _families(self) -> Iterator[str]:
        inlets, partitions = self._inlets, self._partitions
        labels = [label_set(partition=each.number) for each in partitions]
        text = "1 for each partition that this worker owns and has caught up with."
        yield family("cluster_partition_owned", text, labels, [int(bool(each.tenure)) for each in partitions])
        lags = {label: each.lag for label, each in zip(labels, partitions, strict=True) if each.lease.held}
        text = "The age of the oldest message that the partition may not have applied."
        yield family("cluster_partition_lag_seconds", text, lags, lags.values())
        labels = [label_set(inlet=each.number) for each in inlets]
        text = "1 for each inlet that this worker owns."
        yield family("cluster_inlet_owned", text, labels, [int(each.lease.held) for each in inlets])
        lags = {label: each.lag for label, each in zip(labels, inlets, strict=True) if each.lease.held}
        text = "The age of the oldest message that the inlet may not have passed on."
        yield family("cluster_inlet_lag_seconds", text, lags, lags.values())


def run(settings: Settings, load: Callable[[], Settings], signals: Signals) -> None:
    """Run until SIGTERM or Ctrl-C. On SIGHUP, `load` gives the new settings."""
    signals.watch_threads()
    with bind(settings.http) as listener:
        worker = Worker(settings)
        http = serve_in_background(worker.front.answer, listener, _HTTP_THREADS)
        log.info("serving http://%s", settings.http.listen)
        signals.stop_gently()
        asyncio.run(worker.run(signals, load, http.is_alive))
        log.info("stopped")
