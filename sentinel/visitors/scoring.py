"""One request's way through the features, the population, the clusters and the rates."""

import math
from typing import NamedTuple

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record, Rows
from sentinel.common.requests import MAX_CRAWLER_CHARS, Mark
from sentinel.common.units import DAY, HOUR, MINUTE
from sentinel.visitors import clustering, features, tails
from sentinel.visitors import population as people
from sentinel.visitors import rates as rate
from sentinel.visitors.features import FEATURES, FIRST_NUMBER, Feature

FLAG_LASTS = HOUR
TOP_FEATURES = 5
BLOCK_LOG_DENSITY = math.log(1e-16)  # a score of 4 at the default epsilon; a laxer epsilon must not block more
BLOCK_REQUESTS = 30  # in one visit
MOST = 0.5  # of a site's traffic
_SHARED_AGENTS = 6
_FIRST_LINES = 3  # after which no two have yet agreed on the clock, so the gap to a leap is no slump
_PROXY_REQUESTS = 50  # of the site, before most of them mean anything

# What views scan, kept apart from the rest so that they read little.
STATUS = np.dtype(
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
        ("values", "f4", TOP_FEATURES),
        ("typical", "f4", TOP_FEATURES),
        ("features", "i1", TOP_FEATURES),  # worst first, then -1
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
        ("distances", "f8", clustering.MAX_CLUSTERS),
    ],
    align=True,
)
VISITOR_ARRAYS = {"statuses": STATUS, "activity": features.ACTIVITY, "votes": people.VOTE, "evidence": EVIDENCE}
SITE_ARRAYS = {"sites": SITE, "populations": people.POPULATION, "clusters": clustering.CLUSTERS, "rates": rate.RATES}


class State(NamedTuple):
    statuses: Rows
    activity: Rows
    votes: Rows
    evidence: Rows
    sites: Rows
    populations: Rows
    clusters: Rows
    rates: Rows


@kernel
def advance(runs: Rows, requests: Rows, rows: Rows, numbers: Rows, slots: Rows, closed: Rows, state: State) -> None:
    """Take `requests` from `run.request` on, until they end or `closed` is nearly full. `rows` are their visitors'."""
    run = runs[0]
    site, population, rates = state.sites[run.site], state.populations[run.site], state.rates[run.site]
    while run.request < len(requests) and run.closed + rate.MOST_CLOSED <= len(closed):
        request, row = requests[run.request], rows[run.request]
        status, activity = state.statuses[row], state.activity[row]
        time = _keep_time(run, site, population, rates, request.time, closed)
        run.request, run.turn = run.request + 1, run.turn + 1
        status.turn, status.heard, status.site = run.turn, run.arrived, run.site
        status.marks |= request.marks
        site.requests, site.heard, site.volume = site.requests + 1, run.arrived, site.volume + 1
        site.late += not rate.count(rates, status, request, time)
        first_number, run.number = run.number, run.number + request.number_count
        if request.marks & (Mark.ALLOWED.value | Mark.PROXY.value):
            activity.first, activity.last = activity.first or time, max(activity.last, time)
            activity.exempt_requests += 1
            continue
        features.observe(activity, request, time, max(rates.clock, time) + rate.SLACK)
        for index in range(first_number, run.number):
            value, slot = numbers[index].value, slots[numbers[index].name]
            if slot >= 0:
                features.observe_number(activity, slot, value)
                population.fractional[FIRST_NUMBER + slot] |= value != np.floor(value)
        if activity.volume > MOST * site.volume:
            site.busiest = row
        # When learning ends, those who came during it get their verdicts too.
        first, last = row, row
        if not site.ready and population.weight >= people.FEWEST_VOTES:
            site.ready, first, last = True, 0, len(state.statuses) - 1
        for other in range(first, last + 1):
            if state.statuses[other].turn and state.statuses[other].site == run.site:
                _judge(run, state, other)


@kernel
def share_of_traffic(site: Record, rates: Record, activity: Record) -> float:
    """In about the last day; 0 while there is too little to tell."""
    volume = activity.volume * math.exp(min(activity.last - rates.clock, 0.0) / DAY)
    return float(volume / site.volume) if site.volume >= _PROXY_REQUESTS else 0.0


@kernel
def could_be_a_crowd(site: Record, population: Record, activity: Record) -> bool:
    """Whether it fetches assets about as the site's visitors do, which a flood does not."""
    usual_assets = 1 - population.means[Feature.BARE.value]
    return bool(not site.ready or activity.recent - activity.bare >= (usual_assets / 2 - 0.05) * activity.recent)


@kernel
def _keep_time(run: Record, site: Record, population: Record, rates: Record, written: float, closed: Rows) -> float:
    """The request's time. One line alone never takes the site's clock far: a leap waits for the next to bear it out."""
    if site.requests == 0 or (site.requests == 1 and written < rates.clock - rate.SLACK):
        rate.start(rates, min(written, run.arrived))
    time = rate.believed_time(rates, written, run.arrived)
    idle, rates.idle = rates.idle, 0
    if rates.leap and not rate.would_close(rates.leap, time):
        if site.requests <= _FIRST_LINES:
            rate.start(rates, rates.leap)
        _move_clock(run, site, population, rates, rates.leap, closed)
    rate.release(rates, int(rates.clock // MINUTE))
    if rate.would_close(time, max(rates.clock + idle, rates.minute * MINUTE)):
        rates.leap = time
    else:
        _move_clock(run, site, population, rates, time, closed)
    return time


@kernel
def _move_clock(run: Record, site: Record, population: Record, rates: Record, time: float, closed: Rows) -> None:
    if time > rates.clock:
        people.pass_time(population, time - rates.clock)
        site.volume *= math.exp((rates.clock - time) / DAY)
        rates.clock = time
        run.closed = rate.close(rates, time, closed, run.closed)


@kernel
def _judge(run: Record, state: State, row: int) -> None:
    site, population, clusters = state.sites[run.site], state.populations[run.site], state.clusters[run.site]
    status, activity, vote = state.statuses[row], state.activity[row], state.votes[row]
    if not features.measure(activity, run.values):
        return
    old_weight, is_new = people.withdraw(population, vote), not status.judged
    status.kind = clustering.assign(clusters, population, run.values, run.distances)
    if site.ready:
        log_density = people.log_density(population, run.values, activity.recent, run.terms)
        score = abs(log_density / run.log_epsilon)
        status.score = score
        if status.score > status.peak or is_new:
            status.peak, status.judged = score, True
            _keep_evidence(state.evidence[row], activity, population, run)
        if status.score > 1:
            site.flags += activity.last >= status.flagged_until
            status.flagged_until = activity.last + FLAG_LASTS
        if log_density < min(BLOCK_LOG_DENSITY, run.log_epsilon) and activity.visit_requests >= BLOCK_REQUESTS:
            status.blocked_at = min(activity.last, status.heard)
        if status.blocked_at and _is_shared(site, population, state.rates[run.site], activity):
            status.blocked_at = 0
    flagged = activity.last < status.flagged_until
    people.cast(population, vote, run.values, old_weight, status.score)
    # An update each time its requests double, so that the clusters are of visitors and not of requests.
    is_due = is_new or activity.requests & (activity.requests - 1) == 0
    if is_due and site.ready:
        for feature in range(FIRST_NUMBER, FEATURES):
            distance = abs(run.values[feature] - population.means[feature])
            if not math.isnan(distance):
                tails.sample(population, feature - FIRST_NUMBER, row, distance, status.score > 1, activity.last)
    if is_due and site.ready and not flagged and vote.weight > 0.5:
        status.kind = clustering.learn(clusters, status.kind, run.values, run.distances, vote.weight)


@kernel
def _is_shared(site: Record, population: Record, rates: Record, activity: Record) -> bool:
    """Whether blocking it might shut out a crowd behind a proxy that nobody has configured."""
    agents = 0
    for bit in range(32):
        agents += activity.agents >> bit & 1
    is_many = agents >= _SHARED_AGENTS or share_of_traffic(site, rates, activity) > MOST
    return is_many and could_be_a_crowd(site, population, activity)


@kernel
def _keep_evidence(evidence: Record, activity: Record, population: Record, run: Record) -> None:
    evidence.time = activity.last
    if activity.visit_requests >= features.FEWEST_REQUESTS:
        evidence.requests, evidence.span = activity.visit_requests, activity.last - activity.visit_start
    else:
        evidence.requests, evidence.span = activity.requests, activity.last - activity.first
    terms = run.terms
    for factor in range(TOP_FEATURES):
        worst = 0
        for feature in range(FEATURES):
            if terms[feature] < terms[worst]:
                worst = feature
        evidence.features[factor] = worst if terms[worst] < -0.5 else -1
        evidence.values[factor], evidence.typical[factor] = run.values[worst], population.means[worst]
        terms[worst] = 0
