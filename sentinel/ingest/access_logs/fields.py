"""What a request's time, method, size, referrer and user agent come down to."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, unquote_plus
from zlib import crc32

import numpy as np
from is_crawler import crawler_name, is_crawler
from numpy.typing import NDArray

from sentinel.common.requests import MAX_AGENT_CHARS, MAX_CRAWLER_CHARS, Mark
from sentinel.ingest.access_logs.spans import Coded
from sentinel.ingest.formats.times import Clock, epoch_seconds

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_LOG_TIME = re.compile(r"(\d\d/\w{3}/\d{4}:\d\d):([0-5]\d):([0-6]\d(?:\.\d+)?)(?: ?([+-]\d\d:?\d\d))?", re.ASCII)
_LATEST_TIME = 1e11

_WRITING_METHODS = frozenset(("POST", "PUT", "PATCH", "DELETE"))
_MAX_AGENT_CHARS = 400  # the library caches what it is asked
_PLAIN_NAME = re.compile(r"[A-Za-z](?:[\w -]|\.(?=[A-Za-z]))*", re.ASCII)


class Fields(NamedTuple):
    """What every format makes of its lines: a column for each field, in which what is not logged is None."""

    clients: Coded
    times: Coded
    methods: Coded
    path_hashes: NDArray[np.uint32]
    path_marks: NDArray[np.uint16]
    paths: NDArray[np.bytes_]
    statuses: Coded
    sizes: NDArray[np.float64]
    referrers: Coded
    agents: Coded
    forwarded: Coded | None  # X-Forwarded-For, if there are proxies


def read_times(times: Coded, clock: Clock) -> NDArray[np.float64]:
    """Epoch seconds; NaN for what is no time. With none written, it is the time of arrival."""
    try:
        numbers = np.fromiter(map(float, times.values), np.float64, len(times.values))
    except (ValueError, TypeError, OverflowError):
        numbers = np.array([_read_time(written, clock) for written in times.values])
    seconds = epoch_seconds(numbers)
    return np.where((seconds >= 0) & (seconds < _LATEST_TIME), seconds, np.nan)[times.indexes]


def _read_time(written: object, clock: Clock) -> float:
    if written is None:
        return clock.arrived
    if isinstance(written, str) and (match := _LOG_TIME.fullmatch(written)):
        return _start_of_hour(match[1], match[4] or "", clock.zone) + 60 * int(match[2]) + float(match[3])
    number = clock.read(written)
    if number is None and isinstance(written, str):
        return _read_spelled(written, clock.zone)
    if number is None or str(written).strip(" +-").lower() == "nan":
        return math.nan
    return clock.arrived if math.isnan(number) else number


def _read_spelled(written: str, zone: tzinfo) -> float:
    """Any other form that tables may have, unless one line cannot tell its day from its month."""
    from sentinel.ingest.tables.datetimes import possible_orders, read_moment  # slow to import, and seldom needed
    from sentinel.ingest.tables.options import DateOrder

    if len(orders := possible_orders(written)) > 1:
        return math.nan
    seconds, is_zoneless = read_moment(written, next(iter(orders), DateOrder.DMY), zone)
    if is_zoneless and 0 <= seconds < _LATEST_TIME:
        return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=zone).timestamp()
    return seconds


@lru_cache(maxsize=256)
def _start_of_hour(hour: str, offset: str, zone: tzinfo) -> float:
    with suppress(ValueError, OverflowError):
        month = _MONTHS.index(hour[3:6]) + 1
        moment = datetime.fromisoformat(f"{hour[7:11]}-{month:02}-{hour[:2]}T{hour[12:]}:00{offset}")
        seconds = moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
        if 0 <= seconds < _LATEST_TIME:
            return seconds
    return math.nan


def read_method(method: object) -> int:
    return Mark.POST if method in _WRITING_METHODS else 0


def read_referrer(referrer: object) -> int:
    return 0 if referrer is None else Mark.UNREFERRED if referrer in ("", "-") else Mark.REFERRED


def read_amount(written: str | float | None) -> float:
    """A status or a size; 0 for `-` and all else that is none."""
    try:
        amount = float(written or 0)
    except (ValueError, OverflowError):
        return 0
    return amount if 0 <= amount < 1e15 else 0


def read_agent(agent: object, allowed: tuple[str, ...]) -> tuple[str, str, int, int]:
    """The crawler or tool that a user agent declares, its text, hash and marks. `allowed` is in lower case."""
    if not isinstance(agent, str) or agent in ("", "-"):
        return "", "", 0, 0
    if " " not in agent:  # formats that spaces separate write them as + or %20
        agent = unquote(unquote(agent)) if "%2" in agent else unquote_plus(agent)
    marks = Mark.ALLOWED if allowed and any(part in agent.lower() for part in allowed) else 0
    agent = agent[:_MAX_AGENT_CHARS]
    crawler = ""
    if is_crawler(agent):
        name = _PLAIN_NAME.search(crawler_name(agent) or "")
        crawler = name[0][:MAX_CRAWLER_CHARS].strip() if name else "unnamed"
    text = agent[:MAX_AGENT_CHARS].encode(errors="replace").decode()
    return crawler, text, crc32(agent.encode(errors="replace")) & 0xFF, marks
