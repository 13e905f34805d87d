"""Four regressors of a series on time: level, trend, time of day, and time of week.

Each learns by itself, and the expectation is their mean, weighted by how well each has predicted. The profiles are
straight lines between knots. They are read and written only when a half-hour slot ends, so between those moments a
sample touches nothing but the small `SEASON` record.
"""

import numpy as np
from numpy.typing import NDArray

from sentinel.common.kernel import kernel
from sentinel.common.records import Record
from sentinel.common.units import DAY, HOUR, WEEK

LEVEL, TREND, DAILY, WEEKLY = range(4)
REGRESSORS = 4
SLOT = HOUR / 2
SLOTS_A_DAY = 48
_WEEKLY_KNOTS = 168

_LEVEL_MEMORY = 3.0 * DAY
_ERROR_MEMORY = 5.0 * DAY
_DAILY_RATE = 0.125  # the share of a knot that each day replaces
_WEEKLY_RATE = 0.4
_SPREAD_RATE = 0.17
_TRUST_POWER = 2.5  # a regressor with twice the error gets a sixth of the weight
# With nothing to compare it to, a time of day or of week is mostly taken as it comes.
_FIRST_DAY = 50.0
_FIRST_WEEK = 4.0
_FIRST_FRIDAY_EVENING = DAY + 18 * HOUR  # of 1970
_WEEKEND = 2 * DAY + 18 * HOUR  # until Monday noon
_STEP = 4.5  # bends; a step makes two of half its size, and the lines miss it on both sides
_USUAL_BENDS = 3.5  # are noise
_LEAST_WEIGHT = 0.2  # of samples near a knot, for it to learn

SEASON = np.dtype(
    [
        # Over this slot, each regressor predicts start + rise * (the share of the slot that has passed).
        ("start", "f8", REGRESSORS),
        ("rise", "f4", REGRESSORS),
        ("trust", "f4", REGRESSORS),
        ("spread", "f4", 2),  # at either end of the slot, as a multiple of the day's mean
        ("step", "f4"),  # how far the lines may miss a sudden change in the week
        ("slot", "i8"),
        # Sums over the slot's samples. The "late" ones are weighted by the share that had passed.
        ("count", "f4"),
        ("late_count", "f4"),
        ("miss", "f4", REGRESSORS),
        ("late_miss", "f4", REGRESSORS),
        ("error", "f4", REGRESSORS),
        ("square", "f8"),
        ("late_square", "f8"),
        ("knows_day", "?"),
        ("knows_week", "?"),
        ("on_trial", "u1"),  # the profile that has seen this time just once, or 0
    ],
    align=True,
)
PROFILE = np.dtype(
    [
        ("offset", "f8", REGRESSORS),  # what the knots are relative to; for the trend, its value now
        ("moved", "f8", REGRESSORS),  # by the new levels that may yet be taken back
        ("slope", "f8"),  # per slot
        ("error", "f4", REGRESSORS),
        ("slots", "f4"),
        ("mean_spread", "f4"),
        ("usual_bend", "f4"),
        ("bends", "f4", 4),  # beyond the usual, at the hours around the present
        # What the knots before and after the present have gathered: weight, miss, value, and squared residual.
        ("near_daily", "f8", (2, 4)),
        ("near_weekly", "f8", (2, 4)),
        ("daily", "f4", SLOTS_A_DAY),
        ("spread", "f4", SLOTS_A_DAY),
        ("weekly", "f4", _WEEKLY_KNOTS),
        ("daily_visits", "u1", SLOTS_A_DAY),
        ("weekly_visits", "u1", _WEEKLY_KNOTS),
    ],
    align=True,
)
_WEIGHT, _MISS, _VALUE, _SQUARE = range(4)


@kernel
def begin(season: Record, slot: int, value: float) -> None:
    """Start from a first value. Both records are all zeros before."""
    for regressor in range(REGRESSORS):
        season.start[regressor] = value
    season.slot, season.trust[LEVEL] = slot, 1
    season.spread[0] = season.spread[1] = 1


@kernel
def predict(season: Record, regressor: int, passed: float) -> float:
    return float(season.start[regressor] + season.rise[regressor] * passed)


@kernel
def expect(season: Record, passed: float, value: float) -> float:
    """What the regressors expected in place of `value`."""
    level = season.start[LEVEL]
    # One day or one week cannot tell a pattern from an accident, so the value may go with it or without it.
    trusted = season.on_trial or REGRESSORS
    lead, trust = 0.0, season.trust[LEVEL] + 1e-30
    for regressor in range(1, trusted):
        lead += season.trust[regressor] * (predict(season, regressor, passed) - level)
        trust += season.trust[regressor]
    expected = float(level + lead / trust)
    if season.on_trial:
        tried = predict(season, season.on_trial, passed)
        return tried if abs(value - tried) < abs(value - expected) else expected
    return expected


@kernel
def is_weekend(slot: int) -> bool:
    return (slot * SLOT - _FIRST_FRIDAY_EVENING) % WEEK < _WEEKEND


@kernel
def spread(season: Record, passed: float, band: float) -> float:
    """How much wider the residuals are at this time than their usual `band`; never below 1."""
    by_day = max(1.0, float(season.spread[0] + (season.spread[1] - season.spread[0]) * passed))
    return float(season.step / band) if season.step > by_day * band > 0 else by_day


@kernel
def learn(season: Record, passed: float, value: float, residual: float, near: float, far: float, rate: float) -> None:
    """Learn a value, but no more than `near` of its `residual`, or `far` at a new time. `rate` is the level's."""
    tamed = min(max(residual, -near), near)
    flat = near if season.knows_day else far
    season.start[LEVEL] += rate * _learn_miss(season, LEVEL, passed, value, residual, flat, far)
    _learn_miss(season, TREND, passed, value, residual, flat, far)
    _learn_miss(season, DAILY, passed, value, residual, near if season.knows_day else _FIRST_DAY * far, far)
    _learn_miss(season, WEEKLY, passed, value, residual, near if season.knows_week else _FIRST_WEEK * far, far)
    season.count += 1
    season.late_count += passed
    season.square += tamed * tamed
    season.late_square += tamed * tamed * passed


@kernel
def _learn_miss(
    season: Record, regressor: int, passed: float, value: float, residual: float, limit: float, far: float
) -> float:
    miss = error = value - predict(season, regressor, passed)
    if abs(miss) > min(limit, far):
        # A regressor that is further off than the expectation is wrong by that much, whatever the value does.
        apart = abs(miss - residual)
        miss, error = min(max(miss, -limit - apart), limit + apart), min(abs(miss), far + apart)
    season.error[regressor] += abs(error)
    season.miss[regressor] += miss
    season.late_miss[regressor] += miss * passed
    return miss


@kernel
def level_rate(samples: int, cadence: float) -> float:
    return max(1 / samples, min(cadence, 3 * HOUR) / _LEVEL_MEMORY)


@kernel
def shift(season: Record, profile: Record, gap: float) -> None:
    """Move every regressor at once."""
    for regressor in range(REGRESSORS):
        season.start[regressor] += gap
        season.miss[regressor] = season.late_miss[regressor] = 0
        # In a first night or weekend a new level is more likely that time's own, which is for the knots to learn.
        if regressor <= TREND or (
            season.knows_day and (regressor == DAILY or season.knows_week or not is_weekend(season.slot))
        ):
            profile.offset[regressor] += gap
            profile.moved[regressor] += gap


@kernel
def shift_back(season: Record, profile: Record) -> None:
    for regressor in range(REGRESSORS):
        season.start[regressor] -= profile.moved[regressor]
        profile.offset[regressor] -= profile.moved[regressor]
    keep_shifts(profile)


@kernel
def keep_shifts(profile: Record) -> None:
    for regressor in range(REGRESSORS):
        profile.moved[regressor] = 0


@kernel
def turn(season: Record, profile: Record, slot: int) -> None:
    """End the slot that was under way, and begin `slot`."""
    if profile.slots == 0:
        for regressor in range(REGRESSORS):
            profile.offset[regressor] = season.start[LEVEL]
    if season.count > 0:
        profile.slots += 1
        slots_on = min(max(slot - season.slot, 1), SLOTS_A_DAY)
        seconds = min(slots_on * SLOT, 3 * HOUR)
        _learn_offsets(season, profile, slots_on, seconds / _LEVEL_MEMORY)
        _learn_day(season, profile, slot)
        _learn_week(season, profile, slot)
        _weigh(season, profile, seconds / _ERROR_MEMORY)
    _enter(season, profile, slot)


@kernel
def _learn_offsets(season: Record, profile: Record, slots_on: int, rate: float) -> None:
    # The gains that make this a least-squares line through the last `memory` slots.
    memory, miss = min(profile.slots, 2 / rate), season.miss[TREND] / season.count
    if profile.slots > 1:
        profile.offset[TREND] += miss * 2 * (2 * memory - 1) / (memory * (memory + 1))
    if profile.slots > 3:
        profile.slope += miss * 6 / (memory * (memory + 1)) / slots_on
    profile.offset[TREND] += profile.slope * slots_on
    if season.knows_day:
        profile.offset[DAILY] += rate * season.miss[DAILY] / season.count
    if season.knows_week:
        profile.offset[WEEKLY] += rate * season.miss[WEEKLY] / season.count


@kernel
def _gather(near: NDArray[np.float64], season: Record, regressor: int, first: float, share: float) -> None:
    """Deal the slot's sums to its two knots. The slot starts `first` of the way between them, and spans `share`."""
    predicted = predict(season, regressor, season.late_count / season.count)
    count = first * season.count + share * season.late_count
    miss = first * season.miss[regressor] + share * season.late_miss[regressor]
    square = first * season.square + share * season.late_square
    for side in range(2):
        near[1 - side, _WEIGHT] += count
        near[1 - side, _MISS] += miss
        near[1 - side, _VALUE] += count * predicted + miss
        near[1 - side, _SQUARE] += square
        count, miss, square = season.count - count, season.miss[regressor] - miss, season.square - square


@kernel
def _settle(
    near: NDArray[np.float64],
    knots: NDArray[np.float32],
    visits: NDArray[np.uint8],
    knot: int,
    offset: float,
    rate: float,
) -> float:
    """Teach the knot that is left behind, and move on by one. Returns its residuals' root mean square, or -1."""
    weight, residual = near[0, _WEIGHT], -1.0
    if weight > _LEAST_WEIGHT:
        visits[knot] = min(visits[knot] + 1, 255)
        if visits[knot] == 1:
            knots[knot] = near[0, _VALUE] / weight - offset
        else:
            knots[knot] += near[0, _MISS] / weight * max(1 / visits[knot], rate)
        residual = (max(near[0, _SQUARE], 0) / weight) ** 0.5
    for part in range(4):
        near[0, part], near[1, part] = near[1, part], 0
    return residual


@kernel
def _learn_day(season: Record, profile: Record, slot: int) -> None:
    _gather(profile.near_daily, season, DAILY, 0.0, 1.0)
    for passed in range(1 if slot == season.slot + 1 else 2):
        knot = (season.slot + passed) % SLOTS_A_DAY
        residual = _settle(
            profile.near_daily, profile.daily, profile.daily_visits, knot, profile.offset[DAILY], _DAILY_RATE
        )
        # On the first day the residuals are the pattern itself.
        if residual >= 0 and profile.daily_visits[knot] > 1:
            profile.spread[knot] += (residual - profile.spread[knot]) * max(
                1 / (profile.daily_visits[knot] - 1), _SPREAD_RATE
            )
            total = known = 0.0
            for other in range(SLOTS_A_DAY):
                total += profile.spread[other]
                known += profile.daily_visits[other] > 1
            profile.mean_spread = total / known


@kernel
def _learn_week(season: Record, profile: Record, slot: int) -> None:
    _gather(profile.near_weekly, season, WEEKLY, season.slot % 2 / 2, 0.5)
    hours_on = slot // 2 - season.slot // 2
    for passed in range(hours_on if 0 <= hours_on < 2 else 2):
        knot = (season.slot // 2 + passed) % _WEEKLY_KNOTS
        _settle(profile.near_weekly, profile.weekly, profile.weekly_visits, knot, profile.offset[WEEKLY], _WEEKLY_RATE)
        profile.usual_bend += (_bend(profile, knot - 1) - profile.usual_bend) / min(profile.slots, _WEEKLY_KNOTS)


@kernel
def _weigh(season: Record, profile: Record, rate: float) -> None:
    least, total = np.inf, 0.0
    for regressor in range(REGRESSORS):
        error = season.error[regressor] / season.count
        profile.error[regressor] += (error - profile.error[regressor]) * max(1 / profile.slots, rate)
        least = min(least, profile.error[regressor])
    for regressor in range(REGRESSORS):
        error = profile.error[regressor]
        season.trust[regressor] = (least / error) ** _TRUST_POWER if error > 0 else 1.0
        total += season.trust[regressor]
    for regressor in range(REGRESSORS):
        season.trust[regressor] /= total


@kernel
def _ends(knots: NDArray[np.float32], visits: NDArray[np.uint8], index: int) -> tuple[bool, float, float]:
    """Whether either of two neighbouring knots is known, and their values. One stands in for the other."""
    left, right = index % len(knots), (index + 1) % len(knots)
    known = visits[left] > 0 or visits[right] > 0
    return known, knots[left if visits[left] else right], knots[right if visits[right] else left]


@kernel
def _visits(visits: NDArray[np.uint8], index: int) -> int:
    return int(max(visits[index % len(visits)], visits[(index + 1) % len(visits)]))


@kernel
def _enter(season: Record, profile: Record, slot: int) -> None:
    """Lay out the lines for a slot. A profile that has not seen this time falls back on the coarser regressor."""
    season.slot, between_knots = slot, season.count > 2
    season.count = season.late_count = season.square = season.late_square = 0
    for regressor in range(REGRESSORS):
        season.miss[regressor] = season.late_miss[regressor] = season.error[regressor] = 0
    season.start[TREND], season.rise[TREND] = profile.offset[TREND] - profile.slope / 2, profile.slope

    season.knows_day, left, right = _ends(profile.daily, profile.daily_visits, slot)
    season.start[DAILY] = profile.offset[DAILY] + left if season.knows_day else season.start[LEVEL]
    season.rise[DAILY] = right - left
    _, left, right = _ends(profile.spread, profile.daily_visits, slot)
    season.spread[0] = left / profile.mean_spread if profile.mean_spread > 0 else 1
    season.spread[1] = right / profile.mean_spread if profile.mean_spread > 0 else 1

    season.knows_week, left, right = _ends(profile.weekly, profile.weekly_visits, slot // 2)
    season.on_trial = WEEKLY if _visits(profile.weekly_visits, slot // 2) == 1 else 0
    if _visits(profile.daily_visits, slot) == 1:
        season.on_trial = DAILY
    if season.knows_week:
        season.rise[WEEKLY] = (right - left) / 2
        season.start[WEEKLY] = profile.offset[WEEKLY] + left + slot % 2 * season.rise[WEEKLY]
    else:
        season.start[WEEKLY], season.rise[WEEKLY] = season.start[DAILY], season.rise[DAILY]
    # Taken ahead, before this week has taught the knots, or an incident would widen its own band.
    hour, bends = slot // 2, profile.bends
    bends[(hour + 2) % 4] = _bend(profile, hour + 2) - _USUAL_BENDS * profile.usual_bend
    sharpest = max(bends[hour % 4], bends[(hour + 1) % 4], bends[(hour + 3 - slot % 2) % 4])
    season.step = _STEP * max(sharpest, 0.0) * between_knots * (1.0 if season.on_trial else season.trust[WEEKLY])


@kernel
def _bend(profile: Record, hour: int) -> float:
    """How sharply the weekly profile turns at a knot; 0 where it is not known yet."""
    before, at, after = (hour - 1) % _WEEKLY_KNOTS, hour % _WEEKLY_KNOTS, (hour + 1) % _WEEKLY_KNOTS
    if min(profile.weekly_visits[before], profile.weekly_visits[at], profile.weekly_visits[after]) == 0:
        return 0.0
    return float(abs(profile.weekly[before] - 2 * profile.weekly[at] + profile.weekly[after]))
