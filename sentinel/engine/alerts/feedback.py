"""What a person's word on an alert does to the models."""

import numpy as np

from sentinel.common.records import NOBODY
from sentinel.detector.series_model import COLLAPSE
from sentinel.engine.alerts.alert import Alert, Feedback
from sentinel.engine.alerts.store import HISTORY, AlertStore, Suspect
from sentinel.engine.registry.registry import Registry

MOST_SUSPECTS = 100
_LEEWAY = 1.5  # a pattern never recurs at quite the same size


def remember(registry: Registry, alerts: AlertStore, alert: Alert, slots: list[int]) -> None:
    """Note how far each suspect has strayed, and what it took for normal before the episode could teach it."""
    suspects = alerts.suspects.setdefault(alert.id, {})
    if len(alerts.suspects) > HISTORY:
        del alerts.suspects[next(iter(alerts.suspects))]
    arrays = registry.series_table.arrays
    deviations = arrays["series"]["value"][slots] - arrays["series"]["expected"][slots]
    for slot, deviation in zip(slots, deviations.tolist(), strict=True):
        name = registry.series_table.name(slot)
        if name not in suspects and len(suspects) < MOST_SUSPECTS:
            normal = arrays["models"]["residuals"][slot]
            learned = normal["reach"].tolist(), normal["gain"].tolist(), float(normal["variance"])
            suspects[name] = Suspect(*learned, float(arrays["models"]["shifted"][slot]))
        if name in suspects:
            if -deviation > suspects[name].below:
                suspects[name].below, suspects[name].lowest = -deviation, float(arrays["series"]["value"][slot])
            suspects[name].above = max(suspects[name].above, deviation)


def apply(registry: Registry, alerts: AlertStore, alert: Alert, word: Feedback) -> None:
    """A word on a fleet alert goes for each of its members."""
    members = [member for member in (*alerts.active(), *alerts.closed) if member.incident == alert.id]
    for judged in (alert, *members):
        alerts.revise(judged, feedback=word)
        row = registry.entity_rows.get(judged.entity)
        if judged.kind != "anomaly" or row is None:
            continue
        if judged.active:
            registry.entities["confirmed"][row] = word == "real"
        for name, suspect in alerts.suspects.get(judged.id, _from_blame(judged)).items():
            if (slot := registry.find(judged.entity, name)) != NOBODY:
                (_accept if word == "normal" else _unlearn)(registry, slot, suspect)
        if word == "real" and judged.feedback != "real":
            registry.entity_table.arrays["entity_models"]["modes"]["alarms"][row] = 0  # it is no habit


def _from_blame(alert: Alert) -> dict[str, Suspect]:
    """For an alert so old that its notes are gone."""
    deviations = {blamed.series: blamed.observed - blamed.expected for blamed in alert.blame}
    return {name: Suspect(below=max(-gap, 0), above=max(gap, 0)) for name, gap in deviations.items()}


def _accept(registry: Registry, slot: int, suspect: Suspect) -> None:
    series = registry.series[slot]
    below = _LEEWAY * suspect.below
    if suspect.lowest > COLLAPSE * (suspect.lowest + suspect.below):  # the leeway on a dip must not cover an outage
        below = min(below, suspect.below + suspect.lowest / 2)
    # The band is in too, since the averages stay up for a while after the value has come back.
    series["accepted_below"] = max(series["accepted_below"], below, series["band"])
    series["accepted_above"] = max(series["accepted_above"], _LEEWAY * suspect.above, series["band"])


def _unlearn(registry: Registry, slot: int, suspect: Suspect) -> None:
    arrays = registry.series_table.arrays
    series, model = arrays["series"][slot], arrays["models"][slot]
    series["accepted_below"] = series["accepted_above"] = 0
    if not suspect.reach:
        return
    normal = model["residuals"]
    widened = normal["reach"] > suspect.reach
    normal["reach"], normal["gain"] = np.where(
        widened, (suspect.reach, suspect.gain), (normal["reach"], normal["gain"])
    )
    normal["variance"] = min(normal["variance"], suspect.variance)
    normal["peak"], normal["recent"], normal["adapting"] = 0, np.minimum(normal["recent"], normal["reach"]), 0
    # If the trouble lasted so long that its level was accepted, go back to the old one.
    back = suspect.shifted - model["shifted"]
    model["season"]["start"] += back
    arrays["profiles"]["offset"][slot] += back
    model["shifted"], model["stray_samples"], model["probation_ends"] = suspect.shifted, 0, 0
