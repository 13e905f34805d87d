"""Turns a partition's log into entries: each share once, and ticks by the broker's clock. It is checkpointed too."""

import math

import msgspec

from sentinel.cluster.partitions.grouping import GroupWait
from sentinel.cluster.rabbitmq.offsets import Position
from sentinel.cluster.routing import records
from sentinel.cluster.routing.records import Share
from sentinel.common.requests import Requests
from sentinel.common.samples import Batch
from sentinel.engine.commands import Tick

_TICK = 1.0  # seconds
# While any inlet is further behind, an entity's silence proves nothing. The engine waits at least 30 s for one.
_DEAF_AFTER = 10.0


class _Unfinished(msgspec.Struct):
    inlet: int
    end: int
    pieces: list[bytes] = []


class Ledger(msgspec.Struct):
    inlets: list[Position]  # how far each has come, in its own stream
    position: Position = msgspec.field(default_factory=Position)
    ticked: float = 0.0
    unfinished: dict[int, _Unfinished] = {}  # by writer
    lost: int = 0  # messages of the inlets, and records of the log
    loss_time: float = math.nan
    group_waits: dict[str, GroupWait] = msgspec.field(default_factory=dict, name="young")  # by the alert's id

    @property
    def complete_until(self) -> float:
        """All that the broker had taken by then has been applied."""
        return min(inlet.time for inlet in self.inlets)

    def admit(self, share: Share) -> list[Batch | Requests]:
        """Nothing for a share that has come before, or is not yet whole."""
        if self.inlets[share.inlet].has_seen(share.end - 1, share.time) or (body := self._join(share)) is None:
            return []
        self.inlets[share.inlet] = Position(share.end, share.time)
        self.lose(share.missing)
        if self.unfinished:  # left by an owner that died halfway
            pending = self.unfinished.items()
            self.unfinished = {key: each for key, each in pending if each.inlet != share.inlet or each.end > share.end}
        return records.unpack(body)

    def tick(self, raises_alert: bool) -> Tick | None:
        """All partitions go deaf together, so only one counts the seconds towards an alert about it."""
        now, elapsed = self.position.time, self.position.time - self.ticked
        if abs(elapsed) < _TICK:
            return None
        self.ticked = now
        listening = 0 < elapsed < _DEAF_AFTER and now - self.complete_until < _DEAF_AFTER
        return Tick(now, min(max(elapsed, 0.0), _DEAF_AFTER) if listening or raises_alert else 0.0, listening)

    def lose(self, count: int) -> None:
        if count:
            self.lost, self.loss_time = self.lost + count, self.position.time

    def _join(self, share: Share) -> bytes | None:
        if share.pieces == 1:
            return share.body
        if share.piece == 0:
            self.unfinished[share.writer] = _Unfinished(share.inlet, share.end)
        begun = self.unfinished.get(share.writer)
        if begun is None or (begun.end, len(begun.pieces)) != (share.end, share.piece):
            return None  # its start was lost to retention, which has been reported
        begun.pieces.append(share.body)
        return b"".join(begun.pieces) if len(begun.pieces) == share.pieces else None
