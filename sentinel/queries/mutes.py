"""The query about everything that people have set to keep pages back."""

import time
from collections import defaultdict
from typing import Literal

import msgspec

from sentinel.queries.query import Query, StateAccess


class Muting(msgspec.Struct):
    kind: Literal["entity", "incident", "maintenance"]
    subject: str  # a name, an alert's id or a pattern: what it was set with, and is ended with
    until: float
    entities: list[str] = []  # that a mute covers
    alerts: list[str] = []  # the ids of the open ones that it covers


class ListMutes(Query[StateAccess, list[Muting]]):
    def answer(self, state: StateAccess) -> list[Muting]:
        with state.reading() as engine:
            excuses, covered = engine.alerts.excuses, defaultdict[str, list[str]](list)
            for alert in engine.alerts.active() if excuses.muted_entities or excuses.muted_incidents else ():
                for subject in (alert.entity, *excuses.mutes_over(alert)):
                    covered[subject].append(alert.id)
            found = [
                Muting("entity", name, until, [name], covered[name]) for name, until in excuses.muted_entities.items()
            ]
            for name, mute in excuses.muted_incidents.items():
                entities = [*mute.entities, *(entity for _, entity in mute.others)]
                found.append(Muting("incident", name, mute.until, entities, covered[name]))
            found += [Muting("maintenance", pause.entities, pause.end) for pause in engine.registry.pauses]
        now = time.time()
        return self.merge([[one for one in found if one.until > now]])

    def merge(self, views: list[list[Muting]]) -> list[Muting]:
        """Those that end soonest first. An incident or a pattern may reach into every partition."""
        merged: dict[tuple[str, str], Muting] = {}
        for one in (one for view in views for one in view):
            all_of_it = merged.setdefault((one.kind, one.subject), one)
            all_of_it.entities = sorted({*all_of_it.entities, *one.entities})
            all_of_it.alerts = sorted({*all_of_it.alerts, *one.alerts})
        return sorted(merged.values(), key=lambda one: (one.until, one.subject))
