"""The metrics from which Grafana marks deploys and other events."""

import re
from collections.abc import Iterator

from sentinel.common.annotations import Annotation
from sentinel.common.exposition import label_set
from sentinel.queries.metrics import MetricsView
from sentinel.serve.metrics.labels import samples
from sentinel.serve.source import ByPartition

_MARKUP = re.compile(r"""[<>&"'`]""")  # Grafana shows an annotation as HTML


def event_families(views: ByPartition[MetricsView]) -> Iterator[str]:
    recent = [view.events for view in views.values()]
    newest = {label_set(id=one.id, **_told(one), scope=_scope(one)): one.time for each in recent for one in each.newest}
    latest = {label_set(entity=name, **_told(one)): one.time for each in recent for name, one in each.by_entity.items()}
    yield samples("event_time_seconds", "When each event of the last hour, such as a deploy, happened.", newest)
    yield samples("entity_event_time_seconds", "When the entity's latest event of the last hour happened.", latest)


def _told(event: Annotation) -> dict[str, str]:
    return {"kind": event.kind, "text": _MARKUP.sub(" ", event.text)}


def _scope(event: Annotation) -> str:
    return _MARKUP.sub(" ", event.scope)
