"""The times and durations that a user types to choose a period of history."""

import math
import re
from zoneinfo import ZoneInfo

from sentinel.common.errors import UserError
from sentinel.common.units import DAY, HOUR, MINUTE
from sentinel.ingest.tables.options import DateOrder

_UNITS = {"s": 1, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}
_DURATION_PART = r"(\d{1,9}(?:\.\d+)?)([smhdw])"


def parse_duration(text: str, flag: str) -> float:
    if not re.fullmatch(f"({_DURATION_PART})+", text):
        raise UserError(f"{flag} takes a duration such as 30s, 5m, 12h, 14d or 3w, not {text!r}")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_DURATION_PART, text))


def parse_moment(text: str, flag: str, now: float, zone: ZoneInfo) -> float:
    """A date and time, an epoch number, or how long ago."""
    if re.fullmatch(f"({_DURATION_PART})+", text):
        return now - parse_duration(text, flag)
    return _parse_date(text, flag, zone)


def _parse_date(text: str, flag: str, zone: ZoneInfo) -> float:
    """Its imports take as long as the rest of `sentinel mute`."""
    import numpy as np

    from sentinel.ingest.formats.times import epoch_seconds
    from sentinel.ingest.tables.datetimes import possible_orders, read_moment
    from sentinel.ingest.tables.zones import WallClock

    if re.fullmatch(r"\d{9,19}(\.\d+)?", text):
        return float(epoch_seconds(np.array([float(text)]))[0])
    seconds, zoneless = read_moment(text, DateOrder.YMD, zone)
    if math.isnan(seconds) or possible_orders(text):
        raise UserError(f"{flag} takes a time such as 2026-03-14T09:00, or how long ago, such as 14d; not {text!r}")
    return float(WallClock(zone).to_epoch(np.array([seconds]), np.zeros(1, int))[0]) if zoneless else seconds
