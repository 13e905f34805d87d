"""JSON objects, flat or nested: Sentinel's own payload, Tasmota's, zigbee2mqtt's and anyone else's."""

import re
from typing import Any

from sentinel.common.samples import NO_TIME
from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.decode.topics import Family, Route, family_of, locate
from sentinel.ingest.formats import telegraf
from sentinel.ingest.formats.json_values import flatten, load_documents
from sentinel.ingest.formats.limits import check_name_length
from sentinel.ingest.formats.names import Tags
from sentinel.ingest.formats.reading import UNTYPED, Format, Keys, Reading, Readings, Subject, Types, read_each
from sentinel.ingest.formats.times import Clock

# The first that is present is the time. None of them is a series.
TIME_KEYS = ("time", "timestamp", "ts", "Time", "Timestamp", "@timestamp", "datetime", "last_seen")
# On a topic that many senders share, these tell them apart.
_SENDER_KEYS = ("entity", "host", "hostname", "device", "device_id", "deviceId", "sensor", "sensor_id", "sensorId")
# Beside a field called "value", these say what it is.
_SERIES_KEYS = ("metric", "name")

_LABELS = (str, int, float)

_TYPES = {
    Family.TASMOTA: Types(
        counters=re.compile(r"ENERGY\.(Total|Today)(\.\d+)?|COUNTER\.C\d+|MqttCount|Wifi\.LinkCount")
    ),
    Family.ZIGBEE: Types(counters=re.compile("(produced_)?energy")),
}


def read(payload: bytes, route: Route, clock: Clock) -> Readings:
    items = [item for document in load_documents(payload) for item in _items(document)]
    wanted = route.rule and route.rule.format
    if wanted == "telegraf_json" or (not wanted and any(map(telegraf.is_metric, items))):
        return telegraf.read_metrics(items, route, clock)
    return read_each(lambda item: read_object(item, route, clock), items)


def _items(document: Any) -> list[Any]:
    if type(document) is list:
        return document
    batch = document.get("metrics") if type(document) is dict else None
    return batch if type(batch) is list and any(map(telegraf.is_metric, batch)) else [document]


def read_object(item: Any, route: Route, clock: Clock) -> Reading:
    if type(item) is not dict:
        raise RejectedError("malformed", "a JSON reading must be an object")
    fields = flatten(item)
    time = _take_time(fields, route, clock)
    rule = route.rule
    tags = tuple((key, _label(fields.pop(key))) for key in route.name_fields if type(fields.get(key)) in _LABELS)
    sender = series = None
    if route.family is Family.OTHER and not (rule and rule.entity):
        sender = _take_label(fields, _SENDER_KEYS)
    if "value" in fields and not (rule and rule.series):
        series = _take_label(fields, _SERIES_KEYS)
    return FORMAT, (sender, series, tags) if sender or series or tags else None, fields, time


def _take_time(fields: dict[str, Any], route: Route, clock: Clock) -> float:
    # Tasmota writes its own local time, in a zone that it does not name, and never sends a backlog.
    zone_known = route.family is not Family.TASMOTA
    time = None
    for key in TIME_KEYS:
        if key in fields and key != route.time_field:
            found = clock.read(fields[key], zone_known)
            if found is None:
                fields[key] = None  # counted as skipped
            else:
                del fields[key]
                time = found if time is None else time
    if route.time_field in fields:
        fields[route.time_field] = clock.read(fields[route.time_field])
    return NO_TIME if time is None else time


def _take_label(fields: dict[str, Any], keys: Keys) -> str:
    """A number is a label only under a key that says so: {"sensor": 21.5} is a measurement."""
    labels = [
        _label(fields.pop(key))
        for key in keys
        if key in fields and type(fields[key]) in (_LABELS if key.endswith(("_id", "Id")) else (str,))
    ]
    return "/".join(labels)


def _label(value: str | float) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _identify(topic: str, head: tuple[str | None, str | None, Tags] | None, keys: Keys) -> Subject:
    sender, series, tags = head or (None, None, ())
    entity, part = locate(topic)
    if sender:
        levels = set(topic.split("/"))
        entity = "/".join([entity, *(label for label in sender.split("/") if label not in levels)])
    if series:
        check_name_length(len(series))
        keys = tuple(series if key == "value" else f"{series}.{key}" for key in keys)
    types = _TYPES.get(family_of(topic), UNTYPED)
    return Subject(entity=entity, measurement=part, tags=tags, fields=keys, types=types)


FORMAT = Format("json", _identify)
