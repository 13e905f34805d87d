"""Turns a block of log lines into one batch of requests."""

from datetime import UTC, tzinfo
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from sentinel.common.kernel import kernel
from sentinel.common.requests import NUMBER, REQUEST, Requests
from sentinel.ingest.access_logs import fields
from sentinel.ingest.access_logs.addresses import Identities
from sentinel.ingest.access_logs.envelopes import unwrapped
from sentinel.ingest.access_logs.fields import Fields
from sentinel.ingest.access_logs.headers import by_header, csv_columns, find_headers
from sentinel.ingest.access_logs.json_lines import Id, JsonLines, Numbers
from sentinel.ingest.access_logs.sizes import DecimalMark, read_sizes
from sentinel.ingest.access_logs.spans import Bytes, Indexes, Spans, code_values, joined, paired
from sentinel.ingest.access_logs.targets import PATH
from sentinel.ingest.access_logs.text_lines import read_lines
from sentinel.ingest.access_logs.times import DayOrder, read_times
from sentinel.ingest.formats.times import Clock
from sentinel.visitors.settings import VisitorSettings

# Servers refuse a request line or a header of over 8 KB, and escaping makes each byte at most four.
MAX_LINE_BYTES = 128 << 10

_LINES_AT_A_TIME = 1 << 15  # the places of their fields take 240 bytes a line
_NEWLINE, _RETURN, _SPACE = b"\n\r "


class Parsed(NamedTuple):
    requests: Requests
    unreadable: list[int]  # lines of the block, counted from 0


class _Log(msgspec.Struct):
    """What earlier lines have said of later ones."""

    header: bytes = b""
    day_order: DayOrder = msgspec.field(default_factory=DayOrder)
    decimal_mark: DecimalMark = msgspec.field(default_factory=DecimalMark)


class _Table(msgspec.Struct):
    """A block's requests while they are read, with a row for each line."""

    columns: NDArray[Any]
    paths: NDArray[np.bytes_]
    clock: Clock
    log: _Log
    visitors: dict[str, int] = {}
    crawlers: dict[tuple[str, str], int] = {}  # each with a user agent
    numbers: dict[int, Numbers] = {}


class AccessParser:
    """Formats may be mixed: only a header bears on other lines. Without `live`, a request needs its time."""

    def __init__(self, settings: VisitorSettings, zone: tzinfo = UTC, live: bool = True) -> None:
        self.settings, self._zone = settings, zone
        self._has_proxies = bool(settings.proxies)
        self._identities = Identities(settings)
        self._read_agent = partial(fields.read_agent, allowed=tuple(part.lower() for part in settings.allow_agents))
        self._json = JsonLines(needs_times=not live)
        self._live, self._log_format = live, settings.log_format or ""
        self._logs: dict[str, _Log] = {}  # by site
        self.other_format = 0  # lines that were read, though not by the user's own format

    def begin_log(self, site: str) -> None:
        self._logs.pop(site, None)
        self.other_format = 0

    def parse(self, site: str, block: bytes, arrived: float) -> Parsed:
        """Never raises."""
        block = unwrapped(block)
        data = np.frombuffer(block, np.uint8)
        room = min(np.count_nonzero(data <= _RETURN), np.count_nonzero(data > _SPACE)) + 1
        lines, places = np.empty((room, 2), np.int64), np.empty(room, np.int64)
        count = _find_lines(data, lines, places)
        lines, places = lines[:count], places[:count]
        is_remark, headers = find_headers(block, lines)
        is_wanted = ~is_remark & (lines[:, 1] - lines[:, 0] <= MAX_LINE_BYTES)

        log = self._logs.pop(site, None) or _Log()
        table = _Table(np.zeros(count, REQUEST), np.zeros(count, PATH), Clock(self._zone, arrived), log)
        columns, visitors, crawlers, numbers = table.columns, table.visitors, table.crawlers, table.numbers
        columns["time"] = np.nan  # of the lines that stay unread
        for header, under in by_header(count, headers, log.header):
            log.header, under = header, under[is_wanted[under]]
            for start in range(0, len(under), _LINES_AT_A_TIME):
                rows = under[start : start + _LINES_AT_A_TIME]
                if inner := self._read(block, lines[rows], rows, log.header, table):
                    self._read(*joined(list(inner.values())), np.array(list(inner)), b"", table)
        self._remember(site, log)
        columns["number_count"][list(numbers)] = list(map(len, numbers.values()))

        broken = np.isnan(columns["time"]) | (columns["visitor"] == visitors.get("", -1))
        named = [number for row in sorted(numbers) if not broken[row] for number in numbers[row]]
        declared = [crawler for crawler, _ in crawlers]
        requests = Requests(site, arrived, list(visitors), declared, columns[~broken].tobytes(), *_packed(named))
        if self.settings.keeps_evidence:
            requests.paths, requests.agents = table.paths[~broken].tolist(), [agent for _, agent in crawlers]
        return Parsed(requests, places[broken & ~is_remark].tolist())

    def has_ambiguous_dates(self, site: str) -> bool:
        order = self._logs.get(site, _Log()).day_order
        return order.was_missed and not order.known

    def _read(self, block: bytes, lines: Spans, rows: Indexes, header: bytes, table: _Table) -> dict[int, str]:
        """Returns, by row, the lines that others were only wrapped around."""
        text = read_lines(block, lines, self._log_format, header, self._has_proxies)
        self.other_format += text.other_format
        cells = csv_columns(header)
        if len(text.rows):
            found = text.fields if self._live else _needing_times(text.fields)
            table.columns[rows[text.rows]] = self._columns(found, table, is_csv=cells is not None)
            table.paths[rows[text.rows]] = found.paths
        named = self._json.read_lines(block, text, rows[text.json_rows], cells, self._has_proxies)
        if in_json := named.fields:
            table.columns[named.rows], table.paths[named.rows] = self._columns(in_json, table), in_json.paths
            table.numbers |= named.numbers
        return named.inner

    def _remember(self, site: str, log: _Log) -> None:
        if log.header or log.day_order.known or log.day_order.was_missed or log.decimal_mark.known:
            self._logs[site] = log
            if len(self._logs) > self.settings.max_sites:
                del self._logs[next(iter(self._logs))]

    def _columns(self, found: Fields, table: _Table, is_csv: bool = False) -> NDArray[Any]:
        visitors, crawlers = table.visitors, table.crawlers

        def read_sender(client: str | Id, forwarded: object = None) -> tuple[int, int]:
            if isinstance(client, Id):
                name, marks = self._identities.of_id(client.name)
            else:
                name, marks = self._identities.of_peer(client, forwarded if isinstance(forwarded, str) else "")
            return visitors.setdefault(name, len(visitors)), marks

        def read_agent(agent: object) -> tuple[int, int, int]:
            crawler, text, agent_hash, marks = self._read_agent(agent)
            return crawlers.setdefault((crawler, text * self.settings.keeps_evidence), len(crawlers)), agent_hash, marks

        columns = np.zeros(len(found.path_hashes), REQUEST)
        if found.forwarded:
            senders = paired(found.clients, found.forwarded).read(lambda pair: read_sender(*pair))
        else:
            senders = found.clients.read(read_sender)
        columns["visitor"], sender_marks = senders.T
        columns["crawler"], columns["agent"], agent_marks = found.agents.read(read_agent).T
        columns["time"] = read_times(found.times, table.clock, table.log.day_order, is_csv)
        columns["path"], columns["bytes"] = found.path_hashes, read_sizes(found.sizes, table.log.decimal_mark, is_csv)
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


def _packed(named: Numbers) -> tuple[list[str], bytes]:
    numbers = np.zeros(len(named), NUMBER)
    names, numbers["name"] = code_values([name for name, _ in named])
    numbers["value"] = [value for _, value in named]
    return names, numbers.tobytes()
