"""Dates and times in words and digits, as spreadsheets, databases and dashboards write them."""

import math
import re
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache

from dateutil import parser

from sentinel.ingest.tables.cell_kinds import DATE, EPOCH_LABEL
from sentinel.ingest.tables.options import DateOrder

_MOMENT = re.compile(
    r"(?P<day>.*?/\d{4}(?=:)|.*?\w\.?)(?:[T\s,_:@-]|\bat\b)+"
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?\s*(?:(?P<half>[ap])\.?m\b\.?)?\s*"
    r"(?:(?:GMT|UTC)?(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?"
    r"(?: [a-z]+| \(.*\)|\[.*\])?|(?P<zone>[a-z]{1,5}))?"
    r"(?P<year> \d{4})?(?:(?<= )- .*:\d\d.*)?",  # a span of time counts from its start
    re.IGNORECASE,
)
_DIGITS = re.compile(r"(\d{1,4})([-/.])(\d\d?)[-/.](\d{1,4})(?!\d)")
_EPOCH = datetime(1970, 1, 1)
_MAX_LENGTH = 80


def possible_orders(cell: str) -> set[DateOrder]:
    """The orders of day, month and year in which a cell makes sense. Empty if the order is of no account."""
    match = _DIGITS.search(cell, 0, _MAX_LENGTH)
    if match is None or len(match[1]) == 4:
        return set()
    first, second = int(match[1]), int(match[3])
    year_may_lead = len(match[4]) < 4 and (match[2] == "-" or first > 31)
    possible = {
        DateOrder.DMY: first <= 31 and second <= 12,
        DateOrder.MDY: first <= 12 and match[2] != ".",  # nobody puts the month first between dots
        DateOrder.YMD: year_may_lead and second <= 12,
    }
    return set() if first == second and not year_may_lead else {order for order in possible if possible[order]}


def read_moment(cell: str, order: DateOrder, zone: tzinfo) -> tuple[float, bool]:
    """Seconds since 1970, NaN if unreadable; and whether they are a wall clock's, for want of a zone."""
    try:
        if len(cell) > _MAX_LENGTH:
            raise ValueError
        if match := _MOMENT.fullmatch(cell):
            day = _day(match["day"] + (match["year"] or ""), order)
            offset = _offset(match, day.year, zone)
            whole = (day - _EPOCH.date()).days * 86400 - (offset or 0)
            return (whole * 10**6 + _microseconds(match)) / 1e6, offset is None
        if EPOCH_LABEL.fullmatch(cell):
            return float(cell[:-1]), False
        if cell[:8].isdigit():
            moment = datetime.fromisoformat(cell if "T" in cell or len(cell) == 8 else f"{cell[:8]}T{cell[8:]}")
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), moment.tzinfo is None
        return (_day(cell, order) - _EPOCH.date()).days * 86400.0, True
    except (ValueError, OverflowError):
        return math.nan, False


@lru_cache(maxsize=4096)
def _day(text: str, order: DateOrder) -> date:
    if ":" in text or not DATE.fullmatch(text):
        raise ValueError
    if not (match := _DIGITS.search(text)):
        moment = parser.parse(text, default=_EPOCH, dayfirst=not text[:4].isdigit(), ignoretz=True)
        if moment.time() != _EPOCH.time():  # such as 1030, which would be lost
            raise ValueError
        return moment.date()
    if match.end() < len(text.rstrip(".")):
        raise ValueError
    parts = dict(zip(DateOrder.YMD if len(match[1]) == 4 else order, map(int, match.group(1, 3, 4)), strict=True))
    century = 0 if parts["y"] > 99 else 1900 if parts["y"] >= 70 else 2000
    return date(century + parts["y"], parts["m"], parts["d"])


def _microseconds(match: re.Match[str]) -> int:
    hour, minute, second = int(match["hour"]), int(match["minute"]), float((match["second"] or "0").replace(",", "."))
    if hour > (12 if match["half"] else 23 if minute or second else 24) or minute > 59 or second >= 61:
        raise ValueError
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] in "pP")
    return round((3600 * hour + 60 * minute + second) * 1e6)


def _offset(match: re.Match[str], year: int, zone: tzinfo) -> int | None:
    if match["sign"]:
        return int(match["sign"] + "1") * (3600 * int(match["hours"]) + 60 * int(match["minutes"] or 0))
    return named_offset(match["zone"].upper(), year, zone) if match["zone"] else None


@lru_cache(maxsize=64)
def named_offset(name: str, year: int, zone: tzinfo) -> int:
    """Names such as CST mean several things, so only those of the configured zone count."""
    if name in ("Z", "UTC", "GMT"):
        return 0
    for moment in (datetime(year, month, 15, tzinfo=zone) for month in (1, 7)):
        if moment.tzname() == name:
            return int((moment.utcoffset() or timedelta()).total_seconds())
    raise ValueError
