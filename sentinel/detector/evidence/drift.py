"""Notices a drift, which is never sudden and which the forecast would follow: hour after hour further from what was
expected, or days that each step further than the series' days usually do.
"""

import math

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record, Rows
from sentinel.detector import robust

_DAYS = 8
_SPANS = (2, 3)  # days that may be a drift: a slower one must show for longer
_LEAST_DAYS = 3  # to hold them against

DRIFT = np.dtype(
    [
        ("steps", "f4", _DAYS),  # the newest first
        ("last_mean", "f8"),
        ("last_deviation", "f4"),
        ("per_day", "f4"),  # 0 unless it drifts
        ("climb_hours", "u2"),  # in a row, each further from the forecast
        ("days", "u2"),
        ("hours", "u2"),  # since it last began to
    ],
    align=True,
)


@kernel
def learn_hour(model: Record, mean: float, deviation: float, miss: float, typical_miss: float, p: Record) -> None:
    """Take an hour's mean, its deviation from the forecast's line, and the part of that which no doubt covers."""
    step = robust.agreed(mean - model.last_mean, deviation - model.last_deviation)
    model.climb_hours = (
        min(model.climb_hours + 1, 1000) if step * deviation > 0 and deviation * model.last_deviation > 0 else 0
    )
    model.last_mean, model.last_deviation, model.hours = mean, deviation, min(model.hours + 1, 1000)
    if model.climb_hours >= p.new_level_hours and abs(miss) > 3 * typical_miss:
        model.per_day, model.hours = 24 * step, p.new_level_hours - 2


@kernel
def learn_day(model: Record, step: float, width: float, scratch: Rows, p: Record) -> None:
    """Take the step between the last two days' medians, and set `per_day`: 0 unless the series drifts."""
    was_drifting, model.per_day = model.per_day != 0, model.per_day if is_news(model, p) else 0
    if math.isnan(step):
        return
    for day in range(_DAYS - 1, 0, -1):
        model.steps[day] = model.steps[day - 1]
    model.steps[0], model.days = step, min(model.days + 1, _DAYS)
    # A new level or a weekend makes one large step, and only a drift makes several.
    for span in _SPANS:
        if model.days >= span + _LEAST_DAYS and _steps_stand_out(model, span, width, scratch, p):
            model.per_day = robust.agreed(model.steps[0], model.steps[1])
            model.hours = model.hours if was_drifting else 0


@kernel
def _steps_stand_out(model: Record, span: int, width: float, scratch: Rows, p: Record) -> bool:
    """Whether each of the latest so many does, against those before."""
    count = 0
    for day in range(span, model.days):
        count = robust.insert(scratch, count, model.steps[day])
    usual, count = robust.median(scratch, count, 0.0), 0
    for day in range(span, model.days):
        count = robust.insert(scratch, count, abs(model.steps[day] - usual))
    excess = model.steps[0] - usual
    for day in range(1, span):
        excess = robust.agreed(excess, model.steps[day] - usual)
    return bool(abs(excess) > max(p.drift_steps * scratch[count // 2], width / span / (span - 1)))


@kernel
def is_news(model: Record, p: Record) -> bool:
    """Like a new level, a new slope is accepted after some hours."""
    return bool(model.per_day != 0 and model.hours < p.new_level_hours)
