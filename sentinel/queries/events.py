"""Queries about the events that users record. Every partition keeps all of them, for entities that are yet to come."""

import math

import msgspec

from sentinel.common.annotations import Annotate, Annotation
from sentinel.engine.commands import DeleteAnnotation
from sentinel.queries.query import Limit, Query, QueryError, StateAccess


class Listed(Annotation, frozen=True, kw_only=True):
    stated_id: str = msgspec.field(name="id")

    @classmethod
    def of(cls, annotation: Annotation) -> "Listed":
        return cls(**msgspec.structs.asdict(annotation), stated_id=annotation.id)


class Recorded(msgspec.Struct):
    event: Listed
    matched: int  # of the entities that are known now


class RecordEvent(Query[StateAccess, Recorded]):
    writes = True

    annotation: Annotation

    def answer(self, state: StateAccess) -> Recorded:
        event = self.annotation
        state.submit(Annotate(event))
        with state.reading() as engine:
            names = list(engine.entity_names)
        named = [name for name in names if event.names(name)]  # while ingest goes on
        with state.reading() as engine:
            matched = sum(not event.labels or event.is_about(name, engine.registry.labels_of(name)) for name in named)
        return Recorded(Listed.of(event), matched)

    def merge(self, views: list[Recorded]) -> Recorded:
        return Recorded(views[0].event, sum(view.matched for view in views))


class ListEvents(Query[StateAccess, list[Listed]]):
    entity: str | None = None
    since: float = -math.inf
    until: float = math.inf
    limit: Limit = 1000

    def answer(self, state: StateAccess) -> list[Listed]:
        with state.reading() as engine:
            log = engine.alerts.aftermath.log
            if self.entity is None:
                found = log.during(self.since, self.until)
            else:
                found = log.about(self.entity, engine.registry.labels_of(self.entity), self.since, self.until)
        return [Listed.of(each) for each in reversed(found[-self.limit :])]

    def merge(self, views: list[list[Listed]]) -> list[Listed]:
        distinct = {each.id: each for view in views for each in view}
        return sorted(distinct.values(), key=lambda each: -each.time)[: self.limit]


class DeleteEvent(Query[StateAccess, Listed]):
    writes = True

    id: str

    def answer(self, state: StateAccess) -> Listed:
        with state.reading() as engine:
            kept = engine.alerts.aftermath.log.during()
        event = next((each for each in reversed(kept) if each.id == self.id), None)
        if event is None:
            raise QueryError(f"no event has the id {self.id!r}")
        state.submit(DeleteAnnotation(event))
        return Listed.of(event)

    def merge(self, views: list[Listed]) -> Listed:
        return views[0]
