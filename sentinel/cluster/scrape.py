"""Makes one /metrics page of the worker's own and those of its partitions."""

import re
from collections.abc import Iterator, Mapping

from sentinel.engine.alerts.alert import FLEET, ITSELF

_OF_THE_WORKER = re.compile(
    rb"process_|sentinel_(?:(?:build_info|messages_total|mqtt_connected|ready|epsilon|config_reload_successful) "
    rb"|cluster_|notification)"
)
_OF_BOTH = b"sentinel_rejected_total "
_NAMES_ITS_SUBJECT = re.compile(rb'[^\n]*[{,](?:entity|site)="')
_IN_EVERY_PARTITION = [f'{{entity="{name}"'.encode() for name in (FLEET, ITSELF)]


def combine(own: bytes, partitions: Mapping[int, bytes], reasons: Mapping[str, int]) -> bytes:
    """`own` is the page of an empty state, with the worker's health. `reasons` are those that the worker counts.

    An entity's samples keep their labels when it moves. Totals get the label `partition`, and so move with it.
    """
    samples: dict[bytes, list[bytes]] = {}
    for head, lines in _families(own):
        samples[head] = [lines] if _OF_THE_WORKER.match(head) else []
        if head.startswith(_OF_BOTH):
            wanted = tuple(b'%b{reason="%b"}' % (_OF_BOTH.strip(), reason.encode()) for reason in reasons)
            samples[head] = [line for line in lines.splitlines(keepends=True) if line.startswith(wanted)]
    for number, page in partitions.items():
        for head, lines in _families(page):
            if lines and not _OF_THE_WORKER.match(head):
                samples.setdefault(head, []).append(_label(lines, b'partition="%d"' % number))
    return b"".join(b"# HELP " + head + b"".join(lines) for head, lines in samples.items())


def _families(page: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The two lines of comment from the name on, and the samples."""
    for family in (b"\n" + page.rstrip(b"\n")).split(b"\n# HELP ")[1:]:
        text, kind, lines = (family + b"\n").split(b"\n", 2)
        yield text + b"\n" + kind + b"\n", lines


def _label(lines: bytes, label: bytes) -> bytes:
    if not _NAMES_ITS_SUBJECT.match(lines):
        return re.sub(
            rb"(?m)^(\w+)([{ ])", lambda m: b"%b{%b%b" % (m[1], label, b"," if m[2] == b"{" else b"} "), lines
        )
    for entity in _IN_EVERY_PARTITION:
        lines = lines.replace(entity, entity + b"," + label)
    return lines
