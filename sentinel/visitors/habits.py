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
    # Set by `kinds`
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

HABITS = np.dtype(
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
def observe(habits: Record, request: Record, time: float) -> None:
    """Take in one request. One that is logged late weighs what it would by now."""
    if habits.requests == 0 or habits.last - time > HOUR:
        habits.first = min(habits.first, time) if habits.requests else time
        habits.last, habits.last_action = time, -math.inf
        habits.visits = 1
        _start_visit(habits, time)
    elapsed, late = max(time - habits.last, 0.0), max(habits.last - time, 0.0)
    if elapsed > 0:
        _fade(habits, elapsed)
    if elapsed > VISIT_GAP:
        habits.visits += 1
        _start_visit(habits, time)
    habits.first, habits.visit_start = min(habits.first, time), min(habits.visit_start, time)
    habits.last = max(habits.last, time)
    habits.requests = min(habits.requests + 1, 1 << 31)
    habits.visit_requests = min(habits.visit_requests + 1, 1 << 31)
    habits.volume += 1
    habits.agents |= 1 << (request.agent & 31)

    is_part = request.status == _PARTIAL_CONTENT and _is_repeat(habits, request.path)  # of a video or a download
    is_poll = not is_part and _is_poll(habits, request)
    is_action = not (is_part or _is_asset_of_page(habits, request, time) or is_poll)
    weight = 1.0 if is_action else _ASSET_WEIGHT
    habits.rate += weight * math.exp(-late / RATE_WINDOW)
    habits.burst += (1.0 if is_poll else weight) * math.exp(-late / BURST_WINDOW)
    habits.bytes += weight * request.bytes
    if is_poll and elapsed <= VISIT_GAP:
        habits.stay = max(habits.stay - elapsed, 0.0)
    if is_part or is_poll:
        return
    if is_action:
        _note_gap(habits, time)
    if request.marks & Mark.ROBOTS_FILE.value:
        habits.robots_file = 1
    if not request.marks & Mark.EVENT.value:
        _note_shares(habits, request, is_action)
        if is_action:
            _note_path(habits, request.path)


@kernel
def observe_number(habits: Record, slot: int, value: float) -> None:
    count = min(habits.number_counts[slot] + 1, _RECENT_EVENTS)
    habits.number_counts[slot] = count
    habits.numbers[slot] += (math.asinh(value) - habits.numbers[slot]) / count


@kernel
def measure(habits: Record, values: Rows) -> bool:
    """Fill in the features, with NaN for those that cannot be told. False if none can."""
    known = habits.requests >= FEWEST_REQUESTS
    for feature in range(FEATURES):
        values[feature] = math.nan
    if known:
        values[Feature.RATE.value] = math.log1p(habits.rate)
        values[Feature.BURST.value] = math.log1p(habits.burst)
        values[Feature.STAY.value] = math.log1p(habits.stay / MINUTE)
        values[Feature.VISITS.value] = math.log(max(habits.visits, 1.0))
        if habits.gaps >= _FEWEST_GAPS and habits.gap_mean >= 1:  # most logs give whole seconds
            values[Feature.REGULARITY.value] = habits.gap_mean / (habits.gap_mean + math.sqrt(habits.gap_variance))
    if known and habits.recent > 0:
        distinct = -PATH_BITS * math.log(max(PATH_BITS - habits.path_count, 1) / PATH_BITS)
        distinct = min(distinct, habits.visit_paths)  # the sketch may guess more paths than there were requests
        values[Feature.PATHS.value] = math.log1p(distinct)
        if distinct < MOST_PATHS:
            values[Feature.REPEATS.value] = math.log(max(habits.visit_paths / max(distinct, 1.0), 1.0))
        values[Feature.BYTES.value] = math.log1p(habits.bytes / 1000)
        values[Feature.ROBOTS_FILE.value] = habits.robots_file > 0.25
        values[Feature.ERRORS.value] = habits.errors / habits.recent
        values[Feature.POSTS.value] = habits.posts / habits.recent
        values[Feature.BARE.value] = habits.bare / habits.recent
        if habits.unreferred + habits.referred > 0:
            values[Feature.UNREFERRED.value] = habits.unreferred / (habits.unreferred + habits.referred)
    for slot in range(MAX_NUMBERS):
        if habits.number_counts[slot]:
            values[FIRST_NUMBER + slot] = habits.numbers[slot]
            known = True
    return bool(known)


@kernel
def _start_visit(habits: Record, time: float) -> None:
    habits.visit_start, habits.visit_requests, habits.visit_paths, habits.path_count = time, 0, 0, 0
    for index in range(len(habits.paths)):
        habits.paths[index] = 0
    _forget_assets(habits)


@kernel
def _forget_assets(habits: Record) -> None:
    for index in range(_RECENT_ASSETS):
        habits.assets[index] = 0


@kernel
def _fade(habits: Record, elapsed: float) -> None:
    habits.burst *= math.exp(-elapsed / BURST_WINDOW)
    kept = math.exp(-elapsed / RATE_WINDOW)
    habits.rate *= kept
    habits.bytes *= kept
    kept = math.exp(-elapsed / DAY)
    habits.volume *= kept
    habits.stay = habits.stay * kept + (elapsed if elapsed <= VISIT_GAP else 0.0)
    kept = math.exp(-elapsed / WEEK)
    habits.visits *= kept
    habits.robots_file *= kept
    _fade_shares(habits, kept)


@kernel
def _fade_shares(habits: Record, kept: float) -> None:
    habits.recent *= kept
    habits.errors *= kept
    habits.posts *= kept
    habits.bare *= kept
    habits.unreferred *= kept
    habits.referred *= kept


@kernel
def _is_asset_of_page(habits: Record, request: Record, time: float) -> bool:
    """Whether a browser would have asked for this by itself. It asks only once for each page."""
    marks = request.marks
    if not marks & Mark.ASSET.value or marks & Mark.POST.value:
        _forget_assets(habits)
        return False
    path = request.path & 0xFFFF | 1
    for index in range(_RECENT_ASSETS):
        if habits.assets[index] == path:
            return False
    habits.asset_turn = (habits.asset_turn + 1) % _RECENT_ASSETS
    habits.assets[habits.asset_turn] = path
    if marks & Mark.REFERRED.value:
        return True  # even if it is missing, which is the page's fault
    return bool(request.status < 400 and (not marks & Mark.UNREFERRED.value or time - habits.last_action < MINUTE))


@kernel
def _is_poll(habits: Record, request: Record) -> bool:
    """Whether it may come from a page that was left open: a browser slowly asks again for what it was given before."""
    return bool(
        request.marks & (Mark.REFERRED.value | Mark.ASSET.value) == Mark.REFERRED.value
        and (request.status < 300 or request.status == _NOT_MODIFIED)
        and habits.burst < _POLLING_BURST
        and habits.bare < 0.8 * habits.recent
        and _is_repeat(habits, request.path)
    )


@kernel
def _is_repeat(habits: Record, path: int) -> bool:
    for index in range(_RECENT_ASSETS):
        if habits.assets[index] == path & 0xFFFF | 1:
            return True
    place = path % PATH_BITS
    return bool(habits.path_count < _FEW_PATHS and habits.paths[place >> 3] & 1 << (place & 7))


@kernel
def _note_gap(habits: Record, time: float) -> None:
    gap = time - habits.last_action
    if 0 <= gap < math.inf:
        habits.gaps = min(habits.gaps + 1, _RECENT_GAPS)
        habits.gap_mean, habits.gap_variance = gaussian.learn(
            habits.gap_mean, habits.gap_variance, gap, 1 / habits.gaps
        )
    habits.last_action = max(habits.last_action, time)


@kernel
def _note_shares(habits: Record, request: Record, is_action: bool) -> None:
    if habits.recent > _RECENT_REQUESTS - 1:
        _fade_shares(habits, (_RECENT_REQUESTS - 1) / habits.recent)
    habits.recent += 1
    habits.bare += is_action
    habits.errors += is_action and 400 <= request.status < 500  # a 5xx is the site's doing
    habits.posts += request.marks & Mark.POST.value != 0
    habits.referred += request.marks & Mark.REFERRED.value != 0
    habits.unreferred += request.marks & Mark.UNREFERRED.value != 0


@kernel
def _note_path(habits: Record, path: int) -> None:
    habits.visit_paths = min(habits.visit_paths + 1, 1 << 31)
    place = path % PATH_BITS
    if not habits.paths[place >> 3] & 1 << (place & 7):
        habits.paths[place >> 3] |= 1 << (place & 7)
        habits.path_count += 1
