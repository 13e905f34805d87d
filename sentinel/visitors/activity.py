"""What one visitor does: which requests are its own doing, and their tallies over a minute, a visit and a week."""

import math
from enum import IntEnum

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record, Rows
from sentinel.common.requests import MAX_NUMBERS, SECTION_SHIFT, Mark
from sentinel.common.units import DAY, HOUR, MINUTE, WEEK
from sentinel.visitors import places, retries, tally
from sentinel.visitors.tally import TALLY, Cause


class Window(IntEnum):
    """Each begins with the first request after the last one has ended."""

    MINUTE = 0
    VISIT = 1
    WEEK = 2


WINDOWS = len(Window)
VISIT_GAP = 30 * MINUTE  # the pause that ends a visit, as web analytics count it
_LENGTHS = (MINUTE, DAY, WEEK)

_ASSETS_A_PAGE = 1000  # a catalogue, scrolled to its end
_ASSETS_WITHOUT_PAGE = 100  # the page may have come from a cache, or be logged later
_LOADING_SECONDS = 10  # for which an asset without a referrer is taken for the page's
_POLLS_A_MINUTE, _HEARTBEATS_A_MINUTE = 15, 4  # reads, and writes, that an open tab may make
_SAVES_A_VISIT = 1000  # a holiday's photos
_RECENT_PATHS = 8
_OK, _PARTIAL_CONTENT = 200, 206

TALLIES = np.dtype([("each", TALLY, WINDOWS)])
ACTIVITY = np.dtype(
    [
        ("first", "f8"),
        ("last", "f8"),
        ("last_page", "f8"),  # of any request but an asset
        *retries.FIELDS,
        ("pause", "f4"),  # before that one
        ("requests", "u4"),
        ("exempt_requests", "u4"),  # allow-listed, or a proxy's own: counted, and no more
        ("volume", "f4"),  # all requests of about a day
        ("agents", "u4"),  # a bit for each hash
        ("sections_read", "u4"),  # likewise
        ("section", "u2"),  # of the item that it is at work on; 0 if a word in the path says that it is work
        ("page_assets", "u2"),  # since the last page
        ("last_asset", "u2"),  # its hash
        ("path_turn", "u2"),
        ("paths", "u2", _RECENT_PATHS),  # hashes of its latest own requests; the lowest bit is set for a write
        ("numbers", "f4", MAX_NUMBERS),  # an application's latest
        ("has_numbers", "u2"),  # a bit for each
        ("is_at_login", "?"),  # the last page that it read asks for credentials
        ("is_signing_in", "?"),  # that page plainly does, and it has since sent nothing but to a login
        ("has_worked", "?"),  # it has been counted among those who work in a section
        ("is_at_work", "?"),  # it has read something that a person may work on, and has loaded no other page since
        ("may_have_left", "?"),  # its latest request but for assets read something else
    ],
    align=True,
)


@kernel
def observe(
    site: Record, activity: Record, tallies: Rows, request: Record, time: float, horizon: float, one: Record
) -> None:
    """Take in one request, and leave its tally in `one`. An earlier time that is past `horizon` was wrong."""
    is_afresh = activity.requests == 0 or activity.last > min(time + HOUR, horizon)
    if is_afresh:
        activity.first = min(activity.first, time) if activity.first else time
        activity.last, activity.last_page = time, -math.inf
    one.visits = is_afresh or time - activity.last > VISIT_GAP
    if one.visits:
        activity.page_assets = 0
    for window in range(WINDOWS):
        if is_afresh or _has_ended(tallies[window], window, time):
            tally.clear(tallies[window])
    tally.of_request(one, request, time, _cause_of(site, activity, tallies, request, time))
    one.steady = not one.assets and _keeps_pace(activity, time)
    for window in range(WINDOWS):
        # A late line that belongs to an earlier window is left out, which keeps this one true to its span.
        if time >= tallies[window].start or tallies[window].requests == activity.requests:
            tally.add(tallies[window], one)
    activity.volume = activity.volume * math.exp(min(activity.last - time, 0.0) / DAY) + 1
    activity.first, activity.last = min(activity.first, time), max(activity.last, time)
    activity.requests = min(activity.requests + 1, 1 << 31)
    activity.agents |= 1 << (request.agent & 31)


@kernel
def extend_reason(told: Record, window: int, one: Record) -> None:
    """A reason tells of its whole window, also of what came after the highest score."""
    if told.requests and one.start >= told.start and not _has_ended(told, window, one.start):
        tally.add(told, one)


@kernel
def count_agents(activity: Record) -> int:
    count = 0
    for bit in range(32):
        count += activity.agents >> bit & 1
    return count


@kernel
def count_paths_read(activity: Record) -> int:
    """Among its latest few."""
    count = 0
    for index in range(_RECENT_PATHS):
        count += activity.paths[index] > 0 and activity.paths[index] & 1 == 0
    return count


@kernel
def _has_ended(counted: Record, window: int, time: float) -> bool:
    is_pause = window == Window.VISIT.value and time - counted.end > VISIT_GAP
    return bool(time > counted.end and (is_pause or time - counted.start >= _LENGTHS[window]))


@kernel
def _cause_of(site: Record, activity: Record, tallies: Rows, request: Record, time: float) -> int:
    is_write = request.marks & Mark.POST.value != 0
    is_asset = request.marks & Mark.ASSET.value != 0 and not is_write
    as_read = (request.path | 2) & 0xFFFE
    _follow_work(site, activity, request, is_write, is_asset)
    if is_asset and activity.page_assets < _ASSETS_A_PAGE:
        is_new = activity.page_assets == 0 or activity.last_asset != as_read
        activity.page_assets, activity.last_asset = activity.page_assets + 1, as_read
        if request.marks & Mark.ICON.value:
            return Cause.BROWSER.value
        if is_new and _is_for_page(activity, tallies[Window.WEEK.value], request, time):
            return Cause.PAGE.value  # even if it is missing, which is the page's fault
    was_read = was_written = False
    for index in range(_RECENT_PATHS):
        was_read |= activity.paths[index] == as_read
        was_written |= activity.paths[index] == as_read | 1
    if is_write:
        retries.note_write(activity, request, was_written, time)
    if is_write and not was_written:
        places.note_first_write(site, request)
    is_attempt = not is_asset and _follow_login(site, activity, request, is_write)
    # A write to a page that it has read is a form, which no tab sends by itself.
    is_repeat = was_written and not (was_read or is_attempt) if is_write else was_read
    if is_repeat and (
        request.status == _PARTIAL_CONTENT or (not is_asset and _may_be_poll(activity, tallies, request))
    ):
        return Cause.BROWSER.value
    if not (is_write or is_asset):
        activity.is_at_login = request.marks & Mark.LOGIN.value != 0
    if not (was_written if is_write else was_read):
        activity.path_turn = (activity.path_turn + 1) % _RECENT_PATHS
        activity.paths[activity.path_turn] = as_read | is_write
    if is_write and not is_attempt and _may_be_work(site, activity, tallies, request, was_read):
        return Cause.BROWSER.value
    return Cause.OWN.value


@kernel
def _follow_work(site: Record, activity: Record, request: Record, is_write: bool, is_asset: bool) -> None:
    """Only the assets that follow it tell a new page from what an open one fetches."""
    if is_asset:
        activity.is_at_work &= not activity.may_have_left
        bit = 1 << (activity.section & 31)
        if activity.is_at_work and activity.section and not activity.sections_read & bit:
            activity.sections_read |= bit
            places.note_reader(site, activity.section)
        return
    is_work = request.marks & (Mark.CONTENT.value | Mark.ITEM.value) != 0
    if is_work and not is_write:
        is_named = request.marks & Mark.CONTENT.value or (activity.is_at_work and not activity.section)
        activity.is_at_work, activity.section = True, 0 if is_named else request.path >> SECTION_SHIFT
    activity.may_have_left = not (is_work or is_write)
    is_saving = is_write and not request.marks & Mark.LOGIN.value and retries.has_repeated(activity)
    if is_saving and activity.is_at_work and activity.section and not activity.has_worked:
        activity.has_worked = True
        places.note_worker(site, activity.section)


@kernel
def _follow_login(site: Record, activity: Record, request: Record, is_write: bool) -> bool:
    """Whether it sends credentials or a form, which is the visitor's own doing at any pace."""
    is_plain, is_login = request.marks & Mark.CREDENTIALS.value != 0, request.marks & Mark.LOGIN.value != 0
    activity.is_signing_in = activity.is_signing_in and is_login if is_write else is_plain
    if not is_write or request.marks & Mark.TIMER.value:
        return False
    is_form = not request.marks & Mark.CONTENT.value and places.is_form(site, request.path)
    return bool(is_plain or activity.is_signing_in or is_form)


@kernel
def _is_for_page(activity: Record, week: Record, request: Record, time: float) -> bool:
    if request.marks & Mark.REFERRED.value and activity.page_assets <= _ASSETS_WITHOUT_PAGE:
        return True
    if request.marks & Mark.UNREFERRED.value:
        loading_at = activity.last_page if week.robots_files else activity.last  # images go on loading as one scrolls
        if request.status >= 400 or time - loading_at > _LOADING_SECONDS:
            return False
    return bool(time - activity.last_page <= VISIT_GAP)


@kernel
def _may_be_poll(activity: Record, tallies: Rows, request: Record) -> bool:
    """Whether a proven browser asks slowly, from a page. A tab goes on reading after its session has expired."""
    minute, is_write = tallies[Window.MINUTE.value], request.marks & Mark.POST.value != 0
    is_login = request.marks & Mark.LOGIN.value != 0 or activity.is_at_login
    heartbeats = 1 if is_login and retries.is_retrying(activity) else _HEARTBEATS_A_MINUTE
    return bool(
        tallies[Window.WEEK.value].page_assets
        and not request.marks & Mark.UNREFERRED.value
        and minute.requests - minute.assets < _POLLS_A_MINUTE
        and not (is_write and (request.status >= 300 or minute.writes >= heartbeats))
    )


@kernel
def _may_be_work(site: Record, activity: Record, tallies: Rows, request: Record, is_form: bool) -> bool:
    """Whether a write is one of the many that a page makes of a person's work, as it uploads files or saves a draft.

    A guesser is also answered with 200, so more must speak for it: the status, the path, or a person's pace
    together with something to work on or with answers that differ.
    """
    minute, visit = tallies[Window.MINUTE.value], tallies[Window.VISIT.value]
    if request.marks & (Mark.LOGIN.value | Mark.UNREFERRED.value) or not _OK <= request.status < 400:
        return False
    is_browser, has_room = tallies[Window.WEEK.value].page_assets > 0, visit.writes < _SAVES_A_VISIT
    if request.marks & Mark.CONTENT.value or _OK < request.status < 300:
        is_cached = request.marks & Mark.REFERRED.value != 0 and count_paths_read(activity) > 0
        return bool((is_browser or is_cached) and (has_room or minute.writes < _POLLS_A_MINUTE))
    is_scripted = activity.pause < retries.FASTEST_TIMER and 2 * visit.steady > visit.writes
    has_work = activity.is_at_work and not (activity.section and places.is_only_read(site, activity.section))
    is_scripted |= retries.is_retrying(activity) and not has_work
    return bool(
        is_browser and has_room and request.status == _OK and not (is_form or is_scripted or activity.is_at_login)
    )


@kernel
def _keeps_pace(activity: Record, time: float) -> bool:
    """Note a request that is no asset. Whether its pause is within a fifth of the one before."""
    pause, before = time - activity.last_page, activity.pause
    activity.last_page, activity.pause, activity.page_assets = max(activity.last_page, time), pause, 0
    return bool(0 < before < math.inf and retries.is_in_step(pause, before))
