"""What /metrics shows of one state. Prometheus scrapes every worker, so these views are never merged."""

import time
from dataclasses import dataclass

from sentinel.engine import views
from sentinel.engine.alerts.alert import Alert, Kind
from sentinel.engine.annotation_views import RecentEvents, view_recent
from sentinel.engine.engine import Engine
from sentinel.engine.intake import Fate
from sentinel.queries.models import Model, view_models
from sentinel.queries.query import StateAccess
from sentinel.visitors.views import Site, sites

# Why the engine refuses a value.
ENGINE_REASONS = {fate.name.lower(): fate for fate in Fate if fate != Fate.ACCEPTED}


@dataclass(frozen=True)
class Totals:
    entities: int
    series: int
    points: int
    rejected: dict[str, int]
    opened: dict[Kind, int]


@dataclass(frozen=True)
class MetricsView:
    totals: Totals
    alerts: list[Alert]
    entities: views.EntityView
    series: views.SeriesView
    filling: views.SeriesView  # those that measure capacity
    sites: list[Site]
    visitors_dropped: int
    visitor_numbers_unused: int
    models: list[Model]
    model_rows_refused: int
    events: RecentEvents


def view_totals(state: StateAccess) -> Totals:
    with state.reading() as engine:
        return _totals(engine)


def view_metrics(state: StateAccess, entity_budget: int, series_budget: int) -> MetricsView:
    with state.reading() as engine:
        registry, alerts, totals = engine.registry, engine.alerts.active(), _totals(engine)
        entities = views.view_entities(registry, views.choose_entities(registry, entity_budget))
        series = views.view_series(registry, views.choose_series(registry, alerts, series_budget))
        filling = views.view_series(registry, views.choose_filling(registry, series_budget))
        events = view_recent(engine, dict.fromkeys(series.entities), time.time())
    with state.visitors() as tracker:
        visitors = sites(tracker), tracker.dropped, tracker.refused["feature_limit"]
    with state.taught() as taught:
        count, refused = len(taught.models.specs), taught.models.refused
    models = view_models(state, max(1, series_budget // max(count, 1)))
    return MetricsView(totals, alerts, entities, series, filling, *visitors, models, refused, events)


def _totals(engine: Engine) -> Totals:
    fates, sizes = engine.fates.tolist(), (len(engine.entity_names), len(engine.registry.series_table))
    rejected = {reason: fates[fate] for reason, fate in ENGINE_REASONS.items()}
    return Totals(*sizes, fates[Fate.ACCEPTED], rejected, dict(engine.alerts.opened_total))
