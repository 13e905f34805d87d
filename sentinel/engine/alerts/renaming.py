"""Keeps alerts and feedback with their series when those get new names. Nobody is notified of it."""

import re
from collections.abc import Mapping
from typing import TypeVar

from msgspec.structs import replace

from sentinel.engine.alerts.alert import Alert
from sentinel.engine.alerts.store import AlertStore

Note = TypeVar("Note")


def rename_series(alerts: AlertStore, entity: str, names: Mapping[str, str], labels: dict[str, str]) -> None:
    def rekeyed(notes: dict[str, Note]) -> dict[str, Note]:
        return {names.get(name, name): note for name, note in notes.items()}

    def renamed(alert: Alert) -> Alert:
        if alert.id in alerts.suspects:
            alerts.suspects[alert.id] = rekeyed(alerts.suspects[alert.id])
        if alert.id in alerts.charts:
            alerts.charts[alert.id] = rekeyed(alerts.charts[alert.id])
            alerts.chart_units[alert.id] = rekeyed(alerts.chart_units.get(alert.id, {}))
        blame = tuple(
            replace(one, series=names.get(one.series, one.series), sibling=names.get(one.sibling or "", one.sibling))
            for one in alert.blame
        )
        told = "|".join(re.escape(one.series) for one in alert.blame if one.series in names) or "(?!)"
        summary = re.sub(rf"(?<!\S)(?:{told})(?= )", lambda found: names[found[0]], alert.summary)
        return replace(alert, blame=blame, summary=summary, labels=alert.labels or labels)

    for word in alerts.words.get(entity, {}).values():
        word.deviations, word.unlike_peers = rekeyed(word.deviations), rekeyed(word.unlike_peers)
    for of_kind in alerts.open.values():
        if entity in of_kind:
            of_kind[entity] = renamed(of_kind[entity])
    alerts.closed = [renamed(alert) if alert.entity == entity else alert for alert in alerts.closed]


def copy_words(alerts: AlertStore, entity: str, to: str, names: Mapping[str, str]) -> None:
    """Feedback goes with the series that move to another entity."""
    for alert_id, word in alerts.words.get(entity, {}).items():
        if moved := {names[name]: sizes for name, sizes in word.deviations.items() if names.get(name)}:
            alerts.words.setdefault(to, {}).setdefault(alert_id, replace(word, deviations={})).deviations |= moved
