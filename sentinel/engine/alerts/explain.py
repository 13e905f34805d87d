"""Reads the arrays when the loop stops, and writes what it finds into the alert store."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from sentinel.common.records import NOBODY
from sentinel.common.units import MINUTE
from sentinel.detector import counter, findings, judgement
from sentinel.detector.forecast import exhaustion
from sentinel.engine import chart_history
from sentinel.engine.alerts import episode, feedback
from sentinel.engine.alerts.alert import Alert, Blamed
from sentinel.engine.alerts.episode import Change
from sentinel.engine.alerts.store import HISTORY, AlertStore
from sentinel.engine.loop import BLAMED
from sentinel.engine.registry.registry import Registry

_IN_SUMMARY = 3
_ASK_AGAIN = 2 * MINUTE


def suspects(registry: Registry, row: int, most: int) -> list[int]:
    worst = np.empty(most, np.int32)
    judgement.blame(registry.entities, row, registry.series, worst)
    slots = worst[worst != NOBODY]
    series = registry.series[slots]
    notable = series["blame"] > min(series["blame"].max(initial=0) / 2, judgement.NOTABLE)
    notable |= (series["standing"] > 0) | (abs(series["value"] - series["expected"]) > 1.5 * series["band"])
    notable[:1] = True
    return [int(slot) for slot in slots[notable]]


def report_episode(registry: Registry, alerts: AlertStore, row: int, change: Change) -> None:
    entity, name = registry.entities[row], registry.entity_table.name(row)
    time = float(entity["time"])
    if change in (Change.GOES_ON, Change.CLOSED):
        keep_charts(registry, alerts, alerts.open["anomaly"][name])
        if change == Change.CLOSED:
            _note_acceptance(registry, alerts, alerts.open["anomaly"][name])
            alerts.close(name, "anomaly", time)
        return
    score, alert = float(entity["score"]), alerts.find(name, "anomaly")
    if alert and alert.feedback == "normal" and entity["severity"] == episode.CRITICAL and not alert.incident:
        # What was called normal no longer counts, so this is other trouble.
        alerts.close(name, "anomaly", time)
        alert = None
    slots = suspects(registry, row, feedback.MOST_SUSPECTS)
    # What pages may be another series than the one that scored highest.
    begins_to_page = alert and alert.severity != "critical" and entity["severity"] == episode.CRITICAL
    if alert is None or (slots and (score > (alert.score or 0) or begins_to_page)):
        score = max(score, (alert and alert.score) or 0)
        details = _explained(tuple(_blamed(registry, slot) for slot in slots[:BLAMED]))
        alerts.fire(name, "anomaly", time, len(registry.entity_table), float(entity["cadence"]), score=score, **details)
    keep_charts(registry, alerts, alerts.open["anomaly"][name])
    feedback.remember(registry, alerts, alerts.open["anomaly"][name], slots)
    if entity["severity"] == episode.CRITICAL:
        alerts.escalate(alerts.open["anomaly"][name], time)
        if alerts.open["anomaly"][name].severity != "critical":  # muted, or part of an incident: ask again later
            entity["severity"], entity["page_after"] = episode.WARNING, time + _ASK_AGAIN


def report_forecasts(registry: Registry, alerts: AlertStore, row: int) -> None:
    entity, name = registry.entities[row], registry.entity_table.name(row)
    time = float(entity["time"])
    slots = np.fromiter(registry.members[row].values(), np.intp)
    slots = slots[~np.isnan(registry.series["limit"][slots])]
    slots = slots[registry.forecasts_of(slots)["urgency"] != exhaustion.CLEAR]
    entity["exhausting"] = len(slots) > 0
    if not len(slots):
        alerts.close(name, "exhaustion", time)
        return
    forecasts = registry.forecasts_of(slots)
    soonest = slots[np.argsort(forecasts["seconds_left"], kind="stable")][:BLAMED].tolist()
    details = _explained(tuple(_running_out(registry, slot) for slot in soonest))
    was_open = alerts.find(name, "exhaustion")
    alert = alerts.fire(name, "exhaustion", time, len(registry.entity_table), **details)
    keep_charts(registry, alerts, alert)
    # Not at its opening, when it cannot yet be told whether the whole fleet is filling up.
    if was_open and forecasts["urgency"].max() == exhaustion.URGENT:
        alerts.escalate(alert, time)


def stop_paging(registry: Registry, alerts: AlertStore, alert: Alert) -> None:
    """Take an open alert back to a warning. It asks to page again for as long as its cause lasts."""
    alerts.revise(alert, severity="warning")
    row = registry.entity_rows.get(alert.entity)
    if row is not None and alert.kind in ("anomaly", "silence"):
        registry.entities["severity" if alert.kind == "anomaly" else "silent"][row] = episode.WARNING


def keep_charts(registry: Registry, alerts: AlertStore, alert: Alert) -> None:
    """The history is short, and the alert may be read the next morning."""
    kept, histories = alerts.charts.get(alert.id, {}), registry.series_table.arrays["histories"]
    slots = {blamed.series: registry.find(alert.entity, blamed.series) for blamed in alert.blame[:_IN_SUMMARY]}
    alerts.charts[alert.id] = {
        name: chart_history.merge(kept.get(name, b""), histories[slot])
        for name, slot in slots.items()
        if slot != NOBODY
    }
    if len(alerts.charts) > HISTORY:
        del alerts.charts[next(iter(alerts.charts))]


def _explained(blame: tuple[Blamed, ...]) -> dict[str, Any]:
    return {"blame": blame, "summary": "; ".join(map(str, blame[:_IN_SUMMARY]))}


def _note_acceptance(registry: Registry, alerts: AlertStore, alert: Alert) -> None:
    slot = registry.find(alert.entity, alert.blame[0].series) if alert.blame else NOBODY
    if slot != NOBODY and findings.was_accepted(registry.models[slot], alert.blame[0].finding, alert.start):
        # Without an event of its own, since the closing tells of it.
        summary = f"not recovered, but accepted as the new normal: {alert.summary}"
        alerts.open["anomaly"][alert.entity] = replace(alert, accepted=True, summary=summary)


def _blamed(registry: Registry, slot: int) -> Blamed:
    series, name = registry.series[slot], registry.series_table.name
    seen = findings.describe(series, registry.models[slot])
    low = seen.expected - seen.band
    return Blamed(
        name(slot),
        observed=float(series["value"]),
        expected=seen.expected,
        low=low if series["signed"] else max(low, 0.0),
        high=seen.expected + seen.band,
        is_rate=int(series["kind"]) in (counter.GUESSED_COUNTER, counter.COUNTER),
        finding=seen.finding,
        sibling=None if seen.sibling == NOBODY else name(seen.sibling),
        per_day=seen.per_day,
        seconds=seen.seconds,
    )


def _running_out(registry: Registry, slot: int) -> Blamed:
    series, forecast = registry.series[slot], registry.forecasts_of(slot)
    limit = float(series["limit"])
    seconds_left = min(float(forecast["seconds_left"]), 2 * registry.settings.exhaustion_horizon_seconds)
    return Blamed(registry.series_table.name(slot), float(series["reading"]), limit, limit, limit, False, seconds_left)
