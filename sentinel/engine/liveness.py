"""Finds the entities that have gone silent, and the series that have gone for good."""

import math

import numpy as np
from numpy.typing import NDArray

from sentinel.common.quantities import duration
from sentinel.common.records import Rows
from sentinel.common.units import DAY, HOUR, MINUTE, WEEK
from sentinel.engine.rhythm import LONGEST_FLUSH

_LEAST_PATIENCE = 30.0  # agents flush in bursts, and networks hiccup
_ARRIVALS_FOR_A_RHYTHM = 5
_SAMPLES_OF_A_REGULAR = 3
SILENCE_THAT_PAGES = 5 * MINUTE  # beyond the patience
OF_ITS_GROUP = ("is_latecomer", "needed_from", "needed_until")
FIELDS = (
    "ended_at",
    "failed_from",
    "failed_until",
    *OF_ITS_GROUP,
)  # of an entity, that silence goes by besides its rhythm


def patience(entities: Rows) -> NDArray[np.float64]:
    """The seconds without a message after which each entity is silent; infinite until its rhythm is known."""
    has_come_alive = (entities["arrivals"] > 0) & (entities["past_gap"] > 0) & (entities["lead"] <= 0)
    is_known = (entities["arrivals"] >= _ARRIVALS_FOR_A_RHYTHM) | has_come_alive
    return np.where(is_known, _patience(entities), np.inf)


def is_dead(entities: Rows) -> NDArray[np.bool_]:
    """Its sender has said so, and nothing has come since."""
    return entities["died_before_row"] > entities["rows"]


def death_pages(entities: Rows, listened: float) -> NDArray[np.bool_]:
    pages: NDArray[np.bool_] = is_dead(entities) & (listened - entities["died"] > SILENCE_THAT_PAGES)
    return pages


def is_renamed(entities: Rows) -> NDArray[np.bool_]:
    return entities["renamed_before_row"] > entities["rows"]


def missed_for(entities: Rows, listened: float | NDArray[np.float64]) -> NDArray[np.float64]:
    """The seconds for which each has been silent, or for which one of its several targets has been down."""
    is_down = listened - entities["failed_until"] <= _patience(entities)
    down_for = is_down * (entities["failed_until"] - entities["failed_from"])
    seconds: NDArray[np.float64] = np.maximum(listened - entities["heard"], down_for) * ~has_ended(entities)
    return np.where(comes_and_goes(entities) & (seconds > DAY), 0, seconds)


def comes_and_goes(entities: Rows) -> NDArray[np.bool_]:
    """As an autoscaled host does. Its silence is a warning, for a day."""
    was_needed = (entities["needed_from"] <= entities["time"]) & (entities["time"] <= entities["needed_until"])
    is_spare: NDArray[np.bool_] = is_extra(entities) & ~was_needed
    return is_spare


def is_extra(entities: Rows) -> NDArray[np.bool_]:
    """It joined a group that was there before, and has never stayed for a day."""
    extra: NDArray[np.bool_] = entities["is_latecomer"] & ~entities["is_regular"]
    return extra


def is_in_service(entities: Rows) -> NDArray[np.bool_]:
    """Not one whose first row is still to come, nor an extra host that the others have gone on without."""
    times = entities["time"] + entities["clock_lag"]
    is_gone = times.max(initial=0) - times > 3 * entities["cadence"] + SILENCE_THAT_PAGES / 2
    serves: NDArray[np.bool_] = (entities["rows"] > 0) & ~(is_gone & is_extra(entities)) & ~has_ended(entities)
    return serves


def has_ended(entities: Rows) -> NDArray[np.bool_]:
    ended: NDArray[np.bool_] = _has_left(entities) & (entities["failed_until"] == 0)
    return ended


def has_vanished(entities: Rows) -> NDArray[np.bool_]:
    """Its sender has dropped it while it was down, and nothing has excused that."""
    return _has_left(entities) & ~has_ended(entities)


def _has_left(entities: Rows) -> NDArray[np.bool_]:
    left: NDArray[np.bool_] = (entities["ended_at"] != 0) & (entities["ended_at"] >= entities["time"])
    return left


def note_failed_scrape(entities: Rows, row: int, listened: float) -> None:
    entity = entities[row]
    if entity["failed_until"] == 0 or listened - entity["failed_until"] > _patience(entities[row : row + 1])[0]:
        entity["failed_from"] = listened
    entity["failed_until"], entity["ended_at"] = listened, 0


def never_came(entities: Rows, listened: float) -> NDArray[np.intp]:
    """The rows of those that are known from history alone, and should have reported by now."""
    awaited = np.isinf(patience(entities)) & (entities["past_gap"] > 0) & (entities["ephemeral"] == 0)
    rows = np.flatnonzero(awaited & ~has_ended(entities))
    return np.compress(listened - entities["heard"][rows] > _patience(entities[rows]) + SILENCE_THAT_PAGES, rows)


def current(series: Rows, entities: Rows) -> NDArray[np.intp]:
    """The rows of the series that had not stopped by their entity's latest sample, and should go on."""
    owners = series["entity"]
    is_recent = entities["time"][owners] - series["time"] <= 3 * series["cadence"]
    return np.flatnonzero(is_recent & (series["samples"] > 0) & (entities["ephemeral"][owners] == 0))


def unheard_since(series: Rows, slots: NDArray[np.int32], listened: float) -> NDArray[np.int32]:
    return np.compress((series["heard"][slots] <= listened) & (series["samples"][slots] > 0), slots)


def left_behind(series: Rows, entities: Rows, slots: NDArray[np.int32], since: float) -> NDArray[np.int32]:
    """Those of the unheard series whose entity has gone on without them."""
    waited = entities["heard"][series["entity"][slots]] - since
    return np.compress(waited > 3 * series["cadence"][slots] + SILENCE_THAT_PAGES, slots)


def _patience(entities: Rows) -> NDArray[np.float64]:
    seconds: NDArray[np.float64] = np.maximum(3 * _longest_gap(entities), _LEAST_PATIENCE)
    return seconds


def _longest_gap(entities: Rows) -> NDArray[np.float64]:
    seconds: NDArray[np.float64] = np.maximum(entities["longest_gap"], entities["past_gap"]).astype(np.float64)
    return seconds


def silence_pages(entities: Rows, listened: float | NDArray[np.float64]) -> NDArray[np.bool_]:
    """A device that reports when something happens must first have shown its nights and its weekend."""
    known = (_longest_gap(entities) < 4 * entities["cadence"] + 2) | (entities["time"] - entities["born"] > WEEK)
    wait = SILENCE_THAT_PAGES + LONGEST_FLUSH * (entities["arrivals"] < 2)
    pages: NDArray[np.bool_] = known & (missed_for(entities, listened) > patience(entities) + wait)
    return pages & ~comes_and_goes(entities)


def silence_summary(cadence: float) -> str:
    return f"stopped reporting; it usually does every {duration(cadence)}"


def crowded_out(series: Rows, entities: Rows, slots: NDArray[np.intp]) -> NDArray[np.intp]:
    """Of the series that share a limit which is reached: the short-lived ones that have stopped, and up to a tenth of
    all, by how long ago they did. One has stopped only if its entity has gone on without it.
    """
    idle = entities["heard"][series["entity"][slots]] - series["heard"][slots]
    cadence = series["cadence"][slots]
    lived = series["samples"][slots] * cadence
    has_stopped = (idle > np.maximum(np.clip(lived, MINUTE, LONGEST_FLUSH), 3 * cadence)) & ~series["urgent"][slots]
    longest_idle = np.argsort(-idle[has_stopped], kind="stable")[: math.ceil(len(slots) / 10)]
    return np.union1d(slots[has_stopped & (lived < HOUR)], slots[has_stopped][longest_idle])


def expired(series: Rows, listened: float, expire_after: float, crowded: bool) -> NDArray[np.intp]:
    """A name that was seen only once or twice is probably junk, and goes first."""
    probation = min(MINUTE if crowded else DAY + HOUR, expire_after)
    idle = listened - series["heard"]
    rows = np.flatnonzero((idle > probation) & (series["in_use"] > 0))
    lifetime = np.maximum(expire_after, 3 * series["cadence"][rows])
    return np.compress((series["samples"][rows] < _SAMPLES_OF_A_REGULAR) | (idle[rows] > lifetime), rows)
