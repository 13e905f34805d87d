"""Graphite lines: `web7.pump.rpm;site=north 1450.5 1790000000`."""

from sentinel.common.samples import NO_TIME
from sentinel.ingest.decode.topics import Route, locate
from sentinel.ingest.formats import telegraf
from sentinel.ingest.formats.limits import check_name_length
from sentinel.ingest.formats.names import to_text
from sentinel.ingest.formats.numbers import parse_number
from sentinel.ingest.formats.reading import (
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

# Usual first nodes that are followed by the host.
_PREFIXES = frozenset({"servers", "hosts", "collectd", "telegraf"})


def read(payload: bytes, route: Route, clock: Clock) -> Readings:
    lines = map(bytes.strip, payload.rstrip(b"\0").split(b"\n"))
    return read_each(_read_line, [line for line in lines if line and not line.startswith(b"#")])


def _read_line(line: bytes) -> Reading:
    try:
        path, value, *rest = to_text(line).split(maxsplit=2)
        time = float(rest[0]) if rest and rest[0] != "N" else NO_TIME
        return FORMAT, path, {"value": parse_number(value)}, time
    except ValueError:
        raise broken("not Graphite's PATH VALUE TIME", line) from None


def _identify(topic: str, head: str, keys: Keys) -> Subject:
    check_name_length(len(head))
    path, *pairs = head.split(";")
    tags = tuple((key, value) for key, _, value in (pair.partition("=") for pair in pairs))
    nodes = path.split(".")
    in_topic = locate(topic)[0]
    entity = first_tag(tags, *telegraf.HOST_TAGS)
    if entity is None and len(nodes) > 1 and not tags:  # a tagged path names only the metric
        nodes = nodes[1:] if nodes[0] in _PREFIXES and len(nodes) > 2 else nodes
        entity = in_topic if in_topic in nodes[:-1] else nodes[0]
        nodes.remove(entity)
        tags = (("host", entity),)  # keeps hosts apart if a rule gives them one entity
    known = telegraf.TYPES.get(nodes[-2], UNTYPED) if len(nodes) > 1 else UNTYPED
    return Subject(entity=entity or in_topic, tags=tags, fields=(".".join(nodes),), types=known.of_field(nodes[-1]))


FORMAT = Format("graphite", _identify)
