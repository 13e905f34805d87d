"""An entity's clock beside Sentinel's: how often it reports, how far off it is, and whether it tells of the past."""

from sentinel.common.kernel import kernel
from sentinel.common.records import Record
from sentinel.common.units import DAY, HOUR, MINUTE

_OLD = 5 * MINUTE  # a sample that is further from its arrival is history, or has a wrong clock
LONGEST_FLUSH = 15 * MINUTE  # for which an agent may hold samples back
_NIGHT = 4 * HOUR  # at the least
_FADE = 0.998  # of the longest gap, with each one that follows
_LEAST_LAG = MINUTE  # less is the way to Sentinel, and no fault of the clock
# Of an entity, that `keep_time` keeps.
FIELDS = (
    *("time", "born", "heard", "cadence", "longest_gap", "past_gap"),
    *("arrivals", "rows", "lead", "clock_lag", "in_history", "stint_from", "is_regular"),
)
PACE_SAMPLES = 5  # after which a series' cadence can be believed


@kernel
def keep_time(run: Record, entity: Record, time: float, pace: float) -> None:
    """Take a row. `pace` is the cadence of its series, or 0 while that is not known."""
    lag, waited, step = run.arrived - time, run.listened - entity.heard, max(time - entity.time, 0.0)
    if entity.rows == 0:
        entity.time = entity.born = time
        entity.lead, waited, step = 2 * _OLD, 0.0, 0.0
    if entity.rows == 0 or step > max(HOUR, 4 * max(entity.cadence, pace)):
        entity.stint_from = time
    entity.is_regular |= time - entity.stint_from >= DAY
    # History runs much faster than it arrives. A clock that is merely wrong keeps step.
    # The first row of a batch takes the whole wait, so what is left of that is kept for the others.
    least = -min(waited, entity.longest_gap, LONGEST_FLUSH) if waited > 0 else -LONGEST_FLUSH
    entity.lead = min(max(entity.lead + step - 4 * waited, least), 2 * _OLD) if abs(lag) > _OLD else 0.0
    is_live = entity.lead < _OLD
    entity.clock_lag = lag if is_live and abs(lag) > _LEAST_LAG else 0.0
    entity.in_history = not is_live and lag > DAY
    if waited > 0 and not _was_an_outage(entity, waited):
        gap = min(waited, 4 * entity.longest_gap) if entity.arrivals > 8 and entity.longest_gap > 0 else waited
        entity.longest_gap = max(gap, entity.longest_gap * _FADE)
    if not is_live and step > 0:
        # It stands in for the arrivals that were not seen. One hole in it is no habit.
        entity.past_gap = max(min(step, 4 * max(entity.past_gap, pace)), entity.past_gap * _FADE)
    elif waited > 0:
        is_regular = entity.past_gap < 4 * entity.cadence + 2
        entity.past_gap = min(entity.past_gap, pace) if is_regular else entity.past_gap * _FADE
    if pace > 0 and (waited > 0 or step > 0):
        # The gaps between the messages of one round are no rhythm.
        gap = max(min(waited, entity.longest_gap), min(step, max(entity.longest_gap, entity.past_gap)), pace)
        entity.cadence += (gap - entity.cadence) * (1 / 32 if entity.cadence > 0 else 1)
    if is_live and (waited > 0 or entity.arrivals == 0):
        entity.arrivals = min(entity.arrivals + 1, 1 << 31)
    entity.rows = min(entity.rows + 1, 1 << 31)
    entity.time, entity.heard = max(entity.time, time), run.listened


@kernel
def _was_an_outage(entity: Record, waited: float) -> bool:
    """A steady reporter's outage must not make the next one page later. A pause as long as a night may be a habit."""
    if entity.failed_until > entity.heard:  # its scraper has said so, and there is no need to guess
        return bool(0 < 2 * entity.cadence < waited < _NIGHT)
    is_steady = entity.longest_gap < 4 * entity.cadence + 2 and entity.arrivals * entity.cadence > HOUR
    return bool(is_steady and 3 * entity.longest_gap + _OLD < waited < _NIGHT)


@kernel
def step_back(entity: Record, time: float) -> None:
    """Its clock has been set back, and with it all that was to happen by that clock."""
    step = entity.time - time
    entity.time, entity.born = time, min(entity.born, time)
    entity.last_flagged, entity.page_after = entity.last_flagged - step, entity.page_after - step
    entity.last_urgent -= step * (entity.last_urgent != 0)
