"""Turns the gaps of a history into the alerts and incidents that the daemon would have raised.

They go through a store of their own, so that no verdict on a row and no warm start knows of them.
"""

import heapq
import math
from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from sentinel.common.units import MINUTE
from sentinel.engine import liveness
from sentinel.engine.alerts.aftermath import Aftermath
from sentinel.engine.alerts.alert import Alert
from sentinel.engine.alerts.annotation_log import AnnotationLog
from sentinel.engine.alerts.incident import GROUP_WINDOW
from sentinel.engine.alerts.store import AlertStore
from sentinel.engine.engine import Engine
from sentinel.replay.gaps import GapFinder
from sentinel.replay.stories import Pages

MOST_SILENCES = 10  # of one entity, so that an irregular one cannot bury the other alerts
_LOOKS = 200  # at most, for the end of a maintenance window within one gap


class _Silence(NamedTuple):
    entity: str
    start: float
    end: float  # infinite if it never returns
    cadence: float
    opens: float
    pages: float  # infinite if it never does


class _Step(IntEnum):
    CLOSE = 0
    OPEN = 1
    PAGE = 2


def silence_alerts(finder: GapFinder, engine: Engine, others: Mapping[str, Alert]) -> tuple[dict[str, Alert], int]:
    """By id, in their last state, with the `others` that they change; and how many shorter silences were left out."""
    silences, left_out = _longest_silences(finder, engine)
    events = AnnotationLog(engine.alerts.aftermath.log.during())  # a copy, since time passes here
    store, births, end = AlertStore(aftermath=Aftermath(events)), finder.births(), finder.end
    steps = [
        (time, step, one)
        for one in silences
        for time, step in ((one.opens, _Step.OPEN), (one.pages, _Step.PAGE), (one.end, _Step.CLOSE))
    ]
    store.directory, pages = engine.alerts.directory, Pages(store, others)
    turns = [((page.paged_at or 0) + page.clock_lag, False, page.id) for page in pages.each]
    turns += [(time, True, name) for time, name in pages.ends()]
    turns.sort(reverse=True)

    def follow_pages(until: float) -> None:
        while turns and turns[-1][0] <= until:
            time, ends, name = turns.pop()
            store.advance(time)
            (pages.end if ends else pages.begin)(others[name], time)

    heapq.heapify(steps)
    silent: dict[str, _Silence] = {}
    while steps and steps[0][0] <= end:
        time, step, one = heapq.heappop(steps)
        follow_pages(time)
        store.advance(time)
        if step == _Step.OPEN:
            silent[one.entity], fleet_size = one, int(np.searchsorted(births, time))
            summary = liveness.silence_summary(one.cadence)
            store.fire(one.entity, "silence", one.start, fleet_size, one.cadence, summary=summary)
        elif step == _Step.PAGE:
            if silent.get(one.entity) is one:
                store.escalate(store.open["silence"][one.entity], time)
        else:
            incident = store.incidents.get(store.open["silence"][one.entity].incident or "")
            store.close(one.entity, "silence", time)
            del silent[one.entity]
            if incident and incident.alert.id not in store.incidents:
                # Those that are still silent a while after their fleet came back page for themselves.
                for other in (silent[entity] for kind, entity in incident.everyone() if kind == "silence"):
                    heapq.heappush(steps, (max(other.pages, time + GROUP_WINDOW), _Step.PAGE, other))
    follow_pages(end if silences else -math.inf)
    store.advance(end)  # pages that wait after a reboot
    return pages.joined_with({event.alert.id: event.alert for event in store.take_events()}), left_out


def _longest_silences(finder: GapFinder, engine: Engine) -> tuple[list[_Silence], int]:
    gaps, registry = finder.finish(), engine.registry
    gaps = gaps[registry.entities["ephemeral"][gaps["entity"]] == 0]
    gaps = gaps[np.argsort(gaps["heard"] - gaps["until"], kind="stable")]
    ends, overdue = np.minimum(gaps["until"], finder.end), gaps["heard"] + liveness.patience(gaps)
    urgent = np.where(liveness.silence_pages(gaps, ends), overdue + liveness.SILENCE_THAT_PAGES, np.inf)
    by_entity: dict[str, list[_Silence]] = {}
    left_out = 0
    columns = (gaps["entity"], gaps["heard"], gaps["until"], gaps["cadence"], ends, overdue, urgent)
    for row, start, until, cadence, end, opens, pages in zip(*(column.tolist() for column in columns), strict=True):
        entity = registry.entity_table.name(row)
        opens, kept = _outside_maintenance(engine, entity, opens, end), by_entity.setdefault(entity, [])
        if opens >= end:
            continue
        if len(kept) == MOST_SILENCES:
            left_out += 1
        else:
            pages = _outside_maintenance(engine, entity, max(pages, opens), end)
            kept.append(_Silence(entity, start, until, cadence, opens, pages))
    return [one for kept in by_entity.values() for one in kept], left_out


def _outside_maintenance(engine: Engine, entity: str, time: float, end: float) -> float:
    """The first such moment from `time` on, or infinity if there is none before `end`."""
    step = max(MINUTE, (end - time) / _LOOKS)
    while time < end and engine.in_maintenance(entity, time):
        time += step
    return time if time < end else math.inf
