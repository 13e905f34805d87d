"""What will run out first, however far off that is."""

import math
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from sentinel.common.records import Rows
from sentinel.common.units import DAY
from sentinel.detector.forecast import outlook
from sentinel.engine.engine import Engine
from sentinel.engine.outlooks import Learned

_FULLEST = 200  # series whose two weeks are searched for a trend, if their last days show none


class RunningOut(msgspec.Struct):
    entity: str
    series: str
    unit: str
    value: float
    limit: float
    seconds_left: float  # from its last sample
    time: float  # when it runs out


class Capacity(msgspec.Struct):
    watched: int  # series that have a limit
    series: list[RunningOut]  # soonest first


@dataclass(frozen=True)
class Candidate:
    entity: str
    learned: Learned
    left: float  # of its capacity
    seconds_left: float  # by the trend that alerts go by


def candidates(engine: Engine, most: int) -> tuple[int, list[Candidate]]:
    """How many series have a limit, and copies of those that are soonest to reach it or are nearest to it."""
    registry = engine.registry
    slots = np.flatnonzero(registry.forecast_table.arrays["forecasts"]["started"][registry.series["forecast"]])
    slots = slots[~np.isnan(registry.series["limit"][slots])]
    forecasts = registry.forecasts_of(slots)
    left = -forecasts["used"]
    seconds = np.where((left > 0) & ~_is_passing(forecasts), forecasts["seconds_left"], np.inf)
    seconds[(left <= 0) & (forecasts["capacity"] > 0)] = 0  # a host without swap has none to run out of
    steady = np.flatnonzero(np.isinf(seconds) & (left > 0))
    fullest = steady[np.argsort(left[steady] / forecasts["capacity"][steady], kind="stable")[:_FULLEST]]
    soonest = np.argsort(seconds, kind="stable")[: min(most, np.isfinite(seconds).sum())]
    return len(slots), [
        Candidate(
            registry.entity_table.name(registry.series["entity"][slots[at]]),
            Learned.copy_of(engine, int(slots[at])),
            float(left[at]),
            float(seconds[at]),
        )
        for at in (*soonest, *fullest)
    ]


def _is_passing(forecasts: Rows) -> NDArray[np.bool_]:
    """A rise of some hours, such as each morning's, says nothing of the days ahead if the days behind show none."""
    has_days = forecasts["block_start"][:, 0] - forecasts["since"] > 2 * DAY
    rises_for_days = (forecasts["slopes"][:, -2:].min(axis=2) > 0).any(axis=1)
    is_passing: NDArray[np.bool_] = has_days & ~rises_for_days & (forecasts["seconds_left"] > DAY)
    return is_passing


def ranked(watched: int, found: list[Candidate], most: int) -> Capacity:
    return merged([Capacity(watched, list(map(_running_out, found)))], most)


def merged(parts: list[Capacity], most: int) -> Capacity:
    ending = (each for part in parts for each in part.series if math.isfinite(each.time))
    soonest = sorted(ending, key=lambda each: (each.time, each.entity, each.series))
    return Capacity(sum(part.watched for part in parts), soonest[:most])


def _running_out(candidate: Candidate) -> RunningOut:
    learned, seconds = candidate.learned, candidate.seconds_left
    reading, limit, time = (float(learned.series[field][0]) for field in ("reading", "limit", "time"))
    if math.isinf(seconds):  # it may rest at weekends, or grow by less than its noise
        growth = outlook.steady_growth(learned.model, learned.past, learned.zone_change) * (-1 if limit == 0 else 1)
        seconds = candidate.left / growth if growth > 0 else math.inf
    return RunningOut(candidate.entity, learned.name, learned.unit, reading, limit, seconds, time + seconds)
