"""Reads the arrays when the loop stops, and writes what it finds into the alert store."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from sentinel.common.records import NOBODY
from sentinel.detector import findings, judgement
from sentinel.detector.forecast import exhaustion
from sentinel.engine.alerts import blame, episode, feedback
from sentinel.engine.alerts.alert import Alert, Blamed, Kind
from sentinel.engine.alerts.episode import BLAMED, Change
from sentinel.engine.alerts.kept_charts import keep_charts
from sentinel.engine.alerts.store import AlertStore
from sentinel.engine.registry.records import ENTITY
from sentinel.engine.registry.registry import Registry

_IN_SUMMARY = 3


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
    if change in (Change.GOES_ON, Change.EASED, Change.CLOSED):
        _renew(registry, alerts, name, time, [] if change == Change.CLOSED else suspects(registry, row, BLAMED))
        keep_charts(registry, alerts, alerts.open["anomaly"][name])
        if change == Change.GOES_ON:  # it may have spread past the series that another page tells of
            alerts.settle(alerts.open["anomaly"][name], time)
        if change == Change.EASED:
            alerts.ease(alerts.open["anomaly"][name])
        if change == Change.CLOSED:
            _note_acceptance(registry, alerts, alerts.open["anomaly"][name])
            was_history = entity["episode_in_history"] and not entity["in_history"]
            alerts.close(name, "anomaly", float(entity["last_flagged"]) if was_history else time)
        return
    score, alert = float(entity["score"]), alerts.find(name, "anomaly")
    if alert and alert.feedback == "normal" and entity["severity"] == episode.CRITICAL:
        # What was called normal no longer counts, so this is other trouble.
        alerts.close(name, "anomaly", time)
        alert = None
    slots = suspects(registry, row, feedback.MOST_SUSPECTS)
    # What pages may be another series than the one that scored highest.
    begins_to_page = alert and not alerts.is_paging(alert) and entity["severity"] == episode.CRITICAL
    if alert is None or (slots and (score > (alert.score or 0) or begins_to_page)):
        # Trouble that was excused, or that lies in history, is no part of what may open in its place.
        is_excused = alert and (alert.feedback == "normal" or alert.historical != entity["in_history"])
        before = alert.blame if alert and not is_excused else ()
        details = explained(blame.renewed(registry, name, before, slots[:BLAMED], is_peak=True))
        fire(registry, alerts, name, "anomaly", time, score=max(score, (alert and alert.score) or 0), **details)
    else:
        _renew(registry, alerts, name, time, slots[:BLAMED])
    keep_charts(registry, alerts, alerts.open["anomaly"][name])
    feedback.remember(registry, alerts, alerts.open["anomaly"][name], slots)
    if entity["severity"] == episode.CRITICAL:
        alerts.escalate(alerts.open["anomaly"][name], time)


def _renew(registry: Registry, alerts: AlertStore, name: str, time: float, slots: list[int]) -> None:
    if (alert := alerts.open["anomaly"][name]).blame and alert.feedback != "normal":
        details = explained(blame.renewed(registry, name, alert.blame, slots, is_peak=False))
        alerts.fire(name, "anomaly", time, len(registry.entity_table), **details)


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
    was_open, horizon = alerts.find(name, "exhaustion"), registry.settings.exhaustion_horizon_seconds
    before = {one.series: one for one in was_open.blame} if was_open else {}
    latest = (_running_out(registry, slot) for slot in soonest)
    details = explained(tuple(_unless_relieved(one, before.get(one.series, one), horizon) for one in latest))
    alert = fire(registry, alerts, name, "exhaustion", time, **details)
    keep_charts(registry, alerts, alert)
    # Not at its opening, when it cannot yet be told whether the whole fleet is filling up.
    if was_open and exhaustion.is_pressing(forecasts, time):
        alerts.escalate(alert, time)
    else:
        alerts.ease(alert)


def fire(registry: Registry, alerts: AlertStore, name: str, kind: Kind, time: float, **details: Any) -> Alert:
    """Open or update an alert that goes by its entity's samples. Its clock is noted when it opens."""
    row, alert = registry.entity_rows.get(name), alerts.find(name, kind)
    entity = registry.entities[row] if row is not None else np.zeros((), ENTITY)
    if alert and _is_other_trouble(alert, details["blame"], bool(entity["in_history"])):
        alerts.close(name, kind, time)
    if not alerts.find(name, kind):
        details |= {"clock_lag": float(entity["clock_lag"]), "historical": bool(entity["in_history"])}
    cadence = float(entity["cadence"]) if kind == "anomaly" else 0.0
    return alerts.fire(name, kind, time, len(registry.entity_table), cadence, **details)


def _is_other_trouble(alert: Alert, blame: tuple[Blamed, ...], in_history: bool) -> bool:
    """Than what the alert was excused for."""
    names = {blamed.series for blamed in blame} - {blamed.series for blamed in alert.blame}
    return (alert.feedback == "normal" and bool(names)) or (alert.historical and not in_history)


def explained(blame: tuple[Blamed, ...]) -> dict[str, Any]:
    return {"blame": blame, "summary": "; ".join(map(str, blame[:_IN_SUMMARY]))}


def _note_acceptance(registry: Registry, alerts: AlertStore, alert: Alert) -> None:
    slot = registry.find(alert.entity, alert.blame[0].series) if alert.blame else NOBODY
    if slot != NOBODY and findings.was_accepted(registry.models[slot], alert.blame[0].finding, alert.start):
        accept(alerts, alert)


def accept(alerts: AlertStore, alert: Alert) -> None:
    """Without an event of its own, since the closing tells of it."""
    summary = f"not recovered, but accepted as the new normal: {alert.summary}"
    alerts.open[alert.kind][alert.entity] = replace(alert, accepted=True, summary=summary)


def _unless_relieved(new: Blamed, old: Blamed, horizon: float) -> Blamed:
    """The alert stays open for a while after a clean-up or a halt, and must go on describing the fault."""
    left, was_left = new.seconds_left or 0.0, old.seconds_left or 0.0
    has_receded = abs(new.miss) > abs(old.miss) and left > 2 * was_left
    return replace(old, figure="worst") if has_receded or left > max(horizon, was_left) else new


def _running_out(registry: Registry, slot: int) -> Blamed:
    series, forecast = registry.series[slot], registry.forecasts_of(slot)
    limit = float(series["limit"])
    seconds_left = min(float(forecast["seconds_left"]), 2 * registry.settings.exhaustion_horizon_seconds)
    name, reading, unit = registry.series_table.name(slot), float(series["reading"]), registry.unit_of(slot)
    return Blamed(name, reading, limit, limit, limit, seconds_left=max(seconds_left, 0.0), unit=unit, figure="latest")
