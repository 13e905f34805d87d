"""Tells a cumulative counter from a gauge, by its name and its behaviour together, and turns it into a rate."""

import math
import re
from enum import IntEnum
from functools import lru_cache

from sentinel.common.kernel import kernel
from sentinel.common.records import Record
from sentinel.common.units import DAY

# A series' `kind`. A guess can be revised; what a rule or a format declares cannot.
GUESSED_GAUGE, GUESSED_COUNTER, GAUGE, COUNTER = range(4)
# What its name suggests.
NO_HINT, MEASURES, COUNTS, TOTALS = range(4)

FIELDS = [
    ("reading", "f8"),  # the latest value as it arrived
    ("calm_reading", "f8"),  # the latest before any trouble or reset
    ("awaited", "u4"),  # samples within which a counter that was reset must rise again
    ("rises", "u2"),  # since it last fell
    ("falls", "u1"),  # those that no reset explains
    ("kind", "u1"),
    ("hint", "u1"),
    ("is_proven", "?"),  # as a counter, it has risen often enough for any deep fall to be a reset
    ("rose", "?"),  # with the latest reading
]

_RISES_OF_A_COUNTER = 12  # noise rises this often in a row once in six billion samples
_FALLS_OF_A_GAUGE = 2  # one may be a late sample
_RISES_OF_A_FLOOD = 5
_RISES_THAT_EXCUSE_FALLS = 60_000
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_MEASURES = re.compile(
    "rate|mean|avg|average|median|min|max|stddev|ratio|percent|pct|per|temp|temperature|celsius|humidity|used|free"
    "|available|usage|level|size|depth|length|lag|age|load|active|current|mem|memory|swap|disk|heap|rss"
)
_COUNTS = re.compile(
    "err|errs|errors|failed|failures|faults|drop|drops|dropped|reads|writes|forked|pgfault|discards|recv|received|sent|rx|tx|packets|octets|restarts"
    "|blks|resets|reconnects|retries|retrans|timeouts|counter|cumulative|sum|uptime|energy|kwh"
)


class Revision(IntEnum):
    """What a revised guess leaves of the past."""

    NONE = 0
    UNKNOWN = 1
    STEADY = 2  # a rate of 0, or a gauge at `calm_reading`, so that what changed the guess is judged too


@lru_cache(maxsize=4096)
def hint_of(name: str) -> int:
    """The last word that says anything decides, as in `errors_per_second` and `disk_errors`.

    >>> [hint_of(name) for name in ("net.bytes_sent_rate", "InErrors", "http_requests_total{code=500}", "orders")]
    [1, 2, 3, 0]
    """
    bare = name.partition("{")[0]
    if bare.endswith("_total") and not bare.endswith(("mem_total", "memory_total", "swap_total", "disk_total")):
        return TOTALS
    for word in reversed(_WORD.findall(bare)):
        if _MEASURES.fullmatch(word.lower()):
            return MEASURES
        if _COUNTS.fullmatch(word.lower()):
            return COUNTS
    return NO_HINT


def as_guess(kind: int) -> int:
    return kind & 1


@kernel
def is_counter(series: Record) -> bool:
    return bool(series.kind & 1)


@kernel
def may_be_counter(series: Record) -> bool:
    """Whether it is taken for a gauge only for want of evidence."""
    looks_like_one = series.hint >= COUNTS or (series.hint == NO_HINT and series.rises > 0)
    return bool(series.kind == GUESSED_GAUGE and series.falls == 0 and looks_like_one)


@kernel
def guess_kind(series: Record, reading: float, is_calm: bool) -> Revision:
    """Revise the guess with a new reading."""
    if series.kind >= GAUGE or (series.kind == GUESSED_GAUGE and series.hint == MEASURES):
        return Revision.NONE
    if is_calm and series.awaited == 0:
        series.calm_reading = series.reading
    rose, fell = reading > series.reading, reading < series.reading
    change = _doubt_counter(series, reading, rose, fell) if is_counter(series) else Revision.NONE
    # Without branches: noise rises and falls at random, which no processor can predict.
    series.rises, series.rose = (series.rises + rose) * (not fell), rose
    if series.rises >= _RISES_THAT_EXCUSE_FALLS:
        series.rises, series.falls = _RISES_THAT_EXCUSE_FALLS // 2, 0
    if is_counter(series) or change != Revision.NONE:
        return change
    series.falls = min(series.falls + fell, _FALLS_OF_A_GAUGE)
    if (
        (series.falls < _FALLS_OF_A_GAUGE or series.is_proven)
        and rose
        and series.reading >= 0
        and _counts(series, reading)
    ):
        series.kind = GUESSED_COUNTER
        return Revision.STEADY if series.rises <= _RISES_OF_A_FLOOD and not series.is_proven else Revision.UNKNOWN
    return Revision.NONE


@kernel
def _counts(series: Record, reading: float) -> bool:
    if series.hint != NO_HINT and series.falls == 0:
        # A gauge of errors that leaps from zero must page as a gauge, for its rate would be zero again at once.
        return bool(series.hint == TOTALS or series.rises >= _RISES_OF_A_FLOOD or reading <= 2 * series.reading + 2)
    if series.rises < _RISES_OF_A_COUNTER:
        return False
    if series.falls:
        return bool(reading < series.calm_reading / 2)  # it was reset, and counts on
    # A room that warms also rises with every sample, but in fractions, and not for a whole day.
    share = 0.9 if series.rises < 200 else 0.4  # of the samples, since a counter may idle
    is_steady = series.rises >= share * min(series.samples, _RISES_THAT_EXCUSE_FALLS // 2)
    return bool(is_steady and (reading == math.floor(reading) or series.samples * series.cadence > DAY))


@kernel
def _doubt_counter(series: Record, reading: float, rose: bool, fell: bool) -> Revision:
    is_proven = series.is_proven = series.is_proven or series.rises >= _RISES_OF_A_COUNTER
    is_gross = abs(reading - series.calm_reading) > max(abs(reading), abs(series.calm_reading)) / 2 + 2
    stays_down = series.awaited == 1 and not rose
    series.awaited = 0 if rose else max(series.awaited - 1, 0)
    if fell and 0 <= reading < series.reading / 2 and (is_proven or series.hint == TOTALS or not series.rose):
        if series.rises >= _RISES_OF_A_COUNTER:  # or its pace is not known
            series.awaited = (2 if series.hint == NO_HINT else 12) + 3 * series.samples // series.rises
    elif fell:
        series.falls += 1 if is_proven and not is_gross else _FALLS_OF_A_GAUGE
    if not (series.falls >= _FALLS_OF_A_GAUGE or stays_down or reading < 0 or series.hint == MEASURES):
        return Revision.NONE
    series.kind, series.awaited = GUESSED_GAUGE, 0
    series.calm_reading = series.calm_reading if is_gross else reading
    return Revision.STEADY if is_gross or not is_proven else Revision.UNKNOWN


@kernel
def rate(series: Record, reading: float, elapsed: float) -> float:
    """Growth per second, or NaN across a reset or a wrap, where the growth is unknown."""
    growth: float = reading - series.reading
    return growth / elapsed if growth >= 0 and elapsed > 0 else math.nan
