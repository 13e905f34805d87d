"""What the HTTP side may ask of whichever shell runs the engine."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from sentinel.ingest.decode.dispatch import Inputs
from sentinel.ingest.http.push import Push, Receipt
from sentinel.ingest.mqtt.losses import Losses
from sentinel.queries.metrics import ENGINE_REASONS
from sentinel.queries.query import Query, StateAccess
from sentinel.store.store import Status

V = TypeVar("V")

ByPartition = Mapping[int | None, V]  # a daemon's one state is under None


@dataclass(frozen=True)
class ClusterHealth:
    partitions_owned: dict[int, int]  # 1 or 0
    partition_lags: dict[int, float]  # of those whose lease it holds
    inlets_owned: dict[int, int]
    inlet_lags: dict[int, float]
    lost: dict[int, int]  # by partition
    loss_times: dict[int, float]


@dataclass(frozen=True, kw_only=True)
class Health:
    stalled: bool  # the ingest loop has not come round for a long time
    halted: float = 0.0  # seconds since it last did
    problem: str | None  # why it is not ready
    connected: bool | None  # None without a broker
    messages: int
    rejected: dict[str, int]  # by reason
    epsilon: float
    reloaded: bool = True
    delivering: bool = True  # no failure holds notifications up
    notifications: tuple[str, ...] = ()  # the notifier's metric families
    stores: ByPartition[Status] = field(default_factory=dict)
    catching_up: bool = False
    broker: Losses | None = None  # a daemon's
    cluster: ClusterHealth | None = None  # a worker's

    @property
    def rejected_by_ingest(self) -> dict[str, int]:
        """Ingest also counts some of the engine's refusals, to log them. Those are 0 here, as the states have them."""
        return {reason: 0 if reason in ENGINE_REASONS else count for reason, count in self.rejected.items()}


class Source(Protocol):
    def ask(self, query: Query[StateAccess, V]) -> V:
        """The answer for the whole daemon or cluster. Raises QueryError."""

    def view_each(self, view: Callable[[StateAccess], V]) -> ByPartition[V]:
        """Of the states in this process."""

    def push(self, push: Push) -> Receipt:
        """Returns once the samples are durable. Raises RejectedError, or QueryError if the sender should try again."""

    def inputs(self) -> Inputs: ...

    def health(self) -> Health: ...

    def backup(self) -> AbstractContextManager[Iterator[bytes]]:
        """A checkpoint of the moment of entry, in blocks. Raises QueryError."""
