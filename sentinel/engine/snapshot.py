"""The engine's whole state as plain data, for checkpoints."""

from collections.abc import Mapping
from zoneinfo import ZoneInfo

import msgspec
import numpy as np

from sentinel.common.records import Rows
from sentinel.engine.alerts.store import AlertStore
from sentinel.engine.commands import Pause
from sentinel.engine.engine import Engine
from sentinel.engine.registry import naming
from sentinel.engine.registry.registry import ENTITY_ARRAYS, FORECAST_ARRAYS, SERIES_ARRAYS
from sentinel.engine.settings import DetectionSettings
from sentinel.engine.timers import Clock

DTYPES = ENTITY_ARRAYS | SERIES_ARRAYS | FORECAST_ARRAYS  # of the arrays that `restore` takes


class EngineSnapshot(msgspec.Struct):
    """All that is not in an array."""

    settings: DetectionSettings
    zone: str
    entity_names: list[str | None]
    series_names: list[str | None]
    forecast_names: list[str | None]
    free_entities: list[int]
    free_series: list[int]
    free_forecasts: list[int]
    alerts: AlertStore = msgspec.field(name="book")
    clock: Clock
    fates: list[int]
    pauses: list[Pause]
    zone_change: float = 0.0
    label_texts: list[str] | None = None  # the distinct ones; None in format 1, whose names spell out every label
    entity_labels: list[int] = []  # for each row, its place among those
    series_labels: list[int] = []
    contested: dict[int, float] = {}
    retired: dict[str, float] = {}


def take_snapshot(engine: Engine) -> tuple[EngineSnapshot, dict[str, Rows]]:
    """Nothing is copied: both parts are good only until the engine next changes."""
    registry = engine.registry
    tables = entities, series, forecasts = registry.entity_table, registry.series_table, registry.forecast_table
    places = {text: at for at, text in enumerate(dict.fromkeys(entities.label_texts + series.label_texts))}
    snapshot = EngineSnapshot(
        engine.registry.settings,
        engine.zone.key,
        entities.names,
        series.names,
        forecasts.names,
        entities.free,
        series.free,
        forecasts.free,
        engine.alerts,
        engine.clock,
        engine.fates.tolist(),
        engine.registry.pauses,
        engine.zone_change,
        list(places),
        list(map(places.__getitem__, entities.label_texts)),
        list(map(places.__getitem__, series.label_texts)),
        registry.contested,
        registry.retired,
    )
    arrays = {part: array[: len(table.names)] for table in tables for part, array in table.arrays.items()}
    return snapshot, arrays


def restore(snapshot: EngineSnapshot, arrays: Mapping[str, Rows]) -> Engine:
    """An engine with the settings of the snapshot. It takes over the arrays, which must own their memory.

    Arrays and fates that are younger than the snapshot start as zeros.
    """
    engine = Engine(snapshot.settings, ZoneInfo(snapshot.zone), alerts=snapshot.alerts)
    engine.clock, engine.zone_change = snapshot.clock, snapshot.zone_change
    engine.registry.pauses, engine.registry.contested = snapshot.pauses, snapshot.contested
    engine.registry.retired = snapshot.retired
    texts = snapshot.label_texts or []
    engine.fates[: len(snapshot.fates)] = snapshot.fates
    for table, names, free, labels in (
        (engine.registry.entity_table, snapshot.entity_names, snapshot.free_entities, snapshot.entity_labels),
        (engine.registry.series_table, snapshot.series_names, snapshot.free_series, snapshot.series_labels),
        (engine.registry.forecast_table, snapshot.forecast_names, snapshot.free_forecasts, []),
    ):
        new = {part: np.zeros(len(names), array.dtype) for part, array in table.arrays.items() if part not in arrays}
        table.load(names, free, {**arrays, **new}, [texts[at] for at in labels])
    engine.registry.index_names()
    for entity in engine.entity_names if snapshot.label_texts is None else ():
        naming.shorten(engine.registry, entity, engine.registry.label_tags)
    engine.mark_paging({alert.entity for alert in engine.alerts.active()})
    return engine
