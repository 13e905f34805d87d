"""Judges one visitor: its score, flag, reason and kind, its place on the block list, and its seat in the panel."""

import math

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record, Rows
from sentinel.common.requests import MAX_NUMBERS, Mark
from sentinel.common.units import DAY, HOUR
from sentinel.visitors import clustering, features, panel, surprisal, tally
from sentinel.visitors.activity import WINDOWS, Window, count_agents
from sentinel.visitors.arrays import TOP_FEATURES, State
from sentinel.visitors.features import FEATURES, HIGHS, PER_WINDOW

FLAG_LASTS = HOUR
MOST = 0.5  # of a site's traffic
_BLOCK_SURPRISAL = -math.log(1e-12)  # a score of 3 at the default epsilon; a laxer epsilon must not block more
_BLOCK_REQUESTS = 30  # in one visit
_FASTEST_CRAWL = 1200  # requests a minute
_PROVES_A_BROWSER = 2  # requests that a browser makes by itself
_SHARED_AGENTS = 6
_PROXY_REQUESTS = 50  # of the site, before most of them mean anything
_NUMBERS = WINDOWS  # in place of a window


@kernel
def judge(run: Record, state: State, row: int) -> None:
    site, norm, clusters = state.sites[run.site], state.norms[run.site], state.clusters[run.site]
    status, activity, tallies = state.statuses[row], state.activity[row], state.tallies[row]
    seats = state.panels[run.site]
    if not features.measure(norm, activity, tallies, not status.marks & Mark.EVENT.value, seats.units, run.values):
        return
    agents, is_new = count_agents(activity), not status.judged
    highest, told = surprisal.of_numbers(norm, run.values, run.terms) if activity.has_numbers else -1.0, _NUMBERS
    week, is_flagged_visit = tallies[Window.WEEK.value], False
    people = surprisal.most_people(norm, week, agents, status.marks)
    for window in range(WINDOWS):
        found = surprisal.of_window(norm, run.values, window, tallies[window], people, run.terms)
        is_flagged_visit |= window == Window.VISIT.value and found > -run.log_epsilon
        if found > highest:
            highest, told = found, window
    score = highest / -run.log_epsilon
    is_first_flag = score > 1 >= status.peak
    if site.ready or score > 1:
        # A visit is the easiest to find in the log, so it tells the story wherever it is enough for a flag.
        is_plainer = is_flagged_visit and tallies[Window.VISIT.value].start <= state.reasons[row].time
        if score > status.peak or is_new or is_plainer:
            told = Window.VISIT.value if is_flagged_visit and told != _NUMBERS else told
            _keep_reason(run, state, row, told)
        if score > status.peak or is_new:
            status.peak, status.judged, state.reasons[row].time = score, True, activity.last
    if score > 1:
        site.flags += activity.last >= status.flagged_until and not status.is_known
        status.flagged_until = activity.last + FLAG_LASTS
    if highest > max(_BLOCK_SURPRISAL, -run.log_epsilon) and _is_enough_to_block(tallies, status.marks):
        status.blocked_at = min(activity.last, status.heard)
    if status.blocked_at and could_be_a_crowd(norm, week):
        is_many = agents >= _SHARED_AGENTS or share_of_traffic(site, state.rates[run.site], activity) > MOST
        status.blocked_at *= not is_many
    _report_to_panel(seats, status, week, run.values)
    if is_first_flag and told == _NUMBERS and status.ticket > 0 and not run.reviews:
        panel.hurry(seats)  # the value may be the first of a long tail
    status.kind = clustering.assign(clusters, norm, run.values, run.distances)
    # An update each time its requests double, so that the clusters are of visitors and not of requests.
    if site.ready and status.peak <= 1 and (is_new or activity.requests & (activity.requests - 1) == 0):
        status.kind = clustering.learn(clusters, status.kind, run.values, run.distances)


def withdraw_first_of_a_tail(state: State, site: int, log_epsilon: float) -> bool:
    """A site's first buyer is flagged, as nobody had bought anything. Once others have, it is to be judged afresh."""
    seats, statuses = state.panels[site], state.statuses
    if seats["seated"] >= panel.SEATS or not seats["is_flagged"].any():
        return False
    is_any = False
    for feature, highest in panel.borne_out(seats, state.norms[site], math.sqrt(-2 * log_epsilon)).items():
        rows = np.flatnonzero((statuses["peak"] > 1) & (statuses["site"] == site))
        reasons, unit = state.reasons[rows], seats["units"][(feature - HIGHS) % MAX_NUMBERS]
        rows = rows[
            (reasons["features"][:, 0] == feature) & (np.arcsinh(abs(reasons["numbers"][:, 0]) / unit) < highest)
        ]
        statuses["peak"][rows] = statuses["flagged_until"][rows] = statuses["judged"][rows] = 0
        is_any |= len(rows) > 0
    return is_any


@kernel
def share_of_traffic(site: Record, rates: Record, activity: Record) -> float:
    """In about the last day; 0 while there is too little to tell."""
    volume = activity.volume * math.exp(min(activity.last - rates.clock, 0.0) / DAY)
    return float(volume / site.volume) if site.volume >= _PROXY_REQUESTS else 0.0


@kernel
def could_be_a_crowd(norm: Record, week: Record) -> bool:
    """Whether it mostly reads with success, and loads assets if the site's people do. A flood does not."""
    usual_assets = 1 - norm.centres[features.OF_WEEK + features.Feature.NO_ASSETS.value] if norm.of_browsers else 0.0
    return bool(_mostly_reads(week) and week.page_assets >= usual_assets / 4 * week.own)


@kernel
def _mostly_reads(week: Record) -> bool:
    return bool(2 * max(week.own_writes, week.own_failures) < week.own)


@kernel
def _is_enough_to_block(tallies: Rows, marks: int) -> bool:
    """A browser's successes do not count: no log tells them from a person's, who uploads or looks at a great deal.

    Nor does a search engine's crawling, which a site can ill do without. One that floods, writes or scans is none.
    """
    minute, visit, week = tallies[Window.MINUTE.value], tallies[Window.VISIT.value], tallies[Window.WEEK.value]
    if marks & Mark.SEARCH_ENGINE.value and minute.own <= _FASTEST_CRAWL and _mostly_reads(week):
        return False
    is_browser = week.requests - week.own >= _PROVES_A_BROWSER
    return bool((visit.own_failures if is_browser else visit.requests) >= _BLOCK_REQUESTS)


@kernel
def _report_to_panel(seats: Record, status: Record, week: Record, values: Rows) -> None:
    if status.ticket == 0:  # once, or those who ask more would be seated more
        status.ticket = panel.admit(seats, status.peak > 1) or -1
    is_browser = week.page_assets >= _PROVES_A_BROWSER and 2 * week.unreferred < week.requests
    is_robot = week.robots_files > 0 or 2 * week.own_failures > week.own or status.is_known
    panel.update(seats, status.ticket, values, week, is_browser, is_robot, status.peak > 1)


@kernel
def _keep_reason(run: Record, state: State, row: int, window: int) -> None:
    reason, activity, norm = state.reasons[row], state.activity[row], state.norms[run.site]
    tally.clear(state.told[row])
    first, end, terms = HIGHS, FEATURES, run.terms
    if window != _NUMBERS:
        first, end, reason.window = window * PER_WINDOW, (window + 1) * PER_WINDOW, window
        tally.add(state.told[row], state.tallies[row, window])
    for place in range(TOP_FEATURES):
        worst = first
        for feature in range(first, end):
            if terms[feature] > terms[worst]:
                worst = feature
        reason.features[place], reason.typical[place] = worst if terms[worst] > 1 else -1, norm.centres[worst]
        reason.numbers[place] = activity.numbers[(worst - HIGHS) % MAX_NUMBERS]
        terms[worst] = 0
