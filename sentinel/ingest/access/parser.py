"""Turns a block of log lines into one batch of requests."""

from collections.abc import Callable, Sequence
from datetime import UTC, tzinfo
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from sentinel.ingest.access import combined, fields
from sentinel.ingest.access.addresses import Identities
from sentinel.ingest.access.json_lines import Id, JsonLines, Line, Numbers
from sentinel.ingest.times import Clock
from sentinel.requests import NUMBER, REQUEST, Requests
from sentinel.visitors.settings import VisitorSettings

T = TypeVar("T")

# Servers refuse a request line or a header of over 8 KB, and escaping makes each byte at most four.
MAX_LINE_BYTES = 128 << 10

_PADDING = " \t\0\ufeff"  # NULs are what a log has in front when it was truncated under a writer that does not append


class Parsed(NamedTuple):
    requests: Requests
    unreadable: list[int]  # lines of the block, counted from 0


class AccessParser:
    """Each line is read on its own, so formats may be mixed. Without `live`, a request must have its time."""

    def __init__(self, settings: VisitorSettings, zone: tzinfo = UTC, live: bool = True) -> None:
        self._zone = zone
        self._has_proxies = bool(settings.proxies)
        self._identities = Identities(settings)
        self._read_agent = partial(fields.read_agent, allowed=tuple(part.lower() for part in settings.allow_agents))
        self._json = JsonLines(needs_times=not live)

    def parse(self, site: str, block: bytes, arrived: float) -> Parsed:
        """Never raises."""
        lines, places, numbers, unreadable = self._split(block)
        if not lines:
            return Parsed(Requests(site, arrived), unreadable)
        clients, times, methods, targets, statuses, sizes, referrers, agents, forwarded = zip(*lines, strict=True)
        columns = np.zeros(len(lines), REQUEST)
        if self._has_proxies:
            senders, sender = _each_once(lambda pair: self._identify(*pair), list(zip(clients, forwarded, strict=True)))
        else:
            senders, sender = _each_once(self._identify, clients)
        declared, agent = _each_once(self._read_agent, agents)
        paths = _column(fields.read_target, targets)
        names, sender_marks = zip(*senders, strict=True)
        crawlers, agent_hashes, agent_marks = zip(*declared, strict=True)
        visitors, visitor = _each_once(str, names)
        crawler_names, crawler = _each_once(str, crawlers)

        columns["time"] = _column(partial(fields.read_time, clock=Clock(self._zone, arrived)), times)
        columns["visitor"], columns["crawler"] = visitor[sender], crawler[agent]
        columns["path"], columns["agent"] = paths[:, 0], np.array(agent_hashes)[agent]
        columns["bytes"] = _column(fields.read_amount, sizes)
        columns["status"] = np.minimum(_column(fields.read_amount, statuses), 999)
        columns["marks"] = (
            np.array(sender_marks)[sender]
            | np.array(agent_marks)[agent]
            | paths[:, 1]
            | _column(fields.read_method, methods)
            | _column(fields.read_referrer, referrers)
        )
        columns["number_count"][list(numbers)] = list(map(len, numbers.values()))

        broken = np.isnan(columns["time"])
        if "" in visitors:
            broken |= columns["visitor"] == visitors.index("")
        if broken.any():
            unreadable = sorted(unreadable + np.array(places)[broken].tolist())
            columns = columns[~broken]
        named = [number for row, some in numbers.items() if not broken[row] for number in some]
        return Parsed(Requests(site, arrived, visitors, crawler_names, columns.tobytes(), *_packed(named)), unreadable)

    def _split(self, block: bytes) -> tuple[list[Line], list[int], dict[int, Numbers], list[int]]:
        """The fields of the lines that have them, those lines' places, their numbers, and the other lines' places."""
        lines: list[Line] = []
        places, numbers, unreadable = [], {}, []
        match_combined, read_json, has_proxies = combined.LINE.match, self._json.read, self._has_proxies
        for place, raw in enumerate(block.splitlines()):
            text = raw.decode(errors="replace").strip(_PADDING)
            if len(text) > MAX_LINE_BYTES:
                unreadable.append(place)
            elif text[:1] != "{" and (match := match_combined(text)):
                line = match.groups()
                lines.append((*line[:-1], combined.forwarded_in(line[-1])) if has_proxies else line)
                places.append(place)
            elif text[:1] == "{" and (read := read_json(text)):
                if read[1]:
                    numbers[len(lines)] = read[1]
                lines.append(read[0])
                places.append(place)
            elif text:
                unreadable.append(place)
        return lines, places, numbers, unreadable

    def _identify(self, client: str | Id, forwarded: object = None) -> tuple[str, int]:
        if isinstance(client, Id):
            return self._identities.of_id(client.name)
        return self._identities.of_peer(combined.peer_in(client), forwarded if isinstance(forwarded, str) else "")


def _each_once(read: Callable[[Any], T], written: Sequence[Any]) -> tuple[list[T], NDArray[np.intp]]:
    """What `read` makes of each distinct value, and every value's place among those. Logs repeat themselves."""
    places = dict(zip(dict.fromkeys(written), range(len(written)), strict=False))
    return list(map(read, places)), np.fromiter(map(places.__getitem__, written), np.intp, len(written))


def _column(read: Callable[[Any], Any], written: Sequence[Any]) -> NDArray[Any]:
    values, places = _each_once(read, written)
    return np.array(values)[places]


def _packed(named: Numbers) -> tuple[list[str], bytes]:
    numbers = np.zeros(len(named), NUMBER)
    names, numbers["name"] = _each_once(str, [name for name, _ in named])
    numbers["value"] = [value for _, value in named]
    return names, numbers.tobytes()
