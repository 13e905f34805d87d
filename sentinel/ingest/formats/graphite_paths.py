"""Finds the host in a Graphite path, `[PREFIX.]HOST.[TAG VALUES.]MEASUREMENT.FIELD`, and undoes Telegraf's spelling."""

import re

from sentinel.ingest.decode.topics import locate
from sentinel.ingest.formats.names import Tags

# The tags that Telegraf's common inputs give, in the order in which it writes their values.
TELEGRAF_TAGS = dict.fromkeys(("mem", "swap", "system", "kernel", "processes", "netstat"), ()) | {
    "cpu": ("cpu",),
    "net": ("interface",),
    "diskio": ("name",),
    "disk": ("device", "fstype", "mode", "path"),
}
_COLLECTIONS = ("servers", "hosts", "nodes", "machines", "collectd", "telegraf")  # no host is called so
# Words that stand for many hosts: a kind of sender, a stage, a data centre or a cloud region.
_GROUP = re.compile(
    rf"(?:{'|'.join(_COLLECTIONS)}|graphite|metrics|monitoring|infra"
    r"|prod|production|prd|live|staging|stage|stg|preprod|dev|development|test|testing|qa|uat|sandbox"
    r"|(?:dc|az|site|rack|region)[-_]?\d+|(?:us|eu|ap|sa|ca|me|af)[-_](?:north|south|east|west|central)\S*)",
    re.IGNORECASE,
)
_HOST = re.compile(r".*\d|.+_.+_")  # numbered, or a full name whose dots became underscores


def find_host(nodes: list[str], topic: str) -> tuple[int, str]:
    """Its place, and its name. There are at least two nodes."""
    levels, sender = topic.split("/"), locate(topic)[0]
    if (place := _place_of(sender, nodes[:-1])) is not None and not (_GROUP.fullmatch(sender) and len(nodes) > 3):
        return place, sender
    host = levels[-2] if len(levels) > 1 and levels[-1] == nodes[-2] else ""  # Telegraf's own topics end so
    if host and (place := _place_of(host, nodes[:-2])) is not None and not _GROUP.fullmatch(host):
        return place, host
    if nodes[-2] in TELEGRAF_TAGS and (count := len(nodes) - 2 - len(TELEGRAF_TAGS[nodes[-2]])) > 0:
        # Counted from the end, that leaves only the prefix, the host and the tags that users add.
        ranks = [(bool(_GROUP.fullmatch(node)), node not in levels, not _HOST.match(node)) for node in nodes[:count]]
        place = count - 1 if min(ranks)[0] else ranks.index(min(ranks))
    elif (place := prefix_length(nodes)) and not _HOST.match(nodes[place]):
        # A host may itself be called `test` or `rack1`.
        before = nodes[place - 1]
        place -= before not in _COLLECTIONS and (len(nodes) - place < 3 or bool(_HOST.match(before)))
    return place, nodes[place]


def prefix_length(nodes: list[str]) -> int:
    most = max(len(nodes) - 2, 0)
    return next((at for at, node in enumerate(nodes[:most]) if not _GROUP.fullmatch(node)), most)


def as_telegraf_wrote(nodes: list[str], tags: Tags) -> tuple[list[str], Tags]:
    """The nodes after the host, and the tags, as its other formats have them."""
    keys = TELEGRAF_TAGS.get(nodes[-2]) if len(nodes) > 1 else None
    if keys and len(nodes) == len(keys) + 2 and not set(keys) & dict(tags).keys():
        nodes, tags = nodes[-2:], tags + tuple(zip(keys, nodes, strict=False))
    if keys and len(nodes) == 2:
        tags = tuple(_unsanitised(key, value, keys) for key, value in tags)
    return nodes, tags


def _unsanitised(key: str, value: str, keys: tuple[str, ...]) -> tuple[str, str]:
    if key == "path" and value.startswith("-") and "/" not in value:
        return key, value.replace("-", "/")
    return ("name" if key == "_name" and "name" in keys else key), value


def _place_of(host: str, nodes: list[str]) -> int | None:
    return next((at for at, node in enumerate(nodes) if node == host.replace(".", "_")), None)
