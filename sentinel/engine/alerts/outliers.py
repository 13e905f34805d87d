"""Raises a `peer` alert for an entity that stays far from its group."""

import re
from collections import defaultdict
from collections.abc import Callable

from msgspec.structs import replace

from sentinel.common.records import NOBODY, Record
from sentinel.common.series_names import metric_of
from sentinel.common.units import DAY
from sentinel.detector import harm, judgement
from sentinel.detector.clock import PERIOD
from sentinel.engine import liveness
from sentinel.engine.alerts import explain
from sentinel.engine.alerts.alert import Alert
from sentinel.engine.alerts.episode import BLAMED
from sentinel.engine.alerts.kept_charts import keep_charts
from sentinel.engine.alerts.store import AlertStore
from sentinel.engine.commands import Compared, Outlier
from sentinel.engine.groups import is_canary
from sentinel.engine.registry.registry import Registry

_PAGING_RATIO = 2.0  # to the highest of its peers, of errors or latency
_CALM = 1.5 * PERIOD
_TRAFFIC = re.compile("req|quer|traffic|throughput|transaction|[rqt]ps(?![a-z])", re.IGNORECASE)
_SHARE = re.compile("ratio(?!n)|success|availab|health|hit.?rate", re.IGNORECASE)


def report(
    registry: Registry, alerts: AlertStore, compared: Compared, is_paused: Callable[[str, float], bool], p: Record
) -> None:
    """`alerts.outlying` holds since when each series has been far, and when it last was."""
    time, before, lasting = compared.time, alerts.outlying, defaultdict(list)
    alerts.outlying = {}
    least = 2 * float(p["outside_seconds"])  # a cold start, or one host's turn in a rolling deploy, is over by then
    # One that has just been scaled in still has a level.
    present = [one for one in compared.outliers if compared.standings.get(one.entity) != "spared"]
    for outlier in _without_light_loads(registry, present):
        entity, name = outlier.entity, outlier.seen.series
        slot, known = registry.find(entity, name), before.get(entity, {}).get(name)
        if slot == NOBODY or not (known or outlier.excess > 1) or not _counts(registry, alerts, slot, outlier):
            continue
        record = registry.entities[registry.entity_rows[entity]]
        born = float(record["born"] + record["clock_lag"])
        # A newcomer's series take some samples to show a level.
        since = known[0] if known else born if time - born <= least + PERIOD else time
        since = time if is_paused(entity, time) else since
        alerts.outlying.setdefault(entity, {})[name] = since, time
        # One that has only just moved away may be the first of a rolling deploy, and its own past warns of it.
        is_pressing = since == born or registry.series["harm"][slot] >= harm.LATENCY
        patience = max(least * (1 if is_pressing else 3), registry.series["min_duration"][slot])
        if known and time - since >= patience:
            seen = replace(outlier.seen, is_rate=registry.is_rate(slot), unit=registry.unit_of(slot), figure="first")
            seen = replace(seen, onset=since - float(record["clock_lag"]))
            lasting[entity].append(replace(outlier, seen=seen))
    for entity, outliers in lasting.items():
        if alerts.find(entity, "peer") or any(outlier.excess > 1 for outlier in outliers):
            _fire(registry, alerts, entity, outliers, time)
    for entity in alerts.open.get("peer", {}).keys() - lasting.keys():
        record = registry.entities[registry.entity_rows[entity]]
        spans = {name: span for name, span in before.get(entity, {}).items() if registry.find(entity, name) != NOBODY}
        times = {name: registry.series["time"][registry.find(entity, name)] + record["clock_lag"] for name in spans}
        alert = alerts.open["peer"][entity]
        # It has not recovered by falling silent, by one check, or because its peers have gone or are as bad now.
        worst = alert.blame[0].series
        is_as_bad = worst in spans and _is_as_bad(registry, alerts, alert)
        if is_as_bad and time - alert.onset < DAY:
            spans[worst] = spans[worst][0], float(times[worst])
        if all(times[name] - last > _CALM for name, (_, last) in spans.items()):
            if is_as_bad:
                explain.accept(alerts, alert)
            alerts.close(entity, "peer", float(record["time"]))
        else:
            alerts.outlying[entity] = alerts.outlying.get(entity, {}) | spans


def _is_as_bad(registry: Registry, alerts: AlertStore, alert: Alert) -> bool:
    """Whether a page's series would still page beside its peers as they were, and is not halfway back."""
    seen = alert.blame[0]
    value = registry.series["value"][registry.find(alert.entity, seen.series)]
    is_high = value >= max(_PAGING_RATIO * seen.high, (seen.observed + seen.expected) / 2)
    return bool(is_high and (alerts.is_paging(alert) or alert.id in alerts.urgent) and alert.feedback != "normal")


def _without_light_loads(registry: Registry, outliers: list[Outlier]) -> list[Outlier]:
    """A canary or a newcomer may be sent a small share of the traffic, and then has less of all that traffic brings.

    No traffic at all is a fault, and so is a lower share of successes.
    """
    lows = defaultdict(list)
    for one in outliers:
        is_less = one.seen.miss < 0 and not _SHARE.search(metric_of(one.seen.series))
        if is_less and registry.find(one.entity, one.seen.series) != NOBODY:
            lows[one.entity].append(one.seen)

    def is_light(entity: str) -> bool:
        traffic = [seen for seen in lows[entity] if _TRAFFIC.search(metric_of(seen.series))]
        traffic = traffic or [seen for seen in lows[entity] if registry.is_rate(registry.find(entity, seen.series))]
        is_on_trial = _is_new(registry, entity) or is_canary(entity, registry.labels_of(entity))
        return is_on_trial and any(seen.observed > 0 for seen in traffic)

    light = {(entity, seen.series) for entity in filter(is_light, lows) for seen in lows[entity]}
    return [one for one in outliers if (one.entity, one.seen.series) not in light]


def _is_new(registry: Registry, entity: str) -> bool:
    return bool(liveness.is_extra(registry.entities[registry.entity_rows[entity]]))


def _counts(registry: Registry, alerts: AlertStore, slot: int, outlier: Outlier) -> bool:
    """Unless a rule or a person's word excuses it."""
    series, seen = registry.series[slot], outlier.seen
    gap = seen.observed - seen.expected
    words = alerts.words.get(outlier.entity, {}).values()
    accepted = (word.unlike_peers.get(seen.series, 0) for word in words if word.feedback == "normal")
    is_accepted = any(size and 0 < gap / size <= 1 for size in accepted)
    return abs(gap) >= judgement.least_deviation(series, seen.expected) and not is_accepted


def _fire(registry: Registry, alerts: AlertStore, entity: str, outliers: list[Outlier], time: float) -> None:
    def pages(outlier: Outlier) -> bool:
        is_felt = registry.series["harm"][registry.find(entity, outlier.seen.series)] >= harm.LATENCY
        # What a host has brought with it into a running group is neither old nor a device of its own.
        is_sure = not outlier.is_doubtful or _is_new(registry, entity)
        return bool(
            is_felt and is_sure and outlier.excess > 1 and outlier.seen.observed >= _PAGING_RATIO * outlier.seen.high
        )

    outliers.sort(key=lambda outlier: (not pages(outlier), -outlier.excess))
    record, alert = registry.entities[registry.entity_rows[entity]], alerts.find(entity, "peer")
    blame = tuple(outlier.seen for outlier in outliers[:BLAMED])
    is_news = not alert or blame[0].series not in (one.series for one in alert.blame)
    was_open, own_time = alert is not None, time - float(record["clock_lag"])
    if not alert or is_news or (pages(outliers[0]) and alert.id not in alerts.urgent):
        alert = explain.fire(registry, alerts, entity, "peer", own_time, **explain.explained(blame))
    keep_charts(registry, alerts, alert)
    # Not at its opening, when it cannot yet be told whether others open with it.
    if was_open and pages(outliers[0]):
        alerts.escalate(alert, own_time)
    else:
        alerts.ease(alert)
