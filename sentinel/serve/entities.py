"""Entities as the API shows them. A NaN becomes JSON's null."""

import fnmatch
import math
import re
import time

import msgspec
import numpy as np

from sentinel.engine import views
from sentinel.engine.engine import Engine
from sentinel.serve.source import Source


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


class Series(msgspec.Struct):
    series: str
    value: float
    expected: float
    low: float
    high: float


def matching(source: Source, pattern: str) -> list[str]:
    with source.reading() as engine:
        names = list(engine.registry.entity_rows)
    return names if pattern == "*" else list(filter(re.compile(fnmatch.translate(pattern)).match, names))


def listing(source: Source, pattern: str, limit: int) -> dict[str, object]:
    """Those with an open alert come first, then the highest scores, then those still learning."""
    names = matching(source, pattern)
    with source.reading() as engine:
        known = engine.registry.entity_rows
        # Ingest went on while the names were matched, so some may be gone.
        rows = [known[name] for name in names if name in known] if len(names) < len(known) else known.values()
        chosen = np.fromiter(rows, np.intp)
        state = engine.registry.entities
        alerting = (state["severity"] | state["silent"] | state["exhausting"])[chosen] > 0
        learning = state["judged_series"][chosen] == 0
        scores = np.where(learning, -1, state["score"][chosen])
        urgency = np.arctan(scores, dtype=np.float64) + np.pi * alerting
        worst = np.argpartition(-urgency, min(limit, len(chosen) - 1))[:limit]
        shown = describe(engine, chosen[worst[np.lexsort((worst, -urgency[worst]))]])
    return {"total": len(chosen), "learning": int(learning.sum()), "entities": shown}


def detail(source: Source, name: str) -> dict[str, object] | None:
    with source.reading() as engine:
        row = engine.registry.entity_rows.get(name)
        if row is None:
            return None
        [entity] = describe(engine, np.array([row]))
        view = views.view_series(engine.registry, np.fromiter(engine.registry.members[row].values(), np.intp))
    columns = (column.tolist() for column in (view.value, view.expected, view.low, view.high))
    return msgspec.structs.asdict(entity) | {"series": list(map(Series, view.names, *columns))}


def describe(engine: Engine, rows: views.RowNumbers) -> list[Entity]:
    view, state, now = views.view_entities(engine.registry, rows), engine.registry.entities[rows], time.time()

    def if_ahead(until: float) -> float | None:
        return float(until) if until > now else None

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
            muted_until=if_ahead(engine.alerts.muted_until.get(name, 0)),
            maintenance_until=if_ahead(state["paused_until"][at]),
        )
        for at, name in enumerate(view.names)
    ]
