"""Reads the arrays when the loop stops, and writes what it finds into the book."""

import numpy as np

from sentinel.engine import episode, point
from sentinel.engine.alert import Blamed
from sentinel.engine.book import Book
from sentinel.engine.episode import Change
from sentinel.engine.records import NOBODY
from sentinel.engine.registry import Registry
from sentinel.engine.step import BLAMED
from sentinel.models import counter, exhaustion

_IN_SUMMARY = 3


def suspects(registry: Registry, row: int, most: int) -> list[int]:
    worst = np.empty(most, np.int32)
    point.blame(registry.entities, row, registry.series, worst)
    return [slot for slot in worst.tolist() if slot != NOBODY]


def report_episode(registry: Registry, book: Book, row: int, change: Change) -> None:
    entity, name = registry.entities[row], registry.entity_table.name(row)
    time = float(entity["time"])
    if change == Change.CLOSED:
        book.finish(name, "anomaly", time)
        return
    score, alert = float(entity["score"]), book.find(name, "anomaly")
    if alert is None or score > (alert.score or 0):
        blame = tuple(_blamed(registry, slot) for slot in suspects(registry, row, BLAMED))
        if alert is None:
            book.start(name, "anomaly", time, len(registry.entity_table), score=score, **_explained(blame))
        else:
            book.revise(alert, score=score, **_explained(blame))
    if entity["severity"] == episode.CRITICAL:
        book.escalate(book.open["anomaly"][name], time)


def report_forecasts(registry: Registry, book: Book, row: int) -> None:
    entity, name = registry.entities[row], registry.entity_table.name(row)
    time, forecasts = float(entity["time"]), registry.series_table.arrays["forecasts"]
    slots = np.fromiter(registry.members[row].values(), np.intp)
    slots = slots[(forecasts["urgency"][slots] != exhaustion.CLEAR) & ~np.isnan(registry.series["limit"][slots])]
    entity["exhausting"] = len(slots) > 0
    if not len(slots):
        book.finish(name, "exhaustion", time)
        return
    soonest = slots[np.argsort(forecasts["seconds_left"][slots], kind="stable")][:BLAMED].tolist()
    details = _explained(tuple(_running_out(registry, slot) for slot in soonest))
    if alert := book.find(name, "exhaustion"):
        book.revise(alert, **details)
    else:
        book.start(name, "exhaustion", time, len(registry.entity_table), **details)
    if forecasts["urgency"][slots].max() == exhaustion.URGENT:
        book.escalate(book.open["exhaustion"][name], time)


def _explained(blame: tuple[Blamed, ...]) -> dict[str, object]:
    return {"blame": blame, "summary": "; ".join(map(str, blame[:_IN_SUMMARY]))}


def _blamed(registry: Registry, slot: int) -> Blamed:
    series = registry.series[slot]
    expected = float(series["expected"])
    return Blamed(
        registry.series_table.name(slot),
        observed=float(series["value"]),
        expected=expected,
        low=expected - float(series["below"]),
        high=expected + float(series["above"]),
        is_rate=counter.as_guess(int(series["kind"])) == counter.GUESSED_COUNTER,
    )


def _running_out(registry: Registry, slot: int) -> Blamed:
    series, forecast = registry.series[slot], registry.series_table.arrays["forecasts"][slot]
    limit = float(series["limit"])
    seconds_left = min(float(forecast["seconds_left"]), 2 * registry.settings.exhaustion_horizon_seconds)
    return Blamed(registry.series_table.name(slot), float(series["reading"]), limit, limit, limit, False, seconds_left)
