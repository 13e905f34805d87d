"""Entities as the API shows them. A NaN becomes JSON's null."""

import math

import msgspec
import numpy as np

from sentinel.engine import views
from sentinel.engine.engine import Engine


class Entity(msgspec.Struct):
    entity: str
    score: float
    recent_score: float
    progress: float
    mode: int | None
    series_count: int
    last_sample: float
    alerts: list[str]  # the ids of those that are open
    muted_until: float | None
    maintenance_until: float | None
    labels: dict[str, str]


class Series(msgspec.Struct):
    series: str
    value: float
    expected: float
    low: float
    high: float
    unit: str


class EntityDetail(Entity):
    series: list[Series]


class EntityList(msgspec.Struct):
    total: int
    learning: int
    entities: list[Entity]


def worst(engine: Engine, names: list[str], limit: int, now: float) -> EntityList:
    """Those with an open alert come first, then the highest scores, then those still learning. Some may be gone."""
    known, state = engine.registry.entity_rows, engine.registry.entities
    rows = [known[name] for name in names if name in known] if len(names) < len(known) else known.values()
    chosen = np.fromiter(rows, np.intp)
    alerting = (state["severity"] | state["silent"] | state["exhausting"] | state["unlike_peers"])[chosen] > 0
    learning = state["judged_series"][chosen] == 0
    scores = np.where(learning, -1, state["score"][chosen])
    urgency = np.arctan(scores, dtype=np.float64) + np.pi * alerting
    top = np.argpartition(-urgency, min(limit, len(chosen) - 1))[:limit]
    shown = _describe(engine, chosen[top[np.lexsort((top, -urgency[top]))]], now)
    return EntityList(len(chosen), int(learning.sum()), shown)


def describe(engine: Engine, name: str, now: float) -> Entity:
    return _describe(engine, np.array([engine.registry.entity_rows[name]]), now)[0]


def detail(engine: Engine, name: str, now: float) -> EntityDetail:
    registry = engine.registry
    slots = registry.members[registry.entity_rows[name]].values()
    view = views.view_series(registry, np.fromiter(slots, np.intp))
    columns = (column.tolist() for column in (view.value, view.expected, view.low, view.high))
    series = list(map(Series, view.names, *columns, map(registry.unit_of, slots)))
    return EntityDetail(**msgspec.structs.asdict(describe(engine, name, now)), series=series)


def if_ahead(until: float, now: float) -> float | None:
    return float(until) if until > now else None


def _describe(engine: Engine, rows: views.RowNumbers, now: float) -> list[Entity]:
    view, state = views.view_entities(engine.registry, rows), engine.registry.entities[rows]
    return [
        Entity(
            entity=name,
            score=float(view.score[at]) + 0.0,
            recent_score=float(view.recent_score[at]) + 0.0,
            progress=float(view.progress[at]),
            mode=None if math.isnan(view.mode[at]) else int(view.mode[at]),
            series_count=int(state["series"][at]),
            last_sample=float(state["time"][at]),
            alerts=[alerts[name].id for alerts in engine.alerts.open.values() if name in alerts],
            muted_until=if_ahead(engine.alerts.excuses.muted_entities.get(name, 0), now),
            maintenance_until=if_ahead(state["paused_until"][at], now),
            labels=engine.registry.labels_of(name),
        )
        for at, name in enumerate(view.names)
    ]
