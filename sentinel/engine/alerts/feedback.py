"""What a person's word on an alert does. It holds for 90 days, or until it is withdrawn."""

from collections.abc import Callable

from sentinel.common.records import NOBODY
from sentinel.common.units import DAY
from sentinel.detector import series_model
from sentinel.engine.alerts import episode
from sentinel.engine.alerts.alert import Alert, Feedback, kind_of
from sentinel.engine.alerts.scope import Scope
from sentinel.engine.alerts.store import HISTORY, AlertStore, Suspect, Word
from sentinel.engine.registry.registry import Registry

MOST_SUSPECTS = 100
LIFETIME = 90 * DAY  # so that a word which everyone has forgotten does not hide trouble for ever
_LONGEST_SILENCE = DAY  # for which one that is still open is excused, since nobody knew its length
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
    registry: Registry, alerts: AlertStore, alert: Alert, said: Feedback | None, hour_of: Callable[[float], int]
) -> None:
    """It replaces an earlier word on the alert, which None withdraws. One on an incident goes for its members."""
    scope = Scope(alert, alerts.directory)
    for judged in (alert, *(one for one in alerts.members_of(alert) if said != "normal" or scope.covers(one))):
        kind = kind_of(judged) if judged.kind == "fleet" else judged.kind
        alerts.revise(judged, feedback=said)
        alerts.excuses.held.pop(judged.id, None)
        if judged.active and said == "normal":
            alerts.excuses.held[judged.id] = alerts.now + (_LONGEST_SILENCE if kind == "silence" else LIFETIME)
        if (row := registry.entity_rows.get(judged.entity)) is None:
            continue
        words, suspects = alerts.words.setdefault(judged.entity, {}), _suspects(registry, alerts, judged)
        words.pop(judged.id, None)
        if said:
            words[judged.id] = _word(registry, alerts, judged, said, suspects)
        for slot, suspect in suspects.items():
            _teach(registry, judged, said, slot, suspect, hour_of)
        enforce(registry, alerts, judged.entity)
        if judged.active and judged.kind == "anomaly" and said == "normal":
            registry.entities["severity"][row] = episode.WARNING  # so that other trouble asks to page anew
            alerts.ease(judged)
    alerts.settle_all()


def note_end(registry: Registry, alerts: AlertStore, silence: Alert, seconds: float) -> None:
    """The word on a silence that was still open goes for all of it that was excused."""
    if word := alerts.words.get(silence.entity, {}).get(silence.id):
        word.silence = min(seconds, word.silence + _LONGEST_SILENCE)
        enforce(registry, alerts, silence.entity)


def expire(registry: Registry, alerts: AlertStore) -> None:
    for entity, words in list(alerts.words.items()):
        if any(word.until <= alerts.now for word in words.values()):
            alerts.words[entity] = {name: word for name, word in words.items() if word.until > alerts.now}
            enforce(registry, alerts, entity)


def enforce(registry: Registry, alerts: AlertStore, entity: str) -> None:
    """Work out afresh, from all words on the entity, what no longer counts."""
    row, words = registry.entity_rows[entity], alerts.words[entity].values()
    for name, slot in registry.members[row].items():
        for side, field in enumerate(("accepted_below", "accepted_above")):
            sizes = [(word.feedback, word.deviations[name][side]) for word in words if name in word.deviations]
            registry.series[field][slot] = _accepted(sizes)
    silences = [(word.feedback, word.silence * (_LEEWAY if word.feedback == "normal" else 1)) for word in words]
    registry.entities["accepted_silence"][row] = _accepted(silences)
    if not words:
        del alerts.words[entity]


def _accepted(sizes: list[tuple[Feedback, float]]) -> float:
    """What was called real counts again, whatever was said before. Smaller things that were called normal stay so."""
    accepted = 0.0
    for said, size in sizes:
        accepted = max(accepted, size) if said == "normal" else min(accepted, size / _LEEWAY) if size else accepted
    return accepted


def _suspects(registry: Registry, alerts: AlertStore, alert: Alert) -> dict[int, Suspect]:
    """By row. An alert so old that its notes are gone has those that it blames."""
    if alert.kind != "anomaly":
        return {}
    deviations = {blamed.series: blamed.observed - blamed.expected for blamed in alert.blame}
    from_blame = {name: Suspect(below=max(-gap, 0), above=max(gap, 0)) for name, gap in deviations.items()}
    noted = alerts.suspects.get(alert.id, from_blame)
    return {slot: one for name, one in noted.items() if (slot := registry.find(alert.entity, name)) != NOBODY}


def _word(registry: Registry, alerts: AlertStore, alert: Alert, said: Feedback, suspects: dict[int, Suspect]) -> Word:
    word = Word(said, alerts.now + LIFETIME)
    if alert.kind == "silence":
        word.silence = (alerts.now if alert.end is None else alert.end) - alert.start
    if alert.kind == "peer":
        word.unlike_peers = {one.series: _LEEWAY * (one.observed - one.expected) for one in alert.blame}
    for slot, suspect in suspects.items():
        below, above, band = suspect.below, suspect.above, float(registry.series["band"][slot])
        if said == "normal":
            below, above = _LEEWAY * below, _LEEWAY * above
            if suspect.lowest > _OUTAGE * (suspect.lowest + suspect.below):  # leeway must not cover an outage
                below = min(below, suspect.below + suspect.lowest / 2)
            # The band is in too, since the averages stay up for a while after the value has come back.
            below, above = max(below, band), max(above, band)
        else:
            below, above = below * (below > band), above * (above > band)
        word.deviations[registry.series_table.name(slot)] = below, above
    return word


def _teach(
    registry: Registry,
    alert: Alert,
    said: Feedback | None,
    slot: int,
    suspect: Suspect,
    hour_of: Callable[[float], int],
) -> None:
    series, model = registry.series[slot], registry.models[slot]
    series["confirmed"] = (series["value"] - series["expected"]) * (alert.active and said == "real")
    if alert.active and (said == "normal") != (alert.feedback == "normal"):
        series_model.accept_standstill(model, said == "normal")
    if alert.active and said == "normal":
        registry.entities["urgent_series"][series["entity"]] -= series["urgent"]
        series["standing"] = series["urgent"] = series["score"] = 0
    if said == "real":
        hours = range(hour_of(alert.start), hour_of(alert.end or series["time"]) + 1)
        series_model.unlearn(model, registry.series_table.arrays["hourly_histories"][slot], hours, suspect.block)
