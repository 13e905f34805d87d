"""Queries about entities."""

import fnmatch
import math
import re
import time
from typing import Annotated

import msgspec
from msgspec import Meta

from sentinel.common.text import holding
from sentinel.common.units import DAY
from sentinel.engine import charts, entity_views
from sentinel.engine.alerts.alert import FLEET, ITSELF
from sentinel.engine.annotation_views import mark_charts
from sentinel.engine.commands import Forget, Mute, Pause
from sentinel.engine.engine import Engine
from sentinel.engine.entity_views import Entity, EntityDetail, EntityList
from sentinel.queries.query import Limit, Lookup, Pattern, Query, QueryError, StateAccess

Seconds = Annotated[float, Meta(ge=0, le=366 * DAY)]  # from now; 0 ends what is under way


class ListEntities(Query[StateAccess, EntityList]):
    match: Pattern = "*"
    search: Pattern = ""
    limit: Limit = 1000

    def answer(self, state: StateAccess) -> EntityList:
        names = holding(_matching(state, self.match), self.search)
        with state.reading() as engine:
            return entity_views.worst(engine, names, self.limit, time.time())

    def merge(self, views: list[EntityList]) -> EntityList:
        def urgency(entity: Entity) -> tuple[bool, float]:
            return not entity.alerts, -entity.score if math.isfinite(entity.score) else 1

        worst = sorted((entity for view in views for entity in view.entities), key=urgency)[: self.limit]
        return EntityList(sum(view.total for view in views), sum(view.learning for view in views), worst)


class GetEntity(Lookup[EntityDetail]):
    entity: str

    def answer(self, state: StateAccess) -> EntityDetail:
        with state.reading() as engine:
            return entity_views.detail(engine, known_entity(engine, self.entity), time.time())


class GetEntityCharts(Lookup[charts.EntityCharts]):
    entity: str
    search: Pattern = ""
    limit: Annotated[int, Meta(ge=1, le=200)] = 24

    def answer(self, state: StateAccess) -> charts.EntityCharts:
        with state.reading() as engine:
            view = charts.of_entity(engine, known_entity(engine, self.entity), self.search, self.limit, time.time())
            mark_charts(engine, self.entity, view.charts)
        return view


class Forgotten(msgspec.Struct):
    entity: str


class ForgetEntity(Lookup[Forgotten]):
    writes = True

    entity: str

    def answer(self, state: StateAccess) -> Forgotten:
        with state.reading() as engine:
            known_entity(engine, self.entity)
        state.submit(Forget(self.entity, time.time()))
        return Forgotten(self.entity)


class Muted(msgspec.Struct):
    entity: str
    until: float


class MuteEntity(Lookup[Muted]):
    writes = True

    entity: str  # or an alert's id
    seconds: Seconds

    def answer(self, state: StateAccess) -> Muted:
        with state.reading() as engine:
            alerts, name = engine.alerts, self.entity
            if name == FLEET and self.seconds and not alerts.incidents:
                raise QueryError("no incident is open")
            if name in alerts.excuses.muted_incidents:
                name = FLEET
            elif alert := alerts.by_id(name):
                name = alert.entity
            elif name not in (FLEET, ITSELF, *alerts.excuses.muted_entities):
                known_entity(engine, name)
        now = time.time()
        state.submit(Mute(self.entity, now + self.seconds, now))
        return Muted(name, now + self.seconds)

    def is_complete(self, view: Muted) -> bool:
        """Every partition has a copy of an incident, and a broker alert of its own."""
        return view.entity not in (FLEET, ITSELF)


class Maintenance(msgspec.Struct):
    matched: int
    until: float


class StartMaintenance(Query[StateAccess, Maintenance]):
    writes = True

    match: Pattern
    seconds: Seconds

    def answer(self, state: StateAccess) -> Maintenance:
        if not (matched := len(_matching(state, self.match))):
            raise QueryError(f"no entity matches {self.match!r}")
        now = time.time()
        state.submit(Pause(self.match, now, now + self.seconds))
        return Maintenance(matched, now + self.seconds)

    def merge(self, views: list[Maintenance]) -> Maintenance:
        return Maintenance(sum(view.matched for view in views), views[0].until)


def _matching(state: StateAccess, pattern: str) -> list[str]:
    """Ingest goes on while the names are matched."""
    with state.reading() as engine:
        names = list(engine.entity_names)
    return names if pattern == "*" else list(filter(re.compile(fnmatch.translate(pattern)).match, names))


def known_entity(engine: Engine, name: str) -> str:
    if name not in engine.entity_names:
        raise QueryError(f"no entity is named {name!r}")
    return name
