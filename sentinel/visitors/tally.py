"""Exact counts of the requests in a span of time. Judging and reasons both read them, so a reason can be checked."""

from enum import IntEnum

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record
from sentinel.common.requests import Mark


class Cause(IntEnum):
    """Why a request was made. Only the visitor's own count against it."""

    OWN = 0
    PAGE = 1  # an asset that a page asked for
    BROWSER = 2  # an icon, a further part of a video, the polling of an open tab, or what a page uploads and saves


# What anyone can count in the log
LOGGED = ("requests", "assets", "writes", "failures", "unreferred", "robots_files", "visits", "steady")
# What is left of that once the browser's share is set aside; and the assets that prove a browser
_JUDGED = ("own", "own_writes", "own_failures", "page_assets")
FIELDS = [("start", "f8"), ("end", "f8"), ("bytes", "f8"), *((name, "u4") for name in LOGGED + _JUDGED)]
TALLY = np.dtype(FIELDS, align=True)


@kernel
def of_request(one: Record, request: Record, time: float, cause: int) -> None:
    """Make `one` the tally of a single request, but for `visits` and `steady`, which depend on those before it."""
    marks, is_own = request.marks, cause == Cause.OWN.value
    one.start, one.end, one.bytes, one.requests = time, time, request.bytes, 1
    one.assets = marks & Mark.ASSET.value != 0
    one.writes = marks & Mark.POST.value != 0
    one.failures = 400 <= request.status < 500  # a 5xx is the site's doing
    one.unreferred = marks & Mark.UNREFERRED.value != 0
    one.robots_files = marks & Mark.ROBOTS_FILE.value != 0
    one.own, one.own_writes, one.own_failures = is_own, is_own and one.writes > 0, is_own and one.failures > 0
    one.page_assets = cause == Cause.PAGE.value and not one.unreferred


@kernel
def clear(tally: Record) -> None:
    tally.start = tally.end = tally.bytes = 0
    tally.requests = tally.assets = tally.writes = tally.failures = tally.unreferred = tally.robots_files = 0
    tally.visits = tally.steady = tally.own = tally.own_writes = tally.own_failures = tally.page_assets = 0


@kernel
def add(tally: Record, more: Record) -> None:
    is_first = tally.requests == 0
    tally.start, tally.end = more.start if is_first else min(tally.start, more.start), max(tally.end, more.end)
    tally.visits += max(more.visits, is_first)
    tally.bytes += more.bytes
    tally.requests += more.requests
    tally.assets += more.assets
    tally.writes += more.writes
    tally.failures += more.failures
    tally.unreferred += more.unreferred
    tally.robots_files += more.robots_files
    tally.steady += more.steady
    tally.own += more.own
    tally.own_writes += more.own_writes
    tally.own_failures += more.own_failures
    tally.page_assets += more.page_assets
