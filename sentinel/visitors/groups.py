"""Many addresses that each do a little, in the same way.

A visit may take one of a few ways, such as sending one form again and again. Each way has a CUSUM test of whether its
share of the site's visits has risen fivefold. The addresses that take it while the sum stays above zero are a group.
"""

import math

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record, Rows
from sentinel.common.requests import Mark
from sentinel.common.units import HOUR
from sentinel.visitors import tally
from sentinel.visitors.activity import count_paths_read

FEWEST_ADDRESSES = 30
_RISE = 5
_STEP = math.log(_RISE)  # the log-likelihood ratio of one more address
_FOUND_AT, _HIGHEST_SUM = 25.0, 40.0  # the cap lets a group end soon after its last address
_SLOWEST = 8 / HOUR  # addresses
_RARE = 0.005  # the least usual share of a way, and the most of one that people do not take
_FEWEST_VISITS = 100  # of the site, before a way has a usual share
_MEMORY = 100_000  # visits
_FEWEST_READS, _FEWEST_WRITES = 3, 2
_WAYS, _GROUPS = 32, 16

# A way is one of these kinds, plus the next bit, plus the hash of the path that it writes to above that.
READS, READS_UNREFERRED, FAILS, WRITES = range(1, 5)
KINDS_OF_WAY = _NOT_OF_PEOPLE = 8
_A_PATH = 16

# While `sum` is above zero, a way's tally is that of the visits that have taken it since.
WAY = np.dtype(
    [
        *tally.FIELDS,
        ("way", "i8"),
        ("group", "i8"),  # numbered in the site
        ("addresses", "i8"),
        ("sum", "f8"),
        ("joined_at", "f8"),  # the time, and the site's count of visits, at the latest address
        ("joined_visit", "i8"),
        ("usual", "f8"),  # its share of the visits before `first_visit`
        ("first_visit", "i8"),
        ("is_found", "?"),
    ],
    align=True,
)
WAYS = np.dtype([("each", WAY, _WAYS + _GROUPS)])  # and then the latest groups that have ended


@kernel
def way_of(activity: Record, visit: Record, request: Record, of_browsers: bool) -> int:
    """The way that a visit has taken with this request of its own, or 0."""
    way = _kind_of(activity, visit, request)
    is_bare = not visit.page_assets and (visit.unreferred == visit.requests or visit.writes == visit.requests)
    is_not_of_people = visit.failures == visit.requests or (of_browsers and is_bare)
    return way + _NOT_OF_PEOPLE if way and is_not_of_people else way


@kernel
def _kind_of(activity: Record, visit: Record, request: Record) -> int:
    if request.marks & Mark.POST.value:
        is_form = count_paths_read(activity) <= 1 and (visit.own_writes >= _FEWEST_WRITES or visit.own_failures > 0)
        return WRITES + _A_PATH * int(np.int64(request.path)) if is_form else 0
    if visit.own < _FEWEST_READS or visit.page_assets or visit.own_writes or request.marks & Mark.EVENT.value:
        return 0
    if 2 * visit.own_failures > visit.own:
        return FAILS
    if visit.requests - visit.assets < _FEWEST_READS:
        return 0
    return READS_UNREFERRED if visit.unreferred == visit.requests else READS


@kernel
def join(site: Record, ways: Rows, way: int, status: Record, visit: Record) -> bool:
    """Count a visit that has just taken a way. Whether that is a group by now."""
    found = ways[_place_of(ways, way)]
    if found.way != way:
        _end_group(site, ways, found)
        found.way, found.usual = way, 0.0
    usual = max(found.usual, _RARE)
    if way & _NOT_OF_PEOPLE:
        usual = _RARE  # so it cannot become usual
    elif found.first_visit < _FEWEST_VISITS:
        usual = math.inf
    expected = (_RISE - 1) * usual * max(site.visits - found.joined_visit, 1e-9)
    found.sum -= max(expected, _STEP * _SLOWEST * (visit.end - found.joined_at))
    if found.sum <= 0:
        _end_group(site, ways, found)
    if status.group != found.group:
        found.addresses += 1
        found.sum = min(found.sum + _STEP, _HIGHEST_SUM)
    found.joined_at, found.joined_visit = visit.end, site.visits
    found.is_found |= found.addresses >= FEWEST_ADDRESSES and found.sum >= _FOUND_AT
    status.group, status.is_in_group = found.group, True
    tally.add(found, visit)
    return bool(found.is_found)


@kernel
def follow(ways: Rows, status: Record, one: Record) -> bool:
    """Count a further request of a visit that has joined. Whether that is a group by now."""
    for place in range(len(ways)):
        if ways[place].group == status.group:
            tally.add(ways[place], one)
            return bool(ways[place].is_found)
    return False


@kernel
def _place_of(ways: Rows, way: int) -> int:
    """Its own, or else that of the way which was taken longest ago."""
    oldest = 0
    for place in range(_WAYS):
        if ways[place].way == way:
            return place
        if ways[place].joined_visit < ways[oldest].joined_visit:
            oldest = place
    return oldest


@kernel
def _end_group(site: Record, ways: Rows, way: Record) -> None:
    """Keep it if it was found; else its visits were usual ones."""
    if way.is_found:
        kept = ways[_WAYS + site.ended_groups % _GROUPS]
        site.ended_groups += 1
        tally.clear(kept)
        tally.add(kept, way)
        kept.way, kept.group, kept.addresses, kept.is_found = way.way, way.group, way.addresses, True
    else:
        before, since = min(way.first_visit, _MEMORY), site.visits - way.first_visit
        way.usual = (way.usual * before + way.visits) / max(before + since, 1)
    tally.clear(way)
    site.groups += 1
    way.group, way.addresses, way.sum, way.first_visit, way.is_found = site.groups, 0, 0.0, site.visits, False
