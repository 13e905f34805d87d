"""The recorded events that charts and /metrics show."""

from collections.abc import Iterable
from dataclasses import dataclass

from sentinel.common.annotations import Annotation
from sentinel.engine.alerts.annotation_log import AFTERMATH
from sentinel.engine.charts import Chart
from sentinel.engine.engine import Engine

_MOST = 100  # on a chart, or in a scrape: the newest


@dataclass(frozen=True)
class RecentEvents:
    """Those of the last hour, so that a scrape also sees one that was recorded late."""

    newest: list[Annotation]
    by_entity: dict[str, Annotation]  # each one's latest


def view_recent(engine: Engine, entities: Iterable[str], now: float) -> RecentEvents:
    log, labels_of = engine.alerts.aftermath.log, engine.registry.labels_of
    recent = log.during(now - AFTERMATH, now)
    has_labels = any(each.labels for each in recent)
    found = (
        (name, log.about(name, labels_of(name) if has_labels else {}, now - AFTERMATH, now))
        for name in (entities if recent else ())
    )
    return RecentEvents(recent[-_MOST:], {name: own[-1] for name, own in found if own})


def mark_charts(engine: Engine, entity: str, charts: list[Chart]) -> None:
    if drawn := [chart for chart in charts if chart.time]:
        since, labels = min(chart.time[0] for chart in drawn), engine.registry.labels_of(entity)
        events = engine.alerts.aftermath.log.about(entity, labels, since, float("inf"))
        for chart in drawn:
            marked(chart, events)


def marked(chart: Chart, events: list[Annotation]) -> Chart:
    """`events` are the entity's, oldest first. One just past the last sample may be the reason for that."""
    if chart.time:
        first, last = chart.time[0], chart.time[-1] + AFTERMATH
        chart.events = [each for each in events if each.end >= first and each.time <= last][-_MOST:]
    return chart
