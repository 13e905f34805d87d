"""Closed alerts of the last 90 days, packed in blocks that never change.

To a checkpoint a block is two strings of bytes, and a search unpacks only those blocks that may hold what it wants.
"""

import zlib
from collections.abc import Iterable, Iterator

import msgspec

from sentinel.common.units import DAY
from sentinel.engine.alerts.alert import Alert

KEPT_FOR = 90 * DAY
MOST_KEPT = 100_000
BLOCK = 200  # alerts

_decode = msgspec.msgpack.Decoder(list[Alert]).decode


class Block(msgspec.Struct, frozen=True, array_like=True):
    packed: bytes
    index: bytes  # a hash of each term that one of its alerts has
    earliest: float  # start, and the latest end, by Sentinel's clock
    latest: float
    until: float  # when it is dropped

    def may_hold(self, terms: Iterable[str]) -> bool:
        return all(_hashed(term) in self.index for term in terms)


class Archive(msgspec.Struct):
    blocks: list[Block] = []  # oldest first
    revised: dict[str, Alert] = {}  # by id: those that have changed since they were packed

    def add(self, alerts: list[Alert], now: float) -> None:
        index = b"".join(sorted({_hashed(term) for term in set().union(*map(terms_of, alerts))}))
        earliest, latest = min(alert.onset for alert in alerts), max(map(end_of, alerts))
        packed = zlib.compress(msgspec.msgpack.encode(alerts), 3)
        self.blocks.append(Block(packed, index, earliest, latest, (now or latest) + KEPT_FOR))
        if len(self.blocks) * BLOCK > MOST_KEPT:
            self._drop_oldest()

    def expire(self, now: float) -> None:
        while self.blocks and self.blocks[0].until <= now:
            self._drop_oldest()

    def revise(self, alert: Alert) -> None:
        self.revised[alert.id] = alert

    def by_id(self, alert_id: str) -> Alert | None:
        return next((alert for alert in self._having(f"id {alert_id}") if alert.id == alert_id), None)

    def members_of(self, incident_id: str) -> list[Alert]:
        found = {alert.id: alert for alert in self._having(f"part_of {incident_id}")} | self.revised
        return [alert for alert in found.values() if alert.part_of == incident_id]

    def unpack(self, block: Block) -> list[Alert]:
        return [self.revised.get(alert.id, alert) for alert in _decode(zlib.decompress(block.packed))]

    def copy(self) -> "Archive":
        """It is cheap, and can be searched while the original changes."""
        return Archive(self.blocks.copy(), self.revised.copy())

    def _having(self, term: str) -> Iterator[Alert]:
        return (alert for block in reversed(self.blocks) if block.may_hold([term]) for alert in self.unpack(block))

    def _drop_oldest(self) -> None:
        oldest = self.blocks.pop(0)
        for alert in self.unpack(oldest) if self.revised else ():
            self.revised.pop(alert.id, None)


def terms_of(alert: Alert) -> set[str]:
    """What it can be searched by. An incident has the labels of each of its routes."""
    facts = {"id": alert.id, "part_of": alert.part_of, "entity": alert.entity, "kind": alert.kind}
    facts |= {"severity": alert.severity, "paged": str(has_paged(alert))}
    labels = (label for each in (alert.labels, *(route.labels for route in alert.routes)) for label in each.items())
    return {f"{name} {value}" for name, value in facts.items()} | {f"label {key}={value}" for key, value in labels}


def has_paged(alert: Alert) -> bool:
    return alert.paged_at is not None or alert.severity == "critical"


def end_of(alert: Alert) -> float:
    """By Sentinel's clock; infinite while it is open."""
    return float("inf") if alert.end is None else alert.end + alert.clock_lag


def _hashed(term: str) -> bytes:
    return zlib.crc32(term.encode(errors="replace")).to_bytes(4)
