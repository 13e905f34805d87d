"""Queries about what is to come."""

import math
from fnmatch import fnmatchcase
from typing import Annotated

import msgspec
from msgspec import Meta

from sentinel.common.text import holding
from sentinel.common.units import WEEK
from sentinel.engine import capacity
from sentinel.engine.outlooks import LONGEST_HORIZON, SHORTEST_STEP, Forecast, Learned, ready_and_learning
from sentinel.queries.entities import known_entity
from sentinel.queries.query import Lookup, Pattern, Query, StateAccess

Seconds = Annotated[float, Meta(ge=SHORTEST_STEP, le=LONGEST_HORIZON)]

_MOST_POINTS = 100_000  # an answer ends with the series that takes it past these
_MOST_EVENTS = 100


class Forecasts(msgspec.Struct):
    total: int  # of the series that were found, and can be forecast
    learning: list[str]  # those that cannot yet
    forecasts: list[Forecast]


class GetForecasts(Lookup[Forecasts]):
    entity: str
    horizon_seconds: Seconds = WEEK
    step_seconds: Seconds | None = None
    match: Pattern = "*"
    search: Pattern = ""
    offset: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=1, le=200)] = 24

    def answer(self, state: StateAccess) -> Forecasts:
        with state.reading() as engine:
            ready, learning = ready_and_learning(engine, known_entity(engine, self.entity))
            names = self._wanted(list(ready))
            copies = [Learned.copy_of(engine, ready[name]) for name in names[self.offset :][: self.limit]]
            labels = engine.registry.labels_of(self.entity)
            events = engine.alerts.aftermath.log.about(self.entity, labels, -math.inf, math.inf)[-_MOST_EVENTS:]
        forecasts, points = [], 0
        for learned in copies:
            forecasts.append(forecast := learned.forecast(self.horizon_seconds, self.step_seconds))
            forecast.events = [each for each in events if each.end >= (forecast.past_time or forecast.time)[0]]
            if (points := points + len(forecast.time)) >= _MOST_POINTS:
                break
        return Forecasts(len(names), self._wanted(learning), forecasts)

    def _wanted(self, names: list[str]) -> list[str]:
        return [name for name in holding(names, self.search) if name == self.match or fnmatchcase(name, self.match)]


class ListCapacity(Query[StateAccess, capacity.Capacity]):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100

    def answer(self, state: StateAccess) -> capacity.Capacity:
        with state.reading() as engine:
            found = capacity.candidates(engine, self.limit)
        return capacity.ranked(*found, self.limit)

    def merge(self, views: list[capacity.Capacity]) -> capacity.Capacity:
        return capacity.merged(views, self.limit)
