"""A rollout may stop a target just before it drops it. Its group then has a newcomer for each that has gone."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import numpy as np

from sentinel.common.records import Rows
from sentinel.common.units import MINUTE
from sentinel.engine import endings, liveness
from sentinel.engine.alerts import episode
from sentinel.engine.alerts.store import AlertStore
from sentinel.engine.groups import NO_KIN, Kin
from sentinel.engine.registry.registry import Registry

_ROLLOUT = 10 * MINUTE  # within which, before or after, a newcomer takes another's place


class Vanished(NamedTuple):
    entity: str
    kin: Kin
    since: float  # from when on a newcomer may be its replacement


class Turnover(msgspec.Struct):
    """Who has come to one engine and who has gone, and when."""

    came: list[tuple[Kin, float]]
    went: list[tuple[Kin, float]]


def vanished(registry: Registry, listened: float) -> list[Vanished]:
    entities = registry.entities
    rows = np.flatnonzero(liveness.has_vanished(entities) & (listened - entities["failed_until"] < _ROLLOUT))
    kins = registry.kins() if len(rows) else []
    times = np.maximum(entities["time"][rows] - _ROLLOUT, entities["born"][rows] + MINUTE)
    each = zip(rows.tolist(), times.tolist(), strict=True)
    return [Vanished(registry.entity_table.name(row), kins[row], since) for row, since in each if kins[row] != NO_KIN]


def earliest(gone: Iterable[Vanished]) -> float:
    return min((one.since for one in gone), default=math.inf)


def take_turnover(registry: Registry, since: float) -> Turnover:
    entities, kins = registry.entities, registry.kins()
    has_gone = liveness.has_vanished(entities) | liveness.has_ended(entities)
    is_well = (entities["in_use"] > 0) & ~has_gone & (entities["silent"] == episode.QUIET)

    def listed(which: Rows, times: Rows) -> list[tuple[Kin, float]]:
        return [(kins[row], times.item(row)) for row in np.flatnonzero(which & (times > since)).tolist()]

    return Turnover(listed(is_well, entities["born"]), listed(has_gone, entities["ended_at"]))


def replaced(gone: list[Vanished], turnovers: list[Turnover]) -> list[str]:
    """`turnovers` are those of all engines."""
    came = _by_kin(each for turnover in turnovers for each in turnover.came)
    went = _by_kin(each for turnover in turnovers for each in turnover.went)

    def count(times: list[float], since: float) -> int:
        return len(times) - bisect_right(times, since)

    return [name for name, kin, since in gone if count(came[kin], since) >= max(count(went[kin], since), 1)]


def find_replaced(registry: Registry, listened: float) -> list[str]:
    """In an engine that has the whole fleet."""
    gone = vanished(registry, listened)
    return replaced(gone, [take_turnover(registry, earliest(gone))]) if gone else []


def end_the_replaced(registry: Registry, alerts: AlertStore, names: list[str]) -> None:
    for row in (registry.entity_rows[name] for name in names if name in registry.entity_rows):
        if liveness.has_vanished(registry.entities[row]):
            endings.end_entity(registry, alerts, row)


def _by_kin(changes: Iterable[tuple[Kin, float]]) -> dict[Kin, list[float]]:
    times = defaultdict(list)
    for kin, time in sorted(changes):
        times[kin].append(time)
    return times
