"""The /metrics page."""

import threading
from collections.abc import Iterator
from importlib.metadata import version

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from sentinel.common.exposition import family, label_set, single
from sentinel.queries.metrics import view_metrics
from sentinel.serve.metrics.labels import partition_label, samples, totals
from sentinel.serve.metrics.process import process_families
from sentinel.serve.metrics.state import state_families
from sentinel.serve.settings import HttpSettings
from sentinel.serve.source import Source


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

    def _families(self) -> Iterator[str]:
        health, budget = self._source.health(), self._settings.series_budget
        views = self._source.view_each(lambda state: view_metrics(state, self._settings.entity_budget, budget))
        rejected = {label_set(reason=reason): count for reason, count in health.rejected_by_ingest.items()} | {
            label_set(**partition_label(partition), reason=reason): count
            for partition, view in views.items()
            for reason, count in view.totals.rejected.items()
        }
        yield family("build_info", "Always 1; the label gives the version.", [label_set(version=self._version)], [1])
        yield single("messages_total", "MQTT messages and requests with samples received.", health.messages)
        yield totals("points_total", "Values accepted, flagged ones included.", views, lambda v: v.totals.points)
        yield samples("rejected_total", "Messages and values that were not used.", rejected)
        if health.connected is not None:
            yield single("mqtt_connected", "1 while subscribed to the broker.", int(health.connected))
        yield single("ready", "1 while /readyz answers that all is well.", int(health.problem is None))
        yield totals("entities", "Entities known.", views, lambda v: v.totals.entities)
        yield totals("series", "Series known.", views, lambda v: v.totals.series)
        text = "Entities left out by the entity budget."
        yield totals("entities_omitted", text, views, lambda v: v.totals.entities - len(v.entities.names))
        text = "Series left out by the series budget."
        yield totals("series_omitted", text, views, lambda v: v.totals.series - len(v.series.names))
        yield single("epsilon", "The density below which a point is flagged.", health.epsilon)
        yield from state_families(views, budget)
        yield from process_families(health)
