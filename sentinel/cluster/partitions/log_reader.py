"""Turns a partition's log into entries: each record once, and ticks by the broker's clock. It is checkpointed too."""

import math

import msgspec

from sentinel.cluster.rabbitmq.offsets import CLOCKS_AGREE_WITHIN, Position
from sentinel.cluster.routing import records
from sentinel.cluster.routing.records import DataRecord
from sentinel.engine.alerts.grouping import GroupWait
from sentinel.engine.commands import Tick

_TICK = 1.0  # seconds
# While any inlet is further behind, an entity's silence proves nothing. The engine waits at least 30 s for one.
_BEHIND_AFTER = 10.0


class _Unfinished(msgspec.Struct):
    inlet: int
    end: int
    fragments: list[bytes] = msgspec.field(default_factory=list, name="pieces")


class LogReader(msgspec.Struct):
    inlets: list[Position]  # how far each has come, in its own stream
    position: Position = msgspec.field(default_factory=Position)
    ticked: float = 0.0
    unfinished: dict[int, _Unfinished] = {}  # by writer
    lost: int = 0  # messages of the inlets, and records of the log
    loss_time: float = math.nan
    group_waits: dict[str, GroupWait] = msgspec.field(default_factory=dict, name="young")  # by the alert's id
    visitor_streams: dict[int, Position] = {}  # like `inlets`, by the number in their records
    visitors_until: dict[int, float] = {}  # by inlet

    @property
    def complete_until(self) -> float:
        """All that the broker had taken by then has been applied."""
        return min([*(inlet.time for inlet in self.inlets), *self.visitors_until.values()])

    @property
    def needs_keys_from(self) -> float:
        """Requests that are sealed with an earlier key have come before."""
        return max(self.complete_until - CLOCKS_AGREE_WITHIN, 0.0)

    def admit(self, record: DataRecord) -> list[records.Routed]:
        """Nothing for a record that has come before, or is not yet whole."""
        number = record.inlet
        at = self.inlets[number] if number < len(self.inlets) else self.visitor_streams.setdefault(number, Position())
        if at.has_seen(record.end - 1, record.time) or (body := self._join(record)) is None:
            return []
        at.offset, at.time = record.end, record.time
        if record.visitors_until is not None:  # 0 from an owner that has only just begun
            self.visitors_until[number] = record.visitors_until or self.visitors_until.get(number, 0.0)
        self.lose(record.missing)
        if self.unfinished:  # left by an owner that died halfway
            pending = self.unfinished.items()
            self.unfinished = {
                key: each for key, each in pending if each.inlet != record.inlet or each.end > record.end
            }
        return records.unpack(body)

    def tick(self, raises_alert: bool) -> Tick | None:
        """All partitions fall behind together, so only one counts the seconds towards an alert about it."""
        now, elapsed = self.position.time, self.position.time - self.ticked
        if abs(elapsed) < _TICK:
            return None
        self.ticked = now
        listening = 0 < elapsed < _BEHIND_AFTER and now - self.complete_until < _BEHIND_AFTER
        return Tick(now, min(max(elapsed, 0.0), _BEHIND_AFTER) if listening or raises_alert else 0.0, listening)

    def lose(self, count: int) -> None:
        if count:
            self.lost, self.loss_time = self.lost + count, self.position.time

    def _join(self, record: DataRecord) -> bytes | None:
        if record.fragments == 1:
            return record.body
        if record.fragment == 0:
            self.unfinished[record.writer] = _Unfinished(record.inlet, record.end)
        begun = self.unfinished.get(record.writer)
        if begun is None or (begun.end, len(begun.fragments)) != (record.end, record.fragment):
            return None  # its start was lost to retention, which has been reported
        begun.fragments.append(record.body)
        return b"".join(begun.fragments) if len(begun.fragments) == record.fragments else None
