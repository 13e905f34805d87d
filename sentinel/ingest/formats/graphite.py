"""Graphite lines: `web7.pump.rpm;site=north 1450.5 1790000000`."""

from sentinel.common.samples import NO_TIME
from sentinel.common.series_names import tag_suffix
from sentinel.ingest.decode.topics import Route, locate
from sentinel.ingest.formats import telegraf
from sentinel.ingest.formats.graphite_paths import as_telegraf_wrote, find_host, prefix_length
from sentinel.ingest.formats.limits import check_name_length
from sentinel.ingest.formats.names import Tags, to_text, without_entity
from sentinel.ingest.formats.numbers import parse_number
from sentinel.ingest.formats.reading import (
    UNTYPED,
    Format,
    Former,
    Keys,
    Reading,
    Readings,
    Subject,
    broken,
    first_tag,
    read_lines,
)
from sentinel.ingest.formats.times import Clock


def read(payload: bytes, route: Route, clock: Clock) -> Readings:
    prefix = route.rule.prefix if route.rule else None
    return read_lines(lambda line: _read_line(line, prefix), payload)


def _read_line(line: bytes, prefix: str | None) -> Reading:
    try:
        path, value, *rest = to_text(line).split(maxsplit=2)
        time = float(rest[0]) if rest and rest[0] != "N" else NO_TIME
        return FORMAT, (path, prefix), {"value": parse_number(value)}, time
    except ValueError:
        raise broken("not Graphite's PATH VALUE TIME", line) from None


def _identify(topic: str, head: tuple[str, str | None], keys: Keys) -> Subject:
    text, prefix = head
    check_name_length(len(text))
    path, *pairs = text.split(";")
    tags = tuple((key, value) for key, _, value in (pair.partition("=") for pair in pairs))
    nodes, entity = path.split("."), first_tag(tags, *telegraf.HOST_TAGS)
    former = _former(topic, nodes, tags)
    skipped = None if prefix is None else prefix.count(".") + 1 if path.startswith(prefix + ".") else 0
    if tags:  # a tagged path names only the metric
        skipped = (prefix_length(nodes) if entity else 0) if skipped is None else skipped
        rest = nodes[skipped:]
    elif len(nodes) - (skipped or 0) > 1:
        skipped, entity = find_host(nodes, topic) if skipped is None else (skipped, nodes[skipped])
        rest, tags = nodes[skipped + 1 :], (("host", entity),)  # keeps hosts apart if a rule gives them one entity
    else:
        rest = nodes[skipped:]
    if entity:
        rest, tags = as_telegraf_wrote(rest, tags)
    known = telegraf.TYPES.get(rest[-2], UNTYPED) if len(rest) > 1 else UNTYPED
    labels = (("prefix", ".".join(nodes[:skipped])),) if skipped else ()
    entity, types = entity or locate(topic)[0], known.of_field(rest[-1])
    return Subject(entity=entity, tags=tags, fields=(".".join(rest),), types=types, labels=labels, former=former)


def _former(topic: str, nodes: list[str], tags: Tags) -> Former:
    entity, in_topic = first_tag(tags, *telegraf.HOST_TAGS), locate(topic)[0]
    if len(nodes) > 1 and not tags:
        nodes = nodes[nodes[0] in ("servers", "hosts", "collectd", "telegraf") and len(nodes) > 2 :]
        nodes.remove(entity := in_topic if in_topic in nodes[:-1] else nodes[0])
    entity = entity or in_topic
    return Former(entity, "", (".".join(nodes) + tag_suffix(without_entity(tags, entity)),))


FORMAT = Format("graphite", _identify)
