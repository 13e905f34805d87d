"""Tells a cumulative counter from a gauge, and turns it into a rate."""

import math

from sentinel.common.kernel import kernel
from sentinel.common.records import Record

# A series' `kind`. A guess can be revised; what a rule or a format declares cannot.
GUESSED_GAUGE, GUESSED_COUNTER, GAUGE, COUNTER = range(4)

FIELDS = [
    ("reading", "f8"),  # the latest value as it arrived
    ("rises", "u2"),  # since it last fell
    ("falls", "u1"),  # those that no reset explains
    ("kind", "u1"),
]

_RISES_OF_A_COUNTER = 12  # noise rises this often in a row once in six billion samples
_FALLS_OF_A_GAUGE = 2  # one may be two resets in quick succession
_RISES_THAT_EXCUSE_FALLS = 60_000


def as_guess(kind: int) -> int:
    return kind & 1


@kernel
def is_counter(series: Record) -> bool:
    return bool(series.kind & 1)


@kernel
def guess_kind(series: Record, reading: float, in_trouble: bool) -> bool:
    """Revise the guess with a new reading. True if it changed."""
    if series.kind >= GAUGE:
        return False
    rose, fell = reading > series.reading, reading < series.reading
    was_reset = is_counter(series) and 0 <= reading < series.reading / 2
    # Without branches: noise rises and falls at random, which no processor can predict.
    series.rises = (series.rises + rose) * (not fell)
    series.falls = min(series.falls + (fell & (not was_reset)), _FALLS_OF_A_GAUGE)
    if series.rises >= _RISES_THAT_EXCUSE_FALLS:
        series.rises, series.falls = _RISES_OF_A_COUNTER, 0
    before = series.kind
    if series.falls >= _FALLS_OF_A_GAUGE or reading < 0:
        series.kind = GUESSED_GAUGE
    elif series.rises >= _RISES_OF_A_COUNTER and not in_trouble:
        series.kind = GUESSED_COUNTER
    return bool(series.kind != before)


@kernel
def rate(series: Record, reading: float, elapsed: float) -> float:
    """Growth per second, or NaN across a reset or a wrap, where the growth is unknown."""
    growth: float = reading - series.reading
    return growth / elapsed if growth >= 0 and elapsed > 0 else math.nan
