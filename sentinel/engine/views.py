"""Copies of the engine's state for people to read, as named columns. Taking one is quick; it changes nothing."""

import itertools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sentinel.common.records import NOBODY, Rows
from sentinel.detector.evidence import modes
from sentinel.detector.parameters import Parameters
from sentinel.detector.series_model import WARM_UP
from sentinel.engine.alerts.alert import Alert
from sentinel.engine.registry.registry import Registry

_MODE_SHARE = Parameters().mode_share

Column = NDArray[np.float64]  # NaN where there is nothing to say yet
RowNumbers = NDArray[np.intp]


@dataclass(frozen=True)
class EntityView:
    names: list[str]
    score: Column
    recent_score: Column
    log_density: Column
    progress: Column  # of learning, from 0 to 1
    mode: Column
    mode_sizes: Column  # a column per mode; NaN for one not in use


@dataclass(frozen=True)
class SeriesView:
    entities: list[str]
    names: list[str]
    value: Column
    expected: Column
    low: Column
    high: Column
    mean: Column  # of the Gaussian over its residuals
    deviation: Column
    error: Column  # of its regressors: the mean absolute miss of the best, for an hour's mean
    centres: Column  # a column per mode; NaN for one not in use
    seconds_left: Column  # NaN unless it measures capacity


def view_entities(registry: Registry, rows: RowNumbers) -> EntityView:
    entities = registry.entities[rows]
    clusters = registry.entity_table.arrays["entity_evidence"]["modes"][rows]
    known = np.where(entities["judged_series"] > 0, 1.0, np.nan)
    seen = registry.series_table.arrays["series_models"]["residuals"]["samples"][entities["first"]]
    names = registry.entity_table.names
    return EntityView(
        names=[names[row] or "" for row in rows.tolist()],
        score=known * entities["score"],
        recent_score=known * entities["recent_scores"].max(axis=1),
        log_density=known * entities["log_density"],
        progress=np.fmax(known, np.minimum(seen / WARM_UP, 0.99)),
        mode=known * clusters["current"],
        mode_sizes=np.where(modes.established(clusters, _MODE_SHARE), clusters["sizes"], np.nan),
    )


def lower_bound(series: Rows) -> Column:
    """Not below zero for a series that never was."""
    low: Column = np.maximum(series["expected"] - series["band"], np.where(series["signed"], -np.inf, 0))
    return low


def view_series(registry: Registry, slots: RowNumbers) -> SeriesView:
    arrays = registry.series_table.arrays
    series, models = arrays["series"][slots], arrays["series_models"][slots]
    known = np.where(series["judged"], 1.0, np.nan)
    in_use = modes.established(registry.entity_table.arrays["entity_evidence"]["modes"][series["entity"]], _MODE_SHARE)
    forecasts = registry.forecasts_of(slots)
    return SeriesView(
        entities=[registry.entity_table.name(row) for row in series["entity"].tolist()],
        names=[registry.series_table.name(slot) for slot in slots.tolist()],
        value=series["value"],
        expected=known * series["expected"],
        low=known * lower_bound(series),
        high=known * (series["expected"] + series["band"]),
        mean=known * models["residuals"]["mean"],
        deviation=known * np.sqrt(models["residuals"]["variance"]),
        error=known * models["regressors"]["error"].min(axis=1),
        centres=np.where(in_use, models["coordinates"]["centres"], np.nan),
        seconds_left=np.where(forecasts["started"] & ~np.isnan(series["limit"]), forecasts["seconds_left"], np.nan),
    )


def choose_entities(registry: Registry, budget: int) -> RowNumbers:
    """All of them if they fit; else those with an alert, and the highest recent scores."""
    entities = registry.entities
    rows = np.flatnonzero(entities["in_use"])
    if len(rows) <= budget:
        return rows
    worst = np.argpartition(-np.maximum(*entities["recent_scores"].T)[rows], budget)[:budget]
    return np.union1d(
        rows[worst],
        np.flatnonzero(entities["severity"] | entities["silent"] | entities["exhausting"] | entities["unlike_peers"]),
    )


def choose_series(registry: Registry, alerts: list[Alert], budget: int) -> RowNumbers:
    """The blamed series; then, within the budget, their siblings and the series of the oldest entities."""
    blamed = [registry.find(alert.entity, blamed.series) for alert in alerts for blamed in alert.blame]
    alerting = (registry.entity_rows.get(alert.entity, NOBODY) for alert in alerts)
    rows = itertools.chain(alerting, registry.entity_rows.values())
    others = (slot for row in rows for slot in registry.members.get(row, {}).values())
    chosen = set(blamed) - {NOBODY}
    for slot in itertools.takewhile(lambda _: len(chosen) < budget, others):
        chosen.add(slot)
    return np.array(sorted(chosen), np.intp)


def choose_filling(registry: Registry, budget: int) -> RowNumbers:
    """The series that measure capacity, those that run out soonest first."""
    slots = np.flatnonzero(registry.forecast_table.arrays["forecasts"]["started"][registry.series["forecast"]])
    if len(slots) <= budget:
        return slots
    seconds_left = registry.forecasts_of(slots)["seconds_left"]
    return np.take(slots, np.argpartition(seconds_left, budget)[:budget])
