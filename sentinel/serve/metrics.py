"""The /metrics page."""

import threading
from collections.abc import Iterator
from importlib.metadata import version
from itertools import islice
from typing import get_args

import numpy as np
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from sentinel.common.exposition import escaped, family, label_set, single
from sentinel.engine import views
from sentinel.engine.alerts.alert import Alert, Kind
from sentinel.engine.intake import Fate
from sentinel.serve.models import models
from sentinel.serve.settings import HttpSettings
from sentinel.serve.source import Health, Source
from sentinel.visitors import views as visitors

_COEFFICIENTS_A_SERIES = 5  # of the budget

_ENTITY_GAUGES = {
    "score": ("anomaly_score", "log(density) / log(epsilon) of the entity's latest point; above 1 is flagged."),
    "recent_score": ("anomaly_score_max", "The highest score of the last 2.5 to 5 minutes."),
    "log_density": ("log_density", "Natural logarithm of the latest point's normalised density."),
    "progress": ("learning_progress_ratio", "From 0 to 1; the entity has a score from 1 on."),
    "mode": ("mode", "The k-means cluster that the entity is nearest to."),
}
_SERIES_GAUGES = {
    "value": ("series_value", "The latest value; for a counter, its rate per second."),
    "expected": ("series_expected", "What the regressors expected of the latest value."),
    "low": ("series_lower_bound", "The lower edge of the expected band."),
    "high": ("series_upper_bound", "The upper edge of the expected band."),
    "mean": ("series_gaussian_mean", "The mean of the Gaussian over the residuals."),
    "deviation": ("series_gaussian_deviation", "The standard deviation of the Gaussian over the residuals."),
    "error": ("series_regressor_error", "The regressors' mean absolute error."),
}
_SITE_FAMILIES = {
    "visitors": ("visitors", "Visitors remembered."),
    "judged": ("visitors_judged", "Remembered visitors that have a score."),
    "active": ("visitors_flagged", "Visitors flagged within the last hour."),
    "learning": ("visitors_learning", "1 until the site has enough visitors to judge them."),
    "flags": ("visitor_flags_total", "Times that a visitor was flagged."),
    "requests": ("visitor_requests_total", "Requests and events taken."),
    "late_requests": ("visitor_late_requests_total", "Requests that came too late for the site's rates."),
}
_MODEL_FAMILIES = {
    "prediction": ("model_prediction", "The latest: a number, 1 for an anomaly, or the index of a class or cluster."),
    "error": ("model_error", "The latest: actual minus predicted, 1 for a wrong class, a distance, or a score."),
    "typical_error": ("model_typical_error", "The recent root mean square error; for classes, the share wrong."),
    "rows": ("model_rows", "Rows that the model has learned."),
    "alerting": ("model_alerting", "1 while the model alerts."),
    "drifts": ("model_drifts_total", "Times that the model's errors grew for good."),
}


class Metrics:
    def __init__(self, source: Source, settings: HttpSettings) -> None:
        self._source, self._settings = source, settings
        self._process = CollectorRegistry()
        ProcessCollector(registry=self._process)
        self._version = version("sentinel-anomaly")
        self._one_at_a_time = threading.Lock()  # each scrape under way takes a share of the interpreter from ingest

    def render(self) -> bytes:
        with self._one_at_a_time:
            return b"".join([generate_latest(self._process), *map(str.encode, self._families())])

    def _families(self) -> list[str]:
        health, budget = self._source.health(), self._settings.series_budget
        with self._source.reading() as engine:
            registry, alerts = engine.registry, engine.alerts.active()
            entities = views.view_entities(registry, views.choose_entities(registry, self._settings.entity_budget))
            series = views.view_series(registry, views.choose_series(registry, alerts, budget))
            filling = views.view_series(registry, views.choose_filling(registry, budget))
            fates, opened = engine.fates.tolist(), dict(engine.alerts.opened_total)
            sizes = len(registry.entity_table), len(registry.series_table)
            epsilon = registry.settings.epsilon
        return [
            family("build_info", "Always 1; the label gives the version.", [label_set(version=self._version)], [1]),
            *_own_families(health, fates),
            single("entities", "Entities known.", sizes[0]),
            single("series", "Series known.", sizes[1]),
            single("entities_omitted", "Entities left out by the entity budget.", sizes[0] - len(entities.names)),
            single("series_omitted", "Series left out by the series budget.", sizes[1] - len(series.names)),
            single("epsilon", "The density below which a point is flagged.", epsilon),
            *_alert_families(alerts, opened),
            *_entity_families(entities),
            *_series_families(series, filling),
            *_mode_families(entities, series, budget),
            *_visitor_families(self._source),
            *_model_families(self._source, budget),
        ]


def _own_families(health: Health, fates: list[int]) -> Iterator[str]:
    rejected = health.rejected | {fate.name.lower(): fates[fate] for fate in Fate if fate != Fate.ACCEPTED}
    reasons = [label_set(reason=reason) for reason in rejected]
    yield single("messages_total", "MQTT messages received.", health.messages)
    yield single("points_total", "Values accepted, flagged ones included.", fates[Fate.ACCEPTED])
    yield family("rejected_total", "Messages and values that were not used.", reasons, rejected.values())
    yield single("mqtt_connected", "1 while subscribed to the broker.", int(health.connected))
    yield single("ready", "1 while /readyz answers that all is well.", int(health.problem is None))


def _alert_families(alerts: list[Alert], opened: dict[Kind, int]) -> Iterator[str]:
    kinds = get_args(Kind)
    yield family(
        "alerts_total",
        "Alerts opened.",
        [label_set(kind=kind) for kind in kinds],
        [opened.get(kind, 0) for kind in kinds],
    )
    # Two incidents can be under way at once, and a label set may appear only once.
    starts = {label_set(entity=a.entity, kind=a.kind, severity=a.severity): a.start for a in alerts}
    yield family("alert_active", "1 for each open alert. Only critical ones should page.", starts, [1] * len(starts))
    yield family("alert_start_time_seconds", "When each open alert began.", starts, starts.values())
    ranks = {
        label_set(entity=alert.entity, kind=alert.kind, series=blamed.series): rank
        for alert in alerts
        for rank, blamed in enumerate(alert.blame, 1)
    }
    yield family("alert_blame_rank", "The series that an open alert blames; 1 is the worst.", ranks, ranks.values())


def _entity_families(entities: views.EntityView) -> Iterator[str]:
    labels = [f'{{entity="{escaped(name)}"}}' for name in entities.names]
    for column, (name, text) in _ENTITY_GAUGES.items():
        yield family(name, text, labels, (np.round(getattr(entities, column), 4) + 0.0).tolist())


def _series_families(series: views.SeriesView, filling: views.SeriesView) -> Iterator[str]:
    labels = _series_labels(series)
    for column, (name, text) in _SERIES_GAUGES.items():
        yield family(name, text, labels, getattr(series, column).tolist())
    text = "The time until capacity runs out, at the present trend."
    yield family("series_time_until_full_seconds", text, _series_labels(filling), filling.seconds_left.tolist())


def _mode_families(entities: views.EntityView, series: views.SeriesView, budget: int) -> Iterator[str]:
    """Held to the budget even when blamed series go past it, since each series has a line for every mode."""
    detailed = set(series.entities[:budget])
    rows = [row for row, name in enumerate(entities.names) if name in detailed]
    labels = [label_set(entity=entities.names[row]) for row in rows]
    yield _by_mode("mode_size", "Points in each k-means cluster, fading.", labels, entities.mode_sizes[rows])
    text = "The series' coordinate of each k-means centre."
    yield _by_mode("mode_centre", text, _series_labels(series, budget), series.centres[:budget])


def _visitor_families(source: Source) -> Iterator[str]:
    """No label names a visitor."""
    with source.visitors() as tracker:
        sites, dropped, unused = visitors.sites(tracker), tracker.dropped, tracker.refused["feature_limit"]
    labels = [label_set(site=site.site) for site in sites]
    for field, (name, text) in _SITE_FAMILIES.items():
        yield family(name, text, labels, [int(getattr(site, field)) for site in sites])
    text = "1 while one address looks like an unconfigured proxy."
    yield family("visitor_proxy_suspected", text, labels, [int(bool(site.proxy_hint)) for site in sites])
    sizes = {label_set(site=site.site, kind=kind): size for site in sites for kind, size in site.kinds.items()}
    yield family("visitor_kind_size", "Unflagged visitors of each kind.", sizes, sizes.values())
    yield single("visitors_dropped_total", "Visitors dropped to stay within max_visitors.", dropped)
    yield single("visitor_numbers_unused_total", "Numbers in events, past the features that a site can have.", unused)


def _model_families(source: Source, budget: int) -> Iterator[str]:
    with source.taught() as taught:
        count, refused = len(taught.models.plans), taught.models.refused
    found = models(source, max(1, budget // max(count, 1)))
    lives = {label_set(model=view.model, entity=view.entity): view for model in found for view in model.entities}
    for field, (name, text) in _MODEL_FAMILIES.items():
        known = {labels: value + 0 for labels, view in lives.items() if (value := getattr(view, field)) is not None}
        yield family(name, text, known, known.values())
    named = [label_set(model=v.model, entity=v.entity, label=v.label) for v in lives.values() if v.label is not None]
    yield family("model_class", "1 for the class or cluster of the latest prediction.", named, [1] * len(named))
    cells = (
        (label_set(model=view.model, entity=view.entity, table=table, row=row, column=column), value)
        for view in lives.values()
        for (table, row, column), value in view.coefficients.items()
    )
    shown = dict(islice(cells, _COEFFICIENTS_A_SERIES * budget))
    yield family("model_coefficient", "A cell of a table that `sentinel fit` would print.", shown, shown.values())
    labels = [label_set(model=model.model, kind=model.kind) for model in found]
    yield family("model_entities", "Entities that have this model.", labels, [model.total for model in found])
    yield single("model_refused_rows_total", "Rows of entities past a model's max_entities.", refused)


def _series_labels(series: views.SeriesView, most: int | None = None) -> list[str]:
    pairs = zip(series.entities[:most], series.names[:most], strict=True)
    return [f'{{entity="{escaped(entity)}",series="{escaped(name)}"}}' for entity, name in pairs]


def _by_mode(name: str, text: str, labels: list[str], values: views.Column) -> str:
    with_modes = [f'{label[:-1]},mode="{mode}"}}' for label in labels for mode in range(values.shape[1])]
    return family(name, text, with_modes, values.ravel().tolist())
