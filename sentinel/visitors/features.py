"""What one visitor does, over fading windows, and the features that describe it."""

import math
from enum import IntEnum

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record, Rows
from sentinel.common.requests import MAX_NUMBERS, Mark
from sentinel.common.units import DAY, HOUR, MINUTE, WEEK
from sentinel.detector.evidence import gaussian


class Feature(IntEnum):
    """More of each is the unusual direction. An application's numbers follow them, and may be unusual both ways."""

    # Logarithms of amounts
    RATE = 0
    BURST = 1
    PATHS = 2
    REPEATS = 3
    BYTES = 4
    STAY = 5
    VISITS = 6
    # From 0 to 1
    REGULARITY = 7
    ROBOTS_FILE = 8
    # Shares of its requests
    ERRORS = 9
    POSTS = 10
    BARE = 11  # requests that are not a page's assets
    UNREFERRED = 12
    # Set by `clustering`
    STRANGENESS = 13


FIRST_NUMBER = len(Feature)
FEATURES = FIRST_NUMBER + MAX_NUMBERS

FEWEST_REQUESTS = 5  # before behaviour says anything
RATE_WINDOW = 10 * MINUTE
BURST_WINDOW = 10.0
VISIT_GAP = 30 * MINUTE  # the pause that ends a visit, as web analytics count it
PATH_BITS = 512  # counts distinct paths to within about 5%
MOST_PATHS = 2000  # the count saturates soon after
_ASSET_WEIGHT = 1 / 50  # a page decides how many images it has, and the visitor does not
_RECENT_REQUESTS = 64  # shares forget by requests too, so that a long good record hides nothing
_RECENT_GAPS = 32
_FEWEST_GAPS = 4
_RECENT_EVENTS = 4
_RECENT_ASSETS = 8
_PARTIAL_CONTENT, _NOT_MODIFIED = 206, 304
_POLLING_BURST = 2.0  # a request about every four seconds
_FEW_PATHS = PATH_BITS // 8  # beyond which the sketch takes too many new paths for known ones

ACTIVITY = np.dtype(
    [
        ("first", "f8"),
        ("last", "f8"),
        ("last_action", "f8"),  # an action is any request but a page's asset
        ("visit_start", "f8"),
        ("requests", "u4"),
        ("exempt_requests", "u4"),  # allow-listed, or a proxy's own: counted, and no more
        ("visit_requests", "u4"),
        ("visit_paths", "u4"),  # repeats included
        ("gaps", "u4"),
        ("gap_mean", "f4"),
        ("gap_variance", "f4"),
        ("rate", "f4"),
        ("burst", "f4"),
        ("bytes", "f4"),
        ("stay", "f4"),
        ("visits", "f4"),
        ("robots_file", "f4"),  # 1 when it has just asked for robots.txt
        ("volume", "f4"),  # all requests of about a day
        ("recent", "f4"),  # requests, of which the next five are parts
        ("errors", "f4"),
        ("posts", "f4"),
        ("bare", "f4"),
        ("unreferred", "f4"),
        ("referred", "f4"),
        ("agents", "u4"),  # a bit for each hash
        ("path_count", "u2"),  # bits set in `paths`
        ("asset_turn", "u2"),
        ("paths", "u1", PATH_BITS // 8),
        ("assets", "u2", _RECENT_ASSETS),  # hashes of the latest ones since a page
        ("numbers", "f4", MAX_NUMBERS),
        ("number_counts", "u1", MAX_NUMBERS),
    ],
    align=True,
)


@kernel
def observe(activity: Record, request: Record, time: float, horizon: float) -> None:
    """Take in one request. One that is logged late weighs what it would by now. A time past `horizon` was wrong."""
    if activity.requests == 0 or activity.last > min(time + HOUR, horizon):
        activity.first = min(activity.first, time) if activity.requests else time
        activity.last, activity.last_action = time, -math.inf
        activity.visits = 1
        _start_visit(activity, time)
    elapsed, late = max(time - activity.last, 0.0), max(activity.last - time, 0.0)
    if elapsed > 0:
        _fade(activity, elapsed)
    if elapsed > VISIT_GAP:
        activity.visits += 1
        _start_visit(activity, time)
    activity.first, activity.visit_start = min(activity.first, time), min(activity.visit_start, time)
    activity.last = max(activity.last, time)
    activity.requests = min(activity.requests + 1, 1 << 31)
    activity.visit_requests = min(activity.visit_requests + 1, 1 << 31)
    activity.volume += 1
    activity.agents |= 1 << (request.agent & 31)

    is_part = request.status == _PARTIAL_CONTENT and _is_repeat(activity, request.path)  # of a video or a download
    is_poll = not is_part and _is_poll(activity, request)
    is_action = not (is_part or _is_asset_of_page(activity, request, time) or is_poll)
    weight = 1.0 if is_action else _ASSET_WEIGHT
    activity.rate += weight * math.exp(-late / RATE_WINDOW)
    activity.burst += (1.0 if is_poll else weight) * math.exp(-late / BURST_WINDOW)
    activity.bytes += weight * request.bytes
    if is_poll and elapsed <= VISIT_GAP:
        activity.stay = max(activity.stay - elapsed, 0.0)
    if is_part or is_poll:
        return
    if is_action:
        _note_gap(activity, time)
    if request.marks & Mark.ROBOTS_FILE.value:
        activity.robots_file = 1
    if not request.marks & Mark.EVENT.value:
        _note_shares(activity, request, is_action)
        if is_action:
            _note_path(activity, request.path)


@kernel
def observe_number(activity: Record, slot: int, value: float) -> None:
    count = min(activity.number_counts[slot] + 1, _RECENT_EVENTS)
    activity.number_counts[slot] = count
    activity.numbers[slot] += (math.asinh(value) - activity.numbers[slot]) / count


@kernel
def measure(activity: Record, values: Rows) -> bool:
    """Fill in the features, with NaN for those that cannot be told. False if none can."""
    known = activity.requests >= FEWEST_REQUESTS
    for feature in range(FEATURES):
        values[feature] = math.nan
    if known:
        values[Feature.RATE.value] = math.log1p(activity.rate)
        values[Feature.BURST.value] = math.log1p(activity.burst)
        values[Feature.STAY.value] = math.log1p(activity.stay / MINUTE)
        values[Feature.VISITS.value] = math.log(max(activity.visits, 1.0))
        if activity.gaps >= _FEWEST_GAPS and activity.gap_mean >= 1:  # most logs give whole seconds
            values[Feature.REGULARITY.value] = activity.gap_mean / (
                activity.gap_mean + math.sqrt(activity.gap_variance)
            )
    if known and activity.recent > 0:
        distinct = -PATH_BITS * math.log(max(PATH_BITS - activity.path_count, 1) / PATH_BITS)
        distinct = min(distinct, activity.visit_paths)  # the sketch may guess more paths than there were requests
        values[Feature.PATHS.value] = math.log1p(distinct)
        if distinct < MOST_PATHS:
            values[Feature.REPEATS.value] = math.log(max(activity.visit_paths / max(distinct, 1.0), 1.0))
        values[Feature.BYTES.value] = math.log1p(activity.bytes / 1000)
        values[Feature.ROBOTS_FILE.value] = activity.robots_file > 0.25
        values[Feature.ERRORS.value] = activity.errors / activity.recent
        values[Feature.POSTS.value] = activity.posts / activity.recent
        values[Feature.BARE.value] = activity.bare / activity.recent
        if activity.unreferred + activity.referred > 0:
            values[Feature.UNREFERRED.value] = activity.unreferred / (activity.unreferred + activity.referred)
    for slot in range(MAX_NUMBERS):
        if activity.number_counts[slot]:
            values[FIRST_NUMBER + slot] = activity.numbers[slot]
            known = True
    return bool(known)


@kernel
def _start_visit(activity: Record, time: float) -> None:
    activity.visit_start, activity.visit_requests, activity.visit_paths, activity.path_count = time, 0, 0, 0
    for index in range(len(activity.paths)):
        activity.paths[index] = 0
    _forget_assets(activity)


@kernel
def _forget_assets(activity: Record) -> None:
    for index in range(_RECENT_ASSETS):
        activity.assets[index] = 0


@kernel
def _fade(activity: Record, elapsed: float) -> None:
    activity.burst *= math.exp(-elapsed / BURST_WINDOW)
    kept = math.exp(-elapsed / RATE_WINDOW)
    activity.rate *= kept
    activity.bytes *= kept
    kept = math.exp(-elapsed / DAY)
    activity.volume *= kept
    activity.stay = activity.stay * kept + (elapsed if elapsed <= VISIT_GAP else 0.0)
    kept = math.exp(-elapsed / WEEK)
    activity.visits *= kept
    activity.robots_file *= kept
    _fade_shares(activity, kept)


@kernel
def _fade_shares(activity: Record, kept: float) -> None:
    activity.recent *= kept
    activity.errors *= kept
    activity.posts *= kept
    activity.bare *= kept
    activity.unreferred *= kept
    activity.referred *= kept


@kernel
def _is_asset_of_page(activity: Record, request: Record, time: float) -> bool:
    """Whether a browser would have asked for this by itself. It asks only once for each page."""
    marks = request.marks
    if not marks & Mark.ASSET.value or marks & Mark.POST.value:
        _forget_assets(activity)
        return False
    path = request.path & 0xFFFF | 1
    for index in range(_RECENT_ASSETS):
        if activity.assets[index] == path:
            return False
    activity.asset_turn = (activity.asset_turn + 1) % _RECENT_ASSETS
    activity.assets[activity.asset_turn] = path
    if marks & Mark.REFERRED.value:
        return True  # even if it is missing, which is the page's fault
    return bool(request.status < 400 and (not marks & Mark.UNREFERRED.value or time - activity.last_action < MINUTE))


@kernel
def _is_poll(activity: Record, request: Record) -> bool:
    """Whether it may come from a page that was left open: a browser slowly asks again for what it was given before."""
    return bool(
        request.marks & (Mark.REFERRED.value | Mark.ASSET.value) == Mark.REFERRED.value
        and (request.status < 300 or request.status == _NOT_MODIFIED)
        and activity.burst < _POLLING_BURST
        and activity.bare < 0.8 * activity.recent
        and _is_repeat(activity, request.path)
    )


@kernel
def _is_repeat(activity: Record, path: int) -> bool:
    for index in range(_RECENT_ASSETS):
        if activity.assets[index] == path & 0xFFFF | 1:
            return True
    place = path % PATH_BITS
    return bool(activity.path_count < _FEW_PATHS and activity.paths[place >> 3] & 1 << (place & 7))


@kernel
def _note_gap(activity: Record, time: float) -> None:
    gap = time - activity.last_action
    if 0 <= gap < math.inf:
        activity.gaps = min(activity.gaps + 1, _RECENT_GAPS)
        activity.gap_mean, activity.gap_variance = gaussian.learn(
            activity.gap_mean, activity.gap_variance, gap, 1 / activity.gaps
        )
    activity.last_action = max(activity.last_action, time)


@kernel
def _note_shares(activity: Record, request: Record, is_action: bool) -> None:
    if activity.recent > _RECENT_REQUESTS - 1:
        _fade_shares(activity, (_RECENT_REQUESTS - 1) / activity.recent)
    activity.recent += 1
    activity.bare += is_action
    activity.errors += is_action and 400 <= request.status < 500  # a 5xx is the site's doing
    activity.posts += request.marks & Mark.POST.value != 0
    activity.referred += request.marks & Mark.REFERRED.value != 0
    activity.unreferred += request.marks & Mark.UNREFERRED.value != 0


@kernel
def _note_path(activity: Record, path: int) -> None:
    activity.visit_paths = min(activity.visit_paths + 1, 1 << 31)
    place = path % PATH_BITS
    if not activity.paths[place >> 3] & 1 << (place & 7):
        activity.paths[place >> 3] |= 1 << (place & 7)
        activity.path_count += 1
