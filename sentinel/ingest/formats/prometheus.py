"""Prometheus and OpenMetrics text: `http_requests_total{code="200"} 1027 1790000000000`."""

import re

from sentinel.common.samples import NO_TIME
from sentinel.ingest.decode.topics import Route, locate
from sentinel.ingest.formats.limits import check_name_length
from sentinel.ingest.formats.names import Tags, to_text
from sentinel.ingest.formats.numbers import parse_number
from sentinel.ingest.formats.reading import (
    ALL_COUNTERS,
    ALL_GAUGES,
    UNTYPED,
    Format,
    Keys,
    Reading,
    Readings,
    Subject,
    broken,
    first_tag,
    read_each,
)
from sentinel.ingest.formats.times import Clock

_QUOTED = r'"((?:[^"\\]++|\\.)*+)"'
_SAMPLE = re.compile(
    rb'([^\s{]*+)\s*+(?:\{((?:[^"}]++|"(?:[^"\\]++|\\.)*+")*+)\})?+\s*+(\S++)(?:\s++([^\s#]++))?+(?:\s++#.*+)?+'
)
# A quoted name with no value is the metric's own, where that is no plain identifier.
_LABEL = re.compile(rf'\s*+(?:([^\s=,"]++)|{_QUOTED})\s*+(?:=\s*+{_QUOTED}\s*+)?+(?:,|$)')
_ESCAPE = re.compile(r'\\(["\\n])')
# By a family's type: the endings of its samples' names, and what those samples are.
_PARTS = {
    b"counter": ((b"total",), "counter"),
    b"histogram": ((b"sum", b"count", b"bucket"), "counter"),
    b"summary": ((b"sum", b"count"), "counter"),
    b"gaugehistogram": ((b"gsum", b"gcount", b"bucket"), "gauge"),
}
# Likewise for the samples that bear the family's own name, which in a summary are its quantiles.
_WHOLES = {b"counter": "counter", b"gauge": "gauge", b"summary": "gauge"}
_TYPES = {"counter": ALL_COUNTERS, "gauge": ALL_GAUGES, "": UNTYPED}


def read(payload: bytes, route: Route, clock: Clock) -> Readings:
    types: dict[bytes, bytes] = {}
    samples = []
    for line in map(bytes.strip, payload.rstrip(b"\0").split(b"\n")):
        if line.startswith(b"#"):
            if len(words := line.split(maxsplit=4)) == 4 and words[1] == b"TYPE":
                types[words[2]] = words[3]
        elif line and not _is_creation_time(line, types):
            samples.append(line)
    return read_each(lambda line: _read_sample(line, types), samples)


def _is_creation_time(line: bytes, types: dict[bytes, bytes]) -> bool:
    """Client libraries add to each counter a series that tells when it began."""
    family, created, rest = line.partition(b"_created")
    if not created or rest[:1] not in b"{ ":
        return False
    return types.get(family, types.get(family + b"_total")) in (b"counter", b"histogram", b"summary")


def _read_sample(line: bytes, types: dict[bytes, bytes]) -> Reading:
    try:
        if sample := _SAMPLE.fullmatch(line):
            name, labels, value, time = sample.groups(b"")
            head = (name, labels, _declared(name, types))
            return FORMAT, head, {"value": parse_number(to_text(value))}, float(time) if time else NO_TIME
    except ValueError:
        pass
    raise broken("not a Prometheus sample", line)


def _declared(name: bytes, types: dict[bytes, bytes]) -> str:
    """A key of `_TYPES`, which is quicker to hash for every line than its value."""
    declared = types.get(name, b"untyped")
    if declared not in (b"untyped", b"unknown"):
        return _WHOLES.get(declared, "")
    family, _, part = name.rpartition(b"_")
    if family in types:
        parts, of_parts = _PARTS.get(types[family], ((), ""))
        return of_parts if part in parts else ""
    # Telegraf declares gauges such as mem_total untyped.
    return "counter" if part == b"total" and name not in types else ""


def _identify(topic: str, head: tuple[bytes, bytes, str], keys: Keys) -> Subject:
    raw_name, raw_labels, declared = head
    check_name_length(len(raw_name) + len(raw_labels))
    name, labels = to_text(raw_name), to_text(raw_labels).rstrip()
    found = []
    position = 0
    while position < len(labels):
        label = _LABEL.match(labels, position)
        if label is None or (label[3] is None and (name or label[2] is None)):
            raise broken("broken Prometheus labels", raw_labels)
        key = label[1] or _unescape(label[2])
        if label[3] is None:
            name = key
        elif label[3]:  # an empty label is no label
            found.append((key, _unescape(label[3])))
        position = label.end()
    tags = tuple(found)
    return Subject(entity=_sender(topic, tags), tags=tags, fields=(name,), types=_TYPES[declared])


def _sender(topic: str, tags: Tags) -> str:
    instance = first_tag(tags, "instance")
    if instance and not instance.startswith(("localhost", "127.0.0.1")):
        return instance
    # A host label is often a site's name that many servers share; only the topic can confirm it as the sender.
    host = first_tag(tags, "host", "hostname")
    return host if host and host in topic.split("/") else locate(topic)[0]


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda match: "\n" if match[1] == "n" else match[1], text)


FORMAT = Format("prometheus", _identify)
