"""One request's way through the site's clock and rates, its visitor's tallies, the verdict and the groups."""

import math

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record, Rows
from sentinel.common.requests import Mark
from sentinel.common.units import DAY, MINUTE
from sentinel.visitors import groups, panel, verdict
from sentinel.visitors import rates as rate
from sentinel.visitors.activity import Window, extend_reason, observe
from sentinel.visitors.arrays import SUSPICIOUS, State

_FIRST_LINES = 3  # after which no two have yet agreed on the clock, so the gap to a leap is no slump

# What `advance` says of each request: the time that was believed, and its visitor's score if that is suspicious.
OUTCOME = np.dtype([("time", "f8"), ("suspicion", "f8")])


@kernel
def advance(
    runs: Rows, requests: Rows, rows: Rows, numbers: Rows, slots: Rows, closed: Rows, outcomes: Rows, state: State
) -> bool:
    """Take `requests` from `run.request` on, until they end or `closed` is nearly full. `rows` are their visitors'.

    It also stops when the site's norm is due to be fitted again, and then returns True.
    """
    run = runs[0]
    seats = state.panels[run.site]
    while run.reviews or (run.request < len(requests) and run.closed + rate.MOST_CLOSED <= len(closed)):
        first, last = 0, len(state.statuses) - 1
        if not run.reviews:
            first = last = rows[run.request]
            _take(run, state, requests[run.request], first, numbers, slots, closed, outcomes[run.request])
        for row in range(first, last + 1):
            status = state.statuses[row]
            if status.turn and status.site == run.site and not status.is_allowed:
                verdict.judge(run, state, row)
        if not run.reviews:
            status, outcome = state.statuses[first], outcomes[run.request]
            if status.peak >= SUSPICIOUS and not status.is_allowed:
                outcome.suspicion = status.peak
            run.request += 1
        run.reviews = False
        if panel.is_due(seats):
            return True
    return False


@kernel
def _take(
    run: Record, state: State, request: Record, row: int, numbers: Rows, slots: Rows, closed: Rows, outcome: Record
) -> None:
    site, seats, rates = state.sites[run.site], state.panels[run.site], state.rates[run.site]
    status, activity, tallies = state.statuses[row], state.activity[row], state.tallies[row]
    time = outcome.time = _keep_time(run, site, seats, rates, request.time, closed)
    run.turn += 1
    status.turn, status.heard, status.site = run.turn, run.arrived, run.site
    status.serial = status.serial or run.turn
    status.marks |= request.marks
    status.is_allowed = request.marks & (Mark.ALLOWED.value | Mark.PROXY.value) != 0
    site.requests, site.heard, site.volume = site.requests + 1, run.arrived, site.volume + 1
    site.late += not rate.count(rates, status, request, time)
    first_number, run.number = run.number, run.number + request.number_count
    if status.is_allowed:
        activity.first, activity.last = activity.first or time, max(activity.last, time)
        activity.exempt_requests += 1
        return
    observe(site, activity, tallies, request, time, max(rates.clock, time) + rate.SLACK, run)
    extend_reason(state.told[row], state.reasons[row].window, run)
    for index in range(first_number, run.number):
        value, slot = numbers[index].value, slots[numbers[index].name]
        if slot >= 0:
            activity.numbers[slot] = value
            seats.units[slot] = seats.units[slot] or min(abs(value), 1.0)
            activity.has_numbers |= 1 << slot
            seats.is_fractional[slot] |= value != np.floor(value)
    if activity.volume > verdict.MOST * site.volume:
        site.busiest = row
    site.visits += run.visits
    status.is_in_group &= not run.visits
    ways, visit = state.ways[run.site], tallies[Window.VISIT.value]
    if status.is_in_group:
        outcome.suspicion = SUSPICIOUS * groups.follow(ways, status, run)
    elif run.own and not status.is_known:
        way = groups.way_of(activity, visit, request, state.norms[run.site].of_browsers)
        outcome.suspicion = SUSPICIOUS * (way > 0 and groups.join(site, ways, way, status, visit))


@kernel
def _keep_time(run: Record, site: Record, seats: Record, rates: Record, written: float, closed: Rows) -> float:
    """The request's time. One line alone never takes the site's clock far: a leap waits for the next to bear it out."""
    if site.requests == 0 or (site.requests == 1 and written < rates.clock - rate.SLACK):
        rate.start(rates, min(written, run.arrived))
    time = rate.believed_time(rates, written, run.arrived)
    idle, rates.idle = rates.idle, 0
    if rates.leap and not rate.would_close(rates.leap, time):
        if site.requests <= _FIRST_LINES:
            rate.start(rates, rates.leap)
        _move_clock(run, site, seats, rates, rates.leap, closed)
    rate.release(rates, int(rates.clock // MINUTE))
    if rate.would_close(time, max(rates.clock + idle, rates.minute * MINUTE)):
        rates.leap = time
    else:
        _move_clock(run, site, seats, rates, time, closed)
    return time


@kernel
def _move_clock(run: Record, site: Record, seats: Record, rates: Record, time: float, closed: Rows) -> None:
    if time > rates.clock:
        seats.age += (time - rates.clock) * (seats.seated > 0)
        site.volume *= math.exp((rates.clock - time) / DAY)
        rates.clock = time
        run.closed = rate.close(rates, time, closed, run.closed)
