"""One request's way through the habits, the population, the kinds and the rates."""

import math
from typing import NamedTuple

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record, Rows
from sentinel.common.requests import MAX_CRAWLER_CHARS, Mark
from sentinel.common.units import DAY, HOUR
from sentinel.visitors import habits as habit
from sentinel.visitors import kinds as kind
from sentinel.visitors import population as people
from sentinel.visitors import rates as rate
from sentinel.visitors import tails
from sentinel.visitors.habits import FEATURES, FIRST_NUMBER, Feature

FLAG_LASTS = HOUR
CLUES = 5
BLOCK_LOG_DENSITY = math.log(1e-16)  # a score of 4 at the default epsilon; a laxer epsilon must not block more
BLOCK_REQUESTS = 30  # in one visit
MOST = 0.5  # of a site's traffic
_SHARED_AGENTS = 6
_PROXY_REQUESTS = 50  # of the site, before most of them mean anything

# What views scan, kept apart from the rest so that they read little.
STANDING = np.dtype(
    [
        ("turn", "i8"),  # of its latest request among all; 0 in a free row
        ("heard", "f8"),  # when that arrived
        ("flagged_until", "f8"),
        ("blocked_at", "f8"),
        ("minutes", "u4", rate.OPEN_MINUTES),  # in which it has been counted
        ("score", "f4"),
        ("peak", "f4"),
        ("site", "u2"),
        ("marks", "u2"),  # of all its requests
        ("kind", "u1"),
        ("judged", "?"),
    ],
    align=True,
)
# How things stood at the visitor's highest score.
EVIDENCE = np.dtype(
    [
        ("time", "f8"),
        ("span", "f4"),
        ("requests", "u4"),
        ("values", "f4", CLUES),
        ("typical", "f4", CLUES),
        ("features", "i1", CLUES),  # worst first, then -1
        ("crawler", f"S{MAX_CRAWLER_CHARS}"),  # but this is as of its latest request
    ],
    align=True,
)
SITE = np.dtype(
    [
        ("requests", "i8"),
        ("late", "i8"),
        ("flags", "i8"),
        ("heard", "f8"),
        ("volume", "f8"),  # requests of about a day
        ("busiest", "i8"),  # the row of the last visitor to have carried most of the traffic
        ("ready", "?"),
    ],
    align=True,
)
RUN = np.dtype(
    [
        ("site", "i8"),
        ("arrived", "f8"),
        ("log_epsilon", "f8"),
        ("turn", "i8"),
        ("request", "i8"),
        ("number", "i8"),
        ("closed", "i8"),
        ("values", "f8", FEATURES),
        ("terms", "f8", FEATURES),
        ("distances", "f8", kind.MAX_KINDS),
    ],
    align=True,
)
VISITOR_ARRAYS = {"standings": STANDING, "habits": habit.HABITS, "votes": people.VOTE, "evidence": EVIDENCE}
SITE_ARRAYS = {"sites": SITE, "populations": people.POPULATION, "kinds": kind.KINDS, "rates": rate.RATES}


class State(NamedTuple):
    standings: Rows
    habits: Rows
    votes: Rows
    evidence: Rows
    sites: Rows
    populations: Rows
    kinds: Rows
    rates: Rows


@kernel
def advance(runs: Rows, requests: Rows, rows: Rows, numbers: Rows, slots: Rows, closed: Rows, state: State) -> None:
    """Take `requests` from `run.request` on, until they end or `closed` is nearly full. `rows` are their visitors'."""
    run = runs[0]
    site, population, rates = state.sites[run.site], state.populations[run.site], state.rates[run.site]
    while run.request < len(requests) and run.closed + rate.MOST_CLOSED <= len(closed):
        request, row = requests[run.request], rows[run.request]
        standing, habits = state.standings[row], state.habits[row]
        time = _keep_time(run, site, population, rates, request.time, closed)
        run.request, run.turn = run.request + 1, run.turn + 1
        standing.turn, standing.heard, standing.site = run.turn, run.arrived, run.site
        standing.marks |= request.marks
        site.requests, site.heard, site.volume = site.requests + 1, run.arrived, site.volume + 1
        site.late += not rate.count(rates, standing, request, time)
        first_number, run.number = run.number, run.number + request.number_count
        if request.marks & (Mark.ALLOWED.value | Mark.PROXY.value):
            habits.first, habits.last = habits.first or time, max(habits.last, time)
            habits.exempt_requests += 1
            continue
        habit.observe(habits, request, time)
        for index in range(first_number, run.number):
            value, slot = numbers[index].value, slots[numbers[index].name]
            if slot >= 0:
                habit.observe_number(habits, slot, value)
                population.fractional[FIRST_NUMBER + slot] |= value != np.floor(value)
        if habits.volume > MOST * site.volume:
            site.busiest = row
        # When learning ends, those who came during it get their verdicts too.
        first, last = row, row
        if not site.ready and population.weight >= people.FEWEST_VOTES:
            site.ready, first, last = True, 0, len(state.standings) - 1
        for other in range(first, last + 1):
            if state.standings[other].turn and state.standings[other].site == run.site:
                _judge(run, state, other)


@kernel
def share_of_traffic(site: Record, rates: Record, habits: Record) -> float:
    """In about the last day; 0 while there is too little to tell."""
    volume = habits.volume * math.exp(min(habits.last - rates.clock, 0.0) / DAY)
    return float(volume / site.volume) if site.volume >= _PROXY_REQUESTS else 0.0


@kernel
def could_be_a_crowd(site: Record, population: Record, habits: Record) -> bool:
    """Whether it fetches assets about as the site's visitors do, which a flood does not."""
    usual_assets = 1 - population.means[Feature.BARE.value]
    return bool(not site.ready or habits.recent - habits.bare >= (usual_assets / 2 - 0.05) * habits.recent)


@kernel
def _keep_time(run: Record, site: Record, population: Record, rates: Record, written: float, closed: Rows) -> float:
    if site.requests == 0:
        rate.start(rates, written)
    time = rate.believed_time(rates, written, run.arrived)
    if time > rates.clock:
        people.pass_time(population, time - rates.clock)
        site.volume *= math.exp((rates.clock - time) / DAY)
        rates.clock = time
        run.closed = rate.close(rates, time, closed, run.closed)
    return time


@kernel
def _judge(run: Record, state: State, row: int) -> None:
    site, population, kinds = state.sites[run.site], state.populations[run.site], state.kinds[run.site]
    standing, habits, vote = state.standings[row], state.habits[row], state.votes[row]
    if not habit.measure(habits, run.values):
        return
    held, is_new = people.withdraw(population, vote), not standing.judged
    standing.kind = kind.place(kinds, population, run.values, run.distances)
    if site.ready:
        log_density = people.log_density(population, run.values, habits.recent, run.terms)
        score = abs(log_density / run.log_epsilon)
        standing.score = score
        if standing.score > standing.peak or is_new:
            standing.peak, standing.judged = score, True
            _keep_evidence(state.evidence[row], habits, population, run)
        if standing.score > 1:
            site.flags += habits.last >= standing.flagged_until
            standing.flagged_until = habits.last + FLAG_LASTS
        if log_density < min(BLOCK_LOG_DENSITY, run.log_epsilon) and habits.visit_requests >= BLOCK_REQUESTS:
            standing.blocked_at = min(habits.last, standing.heard)
        if standing.blocked_at and _is_shared(site, population, state.rates[run.site], habits):
            standing.blocked_at = 0
    flagged = habits.last < standing.flagged_until
    people.cast(population, vote, run.values, held, standing.score)
    # A lesson each time its requests double, so that the kinds are of visitors and not of requests.
    is_due = is_new or habits.requests & (habits.requests - 1) == 0
    if is_due and site.ready:
        for feature in range(FIRST_NUMBER, FEATURES):
            distance = abs(run.values[feature] - population.means[feature])
            if not math.isnan(distance):
                tails.sample(population, feature - FIRST_NUMBER, row, distance, standing.score > 1, habits.last)
    if is_due and site.ready and not flagged and vote.weight > 0.5:
        standing.kind = kind.learn(kinds, standing.kind, run.values, run.distances, vote.weight)


@kernel
def _is_shared(site: Record, population: Record, rates: Record, habits: Record) -> bool:
    """Whether blocking it might shut out a crowd behind a proxy that nobody has configured."""
    agents = 0
    for bit in range(32):
        agents += habits.agents >> bit & 1
    is_many = agents >= _SHARED_AGENTS or share_of_traffic(site, rates, habits) > MOST
    return is_many and could_be_a_crowd(site, population, habits)


@kernel
def _keep_evidence(evidence: Record, habits: Record, population: Record, run: Record) -> None:
    evidence.time = habits.last
    if habits.visit_requests >= habit.FEWEST_REQUESTS:
        evidence.requests, evidence.span = habits.visit_requests, habits.last - habits.visit_start
    else:
        evidence.requests, evidence.span = habits.requests, habits.last - habits.first
    terms = run.terms
    for clue in range(CLUES):
        worst = 0
        for feature in range(FEATURES):
            if terms[feature] < terms[worst]:
                worst = feature
        evidence.features[clue] = worst if terms[worst] < -0.5 else -1
        evidence.values[clue], evidence.typical[clue] = run.values[worst], population.means[worst]
        terms[worst] = 0
