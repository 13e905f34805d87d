"""Queries about a website's visitors."""

import time

import msgspec

from sentinel.queries.query import Limit, Lookup, Query, QueryError, StateAccess
from sentinel.visitors import commands
from sentinel.visitors.details import Group, VisitorEvidence, evidence_of, groups
from sentinel.visitors.tracker import Tracker
from sentinel.visitors.views import Site, Visitor, block_list, find, known, ranked, sites


class VisitorList(msgspec.Struct):
    sites: list[Site]
    visitors: list[Visitor]
    groups: list[Group]
    known: list[Visitor]


class VisitorDetails(Visitor, frozen=True, gc=False):
    evidence: VisitorEvidence | None


class ForgottenVisitor(msgspec.Struct):
    site: str
    visitor: str


class ListVisitors(Query[StateAccess, VisitorList]):
    site: str | None = None
    limit: Limit = 100

    def answer(self, state: StateAccess) -> VisitorList:
        with state.visitors() as tracker:
            found = [site for site in sites(tracker) if self.site in (None, site.site)]
            if self.site is not None and not found:
                raise QueryError(f"no site is named {self.site!r}")
            asked = tracker, self.site, self.limit
            return VisitorList(found, ranked(*asked), groups(*asked), known(*asked))

    def merge(self, views: list[VisitorList]) -> VisitorList:
        found = sorted((site for view in views for site in view.sites), key=lambda site: site.site)
        visitors = sorted((each for view in views for each in view.visitors), key=lambda each: -(each.score or 0))
        together = sorted((group for view in views for group in view.groups), key=lambda group: -group.last)
        marked = [each for view in views for each in view.known]
        return VisitorList(found, visitors[: self.limit], together, marked[: self.limit])


class GetVisitor(Lookup[VisitorDetails]):
    site: str
    visitor: str

    def answer(self, state: StateAccess) -> VisitorDetails:
        with state.visitors() as tracker:
            found = _remembered(tracker, self.site, self.visitor)
            return VisitorDetails(
                **msgspec.structs.asdict(found), evidence=evidence_of(tracker, self.site, self.visitor)
            )


class MarkVisitorKnown(Lookup[Visitor]):
    writes = True

    site: str
    visitor: str
    known: bool = True

    def answer(self, state: StateAccess) -> Visitor:
        with state.visitors() as tracker:
            serial = _serial(tracker, self.site, self.visitor)
        state.submit(commands.MarkKnown(serial, self.known))
        with state.visitors() as tracker:
            return _remembered(tracker, self.site, self.visitor)


class ForgetVisitor(Lookup[ForgottenVisitor]):
    writes = True

    site: str
    visitor: str

    def answer(self, state: StateAccess) -> ForgottenVisitor:
        with state.visitors() as tracker:
            serial = _serial(tracker, self.site, self.visitor)
        state.submit(commands.ForgetVisitor(serial))
        return ForgottenVisitor(self.site, self.visitor)


class ListBlocked(Query[StateAccess, list[str]]):
    site: str | None = None

    def answer(self, state: StateAccess) -> list[str]:
        with state.visitors() as tracker:
            if not tracker.settings.block_list:
                raise QueryError("the block list is off; turn it on with visitors.block_list")
            return block_list(tracker, time.time(), self.site)

    def merge(self, views: list[list[str]]) -> list[str]:
        return list(dict.fromkeys(address for view in views for address in view))


def _serial(tracker: Tracker, site: str, visitor: str) -> int:
    _remembered(tracker, site, visitor)
    return tracker.serial_of(site, visitor)


def _remembered(tracker: Tracker, site: str, visitor: str) -> Visitor:
    if found := find(tracker, site, visitor):
        return found
    raise QueryError(f"{site!r} remembers no visitor {visitor!r}")
