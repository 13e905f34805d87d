"""Names the series that come by HTTP, as a topic's would be: by the ignore lists and the path's rule."""

from typing import NamedTuple

from sentinel.common.samples import Shape
from sentinel.ingest.assembly.buckets import ENDINGS
from sentinel.ingest.decode.layouts import Layouts
from sentinel.ingest.decode.survey import Survey
from sentinel.ingest.decode.topics import Route, Router
from sentinel.ingest.formats import limits
from sentinel.ingest.formats.identifiers import clocks_among
from sentinel.ingest.formats.names import Tags
from sentinel.ingest.formats.prometheus_names import identify_series
from sentinel.ingest.formats.reading import Format, Keys, Subject
from sentinel.ingest.http.push import OTLP_PATH
from sentinel.ingest.settings import IngestSettings

CACHE_BYTES = 1 << 30  # of a reader's names; enough for the most series that are allowed by default
SHAPE_BYTES = 200
_KEYS = ("value",)


class Series(NamedTuple):
    name: str
    tags: Tags
    declared: str = ""  # "counter" or "gauge"
    entity: str = ""  # unless the tags say whose it is
    labels: Tags = ()
    unit: str = ""  # as its format spells it


def _identify(path: str, series: Series, keys: Keys) -> Subject:
    subject = identify_series(series.name, series.tags, series.declared, labels=series.labels, unit=series.unit)
    subject.entity = series.entity or subject.entity
    return subject


class Namer:
    def __init__(self, path: str, settings: IngestSettings, survey: Survey) -> None:
        self._path, self._layouts, self._survey = path, Layouts(settings), survey
        self._format = Format("otlp" if path == OTLP_PATH else "prometheus", _identify)
        # A rule for `#` was written with MQTT in mind.
        rules = tuple(rule for rule in settings.rules if rule.topic == path)
        self._route: Route = Router(IngestSettings(rules=rules)).route(path)

    def shape_of(self, series: Series, value: float = 0.0) -> Shape | None:
        """None for one that is ignored, or whose first value shows it to be a clock. Raises RejectedError."""
        limits.check_name_length(len(series.name) + sum(len(key) + len(value) for key, value in series.tags))
        layout = self._layouts.add(self._path, self._route, self._format, series, _KEYS)
        if clocks := clocks_among({"value": value}, layout.columns.doubtful):
            layout = self._layouts.add(self._path, self._route, self._format, series, _KEYS, clocks)
        if layout.columns.too_long:
            raise limits.name_too_long()
        self._survey.understood(self._path, self._format, layout)
        return layout.shape if layout.shape.names else None

    def histogram_shapes(self, series: Series, is_cumulative: bool) -> tuple[Shape | None, ...]:
        """Of its count, mean and quantile."""
        kinds = "counter" if is_cumulative else "gauge", "gauge", "gauge"
        parts = zip(ENDINGS, kinds, strict=True)
        return tuple(self.shape_of(series._replace(name=series.name + end, declared=kind)) for end, kind in parts)
