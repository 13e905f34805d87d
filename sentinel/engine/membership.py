"""Tells the hosts that come and go with a group's load from those whose silence is an outage."""

import numpy as np

from sentinel.common.records import Rows
from sentinel.common.units import HOUR
from sentinel.detector.clock import PERIOD
from sentinel.detector.peers import FEWEST
from sentinel.engine import endings, liveness
from sentinel.engine.alerts.store import AlertStore
from sentinel.engine.commands import Compared, Standing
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


def standings(members: Rows, groups: Rows, time: float) -> dict[int, Standing]:
    """A group cannot spare its extra hosts if too few others are left, or a third of it has gone of late."""
    if not (members["is_extra"].any() or (members["born"] > time - _OF_LATE).any()):
        return {}

    def in_group(which: Rows) -> Rows:
        return np.bincount(groups, which)[groups]

    is_up, has_just_gone = members["overdue"] >= time, abs(members["overdue"] - (time - _OF_LATE / 2)) < _OF_LATE / 2
    has_core = in_group(is_up & ~members["is_extra"] & (members["born"] <= time - 2 * _OF_LATE)) >= FEWEST - 1
    is_late = (members["born"] > time - _OF_LATE) & has_core
    is_short = ~has_core | (2 * in_group(has_just_gone) > in_group(is_up))
    by_standing: dict[Standing, Rows] = {
        "late": is_late,
        "spared": members["is_extra"] & has_just_gone,
        "needed": members["is_extra"] & (is_up | has_just_gone) & is_short,
    }
    return {at: standing for standing, which in by_standing.items() for at in np.flatnonzero(which).tolist()}


def note(registry: Registry, alerts: AlertStore, compared: Compared) -> None:
    for name in sorted(compared.standings.keys() & registry.entity_rows.keys()):
        row, standing = registry.entity_rows[name], compared.standings[name]
        entity = registry.entities[row]
        time, entity["is_latecomer"] = compared.time - entity["clock_lag"], True
        if standing == "spared":  # or its alerts would keep their incident open for ever
            endings.end_entity(registry, alerts, row)
        elif standing == "needed":
            if time - entity["needed_until"] > _OF_LATE:
                entity["needed_from"] = time - _OF_LATE
            entity["needed_until"] = time + _OF_LATE
