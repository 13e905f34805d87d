"""The engine's whole state as plain data, for checkpoints."""

from collections.abc import Mapping
from zoneinfo import ZoneInfo

import msgspec
import numpy as np

from sentinel.common.records import Rows
from sentinel.engine.alerts.store import AlertStore
from sentinel.engine.commands import Pause
from sentinel.engine.engine import Engine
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


def take_snapshot(engine: Engine) -> tuple[EngineSnapshot, dict[str, Rows]]:
    """Nothing is copied: both parts are good only until the engine next changes."""
    registry = engine.registry
    tables = entities, series, forecasts = registry.entity_table, registry.series_table, registry.forecast_table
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
    )
    arrays = {part: array[: len(table.names)] for table in tables for part, array in table.arrays.items()}
    return snapshot, arrays


def restore(snapshot: EngineSnapshot, arrays: Mapping[str, Rows]) -> Engine:
    """An engine with the settings of the snapshot. It takes over the arrays, which must own their memory.

    Arrays and fates that are younger than the snapshot start as zeros.
    """
    engine = Engine(snapshot.settings, ZoneInfo(snapshot.zone))
    engine.alerts, engine.clock, engine.registry.pauses = snapshot.alerts, snapshot.clock, snapshot.pauses
    engine.zone_change = snapshot.zone_change
    engine.fates[: len(snapshot.fates)] = snapshot.fates
    for table, names, free in (
        (engine.registry.entity_table, snapshot.entity_names, snapshot.free_entities),
        (engine.registry.series_table, snapshot.series_names, snapshot.free_series),
        (engine.registry.forecast_table, snapshot.forecast_names, snapshot.free_forecasts),
    ):
        new = {part: np.zeros(len(names), array.dtype) for part, array in table.arrays.items() if part not in arrays}
        table.load(names, free, {**arrays, **new})
    engine.registry.index_names()
    engine.mark_paging({alert.entity for alert in engine.alerts.active()})
    return engine
