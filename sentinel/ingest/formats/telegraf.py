"""Telegraf's metrics: its JSON, single or batched, and the meaning that its other formats share with it."""

import re
from typing import Any

from sentinel.common.samples import NO_TIME
from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.decode.topics import Route, locate
from sentinel.ingest.formats.names import Tags
from sentinel.ingest.formats.reading import (
    ALL_COUNTERS,
    ALL_GAUGES,
    UNTYPED,
    Format,
    Keys,
    Reading,
    Readings,
    Subject,
    Types,
    first_tag,
    read_each,
)
from sentinel.ingest.formats.times import Clock

HOST_TAGS = ("host", "hostname")

# What aggregators append to a field's name. The second kind is cumulative or not, depending on their settings.
_STATISTICS = r"min|max|mean|median|stdev|s2|(non_negative_)?(diff|rate)|percent_change|interval|\d{3}"
_TALLIES = "count|sum|bucket"

# No format of Telegraf's marks cumulative fields, so those of its common inputs are listed by measurement.
TYPES = {
    measurement: Types(
        counters=re.compile(f"(?!({fields})_({_STATISTICS}|{_TALLIES})$)({fields})"),
        gauges=re.compile(f"({fields})_({_STATISTICS})"),
    )
    for measurement, fields in {
        "cpu": "time_.*",
        "diskio": "reads|writes|.*_bytes|.*_time|merged_.*",
        "kernel": "interrupts|context_switches|processes_forked|disk_pages_.*",
        "net": "(bytes|packets|err|drop)_.*",
        "nginx": "accepts|handled|requests",
        "swap": "in|out",
        "system": "uptime",
        "docker_container_net": "[rt]x_.*",
        "procstat": "cpu_time_.*|(read|write)_(bytes|count)|.*_faults|.*_context_switches",
    }.items()
}
# Its prometheus input, at metric_version 1, names a lone field after the metric's type.
_SCRAPED: dict[Keys, Types] = {("counter",): ALL_COUNTERS, ("gauge",): ALL_GAUGES}
_BOUND = re.compile(r"[-+]?(\d[\d.e+-]*|Inf)")  # the field of a bucket or a quantile
_SUMMARY = Types(counters=re.compile("sum|count"), gauges=_BOUND)


def identify_metric(topic: str, measurement: str, tags: Tags, keys: Keys) -> Subject:
    entity = first_tag(tags, *HOST_TAGS) or locate(topic)[0]
    return Subject(entity=entity, measurement=measurement, tags=tags, fields=keys, types=_types(measurement, keys))


def _types(measurement: str, keys: Keys) -> Types:
    bounds = set(keys) - {"sum", "count"}
    if bounds and len(bounds) == len(keys) - 2 and all(map(_BOUND.fullmatch, bounds)):
        return ALL_COUNTERS if "+Inf" in bounds else _SUMMARY
    return _SCRAPED.get(keys) or TYPES.get(measurement, UNTYPED)


def is_metric(item: Any) -> bool:
    return type(item) is dict and type(item.get("fields")) is dict and type(item.get("name")) is str


def read_metrics(metrics: list[Any], route: Route, clock: Clock) -> Readings:
    def read(metric: Any) -> Reading:
        if not is_metric(metric):
            raise RejectedError("malformed", "a Telegraf metric needs a name and fields")
        fields = metric["fields"]
        if route.time_field in fields:
            fields[route.time_field] = clock.read(fields[route.time_field])
        time = clock.read(metric.get("timestamp"))
        return FORMAT, (metric["name"], _tags(metric)), fields, NO_TIME if time is None else time

    return read_each(read, metrics)


def _tags(metric: dict[str, Any]) -> Tags:
    tags = metric.get("tags") or {}
    if type(tags) is not dict or not {str, int}.issuperset(map(type, tags.values())):
        raise RejectedError("malformed", "a Telegraf metric's tags must be an object of strings")
    return tuple(tags.items())


def _identify(topic: str, head: tuple[str, Tags], keys: Keys) -> Subject:
    return identify_metric(topic, head[0], tuple((key, str(value)) for key, value in head[1]), keys)


FORMAT = Format("telegraf_json", _identify)
