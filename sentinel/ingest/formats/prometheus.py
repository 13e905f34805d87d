"""Prometheus and OpenMetrics text: `http_requests_total{code="200"} 1027 1790000000000`."""

import re

from sentinel.common.quantities import declarable
from sentinel.common.samples import NO_TIME
from sentinel.ingest.decode.topics import Route, locate
from sentinel.ingest.formats.limits import check_name_length
from sentinel.ingest.formats.names import Tags, to_text
from sentinel.ingest.formats.numbers import parse_number
from sentinel.ingest.formats.prometheus_names import declared_type, declared_unit, identify_series, is_creation_time
from sentinel.ingest.formats.reading import (
    Format,
    Keys,
    Reading,
    Readings,
    Subject,
    broken,
    first_tag,
    read_lines,
)
from sentinel.ingest.formats.times import Clock

_QUOTED = r'"((?:[^"\\]++|\\.)*+)"'
_SAMPLE = re.compile(
    rb'([^\s{]*+)\s*+(?:\{((?:[^"}]++|"(?:[^"\\]++|\\.)*+")*+)\})?+\s*+(\S++)(?:\s++([^\s#]++))?+(?:\s++#.*+)?+'
)
# A quoted name with no value is the metric's own, where that is no plain identifier.
_LABEL = re.compile(rf'\s*+(?:([^\s=,"]++)|{_QUOTED})\s*+(?:=\s*+{_QUOTED}\s*+)?+(?:,|$)')
_ESCAPE = re.compile(r'\\(["\\n])')
_DECLARATION = re.compile(rb'#\s++(TYPE|UNIT)\s++(?:"((?:[^"\\]++|\\.)*+)"|(\S++))\s++(\S++)')


def read(payload: bytes, route: Route, clock: Clock) -> Readings:
    types: dict[str, str] = {}
    units: dict[str, str] = {}
    for line in payload.split(b"\n"):
        if declaration := _DECLARATION.fullmatch(line.strip()):
            of_what, quoted, plain, declared = map(to_text, declaration.groups(b""))
            (types if of_what == "TYPE" else units)[plain or _unescape(quoted)] = declared
    return read_lines(lambda line: _read_sample(line, types, units), payload)


def _read_sample(line: bytes, types: dict[str, str], units: dict[str, str]) -> Reading:
    try:
        if sample := _SAMPLE.fullmatch(line):
            raw_name, labels, value, time = sample.groups(b"")
            name = to_text(raw_name) or _parse_labels(raw_name, labels)[0]
            fields = {} if is_creation_time(name, types) else {"value": parse_number(to_text(value))}
            head = raw_name, labels, declared_type(name, types), declarable(declared_unit(name, units)) if units else ""
            return FORMAT, head, fields, float(time) if time else NO_TIME
    except ValueError:
        pass
    raise broken("not a Prometheus sample", line)


def _identify(topic: str, head: tuple[bytes, bytes, str, str], keys: Keys) -> Subject:
    raw_name, raw_labels, declared, unit = head
    name, tags = _parse_labels(raw_name, raw_labels)
    host = first_tag(tags, "host", "hostname")
    sender = host if host and host in topic.split("/") else locate(topic)[0] or topic
    return identify_series(name, tags, declared, sender, unit=unit)


def _parse_labels(raw_name: bytes, raw_labels: bytes) -> tuple[str, Tags]:
    """The metric's name, which may stand among the labels, and those."""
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
        else:
            found.append((key, _unescape(label[3])))
        position = label.end()
    return name, tuple(found)


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda match: "\n" if match[1] == "n" else match[1], text)


FORMAT = Format("prometheus", _identify)
