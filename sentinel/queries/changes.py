"""The question "what changed?"."""

import heapq
import time
from fnmatch import fnmatchcase

import msgspec

from sentinel.common.units import HOUR
from sentinel.engine import changes
from sentinel.queries.query import LabelFilter, Limit, Pattern, Query, StateAccess, Time, labels_in

_AT_ONCE = 2000  # series, after which ingest has its turn


class Changes(msgspec.Struct):
    since: float
    until: float
    searched: int  # series
    changes: list[changes.Change]


class ListChanges(Query[StateAccess, Changes]):
    since: Time | None = None  # an hour before `until`
    until: Time | None = None  # now
    match: Pattern = "*"
    label: LabelFilter | None = None
    limit: Limit = 50

    def __post_init__(self) -> None:
        """Here, so that all partitions look at the same span."""
        self.until = time.time() if self.until is None else self.until
        self.since = self.until - HOUR if self.since is None else self.since
        if self.since > self.until:
            raise ValueError("`since` must not come after `until`")

    def answer(self, state: StateAccess) -> Changes:
        assert self.since is not None and self.until is not None
        changes.warm_up()
        with state.reading() as engine:
            names = list(engine.entity_names)
        waiting = [name for name in reversed(names) if fnmatchcase(name, self.match)]
        found, wanted = Changes(self.since, self.until, 0, []), labels_in(self.label).items()
        while waiting:
            with state.reading() as engine:
                registry, chosen, size = engine.registry, [], 0
                while waiting and size < _AT_ONCE:
                    row = registry.entity_rows.get(name := waiting.pop())
                    if row is not None and (not wanted or wanted <= registry.labels_of(name).items()):
                        chosen.append(name)
                        size += len(registry.members[row])
                least = found.changes[-1].score if len(found.changes) == self.limit else 0.0
                more = changes.find(engine, chosen, self.since, self.until, self.limit, least)
            found = self.merge([found, Changes(self.since, self.until, size, more)])
            time.sleep(0)
        return found

    def merge(self, views: list[Changes]) -> Changes:
        each = (change for view in views for change in view.changes)
        best = heapq.nsmallest(self.limit, each, key=lambda one: (-one.score, one.onset, one.entity, one.series))
        return Changes(views[0].since, views[0].until, sum(view.searched for view in views), best)
