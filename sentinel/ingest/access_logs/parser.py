"""Turns a block of log lines into one batch of requests."""

from datetime import UTC, tzinfo
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sentinel.common.kernel import kernel
from sentinel.common.requests import NUMBER, REQUEST, Requests
from sentinel.ingest.access_logs import fields
from sentinel.ingest.access_logs.addresses import Identities
from sentinel.ingest.access_logs.envelopes import unwrapped
from sentinel.ingest.access_logs.fields import Fields
from sentinel.ingest.access_logs.json_lines import Id, JsonLines, Numbers
from sentinel.ingest.access_logs.spans import Bytes, Coded, Indexes, Spans, code_values
from sentinel.ingest.access_logs.targets import PATH
from sentinel.ingest.access_logs.text_lines import by_header, read_lines
from sentinel.ingest.formats.times import Clock
from sentinel.visitors.settings import VisitorSettings

# Servers refuse a request line or a header of over 8 KB, and escaping makes each byte at most four.
MAX_LINE_BYTES = 128 << 10

_LINES_AT_A_TIME = 1 << 15  # the places of their fields take 240 bytes a line
_NEWLINE, _RETURN, _SPACE, _HASH = b"\n\r #"


class Parsed(NamedTuple):
    requests: Requests
    unreadable: list[int]  # lines of the block, counted from 0


class AccessParser:
    """Formats may be mixed: only a `#Fields` line bears on other lines. Without `live`, a request needs its time."""

    def __init__(self, settings: VisitorSettings, zone: tzinfo = UTC, live: bool = True) -> None:
        self.settings, self._zone = settings, zone
        self._has_proxies = bool(settings.proxies)
        self._identities = Identities(settings)
        self._read_agent = partial(fields.read_agent, allowed=tuple(part.lower() for part in settings.allow_agents))
        self._json = JsonLines(needs_times=not live)
        self._live, self._log_format = live, settings.log_format or ""
        self._headers: dict[str, bytes] = {}  # by site, the `#Fields` line in force
        self.other_format = 0  # lines that were read, though not by the user's own format

    def begin_log(self, site: str) -> None:
        self._headers.pop(site, None)
        self.other_format = 0

    def parse(self, site: str, block: bytes, arrived: float) -> Parsed:
        """Never raises."""
        block = unwrapped(block)
        data = np.frombuffer(block, np.uint8)
        room = min(np.count_nonzero(data <= _RETURN), np.count_nonzero(data > _SPACE)) + 1
        lines, places = np.empty((room, 2), np.int64), np.empty(room, np.int64)
        count = _find_lines(data, lines, places)
        lines, places = lines[:count], places[:count]
        is_comment = data[lines[:, 0]] == _HASH
        is_wanted = ~is_comment & (lines[:, 1] - lines[:, 0] <= MAX_LINE_BYTES)

        columns = np.zeros(count, REQUEST)
        columns["time"] = np.nan  # of the lines that stay unread
        visitors: dict[str, int] = {}
        crawlers: dict[tuple[str, str], int] = {}  # each with a user agent
        paths = np.zeros(count, PATH)
        numbers: dict[int, Numbers] = {}
        for header, under in by_header(block, lines, np.flatnonzero(is_comment), self._headers.get(site, b"")):
            self._remember(site, header)
            under = under[is_wanted[under]]
            for start in range(0, len(under), _LINES_AT_A_TIME):
                rows = under[start : start + _LINES_AT_A_TIME]
                text = read_lines(block, lines[rows], self._log_format, header, self._has_proxies)
                self.other_format += text.other_format
                if len(text.rows):
                    found = text.fields if self._live else _needing_times(text.fields)
                    columns[rows[text.rows]] = self._columns(found, arrived, visitors, crawlers)
                    paths[rows[text.rows]] = found.paths
                rows = rows[text.json_rows]
                read, in_json, own = self._json.read_lines(block, text.json_lines, rows, self._has_proxies)
                if in_json:
                    columns[read], paths[read] = self._columns(in_json, arrived, visitors, crawlers), in_json.paths
                    numbers |= own
        columns["number_count"][list(numbers)] = list(map(len, numbers.values()))

        broken = np.isnan(columns["time"]) | (columns["visitor"] == visitors.get("", -1))
        named = [number for row in sorted(numbers) if not broken[row] for number in numbers[row]]
        declared = [crawler for crawler, _ in crawlers]
        requests = Requests(site, arrived, list(visitors), declared, columns[~broken].tobytes(), *_packed(named))
        if self.settings.keeps_evidence:
            requests.paths, requests.agents = paths[~broken].tolist(), [agent for _, agent in crawlers]
        return Parsed(requests, places[broken & ~is_comment].tolist())

    def _remember(self, site: str, header: bytes) -> None:
        if header:
            self._headers.pop(site, None)
            self._headers[site] = header
            if len(self._headers) > self.settings.max_sites:
                del self._headers[next(iter(self._headers))]

    def _columns(
        self, found: Fields, arrived: float, visitors: dict[str, int], crawlers: dict[tuple[str, str], int]
    ) -> NDArray[Any]:
        def read_sender(client: str | Id, forwarded: object = None) -> tuple[int, int]:
            if isinstance(client, Id):
                name, marks = self._identities.of_id(client.name)
            else:
                name, marks = self._identities.of_peer(client, forwarded if isinstance(forwarded, str) else "")
            return visitors.setdefault(name, len(visitors)), marks

        def read_agent(agent: object) -> tuple[int, int, int]:
            crawler, text, agent_hash, marks = self._read_agent(agent)
            return crawlers.setdefault((crawler, text * self.settings.keeps_evidence), len(crawlers)), agent_hash, marks

        columns = np.zeros(len(found.sizes), REQUEST)
        if found.forwarded:
            senders = _pairs(found.clients, found.forwarded).read(lambda pair: read_sender(*pair))
        else:
            senders = found.clients.read(read_sender)
        columns["visitor"], sender_marks = senders.T
        columns["crawler"], columns["agent"], agent_marks = found.agents.read(read_agent).T
        columns["time"] = fields.read_times(found.times, Clock(self._zone, arrived))
        columns["path"], columns["bytes"] = found.path_hashes, found.sizes
        columns["status"] = np.minimum(found.statuses.read(fields.read_amount), 999)
        request_marks = found.path_marks | found.methods.read(fields.read_method)
        columns["marks"] = sender_marks | agent_marks | request_marks | found.referrers.read(fields.read_referrer)
        return columns


@kernel
def _find_lines(data: Bytes, lines: Spans, places: Indexes) -> int:
    """The lines that are not blank, without what pads them, and their numbers. Returns how many."""
    count = place = at = 0
    while at < len(data):
        start = at
        while at < len(data) and data[at] != _NEWLINE and data[at] != _RETURN:
            at += 1
        end = at
        at += 2 if at + 1 < len(data) and data[at] == _RETURN and data[at + 1] == _NEWLINE else 1
        if end - start >= 3 and data[start] == 0xEF and data[start + 1] == 0xBB and data[start + 2] == 0xBF:
            start += 3  # a byte-order mark
        # NULs too: a log has them in front when it was truncated under a writer that does not append.
        while start < end and data[start] <= _SPACE:
            start += 1
        while start < end and data[end - 1] <= _SPACE:
            end -= 1
        if start < end:
            lines[count, 0], lines[count, 1], places[count] = start, end, place
            count += 1
        place += 1
    return count


def _needing_times(found: Fields) -> Fields:
    return found._replace(times=found.times._replace(values=[time or "" for time in found.times.values]))


def _pairs(first: Coded, second: Coded) -> Coded:
    both, indexes = np.unique(first.indexes * len(second.values) + second.indexes, return_inverse=True)
    places = (divmod(pair, len(second.values)) for pair in both.tolist())
    return Coded([(first.values[one], second.values[other]) for one, other in places], indexes)


def _packed(named: Numbers) -> tuple[list[str], bytes]:
    numbers = np.zeros(len(named), NUMBER)
    names, numbers["name"] = code_values([name for name, _ in named])
    numbers["value"] = [value for _, value in named]
    return names, numbers.tobytes()
