"""Requests and ticks in, site-wide rates out. The same input gives the same state, however it is batched."""

import math
from collections import Counter
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from sentinel.common.records import Rows
from sentinel.common.requests import DIGEST_BYTES, MAX_CRAWLER_CHARS, MAX_NUMBERS, REQUEST, Requests
from sentinel.common.samples import Batch, Shape
from sentinel.common.units import DAY, MINUTE
from sentinel.engine.commands import Tick
from sentinel.engine.registry.table import Table
from sentinel.visitors import arrays, panel, rates, scoring, verdict
from sentinel.visitors.allow_list import allowed_rows
from sentinel.visitors.commands import ForgetVisitor, MarkKnown
from sentinel.visitors.evidence import Evidence
from sentinel.visitors.settings import VisitorSettings

REASONS = ("site_limit", "feature_limit")
_SLICE = 16_384  # requests at a time; bounds what is looked up again after visitors were dropped
_LARGEST_COPY = 500_000  # rows; larger arrays grow in place
_DROPPED_SHARE = 32  # one in so many goes when the cap is reached
_DIGESTS = 65_535  # as many messages as MQTT lets be unacknowledged
_SITE_OUTLASTS = 8 * DAY  # its last request, so that a short memory of visitors does not cost a quiet site its model


class Tracker:
    """Not thread-safe: a shell that reads it from other threads holds a lock."""

    def __init__(self, settings: VisitorSettings) -> None:
        self.settings = settings.without_key()
        self.visitor_table, self.site_table = Table(**arrays.VISITOR_ARRAYS), Table(**arrays.SITE_ARRAYS)
        self.site_rows: dict[str, int] = {}
        self.visitor_rows: dict[int, dict[str, int]] = {}  # by the site's row
        self.number_names: dict[int, list[str]] = {}
        self.evidence = Evidence()
        self.old_reasons: dict[int, str] = {}  # by row, as format 1 gave them; each stands until a higher score
        self.texts_used: list[int] = []  # which of the latest batch's requests went into the evidence
        self.refused = Counter(dict.fromkeys(REASONS, 0))  # requests, and numbers
        self.dropped = 0  # visitors, at the cap
        self.forgotten = 0  # visitors, for any reason
        self.erasures_asked = 0  # in this run, of what must not wait for the next usual one
        self.digests = bytearray()  # of the latest messages, by which to know one that a broker delivers again
        self.turn = 0
        self.listened = 0.0
        self.before_dropping: Callable[[NDArray[np.intp]], None] = lambda rows: None
        self._closed = np.zeros((4 * rates.MOST_CLOSED, 1 + len(rates.SERIES)))

    @property
    def state(self) -> arrays.State:
        """Good until the tracker next changes."""
        tables = (self.visitor_table, self.site_table)
        parts = {part: rows[: len(table.names)] for table in tables for part, rows in table.arrays.items()}
        return arrays.State(**parts | {part: parts[part]["each"] for part in ("tallies", "ways")})

    def configure(self, settings: VisitorSettings) -> None:
        """Take new settings. Another hash key makes strangers of all visitors, so they are forgotten."""
        if settings.without_key().hash_key != self.settings.hash_key:
            self._remove(np.flatnonzero(self.state.statuses["turn"]))
            self.digests.clear()
        before, self.settings = self.settings, settings.without_key()
        if (before.allow_networks, before.allow_agents) != (settings.allow_networks, settings.allow_agents):
            is_allowed = self.state.statuses["is_allowed"]
            is_allowed[allowed_rows(before, self.visitor_table, self.evidence)] = False
            is_allowed[allowed_rows(settings, self.visitor_table, self.evidence)] = True
        if before.keeps_evidence and not settings.keeps_evidence:
            self.evidence = Evidence()
            self.erasures_asked += 1
        self._drop_idlest(len(self.visitor_table) - settings.max_visitors)

    def feed(self, requests: Requests) -> Batch:
        """Judge each request's visitor. Returns the site's rates in the minutes that these requests ended."""
        batch, self.texts_used = Batch(requests.arrived), []
        if requests.message_id and requests.message_id in self.digests:
            return batch
        site = self._site_row(requests.site) if requests else None
        if site is None:
            self.refused["site_limit"] += len(requests)
            return batch
        self.digests += requests.digests + requests.message_id
        del self.digests[: -_DIGESTS * DIGEST_BYTES]
        columns, numbers, slots = requests.columns, requests.numbers, self._number_slots(site, requests)
        crawlers = np.array([name.encode() for name in requests.crawlers], f"S{MAX_CRAWLER_CHARS}")
        runs = np.zeros(1, arrays.RUN)
        run = runs[0]
        run["site"], run["arrived"], run["log_epsilon"] = site, requests.arrived, math.log(self.settings.epsilon)
        run["turn"] = self.turn
        while len(columns):
            rows = self._admit(site, requests.visitors, columns["visitor"][:_SLICE])
            taken, columns, state = columns[: len(rows)], columns[len(rows) :], self.state
            outcomes = np.zeros(len(taken), scoring.OUTCOME)
            run["request"] = 0
            while run["request"] < len(taken) or run["reviews"]:
                run["closed"] = 0
                if scoring.advance(runs, taken, rows, numbers, slots, self._closed, outcomes, state):
                    run["reviews"] = _fit(state, site, float(run["log_epsilon"]))
                self._add_rates(batch, site, int(run["closed"]))
            state.reasons["crawler"][rows] = crawlers[taken["crawler"]]
            if requests.paths and self.settings.keeps_evidence:
                first = len(requests) - len(columns) - len(taken)
                self.texts_used += self.evidence.note(requests, first, rows, outcomes)
        self.turn = int(run["turn"])
        return batch

    def tick(self, tick: Tick) -> Batch:
        """Forget whoever is due. Returns the rates of the minutes that have ended with no request to say so."""
        batch = Batch(tick.now)
        if tick.listening:
            all_rates = self.site_table.arrays["rates"]
            for site in sorted(self.site_rows.values()):
                clock = all_rates[site]
                clock["idle"] += tick.elapsed
                self._add_rates(batch, site, rates.close(clock, clock["clock"] + clock["idle"], self._closed, 0))
        period = min(MINUTE, self.settings.forget_after_seconds / 10)
        before, self.listened = self.listened, self.listened + tick.elapsed
        if not tick.elapsed or before // period != self.listened // period:
            self.forget_idle(tick.now)
        return batch

    def apply(self, command: MarkKnown | ForgetVisitor) -> None:
        rows = np.flatnonzero(self.state.statuses["serial"] == command.serial)
        if isinstance(command, MarkKnown):
            self.state.statuses["is_known"][rows] = command.known
        elif len(rows):
            self._remove(rows)
            self.erasures_asked += 1

    def row_of(self, site: str, visitor: str) -> int | None:
        return self.visitor_rows.get(self.site_rows.get(site, -1), {}).get(visitor)

    def serial_of(self, site: str, visitor: str) -> int:
        return int(self.state.statuses["serial"][self.visitor_rows[self.site_rows[site]][visitor]])

    def forget_idle(self, now: float) -> None:
        state, patience = self.state, self.settings.forget_after_seconds
        idle = np.flatnonzero((state.statuses["heard"] <= now - patience) & (state.statuses["turn"] > 0))
        is_known = state.statuses["is_known"][idle]
        for row in self.evidence.trails.keys() & idle[is_known].tolist():  # the mark stays, and so does its address
            del self.evidence.trails[row]
            self.erasures_asked += 1
        self._remove(idle[~is_known])
        if len(self.visitor_table) == is_known.sum():
            self.digests.clear()
        for name, site in sorted(self.site_rows.items()):
            if not self.visitor_rows[site] and state.sites["heard"][site] <= now - _SITE_OUTLASTS:
                self.forget_site(name)

    def forget_site(self, name: str) -> None:
        if (site := self.site_rows.pop(name, None)) is not None:
            self._remove(np.array(sorted(self.visitor_rows[site].values()), np.intp))
            del self.visitor_rows[site], self.number_names[site]
            self.site_table.remove([site])

    def _site_row(self, name: str) -> int | None:
        if name not in self.site_rows and len(self.site_rows) < self.settings.max_sites:
            site = self.site_rows[name] = self.site_table.add(name)
            self.visitor_rows[site], self.number_names[site] = {}, []
        return self.site_rows.get(name)

    def _number_slots(self, site: int, requests: Requests) -> NDArray[np.intp]:
        """Where each of the batch's names is kept, or -1. The first to appear on a site get the room."""
        known, slots = self.number_names[site], np.full(len(requests.number_names), -1, np.intp)
        used = requests.numbers["name"]
        for index in _in_order_of_appearance(used)[0].tolist():
            name = requests.number_names[index]
            if name not in known and len(known) < MAX_NUMBERS:
                known.append(name)
            if name in known:
                slots[index] = known.index(name)
        self.refused["feature_limit"] += int((slots[used] < 0).sum())
        return slots

    def _admit(self, site: int, names: list[str], visitors: Rows) -> NDArray[np.intp]:
        """The rows of as many of these requests' visitors as there is room for, and of at least the first."""
        known, table, cap = self.visitor_rows[site], self.visitor_table, self.settings.max_visitors
        if len(table) >= cap and names[visitors[0]] not in known:
            self._drop_idlest(len(table) - cap + 1 + cap // _DROPPED_SHARE)
        distinct, firsts = _in_order_of_appearance(visitors)
        self._reserve(len(distinct))
        rows: list[int] = []
        room = cap - len(table)
        for name in map(names.__getitem__, distinct.tolist()):
            if (row := known.get(name)) is None:
                if room <= 0:
                    visitors = visitors[: firsts[len(rows)]]
                    break
                row = known[name] = table.add(name)
                room -= 1
            rows.append(row)
        by_index = np.empty(len(names), np.intp)
        by_index[distinct[: len(rows)]] = rows
        return by_index[visitors]

    def _reserve(self, count: int) -> None:
        """Untouched zeros cost no memory, whereas growing in small steps leaves holes in the heap."""
        table, cap = self.visitor_table, self.settings.max_visitors
        needed = min(len(table.names) + count, cap)
        for part, array in table.arrays.items():
            if len(array) < needed and len(array) < _LARGEST_COPY:
                table.arrays[part] = np.zeros(min(64 * needed, cap), array.dtype)
                table.arrays[part][: len(array)] = array

    def _drop_idlest(self, count: int) -> None:
        if count > 0:
            statuses = self.state.statuses
            turns = statuses["turn"] + (statuses["is_known"].astype(np.int64) << 62)  # the known go last
            used = np.flatnonzero(turns)
            rows = np.sort(used[np.argpartition(turns[used], count - 1)[:count]])
            self.before_dropping(rows)
            self.dropped += count
            self._remove(rows)

    def _remove(self, rows: NDArray[np.intp]) -> None:
        """Their seats stay in the panel, where they name nobody."""
        if len(rows):
            for row, site in zip(rows.tolist(), self.state.statuses["site"][rows].tolist(), strict=True):
                del self.visitor_rows[site][self.visitor_table.name(row)]
                self.evidence.trails.pop(row, None)
                self.old_reasons.pop(row, None)
            self.visitor_table.remove(rows.tolist())
            self.forgotten += len(rows)

    def _add_rates(self, batch: Batch, site: int, count: int) -> None:
        if count:
            shape = Shape(self.site_table.name(site), rates.SERIES)
            batch.add_table(shape, self._closed[:count, 0], self._closed[:count, 1:])


@cache
def warm_up_visitors() -> None:
    """Load or compile the kernels, so that the first message does not wait for them."""
    scratch = Tracker(VisitorSettings())
    scratch.feed(Requests("", 0.0, ["-"], [""], bytes(REQUEST.itemsize)))
    scratch.tick(Tick(0.0, 0.0))
    state = scratch.state
    verdict.share_of_traffic(state.sites[0], state.rates[0], state.activity[0])
    verdict.could_be_a_crowd(state.norms[0], state.tallies[0, 0])


def _fit(state: arrays.State, site: int, log_epsilon: float) -> bool:
    """Whether to judge the site's visitors again: while it learns, each newcomer changes what is known of people.

    So does a tail that several have now borne out.
    """
    seats = state.panels[site]
    is_news = not state.sites["ready"][site] and seats["seated"] > seats["fitted_seats"]
    panel.fit(seats, state.norms[site])
    state.sites["ready"][site] |= seats["seated"] > panel.FEWEST_SEATED
    return verdict.withdraw_first_of_a_tail(state, site, log_epsilon) or bool(is_news)


def _in_order_of_appearance(indexes: Rows) -> tuple[Rows, Rows]:
    """The distinct ones, and where each first appears."""
    firsts = np.sort(np.unique(indexes, return_index=True)[1])
    return indexes[firsts], firsts
