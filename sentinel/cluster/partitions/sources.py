"""What the daemon's routes see of a partition, and of the worker itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from http import HTTPStatus

from flask import abort

from sentinel.cluster.partitions.partition import Partition, Tenure
from sentinel.cluster.partitions.shard import Shard
from sentinel.cluster.rabbitmq.errors import UnavailableError
from sentinel.common.exposition import single
from sentinel.daemon import metrics
from sentinel.engine.commands import Command
from sentinel.engine.engine import Engine
from sentinel.ingest.decode.dispatch import Inputs
from sentinel.serve.source import Health
from sentinel.supervised.taught import Taught
from sentinel.visitors.tracker import Tracker

MOVED = HTTPStatus.GONE  # between the routing of a request and its answer


class _ShardSource(ABC):
    @property
    @abstractmethod
    def _shard(self) -> Shard: ...

    def reading(self) -> AbstractContextManager[Engine]:
        return self._shard.reading()

    def visitors(self) -> AbstractContextManager[Tracker]:
        return self._shard.visitors()

    def taught(self) -> AbstractContextManager[Taught]:
        return self._shard.taught()


class WorkerSource(_ShardSource):
    """The worker's own health and inputs, with no entities."""

    def __init__(self, empty: Shard, health: Callable[[], Health], inputs: Callable[[], Inputs]) -> None:
        self._empty, self.health, self.inputs = empty, health, inputs

    @property
    def _shard(self) -> Shard:
        return self._empty

    def submit(self, command: Command) -> None:
        raise NotImplementedError("it has nothing that a command could be about")


class PartitionSource(_ShardSource):
    def __init__(self, partition: Partition) -> None:
        self._partition = partition

    @property
    def _tenure(self) -> Tenure:
        return self._partition.tenure or abort(MOVED)

    @property
    def _shard(self) -> Shard:
        return self._tenure.shard

    def inputs(self) -> Inputs:
        return Inputs()

    def health(self) -> Health:
        ledger = self._shard.ledger
        losses = (
            single("partition_lost_total", "Messages and records that were never applied.", ledger.lost),
            single("partition_loss_time_seconds", "When the latest of them was missed.", ledger.loss_time),
        )
        return Health(False, None, True, 0, {}, (*metrics.store_families(self._partition.status), *losses))

    def submit(self, command: Command) -> None:
        try:
            self._tenure.submit(command)
        except UnavailableError as error:
            abort(503, f"{error}, so the change may not have been made; it is safe to send it again")
