"""Queries about a website's visitors."""

import time

import msgspec

from sentinel.queries.query import Limit, Lookup, Query, QueryError, StateAccess
from sentinel.visitors.views import Site, Visitor, block_list, find, ranked, sites


class VisitorList(msgspec.Struct):
    sites: list[Site]
    visitors: list[Visitor]


class ListVisitors(Query[StateAccess, VisitorList]):
    site: str | None = None
    limit: Limit = 100

    def answer(self, state: StateAccess) -> VisitorList:
        with state.visitors() as tracker:
            found = [site for site in sites(tracker) if self.site in (None, site.site)]
            if self.site is not None and not found:
                raise QueryError(f"no site is named {self.site!r}")
            return VisitorList(found, ranked(tracker, self.site, self.limit))

    def merge(self, views: list[VisitorList]) -> VisitorList:
        found = sorted((site for view in views for site in view.sites), key=lambda site: site.site)
        visitors = sorted((each for view in views for each in view.visitors), key=lambda each: -(each.score or 0))
        return VisitorList(found, visitors[: self.limit])


class GetVisitor(Lookup[Visitor]):
    site: str
    visitor: str

    def answer(self, state: StateAccess) -> Visitor:
        with state.visitors() as tracker:
            if found := find(tracker, self.site, self.visitor):
                return found
        raise QueryError(f"{self.site!r} remembers no visitor {self.visitor!r}")


class ListBlocked(Query[StateAccess, list[str]]):
    site: str | None = None

    def answer(self, state: StateAccess) -> list[str]:
        with state.visitors() as tracker:
            if not tracker.settings.block_list:
                raise QueryError("the block list is off; turn it on with visitors.block_list")
            return block_list(tracker, time.time(), self.site)

    def merge(self, views: list[list[str]]) -> list[str]:
        return list(dict.fromkeys(address for view in views for address in view))
