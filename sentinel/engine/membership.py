"""Tells the hosts that come and go with a group's load from those whose silence is an outage."""

import numpy as np

from sentinel.common.records import Rows
from sentinel.common.units import HOUR
from sentinel.detector.clock import PERIOD
from sentinel.detector.peers import FEWEST
from sentinel.engine import liveness
from sentinel.engine.commands import Compared
from sentinel.engine.registry.registry import Registry

# Times are by Sentinel's clock, and NaN for a row that has had no sample.
MEMBER = np.dtype([("born", "f8"), ("overdue", "f8"), ("is_extra", "?")])
_OF_LATE = HOUR / 2


def members_of(registry: Registry) -> Rows:
    entities = registry.entities[: len(registry.entity_table.names)]
    members, lag = np.empty(len(entities), MEMBER), np.where(entities["rows"] > 0, entities["clock_lag"], np.nan)
    patience = np.maximum(3 * np.maximum(entities["cadence"], entities["longest_gap"]), PERIOD / 2)
    members["born"], members["overdue"] = entities["born"] + lag, entities["time"] + lag + patience
    members["is_extra"] = liveness.is_extra(entities)
    return members


def sort_out(members: Rows, groups: Rows, time: float) -> tuple[list[int], list[int]]:
    """Those that have just joined a group that was there before; and the extra ones that their group cannot spare,
    because too few others are left, or a third of it has gone of late.
    """

    def in_group(which: Rows) -> Rows:
        return np.bincount(groups, which)[groups]

    is_up, has_just_gone = members["overdue"] >= time, abs(members["overdue"] - (time - _OF_LATE / 2)) < _OF_LATE / 2
    has_core = in_group(is_up & ~members["is_extra"] & (members["born"] <= time - 2 * _OF_LATE)) >= FEWEST - 1
    is_late = (members["born"] > time - _OF_LATE) & has_core
    is_short = ~has_core | (2 * in_group(has_just_gone) > in_group(is_up))
    is_needed = members["is_extra"] & (is_up | has_just_gone) & is_short
    return np.flatnonzero(is_late).tolist(), np.flatnonzero(is_needed).tolist()


def note(registry: Registry, compared: Compared) -> None:
    rows = registry.entity_rows
    registry.entities["is_latecomer"][[rows[name] for name in rows.keys() & compared.latecomers]] = True
    for name in rows.keys() & compared.needed:
        entity = registry.entities[rows[name]]
        time = compared.time - entity["clock_lag"]
        if time - entity["needed_until"] > _OF_LATE:
            entity["needed_from"] = time - _OF_LATE
        entity["needed_until"] = time + _OF_LATE
