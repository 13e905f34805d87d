"""The metrics about alerts, entities, series, visitors and taught models."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import get_args

import numpy as np

from sentinel.common.exposition import escaped, family, label_set
from sentinel.engine.alerts.alert import FLEET, ITSELF, Alert, Kind
from sentinel.engine.alerts.pages import as_told, ids_for, labels_for, routes_of
from sentinel.engine.views import Column, SeriesView
from sentinel.queries.metrics import MetricsView
from sentinel.serve.metrics.events import event_families
from sentinel.serve.metrics.labels import partition_label, samples, totals
from sentinel.serve.source import ByPartition

Views = ByPartition[MetricsView]
Samples = dict[str, float]  # by label set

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
    "error": ("series_regressor_error", "The best regressor's mean absolute miss of an hour's mean."),
}
_SITE_FAMILIES = {
    "visitors": ("visitors", "Visitors remembered."),
    "judged": ("visitors_judged", "Remembered visitors that have a score."),
    "active": ("visitors_flagged", "Visitors flagged within the last hour."),
    "groups": ("visitor_groups", "Groups of addresses that acted together within the last hour."),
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


def state_families(views: Views, budget: int) -> Iterator[str]:
    """The budget of series goes for each view."""
    yield from _alert_families(views)
    yield from event_families(views)
    yield from _entity_families(views)
    yield from _series_families(views)
    yield from _mode_families(views, budget)
    yield from _visitor_families(views)
    yield from _model_families(views, budget)


def _alert_families(views: Views) -> Iterator[str]:
    opened, active, starts, ranks, texts = Samples(), Samples(), Samples(), Samples(), Samples()
    for partition, view in views.items():
        own = partition_label(partition)
        opened |= {label_set(**own, kind=kind): view.totals.opened.get(kind, 0) for kind in get_args(Kind)}
        for alert in view.alerts:
            # Every partition has these two entities, and a label set may appear only once, even for two incidents.
            subject = {"entity": alert.entity, **(own if alert.entity in (FLEET, ITSELF) else {}), "kind": alert.kind}
            past = {"historical": "true"} if alert.historical else {}
            starts[label_set(**subject, severity=alert.severity, **past)] = alert.start
            ranks |= {label_set(**subject, series=blamed.series): rank for rank, blamed in enumerate(alert.blame, 1)}
        for alert in chain.from_iterable(map(as_told, view.alerts)):
            for labels in _label_sets(alert, own):
                active[label_set(**labels)] = 1
                if alert.severity == "critical" or alert.kind == "fleet" or not alert.incident:
                    subject = {key: labels[key] for key in ("entity", "partition", "kind", "alert_id") if key in labels}
                    words = {"title": alert.headline, "description": alert.story, "runbook_url": alert.runbook or ""}
                    texts[label_set(**subject, **words)] = 1
    yield samples("alerts_total", "Alerts opened.", opened)
    yield samples("alert_active", "1 for each open alert. Only critical ones should page.", active)
    yield samples("alert_info", "The words of each open alert that no incident speaks for.", texts)
    yield samples("alert_start_time_seconds", "When each open alert began.", starts)
    yield samples("alert_blame_rank", "The series that an open alert blames; 1 is the worst.", ranks)


def _label_sets(alert: Alert, partition: dict[str, int]) -> Iterator[dict[str, object]]:
    for route in routes_of(alert):
        labels: dict[str, object] = {"entity": route.entity, **(partition if route.entity in (FLEET, ITSELF) else {})}
        labels |= {"kind": route.kind, "severity": alert.severity, **labels_for(route)}
        labels |= {"historical": "true"} if alert.historical else {}
        ids = ids_for(alert, route, alert.severity)
        if route.entity != FLEET:  # a second incident would look like the first without its id, and page nobody
            del ids["alert_id"]
        yield labels | ids


def _entity_families(views: Views) -> Iterator[str]:
    entities = [view.entities for view in views.values()]
    labels = [f'{{entity="{escaped(name)}"}}' for each in entities for name in each.names]
    for column, (name, text) in _ENTITY_GAUGES.items():
        yield family(name, text, labels, _joined(np.round(getattr(each, column), 4) + 0.0 for each in entities))


def _series_families(views: Views) -> Iterator[str]:
    series, filling = [view.series for view in views.values()], [view.filling for view in views.values()]
    labels = _series_labels(series)
    for column, (name, text) in _SERIES_GAUGES.items():
        yield family(name, text, labels, _joined(getattr(each, column) for each in series))
    text, seconds = "The time until capacity runs out, at the present trend.", (each.seconds_left for each in filling)
    yield family("series_time_until_full_seconds", text, _series_labels(filling), _joined(seconds))


def _mode_families(views: Views, budget: int) -> Iterator[str]:
    """Held to the budget even when blamed series go past it, since each series has a line for every mode."""
    sizes, centres = Samples(), Samples()
    for view in views.values():
        entities, series, detailed = view.entities, view.series, set(view.series.entities[:budget])
        rows = [row for row, name in enumerate(entities.names) if name in detailed]
        sizes |= _by_mode([label_set(entity=entities.names[row]) for row in rows], entities.mode_sizes[rows])
        centres |= _by_mode(_series_labels([series], budget), series.centres[:budget])
    yield samples("mode_size", "Points in each k-means cluster, fading.", sizes)
    yield samples("mode_centre", "The series' coordinate of each k-means centre.", centres)


def _visitor_families(views: Views) -> Iterator[str]:
    """No label names a visitor."""
    sites = [site for view in views.values() for site in view.sites]
    labels = [label_set(site=site.site) for site in sites]
    for field, (name, text) in _SITE_FAMILIES.items():
        yield family(name, text, labels, [int(getattr(site, field)) for site in sites])
    text = "1 while one address looks like an unconfigured proxy."
    yield family("visitor_proxy_suspected", text, labels, [int(bool(site.proxy_hint)) for site in sites])
    sizes = {label_set(site=site.site, kind=kind): size for site in sites for kind, size in site.kinds.items()}
    yield samples("visitor_kind_size", "Unflagged visitors of each kind.", sizes)
    text = "Visitors dropped to stay within max_visitors."
    yield totals("visitors_dropped_total", text, views, lambda view: view.visitors_dropped)
    text = "Numbers in events, past the features that a site can have."
    yield totals("visitor_numbers_unused_total", text, views, lambda view: view.visitor_numbers_unused)


def _model_families(views: Views, budget: int) -> Iterator[str]:
    lives, coefficients, sizes = [], Samples(), Samples()
    for partition, view in views.items():
        own = [
            ({"model": model.model, "entity": live.entity}, live) for model in view.models for live in model.entities
        ]
        cells = (
            (label_set(**subject, table=cell.table, row=cell.row, column=cell.column), cell.value)
            for subject, live in own
            for cell in live.coefficients
        )
        lives += own
        coefficients.update(islice(cells, _COEFFICIENTS_A_SERIES * budget))
        sizes |= {label_set(**partition_label(partition), model=m.model, kind=m.kind): m.total for m in view.models}
    labelled = {label_set(**subject): live for subject, live in lives}
    for field, (name, text) in _MODEL_FAMILIES.items():
        known = {labels: value + 0 for labels, live in labelled.items() if (value := getattr(live, field)) is not None}
        yield samples(name, text, known)
    named = {label_set(**subject, label=live.label): 1 for subject, live in lives if live.label is not None}
    yield samples("model_class", "1 for the class or cluster of the latest prediction.", named)
    yield samples("model_coefficient", "A cell of a table that `sentinel fit` would print.", coefficients)
    yield samples("model_entities", "Entities that have this model.", sizes)
    text = "Rows of entities past a model's max_entities."
    yield totals("model_refused_rows_total", text, views, lambda view: view.model_rows_refused)


def _joined(columns: Iterable[Column]) -> Iterable[float]:
    return chain.from_iterable(column.tolist() for column in columns)


def _series_labels(views: list[SeriesView], most: int | None = None) -> list[str]:
    pairs = chain.from_iterable(zip(view.entities[:most], view.names[:most], strict=True) for view in views)
    return [f'{{entity="{escaped(entity)}",series="{escaped(name)}"}}' for entity, name in pairs]


def _by_mode(labels: list[str], values: Column) -> Samples:
    with_modes = (f'{label[:-1]},mode="{mode}"}}' for label in labels for mode in range(values.shape[1]))
    return dict(zip(with_modes, values.ravel().tolist(), strict=True))
