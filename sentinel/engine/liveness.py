"""Finds the entities that have gone silent, and the series that have gone for good."""

import numpy as np
from numpy.typing import NDArray

from sentinel.common.records import Rows
from sentinel.common.units import DAY, HOUR, MINUTE, WEEK
from sentinel.engine.alerts.alert import duration

_LEAST_PATIENCE = 30.0  # agents flush in bursts, and networks hiccup
_ARRIVALS_FOR_A_RHYTHM = 5
_SAMPLES_OF_A_REGULAR = 3
SILENCE_THAT_PAGES = 5 * MINUTE  # beyond the patience


def patience(entities: Rows) -> NDArray[np.float64]:
    """The seconds without a message after which each entity is silent; infinite until its rhythm is known."""
    seconds = np.maximum(3 * entities["longest_gap"].astype(np.float64), _LEAST_PATIENCE)
    return np.where(entities["arrivals"] >= _ARRIVALS_FOR_A_RHYTHM, seconds, np.inf)


def silence_pages(entities: Rows, listened: float | NDArray[np.float64]) -> NDArray[np.bool_]:
    """A device that reports when something happens must first have shown its nights and its weekend."""
    known = (entities["longest_gap"] < 4 * entities["cadence"] + 2) | (entities["time"] - entities["born"] > WEEK)
    pages: NDArray[np.bool_] = known & (listened - entities["heard"] > patience(entities) + SILENCE_THAT_PAGES)
    return pages


def silence_summary(cadence: float) -> str:
    return f"stopped reporting; it usually does every {duration(cadence)}"


def expired(series: Rows, listened: float, expire_after: float, crowded: bool) -> NDArray[np.intp]:
    """A name that was seen only once or twice is probably junk, and goes first."""
    probation = min(MINUTE if crowded else DAY + HOUR, expire_after)
    idle = listened - series["heard"]
    rows = np.flatnonzero((idle > probation) & (series["in_use"] > 0))
    lifetime = np.maximum(expire_after, 3 * series["cadence"][rows])
    return np.compress((series["samples"][rows] < _SAMPLES_OF_A_REGULAR) | (idle[rows] > lifetime), rows)
