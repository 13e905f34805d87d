"""What a person's word on an alert does to the models."""

from collections.abc import Callable

from sentinel.common.records import NOBODY
from sentinel.detector import series_model
from sentinel.engine.alerts.alert import Alert, Feedback
from sentinel.engine.alerts.store import HISTORY, AlertStore, Suspect
from sentinel.engine.registry.registry import Registry

MOST_SUSPECTS = 100
_OUTAGE = 0.1  # of a value is left
_LEEWAY = 1.5  # a pattern never recurs at quite the same size


def remember(registry: Registry, alerts: AlertStore, alert: Alert, slots: list[int]) -> None:
    """Note how far each suspect has strayed, and from when on the episode could teach it."""
    suspects = alerts.suspects.setdefault(alert.id, {})
    if len(alerts.suspects) > HISTORY:
        del alerts.suspects[next(iter(alerts.suspects))]
    arrays = registry.series_table.arrays
    deviations = arrays["series"]["value"][slots] - arrays["series"]["expected"][slots]
    for slot, deviation in zip(slots, deviations.tolist(), strict=True):
        name = registry.series_table.name(slot)
        if name not in suspects and len(suspects) < MOST_SUSPECTS:
            suspects[name] = Suspect(int(registry.models["tails"]["blocks"][slot]))
        if name in suspects:
            if -deviation > suspects[name].below:
                suspects[name].below, suspects[name].lowest = -deviation, float(arrays["series"]["value"][slot])
            suspects[name].above = max(suspects[name].above, deviation)


def apply(
    registry: Registry, alerts: AlertStore, alert: Alert, word: Feedback, hour_of: Callable[[float], int]
) -> None:
    """A word on a fleet alert goes for each of its members."""
    members = [member for member in (*alerts.active(), *alerts.closed) if member.incident == alert.id]
    for judged in (alert, *members):
        alerts.revise(judged, feedback=word)
        row = registry.entity_rows.get(judged.entity)
        if judged.kind != "anomaly" or row is None:
            continue
        for name, suspect in alerts.suspects.get(judged.id, _from_blame(judged)).items():
            slot = registry.find(judged.entity, name)
            if slot != NOBODY and word == "normal":
                _accept(registry, slot, suspect)
            elif slot != NOBODY:
                series = registry.series[slot]
                series["accepted_below"] = series["accepted_above"] = 0
                series["confirmed"] = (series["value"] - series["expected"]) * judged.active
                hours = range(hour_of(judged.start), hour_of(judged.end or registry.series["time"][slot]) + 1)
                past = registry.series_table.arrays["hourly_histories"][slot]
                series_model.unlearn(registry.models[slot], past, hours, suspect.block)


def _from_blame(alert: Alert) -> dict[str, Suspect]:
    """For an alert so old that its notes are gone."""
    deviations = {blamed.series: blamed.observed - blamed.expected for blamed in alert.blame}
    return {name: Suspect(below=max(-gap, 0), above=max(gap, 0)) for name, gap in deviations.items()}


def _accept(registry: Registry, slot: int, suspect: Suspect) -> None:
    series = registry.series[slot]
    registry.entities["urgent_series"][series["entity"]] -= series["urgent"]
    series["confirmed"] = series["standing"] = series["urgent"] = series["score"] = 0
    series_model.accept_standstill(registry.models[slot])
    below = _LEEWAY * suspect.below
    if suspect.lowest > _OUTAGE * (suspect.lowest + suspect.below):  # the leeway on a dip must not cover an outage
        below = min(below, suspect.below + suspect.lowest / 2)
    # The band is in too, since the averages stay up for a while after the value has come back.
    series["accepted_below"] = max(series["accepted_below"], below, series["band"])
    series["accepted_above"] = max(series["accepted_above"], _LEEWAY * suspect.above, series["band"])
